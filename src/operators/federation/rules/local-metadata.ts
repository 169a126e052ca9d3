// Labels and annotations that describe one cluster's object, and so are never copied to another.

import { kubeloopAnnotations, managedLabel } from '../api/names.js';
import { without } from './json.js';

export type TextMap = Readonly<Record<string, string>>;

const localLabels = ['kubernetes.io/metadata.name', managedLabel];

const localAnnotations = new Set([
  'autoscaling.alpha.kubernetes.io/conditions',
  'autoscaling.alpha.kubernetes.io/current-metrics',
  'batch.kubernetes.io/cronjob-scheduled-timestamp',
  'batch.kubernetes.io/job-tracking',
  'control-plane.alpha.kubernetes.io/leader',
  'deployment.kubernetes.io/desired-replicas',
  'deployment.kubernetes.io/max-replicas',
  'deployment.kubernetes.io/revision',
  'deployment.kubernetes.io/revision-history',
  'deprecated.daemonset.template.generation',
  'endpoints.kubernetes.io/last-change-trigger-time',
  'endpoints.kubernetes.io/over-capacity',
  'kubectl.kubernetes.io/last-applied-configuration',
  'kubernetes.io/service-account.uid',
  'pv.kubernetes.io/bind-completed',
  'pv.kubernetes.io/bound-by-controller',
  'pv.kubernetes.io/migrated-to',
  'volume.beta.kubernetes.io/storage-provisioner',
  'volume.kubernetes.io/selected-node',
  'volume.kubernetes.io/storage-provisioner',
  'volume.kubernetes.io/storage-resizer',
  kubeloopAnnotations.binding,
  kubeloopAnnotations.orphaned,
  kubeloopAnnotations.propagated,
  kubeloopAnnotations.pulled,
  kubeloopAnnotations.withheldFrom,
]);

/** What the runtime notes on the objects that it applies, and on their parents. */
const runtimeAnnotations = /^kubeloop\.dev\/(applied-|child-of-|children-|uids$)/;

export function sharedLabels(labels: TextMap | undefined): TextMap {
  return without(labels, localLabels);
}

export function sharedAnnotations(annotations: TextMap | undefined): TextMap {
  const shared = Object.entries(annotations ?? {}).filter(
    ([name]) => !localAnnotations.has(name) && !runtimeAnnotations.test(name),
  );
  return Object.fromEntries(shared);
}
