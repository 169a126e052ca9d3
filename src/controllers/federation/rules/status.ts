import { isDeepStrictEqual } from 'node:util';
import { formatTime } from '../../../status.js';
import type { ClusterEntry, FederatedObject, FederatedStatus } from '../api/federated.js';
import { byText, copyOf } from './json.js';

export const codes = {
  notReady: 'ClusterNotReady',
  removing: 'WaitingForRemoval',
  exists: 'AlreadyExists',
  optedOut: 'ManagedLabelFalse',
  waiting: 'WaitingForStage',
  halted: 'RolloutHalted',
} as const;

/** Why the `Propagation` condition is false, as far as the entries tell. */
export function reasonOf(entries: readonly ClusterEntry[]): string | undefined {
  const found = new Set(entries.flatMap(({ status }) => status || []));
  if (found.has(codes.halted)) return codes.halted;
  if (found.size === 0) return undefined;
  return found.size === 1 && found.has(codes.waiting) ? 'RolloutInProgress' : 'CheckClusters';
}

/** The status to write, or `undefined` if the stored one says the same in any order. */
export function nextStatus(
  { metadata, status = {} }: FederatedObject,
  reason: string | undefined,
  entries: readonly ClusterEntry[],
  now: Date,
): Required<FederatedStatus> | undefined {
  const clusters = normalized(entries);
  const { conditions = [] } = status;
  const before = conditions.find(({ type }) => type === 'Propagation');
  const verdict = reason ? 'False' : 'True';
  const turned = before?.status !== verdict || (before.reason || undefined) !== reason;
  const changed = turned || !isDeepStrictEqual(clusters, normalized(status.clusters ?? []));
  if (!changed && status.observedGeneration === metadata.generation) return undefined;
  const condition = {
    type: 'Propagation',
    status: verdict,
    reason,
    lastTransitionTime: turned ? formatTime(now) : before.lastTransitionTime,
    lastUpdateTime: changed ? formatTime(now) : before.lastUpdateTime,
  } as const;
  return {
    observedGeneration: metadata.generation ?? 0,
    conditions: [condition, ...conditions.filter((it) => it !== before)],
    clusters,
  };
}

function normalized(entries: readonly ClusterEntry[]): ClusterEntry[] {
  return copyOf(
    entries
      .map(({ name, status, remoteStatus }) => ({
        name,
        status: status || undefined,
        remoteStatus,
      }))
      .sort((a, b) => byText(a.name, b.name)),
  );
}

/** Whether an entry shows that its cluster had a copy of ours. */
export function showsCopy({ status }: ClusterEntry): boolean {
  return !status || /^(Update|Deletion|LabelRemoval|WaitingForRemoval)/.test(status);
}
