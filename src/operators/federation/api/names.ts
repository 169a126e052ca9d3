export const defaultNamespace = 'kube-federation-system';
export const configName = 'kubefed';
export const namespacesTypeName = 'namespaces';
export const lockName = 'kubefed-controller-manager';

export const managedLabel = 'kubefed.io/managed';
/** Selects the copies in a member. */
export const managed = { [managedLabel]: 'true' };
export const syncFinalizer = 'kubefed.io/sync-controller';
export const typeFinalizer = 'core.kubefed.io/federated-type-config';
export const orphanAnnotation = 'kubefed.io/orphan';
export const deleteOptionAnnotation = 'kubefed.io/deleteoption';

/** Features that KubeFed lacks are set by annotations, since its CRDs prune unknown fields. */
export const kubeloopAnnotations = {
  overrides: 'kubeloop.dev/overrides',
  stages: 'kubeloop.dev/rollout-stages',
  retainFields: 'kubeloop.dev/retain-fields',
  propagateAnnotations: 'kubeloop.dev/propagate-annotations',
  followHost: 'kubeloop.dev/follow-host-namespace',
  /** On a copy: the names of its propagated annotations, so that they can be removed later. */
  propagated: 'kubeloop.dev/propagated-annotations',
} as const;

/** The namespaces that are never propagated themselves. */
export function systemNamespaces(own: string): string[] {
  return [...new Set(['kube-system', 'kube-public', 'default', own])];
}
