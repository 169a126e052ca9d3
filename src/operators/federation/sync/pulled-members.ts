// An agent acts on its standing orders by itself, so where the hub would only refrain from writing to a
// pushed member, it must tell a pulled one to stop.

import type {
  BaseContext,
  ObjectKey,
  UnknownObject,
  UseEntry,
  WatchEntry,
} from '../../../index.js';
import type { Work, WorkSpec } from '../api/work.js';
import { PulledCopy, UnansweredError } from '../pull/pulled-copy.js';
import { readWork, worksUse } from '../pull/works.js';
import { copiesUse, readCopy } from '../reads.js';
import type { Setup } from '../rules/setup.js';
import { isAnswered, isPulled } from '../rules/work.js';
import { isUsable, readMembers, type MemberState, type RegisteredMember } from './host-state.js';

/** Policies and federated objects share a copy's Work, and each would undo the other's suspension. */
function isOwn({ type }: Setup, { source }: WorkSpec): boolean {
  return !source || source.kind === type.federated.kind;
}

/** The `uses` entries for the copies in all members, pushed or pulled. Only the scope Cluster has both. */
export function copiesUses(setup: Setup): UseEntry[] {
  return setup.settings.isLimited ? [copiesUse(setup)] : [copiesUse(setup), worksUse(setup)];
}

/** The `watches` entry that finds the Works whose object is gone. A run's reads wake all other keys. */
export function worksWatch(setup: Setup, keyFor: (copy: ObjectKey) => ObjectKey): WatchEntry<Work> {
  return {
    ...worksUse(setup),
    wakeOn: () => false,
    keys: ({ spec: { target } }) => [keyFor({ namespace: target.namespace, name: target.name })],
  };
}

/**
 * A member's copy, by a tracked read. It throws if that cannot be told, as while a pulled member's
 * agent has not reported on its last order.
 */
export async function readCopyIn(
  ctx: BaseContext,
  setup: Setup,
  { name, cluster }: Pick<RegisteredMember, 'name' | 'cluster'>,
  key: ObjectKey,
): Promise<UnknownObject | undefined> {
  if (!isPulled(cluster)) return readCopy(ctx.cluster(name), setup.type.target, key);
  const work = await readWork(ctx, setup, name, key);
  if (work && !isAnswered(work)) throw new UnansweredError(name);
  return new PulledCopy(setup, key, ctx, name).cached();
}

/**
 * Suspends the orders that this run could not renew, and that must not stand: all under a pause, a
 * deletion that can no longer be confirmed, and the creation of a copy that is no longer placed.
 */
export async function suspendStaleOrders(
  { setup, ctx }: { readonly setup: Setup; readonly ctx: BaseContext },
  key: ObjectKey,
  members: readonly MemberState[],
  isDeleted = false,
): Promise<void> {
  for (const member of members) {
    const isPlaced = member.isPlaced && !isDeleted;
    if (!member.isPulled || (isUsable(member) && !isPlaced)) continue;
    const isUnwanted = !isPlaced && member.version === undefined;
    await new PulledCopy(setup, key, ctx, member.name)
      .suspend(
        (spec) =>
          isOwn(setup, spec) &&
          (spec.order === 'Delete' || isUnwanted || member.pausedBy !== undefined),
      )
      .catch((error: Error) => ctx.log.warn({ cluster: member.name }, error.message));
  }
}

/** Suspends all orders for an object of which nothing can be written, such as one with a bad placement. */
export async function suspendOrders(setup: Setup, key: ObjectKey, ctx: BaseContext): Promise<void> {
  for (const { name, cluster } of await readMembers(setup, ctx))
    if (isPulled(cluster))
      await new PulledCopy(setup, key, ctx, name).suspend((spec) => isOwn(setup, spec));
}
