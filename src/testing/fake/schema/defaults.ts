import { isRecord, setField } from '../../../objects/json.js';
import { listOf, recordOf } from '../model/document.js';

type Value = Record<string, unknown>;
type Defaulter = (value: Value) => void;

function fill(value: Value, defaults: Value): void {
  for (const name in defaults) value[name] ??= structuredClone(defaults[name]);
}

const constant =
  (defaults: Value): Defaulter =>
  (value) =>
    fill(value, defaults);

function rollingUpdate(defaults: Value): Defaulter {
  return (strategy) => {
    strategy.type ??= 'RollingUpdate';
    if (strategy.type === 'RollingUpdate')
      fill(recordOf((strategy.rollingUpdate ??= {})), defaults);
  };
}

function container(value: Value): void {
  const image = typeof value.image === 'string' ? value.image : '';
  const [name = '', digest] = image.split('@');
  const tag = /:([^:/]+)$/.exec(name)?.[1] ?? (digest || !image ? '' : 'latest');
  fill(value, {
    imagePullPolicy: tag === 'latest' ? 'Always' : 'IfNotPresent',
    terminationMessagePath: '/dev/termination-log',
    terminationMessagePolicy: 'File',
  });
}

function podSpec(spec: Value): void {
  fill(spec, {
    dnsPolicy: 'ClusterFirst',
    restartPolicy: 'Always',
    schedulerName: 'default-scheduler',
    securityContext: {},
    terminationGracePeriodSeconds: 30,
  });
  const account = spec.serviceAccountName ?? spec.serviceAccount;
  if (account) spec.serviceAccountName = spec.serviceAccount = account;
}

function secret(value: Value): void {
  value.type ??= 'Opaque';
  for (const [name, text] of Object.entries(recordOf(value.stringData))) {
    setField(recordOf((value.data ??= {})), name, Buffer.from(text as string).toString('base64'));
  }
  delete value.stringData;
}

function namespace({ metadata }: Value): void {
  if (!isRecord(metadata) || !metadata.name) return;
  metadata.labels = { ...recordOf(metadata.labels), 'kubernetes.io/metadata.name': metadata.name };
}

function serviceSpec(spec: Value): void {
  fill(spec, { type: 'ClusterIP', sessionAffinity: 'None' });
  if (spec.type !== 'ExternalName') spec.internalTrafficPolicy ??= 'Cluster';
  if (spec.type === 'NodePort' || spec.type === 'LoadBalancer') {
    spec.externalTrafficPolicy ??= 'Cluster';
  }
  if (spec.type === 'LoadBalancer') spec.allocateLoadBalancerNodePorts ??= true;
  for (const port of listOf(spec.ports)) port.targetPort ||= port.port;
}

function job(value: Value): void {
  const spec = recordOf(value.spec);
  if (spec.parallelism === undefined) spec.completions ??= 1;
  fill(spec, {
    parallelism: 1,
    backoffLimit: spec.backoffLimitPerIndex === undefined ? 6 : 2 ** 31 - 1,
    completionMode: 'NonIndexed',
    suspend: false,
    manualSelector: false,
    podReplacementPolicy: spec.podFailurePolicy ? 'Failed' : 'TerminatingOrFailed',
  });
}

function definitionSpec(spec: Value): void {
  const names = recordOf(spec.names);
  const kind = names.kind as string;
  if (kind) fill(names, { singular: kind.toLowerCase(), listKind: `${kind}List` });
  spec.conversion ??= { strategy: 'None' };
}

const webhook = {
  failurePolicy: 'Fail',
  matchPolicy: 'Equivalent',
  namespaceSelector: {},
  objectSelector: {},
  timeoutSeconds: 10,
};
const fileMode = constant({ defaultMode: 0o644 });
const rbacGroup = 'rbac.authorization.k8s.io';

/** The defaults of the most used built-in types, by type. Each changes a value just decoded. */
export const defaulters: ReadonlyMap<string, Defaulter> = new Map(
  Object.entries<Defaulter>({
    'admissionregistration.v1.MutatingWebhook': constant({
      ...webhook,
      reinvocationPolicy: 'Never',
    }),
    'admissionregistration.v1.RuleWithOperations': constant({ scope: '*' }),
    'admissionregistration.v1.ServiceReference': constant({ port: 443 }),
    'admissionregistration.v1.ValidatingWebhook': constant(webhook),
    'apiextensions.v1.CustomResourceDefinitionSpec': definitionSpec,
    'apiextensions.v1.ServiceReference': constant({ port: 443 }),
    'apps.v1.DaemonSetSpec': constant({ revisionHistoryLimit: 10 }),
    'apps.v1.DaemonSetUpdateStrategy': rollingUpdate({ maxUnavailable: 1, maxSurge: 0 }),
    'apps.v1.DeploymentSpec': constant({
      replicas: 1,
      revisionHistoryLimit: 10,
      progressDeadlineSeconds: 600,
    }),
    'apps.v1.DeploymentStrategy': rollingUpdate({ maxUnavailable: '25%', maxSurge: '25%' }),
    'apps.v1.ReplicaSetSpec': constant({ replicas: 1 }),
    'apps.v1.StatefulSetSpec': constant({
      replicas: 1,
      revisionHistoryLimit: 10,
      podManagementPolicy: 'OrderedReady',
      persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Retain', whenScaled: 'Retain' },
    }),
    'apps.v1.StatefulSetUpdateStrategy': (strategy) => {
      if (!strategy.type) rollingUpdate({ partition: 0 })(strategy);
    },
    'batch.v1.CronJobSpec': constant({
      concurrencyPolicy: 'Allow',
      suspend: false,
      successfulJobsHistoryLimit: 3,
      failedJobsHistoryLimit: 1,
    }),
    'batch.v1.Job': job,
    'core.v1.ConfigMapVolumeSource': fileMode,
    'core.v1.Container': container,
    'core.v1.DownwardAPIVolumeSource': fileMode,
    'core.v1.EndpointPort': constant({ protocol: 'TCP' }),
    'core.v1.EphemeralContainer': container,
    'core.v1.HostPathVolumeSource': constant({ type: '' }),
    'core.v1.HTTPGetAction': constant({ path: '/', scheme: 'HTTP' }),
    'core.v1.Namespace': namespace,
    'core.v1.NamespaceStatus': constant({ phase: 'Active' }),
    'core.v1.ObjectFieldSelector': constant({ apiVersion: 'v1' }),
    'core.v1.PersistentVolumeClaimSpec': constant({ volumeMode: 'Filesystem' }),
    'core.v1.PersistentVolumeClaimStatus': constant({ phase: 'Pending' }),
    'core.v1.PersistentVolumeSpec': constant({
      persistentVolumeReclaimPolicy: 'Retain',
      volumeMode: 'Filesystem',
    }),
    'core.v1.PersistentVolumeStatus': constant({ phase: 'Pending' }),
    'core.v1.Pod': (pod) => fill(recordOf(pod.spec), { enableServiceLinks: true }),
    'core.v1.PodSpec': podSpec,
    'core.v1.Probe': constant({
      timeoutSeconds: 1,
      periodSeconds: 10,
      successThreshold: 1,
      failureThreshold: 3,
    }),
    'core.v1.ProjectedVolumeSource': fileMode,
    'core.v1.Secret': secret,
    'core.v1.SecretVolumeSource': fileMode,
    'core.v1.ServiceSpec': serviceSpec,
    'core.v1.Volume': (volume) => {
      if (Object.keys(volume).length === 1) volume.emptyDir = {};
    },
    'rbac.v1.RoleRef': (role) => {
      role.apiGroup ||= rbacGroup;
    },
    'rbac.v1.Subject': (subject) => {
      if (subject.kind === 'User' || subject.kind === 'Group') subject.apiGroup ??= rbacGroup;
    },
    'storage.v1.StorageClass': constant({
      reclaimPolicy: 'Delete',
      volumeBindingMode: 'Immediate',
    }),
  }),
);
