import type { Schedule } from '../api/schedule.js';
import type { Shares } from './divide.js';
import type { Facts } from './facts.js';

/** The reason of a member that holds an object only for the workloads there. */
export const neededReason = 'NeededByWorkloads';

/** The last decision. */
export interface Past {
  readonly schedule: Schedule;
  /** What the copies were told to run. */
  readonly stated: Shares;
  /** What they run once a move has ended. */
  readonly target: Shares;
  readonly hasNewPlacement: boolean;
  /** It was lost, or a move had not ended, so the copies may not be as they should end up. */
  readonly isUnsettled: boolean;
}

/** Without a schedule, as after a restore or a deletion by hand, the copies that exist stand for it. */
export function pastOf({ previous, members, placementHash, workload }: Facts): Past {
  const schedule: Schedule = previous?.clusters.length
    ? previous
    : {
        placementHash,
        clusters: members.flatMap(({ name, copy }) =>
          typeof copy === 'string' ? [] : [{ name, replicas: copy.replicas, reason: 'Chosen' }],
        ),
      };
  const staying = schedule.clusters.filter(
    ({ leaving, reason }) => !leaving && (reason !== neededReason || workload.pinned),
  );
  return {
    schedule,
    stated: new Map(schedule.clusters.map((it) => [it.name, it.replicas ?? 0])),
    target: new Map(staying.map((it) => [it.name, it.targetReplicas ?? it.replicas ?? 0])),
    hasNewPlacement: schedule.placementHash !== placementHash,
    isUnsettled:
      schedule !== previous ||
      schedule.clusters.some((it) => it.leaving || it.targetReplicas !== undefined),
  };
}
