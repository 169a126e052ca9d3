import type { Change } from '../../cache/subscriptions.js';
import { isTerminating } from '../../objects/lifecycle.js';
import type { KubernetesObject } from '../../objects/types.js';

export type DeletionPolicy = 'orphan' | 'foreground';

/**
 * Remembers how objects are being deleted. The garbage collector soon removes the finalizer that shows
 * it, often before the object's run begins.
 */
export class DeletionPolicies {
  readonly #byUid = new Map<string, DeletionPolicy>();

  /** Takes every change of the reconciled kind. */
  observe({ before, after }: Change): void {
    if (before && before.metadata.uid !== after?.metadata.uid)
      this.#byUid.delete(before.metadata.uid);
    const policy = after && policyShownBy(after);
    if (policy) this.#byUid.set(after.metadata.uid, policy);
  }

  /** Absent for a background deletion, and for any whose start this process did not see. */
  of(object: KubernetesObject): DeletionPolicy | undefined {
    return policyShownBy(object) ?? this.#byUid.get(object.metadata.uid);
  }
}

function policyShownBy(object: KubernetesObject): DeletionPolicy | undefined {
  const { finalizers } = object.metadata;
  if (!isTerminating(object)) return undefined;
  if (finalizers?.includes('orphan')) return 'orphan';
  return finalizers?.includes('foregroundDeletion') ? 'foreground' : undefined;
}
