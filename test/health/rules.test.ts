import { computeStatus, readStatusRules } from 'kubeloop/status';
import { describe, expect, test } from 'vitest';
import { conditions, objectOf } from './objects.js';

const [C, P, F] = ['Current', 'InProgress', 'Failed'];
const managed = { forProvider: {} };
const none = undefined;
const propagation = (reason, ...codes) => ({
  conditions: conditions(reason ? `Propagation=False(${reason})` : 'Propagation'),
  clusters: codes.map((status, at) => ({ name: `c${at}`, status })),
});
const members = (...statuses) => ({
  observedGeneration: 2,
  resourceStatuses: statuses.map((status) => ({ status })),
});

/** By kind: the verdict, the status, and perhaps the spec. */
const cases: Record<string, [verdict: string, status: unknown, spec?: object][]> = {
  'autoscaling/v2/HorizontalPodAutoscaler': [
    [C, 'AbleToScale ScalingActive ScalingLimited'],
    [C, 'AbleToScale ScalingActive=False(ScalingDisabled)'],
    [P, { desiredReplicas: 0 }],
    [P, 'AbleToScale ScalingActive=False(FailedGetResourceMetric)'],
    [P, 'AbleToScale=False(FailedGetScale)'],
    [F, 'AbleToScale ScalingActive=False(InvalidSelector)'],
  ],
  'autoscaling/v1/HorizontalPodAutoscaler': [[C, { desiredReplicas: 1 }]],
  'apiregistration.k8s.io/v1/APIService': [
    [C, 'Available'],
    [P, none],
    [P, 'Available=False(MissingEndpoints)'],
  ],
  'snapshot.storage.k8s.io/v1/VolumeSnapshot': [
    [C, { readyToUse: true }],
    [P, none],
    [P, { error: { message: 'busy' } }],
  ],
  'gateway.networking.k8s.io/v1/GatewayClass': [
    [C, 'Accepted'],
    [P, 'Accepted@1'],
    [P, none],
    [F, 'Accepted=False(InvalidParameters)'],
  ],
  'gateway.networking.k8s.io/v1/Gateway': [
    [C, 'Accepted Programmed'],
    [P, 'Accepted Programmed=False(AddressNotAssigned)'],
    [F, 'Accepted Programmed=False(AddressNotUsable)'],
    [
      F,
      {
        conditions: conditions('Accepted Programmed'),
        listeners: [{ conditions: conditions('Conflicted') }],
      },
    ],
  ],
  'gateway.networking.k8s.io/v1/HTTPRoute': [
    [C, { parents: [{ conditions: conditions('Accepted ResolvedRefs') }] }, { parentRefs: [{}] }],
    [P, { parents: [] }, { parentRefs: [{}] }],
    [
      F,
      { parents: [{ conditions: conditions('Accepted=False(NotAllowedByListeners)') }] },
      { parentRefs: [{}] },
    ],
  ],
  'cert-manager.io/v1/Certificate': [
    [C, 'Ready'],
    [P, none],
    [P, 'Ready Issuing'],
    [F, 'Ready=False Issuing=False(Failed)'],
  ],
  'cert-manager.io/v1/CertificateRequest': [
    [C, 'Approved Ready'],
    [P, 'Approved'],
    [F, 'Denied'],
  ],
  'acme.cert-manager.io/v1/Order': [
    [C, { state: 'valid' }],
    [P, { state: 'ready' }],
    [F, { state: 'expired' }],
  ],
  'storage.example.com/v1/Bucket': [
    [C, 'Ready Synced', managed],
    [P, 'Synced', managed],
    [P, 'Ready Synced=False(ReconcileError)', managed],
    [P, none, { compositionRef: {} }],
  ],
  'pkg.crossplane.io/v1/Provider': [
    [C, 'Installed Healthy'],
    [P, 'Installed'],
  ],
  'apiextensions.crossplane.io/v1/CompositeResourceDefinition': [
    [C, 'Established'],
    [P, none],
  ],
  'cluster.x-k8s.io/v1beta2/Cluster': [
    [C, { phase: 'Provisioned', conditions: conditions('Available ScalingUp=False Paused=False') }],
    [P, { phase: 'Provisioned', conditions: conditions('Available=False') }],
    [P, none],
    [F, { phase: 'Failed' }],
  ],
  'cluster.x-k8s.io/v1beta1/Machine': [
    [C, { phase: 'Running' }],
    [P, { phase: 'Provisioned' }],
  ],
  'cluster.x-k8s.io/v1beta1/MachineHealthCheck': [
    [C, { expectedMachines: 2, currentHealthy: 2 }],
    [P, { expectedMachines: 2 }],
  ],
  'kustomize.toolkit.fluxcd.io/v1/Kustomization': [
    [C, 'Ready'],
    [P, none],
    [P, 'Ready@1'],
    [F, 'Stalled Ready=False'],
  ],
  'source.toolkit.fluxcd.io/v1/HelmRepository': [
    [C, none, { type: 'oci' }],
    [P, none],
  ],
  'flagger.app/v1beta1/Canary': [
    [C, { phase: 'Initialized' }],
    [P, none],
    [F, { phase: 'Failed' }],
  ],
  'argoproj.io/v1alpha1/Application': [
    [C, { health: { status: 'Healthy' }, sync: { status: 'Synced' } }],
    [P, { health: { status: 'Healthy' }, sync: { status: 'OutOfSync' } }],
    [F, { health: { status: 'Degraded' } }],
  ],
  'argoproj.io/v1alpha1/ApplicationSet': [
    [C, 'ResourcesUpToDate'],
    [F, 'ErrorOccurred'],
  ],
  'argoproj.io/v1alpha1/Rollout': [
    [C, { phase: 'Healthy', observedGeneration: '2' }],
    [P, { phase: 'Healthy', observedGeneration: '1' }],
    [P, { phase: 'Paused' }],
    [F, { phase: 'Degraded' }],
    [C, { replicas: 2, updatedReplicas: 2, availableReplicas: 2 }],
    [P, { replicas: 3, updatedReplicas: 2, availableReplicas: 3 }],
  ],
  'argoproj.io/v1alpha1/AnalysisRun': [
    [C, { phase: 'Successful' }],
    [F, { phase: 'Inconclusive' }],
  ],
  'argoproj.io/v1alpha1/Workflow': [
    [C, { phase: 'Succeeded' }],
    [P, { phase: 'Running' }],
    [F, { phase: 'Error' }],
  ],
  'monitoring.coreos.com/v1/Alertmanager': [
    [C, 'Available Reconciled'],
    [P, 'Available=Degraded Reconciled'],
    [P, none],
  ],
  'monitoring.coreos.com/v1/ServiceMonitor': [[C, none]],
  'keda.sh/v1alpha1/ScaledObject': [
    [C, 'Ready Active=False'],
    [C, 'Ready=Unknown Paused'],
    [P, 'Ready Fallback'],
    [P, none],
  ],
  'serving.knative.dev/v1/Service': [
    [C, 'Ready'],
    [P, 'Ready=Unknown'],
    [F, 'Ready=False(RevisionFailed)'],
  ],
  'eventing.knative.dev/v1/Trigger': [
    [C, 'Ready'],
    [P, 'Ready=False(BrokerDoesNotExist)'],
    [P, none],
  ],
  'serving.kserve.io/v1beta1/InferenceService': [
    [C, 'Ready'],
    [F, { modelStatus: { transitionStatus: 'InvalidSpec' } }],
  ],
  'kafka.strimzi.io/v1beta2/Kafka': [
    [C, 'Warning Ready'],
    [P, 'NotReady(Creating)'],
    [F, 'NotReady(InvalidResourceException)'],
  ],
  'postgresql.cnpg.io/v1/Cluster': [
    [C, { phase: 'Cluster in healthy state' }],
    [P, { phase: 'Failing over' }],
    [P, { phase: 'Cluster in healthy state', conditions: conditions('ContinuousArchiving=False') }],
    [F, { phase: 'Invalid cluster definition' }],
  ],
  'postgresql.cnpg.io/v1/Database': [
    [C, { applied: true }],
    [P, { applied: false }],
  ],
  'elasticsearch.k8s.elastic.co/v1/Elasticsearch': [
    [C, { phase: 'Ready', health: 'green' }],
    [P, { phase: 'Ready', health: 'red' }],
    [F, { phase: 'Stalled' }],
  ],
  'kibana.k8s.elastic.co/v1/Kibana': [
    [C, { health: 'green' }],
    [P, none],
  ],
  'kubevirt.io/v1/VirtualMachine': [
    [C, { printableStatus: 'Running', conditions: conditions('Ready') }],
    [
      C,
      { printableStatus: 'Stopped', conditions: conditions('Ready=False') },
      { runStrategy: 'Halted' },
    ],
    [P, { printableStatus: 'Stopped' }, { runStrategy: 'Always' }],
    [F, { printableStatus: 'CrashLoopBackOff' }],
  ],
  'kubevirt.io/v1/VirtualMachineInstance': [
    [C, { phase: 'Succeeded' }],
    [P, { phase: 'Running' }],
    [F, { phase: 'Failed' }],
  ],
  'kubevirt.io/v1/KubeVirt': [
    [C, 'Available'],
    [P, 'Available Progressing Degraded'],
  ],
  'cdi.kubevirt.io/v1beta1/DataVolume': [
    [C, { phase: 'Succeeded' }],
    [P, { phase: 'PVCBound' }],
  ],
  'external-secrets.io/v1/ExternalSecret': [
    [C, 'Ready'],
    [P, none],
    [P, 'Ready=False(SecretSyncedError)'],
  ],
  'external-secrets.io/v1/ClusterExternalSecret': [
    [C, 'Ready'],
    [P, { conditions: conditions('Ready'), failedNamespaces: [{}] }],
  ],
  'projectcontour.io/v1/HTTPProxy': [
    [C, 'Valid'],
    [P, 'Valid=False'],
  ],
  'gloo.solo.io/v1/Upstream': [
    [C, { state: 1 }],
    [P, none],
    [F, { state: 2 }],
    [F, { statuses: { a: { state: 'Rejected' } } }],
  ],
  'operators.coreos.com/v1alpha1/Subscription': [
    [C, { state: 'AtLatestKnown', installedCSV: 'a' }],
    [C, { installedCSV: 'a', conditions: conditions('InstallPlanPending(RequiresApproval)') }],
    [P, 'InstallPlanPending(RequiresApproval)'],
    [F, 'InstallPlanFailed'],
  ],
  'apps.kruise.io/v1alpha1/BroadcastJob': [
    [C, { phase: 'completed' }],
    [P, { phase: 'running' }],
  ],
  'karpenter.sh/v1/NodeClaim': [
    [C, 'Ready'],
    [P, 'Registered'],
  ],
  'velero.io/v1/Backup': [
    [C, { phase: 'Completed' }],
    [P, { phase: 'FinalizingPartiallyFailed' }],
    [F, { phase: 'PartiallyFailed' }],
  ],

  'fleet.example.com/v1/FederatedWidget': [
    [C, propagation('', none, none)],
    [P, none, { placement: {} }],
    [P, propagation('RolloutInProgress', none, 'WaitingForStage')],
    [P, propagation('CheckClusters', 'ClusterNotReady', 'UpdateTimedOut')],
    [P, propagation('', none, 'RemovalPending')],
    [F, propagation('CheckClusters', 'ClusterNotReady', 'ApplyOverridesFailed')],
    [F, propagation('CheckClusters', 'AlreadyExists')],
    [F, propagation('RolloutHalted', 'RolloutHalted')],
    [F, propagation('ComputePlacementFailed')],
  ],
  'kubeloop.dev/v1alpha1/PolicyBinding': [
    [C, 'Scheduled Propagation'],
    [P, none],
    [P, 'Scheduled=False(Moving) Propagation'],
    [F, 'Scheduled=False(PolicyRefused) Propagation=False(PolicyRefused)'],
  ],
  'core.kubefed.io/v1beta1/KubeFedCluster': [
    [C, 'Ready'],
    [P, none],
    [P, 'Ready=False Offline=False'],
    [F, 'Offline'],
    [F, 'ConfigMalformed'],
  ],
  'core.kubefed.io/v1beta1/FederatedTypeConfig': [
    [C, { propagationController: 'Running' }],
    [C, { propagationController: 'NotRunning' }, { propagation: 'Disabled' }],
    [P, { propagationController: 'NotRunning' }, { propagation: 'Enabled' }],
  ],
  'scheduling.kubefed.io/v1alpha1/ReplicaSchedulingPreference': [
    [P, none, { targetKind: 'FederatedDeployment' }],
    [P, none, { targetKind: 'Deployment' }],
  ],
  'kubeloop.dev/v1alpha1/NamespaceInitTarget': [
    [C, 'Ready'],
    [P, none],
    [P, 'Ready=False(Pending)'],
    [F, 'Ready=False(InvalidSelector)'],
    [F, { failed: 1, failing: [{ namespace: 'a', message: 'denied' }] }],
  ],
  'kpt.dev/v1alpha1/ResourceGroup': [
    [C, members('Current'), { resources: [{}] }],
    [P, none, { resources: [{}] }],
    [P, members('Current', 'NotFound')],
    [F, { ...members(), subgroupStatuses: [{ status: 'Failed' }] }],
  ],
};

describe.each(Object.entries(cases))('%s', (type, rows) => {
  test.each(rows)('%s: %j', (...[verdict, status, spec]) => {
    expect(computeStatus(objectOf(type, status, spec)).status).toBe(verdict);
  });
});

test.each([
  's3.services.k8s.aws/v1alpha1/Bucket',
  'acid.zalan.do/v1/postgresql',
  'apps.kruise.io/v1alpha1/CloneSet',
  'bitnami.com/v1alpha1/SealedSecret',
  'capabilities.3scale.net/v1beta1/Product',
  'clickhouse.altinity.com/v1/ClickHouseInstallation',
  'core.humio.com/v1alpha1/HumioView',
  'jaegertracing.io/v1/Jaeger',
  'k8s.mariadb.com/v1alpha1/MariaDB',
  'kyverno.io/v1/ClusterPolicy',
  'onepassword.com/v1/OnePasswordItem',
  'rabbitmq.com/v1beta1/Queue',
])('%s waits for its status at any age, and then follows the conventions', (type) => {
  expect(computeStatus(objectOf(type))).toMatchObject({ status: P, decidedBy: 'builtInRule' });
  expect(computeStatus(objectOf(type), { builtInRules: false }).decidedBy).toBe('nothing');
  const status = {
    observedGeneration: 2,
    conditions: conditions('Ready'),
    phase: 'Ready',
    state: 'Ready',
    status: 'Ready',
  };
  expect(computeStatus(objectOf(type, status)).status).toBe(C);
});

test('a federated object names the members that failed, and gives its namespace ten seconds to arrive', () => {
  const status = propagation('CheckClusters', 'ClusterNotReady', 'CreationFailed');
  Object.assign(status.conditions[0]!, { lastTransitionTime: '1970-01-01T00:00:00Z' });
  const at = (ms) =>
    computeStatus(objectOf('types.kubefed.io/v1beta1/FederatedSecret', status), {
      now: new Date(ms),
    });
  expect(at(9999)).toMatchObject({ status: P, changesAt: 10_000 });
  expect(at(10_000)).toMatchObject({
    status: F,
    message: 'Not propagated: c1: CreationFailed, c0: ClusterNotReady',
  });
});

test("a user's rule wins over a built-in one, where its `when` holds", () => {
  const rule = {
    group: 'cert-manager.io',
    kind: 'Certificate',
    when: [{ field: 'spec.isCA', equals: true }],
    current: [{ condition: 'Issuing', status: false, reason: ['Failed', 'Denied'] }],
  };
  const rules = readStatusRules([{ rules: [rule] }]);
  const of = (isCA) =>
    computeStatus(objectOf('cert-manager.io/v1/Certificate', 'Issuing=False(Denied)', { isCA }), {
      rules,
    });
  expect(of(true)).toMatchObject({ status: C, decidedBy: 'rule' });
  expect(of(false)).toMatchObject({ status: F, decidedBy: 'builtInRule' });
});

test('a misnamed FederatedNamespace is Failed, and the type of namespaces need not run', () => {
  const misnamed = objectOf(
    'types.kubefed.io/v1beta1/FederatedNamespace',
    none,
    {},
    { namespace: 'b' },
  );
  expect(computeStatus(misnamed).status).toBe(F);
  const idle = { propagationController: 'NotRunning' };
  const type = objectOf(
    'core.kubefed.io/v1beta1/FederatedTypeConfig',
    idle,
    {},
    { name: 'namespaces' },
  );
  expect(computeStatus(type).status).toBe(C);
});
