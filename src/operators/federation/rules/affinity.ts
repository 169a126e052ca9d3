import { matchesLabels } from '../../../index.js';
import type { ClusterAffinity, FieldRequirement } from '../api/policy.js';
import { at } from './json.js';
import type { Member } from './placement.js';

/** The labels of a KubeFedCluster that stand for the fields of Karmada's Cluster. */
export const fieldLabels = {
  provider: 'kubeloop.dev/provider',
  region: 'topology.kubernetes.io/region',
  zone: 'topology.kubernetes.io/zone',
} as const;

/** Whether every part of an affinity holds for a member. Throws if its label selector is invalid. */
export function matchesAffinity(affinity: ClusterAffinity | undefined, member: Member): boolean {
  const { exclude, clusterNames, labelSelector, fieldSelector } = affinity ?? {};
  if (exclude?.includes(member.name)) return false;
  // An empty list of names is no limit, as in Karmada.
  if (clusterNames?.length && !clusterNames.includes(member.name)) return false;
  if (labelSelector && !matchesLabels(labelSelector, member.labels)) return false;
  return fieldSelector?.matchExpressions?.every((it) => matchesField(it, member)) ?? true;
}

function matchesField({ key, operator, values = [] }: FieldRequirement, member: Member): boolean {
  const label = at(fieldLabels, key);
  if (typeof label !== 'string') return false;
  const value = at(member.labels, label);
  const isListed = typeof value === 'string' && values.includes(value);
  return operator === 'In' ? isListed : operator === 'NotIn' && !isListed;
}
