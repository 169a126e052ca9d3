import type { Change } from '../../cache/subscriptions.js';
import { isTerminating } from '../../objects/lifecycle.js';
import type { KubernetesObject } from '../../objects/types.js';

/**
 * Remembers which objects are being deleted with `--cascade=orphan`. The garbage collector soon
 * removes the `orphan` finalizer that shows it, often before the object's run begins.
 */
export class OrphaningParents {
  readonly #uids = new Set<string>();

  /** Takes every change of the reconciled kind. */
  observe({ before, after }: Change): void {
    if (before && before.metadata.uid !== after?.metadata.uid)
      this.#uids.delete(before.metadata.uid);
    if (after && showsOrphaning(after)) this.#uids.add(after.metadata.uid);
  }

  has(object: KubernetesObject): boolean {
    return showsOrphaning(object) || this.#uids.has(object.metadata.uid);
  }
}

function showsOrphaning(object: KubernetesObject): boolean {
  return isTerminating(object) && (object.metadata.finalizers?.includes('orphan') ?? false);
}
