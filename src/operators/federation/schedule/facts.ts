// What a scheduling decision is made from. Times are milliseconds since the epoch.

import type { FailoverBehavior, PolicyPlacement } from '../api/policy.js';
import type { Schedule } from '../api/schedule.js';
import type { Member } from '../rules/placement.js';
import type { Taint } from './taints.js';

/** What holds for a member whatever is scheduled. */
export interface MemberHealth extends Member {
  /** What its KubeFedCluster says. */
  readonly isReady: boolean;
  /** Since when it has said so. */
  readonly since: number;
  readonly joinedAt: number;
  /** It is still called ready, but does not answer. */
  readonly isSilent: boolean;
}

export interface CopyFacts {
  /** The replicas that it states. 0 for a kind without. */
  readonly replicas: number;
  /** The replicas that it has whatever its share, since an override or an autoscaler sets them. */
  readonly fixed?: number;
  /** Healthy replicas by a status that is up to date. For a kind without, 1 if it is healthy. */
  healthy(): number;
}

export interface MemberFacts extends MemberHealth {
  readonly isPaused: boolean;
  readonly taints: readonly (Taint & { readonly since: number; readonly isMalformed?: true })[];
  /** Why it may not hold the object, whatever the policy says. */
  readonly barred?: string;
  readonly copy: CopyFacts | 'none' | 'unknown' | 'forbidden' | 'unserved';
  /** Its copy has been unhealthy for longer than `failover.application` tolerates. */
  readonly hasFailedCopy?: boolean;
  /** It has no copy, and attempts to make one keep failing. */
  readonly refuses?: boolean;
}

export interface Workload {
  readonly uid: string;
  readonly generation: number;
  readonly createdAt: number;
  /** Absent for a kind without replicas. */
  readonly replicas: number | undefined;
  readonly runsPods: boolean;
  /** Why it moves only when its policy asks for that. */
  readonly pinned: 'HasClaims' | 'HoldsData' | 'RunsOnce' | undefined;
}

export interface Timing {
  readonly now: number;
  /** When this process began to watch the members. It knows nothing of their health before. */
  readonly startedAt: number;
  /** From a member's being marked unready to its failover. */
  readonly failoverAfter: number;
  /** How long a member must be ready before replicas return. Infinite for never. */
  readonly failbackAfter: number;
}

/** Where there are workloads that may need an object which runs no Pods. */
export interface Needs {
  /** Those of the same policy. */
  readonly byPolicy: ReadonlySet<string>;
  /** Any of its namespace. */
  readonly byNamespace: ReadonlySet<string>;
  /** Those of its namespace that are leaving the member, or will at a failback. */
  readonly byVisitors: ReadonlySet<string>;
}

export interface Facts {
  readonly workload: Workload;
  readonly placement: PolicyPlacement;
  readonly placementHash: string;
  readonly failover: FailoverBehavior | undefined;
  readonly previous: Schedule | undefined;
  /** The whole fleet. */
  readonly members: readonly MemberFacts[];
  readonly timing: Timing;
  /** How many more replicas fit in a member. It is called only if the decision depends on it. */
  roomIn(member: string): number;
  readonly needs?: Needs;
}

export interface Fault {
  readonly reason: string;
  readonly message: string;
}
