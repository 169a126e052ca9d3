import type { LabelSelector } from '../../../index.js';
import { messageOf } from '../../shared.js';
import type {
  ClusterAffinity,
  ClusterToleration,
  NamedAffinity,
  PolicyPlacement,
  SpreadConstraint,
} from '../api/policy.js';
import { fieldLabels } from '../rules/affinity.js';
import type { FieldErrors } from '../rules/field-errors.js';
import { checkSelector } from '../rules/placement.js';

const root = 'spec.placement';

export function checkPlacement(errors: FieldErrors, placement: PolicyPlacement): void {
  const { clusterAffinity, clusterAffinities = [], replicaScheduling } = placement;
  errors.unsupported(`${root}.workloadAffinity`, placement.workloadAffinity, 'remove it');
  if (clusterAffinity && clusterAffinities.length > 0)
    errors.add(root, 'Forbidden: give clusterAffinity or clusterAffinities, not both');
  checkAffinity(errors, `${root}.clusterAffinity`, clusterAffinity);
  checkGroups(errors, `${root}.clusterAffinities`, clusterAffinities);
  const { replicaSchedulingType, replicaDivisionPreference, weightPreference } =
    replicaScheduling ?? {};
  const countsRoom =
    replicaSchedulingType !== 'Duplicated' &&
    (replicaDivisionPreference === 'Aggregated' || weightPreference?.dynamicWeight !== undefined);
  clusterAffinities.forEach(({ overflowAffinities = [] }, index) => {
    const path = `${root}.clusterAffinities[${index}].overflowAffinities`;
    if (overflowAffinities.length > 0 && !countsRoom)
      errors.add(path, 'Forbidden: it needs replicas divided by dynamicWeight, or Aggregated');
    checkGroups(errors, path, overflowAffinities);
  });
  weightPreference?.staticWeightList?.forEach(({ targetCluster }, index) => {
    const path = `${root}.replicaScheduling.weightPreference.staticWeightList[${index}]`;
    checkAffinity(errors, `${path}.targetCluster`, targetCluster);
  });
  placement.clusterTolerations?.forEach((toleration, index) =>
    checkToleration(errors, `${root}.clusterTolerations[${index}]`, toleration),
  );
  checkSpread(errors, placement.spreadConstraints ?? []);
}

export function checkLabelSelector(
  errors: FieldErrors,
  path: string,
  selector: LabelSelector | undefined,
): void {
  try {
    if (selector) checkSelector(selector);
  } catch (error) {
    errors.add(path, `Invalid value: ${messageOf(error)}`);
  }
}

export function checkAffinity(
  errors: FieldErrors,
  path: string,
  { labelSelector, fieldSelector }: ClusterAffinity = {},
): void {
  checkLabelSelector(errors, `${path}.labelSelector`, labelSelector);
  fieldSelector?.matchExpressions?.forEach(({ key, operator, values }, index) => {
    const where = `${path}.fieldSelector.matchExpressions[${index}]`;
    errors.oneOf(`${where}.key`, key, Object.keys(fieldLabels));
    errors.oneOf(`${where}.operator`, operator, ['In', 'NotIn']);
    if (!values?.length) errors.add(`${where}.values`, 'Required value');
  });
}

function checkGroups(errors: FieldErrors, path: string, groups: readonly NamedAffinity[]): void {
  const names = new Set<string>();
  groups.forEach((group, index) => {
    const name = group.affinityName;
    errors.check(!names.has(name), `${path}[${index}].affinityName`, name, 'must be unique');
    names.add(name);
    checkAffinity(errors, `${path}[${index}]`, group);
  });
}

function checkToleration(errors: FieldErrors, path: string, toleration: ClusterToleration): void {
  const { operator, effect } = toleration;
  if (operator) errors.oneOf(`${path}.operator`, operator, ['Equal', 'Exists']);
  if (effect) errors.oneOf(`${path}.effect`, effect, ['NoSchedule', 'NoExecute']);
}

function checkSpread(errors: FieldErrors, constraints: readonly SpreadConstraint[]): void {
  const fields = new Set<string>();
  constraints.forEach(({ spreadByField, spreadByLabel, minGroups = 0, maxGroups = 0 }, index) => {
    const path = `${root}.spreadConstraints[${index}]`;
    if (spreadByField && spreadByLabel)
      errors.add(path, 'Forbidden: give spreadByField or spreadByLabel, not both');
    const field = spreadByLabel || spreadByField || 'cluster';
    errors.check(!fields.has(field), path, field, 'another constraint spreads by this');
    fields.add(field);
    errors.check(minGroups >= 0, `${path}.minGroups`, minGroups, 'must be 0 or more');
    const isEnough = maxGroups === 0 || maxGroups >= Math.max(minGroups, 0);
    errors.check(isEnough, `${path}.maxGroups`, maxGroups, 'must be minGroups or more');
  });
  fields.delete('cluster');
  const fix = 'spread by one field or label, besides cluster';
  errors.unsupported(`${root}.spreadConstraints`, fields.size > 1, fix);
}
