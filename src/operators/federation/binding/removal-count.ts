// How many copies one edit of a policy, of a FederatedNamespace or of a member's labels takes away.
// A failover, a drain and a failback are no such edit, and are not counted.

import { defineState, type BaseContext, type Client } from '../../../index.js';
import { keyOf } from '../../shared.js';
import { PolicyBinding, type PolicyReference } from '../api/binding.js';
import { KubeFedCluster } from '../api/core.js';
import type { FederatedObject } from '../api/federated.js';
import {
  ClusterPropagationPolicy,
  PropagationPolicy,
  type AnyPropagationPolicy,
} from '../api/policy.js';
import type { Schedule } from '../api/schedule.js';
import { allowedBy, type Member, type NamespaceLimit } from '../rules/placement.js';
import { memberOf } from '../rules/removal.js';
import { mayShowCopy } from '../rules/status.js';
import { groupsOf, isInGroup } from '../schedule/strategy.js';
import { parseTaint, splitTaints, taintsAnnotation, toleratedFor } from '../schedule/taints.js';
import type { Bound } from './bound-object.js';
import { readDependents } from './claims.js';
import { dependencyOf, staysIn } from './record.js';
import type { BindingSetup } from './setup.js';

const countLifetimeMs = 10_000;

/** The copies that are due for removal, each as `BINDING-UID MEMBER`, with the size of its change. */
type Count = ReadonlyMap<string, number>;

/** One change wakes many objects of many kinds. They share one count. */
const lastCount = defineState(
  'operator',
  (): { latest?: { readonly started: number; readonly count: Promise<Count> } } => ({}),
);

export async function sizeOfChange(
  setup: BindingSetup,
  { template, policy, limit, binding }: Bound,
  cluster: KubeFedCluster,
  ctx: BaseContext,
): Promise<number> {
  const member = memberOf(cluster);
  const isCounted = policy
    ? !isEligible(policy, limit, member) || isVacatedByEdit(binding, policy, cluster)
    : (await readDependents(ctx, setup.type.target, template.metadata, 'neededBefore')).length > 0;
  if (!isCounted) return 0;
  const state = ctx.state(lastCount);
  const id = `${binding.metadata.uid} ${member.name}`;
  // A count that began before this change does not have this copy in it.
  const earlier = state.latest;
  if (earlier && performance.now() - earlier.started < countLifetimeMs) {
    const size = (await earlier.count.catch(() => undefined))?.get(id);
    if (size !== undefined) return size;
  }
  if (!state.latest || state.latest === earlier)
    state.latest = { started: performance.now(), count: readCount(ctx.live, setup) };
  return (await state.latest.count).get(id) ?? 0;
}

/** Whether a scheduler could choose the member, if it were healthy and had no taint. */
function isEligible(policy: AnyPropagationPolicy, limit: NamespaceLimit, member: Member): boolean {
  const groups = groupsOf(policy.spec.placement ?? {});
  try {
    return allowedBy(limit, [member]).length > 0 && groups.some((it) => isInGroup(it, member));
  } catch {
    // A policy with an invalid selector is refused, and loses no copy.
    return true;
  }
}

/** Whether an edit of the placement takes a copy out of a member that stays eligible. */
export function isNarrowed(
  before: Schedule,
  after: Schedule,
  { policy, limit }: Pick<Bound, 'policy' | 'limit'>,
  members: readonly Member[],
): boolean {
  if (!policy || before.placementHash === undefined || before.placementHash === after.placementHash)
    return false;
  return members.some(
    (it) =>
      before.clusters.some(({ name }) => name === it.name) &&
      !staysIn(after, it.name) &&
      isEligible(policy, limit, it),
  );
}

/**
 * A new spread or order of groups leaves a member eligible, and takes all duplicates from it alike.
 * Divided replicas are not lost, but moved. A member that has failed or is drained is left anyway.
 */
function isVacatedByEdit(
  { spec: { formerPolicy, schedule } }: PolicyBinding,
  policy: AnyPropagationPolicy,
  { metadata: { name, annotations } }: KubeFedCluster,
): boolean {
  if (!formerPolicy || staysIn(schedule, name)) return false;
  const { replicaScheduling, clusterTolerations } = policy.spec.placement ?? {};
  if (replicaScheduling && replicaScheduling.replicaSchedulingType !== 'Duplicated') return false;
  const isEvicted = splitTaints(annotations?.[taintsAnnotation])
    .map(parseTaint)
    .some((it) => it.effect === 'NoExecute' && toleratedFor(it, clusterTolerations) !== Infinity);
  return !isEvicted && !schedule.displaced?.some((it) => it.name === name);
}

async function readCount(hub: Client, setup: BindingSetup): Promise<Count> {
  const [clusters, namespaced, clusterWide, limits] = await Promise.all([
    hub.list(KubeFedCluster, { namespace: setup.namespace }),
    hub.list(PropagationPolicy),
    hub.list(ClusterPropagationPolicy),
    setup.namespacesKind ? hub.list(setup.namespacesKind) : [],
  ]);
  const bindings: PolicyBinding[] = [];
  for await (const { items } of hub.pages(PolicyBinding)) bindings.push(...items);
  return countDue(bindings, [...namespaced, ...clusterWide], limits, clusters);
}

export function countDue(
  bindings: readonly PolicyBinding[],
  policies: readonly AnyPropagationPolicy[],
  limits: readonly FederatedObject[],
  clusters: readonly KubeFedCluster[],
): Count {
  const idOf = ({ metadata }: PolicyBinding, { kind, name }: PolicyReference): string =>
    keyOf({ namespace: kind === PropagationPolicy.kind ? metadata.namespace : '', name });
  const policyById = new Map(policies.map((it) => [keyOf(it.metadata), it]));
  const limitById = new Map(limits.map((it) => [keyOf(it.metadata), it]));
  const memberByName = new Map(clusters.map((it) => [it.metadata.name, memberOf(it)]));
  // While one policy takes objects over from another, those that it has not reached yet count too.
  const successors = new Map(
    bindings.flatMap((it) => {
      const { formerPolicy, policy } = it.spec;
      if (!formerPolicy || !policy) return [];
      const [from, to] = [idOf(it, formerPolicy), idOf(it, policy)];
      return from === to ? [] : [[from, to] as const];
    }),
  );

  // One object that has left a member stands for those of its policy that are not reached yet.
  const vacated = new Set(
    bindings.flatMap((it) => {
      const { formerPolicy, policy: reference, placedOn = [] } = it.spec;
      const id = formerPolicy && reference && idOf(it, reference);
      const policy = id && policyById.get(id);
      if (!policy) return [];
      return clusters
        .filter(({ metadata }) => placedOn.some(({ name }) => name === metadata.name))
        .filter((cluster) => isVacatedByEdit(it, policy, cluster))
        .map(({ metadata }) => `${id} ${metadata.name}`);
    }),
  );

  // For each dependency, the policies of its workloads. Those that are not reached yet count too.
  const followed = new Map<string, Set<string>>();
  for (const binding of bindings) {
    const { policy, dependencies = [], formerDependencies = [] } = binding.spec;
    if (!policy) continue;
    const own = idOf(binding, policy);
    for (const it of [...dependencies, ...formerDependencies]) {
      const id = `${binding.metadata.namespace} ${it}`;
      followed.set(id, (followed.get(id) ?? new Set<string>()).add(successors.get(own) ?? own));
    }
  }

  const sizes = new Map<string, number>();
  const count = ({ metadata }: PolicyBinding, member: string, change: string) => {
    const causes = [`member ${member}`, change];
    for (const cause of causes) sizes.set(cause, (sizes.get(cause) ?? 0) + 1);
    return { id: `${metadata.uid} ${member}`, causes };
  };
  const leavesDependencies = (id: string): boolean =>
    policyById.has(id) && !policyById.get(id)!.spec.propagateDeps;
  const due = bindings.flatMap((binding) => {
    const { metadata, spec, status } = binding;
    const holding = (spec.placedOn ?? []).flatMap(({ name }) => {
      const entry = status?.clusters?.find((it) => it.name === name);
      return entry && !mayShowCopy(entry) ? [] : (memberByName.get(name) ?? []);
    });
    if (!spec.policy) {
      const id = `${metadata.namespace} ${dependencyOf(spec.resource, spec.resource.name)}`;
      const theirs = [...(followed.get(id) ?? [])];
      const isDropped = theirs.length > 0 && theirs.every(leavesDependencies);
      if (!isDropped || spec.preserve) return [];
      return holding.map(({ name }) => count(binding, name, `policy ${theirs[0]}`));
    }
    const own = idOf(binding, spec.policy);
    const policyId = successors.get(own) ?? own;
    const candidates = [own, policyId].flatMap((it) => policyById.get(it) ?? []);
    const limitId = keyOf({ namespace: metadata.namespace, name: metadata.namespace });
    const limit = limitById.get(limitId) ?? 'anywhere';
    return holding.flatMap((member) => {
      const isVacated = vacated.has(`${policyId} ${member.name}`);
      if (!isVacated && candidates.every((it) => isEligible(it, limit, member))) return [];
      const isBarred = allowedBy(limit, [member]).length === 0;
      return count(binding, member.name, isBarred ? `limit ${limitId}` : `policy ${policyId}`);
    });
  });
  return new Map(
    due.map(({ id, causes }) => [id, Math.max(...causes.map((it) => sizes.get(it)!))]),
  );
}
