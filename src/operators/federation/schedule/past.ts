import type { Schedule } from '../api/schedule.js';
import { divide, sum, type Shares } from './divide.js';
import type { Facts } from './facts.js';
import { groupsOf, isInGroup } from './strategy.js';

/** The reason of a member that holds an object only for the workloads there. */
export const neededReason = 'NeededByWorkloads';

/** The reason of a member that refuses its copy. It is offered one with no replicas until it takes it. */
export const refusedReason = 'CopyRefused';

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
export function pastOf(facts: Facts): Past {
  const { previous, placementHash, workload } = facts;
  const schedule: Schedule = previous?.clusters.length
    ? previous
    : {
        placementHash,
        clusters: [...sharesOfCopies(facts)].map(([name, replicas]) => ({
          name,
          replicas,
          reason: 'Chosen',
        })),
      };
  const staying = schedule.clusters.filter(
    ({ leaving, reason, replicas }) =>
      !leaving &&
      (reason !== neededReason || workload.pinned) &&
      (reason !== refusedReason || replicas !== 0),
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

function sharesOfCopies({ members, workload, placement }: Facts): Shares {
  const seen = new Map(
    members.flatMap(({ name, copy }) =>
      typeof copy === 'string' ? [] : [[name, copy.replicas] as const],
    ),
  );
  const missing = (workload.replicas ?? 0) - sum(seen.values());
  if (workload.pinned !== 'HasClaims' || missing <= 0) return seen;
  // Replicas that are not seen may be with their data in a member that has gone down since.
  const down = members.filter(
    (member) =>
      !member.isReady &&
      member.barred === undefined &&
      (seen.size > 0 || workload.createdAt < member.since) &&
      groupsOf(placement).some((group) => isInGroup(group, member)),
  );
  const presumed = divide(
    missing,
    down.map(({ name }) => ({ name, weight: 1 })),
    workload.uid,
  );
  return new Map([...seen, ...presumed]);
}
