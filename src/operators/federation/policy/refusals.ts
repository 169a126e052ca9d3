// What is wrong with a policy that the API server has accepted. A message quotes no overrider's value, which may be
// a Secret's.

import { messageOf } from '../../shared.js';
import type {
  AnyPolicy,
  FailoverBehavior,
  OverrideSpec,
  Overriders,
  PropagationSpec,
} from '../api/policy.js';
import { overrideSchema, propagationSchema } from '../api/policy-schema.js';
import { FieldErrors } from '../rules/field-errors.js';
import { groupKindOf } from '../rules/kinds.js';
import { checkVariables } from '../rules/member-variables.js';
import { isLocalKind } from './eligibility.js';
import { checkAffinity, checkLabelSelector, checkPlacement } from './placement-checks.js';
import { isNamespaced, titleOf } from './selectors.js';
import { checkKnown } from './unknown-fields.js';

export const rbacGroup = 'rbac.authorization.k8s.io';
export const rbacRefusal =
  'an OverridePolicy cannot change an RBAC object, since that could grant any right in a member; use a ClusterOverridePolicy';

export function isRbacKind(type: { readonly apiVersion: string; readonly kind: string }): boolean {
  return groupKindOf(type).group === rbacGroup;
}

// Cached objects are frozen, so a result holds for as long as its object lives.
const refusals = new WeakMap<AnyPolicy, string | undefined>();

/** Why a policy of any of the four kinds is not carried out, with each field at fault. */
export function refusalOf(policy: AnyPolicy): string | undefined {
  if (refusals.has(policy)) return refusals.get(policy);
  let refusal: string | undefined;
  try {
    checkPolicy(policy);
  } catch (error) {
    refusal = messageOf(error);
  }
  refusals.set(policy, refusal);
  return refusal;
}

/** Throws what {@link refusalOf} returns. */
export function checkPolicy(policy: AnyPolicy): void {
  const errors = new FieldErrors();
  const isOverride = policy.kind.endsWith('OverridePolicy');
  if (errors.required('spec', policy.spec)) {
    checkKnown(errors, 'spec', policy.spec, isOverride ? overrideSchema : propagationSchema);
    checkSelectors(errors, policy, isOverride);
    if (isOverride) checkOverride(errors, policy.spec);
    else checkPropagation(errors, policy.spec as PropagationSpec);
  }
  errors.throwIfAny(titleOf(policy));
}

function checkSelectors(errors: FieldErrors, policy: AnyPolicy, isOverride: boolean): void {
  const own = policy.metadata.namespace;
  policy.spec.resourceSelectors?.forEach((selector, index) => {
    const path = `spec.resourceSelectors[${index}]`;
    const { apiVersion, kind, namespace } = selector;
    const isVersion = /^([a-z0-9.-]+\/)?[a-z0-9-]+$/.test(apiVersion);
    errors.check(isVersion, `${path}.apiVersion`, apiVersion, 'must be such as apps/v1');
    errors.check(/^[A-Za-z][\w-]*$/.test(kind), `${path}.kind`, kind, 'must be such as Deployment');
    errors.check(!isLocalKind(selector), `${path}.kind`, kind, 'this kind is never propagated');
    checkLabelSelector(errors, `${path}.labelSelector`, selector.labelSelector);
    if (!isNamespaced(policy)) return;
    const rule = `a namespaced policy selects only in its own namespace, ${own}`;
    errors.check(!namespace || namespace === own, `${path}.namespace`, namespace, rule);
    if (isOverride && isRbacKind(selector)) errors.add(path, `Forbidden: ${rbacRefusal}`);
  });
}

function checkPropagation(errors: FieldErrors, spec: PropagationSpec): void {
  const { schedulerName, suspension } = spec;
  errors.required('spec.resourceSelectors', spec.resourceSelectors?.[0]);
  errors.unsupported('spec.association', spec.association, 'use propagateDeps');
  errors.unsupported(
    'spec.activationPreference',
    spec.activationPreference,
    'remove it, and hold a change back with spec.suspension',
  );
  errors.unsupported('spec.schedulePriority', spec.schedulePriority, 'remove it');
  errors.unsupported(
    'spec.schedulerName',
    schedulerName && schedulerName !== 'default-scheduler',
    'there is only default-scheduler',
  );
  if (spec.preemption === 'Always') {
    spec.resourceSelectors?.forEach(({ name }, index) => {
      if (!name)
        errors.add(`spec.resourceSelectors[${index}].name`, 'Required value: preemption is Always');
    });
  }
  if (suspension?.dispatching && suspension.dispatchingOnClusters?.clusterNames?.length)
    errors.add('spec.suspension', 'Forbidden: give dispatching or dispatchingOnClusters, not both');
  checkPlacement(errors, spec.placement ?? {});
  checkFailover(errors, spec.failover ?? {});
}

function checkFailover(errors: FieldErrors, failover: FailoverBehavior): void {
  for (const part of ['application', 'cluster'] as const) {
    const path = `spec.failover.${part}.statePreservation`;
    errors.unsupported(path, failover[part]?.statePreservation, 'remove it');
  }
  const path = 'spec.failover.application';
  const {
    decisionConditions,
    purgeMode,
    gracePeriodSeconds: grace = 1,
  } = failover.application ?? {};
  errors.unsupported(`${path}.purgeMode`, purgeMode === 'Never', 'use Gracefully, not Never');
  const wait = decisionConditions?.tolerationSeconds ?? 0;
  errors.check(
    wait >= 0,
    `${path}.decisionConditions.tolerationSeconds`,
    wait,
    'must be 0 or more',
  );
  errors.check(grace > 0, `${path}.gracePeriodSeconds`, grace, 'must be 1 or more');
}

function checkOverride(errors: FieldErrors, spec: OverrideSpec): void {
  const { overrideRules = [], targetCluster, overriders = {} } = spec;
  const hasOverriders = Object.values(overriders).some((it: readonly unknown[]) => it.length > 0);
  if (overrideRules.length > 0 && (targetCluster || hasOverriders))
    errors.add('spec', 'Forbidden: move targetCluster and overriders into overrideRules');
  checkAffinity(errors, 'spec.targetCluster', targetCluster);
  checkOverriders(errors, 'spec.overriders', overriders);
  overrideRules.forEach((rule, index) => {
    checkAffinity(errors, `spec.overrideRules[${index}].targetCluster`, rule.targetCluster);
    checkOverriders(errors, `spec.overrideRules[${index}].overriders`, rule.overriders);
  });
}

const identityPaths = new Set(['/kind', '/metadata/name', '/metadata/namespace']);

function checkOverriders(errors: FieldErrors, path: string, overriders: Overriders): void {
  const checkPointer = (where: string, pointer: string): void => {
    const rule = 'must be a JSON pointer, such as /spec/replicas';
    errors.check(pointer === '' || pointer.startsWith('/'), where, pointer, rule);
  };
  overriders.imageOverrider?.forEach(({ predicate }, index) => {
    if (predicate) checkPointer(`${path}.imageOverrider[${index}].predicate.path`, predicate.path);
  });
  overriders.fieldOverrider?.forEach((overrider, index) => {
    const where = `${path}.fieldOverrider[${index}]`;
    checkPointer(`${where}.fieldPath`, overrider.fieldPath);
    if (!overrider.json?.length === !overrider.yaml?.length)
      errors.add(where, 'Invalid value: give either json or yaml');
    for (const format of ['json', 'yaml'] as const) {
      overrider[format]?.forEach(({ subPath, operator, value }, position) => {
        checkPointer(`${where}.${format}[${position}].subPath`, subPath);
        if (operator !== 'remove' && value === undefined)
          errors.add(`${where}.${format}[${position}].value`, 'Required value');
      });
    }
  });
  overriders.plaintext?.forEach(({ path: pointer }, index) => {
    const where = `${path}.plaintext[${index}].path`;
    checkPointer(where, pointer);
    errors.check(!identityPaths.has(pointer), where, pointer, 'cannot be overridden');
  });
  try {
    checkVariables(overriders);
  } catch (error) {
    errors.add(path, `Invalid value: ${messageOf(error)}`);
  }
}
