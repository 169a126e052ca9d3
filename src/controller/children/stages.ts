/*
 * The order in which `ctx.applyAll` applies kinds, and that in which its children are removed.
 *
 * Both follow from the kind alone, so a removal needs no manifests and survives a restart. Removal is
 * the reverse of applying, except that CRDs go right after the custom objects: deleting a CRD deletes
 * everyone's objects of its kind, whose finalizers need the controller that is still running then.
 */
import { isBuiltInGroup } from '../../objects/resource.js';
import type { GroupKind } from '../../objects/types.js';

export const applyOrder = [
  'namespaces',
  'definitions',
  'settings',
  'bindings',
  'workloads',
  'webhooks',
  'custom',
] as const;

export type Stage = (typeof applyOrder)[number];

export const removalOrder: readonly Stage[] = [
  'custom',
  'definitions',
  'webhooks',
  'workloads',
  'bindings',
  'settings',
  'namespaces',
];

const kindsByStage: Partial<Record<Stage, readonly string[]>> = {
  namespaces: ['Namespace'],
  definitions: ['CustomResourceDefinition'],
  // A server may refuse a binding whose role does not exist.
  bindings: ['RoleBinding', 'ClusterRoleBinding'],
  workloads: [
    'Pod',
    'ReplicationController',
    'ReplicaSet',
    'Deployment',
    'StatefulSet',
    'DaemonSet',
    'Job',
    'CronJob',
  ],
  // Once these exist, requests depend on the workloads.
  webhooks: [
    'MutatingWebhookConfiguration',
    'ValidatingWebhookConfiguration',
    'MutatingAdmissionPolicyBinding',
    'ValidatingAdmissionPolicyBinding',
    'APIService',
  ],
};

export function stageOf({ group, kind }: GroupKind): Stage {
  if (!isBuiltInGroup(group)) return 'custom';
  return applyOrder.find((it) => kindsByStage[it]?.includes(kind)) ?? 'settings';
}
