import { KubeloopError, type ClusterContext, type ObjectMeta } from '../../../index.js';
import { isRecord } from '../../shared.js';
import { deleteOptionAnnotation, orphanAnnotation } from '../api/names.js';

export type DeleteOptions = NonNullable<Parameters<ClusterContext['delete']>[2]>;

export function isOrphaning({ annotations }: ObjectMeta): boolean {
  return annotations?.[orphanAnnotation] === 'true';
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
