// Random content for each kind. Most of it is valid, and the rest is wrong in one small way.

function container({ pick, maybe, some }, name) {
  return {
    name,
    image: pick('web:1', 'web:2', 'web'),
    args: maybe(0.2, some('-a', '-b')),
    tty: maybe(0.1, pick(true, false)),
    env: maybe(
      0.5,
      some('A', 'B', 'C').map((name) => ({ name, value: pick('1', '2', '') })),
    ),
    ports: maybe(
      0.3,
      some(8080, 8443).map((containerPort) => ({ containerPort, protocol: maybe(0.3, 'TCP') })),
    ),
    resources: maybe(0.3, {
      requests: { cpu: pick('0.5', '500m', 1), memory: maybe(0.5, pick('1.5Gi', '1000M')) },
    }),
  };
}

function conditions({ some, pick }) {
  return some('Ready', 'Busy').map((type) => ({ type, status: pick('True', 'False') }));
}

const sources = [
  { kind: 'PersistentVolumeClaim', name: 'src' },
  { apiGroup: 'example.com', kind: 'Widget', name: 'src' },
  { kind: 'Secret', name: 'src' },
];

export const kinds = [
  {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    plural: 'configmaps',
    subresources: [],
    pointers: ['/data/a', '/data/b', '/data'],
    content: ({ maybe, map, mostly, pick }) => ({
      data: maybe(0.9, mostly(map(['a', 'b', 'c'], ['1', '2', '']), { 'a b': '1' }, { a: 1 })),
      binaryData: maybe(0.15, map(['x', mostly('y', 'a')], ['AQI=', 'AwQ='])),
      immutable: maybe(0.05, pick(true, false)),
    }),
    directives: ({ pick }) => ({ data: { $patch: pick('replace', 'delete'), z: '9' } }),
  },
  {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    plural: 'deployments',
    subresources: ['status', 'scale'],
    pointers: [
      '/spec/paused',
      '/spec/template/spec/containers/1',
      '/spec/template/spec/containers/0/args',
    ],
    content(dice) {
      const { maybe, pick, mostly, some, map } = dice;
      const app = mostly('web', 'other');
      return {
        spec: {
          replicas: maybe(0.5, mostly(pick(0, 1, 2, 3), -1)),
          paused: maybe(0.15, pick(true, false)),
          strategy: maybe(0.1, pick({ type: 'Recreate' }, { rollingUpdate: { maxSurge: 2 } })),
          selector: { matchLabels: { app } },
          template: {
            metadata: { labels: { app: mostly(app, 'lost'), ...map(['tier'], ['1', '2']) } },
            spec: {
              containers: pick(['main'], ['main', ...some('side', 'log')], ['side', 'main']).map(
                (name) => container(dice, name),
              ),
              nodeSelector: maybe(0.15, map(['disk', 'zone'], ['1', '2'])),
            },
          },
        },
      };
    },
    status: (dice) => ({
      replicas: dice.maybe(0.8, dice.pick(0, 2, 3)),
      readyReplicas: dice.maybe(0.3, dice.pick(0, 1)),
      conditions: dice.maybe(0.6, conditions(dice)),
    }),
    directives: (dice) => ({
      spec: dice.pick(
        { strategy: { $retainKeys: ['type'], type: 'Recreate' } },
        {
          template: {
            spec: { containers: [{ name: dice.pick('main', 'side'), $patch: 'delete' }] },
          },
        },
        { template: { spec: { containers: [container(dice, 'log'), { $patch: 'replace' }] } } },
        {
          template: {
            spec: {
              '$setElementOrder/containers': dice
                .pick(['log'], ['log', 'side'], ['side', 'log'])
                .map((name) => ({ name })),
              containers: [
                container(dice, 'log'),
                ...dice.some({ name: 'main', $patch: 'delete' }),
              ],
            },
          },
        },
      ),
    }),
  },
  {
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    plural: 'persistentvolumeclaims',
    subresources: ['status'],
    pointers: ['/spec/volumeName', '/spec/dataSource', '/spec/dataSourceRef'],
    content: ({ maybe, pick, mostly }) => ({
      spec: {
        accessModes: mostly(['ReadWriteOnce'], [], ['Sometimes']),
        resources: { requests: { storage: mostly(pick('1Gi', '1024Mi', '1Gi'), '0', '512Mi') } },
        volumeName: maybe(0.1, pick('one', 'two')),
        storageClassName: maybe(0.1, pick('fast', '')),
        dataSource: maybe(0.15, pick(...sources)),
        dataSourceRef: maybe(0.15, { ...pick(...sources), namespace: maybe(0.2, 'other') }),
      },
    }),
    status: (dice) => ({
      phase: dice.maybe(0.5, dice.pick('Pending', 'Lost')),
      capacity: dice.maybe(0.4, { storage: '1Gi' }),
      conditions: dice.maybe(0.4, conditions(dice)),
    }),
  },
  {
    apiVersion: 'example.com/v1',
    kind: 'Widget',
    plural: 'widgets',
    subresources: ['status', 'scale'],
    pointers: ['/spec/code', '/spec/tags/0', '/spec/tags/-', '/spec/extra/a', '/spec/note'],
    content: ({ maybe, pick, mostly, some, map }) => ({
      spec: maybe(0.95, {
        replicas: maybe(0.4, mostly(pick(0, 2, 3), 11, -1, 'two', 1.5, null)),
        color: maybe(0.4, mostly(pick('red', 'green'), 'blue', null)),
        code: maybe(0.2, mostly(pick('ab', 'cd'), 'a', 'abcde', 'A1')),
        note: maybe(0.2, pick('hello', null)),
        since: maybe(0.1, mostly('2020-01-02T03:04:05Z', 'yesterday')),
        serial: maybe(0.1, mostly(pick(1, 2n ** 63n - 1n), 1e30)),
        port: maybe(0.1, mostly(pick(80, 'http'), true)),
        tags: maybe(0.3, mostly(some('x', 'y', 'z'), ['x', 'x'])),
        steps: maybe(0.2, mostly(some('x', 'y'), ['x', 'y', 'z'])),
        ports: maybe(
          0.3,
          mostly(
            some(80, 443, 53).map((port) => ({
              port,
              protocol: maybe(0.3, pick('TCP', 'UDP')),
              name: maybe(0.5, pick('p', 'q')),
            })),
            [{ port: 1 }, { port: 1 }],
          ),
        ),
        limits: maybe(0.2, map(['cpu', 'disk'], [1, 2])),
        target: maybe(0.2, { name: mostly(pick('t', 'u'), undefined), zone: maybe(0.5, 'z') }),
        nested: maybe(0.3, map(['a', 'b'], ['1', '2'])),
        extra: maybe(0.3, map(['a', 'b'], [1, 'one', [1], { deep: 1 }, { deeper: {} }])),
        unknown: maybe(0.03, 1),
      }),
    }),
    status: (dice) => ({
      replicas: dice.maybe(0.4, dice.pick(0, 2)),
      phase: dice.maybe(0.5, dice.mostly(dice.pick('Up', 'Down'), 'Sideways')),
      conditions: dice.maybe(0.5, conditions(dice)),
    }),
  },
];

export function pathOf({ apiVersion, plural }, namespace) {
  return `/${apiVersion === 'v1' ? 'api' : 'apis'}/${apiVersion}/namespaces/${namespace}/${plural}`;
}
