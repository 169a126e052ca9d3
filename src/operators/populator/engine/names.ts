import type { PersistentVolumeClaim } from '../../../api/core/v1.js';

export const selectedNode = 'volume.kubernetes.io/selected-node';
export const podLabel = 'kubeloop.dev/populator-pod';
/** On a volume: when it was handed over to the claim. */
export const populatedAt = 'kubeloop.dev/populated-at';
/** On a volume: that it existed before the prime claim that got it, so it may hold someone's data. */
export const foundVolume = 'kubeloop.dev/found-volume';
export const containerName = 'populate';

export type Names = ReturnType<typeof namesOf>;

/** The names that are stored in a cluster. The first three are lib-volume-populator's. */
export function namesOf(prefix: string) {
  return {
    finalizer: `${prefix}/populate-target-protection`,
    populatedFrom: `${prefix}/populated-from`,
    component: `${prefix}-populator`,
    /** On a Pod and a prime claim: the claim that it is for, as `NAMESPACE/NAME/UID`. */
    claim: `${prefix}/claim`,
    /** On a Pod: the prime claim that it was made for. */
    primeUid: `${prefix}/prime-uid`,
    /** On a Pod and a prime claim: the version of the source that it was made for. */
    sourceRevision: `${prefix}/source-revision`,
    /** On a prime claim: its Pods' failures, kept there so that a restart does not forget them. */
    failures: `${prefix}/failures`,
    failedPod: `${prefix}/failed-pod`,
    retryAt: `${prefix}/retry-at`,
  };
}

export const primeNameOf = (claim: PersistentVolumeClaim): string => `prime-${claim.metadata.uid}`;
export const podNameOf = (claim: PersistentVolumeClaim): string => `populate-${claim.metadata.uid}`;
