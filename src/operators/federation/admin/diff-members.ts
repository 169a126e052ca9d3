// What the engine would do in each member, for a federated object or for a policy's template.

import { isDeepStrictEqual } from 'node:util';
import { isNotFound } from '../../../index.js';
import { messageOf } from '../../shared.js';
import type { FederatedObject } from '../api/federated.js';
import { noneIfNotInstalled, readOverwritten } from '../reads.js';
import { isManaged, type AdoptionBlocker } from '../rules/adoption.js';
import { decide, type Intent } from '../rules/decide.js';
import type { InheritedCopies } from '../rules/inherited.js';
import { fateOfMissingJob, type JobRun } from '../rules/jobs.js';
import { copyOf, type Json } from '../rules/json.js';
import { builderOf, contentOf, versionFor } from '../rules/object-builder.js';
import { stagesOf } from '../rules/stages.js';
import type { FederatedType } from '../rules/type-config.js';
import type { FoundCopy, RemovalAction } from './diff-removal.js';
import type { Host, MemberAccess } from './host.js';
import { previewApply } from './preview-apply.js';
import { diffOrder } from './pulled-reads.js';

/** What would happen in one member. `before` and `after` may hold a Secret's values. */
export type MemberDiff =
  | { readonly action: 'notPlaced'; readonly reason?: string }
  | { readonly action: 'unchanged' | 'sameOrder' | 'orderRemoval' | RemovalAction }
  | {
      readonly action: 'create' | 'update' | 'adopt' | 'notReady' | 'order';
      readonly before: Json;
      readonly after: Json;
    }
  | { readonly action: 'blocked'; readonly code: AdoptionBlocker; readonly fix?: string }
  | { readonly action: 'differs'; readonly fields: readonly string[] }
  | { readonly action: 'error'; readonly message: string };

export type Propagation =
  | { readonly result: 'error' | 'notPropagated' | 'noEffect'; readonly message: string }
  | {
      readonly result: 'propagated';
      /** Likely mistakes, such as the name of a cluster that is no member. */
      readonly warnings: readonly string[];
      /** `stage` is absent unless the rollout has several. */
      readonly members: readonly {
        readonly name: string;
        readonly stage?: string;
        readonly diff: MemberDiff;
      }[];
    };

/** What would happen if one object were applied. */
export type ObjectDiff = Propagation & { readonly subject: string };

export interface RecordedCopies {
  readonly object?: FederatedObject;
  readonly inherited: InheritedCopies;
  readonly jobs: ReadonlyMap<string, JobRun>;
}

/** What the engine would be given. */
export interface Wish {
  readonly type: FederatedType;
  readonly object: FederatedObject;
  readonly intent: Intent;
  readonly recorded: RecordedCopies;
  readonly placed: ReadonlySet<string>;
  /** What becomes of a managed copy in a member that is not placed. */
  removal(this: void, member: string, found?: FoundCopy): Promise<RemovalAction>;
}

export function asError(error: unknown): Propagation {
  return { result: 'error', message: messageOf(error) };
}

export function diffMembers(host: Host, wish: Wish, members: readonly MemberAccess[]) {
  const stages = stagesOf(
    wish.object.metadata,
    members.filter(({ name }) => wish.placed.has(name)),
  ).filter((stage) => stage.members.length > 0);
  const diffs = members.map(async (member) => {
    const stage = stages.length > 1 ? stages.find((it) => it.members.includes(member)) : undefined;
    const diffing = member.workNamespace
      ? diffPulled(host, wish, member)
      : diffMember(wish, member);
    const diff = await diffing.catch((error: unknown): MemberDiff => ({
      action: 'error',
      message: messageOf(error),
    }));
    return { name: member.name, stage: stage?.name, diff };
  });
  return Promise.all(diffs);
}

async function diffPulled(
  host: Host,
  { type, object, intent, placed, removal }: Wish,
  member: MemberAccess,
): Promise<MemberDiff> {
  const builder = placed.has(member.name) ? intent.builder : undefined;
  const diff = await diffOrder(host, member, type.target, object.metadata, builder);
  if (diff.action !== 'orderRemoval') return diff;
  const action = await removal(member.name);
  return action === 'delete' ? diff : { action };
}

async function diffMember(
  { type, object, intent, recorded, placed, removal }: Wish,
  member: MemberAccess,
): Promise<MemberDiff> {
  const isPlaced = placed.has(member.name);
  if (!member.isReady) {
    if (!isPlaced) return { action: 'notPlaced' };
    return { action: 'notReady', before: {}, after: copyOf(intent.builder.build(member).object) };
  }
  const client = await member.client();
  const live = await client.get(type.target, object.metadata).catch(noneIfNotInstalled);
  if (!isPlaced) {
    if (!live || !isManaged(live)) return { action: 'notPlaced' };
    return { action: await removal(member.name, { client, copy: live }) };
  }
  const inherited = recorded.inherited.get(member.name);
  const decision = decide(intent, member, live, inherited);
  if (decision.action === 'none') return { action: 'unchanged' };
  if (decision.action === 'blocked') return decision;
  const { built } = decision;
  const kind = versionFor(type.target, built.object);
  if (!live) {
    if (fateOfMissingJob(built.object, recorded.jobs.get(member.name), 'Started'))
      return { action: 'unchanged' };
    // A missing namespace is no error, since the same manifests may create it.
    await client.apply(kind, built.object, { dryRun: true }).catch((error: unknown) => {
      if (!isNotFound(error)) throw error;
    });
    return { action: 'create', before: {}, after: copyOf(built.object) };
  }
  const stored =
    (live.apiVersion !== kind.apiVersion && (await client.get(kind, live.metadata))) || live;
  if (decision.action === 'adopt' && !intent.builder.overwrites) {
    const fields = await readOverwritten(client, kind, built.object, stored);
    if (fields.length > 0) return { action: 'differs', fields };
  }
  const earlier =
    inherited && !inherited.isApplied
      ? builderOf(type, recorded.object ?? object).build(member, live, inherited)
      : undefined;
  const result = await previewApply(client, kind, built, stored, earlier?.object);
  const [before, after] = [contentOf(stored), contentOf(result)];
  return isDeepStrictEqual(before, after)
    ? { action: 'unchanged' }
    : { action: decision.action, before, after };
}
