// What a PolicyBinding stores, as pure functions.

import { isDeepStrictEqual } from 'node:util';
import type { GroupKind, KubernetesObject, ObjectKey, Resource } from '../../../index.js';
import { formatTime } from '../../../status.js';
import type {
  BindingCondition,
  BindingSpec,
  BindingStatus,
  PolicyBinding,
} from '../api/binding.js';
import type { VersionStatus } from '../api/core.js';
import { kubeloopAnnotations } from '../api/names.js';
import type { AnyPropagationPolicy, OverrideRule } from '../api/policy.js';
import type { Schedule } from '../api/schedule.js';
import { isSubdomain } from '../rules/field-errors.js';
import { hashOf } from '../rules/hashes.js';
import { at, byText, copyOf } from '../rules/json.js';
import { isCustomKind, kindKeyOf } from '../rules/kinds.js';
import type { Placements } from '../rules/records.js';

/**
 * The binding of a template, such as `web-deployment`. A hash is added where that could be ambiguous
 * or no name. The binding of a cluster-scoped object is in the system namespace.
 */
export function bindingKeyOf(
  kind: GroupKind,
  { namespace, name }: ObjectKey,
  system: string,
): Required<ObjectKey> {
  const suffix = kind.kind.toLowerCase();
  const plain = `${name}-${suffix}`;
  if (!isCustomKind(kind) && isSubdomain(plain))
    return { namespace: namespace || system, name: plain };
  const stem =
    name
      .toLowerCase()
      .slice(0, 160)
      .match(/[a-z0-9]+/g)
      ?.join('-') ?? 'x';
  const hash = hashOf([kind.group, kind.kind, name]).slice(0, 10);
  return { namespace: namespace || system, name: `${stem}-${suffix}.${hash}` };
}

/** The key of a binding's template. */
export function templateKeyOf({ metadata, spec }: PolicyBinding, kind: Resource): ObjectKey {
  const namespace = kind.scope === 'Namespaced' ? metadata.namespace : undefined;
  return { namespace, name: spec.resource.name };
}

/** An item of `spec.dependencies`. */
export function dependencyOf(kind: GroupKind, name: string): string {
  return `${kindKeyOf(kind)}/${name}`;
}

/** Whether the binding has had a first schedule. */
export function isDecided(binding: PolicyBinding | undefined): boolean {
  const { clusters = [], placementHash } = binding?.spec.schedule ?? {};
  return clusters.length > 0 || placementHash !== undefined;
}

/** The members in which a workload that has no binding any more still needs this object. */
export function keptIn(binding: PolicyBinding | undefined): string[] {
  const text = binding?.metadata.annotations?.[kubeloopAnnotations.keptIn];
  return text?.split(/[\s,]+/).filter(Boolean) ?? [];
}

export function placementsOf(spec: BindingSpec | undefined): Placements {
  return new Map(spec?.placedOn?.map(({ name, uid }) => [name, uid]));
}

export function placedOnOf(placements: Placements): BindingSpec['placedOn'] {
  return unlessEmpty(
    [...placements].map(([name, uid]) => ({ name, uid })).sort((a, b) => byText(a.name, b.name)),
  );
}

/** The versions in a binding's status, as a PropagatedVersion has them. */
export function recordedVersionsOf({ status }: PolicyBinding): VersionStatus {
  const { templateVersion = '', overridesVersion = '', clusters = [] } = status ?? {};
  const clusterVersions = clusters.flatMap(({ name, version }) =>
    version === undefined ? [] : { clusterName: name, version },
  );
  return { templateVersion, overridesVersion, clusterVersions };
}

export function staysIn({ clusters }: Schedule, member: string): boolean {
  return clusters.some(({ name, leaving }) => name === member && !leaving);
}

export function unlessEmpty<T>(items: readonly T[]): readonly T[] | undefined {
  return items.length > 0 ? items : undefined;
}

export function sortedOnce(names: Iterable<string>): string[] {
  return [...new Set(names)].sort(byText);
}

/**
 * Changes whenever the template's content may have, and not with its status. Only a spec is hashed,
 * since those who read a binding may not be allowed to read its Secret.
 */
export function templateVersionOf(template: KubernetesObject): string {
  const { uid, generation, resourceVersion, labels, annotations } = template.metadata;
  // Services, claims and autoscalers have a status and no generation.
  const spec = at(template, 'status') ? at(template, 'spec') : undefined;
  const content = generation || (spec !== undefined && hashOf(spec).slice(0, 16));
  const version = content
    ? `${content}.${hashOf([labels, annotations]).slice(0, 8)}`
    : resourceVersion;
  return `${uid.slice(0, 8)}.${version}`;
}

export function overridesVersionOf(rules: readonly OverrideRule[]): string {
  return rules.length > 0 ? hashOf(rules).slice(0, 16) : '';
}

const placementHashes = new WeakMap<AnyPropagationPolicy, string>();

export function placementHashOf(policy: AnyPropagationPolicy): string {
  if (!placementHashes.has(policy))
    placementHashes.set(policy, hashOf(policy.spec.placement ?? {}).slice(0, 10));
  return placementHashes.get(policy)!;
}

export type Verdict = Omit<BindingCondition, 'lastTransitionTime'>;

/** A condition that is true unless there is a reason. */
export function verdictOf(type: string, fault?: { reason: string; message?: string }): Verdict {
  return { type, status: fault ? 'False' : 'True', reason: fault?.reason, message: fault?.message };
}

export function conditionOf(
  binding: PolicyBinding | undefined,
  type: string,
): BindingCondition | undefined {
  return binding?.status?.conditions?.find((it) => it.type === type);
}

/** The status to write, or `undefined` if it is stored. Fields and conditions that are not given stay. */
export function nextBindingStatus(
  binding: PolicyBinding,
  fields: Omit<BindingStatus, 'conditions'>,
  verdicts: readonly Verdict[],
  now: Date,
): BindingStatus | undefined {
  const conditions = new Map(binding.status?.conditions?.map((it) => [it.type, it]));
  for (const verdict of verdicts) {
    const before = conditions.get(verdict.type);
    const since = before?.status === verdict.status ? before.lastTransitionTime : formatTime(now);
    conditions.set(verdict.type, { ...verdict, lastTransitionTime: since });
  }
  const status = copyOf({
    ...binding.status,
    ...fields,
    observedGeneration: binding.metadata.generation,
    conditions: [...conditions.values()],
  });
  return isDeepStrictEqual(status, binding.status) ? undefined : status;
}
