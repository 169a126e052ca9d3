import type { Pod } from '../../../api/core/v1.js';
import type { ClusterOverrides, FederatedObject, FederatedSpec } from '../api/federated.js';
import type { ReplicaPreferences } from '../api/scheduling.js';
import { FieldErrors } from './field-errors.js';
import { byText } from './json.js';
import { planReplicas } from './planner.js';
import { codes } from './status.js';

export const replicasPath = '/spec/replicas';
const unschedulableAfterMs = 60_000;

export interface Load {
  /** The replicas that are running and ready. */
  readonly current?: number;
  /** The most replicas that the cluster can schedule. */
  readonly capacity?: number;
}

export interface Candidate extends Load {
  readonly name: string;
  /** The object cannot get there. The member stays placed with no replicas, so that this shows. */
  readonly isBlocked?: boolean;
}

/** The members in which another object has the name. */
export function takenIn({ status }: FederatedObject): string[] {
  const entries = status?.clusters ?? [];
  return entries.flatMap((it) =>
    it.status === codes.exists || it.status === codes.optedOut ? it.name : [],
  );
}

const refusalCodes: readonly string[] = [
  'CreationFailed',
  'ComputeResourceFailed',
  'ApplyOverridesFailed',
  codes.confirmationLeft,
];

/** The members whose copy could not be built or created. */
export function refusedIn({ status }: FederatedObject): string[] {
  const entries = status?.clusters ?? [];
  return entries.flatMap(({ name, status: code = '' }) =>
    refusalCodes.includes(code) ? name : [],
  );
}

export function checkPreferences(name: string, spec: ReplicaPreferences): void {
  const errors = new FieldErrors();
  const check = (path: string, value: number | bigint): void =>
    errors.check(value >= 0, path, value, 'must not be negative');
  check('spec.totalReplicas', spec.totalReplicas);
  for (const [cluster, preference] of Object.entries(spec.clusters ?? {})) {
    for (const field of ['minReplicas', 'maxReplicas', 'weight'] as const)
      check(`spec.clusters[${cluster}].${field}`, preference[field] ?? 0);
  }
  errors.throwIfAny(`ReplicaSchedulingPreference ${name}`);
}

/**
 * A cluster's load, from the Pods of a workload that asks for `replicas`. Capacity is known only
 * once Pods are unschedulable.
 */
export function loadOf(replicas: number, pods: readonly Pod[], now: Date): Load {
  const condition = (pod: Pod, type: string) =>
    pod.status?.conditions?.find((it) => it.type === type);
  const running = pods.filter(
    (pod) => pod.status?.phase === 'Running' && condition(pod, 'Ready')?.status === 'True',
  );
  const stuck = pods.filter((pod) => {
    const { status, reason, lastTransitionTime = '' } = condition(pod, 'PodScheduled') ?? {};
    const age = now.getTime() - Date.parse(lastTransitionTime);
    return status === 'False' && reason === 'Unschedulable' && !(age <= unschedulableAfterMs);
  });
  const capacity = stuck.length > 0 ? Math.max(replicas - stuck.length, 0) : undefined;
  return { current: running.length, capacity };
}

/** The replicas to ask of each candidate: its planned share plus its overflow. */
export function replicaCounts(
  key: string,
  spec: ReplicaPreferences,
  candidates: readonly Candidate[],
): Map<string, number> {
  const known = (field: keyof Load): Record<string, number> =>
    Object.fromEntries(
      candidates.flatMap((it) => (it[field] === undefined ? [] : [[it.name, it[field]]])),
    );
  const clusters = candidates.filter(({ isBlocked }) => !isBlocked).map(({ name }) => name);
  const input = { key, spec, clusters, current: known('current'), capacity: known('capacity') };
  const { plan, overflow } = planReplicas(input);
  const counts = new Map(Object.entries(plan));
  for (const [cluster, more] of Object.entries(overflow))
    counts.set(cluster, counts.get(cluster)! + more);
  for (const { name, isBlocked } of candidates) if (isBlocked) counts.set(name, 0);
  return counts;
}

/** The replicas that the overrides give each cluster. */
export function scheduledReplicas({ overrides }: FederatedSpec = {}): Map<string, number> {
  const counts = new Map<string, number>();
  for (const { clusterName = '', clusterOverrides } of overrides ?? []) {
    const { op, value } = clusterOverrides?.find(({ path }) => path === replicasPath) ?? {};
    if (op !== 'remove' && Number.isInteger(value)) counts.set(clusterName, value as number);
  }
  return counts;
}

/** The spec with these counts, or `undefined` if it has them. Order is kept, since it is hashed. */
export function withReplicas(
  spec: FederatedSpec,
  counts: ReadonlyMap<string, number>,
): FederatedSpec | undefined {
  const present = scheduledReplicas(spec);
  const placed = new Set(spec.placement?.clusters?.map(({ name }) => name));
  const isSame =
    [placed.size, present.size].every((size) => size === counts.size) &&
    [...counts].every(([name, count]) => placed.has(name) && present.get(name) === count);
  if (isSame) return undefined;

  const names = [...counts.keys()].sort(byText);
  const listed = new Set(spec.overrides?.map(({ clusterName }) => clusterName));
  const added = names.filter((name) => !listed.has(name)).map((clusterName) => ({ clusterName }));
  const overrides = [...(spec.overrides ?? []), ...added]
    .map((item) => withCount(item, counts.get(item.clusterName ?? '')))
    .filter(({ clusterOverrides }) => clusterOverrides.length > 0);
  const clusters = names.map((name) => ({ name }));
  return { ...spec, placement: { ...spec.placement, clusters }, overrides };
}

function withCount(item: ClusterOverrides, value: number | undefined) {
  const entries = [...(item.clusterOverrides ?? [])];
  const found = entries.findIndex(({ path }) => path === replicasPath);
  const op = entries[found]?.op === 'remove' ? undefined : entries[found]?.op;
  const entry = value === undefined ? [] : [{ op, path: replicasPath, value }];
  entries.splice(found < 0 ? entries.length : found, 1, ...entry);
  return { ...item, clusterOverrides: entries };
}
