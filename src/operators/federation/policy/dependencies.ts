import { ConfigMap, PersistentVolumeClaim, Secret, ServiceAccount } from '../../../api/core/v1.js';
import type { GroupKind, Resource } from '../../../index.js';
import { isRecord } from '../../shared.js';
import { at, itemsAt, type Json } from '../rules/json.js';
import { podSpecOf } from '../rules/pod-spec.js';

/** An object in the namespace of the one that needs it. */
export interface Dependency extends GroupKind {
  readonly name: string;
}

export const dependencyKinds: readonly Resource[] = [
  ConfigMap,
  Secret,
  PersistentVolumeClaim,
  ServiceAccount,
];

type Reference = [kind: Resource, name: unknown];

/** The objects that a workload's Pods, or an Ingress, refer to. Each is listed once. */
export function dependenciesOf(object: object): Dependency[] {
  const isIngress =
    at(object, 'kind') === 'Ingress' && at(object, 'apiVersion') === 'networking.k8s.io/v1';
  const references = isIngress
    ? itemsAt(object, 'spec', 'tls').map((it): Reference => [Secret, at(it, 'secretName')])
    : podReferences(podSpecOf(object), itemsAt(object, 'spec', 'volumeClaimTemplates'));
  const found = new Map<string, Dependency>();
  for (const [{ group, kind }, name] of references) {
    if (typeof name === 'string' && name) found.set(`${kind}/${name}`, { group, kind, name });
  }
  // Each cluster makes these two itself.
  found.delete('ServiceAccount/default');
  found.delete('ConfigMap/kube-root-ca.crt');
  return [...found.values()];
}

function podReferences(spec: unknown, claimTemplates: unknown[]): Reference[] {
  const containers = [...itemsAt(spec, 'initContainers'), ...itemsAt(spec, 'containers')];
  // A StatefulSet's claim template takes the place of the volume with its name.
  const replaced = new Set(claimTemplates.map((it) => at(it, 'metadata', 'name')));
  const volumes = itemsAt(spec, 'volumes').filter((it) => !replaced.has(at(it, 'name')));
  return [
    [ServiceAccount, at(spec, 'serviceAccountName')],
    ...itemsAt(spec, 'imagePullSecrets').map((it): Reference => [Secret, at(it, 'name')]),
    ...containers.flatMap(containerReferences),
    ...volumes.filter(isRecord).flatMap(volumeReferences),
  ];
}

function containerReferences(container: unknown): Reference[] {
  return [
    ...itemsAt(container, 'envFrom').flatMap((it): Reference[] => [
      [ConfigMap, at(it, 'configMapRef', 'name')],
      [Secret, at(it, 'secretRef', 'name')],
    ]),
    ...itemsAt(container, 'env').flatMap((it): Reference[] => [
      [ConfigMap, at(it, 'valueFrom', 'configMapKeyRef', 'name')],
      [Secret, at(it, 'valueFrom', 'secretKeyRef', 'name')],
    ]),
  ];
}

function volumeReferences(volume: Json): Reference[] {
  return [
    [ConfigMap, at(volume, 'configMap', 'name')],
    [PersistentVolumeClaim, at(volume, 'persistentVolumeClaim', 'claimName')],
    ...itemsAt(volume, 'projected', 'sources').flatMap((it): Reference[] => [
      [ConfigMap, at(it, 'configMap', 'name')],
      [Secret, at(it, 'secret', 'name')],
    ]),
    // Every type of volume names its Secret in one of three ways.
    ...Object.values(volume).map((source): Reference => [
      Secret,
      at(source, 'secretName') ??
        at(source, 'secretRef', 'name') ??
        at(source, 'nodePublishSecretRef', 'name'),
    ]),
  ];
}
