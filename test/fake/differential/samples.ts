const labels = { app: 'web' };
const selector = { matchLabels: labels };
const containers = [
  {
    name: 'main',
    image: 'registry.example:5000/web',
    readinessProbe: { httpGet: { port: 'http' } },
    env: [{ name: 'POD', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } }],
  },
];
const volumes = [
  { name: 'a' },
  { name: 'b', configMap: { name: 'b' } },
  { name: 'c', secret: { secretName: 'c' } },
];
const template = { metadata: { labels }, spec: { containers, volumes, serviceAccountName: 'web' } };
const job = { template: { spec: { containers, restartPolicy: 'Never' } } };
const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }];
const binding = {
  roleRef: { kind: 'ClusterRole', name: 'view' },
  subjects: [{ kind: 'User', name: 'u' }],
};
const webhooks = [
  {
    name: 'idle.example.com',
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
    clientConfig: { service: { namespace: 'a', name: 'b' } },
    rules: [
      { apiGroups: ['idle.example.com'], apiVersions: ['*'], resources: ['*'], operations: ['*'] },
    ],
  },
];
const moment = '2020-01-02T03:04:05.000006Z';
const about = { kind: 'Pod', name: 'web', namespace: 'default' };

/** A small valid object of each commonly used built-in kind: `[apiVersion, kind, content]`. */
export const samples: [string, string, object][] = [
  ['v1', 'Secret', { stringData: { a: 'é' }, data: { a: 'AQI=', b: 'AQI=' } }],
  ['v1', 'ServiceAccount', {}],
  ['v1', 'Endpoints', { subsets: [{ addresses: [{ ip: '192.0.2.1' }], ports: [{ port: 80 }] }] }],
  ['v1', 'Service', { spec: { clusterIP: '10.0.0.77', selector: labels, ports: [{ port: 80 }] } }],
  ['v1', 'Event', { involvedObject: about, reason: 'Seen', message: 'hello', count: 1 }],
  ['v1', 'Namespace', {}],
  ['v1', 'PodTemplate', { template }],
  ['v1', 'ResourceQuota', { spec: { hard: { 'count/idles.example.com': '1' } } }],
  [
    'v1',
    'PersistentVolume',
    {
      spec: {
        accessModes: ['ReadWriteOnce'],
        capacity: { storage: '1Gi' },
        hostPath: { path: '/x' },
      },
    },
  ],
  ['apps/v1', 'ReplicaSet', { spec: { selector, template } }],
  ['apps/v1', 'StatefulSet', { spec: { selector, template } }],
  ['apps/v1', 'ControllerRevision', { revision: 1, data: { a: 1 } }],
  ['batch/v1', 'Job', { spec: job }],
  ['batch/v1', 'CronJob', { spec: { schedule: '@daily', jobTemplate: { spec: job } } }],
  [
    'coordination.k8s.io/v1',
    'Lease',
    { spec: { holderIdentity: '', renewTime: moment, leaseTransitions: 0 } },
  ],
  [
    'events.k8s.io/v1',
    'Event',
    {
      regarding: about,
      eventTime: moment,
      type: 'Normal',
      action: 'See',
      reason: 'Seen',
      reportingController: 'example.com/a',
      reportingInstance: 'a',
    },
  ],
  [
    'networking.k8s.io/v1',
    'Ingress',
    { spec: { defaultBackend: { service: { name: 'a', port: { number: 80 } } } } },
  ],
  ['networking.k8s.io/v1', 'NetworkPolicy', { spec: { policyTypes: ['Ingress'] } }],
  ['policy/v1', 'PodDisruptionBudget', { spec: { selector, minAvailable: 1 } }],
  ['rbac.authorization.k8s.io/v1', 'Role', { rules }],
  ['rbac.authorization.k8s.io/v1', 'ClusterRole', { rules }],
  ['rbac.authorization.k8s.io/v1', 'RoleBinding', binding],
  ['rbac.authorization.k8s.io/v1', 'ClusterRoleBinding', binding],
  ['storage.k8s.io/v1', 'StorageClass', { provisioner: 'example.com/a' }],
  ['admissionregistration.k8s.io/v1', 'MutatingWebhookConfiguration', { webhooks }],
  ['admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', { webhooks }],
];

/** The requests of one object's life, for a kind whose objects are at `collection`. */
export function lifeOf(collection, apiVersion, kind, content) {
  const path = `${collection}/sample`;
  const body = { apiVersion, kind, metadata: { name: 'sample' }, ...content };
  const apply = {
    method: 'PATCH',
    path,
    type: 'application/apply-patch+yaml',
    query: { fieldManager: 'one' },
    body,
  };
  const label = {
    method: 'PATCH',
    type: 'application/merge-patch+json',
    body: { metadata: { labels: { a: 'b' } } },
  };
  const remove = { method: 'DELETE', path, body: { propagationPolicy: 'Background' } };
  return [
    { method: 'PUT', path, query: { dryRun: 'All' }, body },
    {
      method: 'POST',
      path: collection,
      query: { dryRun: 'All' },
      body: { ...body, metadata: { name: 'A:b' } },
    },
    { method: 'POST', path: collection, body },
    { method: 'PUT', path, body },
    { ...label, path },
    { ...label, path: `${path}/status` },
    apply,
    { method: 'GET', path: collection, query: { fieldSelector: 'metadata.name=sample' } },
    remove,
    apply,
    { method: 'DELETE', path },
  ];
}
