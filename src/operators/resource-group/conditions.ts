import { formatTime, isConditionTrue, type Condition } from '../../status.js';
import { idOf, itemsOf, textOf } from './members.js';
import type { MemberStatus, ResourceGroup } from './resource.js';
import { unready, type Tree } from './tree.js';

/** The conditions with their times, which move only when a status, reason or message does. */
export function withTransitionTimes(
  conditions: readonly Condition[],
  stored: readonly Condition[] | undefined,
  now: Date,
): Condition[] {
  const wording = ({ type, status, reason, message }: Condition): string =>
    JSON.stringify([type, status, textOf(reason), textOf(message)]);
  const times = new Map(itemsOf(stored).map((it) => [wording(it), it.lastTransitionTime]));
  return conditions.map((it) => ({
    type: it.type,
    status: it.status,
    reason: it.reason || undefined,
    message: it.message || undefined,
    lastTransitionTime: it.lastTransitionTime ?? times.get(wording(it)) ?? formatTime(now),
  }));
}

const finished = { status: 'False', reason: 'FinishReconciling', message: 'finish reconciling' };

export function stalled(reason: string, message: string): Condition {
  return { type: 'Stalled', status: 'True', reason, message };
}

export function stalledBy(entries: readonly MemberStatus[]): Condition {
  const failed = entries.filter(({ status }) => status === 'Failed').map(idOf);
  if (failed.length === 0) return { type: 'Stalled', ...finished };
  return stalled('ComponentFailed', `The following components failed:${failed.join(', ')}`);
}

const maxNamedMembers = 10;
const readyReasons = ['AllCurrent', 'SubgroupCycle', 'MembersFailed', 'MembersNotCurrent', 'Stale'];

export function readyCondition(group: ResourceGroup, { rows, hasKept }: Tree): Condition {
  const ready = (status: string, reason: string, message: string): Condition => {
    return { type: 'Ready', status, reason, message };
  };
  const waiting = unready(rows);
  if (waiting.length === 0) {
    // Entries kept from the stored status can keep a group Ready, but never turn it Ready.
    const wasReady =
      isConditionTrue(group, 'Ready') &&
      group.status?.observedGeneration === group.metadata.generation;
    return hasKept && !wasReady
      ? readinessUnknown
      : ready('True', 'AllCurrent', 'All members are Current');
  }
  const cycle = waiting.find(({ reason }) => reason === 'SubgroupCycle');
  if (cycle) return ready('False', 'SubgroupCycle', cycle.message);
  const failed = waiting.filter(({ status }) => status === 'Failed');
  // The members' messages are left out, or each step of a rollout would cause a write.
  const named = [...new Set([...failed, ...waiting])]
    .slice(0, maxNamedMembers)
    .map((row) => `${idOf(row)} is ${row.status}`);
  const rest =
    waiting.length > maxNamedMembers ? `, and ${waiting.length - maxNamedMembers} more` : '';
  const reason = failed.length > 0 ? 'MembersFailed' : 'MembersNotCurrent';
  return ready('False', reason, named.join(', ') + rest);
}

export const readinessUnknown: Condition = {
  type: 'Ready',
  status: 'Unknown',
  reason: 'Stale',
  message: 'The members could not be read in time',
};

/** The group's own conditions in their fixed order, then those of other writers by type. */
export function groupConditions(
  { status }: ResourceGroup,
  own: { readonly stalled: Condition; readonly ready: Condition | undefined },
  now: Date,
): Condition[] {
  const fixed = [
    { type: 'Reconciling', ...finished },
    own.stalled,
    ...(own.ready ? [own.ready] : []),
  ];
  // A Ready from before the option was turned off would never change again.
  const isOurs = ({ type, reason = '' }: Condition): boolean =>
    fixed.some((it) => it.type === type) || (type === 'Ready' && readyReasons.includes(reason));
  const foreign = itemsOf(status?.conditions)
    .filter((it) => !isOurs(it))
    .sort(
      (a, b) => Number(textOf(a.type) > textOf(b.type)) - Number(textOf(a.type) < textOf(b.type)),
    );
  return [...withTransitionTimes(fixed, status?.conditions, now), ...foreign];
}
