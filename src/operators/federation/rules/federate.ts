import { KubeloopError, type KubernetesObject } from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { isRecord } from '../../shared.js';
import { defaultFederatedApi } from '../api/federated.js';
import { at, copyOf, without, type Json } from './json.js';
import { sharedAnnotations, sharedLabels } from './local-metadata.js';

/** What a server adds to the Pod template of a Job. */
const jobLabels = ['controller-uid', 'job-name'].flatMap((name) => [
  name,
  `batch.kubernetes.io/${name}`,
]);

type Federated = Pick<Manifest, 'apiVersion' | 'kind'>;

/** Wraps a plain object in a federated one that is placed in every member. */
export function federatedObjectOf(object: Manifest, federated?: Federated): Manifest {
  const { name, namespace, labels, annotations } = object.metadata;
  if (!name) throw new KubeloopError(`a ${object.kind} has no name, and so cannot be federated`);
  if (object.kind.startsWith('Federated') && at(object, 'spec', 'placement'))
    throw new KubeloopError(`${object.kind} ${name} is a federated object already`);
  const template = copyOf(without(object, ['kind', 'metadata', 'status']));
  const shared = Object.entries({
    labels: sharedLabels(labels),
    annotations: sharedAnnotations(annotations),
  }).filter(([, map]) => Object.keys(map).length > 0);
  if (shared.length > 0) template.metadata = Object.fromEntries(shared);
  stripAssigned(template, object);
  const isNamespace = object.apiVersion === 'v1' && object.kind === 'Namespace';
  return copyOf({
    apiVersion:
      federated?.apiVersion ?? `${defaultFederatedApi.group}/${defaultFederatedApi.version}`,
    kind: federated?.kind ?? `Federated${object.kind}`,
    metadata: { name, namespace: isNamespace ? name : namespace || undefined },
    spec: { template, placement: { clusterSelector: { matchLabels: {} } } },
  });
}

/** Removes the fields that the object's own cluster assigned. */
function stripAssigned(template: Json, { apiVersion, kind, metadata }: Manifest): void {
  const { spec } = template;
  const drop = (from: unknown, ...names: string[]): void => {
    if (isRecord(from)) for (const name of names) delete from[name];
  };
  switch (`${apiVersion} ${kind}`) {
    case 'v1 Service': {
      // A server gives each Service an address, so one without has only what its author stated.
      if (!at(spec, 'clusterIP')) return;
      const isStated = (...path: string[]): boolean =>
        (metadata.managedFields ?? []).some(({ fieldsV1 }) => at(fieldsV1, 'f:spec', ...path));
      // `None` makes a Service headless. The user chose it, so it stays.
      if (at(spec, 'clusterIP') !== 'None') drop(spec, 'clusterIP');
      drop(spec, 'clusterIPs');
      if (!isStated('f:healthCheckNodePort')) drop(spec, 'healthCheckNodePort');
      for (const port of [at(spec, 'ports')].flat()) {
        const key = JSON.stringify({ port: at(port, 'port'), protocol: at(port, 'protocol') });
        if (!isStated('f:ports', `k:${key}`, 'f:nodePort')) drop(port, 'nodePort');
      }
      return;
    }
    case 'v1 ServiceAccount':
      return drop(template, 'secrets');
    case 'v1 Namespace':
      return drop(spec, 'finalizers');
    case 'v1 PersistentVolumeClaim':
      if (metadata.annotations?.['pv.kubernetes.io/bound-by-controller']) drop(spec, 'volumeName');
      return;
    case 'batch/v1 Job':
      if (at(spec, 'manualSelector') === true) return;
      drop(spec, 'selector');
      drop(at(spec, 'template', 'metadata', 'labels'), ...jobLabels);
      return drop(at(template, 'metadata', 'labels'), ...jobLabels);
  }
}

/** Whether each cluster creates such an object by itself, so that it must not be federated. */
export function isDerived(object: KubernetesObject): boolean {
  const { kind, metadata } = object;
  return (
    (metadata.ownerReferences ?? []).some(({ controller }) => controller) ||
    (kind === 'ConfigMap' && metadata.name === 'kube-root-ca.crt') ||
    (kind === 'Secret' && at(object, 'type') === 'kubernetes.io/service-account-token')
  );
}
