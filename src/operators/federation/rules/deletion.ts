import {
  KubeloopError,
  type ClusterContext,
  type KubernetesObject,
  type ObjectMeta,
} from '../../../index.js';
import { isRecord } from '../../shared.js';
import { deleteOptionAnnotation, kubeloopAnnotations, orphanAnnotation } from '../api/names.js';
import { isManaged } from './adoption.js';

export type DeleteOptions = NonNullable<Parameters<ClusterContext['delete']>[2]>;

export function isOrphaning({ annotations }: ObjectMeta): boolean {
  return annotations?.[orphanAnnotation] === 'true';
}

/**
 * Whether an object in a member is a copy that has outlived its federated object, or is meant to.
 * `source` is the federated object of its name, if there is one.
 */
export function isOrphanedCopy(
  copy: Pick<KubernetesObject, 'metadata'>,
  source: ObjectMeta | undefined,
): boolean {
  if (isManaged(copy) && source) return isOrphaning(source);
  const { ownerReferences, deletionTimestamp } = copy.metadata;
  // A controller may pass a copy's labels and annotations on to its children.
  if (ownerReferences?.length || deletionTimestamp) return false;
  return isManaged(copy) || isMarkedOrphaned(copy);
}

export function isMarkedOrphaned({ metadata }: { readonly metadata: ObjectMeta }): boolean {
  return metadata.annotations?.[kubeloopAnnotations.orphaned] === 'true';
}

/** How a deleted federated object asks for its copies to be deleted. */
export function deleteOptionsOf({ annotations }: ObjectMeta): DeleteOptions {
  let options: unknown;
  try {
    options = JSON.parse(annotations?.[deleteOptionAnnotation] ?? '{}');
  } catch {
    // Text that is not JSON gets the same error, below, as JSON that is not an object.
  }
  if (!isRecord(options)) {
    throw new KubeloopError(
      `annotation ${deleteOptionAnnotation} must be DeleteOptions as JSON, such as {"propagationPolicy":"Foreground"}; correct or remove it`,
    );
  }
  const { propagationPolicy, gracePeriodSeconds, preconditions } = options;
  return { propagationPolicy, gracePeriodSeconds, preconditions } as DeleteOptions;
}
