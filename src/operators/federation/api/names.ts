export const defaultNamespace = 'kube-federation-system';
export const configName = 'kubefed';
export const namespacesTypeName = 'namespaces';
export const lockName = 'kubefed-controller-manager';

export const managedLabel = 'kubefed.io/managed';
/** Selects the copies in a member. */
export const managed = { [managedLabel]: 'true' };
/** On a namespace of the hub: its objects are templates, and the hub must not run them. */
export const templatesOnlyLabel = 'kubeloop.dev/templates-only';
export const syncFinalizer = 'kubefed.io/sync-controller';
export const bindingFinalizer = 'kubeloop.dev/binding';
export const typeFinalizer = 'core.kubefed.io/federated-type-config';
export const orphanAnnotation = 'kubefed.io/orphan';
export const deleteOptionAnnotation = 'kubefed.io/deleteoption';

/** Features that KubeFed lacks are set by annotations, since its CRDs prune unknown fields. */
export const kubeloopAnnotations = {
  overrides: 'kubeloop.dev/overrides',
  stages: 'kubeloop.dev/rollout-stages',
  approvals: 'kubeloop.dev/rollout-approvals',
  retainFields: 'kubeloop.dev/retain-fields',
  propagateAnnotations: 'kubeloop.dev/propagate-annotations',
  followHost: 'kubeloop.dev/follow-host-namespace',
  /** Lets adoption change the values of an object that exists in a member. */
  overwrite: 'kubeloop.dev/overwrite-existing',
  /** On a FederatedJob: what is known of the Job in each member. */
  jobRuns: 'kubeloop.dev/job-runs',
  paused: 'kubeloop.dev/paused',
  /** The members from which a held removal may go on. */
  confirmRemoval: 'kubeloop.dev/confirm-removal',
  /** On a PropagatedVersion: the registrations on which its object was placed. */
  placedOn: 'kubeloop.dev/placed-on',
  /** On a PropagatedVersion: the copies that KubeFed or kubeloop 0.1.0 wrote. */
  inherited: 'kubeloop.dev/inherited-copies',
  /** On a KubeFedCluster: the member's identity, and the address at which it was read. */
  clusterId: 'kubeloop.dev/cluster-id',
  clusterIdSource: 'kubeloop.dev/cluster-id-source',
  /** On a copy that a policy placed: the UID of its PolicyBinding. */
  binding: 'kubeloop.dev/binding',
  /** On a dependency's PolicyBinding: the members where a workload has outlived its own binding. */
  keptIn: 'kubeloop.dev/kept-in',
  /** On a copy that an agent applied. Whoever applies it next takes over the other's fields. */
  pulled: 'kubeloop.dev/pulled',
  /** On a former copy: it outlived its federated object, and so outlives its FederatedNamespace too. */
  orphaned: 'kubeloop.dev/orphaned',
  /** On a copy: the hash of a template, of which some values are withheld. */
  withheldFrom: 'kubeloop.dev/withheld-from',
  /** On a copy that kubeloop 0.1.0 wrote. It goes with the first apply. */
  propagated: 'kubeloop.dev/propagated-annotations',
} as const;

/** The namespaces that are never propagated themselves. */
export function systemNamespaces(own: string): string[] {
  return [...new Set(['kube-system', 'kube-public', 'default', own])];
}
