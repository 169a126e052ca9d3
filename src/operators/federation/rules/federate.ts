import { KubeloopError, type KubernetesObject } from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { defaultFederatedApi } from '../api/federated.js';
import { stripAssigned } from './assigned.js';
import { at, copyOf, without } from './json.js';
import { sharedAnnotations, sharedLabels } from './local-metadata.js';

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

/** Whether each cluster creates such an object by itself, so that it must not be federated. */
export function isDerived(object: KubernetesObject): boolean {
  const owners = object.metadata.ownerReferences ?? [];
  return owners.some(({ controller }) => controller) || isClusterCredential(object);
}

/** Whether an object holds its own cluster's authority or credentials. */
export function isClusterCredential(object: KubernetesObject): boolean {
  const { kind, metadata } = object;
  return (
    (kind === 'ConfigMap' && metadata.name === 'kube-root-ca.crt') ||
    (kind === 'Secret' && at(object, 'type') === 'kubernetes.io/service-account-token')
  );
}
