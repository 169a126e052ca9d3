import { at } from './json.js';

const inTemplate = ['spec', 'template', 'spec'];

const podSpecPaths = new Map([
  ['v1 Pod', ['spec']],
  ['v1 ReplicationController', inTemplate],
  ['apps/v1 DaemonSet', inTemplate],
  ['apps/v1 Deployment', inTemplate],
  ['apps/v1 ReplicaSet', inTemplate],
  ['apps/v1 StatefulSet', inTemplate],
  ['batch/v1 Job', inTemplate],
  ['batch/v1 CronJob', ['spec', 'jobTemplate', ...inTemplate]],
]);

/** The spec of a built-in workload's Pods. */
export function podSpecOf(object: unknown): unknown {
  const path = podSpecPaths.get(
    `${String(at(object, 'apiVersion'))} ${String(at(object, 'kind'))}`,
  );
  return path && at(object, ...path);
}
