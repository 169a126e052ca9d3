// The plain objects that policies place, as the administrative tasks find them.

import {
  isForbidden,
  KubeloopError,
  type GroupKind,
  type KubernetesObject,
  type ObjectKey,
  type Resource,
  type UnknownObject,
} from '../../../index.js';
import { keyOf } from '../../shared.js';
import { PolicyBinding } from '../api/binding.js';
import { isNamespaceKind, isSameKind, typeNameOf, type FederatedObject } from '../api/federated.js';
import {
  ClusterOverridePolicy,
  ClusterPropagationPolicy,
  OverridePolicy,
  PropagationPolicy,
  type AnyOverridePolicy,
  type AnyPropagationPolicy,
} from '../api/policy.js';
import {
  conditionOf,
  overridesVersionOf,
  placementHashOf,
  templateKeyOf,
  templateVersionOf,
} from '../binding/record.js';
import { isLocalKind } from '../policy/eligibility.js';
import { choosePolicy, isTemplate, kindKeysOf, overrideRulesFor } from '../policy/match.js';
import { refusalOf } from '../policy/refusals.js';
import { kindKeyOf } from '../rules/kinds.js';
import type { FederatedType } from '../rules/type-config.js';
import { subjectOf, type Host } from './host.js';

/** What a command is about. */
export interface Types {
  readonly federated: readonly FederatedType[];
  /** The kinds of plain objects. There are none on a host without the policies' CRDs. */
  readonly plain: readonly Resource<UnknownObject>[];
}

export interface Query {
  readonly namespace?: string;
  readonly name?: string;
}

/** An object that has a binding, or that a policy selects. */
export interface BoundTemplate {
  readonly kind: Resource<UnknownObject>;
  readonly key: ObjectKey;
  /** These are absent if they are missing, or the user may not read them. */
  readonly template?: UnknownObject;
  readonly policy?: AnyPropagationPolicy;
  readonly binding?: PolicyBinding;
  /**
   * `True`, the reason why not, `Deleting`, `Pending` while the controller has not seen the last
   * change, or `Unknown` if the user may not read the template, which would tell.
   */
  readonly propagation: string;
}

/** The cluster-scoped ones are absent for a tenant. */
interface Policies {
  readonly propagation: readonly AnyPropagationPolicy[];
  readonly overrides: readonly AnyOverridePolicy[];
  readonly hasAllPropagation: boolean;
  readonly hasAllOverrides: boolean;
}

export function noneIfForbidden(error: unknown): undefined {
  if (isForbidden(error)) return undefined;
  throw error;
}

/** Those of these kinds whose objects a policy can place. */
export function plainKindsAmong(served: readonly Resource[]): Resource<UnknownObject>[] {
  if (!served.some((it) => isSameKind(it, PolicyBinding))) return [];
  return served.filter((it) => !isLocalKind(it)) as Resource<UnknownObject>[];
}

export async function readBindings(
  host: Host,
  kinds: readonly Resource[],
  { namespace, name }: Query,
): Promise<PolicyBinding[]> {
  if (kinds.length === 0) return [];
  const isClusterScoped = kinds.every(({ scope }) => scope === 'Cluster');
  const all = await host.client.list(PolicyBinding, {
    namespace: isClusterScoped ? host.namespace : namespace,
  });
  const wanted = new Set(kinds.map(kindKeyOf));
  return all.filter(
    ({ spec: { resource } }) =>
      wanted.has(kindKeyOf(resource)) && (name === undefined || resource.name === name),
  );
}

/** Reads the objects of these kinds that have a binding, and those that are still to get one. */
export async function readBound(
  host: Host,
  kinds: Types['plain'],
  query: Query,
  listed?: readonly PolicyBinding[],
): Promise<BoundTemplate[]> {
  if (kinds.length === 0) return [];
  const [bindings, policies] = await Promise.all([
    listed ?? readBindings(host, kinds, query),
    readPolicies(host, query.namespace),
  ]);
  const bindingsOf = (kind: GroupKind) =>
    bindings.filter((it) => isSameKind(it.spec.resource, kind));
  const named = new Set([
    ...policies.propagation.flatMap(kindKeysOf),
    ...bindings.map(({ spec }) => kindKeyOf(spec.resource)),
  ]);
  const found = kinds
    .filter((kind) => named.has(kindKeyOf(kind)))
    .map((kind) => readKind(host, kind, bindingsOf(kind), policies, query));
  return (await Promise.all(found)).flat();
}

async function readPolicies({ client }: Host, namespace: string | undefined): Promise<Policies> {
  const [own, wide, ownOverrides, wideOverrides] = await Promise.all([
    client.list(PropagationPolicy, { namespace }).catch(noneIfForbidden),
    client.list(ClusterPropagationPolicy).catch(noneIfForbidden),
    client.list(OverridePolicy, { namespace }).catch(noneIfForbidden),
    client.list(ClusterOverridePolicy).catch(noneIfForbidden),
  ]);
  return {
    propagation: [...(own ?? []), ...(wide ?? [])],
    overrides: [...(ownOverrides ?? []), ...(wideOverrides ?? [])],
    hasAllPropagation: Boolean(own && wide),
    hasAllOverrides: Boolean(ownOverrides && wideOverrides),
  };
}

async function readKind(
  host: Host,
  kind: Resource<UnknownObject>,
  bindings: readonly PolicyBinding[],
  policies: Policies,
  { namespace, name }: Query,
): Promise<BoundTemplate[]> {
  const templates = await host.client
    .list(kind, {
      namespace: kind.scope === 'Namespaced' ? namespace : undefined,
      fields: name === undefined ? undefined : { 'metadata.name': name },
    })
    .catch(noneIfForbidden);
  if (!templates)
    host.progress.warning(
      `you may not list ${typeNameOf(kind)}, so it is unknown whether their last changes are propagated`,
    );
  const unmatched = new Map(bindings.map((it) => [keyOf(templateKeyOf(it, kind)), it]));
  const found = (templates ?? []).flatMap((template): BoundTemplate[] => {
    const key = { namespace: template.metadata.namespace, name: template.metadata.name };
    const binding = unmatched.get(keyOf(key));
    unmatched.delete(keyOf(key));
    const policy = isTemplate(template, host.namespace)
      ? choosePolicy(template, policies.propagation, binding?.spec.policy)
      : undefined;
    if (!binding) return policy ? [{ kind, key, template, policy, propagation: 'Pending' }] : [];
    const doubt = isUpToDate(binding, template, policy, policies) ? undefined : 'Pending';
    return [{ kind, key, template, policy, binding, propagation: propagationOf(binding, doubt) }];
  });
  const others = [...unmatched.values()].map((binding) => {
    const propagation = propagationOf(binding, templates ? 'Deleting' : 'Unknown');
    return { kind, key: templateKeyOf(binding, kind), binding, propagation };
  });
  return [...found, ...others];
}

/** Whether the binding's status is of this template and, as far as they can be read, these policies. */
function isUpToDate(
  binding: PolicyBinding,
  template: KubernetesObject,
  policy: AnyPropagationPolicy | undefined,
  { overrides, hasAllPropagation, hasAllOverrides }: Policies,
): boolean {
  const { spec, status } = binding;
  if (status?.templateVersion !== templateVersionOf(template)) return false;
  const { rules, refusal } = overrideRulesFor(template, overrides);
  if (refusal || (hasAllOverrides && status.overridesVersion !== overridesVersionOf(rules)))
    return false;
  const isHidden = !hasAllPropagation && spec.policy?.kind !== PropagationPolicy.kind;
  if (isHidden || !policy) return isHidden || !spec.policy || spec.neededIn !== undefined;
  if (policy.kind !== spec.policy?.kind || policy.metadata.name !== spec.policy.name) return false;
  // A schedule keeps its hash while the new placement cannot be met.
  const isMet = conditionOf(binding, 'Scheduled')?.status === 'True';
  return !refusalOf(policy) && (!isMet || spec.schedule.placementHash === placementHashOf(policy));
}

/** `doubt` is why the status may not describe the template as it is now. */
function propagationOf(binding: PolicyBinding, doubt: string | undefined): string {
  const { metadata, status } = binding;
  if (metadata.deletionTimestamp) return 'Deleting';
  const [propagation, scheduled, healthy] = ['Propagation', 'Scheduled', 'Healthy'].map((type) =>
    conditionOf(binding, type),
  );
  if (!propagation || status?.observedGeneration !== metadata.generation) return 'Pending';
  // A binding that is stopped gives one reason for everything, and follows no edit of its template.
  const isStopped = scheduled?.reason !== undefined && scheduled.reason === healthy?.reason;
  const reason = propagation.reason ?? scheduled?.reason;
  if (reason && (isStopped || doubt === 'Unknown')) return reason;
  return doubt ?? reason ?? 'True';
}

/** Annotates a federated object or a binding. */
export async function annotate(
  { client }: Host,
  kind: Resource,
  holder: KubernetesObject,
  annotations: Readonly<Record<string, string | null>>,
): Promise<void> {
  try {
    await client.patch(kind, holder, { metadata: { annotations } });
  } catch (error) {
    if (!isForbidden(error) || kind !== PolicyBinding) throw error;
    // The usual advice, to grant the right, would let a tenant forge the record of its copies.
    throw new KubeloopError(
      `you may not annotate ${subjectOf(kind, holder.metadata)}; ask an administrator of the host to run this command`,
    );
  }
}

/** One object that the user has named. */
export type Named = { readonly subject: string } & (
  | { readonly type: FederatedType; readonly object: FederatedObject; readonly bound?: undefined }
  | { readonly bound: BoundTemplate }
);

/** The federated object of this name or, if there is none, the object that a policy places. */
export async function readNamed(host: Host, types: Types, key: ObjectKey): Promise<Named> {
  const [[type], [kind], { name }] = [types.federated, types.plain, key];
  if (type) {
    const { target, federated } = type;
    // A FederatedNamespace lives in the namespace of its own name.
    const namespace = key.namespace || (isNamespaceKind(target) ? name : undefined);
    const object = await (kind
      ? host.client.get(federated, await host.keyOf(federated, { namespace, name }))
      : host.require(federated, { namespace, name }));
    if (object) return { subject: subjectOf(federated, object.metadata), type, object };
  }
  const query = await host.keyOf(kind!, key);
  const subject = subjectOf(kind!, query);
  const [bound] = await readBound(host, [kind!], query);
  if (bound) return { subject, bound };
  throw new KubeloopError(
    `the host has no ${subject} that is federated or that a policy places${query.namespace ? '; check --namespace' : ''}`,
  );
}
