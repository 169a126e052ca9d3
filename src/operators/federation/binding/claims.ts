// Reads which policies and workloads ask for a template. Policies are indexed by what they name, so
// the edit of one that names an object wakes only that object.

import { isDeepStrictEqual } from 'node:util';
import type {
  BaseContext,
  ClusterContext,
  GroupKind,
  ObjectKey,
  UnknownObject,
  UseEntry,
} from '../../../index.js';
import { PolicyBinding, type PolicyReference } from '../api/binding.js';
import { isNamespaceKind, type FederatedObject } from '../api/federated.js';
import {
  ClusterOverridePolicy,
  ClusterPropagationPolicy,
  OverridePolicy,
  policyKinds,
  PropagationPolicy,
  type AnyOverridePolicy,
  type AnyPolicy,
  type AnyPropagationPolicy,
} from '../api/policy.js';
import { overrideWaitOf } from '../policy/match.js';
import { refusalOf } from '../policy/refusals.js';
import { noneIfNotInstalled } from '../reads.js';
import { groupKindOf } from '../rules/kinds.js';
import { unrecordedIn } from './needed-in.js';
import { dependencyOf, isDecided } from './record.js';
import { needKeysOf } from './schedule-needs.js';
import type { BindingSetup } from './setup.js';

const everything = '*';

function selects({ spec }: AnyPolicy): string[] {
  if (!spec.resourceSelectors?.length) return [everything];
  return spec.resourceSelectors.map((it) => dependencyOf(groupKindOf(it), it.name ?? ''));
}

function needs({ metadata, spec }: PolicyBinding): string[] {
  return spec.dependencies?.map((it) => `${metadata.namespace} ${it}`) ?? [];
}

function neededBefore({ metadata, spec }: PolicyBinding): string[] {
  return spec.formerDependencies?.map((it) => `${metadata.namespace} ${it}`) ?? [];
}

const wakeOn = ['generation', 'annotations'] as const;

export const policyUses = policyKinds.map(
  (kind) => ({ kind, clusters: 'hub', readOnly: true, wakeOn, indexes: { selects } }) as const,
);

/** Many objects may read one binding, so only what they depend on wakes them. */
function sharedPartsOf(binding: PolicyBinding): unknown[] {
  const { annotations, deletionTimestamp, finalizers } = binding.metadata;
  const { placedOn, dependencies, preserve, overwrite } = binding.spec;
  return [
    annotations,
    deletionTimestamp,
    finalizers,
    placedOn,
    dependencies,
    preserve,
    overwrite,
    needKeysOf(binding),
    dependencies && [isDecided(binding), unrecordedIn(binding)],
  ];
}

export const bindingUse: UseEntry<PolicyBinding> = {
  kind: PolicyBinding,
  clusters: 'hub',
  indexes: { needs, neededBefore, workloadsIn: needKeysOf },
  wakeOn: (before, after) => !isDeepStrictEqual(sharedPartsOf(before), sharedPartsOf(after)),
};

/** The propagation policies that may select the template. */
export async function readPolicies(
  ctx: BaseContext,
  kind: GroupKind,
  { metadata: { namespace, name } }: UnknownObject,
): Promise<AnyPropagationPolicy[]> {
  const index = { selects: [dependencyOf(kind, name), dependencyOf(kind, '')] };
  const own = namespace ? await ctx.list(PropagationPolicy, { namespace, index }) : [];
  return [...own, ...(await ctx.list(ClusterPropagationPolicy, { index }))];
}

/** The override policies that may select the template. */
export async function readOverridePolicies(
  ctx: BaseContext,
  kind: GroupKind,
  { metadata: { namespace, name } }: UnknownObject,
): Promise<AnyOverridePolicy[]> {
  const index = { selects: [dependencyOf(kind, name), dependencyOf(kind, ''), everything] };
  const own = namespace ? await ctx.list(OverridePolicy, { namespace, index }) : [];
  return [...own, ...(await ctx.list(ClusterOverridePolicy, { index }))];
}

/** Why a policy must not be carried out, if it must not. */
export async function readRefusal(
  ctx: BaseContext,
  { guardRefusal }: Pick<BindingSetup, 'guardRefusal'>,
  policy: AnyPropagationPolicy | undefined,
): Promise<string | undefined> {
  if (!policy) return undefined;
  const { namespace } = policy.metadata;
  if (namespace && guardRefusal) return guardRefusal;
  const awaited = (policy.spec.dependentOverrides ?? []).map((name) =>
    namespace
      ? ctx.get(OverridePolicy, { namespace, name })
      : ctx.get(ClusterOverridePolicy, { name }),
  );
  const found = (await Promise.all(awaited)).filter((it) => it !== undefined);
  return refusalOf(policy) ?? overrideWaitOf(policy, found);
}

/** The bindings of the objects that need the template, or that it has stopped following. */
export function readDependents(
  ctx: BaseContext,
  kind: GroupKind,
  { name, namespace = name }: ObjectKey,
  index: 'needs' | 'neededBefore' = 'needs',
): Promise<readonly PolicyBinding[]> {
  return ctx.list(PolicyBinding, {
    index: { [index]: `${namespace} ${dependencyOf(kind, name)}` },
  });
}

/** The policy that a binding names. */
export async function readPolicy(
  hub: Pick<ClusterContext, 'get'>,
  namespace: string | undefined,
  reference: PolicyReference | undefined,
): Promise<AnyPropagationPolicy | undefined> {
  if (!reference) return undefined;
  const { kind, name } = reference;
  if (kind === ClusterPropagationPolicy.kind) return hub.get(ClusterPropagationPolicy, { name });
  return namespace ? hub.get(PropagationPolicy, { namespace, name }) : undefined;
}

/** The federated object that has the template's name. It keeps its copies, and no policy takes them. */
export async function readFederated(
  hub: Pick<ClusterContext, 'get'>,
  { federatedKind, type }: BindingSetup,
  { namespace, name }: { readonly namespace?: string; readonly name: string },
): Promise<FederatedObject | undefined> {
  const key = { namespace: isNamespaceKind(type.target) ? name : namespace, name };
  return federatedKind && hub.get(federatedKind, key).catch(noneIfNotInstalled);
}

export async function readFederatedNamespace(
  hub: Pick<ClusterContext, 'get'>,
  { limitKind }: Pick<BindingSetup, 'limitKind'>,
  namespace: string | undefined,
): Promise<FederatedObject | undefined> {
  return limitKind && namespace ? hub.get(limitKind, { namespace, name: namespace }) : undefined;
}
