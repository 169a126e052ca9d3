// Which policies apply to an object.

import type { KubernetesObject } from '../../../index.js';
import type {
  AnyOverridePolicy,
  AnyPropagationPolicy,
  OverrideRule,
  OverrideSpec,
} from '../api/policy.js';
import { byText } from '../rules/json.js';
import type { SourcedRule } from '../rules/overriders.js';
import { needsName } from './eligibility.js';
import { isRbacKind, rbacRefusal, refusalOf } from './refusals.js';
import { isNamespaced, rankOf, ranks, titleOf } from './selectors.js';

export { isTemplate } from './eligibility.js';
export { kindKeysOf } from './selectors.js';

const priorityOf = (policy: AnyPropagationPolicy): number => policy.spec.priority ?? 0;

/** Positive if `a` goes before `b`, whatever their selectors. */
function precedence(a: AnyPropagationPolicy, b: AnyPropagationPolicy): number {
  return Number(isNamespaced(a)) - Number(isNamespaced(b)) || priorityOf(a) - priorityOf(b);
}

/**
 * The policy that propagates a template. The one that has claimed it keeps it for as long as it
 * selects it, unless another pre-empts it.
 */
export function choosePolicy<P extends AnyPropagationPolicy>(
  template: KubernetesObject,
  policies: readonly P[],
  claim: { readonly kind: string; readonly name: string } | undefined,
): P | undefined {
  const least = needsName(template) ? ranks.name : ranks.kind;
  const candidates: { policy: P; rank: number }[] = [];
  let holder: P | undefined;
  for (const policy of policies) {
    const rank = rankOf(policy, template);
    const hasClaim = policy.kind === claim?.kind && policy.metadata.name === claim.name;
    // A mistake in a selector takes no new object, and gives none away.
    if (hasClaim && (rank >= least || rank === ranks.invalid)) holder = policy;
    else if (rank >= least) candidates.push({ policy, rank });
  }
  const [best] = candidates
    .filter(({ policy }) => !holder || preempts(policy, holder))
    .sort(
      (a, b) =>
        precedence(b.policy, a.policy) ||
        b.rank - a.rank ||
        byText(a.policy.metadata.name, b.policy.metadata.name),
    );
  return best?.policy ?? holder;
}

function preempts(policy: AnyPropagationPolicy, holder: AnyPropagationPolicy): boolean {
  return (
    policy.spec.preemption === 'Always' && precedence(policy, holder) > 0 && !refusalOf(policy)
  );
}

/**
 * The rules of every override policy that selects a template, in the order of application. With a
 * refusal nothing may be written, since a copy would lack a change that was asked for.
 * `guardRefusal` refuses every namespaced policy.
 */
export function overrideRulesFor(
  template: KubernetesObject,
  policies: readonly AnyOverridePolicy[],
  guardRefusal?: string,
): { rules: SourcedRule[]; refusal?: string } {
  const matching = policies
    .map((policy) => ({ policy, rank: rankOf(policy, template) }))
    .filter(({ rank }) => rank !== ranks.none)
    .sort(
      (a, b) =>
        Number(isNamespaced(a.policy)) - Number(isNamespaced(b.policy)) ||
        a.rank - b.rank ||
        byText(a.policy.metadata.name, b.policy.metadata.name),
    );
  const rules: SourcedRule[] = [];
  for (const { policy } of matching) {
    const refusal = refusalOf(policy) ?? (isNamespaced(policy) && guardRefusal);
    if (refusal) return { rules: [], refusal };
    const source = titleOf(policy);
    const own = rulesIn(policy.spec);
    if (!isNamespaced(policy) || !isRbacKind(template))
      rules.push(...own.map((rule) => ({ ...rule, source })));
    else if (own.some(changesAnyKind)) {
      const fix = 'give it resourceSelectors that leave this kind out';
      return { rules: [], refusal: `${source} is refused here: ${rbacRefusal}, or ${fix}` };
    }
  }
  return { rules };
}

function rulesIn({ overrideRules, targetCluster, overriders }: OverrideSpec = {}): OverrideRule[] {
  if (overrideRules?.length) return [...overrideRules];
  return overriders ? [{ ...(targetCluster && { targetCluster }), overriders }] : [];
}

/** False for a rule that changes only containers. */
function changesAnyKind({ overriders }: OverrideRule): boolean {
  const { labelsOverrider, annotationsOverrider, fieldOverrider, plaintext } = overriders;
  return (
    [labelsOverrider, annotationsOverrider, fieldOverrider, plaintext].some((it) => it?.length) ||
    (overriders.imageOverrider ?? []).some(({ predicate }) => predicate)
  );
}

/**
 * Why a policy must wait for its `dependentOverrides`, if it must. Those of a namespaced policy are
 * in its namespace, and those of a cluster-scoped one are cluster-scoped.
 */
export function overrideWaitOf(
  policy: AnyPropagationPolicy,
  overridePolicies: readonly AnyOverridePolicy[],
): string | undefined {
  const missing = policy.spec.dependentOverrides?.filter(
    (name) =>
      !overridePolicies.some(
        ({ metadata }) =>
          metadata.name === name && metadata.namespace === policy.metadata.namespace,
      ),
  );
  if (!missing?.length) return undefined;
  const kind = isNamespaced(policy) ? 'OverridePolicy' : 'ClusterOverridePolicy';
  return `${titleOf(policy)} waits for ${kind} ${missing.join(', ')}; create it, or take it out of spec.dependentOverrides`;
}
