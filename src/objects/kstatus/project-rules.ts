/*
 * Rules for the projects that clusters commonly run, by API group, in the format of a rule file.
 * `kinds` stands for one rule for each kind. The values are those of each project's API types.
 *
 * A rule says only what the conventions cannot know: which status a kind must reach, and which of
 * its states are final. One with no `current` leaves that last step to the conventions.
 */

type RuleTest = Readonly<Record<string, unknown>>;

interface ProjectRule {
  readonly kinds: readonly string[];
  readonly when?: readonly RuleTest[];
  readonly failed?: readonly RuleTest[];
  readonly inProgress?: readonly RuleTest[];
  readonly current?: readonly RuleTest[];
  readonly messageField?: string;
}

const is = (field: string, ...equals: unknown[]): RuleTest => ({ field, equals });
const same = (field: string, equalsField: string): RuleTest => ({ field, equalsField });
const has = (field: string): RuleTest => ({ field, exists: true });
const lacks = (field: string): RuleTest => ({ field, exists: false });
const phase = (...values: string[]): RuleTest => is('status.phase', ...values);
const isTrue = (condition: string): RuleTest => ({ condition });
const isFalse = (condition: string, ...reason: string[]): RuleTest => ({
  condition,
  status: 'False',
  ...(reason.length > 0 && { reason }),
});

const ready = [isTrue('Ready')];
/** For a kind that follows the conventions, and always gets conditions. */
const awaitsConditions = (...kinds: string[]): ProjectRule => ({
  kinds,
  inProgress: [lacks('status.conditions[0]')],
});

export const projectRules: Readonly<Record<string, readonly ProjectRule[]>> = {
  // Kubernetes
  autoscaling: [
    {
      kinds: ['HorizontalPodAutoscaler'],
      when: [isFalse('ScalingActive', 'ScalingDisabled')],
      current: [isTrue('AbleToScale')],
    },
    {
      kinds: ['HorizontalPodAutoscaler'],
      // Version 1 has no conditions.
      when: [is('apiVersion', 'autoscaling/v2', 'autoscaling/v2beta2')],
      failed: [
        isFalse('ScalingActive', 'InvalidSelector', 'AmbiguousSelector', 'InvalidMetricSourceType'),
      ],
      // Metrics are missing for a while after the Pods start. A rescale sets no ScalingActive.
      inProgress: [isFalse('AbleToScale'), isFalse('ScalingActive')],
      current: [isTrue('AbleToScale')],
    },
  ],
  'apiregistration.k8s.io': [{ kinds: ['APIService'], current: [isTrue('Available')] }],
  'snapshot.storage.k8s.io': [
    {
      kinds: ['VolumeSnapshot', 'VolumeSnapshotContent'],
      // The snapshotter retries after an error, and clears it on success.
      current: [is('status.readyToUse', true)],
      messageField: 'status.error.message',
    },
  ],
  'core.kubefed.io': [
    {
      kinds: ['KubeFedCluster'],
      failed: [isTrue('ConfigMalformed'), isTrue('Offline')],
      current: ready,
    },
    {
      kinds: ['FederatedTypeConfig'],
      when: [is('spec.propagation', 'Disabled')],
      current: [is('status.propagationController', 'NotRunning')],
    },
    // A federation of one namespace needs this type, but runs no controller for it.
    {
      kinds: ['FederatedTypeConfig'],
      when: [is('metadata.name', 'namespaces')],
      current: [has('status.propagationController')],
    },
    { kinds: ['FederatedTypeConfig'], current: [is('status.propagationController', 'Running')] },
  ],
  'scheduling.kubefed.io': [
    {
      kinds: ['ReplicaSchedulingPreference'],
      when: [is('spec.targetKind', 'FederatedDeployment', 'FederatedReplicaSet')],
      current: ready,
    },
    // No scheduler looks at any other target.
    {
      kinds: ['ReplicaSchedulingPreference'],
      current: [is('spec.targetKind', 'FederatedDeployment', 'FederatedReplicaSet')],
    },
  ],
  'initialization.kcp.io': [{ kinds: ['InitTarget'], current: ready }],
  'kubeloop.dev': [
    {
      kinds: ['NamespaceInitTarget'],
      failed: [isFalse('Ready', 'InvalidSelector', 'Failed')],
      current: ready,
    },
  ],

  // Gateway API. The conventions read the conditions of parents, ancestors and listeners.
  'gateway.networking.k8s.io': [
    {
      kinds: ['GatewayClass'],
      failed: [isFalse('Accepted', 'InvalidParameters', 'Unsupported', 'UnsupportedVersion')],
      current: [isTrue('Accepted')],
    },
    // Programmed is also Invalid until a listener's certificate has been issued.
    { kinds: ['Gateway'], failed: [isFalse('Programmed', 'AddressNotUsable')] },
    awaitsConditions('Gateway', 'ListenerSet'),
    {
      kinds: ['HTTPRoute', 'GRPCRoute', 'TCPRoute', 'TLSRoute', 'UDPRoute'],
      when: [has('spec.parentRefs[0]')],
      inProgress: [lacks('status.parents[0].conditions[0]')],
    },
    { kinds: ['BackendTLSPolicy'], inProgress: [lacks('status.ancestors[0].conditions[0]')] },
  ],

  // cert-manager
  'cert-manager.io': [
    {
      kinds: ['Certificate'],
      failed: [isFalse('Issuing', 'Failed', 'Denied', 'InvalidRequest')],
      inProgress: [isTrue('Issuing')],
      current: ready,
    },
    {
      kinds: ['CertificateRequest'],
      failed: [isTrue('Denied'), isTrue('InvalidRequest'), isFalse('Ready', 'Failed', 'Denied')],
      current: ready,
    },
    { kinds: ['Issuer', 'ClusterIssuer'], current: ready },
  ],
  'acme.cert-manager.io': [
    {
      kinds: ['Order', 'Challenge'],
      failed: [is('status.state', 'invalid', 'expired', 'errored')],
      // "ready" only means that the order can be finalized.
      current: [is('status.state', 'valid')],
      messageField: 'status.reason',
    },
  ],

  // Crossplane. Managed and composite resources have any group, and are known by their spec.
  // Synced is also False while a reference waits for its target, so that is not Failed.
  '*': ['spec.forProvider', 'spec.compositionRef', 'spec.crossplane.compositionRef'].map(
    (field) => ({
      kinds: ['*'],
      when: [has(field)],
      current: [isTrue('Synced'), isTrue('Ready')],
    }),
  ),
  'pkg.crossplane.io': [
    {
      kinds: ['Provider', 'Configuration', 'Function'],
      current: [isTrue('Installed'), isTrue('Healthy')],
    },
  ],
  'apiextensions.crossplane.io': [
    { kinds: ['CompositeResourceDefinition'], current: [isTrue('Established')] },
  ],

  // Cluster API. Version v1beta1 sums up in Ready and v1beta2 in Available, as the conventions know.
  'cluster.x-k8s.io': [
    {
      kinds: ['Cluster', 'Machine', 'MachineDeployment', 'MachinePool'],
      failed: [phase('Failed'), has('status.failureReason')],
      inProgress: [lacks('status.phase')],
      messageField: 'status.failureMessage',
    },
    // A machine is Provisioned before it has become a node.
    { kinds: ['Machine', 'MachinePool'], inProgress: [phase('Provisioned')] },
    {
      kinds: ['MachineHealthCheck'],
      inProgress: [isFalse('RemediationAllowed')],
      when: [has('status.expectedMachines')],
      current: [same('status.currentHealthy', 'status.expectedMachines')],
    },
  ],
  'controlplane.cluster.x-k8s.io': [awaitsConditions('KubeadmControlPlane')],
  'addons.cluster.x-k8s.io': [{ kinds: ['ClusterResourceSet'], inProgress: [lacks('status')] }],

  // Flux. It sets Stalled itself when it gives up.
  'source.toolkit.fluxcd.io': [
    // An OCI repository of charts only holds an address, and is never reconciled.
    {
      kinds: ['HelmRepository'],
      when: [is('spec.type', 'oci')],
      current: [is('spec.type', 'oci')],
    },
    {
      kinds: ['GitRepository', 'OCIRepository', 'HelmRepository', 'HelmChart', 'Bucket'],
      current: ready,
    },
  ],
  'kustomize.toolkit.fluxcd.io': [{ kinds: ['Kustomization'], current: ready }],
  'helm.toolkit.fluxcd.io': [{ kinds: ['HelmRelease'], current: ready }],
  'image.toolkit.fluxcd.io': [
    { kinds: ['ImageRepository', 'ImagePolicy', 'ImageUpdateAutomation'], current: ready },
  ],
  'notification.toolkit.fluxcd.io': [{ kinds: ['Receiver'], current: ready }],
  'flagger.app': [
    { kinds: ['Canary'], failed: [phase('Failed')], current: [phase('Initialized', 'Succeeded')] },
  ],

  // Argo
  'argoproj.io': [
    {
      kinds: ['Application'],
      failed: [is('status.health.status', 'Degraded')],
      inProgress: [is('status.operationState.phase', 'Running', 'Terminating', 'Failed', 'Error')],
      current: [is('status.health.status', 'Healthy'), is('status.sync.status', 'Synced')],
      messageField: 'status.health.message',
    },
    {
      kinds: ['ApplicationSet'],
      failed: [isTrue('ErrorOccurred')],
      inProgress: [isTrue('RolloutProgressing')],
      current: [isTrue('ResourcesUpToDate')],
    },
    {
      kinds: ['Rollout'],
      when: [has('status.phase')],
      failed: [phase('Degraded')],
      current: [phase('Healthy')],
      messageField: 'status.message',
    },
    // Before version 1.0 a Rollout had no phase.
    {
      kinds: ['Rollout'],
      failed: [
        isTrue('InvalidSpec'),
        isFalse('Progressing', 'ProgressDeadlineExceeded', 'RolloutAborted'),
      ],
      inProgress: [has('status.pauseConditions[0]')],
      current: [
        same('status.updatedReplicas', 'status.replicas'),
        same('status.availableReplicas', 'status.replicas'),
      ],
    },
    {
      kinds: ['AnalysisRun', 'Experiment'],
      failed: [phase('Failed', 'Error', 'Inconclusive')],
      current: [phase('Successful')],
      messageField: 'status.message',
    },
    {
      kinds: ['Workflow'],
      failed: [phase('Failed', 'Error')],
      current: [phase('Succeeded')],
      messageField: 'status.message',
    },
    { kinds: ['CronWorkflow'], failed: [isTrue('SpecError'), isTrue('SubmissionError')] },
    { kinds: ['EventBus'], current: [isTrue('Configured'), isTrue('Deployed')] },
    { kinds: ['EventSource', 'Sensor'], current: [isTrue('Deployed')] },
  ],

  // Prometheus Operator. Available is "Degraded" while only some Pods are ready.
  'monitoring.coreos.com': [
    {
      kinds: ['Prometheus', 'PrometheusAgent', 'Alertmanager', 'ThanosRuler'],
      current: [isTrue('Reconciled'), isTrue('Available')],
    },
  ],

  // KEDA. Active is False whenever there is nothing to do.
  'keda.sh': [
    { kinds: ['ScaledObject', 'ScaledJob'], when: [isTrue('Paused')], current: [isTrue('Paused')] },
    { kinds: ['ScaledObject', 'ScaledJob'], inProgress: [isTrue('Fallback')], current: ready },
  ],

  // Knative. Ready is Unknown while it works, so False is a failure, except where it waits for another object.
  'serving.knative.dev': [
    {
      kinds: ['Service', 'Configuration', 'Revision'],
      failed: [isFalse('Ready')],
      current: ready,
    },
    { kinds: ['Route', 'DomainMapping'], current: ready },
  ],
  'eventing.knative.dev': [{ kinds: ['Broker', 'Trigger'], current: ready }],
  'messaging.knative.dev': [{ kinds: ['*'], current: ready }],
  'sources.knative.dev': [{ kinds: ['*'], current: ready }],
  'serving.kserve.io': [
    {
      kinds: ['InferenceService'],
      failed: [is('status.modelStatus.transitionStatus', 'BlockedByFailedLoad', 'InvalidSpec')],
      inProgress: [is('status.modelStatus.transitionStatus', 'InProgress')],
      current: ready,
    },
  ],

  // Strimzi. NotReady is also set while a cluster is being created, or after a timeout that is retried.
  'kafka.strimzi.io': [
    {
      kinds: [
        'Kafka',
        'KafkaBridge',
        'KafkaConnect',
        'KafkaConnector',
        'KafkaMirrorMaker2',
        'KafkaTopic',
      ],
      failed: [
        {
          condition: 'NotReady',
          reason: ['InvalidResourceException', 'InvalidConfigurationException'],
        },
      ],
      inProgress: [isTrue('NotReady')],
      current: ready,
    },
    // A user is also called invalid until the Secret with its password exists.
    { kinds: ['KafkaUser'], inProgress: [isTrue('NotReady')], current: ready },
  ],

  // CloudNativePG
  'postgresql.cnpg.io': [
    {
      kinds: ['Cluster'],
      failed: [
        phase(
          'Cluster is unrecoverable and needs manual intervention',
          'Cluster has incomplete or invalid image catalog',
          'Cluster cannot proceed to reconciliation due to an unknown plugin being required',
          'Invalid cluster definition',
        ),
      ],
      inProgress: [isFalse('ContinuousArchiving')],
      current: [phase('Cluster in healthy state')],
      messageField: 'status.phaseReason',
    },
    {
      kinds: ['Backup'],
      failed: [phase('failed', 'invalid backup definition')],
      current: [phase('completed')],
      messageField: 'status.error',
    },
    {
      kinds: ['Database', 'Publication', 'Subscription'],
      current: [is('status.applied', true)],
      messageField: 'status.message',
    },
  ],

  // Elastic Cloud on Kubernetes. Health is also red while the first Pod starts.
  'elasticsearch.k8s.elastic.co': [
    {
      kinds: ['Elasticsearch'],
      failed: [phase('Invalid', 'Stalled')],
      current: [phase('Ready'), is('status.health', 'green')],
    },
  ],
  '*.k8s.elastic.co': [
    {
      kinds: [
        'Kibana',
        'ApmServer',
        'Beat',
        'Agent',
        'EnterpriseSearch',
        'ElasticMapsServer',
        'Logstash',
      ],
      current: [is('status.health', 'green')],
    },
  ],

  // KubeVirt
  'kubevirt.io': [
    ...[is('spec.running', false), is('spec.runStrategy', 'Halted')].map((test) => ({
      kinds: ['VirtualMachine'],
      when: [test],
      current: [is('status.printableStatus', 'Stopped')],
    })),
    {
      kinds: ['VirtualMachine'],
      when: [is('spec.runStrategy', 'Manual'), is('status.printableStatus', 'Stopped')],
      current: [is('status.printableStatus', 'Stopped')],
    },
    {
      kinds: ['VirtualMachine'],
      failed: [
        is(
          'status.printableStatus',
          'CrashLoopBackOff',
          'ErrImagePull',
          'ImagePullBackOff',
          'DataVolumeError',
        ),
      ],
      current: [is('status.printableStatus', 'Running', 'Migrating'), isTrue('Ready')],
    },
    { kinds: ['VirtualMachineInstance'], when: [phase('Running')], current: ready },
    {
      kinds: ['VirtualMachineInstance', 'VirtualMachineInstanceMigration'],
      failed: [phase('Failed')],
      current: [phase('Succeeded')],
    },
    {
      kinds: ['KubeVirt'],
      // Degraded is also True during an installation or an update.
      inProgress: [isTrue('Progressing'), isTrue('Degraded')],
      current: [isTrue('Available')],
    },
  ],
  'cdi.kubevirt.io': [
    { kinds: ['DataVolume'], failed: [phase('Failed')], current: [phase('Succeeded')] },
  ],

  // External Secrets. A secret also fails to sync while its store is not ready yet.
  'external-secrets.io': [
    {
      kinds: ['ExternalSecret', 'PushSecret', 'SecretStore', 'ClusterSecretStore'],
      current: ready,
    },
    {
      kinds: ['ClusterExternalSecret', 'ClusterPushSecret'],
      inProgress: [has('status.failedNamespaces[0]')],
      current: ready,
      messageField: 'status.failedNamespaces[0].reason',
    },
  ],

  // Contour. A proxy is also invalid until the Services, Secrets and proxies that it names exist.
  'projectcontour.io': [{ kinds: ['HTTPProxy', 'ExtensionService'], current: [isTrue('Valid')] }],

  // Gloo Edge. It writes one status for each installation, and before version 1.9 a number.
  ...Object.fromEntries(
    Object.entries({
      'gloo.solo.io': ['Proxy', 'Upstream', 'UpstreamGroup'],
      'gateway.solo.io': ['Gateway', 'RouteTable', 'VirtualService'],
    }).map(([group, kinds]) => [
      group,
      [
        {
          kinds: ['*'],
          when: [has('status.state')],
          failed: [is('status.state', 'Rejected', 2)],
          current: [is('status.state', 'Accepted', 1)],
          messageField: 'status.reason',
        },
        { kinds, inProgress: [lacks('status.statuses')] },
      ],
    ]),
  ),

  // Operator Lifecycle Manager. With manual approval, an upgrade that waits is what the spec asks for.
  'operators.coreos.com': [
    {
      kinds: ['Subscription'],
      failed: [isTrue('InstallPlanFailed'), isTrue('BundleUnpackFailed')],
      inProgress: ['ResolutionFailed', 'CatalogSourcesUnhealthy', 'BundleUnpacking'].map(isTrue),
    },
    {
      kinds: ['Subscription'],
      when: [{ condition: 'InstallPlanPending', reason: 'RequiresApproval' }],
      current: [has('status.installedCSV')],
    },
    {
      kinds: ['Subscription'],
      current: [is('status.state', 'AtLatestKnown'), has('status.installedCSV')],
    },
  ],

  // OpenKruise
  'apps.kruise.io': [
    {
      kinds: ['CloneSet', 'StatefulSet', 'DaemonSet'],
      inProgress: [lacks('status.observedGeneration')],
    },
    { kinds: ['BroadcastJob'], failed: [phase('failed')], current: [phase('completed')] },
  ],

  // These follow the conventions, and always report, so an object that has not is not ready.
  '*.services.k8s.aws': [awaitsConditions('*')],
  'acid.zalan.do': [
    { kinds: ['*'], when: [is('kind', 'postgresql')], inProgress: [lacks('status')] },
  ],
  'bitnami.com': [awaitsConditions('SealedSecret')],
  'capabilities.3scale.net': [awaitsConditions('*')],
  'clickhouse.altinity.com': [
    { kinds: ['ClickHouseInstallation'], inProgress: [lacks('status.status')] },
  ],
  'core.humio.com': [{ kinds: ['*'], inProgress: [lacks('status.state')] }],
  'jaegertracing.io': [{ kinds: ['Jaeger'], inProgress: [lacks('status.phase')] }],
  'k8s.mariadb.com': [awaitsConditions('MariaDB')],
  'karpenter.sh': [{ kinds: ['NodeClaim'], current: ready }],
  'kyverno.io': [{ kinds: ['Policy', 'ClusterPolicy'], inProgress: [lacks('status')] }],
  'onepassword.com': [awaitsConditions('OnePasswordItem')],
  'rabbitmq.com': [awaitsConditions('*')],
  'velero.io': [
    {
      kinds: ['Backup', 'Restore'],
      failed: [phase('Failed', 'FailedValidation', 'PartiallyFailed')],
      current: [phase('Completed')],
      messageField: 'status.failureReason',
    },
  ],
};
