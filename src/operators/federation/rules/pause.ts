import type { KubernetesObject } from '../../../index.js';
import { kubeloopAnnotations } from '../api/names.js';

/** Any value but `false` pauses, so that a misspelt `true` does not let a change through. */
export function isPaused(object: Pick<KubernetesObject, 'metadata'> | undefined): boolean {
  return (object?.metadata.annotations?.[kubeloopAnnotations.paused] ?? 'false') !== 'false';
}

/**
 * Names the first of these objects that is paused. A copy is covered by its federated object, that
 * object's FederatedNamespace, its member's KubeFedCluster and the KubeFedConfig.
 */
export function pausedBy(
  ...covering: (KubernetesObject | string | undefined)[]
): string | undefined {
  const found = covering.filter((it) => typeof it === 'object').find(isPaused);
  return found && `${found.kind} ${found.metadata.name}`;
}
