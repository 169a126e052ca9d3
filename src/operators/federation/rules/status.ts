import { isDeepStrictEqual } from 'node:util';
import { formatTime } from '../../../status.js';
import { isRecord } from '../../shared.js';
import type { ClusterEntry, FederatedObject, FederatedStatus } from '../api/federated.js';
import { byText, copyOf } from './json.js';

/** Status codes of a member that stand for no failed call. */
export const codes = {
  notReady: 'ClusterNotReady',
  removing: 'WaitingForRemoval',
  away: 'RemovalPending',
  held: 'RemovalHeld',
  massHeld: 'MassRemovalHeld',
  confirmationLeft: 'ConfirmationLeft',
  unrecorded: 'UnrecordedCopy',
  notFederated: 'NamespaceNotFederated',
  paused: 'Paused',
  exists: 'AlreadyExists',
  optedOut: 'ManagedLabelFalse',
  withheld: 'ValuesWithheld',
  jobRemoved: 'JobRemoved',
  pulling: 'WaitingForAgent',
  waiting: 'WaitingForStage',
  approval: 'WaitingForApproval',
  halted: 'RolloutHalted',
  rolledBack: 'RolledBack',
  notFound: 'ClusterNotFound',
} as const;

/** The codes of a member that a rollout keeps on another revision. */
export const rolloutCodes: readonly string[] = [
  codes.waiting,
  codes.approval,
  codes.halted,
  codes.rolledBack,
];

export function isWaiting(code: string): boolean {
  return code === codes.waiting || code === codes.approval;
}

type StatusCondition = NonNullable<FederatedStatus['conditions']>[number];

/** The condition `Healthy`. */
export type Health = Pick<StatusCondition, 'status' | 'reason'>;

/** The reason of `Healthy` for an object that is placed nowhere. */
export const noCopies = 'NoCopies';

/** Sums up the copies' statuses. `Unknown` stands for one that is missing or cannot be read. */
export function healthOf(statuses: readonly string[]): Health {
  if (statuses.includes('Failed')) return { status: 'False', reason: 'Failed' };
  if (statuses.some((it) => it !== 'Current' && it !== 'Unknown'))
    return { status: 'False', reason: 'InProgress' };
  if (statuses.length === 0) return { status: 'Unknown', reason: noCopies };
  if (statuses.includes('Unknown')) return { status: 'Unknown', reason: 'CheckClusters' };
  return { status: 'True' };
}

/** Why the `Propagation` condition is false, as far as the entries tell. */
export function reasonOf(entries: readonly ClusterEntry[]): string | undefined {
  const found = new Set(entries.flatMap(({ status }) => status || []));
  // A member that is away, and no longer placed, does not make the propagation incomplete.
  found.delete(codes.away);
  if (found.has(codes.rolledBack)) return codes.rolledBack;
  if (found.has(codes.halted)) return codes.halted;
  if (found.has(codes.held) || found.has(codes.massHeld)) return codes.held;
  if (found.size === 1 && found.has(codes.paused)) return codes.paused;
  if (found.size === 0) return undefined;
  return [...found].every(isWaiting) ? 'RolloutInProgress' : 'CheckClusters';
}

/**
 * The status to write, or `undefined` if the stored one says the same in any order. Without
 * `health`, the stored one stays.
 */
export function nextStatus(
  { metadata, status = {} }: FederatedObject,
  reason: string | undefined,
  entries: readonly ClusterEntry[],
  now: Date,
  health?: Health,
): Required<FederatedStatus> | undefined {
  const clusters = normalized(entries);
  const { conditions = [] } = status;
  const before = conditions.find(({ type }) => type === 'Propagation');
  const verdict = reason ? 'False' : 'True';
  const hasTransitioned = before?.status !== verdict || (before.reason || undefined) !== reason;
  const changed =
    hasTransitioned || !isDeepStrictEqual(clusters, normalized(status.clusters ?? []));
  const healthy = conditions.find(({ type }) => type === 'Healthy');
  const isHealthNew =
    health && (healthy?.status !== health.status || healthy.reason !== health.reason);
  if (!changed && !isHealthNew && status.observedGeneration === metadata.generation)
    return undefined;
  const condition = {
    type: 'Propagation',
    status: verdict,
    reason,
    lastTransitionTime: hasTransitioned ? formatTime(now) : before.lastTransitionTime,
    lastUpdateTime: changed ? formatTime(now) : before.lastUpdateTime,
  } as const;
  const others = conditions.filter((it) => it !== before && !(isHealthNew && it === healthy));
  if (isHealthNew) others.push({ type: 'Healthy', ...health, lastTransitionTime: formatTime(now) });
  return {
    observedGeneration: metadata.generation ?? 0,
    conditions: [condition, ...others],
    clusters,
  };
}

function normalized(entries: readonly ClusterEntry[]): ClusterEntry[] {
  return copyOf(
    entries
      .map(({ name, status, remoteStatus }) => ({
        name,
        status: status || undefined,
        remoteStatus: withoutNulls(remoteStatus),
      }))
      .sort((a, b) => byText(a.name, b.name)),
  );
}

/** A status write drops nulls, such as a Pod's `lastProbeTime`, so they must not count as a change. */
function withoutNulls<T>(value: T): T {
  if (Array.isArray(value)) return value.map(withoutNulls) as T;
  if (!isRecord(value)) return value;
  const kept = Object.entries(value).filter(([, part]) => part !== null);
  return Object.fromEntries(kept.map(([name, part]) => [name, withoutNulls(part)])) as T;
}

/** False where an entry shows that the host has put no copy into its cluster. */
export function mayShowCopy({ status = '' }: ClusterEntry): boolean {
  return ![codes.unrecorded, codes.exists, codes.optedOut, 'CachedRetrievalFailed'].includes(
    status,
  );
}

/** Whether an entry shows that its cluster had a copy of ours. */
export function showsCopy({ status }: ClusterEntry): boolean {
  return !status || /^(Update|Deletion|LabelRemoval|WaitingForRemoval|ValuesWithheld)/.test(status);
}
