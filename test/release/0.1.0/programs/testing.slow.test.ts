// From testing.md and fake-cluster.md.
import { defineController } from 'kubeloop';
import { ConfigMap, PersistentVolumeClaim } from 'kubeloop/api/core/v1';
import {
  checkConvergence,
  ConvergenceError,
  startFakeCluster,
  type Fault,
  type Faults,
  type World,
} from 'kubeloop/testing';
import { expect, test } from 'vitest';
import greeter, { ada, Greeting } from './greeter.js';
import { fakeCluster, freePort, operatorOf, start } from './support.js';

const child = {
  verb: 'apply',
  kind: ConfigMap,
  cluster: '',
  namespace: 'default',
  name: 'ada',
} as const;

test.each<[string, (faults: Faults) => Fault, number]>([
  ['fail', (faults) => faults.fail(child, { code: 503, times: 2 }), 2],
  ['conflict', (faults) => faults.conflict({ verb: 'write', subresource: 'status' }), 1],
  ['delay', (faults) => faults.delay(({ verb }) => verb === 'apply', 10, { times: 1 }), 1],
  ['loseReply', (faults) => faults.loseReply(child), 1],
  ['crashAfter', (faults) => faults.crashAfter(child), 1],
])('an operator meets the fault %s, and gets over it', async (_name, set, hits) => {
  const { client, operator } = await start(() => greeter, {
    clock: 'fake',
    logLevel: 'debug',
    printLogs: false,
    timeout: 30_000,
  });
  const fault = set(operator.faults);
  await client.create(Greeting, ada);
  await operator.settled({ timeout: 30_000 });
  expect([fault.hits, operator.failures]).toEqual([hits, []]);
  expect(operator.writes).toMatchObject([
    { ...child, group: '', kind: 'ConfigMap', body: { data: { text: 'Hello, Ada' } } },
    { kind: 'Greeting', subresource: 'status' },
  ]);
  expect(operator.requests.map(({ verb }) => verb)).toContain('watch');
});

test('watches can be stalled, lagged, dropped and expired', async () => {
  const cluster = await fakeCluster({ crds: [Greeting] });
  const faults = (it: Faults) => void it.lagWatches({ kind: ConfigMap }, 5);
  const { client, operator } = await start(greeter, { on: cluster, installCrds: false, faults });
  await operator.settled();
  operator.faults.stallWatches({ kind: Greeting, cluster: '' });
  await client.create(Greeting, ada);
  await operator.settled();
  expect(operator.takeWrites()).toEqual([]);
  expect(operator.faults.expireWatches({ kind: Greeting })).toBe(1);
  operator.faults.clear();
  await operator.settled();
  expect(operator.takeWrites()).toHaveLength(2);
  expect(operator.faults.dropWatches({ kind: ConfigMap })).toBe(1);
  await operator.restart({ crash: true });
  await operator.settled();
  expect(operator.takeWrites()).toEqual([]);
});

test('settled rejects while a key goes on failing', async () => {
  const reconcile = () => Promise.reject(new Error('always'));
  const { client, operator } = await start(
    operatorOf(defineController({ name: 'broken', for: ConfigMap, reconcile })),
  );
  await client.create(ConfigMap, { metadata: { name: 'a' } });
  await expect(operator.settled()).rejects.toThrow(/always/);
  expect(operator.failures).toMatchObject([
    {
      controller: 'broken',
      cluster: '',
      namespace: 'default',
      name: 'a',
      error: 'always',
      terminal: false,
    },
  ]);
});

test('checkConvergence passes an operator that converges', async () => {
  const { seed, runs } = await checkConvergence({
    operator: greeter,
    standIns: [],
    members: { east: { labels: { region: 'eu' } } },
    crds: [Greeting],
    startCluster: () => startFakeCluster(),
    async setup({ hub, cluster }: World) {
      for (const { client } of [hub, cluster('east')])
        await client.create(ConfigMap, { metadata: { name: 'settings' } });
    },
    async scenario({ client, settled, defer }) {
      defer(() => {});
      await client.create(Greeting, ada);
      await settled();
    },
    exempt: [{ kind: ConfigMap, fields: ['/metadata/labels/*'] }],
    normalize: (text) => text,
    allowFailures: false,
    seed: 7,
    faultRuns: 1,
    maxCrashes: 1,
    timeout: 30_000,
    printLogs: false,
  });
  expect(seed).toBe(7);
  expect(runs.map(({ id }) => id)).toEqual(
    expect.arrayContaining([
      'clean',
      expect.stringMatching(/^crash-\d$/),
      'lag',
      'unseen',
      'faults-1',
    ]),
  );
  expect(runs.filter(({ outcome }) => outcome !== 'converged')).toEqual([]);
});

test('checkConvergence catches an effect that a crash loses', async () => {
  const error = await checkConvergence({
    outside: () => ({ mailed: new Set<string>() }),
    observe: ({ outside }) => outside.mailed,
    operator: ({ outside }) =>
      operatorOf(
        defineController({
          name: 'mailer',
          for: Greeting,
          async reconcile({ spec, status }, ctx) {
            if (status?.text) return;
            await ctx.status({ text: 'sent' });
            outside.mailed.add(spec.name);
          },
        }),
      ),
    async scenario({ client }) {
      await client.create(Greeting, ada);
    },
    only: 'crash-1',
  }).catch((it: unknown) => it);
  expect(error).toBeInstanceOf(ConvergenceError);
  expect((error as ConvergenceError).report.runs.at(-1)).toMatchObject({
    id: 'crash-1',
    description: expect.any(String),
    outcome: 'differs',
    problems: [expect.any(String)],
    steps: expect.any(Array),
  });
});

test('the in-memory cluster takes a port, feature gates and controllers', async () => {
  const port = await freePort();
  const cluster = await fakeCluster({
    port,
    controllers: [],
    featureGates: { CrossNamespaceVolumeDataSource: true, WatchList: false },
  });
  const { client } = cluster;
  expect(cluster.port).toBe(port);
  const dataSourceRef = { apiGroup: 'example.com', kind: 'Backup', name: 'a', namespace: 'other' };
  const claim = (name: string) =>
    client.create(PersistentVolumeClaim, {
      metadata: { name },
      spec: {
        accessModes: ['ReadWriteOnce'],
        resources: { requests: { storage: '1Mi' } },
        dataSourceRef,
      },
    });
  expect((await claim('a')).spec?.dataSourceRef).toEqual(dataSourceRef);
  cluster.setFeatureGates({ CrossNamespaceVolumeDataSource: false });
  expect((await claim('b')).spec?.dataSourceRef).toBeUndefined();
  await client.delete(PersistentVolumeClaim, 'a');
  expect(await client.get(PersistentVolumeClaim, 'a')).toBeDefined();
});
