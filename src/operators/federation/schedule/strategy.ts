import type { ClusterAffinity, PolicyPlacement } from '../api/policy.js';
import { matchesAffinity } from '../rules/affinity.js';
import type { Member } from '../rules/placement.js';
import type { Facts } from './facts.js';

export type Strategy = 'duplicated' | 'static' | 'dynamic' | 'aggregated';

export function strategyOf({ placement, workload }: Facts): Strategy {
  const { replicaScheduling: how } = placement;
  if (!how || how.replicaSchedulingType === 'Duplicated' || workload.replicas === undefined)
    return 'duplicated';
  if (how.replicaDivisionPreference === 'Aggregated') return 'aggregated';
  return how.weightPreference?.dynamicWeight ? 'dynamic' : 'static';
}

/** One of a policy's ordered groups of members. */
export interface Group {
  readonly name: string | undefined;
  /** Its own affinity, and then those that take the overflow. */
  readonly tiers: readonly (ClusterAffinity | undefined)[];
}

export function groupsOf({ clusterAffinity, clusterAffinities }: PolicyPlacement): Group[] {
  if (!clusterAffinities?.length) return [{ name: undefined, tiers: [clusterAffinity] }];
  return clusterAffinities.map((it) => ({
    name: it.affinityName,
    tiers: [it, ...(it.overflowAffinities ?? [])],
  }));
}

export function isInGroup(group: Group | undefined, member: Member): boolean {
  return group?.tiers.some((it) => matchesAffinity(it, member)) ?? false;
}

/** The largest static weight that matches, or 0. */
export function weightOf({ replicaScheduling }: PolicyPlacement, member: Member): number {
  const list = replicaScheduling?.weightPreference?.staticWeightList ?? [];
  const matching = list.filter((it) => matchesAffinity(it.targetCluster, member));
  return Math.max(0, ...matching.map((it) => Number(it.weight)));
}
