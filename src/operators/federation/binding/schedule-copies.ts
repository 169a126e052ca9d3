// What the members hold of the object that is being scheduled.

import { isDeepStrictEqual } from 'node:util';
import {
  defineState,
  isForbidden,
  isNotInstalled,
  type BaseContext,
  type UnknownObject,
  type UseEntry,
} from '../../../index.js';
import { typeNameOf } from '../api/federated.js';
import { MemberAgent } from '../api/work.js';
import { agentKeyOf } from '../pull/heartbeat.js';
import { isPulled } from '../rules/work.js';
import type { CopyFacts, MemberFacts } from '../schedule/facts.js';
import type { RegisteredMember } from '../sync/host-state.js';
import { wakeAt, type ScheduleRequest } from './schedule-request.js';
import type { BindingSetup } from './setup.js';

export type Seen = UnknownObject | Exclude<MemberFacts['copy'], CopyFacts>;

/** What scheduling reads beyond the members, their copies and the bindings. */
export function scheduleUses({ crdUid, settings }: BindingSetup): UseEntry<MemberAgent>[] {
  if (crdUid === undefined || settings.isLimited) return [];
  const wakeOn = (before: MemberAgent, after: MemberAgent): boolean =>
    !isDeepStrictEqual(before.status?.crds, after.status?.crds);
  return [{ kind: MemberAgent, clusters: 'hub', readOnly: true, wakeOn }];
}

const longestWaitMs = 40_000;
const waitsForCopies = defineState('object', (): { until?: number } => ({}));

/**
 * The copies by member. Without a schedule they are all that tells what runs, so this gives `undefined`
 * while a ready member's copy is unknown, for as long as it takes to mark a member unready.
 */
export async function readCopies(
  members: readonly RegisteredMember[],
  request: ScheduleRequest,
  ctx: BaseContext,
): Promise<Map<string, Seen> | undefined> {
  const seen = new Map(
    await Promise.all(members.map(async (it) => [it.name, await see(it, request, ctx)] as const)),
  );
  ctx.signal.throwIfAborted();
  const isUnknown = ({ name, state }: RegisteredMember): boolean =>
    state !== 'disabled' && seen.get(name) === 'unknown';
  if (request.previous?.clusters.length || !members.some(isUnknown)) return seen;
  const { replicaScheduling, spreadConstraints, clusterAffinities } =
    request.policy.spec.placement ?? {};
  const isDivided = replicaScheduling && request.replicasPath !== undefined;
  // Where each member gets a duplicate, none depends on another.
  if (!isDivided && !spreadConstraints?.length && !clusterAffinities?.length) return seen;
  const { period, timeout, failureThreshold } = request.setup.settings.health;
  const now = ctx.now().getTime();
  const patience = Math.min(period * failureThreshold + timeout, longestWaitMs);
  const until = (ctx.state(waitsForCopies).until ??= now + patience);
  if (now >= until) return seen;
  wakeAt(until, ctx);
  return undefined;
}

async function see(
  member: RegisteredMember,
  request: ScheduleRequest,
  ctx: BaseContext,
): Promise<Seen> {
  if (member.state === 'disabled') return 'unknown';
  try {
    if (await lacksKind(member, request.setup, ctx)) return 'unserved';
    return (await request.copyIn(member.name)) ?? 'none';
  } catch (error) {
    if (isNotInstalled(error)) return 'unserved';
    return isForbidden(error) ? 'forbidden' : 'unknown';
  }
}

/** A pushed member says so when it is read. For a pulled one, its agent reports the CRDs. */
async function lacksKind(
  { cluster }: RegisteredMember,
  { crdUid, type: { target } }: BindingSetup,
  ctx: BaseContext,
): Promise<boolean> {
  if (crdUid === undefined || !isPulled(cluster)) return false;
  const crds = (await ctx.get(MemberAgent, agentKeyOf(cluster)))?.status?.crds;
  return crds !== undefined && !crds.includes(typeNameOf(target));
}
