import { flag, int32, int64, listOf, record, text } from './schema.js';

/** A member that must hold a copy now. */
export interface ScheduledCluster {
  readonly name: string;
  /** The replicas that its copy states now. Absent for a kind without replicas. */
  readonly replicas?: number;
  /** Why it holds the copy, or why it is being left. */
  readonly reason: string;
  /** During a move, the replicas that it keeps once the new ones are healthy. */
  readonly targetReplicas?: number;
  /** Its copy goes once the new ones are healthy. */
  readonly leaving?: boolean;
}

/** A member that would hold a share, had it not failed or been tainted. */
export interface DisplacedCluster {
  readonly name: string;
  readonly cause: 'NotReady' | 'Tainted' | 'Unhealthy';
  /** The generation of the template that was unhealthy there. */
  readonly generation?: number;
}

/** Where an object runs. It holds no times, so it changes only when a decision does. */
export interface Schedule {
  readonly clusters: readonly ScheduledCluster[];
  /** The `affinityName` of the group in use. */
  readonly group?: string;
  /** A hash of the policy's placement that this schedule meets. */
  readonly placementHash?: string;
  readonly displaced?: readonly DisplacedCluster[];
  /** The shares before a failover or a drain, which a failback restores. */
  readonly home?: readonly { readonly name: string; readonly replicas?: number }[];
  /** The object runs Pods, so the objects without replicas stay with it. */
  readonly runsPods?: boolean;
}

export const scheduleSchema = record(
  {
    clusters: listOf(
      record(
        { name: text, replicas: int32, reason: text, targetReplicas: int32, leaving: flag },
        'name',
        'reason',
      ),
    ),
    group: text,
    placementHash: text,
    displaced: listOf(record({ name: text, cause: text, generation: int64 }, 'name', 'cause')),
    home: listOf(record({ name: text, replicas: int32 }, 'name')),
    runsPods: flag,
  },
  'clusters',
);
