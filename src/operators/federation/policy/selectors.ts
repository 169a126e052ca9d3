import { matchesLabels, type KubernetesObject } from '../../../index.js';
import type { AnyPolicy, ResourceSelector } from '../api/policy.js';
import { groupKindOf, kindKeyOf } from '../rules/kinds.js';

/** How closely a policy names an object. `invalid` is for a label selector that cannot be read. */
export const ranks = { none: 0, invalid: 1, kind: 2, labels: 3, name: 4 } as const;

/** The kinds that a policy names, as {@link kindKeyOf} writes them. */
export function kindKeysOf({ spec }: AnyPolicy): string[] {
  return [...new Set(spec?.resourceSelectors?.map((it) => kindKeyOf(groupKindOf(it))))];
}

export function isNamespaced(policy: AnyPolicy): boolean {
  return Boolean(policy.metadata.namespace);
}

/** Such as `OverridePolicy shop/images`. */
export function titleOf({ kind, metadata: { namespace, name } }: AnyPolicy): string {
  return `${kind} ${namespace ? `${namespace}/` : ''}${name}`;
}

/**
 * The rank of the policy's closest selector. Whatever its selectors say, a namespaced policy reaches
 * only its own namespace, and so no cluster-scoped object.
 */
export function rankOf(policy: AnyPolicy, object: KubernetesObject): number {
  if (isNamespaced(policy) && policy.metadata.namespace !== object.metadata.namespace)
    return ranks.none;
  const selectors = policy.spec?.resourceSelectors ?? [];
  // Only an override policy can be without selectors.
  if (selectors.length === 0) return ranks.kind;
  return selectors.reduce<number>((best, it) => Math.max(best, selectorRank(it, object)), 0);
}

function selectorRank(selector: ResourceSelector, object: KubernetesObject): number {
  const { name, namespace, labels } = object.metadata;
  if (selector.kind !== object.kind || (selector.name && selector.name !== name)) return ranks.none;
  if (selector.namespace && selector.namespace !== namespace) return ranks.none;
  // Each version shows the same objects, so the version selects nothing.
  if (groupKindOf(selector).group !== groupKindOf(object).group) return ranks.none;
  if (selector.name) return ranks.name;
  if (!selector.labelSelector) return ranks.kind;
  try {
    return matchesLabels(selector.labelSelector, labels) ? ranks.labels : ranks.none;
  } catch {
    return ranks.invalid;
  }
}
