import type { Resource } from 'kubeloop';
import { DaemonSet, Deployment, StatefulSet } from 'kubeloop/api/apps/v1';
import { HorizontalPodAutoscaler } from 'kubeloop/api/autoscaling/v2';
import { CronJob } from 'kubeloop/api/batch/v1';
import {
  ConfigMap,
  LimitRange,
  ResourceQuota,
  Secret,
  Service,
  ServiceAccount,
} from 'kubeloop/api/core/v1';
import { Ingress, NetworkPolicy } from 'kubeloop/api/networking/v1';
import { PodDisruptionBudget } from 'kubeloop/api/policy/v1';
import { Role, RoleBinding } from 'kubeloop/api/rbac/v1';
import { customKind, workload } from './world.js';

export interface Sample {
  readonly kind: Resource;
  readonly object: object;
  /** Values and list items that other writers bring. */
  readonly foreign: object;
  /** Its `managedFields` cannot prove it, so that a restart costs a dry run. */
  readonly isUnusual?: boolean;
}

const text = { type: 'string' };
const record = (properties, more = {}) => ({ type: 'object', properties, ...more });
const mapOf = (additionalProperties, more = {}) => ({
  type: 'object',
  additionalProperties,
  ...more,
});
const atomic = { 'x-kubernetes-map-type': 'atomic' };
const list = { type: 'array', items: text };
const set = { ...list, 'x-kubernetes-list-type': 'set' };
const keyed = {
  type: 'array',
  'x-kubernetes-list-type': 'map',
  'x-kubernetes-list-map-keys': ['name', 'zone'],
  items: record(
    { name: text, zone: { ...text, default: 'a' }, size: { type: 'integer' }, tags: list },
    { required: ['name'] },
  ),
};

export const gadget = customKind(
  'Gadget',
  record({
    list,
    set,
    keyed,
    map: mapOf(text),
    atomicMap: mapOf(text, atomic),
    selector: record({ names: list, note: text }, atomic),
    sets: mapOf(set),
    records: mapOf(
      record({ size: { type: 'integer' }, keyed, pins: mapOf(text, atomic), inner: mapOf(text) }),
    ),
    nullable: { ...text, nullable: true },
    plain: text,
    defaulted: { ...text, default: 'auto' },
    on: { type: 'boolean' },
    free: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
  }),
);

const foreignGadget = {
  spec: {
    list: ['x'],
    set: ['x', 'y'],
    keyed: [{ name: 'x' }, { name: 'a', zone: 'x', size: 9 }],
    map: { x: 'x' },
    atomicMap: { x: 'x' },
    selector: { names: ['x'], note: 'x' },
    sets: { one: ['x'] },
    records: { one: { size: 9, inner: { x: 'x' } }, two: { pins: { x: 'x' } } },
    nullable: 'x',
    plain: 'x',
    defaulted: 'x',
    free: { x: 1, deep: { x: 1, list: [{ x: 1 }] } },
  },
};

const env = (...names: string[]) => names.map((name) => ({ name, value: name }));
const containers = (...names: string[]) => names.map((name) => ({ name, image: `${name}:1` }));
const fullPod = {
  initContainers: containers('first', 'second', 'third'),
  nodeSelector: { disk: 'ssd' },
  tolerations: [{ key: 'a', operator: 'Exists' }],
  imagePullSecrets: [{ name: 'a' }, { name: 'b' }],
  volumes: [
    { name: 'scratch', emptyDir: {} },
    { name: 'settings', configMap: { name: 'settings' } },
  ],
};
const fullContainer = {
  args: ['a', 'b'],
  env: [...env('A', 'B'), { name: 'C', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } }],
  ports: [{ containerPort: 80 }, { containerPort: 53, protocol: 'UDP' }, { containerPort: 81 }],
  resources: { limits: { cpu: '0.5', memory: '1024Mi' } },
  readinessProbe: { httpGet: { port: 80 } },
};
const emptyPod = {
  initContainers: [],
  nodeSelector: {},
  tolerations: [],
  volumes: [],
  securityContext: {},
  hostNetwork: false,
  automountServiceAccountToken: false,
};
const emptyContainer = { args: [], env: [{ name: 'A', value: '' }], ports: [], resources: {} };
const nullPod = { nodeSelector: null, tolerations: null, volumes: null, securityContext: null };
const nullContainer = { args: null, env: null, resources: null, imagePullPolicy: null };
const foreignWorkload = workload(
  {
    initContainers: containers('x', 'y'),
    nodeSelector: { x: 'x' },
    tolerations: [{ key: 'x', operator: 'Exists' }],
    imagePullSecrets: [{ name: 'x' }],
    volumes: [{ name: 'x', emptyDir: {} }],
    securityContext: { runAsUser: 1 },
    hostNetwork: true,
  },
  { minReadySeconds: 5 },
  {
    args: ['x'],
    env: env('X', 'Y'),
    ports: [{ containerPort: 53 }, { containerPort: 99 }],
    resources: { requests: { cpu: '100m' } },
    imagePullPolicy: 'Always',
  },
);
const cron = (pod, container) => {
  const { template } = workload({ ...pod, restartPolicy: 'Never' }, {}, container).spec;
  return { spec: { schedule: '0 * * * *', suspend: false, jobTemplate: { spec: { template } } } };
};
const rule = (resource: string) => ({ apiGroups: [''], resources: [resource], verbs: ['get'] });
const binding = (...names: string[]) => ({
  roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'reader' },
  subjects: names.map((name) => ({ kind: 'User', name })),
});
const route = (host: string) => {
  const backend = { service: { name: 'shop', port: { number: 80 } } };
  return { host, http: { paths: [{ path: '/', pathType: 'Prefix', backend }] } };
};
const openPolicy = {
  spec: { podSelector: { matchLabels: { x: 'x' } }, ingress: [{}], egress: [{}] },
};
const foreignMetadata = { labels: { x: 'x' }, finalizers: ['example.com/x'] };

export const samples: readonly Sample[] = [
  {
    kind: Deployment,
    object: workload(fullPod, { replicas: 2 }, fullContainer),
    foreign: foreignWorkload,
  },
  {
    kind: Deployment,
    object: workload(emptyPod, { replicas: 0, paused: false, strategy: {} }, emptyContainer),
    foreign: foreignWorkload,
  },
  {
    kind: Deployment,
    object: workload(nullPod, { replicas: null }, nullContainer),
    foreign: foreignWorkload,
    isUnusual: true,
  },
  {
    kind: Deployment,
    object: workload({}, {}, { ports: [{ containerPort: 53, protocol: 'UDP' }], env: env('A') }),
    foreign: foreignWorkload,
  },
  {
    kind: StatefulSet,
    object: workload(fullPod, {
      replicas: 1,
      volumeClaimTemplates: [
        {
          metadata: { name: 'data' },
          spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1024Mi' } } },
        },
      ],
    }),
    foreign: foreignWorkload,
  },
  { kind: DaemonSet, object: workload(emptyPod, {}, fullContainer), foreign: foreignWorkload },
  { kind: CronJob, object: cron(fullPod, emptyContainer), foreign: cron(fullPod, fullContainer) },
  {
    kind: Service,
    object: {
      spec: {
        selector: { app: 'shop' },
        externalIPs: [],
        ports: [
          { name: 'web', port: 80 },
          { name: 'dns', port: 53, protocol: 'UDP', targetPort: 'dns' },
        ],
      },
    },
    foreign: {
      spec: {
        selector: { x: 'x' },
        externalIPs: ['192.0.2.1'],
        ports: [
          { name: 'x', port: 53 },
          { name: 'y', port: 80, protocol: 'UDP' },
        ],
      },
    },
  },
  {
    kind: ConfigMap,
    object: {
      metadata: { labels: { a: 'a', b: '' }, finalizers: ['example.com/a', 'example.com/b'] },
      data: { a: 'a', empty: '' },
    },
    foreign: { metadata: foreignMetadata, data: { x: 'x' } },
  },
  {
    kind: ConfigMap,
    object: { metadata: { labels: {}, finalizers: [] }, data: {} },
    foreign: { metadata: foreignMetadata, data: { x: 'x' } },
  },
  {
    kind: Secret,
    object: { data: { a: 'YQ==', empty: '' } },
    foreign: { data: { a: 'eA==', empty: 'eA==', x: 'eA==' }, stringData: { a: 'y' } },
  },
  {
    kind: ServiceAccount,
    object: {
      automountServiceAccountToken: false,
      imagePullSecrets: [],
      secrets: [{ name: 'a' }, { name: 'b' }],
    },
    foreign: { imagePullSecrets: [{ name: 'x' }], secrets: [{ name: 'x', namespace: 'x' }] },
  },
  {
    kind: NetworkPolicy,
    object: { spec: { podSelector: {}, policyTypes: ['Ingress'], ingress: [] } },
    foreign: openPolicy,
  },
  {
    kind: NetworkPolicy,
    object: { spec: { podSelector: { matchExpressions: [] }, ingress: null, egress: [] } },
    foreign: openPolicy,
    isUnusual: true,
  },
  { kind: Role, object: { rules: [] }, foreign: { rules: [rule('secrets')] } },
  {
    kind: Role,
    object: { rules: [rule('pods'), rule('services')] },
    foreign: { rules: [rule('secrets')] },
  },
  { kind: RoleBinding, object: binding(), foreign: binding('x') },
  { kind: RoleBinding, object: binding('a', 'b'), foreign: binding('x') },
  {
    kind: Ingress,
    object: { spec: { tls: [], rules: [route('a.example'), route('b.example')] } },
    foreign: { spec: { tls: [{ secretName: 'x' }], rules: [route('x.example')] } },
  },
  {
    kind: PodDisruptionBudget,
    object: { spec: { maxUnavailable: 0, selector: {} } },
    foreign: { spec: { maxUnavailable: '50%', selector: { matchLabels: { x: 'x' } } } },
  },
  {
    kind: HorizontalPodAutoscaler,
    object: {
      spec: {
        scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'shop' },
        maxReplicas: 5,
        behavior: { scaleDown: { stabilizationWindowSeconds: 0 } },
      },
    },
    foreign: { spec: { minReplicas: 2, behavior: { scaleUp: { selectPolicy: 'Min' } } } },
  },
  {
    kind: ResourceQuota,
    object: { spec: { hard: { 'count/jobs.batch': 0, cpu: '1000m' } } },
    foreign: { spec: { hard: { cpu: '2', memory: '1Gi' } } },
  },
  {
    kind: LimitRange,
    object: { spec: { limits: [{ type: 'Container', max: { cpu: '8000m' } }] } },
    foreign: { spec: { limits: [{ type: 'Pod', max: { cpu: '9' } }] } },
  },
  {
    kind: gadget.kind,
    object: {
      spec: {
        list: ['a', 'b'],
        set: ['a', 'b', 'c'],
        keyed: [{ name: 'a', size: 0 }, { name: 'b', zone: 'b', tags: [] }, { name: 'c' }],
        map: { a: 'a', b: '' },
        atomicMap: { a: 'a' },
        on: false,
      },
    },
    foreign: foreignGadget,
  },
  {
    kind: gadget.kind,
    object: {
      spec: { list: [], set: [], keyed: [], map: {}, atomicMap: {}, selector: { names: [] } },
    },
    foreign: foreignGadget,
  },
  {
    kind: gadget.kind,
    object: { spec: { nullable: null, defaulted: 'auto', free: { none: null, list: [] } } },
    foreign: foreignGadget,
  },
  {
    kind: gadget.kind,
    object: {
      spec: {
        sets: { one: ['a'], none: [] },
        records: { one: { size: 0 }, two: { pins: { a: 'a' } }, three: { inner: {} } },
      },
    },
    foreign: foreignGadget,
  },
  {
    kind: gadget.kind,
    object: { spec: { free: { deep: { list: [{ a: 1 }] }, zero: { off: false }, empty: {} } } },
    foreign: foreignGadget,
  },
];
