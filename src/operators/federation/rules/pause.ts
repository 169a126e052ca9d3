import { isPaused, type KubernetesObject } from '../../../index.js';
import { kubeloopAnnotations } from '../api/names.js';

/**
 * Says which of these objects is the first that is paused. A copy is covered by its federated object, that
 * object's FederatedNamespace, its member's KubeFedCluster and the KubeFedConfig.
 */
export function pausedBy(
  ...covering: (KubernetesObject | string | undefined)[]
): string | undefined {
  const found = covering.filter((it) => typeof it === 'object').find(isPaused);
  return (
    found && `${found.kind} ${found.metadata.name} has the annotation ${kubeloopAnnotations.paused}`
  );
}
