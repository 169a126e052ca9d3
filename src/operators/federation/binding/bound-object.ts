// The engine takes federated objects. A template that a policy selects is given to it as one, which
// is made for each run and never stored.

import type { GroupKind, KubernetesObject, UnknownObject } from '../../../index.js';
import { isRecord } from '../../shared.js';
import type { PolicyBinding } from '../api/binding.js';
import type { KubeFedCluster, KubeFedConfig } from '../api/core.js';
import type { BoundSpec, FederatedObject } from '../api/federated.js';
import { deleteOptionAnnotation, kubeloopAnnotations, orphanAnnotation } from '../api/names.js';
import type { AnyPropagationPolicy, OverrideRule } from '../api/policy.js';
import { retainsReplicas, templateOf } from '../policy/template.js';
import { hashOf } from '../rules/hashes.js';
import { at, stepsOf, type Json } from '../rules/json.js';
import { isSecretKind } from '../rules/kinds.js';
import { pausedBy } from '../rules/pause.js';
import type { NamespaceLimit } from '../rules/placement.js';
import { contentOfRevision, revisionIdOf } from '../rules/revisions.js';
import { overridesVersionOf, sortedOnce, templateVersionOf } from './record.js';

const { stages, propagateAnnotations, approvals, confirmRemoval, jobRuns } = kubeloopAnnotations;

/** The engine's annotations that go on a policy or a template. The policy's win. */
const policyAnnotations = [stages, propagateAnnotations];
const bindingAnnotations = [approvals, confirmRemoval, jobRuns, deleteOptionAnnotation];

const conflictAnnotation = 'work.karmada.io/conflict-resolution';

/** An object that needs another. `policy` is absent if the one that its binding names is gone. */
export interface Dependent {
  readonly binding: PolicyBinding;
  readonly policy: AnyPropagationPolicy | undefined;
}

/** All that the hub says of one template. */
export interface Bound {
  readonly template: UnknownObject;
  /** Absent for an object that only follows the workloads that need it. */
  readonly policy: AnyPropagationPolicy | undefined;
  readonly dependents: readonly Dependent[];
  readonly overrideRules: readonly OverrideRule[];
  readonly binding: PolicyBinding;
  readonly limit: NamespaceLimit;
}

export type BoundObject = FederatedObject & { readonly spec: BoundSpec };

export function boundObjectOf(bound: Bound, replicasPath: string | undefined): BoundObject {
  const { template, policy, overrideRules, binding } = bound;
  const { schedule, neededIn = [] } = binding.spec;
  const names = sortedOnce([...schedule.clusters.map(({ name }) => name), ...neededIn]);
  const shares = schedule.clusters.flatMap(({ name, replicas }) =>
    replicas === undefined ? [] : [[name, replicas] as const],
  );
  const object = recordedObjectOf(binding, template.metadata.namespace);
  const annotations: Record<string, string> = {
    ...rolloutAnnotationsOf({ template, policy }),
    ...object.metadata.annotations,
    ...(binding.spec.overwrite && { [kubeloopAnnotations.overwrite]: 'true' }),
  };
  const made = {
    ...object,
    metadata: { ...object.metadata, annotations },
    spec: {
      template: unscaled(templateOf(template), shares.length > 0 ? replicasPath : undefined),
      placement: { clusters: names.map((name) => ({ name })) },
      retainReplicas: retainsReplicas(template),
      binding: binding.metadata.uid,
      replicas: replicasPath ? { path: replicasPath, byMember: new Map(shares) } : undefined,
      overrideRules: overrideRules.length > 0 ? overrideRules : undefined,
    },
  };
  if (annotations[approvals] && !storesHistory(binding.spec.resource)) {
    const alias = revisionAliasOf(templateVersionOf(template), overridesVersionOf(overrideRules));
    const id = revisionIdOf(contentOfRevision(made));
    annotations[approvals] = annotations[approvals].replaceAll(alias, id);
  }
  return made;
}

/** Those who may read a RolloutRevision or a binding may not be allowed to read the hub's Secrets. */
export function storesHistory(kind: GroupKind): boolean {
  return !isSecretKind(kind);
}

/** Stands for the revision of a Secret in an approval, since its ID is a hash of its values. */
export function revisionAliasOf(templateVersion: string, overridesVersion: string): string {
  return hashOf([templateVersion, overridesVersion]).slice(0, 16);
}

/** The annotations that set the stages of a template's rollout, among others. */
export function rolloutAnnotationsOf({
  template,
  policy,
}: Partial<Pick<Bound, 'template' | 'policy'>>): Record<string, string> {
  return {
    ...annotationsAmong(template, policyAnnotations),
    ...annotationsAmong(policy, policyAnnotations),
  };
}

/** Scheduled replicas are set for each member, so that scaling makes no revision. */
function unscaled(template: Json, replicasPath: string | undefined): Json {
  const steps = stepsOf(replicasPath ?? '');
  const [last, parent] = [steps.pop(), at(template, ...steps)];
  if (last !== undefined && isRecord(parent)) delete parent[last];
  return template;
}

/** What a binding alone tells, which is enough to delete the copies. */
export function recordedObjectOf(
  binding: PolicyBinding,
  namespace: string | undefined,
): FederatedObject {
  const { apiVersion, kind, metadata, spec, status } = binding;
  const annotations = annotationsAmong(binding, bindingAnnotations);
  return {
    apiVersion,
    kind,
    metadata: { ...metadata, namespace, name: spec.resource.name, annotations },
    status,
  };
}

function annotationsAmong(
  object: KubernetesObject | undefined,
  names: readonly string[],
): Record<string, string> {
  const all = Object.entries(object?.metadata.annotations ?? {});
  return Object.fromEntries(all.filter(([name]) => names.includes(name)));
}

/** Whether a member's own object of this name is taken over. The template's annotation wins. */
export function overwrites(template: KubernetesObject, byPolicy: boolean): boolean {
  const asked = template.metadata.annotations?.[conflictAnnotation];
  if (asked === 'overwrite' || asked === 'abort') return asked === 'overwrite';
  return byPolicy;
}

/** Whether any of these objects asks for the copies to outlive their template. */
export function isPreserved(
  policy: AnyPropagationPolicy | undefined,
  ...others: (KubernetesObject | undefined)[]
): boolean {
  return (
    policy?.spec.preserveResourcesOnDeletion === true ||
    others.some((it) => it?.metadata.annotations?.[orphanAnnotation] === 'true')
  );
}

/** What stops the writes to a member's copy, as a clause. */
export function pauseOf(
  { template, policy, dependents = [], binding, limit }: Partial<Bound>,
  cluster: KubeFedCluster,
  config: KubeFedConfig | undefined,
): string | undefined {
  const { name } = cluster.metadata;
  // An object with no policy of its own waits where all the workloads that need it do.
  const policies = policy
    ? [policy]
    : dependents
        .filter((it) => it.binding.spec.placedOn?.some((on) => on.name === name))
        .map((it) => it.policy);
  const causes = policies.map((it) => it && pauseByPolicy(it, name));
  if (causes[0] && causes.every(Boolean)) return causes[0];
  return pausedBy(template, binding, limit, cluster, config);
}

function pauseByPolicy(policy: AnyPropagationPolicy, member: string): string | undefined {
  const { dispatching, dispatchingOnClusters } = policy.spec.suspension ?? {};
  return dispatching || dispatchingOnClusters?.clusterNames?.includes(member)
    ? `${policy.kind} ${policy.metadata.name} suspends it`
    : pausedBy(policy);
}
