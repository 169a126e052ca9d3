import type { PersistentVolumeClaim, Pod } from '../../../api/core/v1.js';
import type { Draft, KubernetesObject } from '../../../index.js';
import { claimMark } from './former-claims.js';
import { containerName, podLabel, podNameOf, selectedNode, type Names } from './names.js';
import type { PodRequest, PopulatorPod } from './options.js';

/** Differs once the source is edited or replaced. */
export function revisionOf({ metadata }: KubernetesObject): string {
  return `${metadata.uid}/${metadata.generation ?? metadata.resourceVersion}`;
}

/** A claim for the same sort of volume, but with no data source. */
export function primeDraft(
  { spec = {} }: PersistentVolumeClaim,
  key: { readonly namespace: string; readonly name: string },
  node: string | undefined,
): Draft<PersistentVolumeClaim> {
  const { accessModes, resources, storageClassName, volumeMode, volumeAttributesClassName } = spec;
  return {
    metadata: { ...key, ...(node && { annotations: { [selectedNode]: node } }) },
    spec: { accessModes, resources, storageClassName, volumeMode, volumeAttributesClassName },
  };
}

export function podDraft(
  { pod: { metadata = {}, spec = {} } = {}, ...container }: PopulatorPod,
  { claim, prime, source, block, path }: PodRequest<KubernetesObject>,
  node: string | undefined,
  names: Names,
): Draft<Pod> {
  const { volumeDevices = [], volumeMounts = [] } = container;
  const target = block
    ? { volumeDevices: [{ name: 'target', devicePath: path }, ...volumeDevices] }
    : { volumeMounts: [{ name: 'target', mountPath: path }, ...volumeMounts] };
  return {
    metadata: {
      namespace: prime.metadata.namespace,
      name: podNameOf(claim),
      labels: { ...metadata.labels, [podLabel]: 'true' },
      annotations: {
        ...metadata.annotations,
        ...claimMark(claim, names),
        [names.primeUid]: prime.metadata.uid,
        [names.sourceRevision]: revisionOf(source),
      },
    },
    spec: {
      ...spec,
      restartPolicy: 'Never',
      nodeName: node,
      containers: [
        {
          imagePullPolicy: 'IfNotPresent',
          terminationMessagePolicy: 'FallbackToLogsOnError',
          ...container,
          ...target,
          name: containerName,
        },
        ...(spec.containers ?? []),
      ],
      volumes: [
        { name: 'target', persistentVolumeClaim: { claimName: prime.metadata.name } },
        ...(spec.volumes ?? []),
      ],
    },
  };
}
