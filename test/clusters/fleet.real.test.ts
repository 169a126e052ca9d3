import { createHook } from 'node:async_hooks';
import { setImmediate as nextTurn, setTimeout } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { createLogger, defineController } from 'kubeloop';
import { SelfSubjectReview } from 'kubeloop/api/authentication/v1';
import { ConfigMap, Namespace, Secret } from 'kubeloop/api/core/v1';
import { fanOut, fixedClusters, kubeconfigSecrets } from 'kubeloop/clusters';
import { startCluster, type RealCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import {
  kubeconfigOf,
  member,
  observer,
  operate,
  refusingServer,
  secretOf,
  silentServer,
  spread,
  spreader,
  versionIn,
} from './rig.js';

const started: RealCluster[] = [];
let hub: RealCluster, east: RealCluster, west: RealCluster;

beforeAll(async () => {
  for (let count = 0; count < 3; count++) started.push(await startCluster());
  [hub, east, west] = started as [RealCluster, RealCluster, RealCluster];
}, 400_000);

afterAll(() => Promise.all(started.map((cluster) => cluster.stop())));

const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['*'] }];

async function secretsIn(namespace) {
  await hub.client.create(Namespace, { metadata: { name: namespace } });
  return {
    clusters: kubeconfigSecrets({ namespace }),
    join: (name, { connection }) =>
      hub.client.apply(Secret, secretOf(name, kubeconfigOf({ connection }), namespace)),
    leave: (name) => hub.client.delete(Secret, { namespace, name }),
  };
}

test('a change reaches the healthy members with no wait for one that refuses and one that never answers', async () => {
  const [refusing, silent] = await Promise.all([refusingServer(), silentServer()]);
  const overTls = ({ port }) => ({ connection: { server: `https://127.0.0.1:${port}` } });
  const bad = [member('refusing', overTls(refusing)), member('silent', overTls(silent))];
  const clusters = fixedClusters([...bad, member('east', east), member('west', west)]);
  const { controller, runs } = spreader();
  const seen = observer();
  const waited: string[] = [];
  const witness = defineController({
    name: 'witness',
    for: { kind: ConfigMap, labels: 'spread' },
    uses: [ConfigMap],
    async reconcile({ data }, ctx) {
      // A call that fails before the next turn of the event loop has waited for nothing.
      const outcomes = bad.map(({ name }) =>
        Promise.race([
          ctx
            .cluster(name)
            .apply(ConfigMap, { metadata: { name: 'x' } })
            .catch(() => 'at once'),
          new Promise((resolve) => setImmediate(resolve, 'waited')),
        ]),
      );
      if (data!.version === '2') waited.push(...((await Promise.all(outcomes)) as string[]));
    },
  });
  const { errors } = operate(hub, {
    controllers: [controller, witness, seen.controller],
    clusters,
  });
  const versions = () => Promise.all([east, west].map((it) => versionIn(it, 'app')));

  await spread(hub, 'app', { version: '1' });
  await expect.poll(versions).toEqual(['1', '1']);
  await expect
    .poll(seen.states)
    .toEqual({ east: 'ready', west: 'ready', refusing: 'unreachable', silent: 'unreachable' });
  await spread(hub, 'app', { version: '2' });
  await expect.poll(versions).toEqual(['2', '2']);
  await expect.poll(() => new Set(waited)).toEqual(new Set(['at once']));
  await expect
    .poll(() => runs.at(-1)!.results)
    .toEqual({
      east: 'ok',
      west: 'ok',
      refusing: expect.stringContaining('refused'),
      silent: expect.stringContaining('no answer'),
    });
  const reported = errors().map(({ cluster }) => cluster);
  expect(bad.map(({ name }) => reported.filter((it) => it === name).length)).toEqual([1, 1]);

  await hub.client.delete(ConfigMap, 'app');
  await expect.poll(() => versionIn(hub, 'app')).toBeUndefined();
  expect(await versions()).toEqual([undefined, undefined]);
});

test('a cluster is added, has its token rotated, and is removed while running', async () => {
  const { clusters, join, leave } = await secretsIn('rotation');
  const first = await east.addServiceAccount({ name: 'first', rules });
  const second = await east.addServiceAccount({ name: 'second', rules });
  let users: unknown;
  const whoAmI = defineController({
    name: 'who',
    for: { kind: ConfigMap, labels: 'spread' },
    resync: 50,
    async reconcile(_object, ctx) {
      const reviews = await fanOut(ctx, (it) =>
        it.live.create(SelfSubjectReview, { metadata: {} }),
      );
      users = reviews.map((it) => it.ok && it.value.status!.userInfo!.username);
    },
  });
  const seen = observer();
  const controllers = [spreader().controller, whoAmI, seen.controller];
  const { logs } = operate(hub, { controllers, clusters });
  await spread(hub, 'rotated', { version: '1' });

  const { credentials: _token, ...address } = first.connection;
  await join('east', { connection: { ...address, credentials: { token: 'expired' } } });
  await expect.poll(seen.states).toEqual({ east: 'forbidden' });
  await join('east', first);
  await expect.poll(() => versionIn(east, 'rotated')).toBe('1');
  await expect.poll(() => users).toEqual(['system:serviceaccount:default:first']);

  await join('east', second);
  await expect.poll(() => users).toEqual(['system:serviceaccount:default:second']);
  await spread(hub, 'rotated', { version: '2' });
  await expect.poll(() => versionIn(east, 'rotated')).toBe('2');
  expect(logs.filter(({ msg }) => msg === 'the cluster has joined')).toHaveLength(1);
  expect(JSON.stringify(logs)).not.toContain(first.connection.credentials!.token);

  await leave('east');
  await expect.poll(() => users).toEqual([]);
  await hub.client.delete(ConfigMap, 'rotated');
  await expect.poll(() => versionIn(hub, 'rotated')).toBeUndefined();
});

/** Counts the sockets and timers that exist, whether or not they keep the process alive. */
function census() {
  const alive = new Map<number, string>();
  const hook = createHook({
    init: (id, type) => ['TCPWRAP', 'Timeout'].includes(type) && alive.set(id, type),
    destroy: (id) => alive.delete(id),
  }).enable();
  onTestFinished(() => void hook.disable());
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc');
  return async () => {
    // Those that have ended are told of a turn later.
    await setTimeout(10);
    await nextTurn();
    collect();
    const count = (type) => [...alive.values()].filter((it) => it === type).length;
    const heap = process.memoryUsage().heapUsed;
    return { sockets: count('TCPWRAP'), timers: count('Timeout'), heap };
  };
}

test('after 200 joins and leaves, heap, sockets and timers are back where they began', async () => {
  const { clusters, join, leave } = await secretsIn('churn');
  const account = await west.addServiceAccount({ name: 'churn', rules });
  const ballast = { metadata: { name: 'ballast' }, data: { text: 'x'.repeat(100_000) } };
  await west.client.create(ConfigMap, ballast);
  await hub.client.create(ConfigMap, { metadata: { namespace: 'churn', name: 'reader' } });
  const cached: WeakRef<object>[] = [];
  const served = new Set();
  let read: string[] | undefined;
  const inMembers = defineController({
    name: 'in-members',
    for: { kind: ConfigMap, clusters: 'members', namespaces: ['default'] },
    reconcile(object, ctx) {
      cached.push(new WeakRef(object));
      served.add(ctx.clusterName);
      ctx.requeueAfter(3_600_000);
    },
  });
  const inHub = defineController({
    name: 'in-hub',
    for: { kind: ConfigMap, namespaces: ['churn'] },
    uses: [{ kind: ConfigMap, clusters: 'members', namespaces: ['default'] }],
    backoff: { first: 3_600_000, max: 3_600_000 },
    async reconcile(_object, ctx) {
      const key = { namespace: 'default', name: 'ballast' };
      const results = await fanOut(ctx, (it) => it.get(ConfigMap, key));
      read = results.flatMap((it) => (it.ok ? it.cluster.name : []));
      throw new Error('a key that keeps failing keeps what it read, but not a cluster that left');
    },
  });
  const measure = census();
  const log = createLogger({ level: 'silent' });
  operate(hub, { controllers: [inMembers, inHub], clusters }, { log });
  const cycle = async (round) => {
    const names = Array.from({ length: 10 }, (_, at) => `m${round}-${at}`);
    await Promise.all(names.map((name) => join(name, account)));
    await expect.poll(() => read).toEqual(names);
    await expect.poll(() => names.filter((it) => !served.has(it))).toEqual([]);
    await Promise.all(names.map(leave));
    await expect.poll(() => read).toEqual([]);
  };

  for (const round of ['warm', 'warmer', 'warmest']) await cycle(round);
  const held = async () => (await measure(), cached.filter((it) => it.deref()).length);
  await expect.poll(held).toBe(0);
  // From inside a poll each time, since that has timers of its own.
  let before;
  await expect.poll(async () => (before = await measure())).toBeDefined();
  for (let round = 0; round < 20; round++) await cycle(round);
  await expect.poll(held).toBe(0);
  await expect.poll(async () => (await measure()).sockets).toBeLessThanOrEqual(before.sockets);
  await expect.poll(async () => (await measure()).timers).toBeLessThanOrEqual(before.timers);
  expect((await measure()).heap - before.heap).toBeLessThan(2 ** 20);
}, 240_000);
