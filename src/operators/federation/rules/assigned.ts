// The fields that an object's own cluster fills in, and that would be wrong in another.

import type { KubernetesObject } from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { isRecord } from '../../shared.js';
import { at, itemsAt, type Json } from './json.js';

/** What a server adds to the Pod template of a Job. */
const jobLabels = ['controller-uid', 'job-name'].flatMap((name) => [
  name,
  `batch.kubernetes.io/${name}`,
]);

/** Whether a client wrote a field of the spec. Admission and allocation leave no such record. */
type IsStated = (...path: string[]) => boolean;

function drop(from: unknown, ...names: string[]): void {
  if (isRecord(from)) for (const name of names) delete from[name];
}

/** Removes them from a copy of the object. It needs the object's `managedFields`. */
export function stripAssigned(template: Json, object: Manifest | KubernetesObject): void {
  const { spec } = template;
  const { managedFields = [], annotations } = object.metadata;
  const isStated: IsStated = (...path) =>
    managedFields.some(
      ({ manager, fieldsV1 }) =>
        manager !== 'kube-controller-manager' && at(fieldsV1, 'f:spec', ...path),
    );
  // Without any record, as in a file, a field that an author may well have written stays.
  const dropUnstated = (...names: string[]): void =>
    drop(spec, ...names.filter((it) => managedFields.length > 0 && !isStated(`f:${it}`)));
  const isBoundByController = annotations?.['pv.kubernetes.io/bound-by-controller'];
  switch (`${object.apiVersion} ${object.kind}`) {
    case 'v1 Service':
      dropUnstated('ipFamilies', 'ipFamilyPolicy');
      return stripAddresses(spec, isStated);
    case 'v1 ServiceAccount':
      return stripAccountSecrets(template, object.metadata.name);
    case 'v1 Namespace':
      return drop(spec, 'finalizers');
    case 'v1 PersistentVolumeClaim':
      if (isBoundByController) drop(spec, 'volumeName');
      return dropUnstated('storageClassName');
    case 'v1 PersistentVolume':
      if (isBoundByController) drop(spec, 'claimRef');
      return drop(at(spec, 'claimRef'), 'uid', 'resourceVersion');
    case 'v1 Pod':
      dropUnstated('nodeName', 'priority', 'priorityClassName', 'preemptionPolicy', 'tolerations');
      drop(spec, 'ephemeralContainers');
      return stripTokenVolume(spec);
    case 'networking.k8s.io/v1 Ingress':
      return dropUnstated('ingressClassName');
    case 'rbac.authorization.k8s.io/v1 ClusterRole':
      if (template.aggregationRule) drop(template, 'rules');
      return;
    case 'batch/v1 Job':
      if (at(spec, 'manualSelector') === true) return;
      drop(spec, 'selector');
      drop(at(spec, 'template', 'metadata', 'labels'), ...jobLabels);
      return drop(at(template, 'metadata', 'labels'), ...jobLabels);
  }
}

function stripAddresses(spec: unknown, isStated: IsStated): void {
  // A server gives each Service an address, so one without has only what its author stated.
  if (!at(spec, 'clusterIP')) return;
  // `None` makes a Service headless. The user chose it, so it stays.
  if (at(spec, 'clusterIP') !== 'None') drop(spec, 'clusterIP');
  drop(spec, 'clusterIPs');
  if (!isStated('f:healthCheckNodePort')) drop(spec, 'healthCheckNodePort');
  for (const port of itemsAt(spec, 'ports')) {
    const key = JSON.stringify({ port: at(port, 'port'), protocol: at(port, 'protocol') });
    if (!isStated('f:ports', `k:${key}`, 'f:nodePort')) drop(port, 'nodePort');
  }
}

/** A cluster adds the account's token, and OpenShift its pull Secret. An author's, as for Tekton, stay. */
function stripAccountSecrets(account: Json, name: string | undefined): void {
  // The ending is in the alphabet of `generateName`.
  const generated = /^(.*)-(?:token|dockercfg)-[bcdfghj-np-tv-xz24-9]{5}$/;
  const isAuthors = (reference: unknown): boolean => {
    const secret = at(reference, 'name');
    return typeof secret === 'string' && generated.exec(secret)?.[1] !== name;
  };
  for (const list of ['secrets', 'imagePullSecrets']) keepOnly(account, list, isAuthors);
}

function keepOnly(from: unknown, list: string, isKept: (item: unknown) => boolean): void {
  const kept = itemsAt(from, list).filter(isKept);
  if (kept.length === 0) drop(from, list);
  else (from as Json)[list] = kept;
}

/** The volume with the account's token has a random name, and each cluster adds its own. */
function stripTokenVolume(spec: unknown): void {
  const strip = (from: unknown, list: string): void =>
    keepOnly(from, list, (it) => !String(at(it, 'name')).startsWith('kube-api-access-'));
  strip(spec, 'volumes');
  for (const container of [...itemsAt(spec, 'initContainers'), ...itemsAt(spec, 'containers')])
    strip(container, 'volumeMounts');
}

const partlyAssigned = [
  'v1 Service',
  'v1 PersistentVolumeClaim',
  'v1 Pod',
  'networking.k8s.io/v1 Ingress',
];

/** Whether {@link stripAssigned} needs the object's `managedFields`, which caches do not keep. */
export function needsManagedFields(object: KubernetesObject): boolean {
  return partlyAssigned.includes(`${object.apiVersion} ${object.kind}`);
}
