// Edits of stored objects. Each is `[title, object, merge patch, status to give it first?]`.
const labels = { app: 'a' };
const containers = [{ name: 'a', image: 'a:1' }];
const template = { metadata: { labels }, spec: { containers } };
const object = (apiVersion, kind, content) => (extra?) => ({
  apiVersion,
  kind,
  ...(content.spec ? { spec: { ...content.spec, ...extra } } : { ...content, ...extra }),
});
const workload = (kind) =>
  object('apps/v1', kind, { spec: { selector: { matchLabels: labels }, template } });
const size = (storage) => ({ resources: { requests: { storage } } });
const claimSpec = (storage) => ({ accessModes: ['ReadWriteOnce'], ...size(storage) });
const claims = (storage) => ({
  volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claimSpec(storage) }],
});
const set = workload('StatefulSet');
const job = object('batch/v1', 'Job', {
  spec: { template: { spec: { containers, restartPolicy: 'Never' } } },
});
const pod = object('v1', 'Pod', { spec: { containers, automountServiceAccountToken: false } });
const service = object('v1', 'Service', { spec: { selector: labels, ports: [{ port: 80 }] } });
const claim = object('v1', 'PersistentVolumeClaim', { spec: claimSpec('1Gi') });
const volume = object('v1', 'PersistentVolume', {
  spec: { accessModes: ['ReadWriteOnce'], capacity: { storage: '1Gi' }, hostPath: { path: '/a' } },
});
const storageClass = object('storage.k8s.io/v1', 'StorageClass', { provisioner: 'example.com/a' });
const binding = (kind) =>
  object('rbac.authorization.k8s.io/v1', kind, {
    roleRef: { kind: 'ClusterRole', name: 'view' },
  })();

const spec = (fields) => ({ spec: fields });
const podSpec = (fields) => spec({ template: spec(fields) });
const newImage = { containers: [{ name: 'a', image: 'a:2' }] };
const relabelled = spec({
  selector: { matchLabels: { app: 'b' } },
  template: { metadata: { labels: { app: 'b' } } },
});
const indexed = { completionMode: 'Indexed', completions: 2, parallelism: 2 };
const balancer = { type: 'LoadBalancer', loadBalancerClass: 'example.com/a' };
const bound = { phase: 'Bound', capacity: { storage: '1Gi' } };
const started = { startTime: '2020-01-01T00:00:00Z' };
const onNode = { nodeSelector: { disk: 'ssd' } };
const tolerating = { tolerations: [{ key: 'a', operator: 'Exists' }] };

export const storageClasses = { expands: true, fixed: false };

export const edits = [
  ...['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet'].flatMap((kind) => [
    [`${kind} selector`, workload(kind)(), relabelled],
    [`${kind} image`, workload(kind)(), podSpec(newImage)],
    [`${kind} restartPolicy`, workload(kind)(), podSpec({ restartPolicy: 'Never' })],
  ]),
  ['StatefulSet claim size', set(claims('1Gi')), spec(claims('2Gi'))],
  ['StatefulSet claim size, spelled otherwise', set(claims('1Gi')), spec(claims('1024Mi'))],
  ['StatefulSet first claim', set(), spec(claims('1Gi'))],
  ['StatefulSet invalid claim', set(claims('1Gi')), spec(claims('0'))],
  ['StatefulSet serviceName', set({ serviceName: 'a' }), spec({ serviceName: 'b' })],
  ['StatefulSet podManagementPolicy', set(), spec({ podManagementPolicy: 'Parallel' })],
  ['StatefulSet serviceName and a mistake', set(), spec({ serviceName: 'b', replicas: -1 })],
  [
    'StatefulSet fields that may change',
    set(),
    spec({
      replicas: 3,
      ordinals: { start: 1 },
      minReadySeconds: 1,
      revisionHistoryLimit: 2,
      updateStrategy: { type: 'OnDelete', rollingUpdate: null },
      persistentVolumeClaimRetentionPolicy: { whenScaled: 'Delete' },
    }),
  ],
  ['Job image', job(), podSpec(newImage)],
  ['Job with no restartPolicy', job(), podSpec({ restartPolicy: null })],
  ['Job nodeSelector', job(), podSpec(onNode)],
  ['suspended Job image', job({ suspend: true }), podSpec(newImage)],
  ['suspended Job scheduling', job({ suspend: true }), podSpec({ ...onNode, ...tolerating })],
  ['suspended Job labels', job({ suspend: true }), spec({ template: { metadata: { labels } } })],
  ['suspended Job that has run', job({ suspend: true }), podSpec(onNode), started],
  [
    'Job selector',
    job({
      manualSelector: true,
      selector: { matchLabels: labels },
      template: { ...template, spec: { containers, restartPolicy: 'Never' } },
    }),
    relabelled,
  ],
  ['Job completions', job(), spec({ completions: 2 })],
  ['Job completionMode', job(), spec({ completionMode: 'Indexed' })],
  ['indexed Job completions', job(indexed), spec({ completions: 3 })],
  [
    'indexed Job completions with parallelism',
    job(indexed),
    spec({ completions: 3, parallelism: 3 }),
  ],
  ['Job backoffLimitPerIndex', job(indexed), spec({ backoffLimitPerIndex: 1 })],
  ['Job successPolicy', job(indexed), spec({ successPolicy: { rules: [{ succeededCount: 1 }] } })],
  ['Job managedBy', job(), spec({ managedBy: 'example.com/a' })],
  [
    'Job podFailurePolicy',
    job({ podReplacementPolicy: 'Failed' }),
    spec({
      podFailurePolicy: {
        rules: [{ action: 'FailJob', onExitCodes: { operator: 'In', values: [1] } }],
      },
    }),
  ],
  [
    'Job fields that may change',
    job(),
    spec({ parallelism: 2, suspend: true, backoffLimit: 1, ttlSecondsAfterFinished: 9 }),
  ],
  ['Pod image', pod(), spec(newImage)],
  ['Pod tolerations and deadline', pod(), spec({ ...tolerating, activeDeadlineSeconds: 9 })],
  ['Pod without its toleration', pod(tolerating), spec({ tolerations: null })],
  [
    'Pod with a later deadline',
    pod({ activeDeadlineSeconds: 9 }),
    spec({ activeDeadlineSeconds: 10 }),
  ],
  [
    'Pod without its deadline',
    pod({ activeDeadlineSeconds: 9 }),
    spec({ activeDeadlineSeconds: null }),
  ],
  ['Pod with a new gate', pod(), spec({ schedulingGates: [{ name: 'a' }] })],
  ['Pod command', pod(), spec({ containers: [{ ...containers[0], command: ['a'] }] })],
  ['Pod containers', pod(), spec({ containers: [...containers, { name: 'b', image: 'b' }] })],
  ['Pod nodeName', pod(), spec({ nodeName: 'a' })],
  ['Service to headless', service(), spec({ clusterIP: 'None' })],
  ['Service clusterIPs', service(), spec({ clusterIP: 'None', clusterIPs: ['None'] })],
  [
    'headless Service to an address',
    service({ clusterIP: 'None' }),
    spec({ clusterIP: '10.0.0.9' }),
  ],
  ['headless Service with no clusterIP', service({ clusterIP: 'None' }), spec({ clusterIP: null })],
  ['Service with an empty clusterIP', service(), spec({ clusterIP: '' })],
  ['headless Service to NodePort', service({ clusterIP: 'None' }), spec({ type: 'NodePort' })],
  [
    'headless Service to LoadBalancer',
    service({ clusterIP: 'None' }),
    spec({ type: 'LoadBalancer' }),
  ],
  ['Service ipFamilies', service(), spec({ ipFamilies: ['IPv6'] })],
  ['Service type', service(), spec({ type: 'NodePort' })],
  ['Service loadBalancerClass', service(balancer), spec({ loadBalancerClass: 'example.com/b' })],
  ['Service first loadBalancerClass', service({ type: 'LoadBalancer' }), spec(balancer)],
  [
    'Service healthCheckNodePort',
    service({ ...balancer, externalTrafficPolicy: 'Local', healthCheckNodePort: 31_001 }),
    spec({ healthCheckNodePort: 31_002 }),
  ],
  ['claim accessModes', claim(), spec({ accessModes: ['ReadWriteMany'] })],
  ['claim volumeMode', claim(), spec({ volumeMode: 'Block' })],
  ['claim class', claim({ storageClassName: 'fixed' }), spec({ storageClassName: 'expands' })],
  [
    'claim class annotation',
    claim(),
    { metadata: { annotations: { 'volume.beta.kubernetes.io/storage-class': 'a' } } },
  ],
  ['claim volumeName', claim({ volumeName: 'a' }), spec({ volumeName: 'b' })],
  ['unbound claim size', claim({ storageClassName: 'expands' }), spec(size('2Gi'))],
  ['bound claim size', claim({ storageClassName: 'expands' }), spec(size('2Gi')), bound],
  ['bound claim shrinking', claim({ storageClassName: 'expands' }), spec(size('1Mi')), bound],
  ['claim size in a fixed class', claim({ storageClassName: 'fixed' }), spec(size('2Gi')), bound],
  ['claim size with no class', claim(), spec(size('2Gi')), bound],
  ['volume source', volume(), spec({ hostPath: { path: '/b' } })],
  ['volume mode', volume(), spec({ volumeMode: 'Block' })],
  ['volume size', volume(), spec({ capacity: { storage: '2Gi' } })],
  ['StorageClass provisioner', storageClass(), { provisioner: 'example.com/b' }],
  ['StorageClass parameters', storageClass(), { parameters: { a: 'b' } }],
  ['StorageClass reclaimPolicy', storageClass(), { reclaimPolicy: 'Retain' }],
  ['StorageClass volumeBindingMode', storageClass(), { volumeBindingMode: 'WaitForFirstConsumer' }],
  ['StorageClass expansion', storageClass(), { allowVolumeExpansion: true }],
  ['RoleBinding roleRef', binding('RoleBinding'), { roleRef: { name: 'edit' } }],
  ['ClusterRoleBinding roleRef', binding('ClusterRoleBinding'), { roleRef: { name: 'edit' } }],
  ['Secret type', object('v1', 'Secret', {})(), { type: 'example.com/a' }],
];
