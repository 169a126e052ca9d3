import { defineController, defineResource, isNotInstalled } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { fixedClusters } from 'kubeloop/clusters';
import { expect, test } from 'vitest';
import {
  fake,
  frontOf,
  gate,
  member,
  observer,
  operate,
  refusingServer,
  roster,
  spread,
  spreader,
  versionIn,
} from './rig.js';

test.each([
  [undefined, ['']],
  ['members', ['a', 'b']],
  ['all', ['', 'a', 'b']],
] as const)('`for` with clusters: %s reconciles in %j', async (clusters, expected) => {
  const all = await Promise.all([fake(), fake(), fake()]);
  const names = ['', 'a', 'b'];
  for (const [at, cluster] of all.entries()) await spread(cluster, 'same', { home: names[at]! });
  const runs = new Map();
  const controller = defineController({
    name: 'shape',
    for: { kind: ConfigMap, clusters },
    reconcile: ({ data }, ctx) => void runs.set(ctx.clusterName, data!.home),
  });
  const witness = spreader({ name: 'witness', prune: false, uses: [ConfigMap] });
  const members = fixedClusters([member('a', all[1]), member('b', all[2])]);
  operate(all[0], { controllers: [controller, witness.controller], clusters: members });
  await expect.poll(() => witness.runs.length).toBeGreaterThan(0);
  await expect.poll(() => runs).toEqual(new Map(expected.map((name) => [name, name] as const)));
});

test('ctx.clusters() includes unreachable members and leaves out the hub', async () => {
  const [hub, a, dead] = await Promise.all([fake(), fake(), refusingServer()]);
  const seen = observer();
  const clusters = fixedClusters([member('dead', dead), member('a', a)]);
  operate(hub, { controllers: [seen.controller], clusters });
  await expect
    .poll(() => seen.clusters)
    .toEqual([
      { name: 'a', labels: {}, state: 'ready' },
      {
        name: 'dead',
        labels: {},
        state: 'unreachable',
        reason: expect.stringContaining('refused'),
      },
    ]);
});

test('ctx.cluster(name) never throws; its calls do, and the join of that cluster wakes the reader', async () => {
  const [hub, a] = await Promise.all([fake(), fake()]);
  const members = roster();
  const outcomes: unknown[] = [];
  const controller = defineController({
    name: 'reader',
    for: ConfigMap,
    uses: [ConfigMap],
    backoff: { first: 3_600_000, max: 3_600_000 },
    async reconcile(_object, ctx) {
      const cluster = ctx.cluster('a');
      outcomes.push(await cluster.get(ConfigMap, 'x').catch(({ message }) => message));
    },
  });
  operate(hub, { controllers: [controller], clusters: members.provider });
  await spread(hub, 'app', {});
  await expect.poll(() => outcomes).toEqual([expect.stringContaining('no member cluster "a"')]);
  await spread(a, 'x', { version: '1' });
  members.set([member('a', a)]);
  await expect.poll(() => outcomes.at(-1)).toMatchObject({ data: { version: '1' } });
});

test('a cluster that joins wakes the readers of ctx.clusters()', async () => {
  const [hub, a] = await Promise.all([fake(), fake()]);
  const members = roster();
  const { controller, runs } = spreader();
  operate(hub, { controllers: [controller], clusters: members.provider });
  await spread(hub, 'app', { version: '1' });
  await expect.poll(() => runs).toHaveLength(1);
  members.set([member('a', a)]);
  await expect.poll(() => versionIn(a, 'app')).toBe('1');
});

test('a cluster that leaves has its runs aborted, its keys dropped and its sockets freed', async () => {
  const [hub, a] = await Promise.all([fake(), fake()]);
  const front = await frontOf(a);
  const members = roster([member('a', front)]);
  for (const name of ['one', 'two']) await spread(a, name, {});
  const signals: AbortSignal[] = [];
  const gone: unknown[] = [];
  const controller = defineController({
    name: 'stuck',
    for: { kind: ConfigMap, clusters: 'members' },
    concurrency: 1,
    async reconcile(_object, { signal }) {
      signals.push(signal);
      await new Promise((_done, fail) => signal.addEventListener('abort', fail));
    },
    gone: (key) => void gone.push(key),
  });
  const { errors, stop } = operate(hub, { controllers: [controller], clusters: members.provider });
  await expect.poll(() => signals).toHaveLength(1);
  members.set([]);
  await expect.poll(() => signals[0]!.reason?.message).toBe('cluster "a" has left');
  await expect.poll(() => front.sockets.size).toBe(0);
  await stop();
  expect([signals.length, gone, errors()]).toEqual([1, [], []]);
});

test('one identity never runs twice at once, even when its cluster is replaced', async () => {
  const [hub, old, reborn] = await Promise.all([fake(), fake(), fake()]);
  await spread(old, 'app', { version: 'old' });
  await spread(reborn, 'app', { version: 'new' });
  await spread(reborn, 'other', { version: 'other' });
  const members = roster([member('a', old)]);
  const { open, opened } = gate();
  const steps: string[] = [];
  const controller = defineController({
    name: 'deaf',
    for: { kind: ConfigMap, clusters: 'members' },
    async reconcile({ data }) {
      steps.push(data!.version!);
      if (data!.version === 'old') await opened.then(() => steps.push('old ends'));
    },
  });
  operate(hub, { controllers: [controller], clusters: members.provider });
  await expect.poll(() => steps).toEqual(['old']);
  members.set([member('a', reborn)]);
  await expect.poll(() => steps).toEqual(['old', 'other']);
  open();
  await expect.poll(() => steps).toEqual(['old', 'other', 'old ends', 'new']);
});

test('new labels keep the watches, and a new uid starts them again', async () => {
  const [hub, a] = await Promise.all([fake(), fake()]);
  await spread(a, 'app', {});
  const members = roster([member('a', a, { uid: '1' })]);
  const seen = observer();
  let runs = 0;
  const controller = defineController({
    name: 'count',
    for: { kind: ConfigMap, clusters: 'members' },
    reconcile: () => {
      runs++;
    },
  });
  operate(hub, { controllers: [controller, seen.controller], clusters: members.provider });
  await expect.poll(() => runs).toBe(1);
  members.set([member('a', a, { uid: '1', labels: { tier: 'gold' } })]);
  await expect.poll(() => seen.clusters).toMatchObject([{ labels: { tier: 'gold' } }]);
  expect(runs).toBe(1);
  members.set([member('a', a, { uid: '2' })]);
  await expect.poll(() => runs).toBe(2);
});

test('watches in members wake keys in the hub', async () => {
  const [hub, a] = await Promise.all([fake(), fake()]);
  const sources: string[] = [];
  let runs = 0;
  const controller = defineController({
    name: 'watcher',
    for: ConfigMap,
    watches: [
      {
        kind: ConfigMap,
        clusters: 'members',
        keys: ({ metadata }, { cluster }) => (sources.push(cluster), [metadata]),
      },
    ],
    reconcile: () => {
      runs++;
    },
  });
  operate(hub, { controllers: [controller], clusters: fixedClusters([member('a', a)]) });
  await spread(hub, 'app', {});
  await expect.poll(() => runs).toBe(1);
  await spread(a, 'app', {});
  await expect.poll(() => runs).toBe(2);
  expect(sources).toEqual(['a']);
});

test('logs and metrics carry the cluster, with bounded cardinality', async () => {
  const [hub, a] = await Promise.all([fake(), fake()]);
  await spread(a, 'app', {});
  const controller = defineController({
    name: 'talk',
    for: { kind: ConfigMap, clusters: 'members' },
    reconcile: (_object, ctx) => ctx.log.info('hello'),
  });
  const names = Array.from({ length: 110 }, (_, at) => `m${at}`);
  const { port } = await refusingServer();
  const { logs } = operate(
    hub,
    { controllers: [controller], clusters: fixedClusters(names.map((it) => member(it, a))) },
    { metrics: { address: `127.0.0.1:${port}`, secure: false } },
  );
  const greeters = () => logs.filter(({ msg }) => msg === 'hello').map(({ cluster }) => cluster);
  await expect.poll(() => new Set(greeters())).toEqual(new Set(names));
  const text = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  const values = new Set([...text.matchAll(/cluster="([^"]+)"/g)].map(([, value]) => value));
  expect(values).toContain('exceeded_cardinality_limit');
  expect(values.size).toBeGreaterThan(90);
  expect(values.size).toBeLessThanOrEqual(101);
});

test('a member that lacks a kind says so to the run that waited for it, which then runs no more', async () => {
  const names = { group: 'example.com', version: 'v1', kind: 'Note', plural: 'notes' };
  const Note = defineResource({ ...names, scope: 'Namespaced' });
  const [hub, a] = await Promise.all([fake(), fake()]);
  const front = await frontOf(a);
  const answers: boolean[] = [];
  const controller = defineController({
    name: 'optional',
    for: { kind: ConfigMap, clusters: 'members' },
    uses: [Note],
    reconcile: async (_object, ctx) =>
      void answers.push(await ctx.list(Note).then(() => false, isNotInstalled)),
  });
  await spread(a, 'app', {});
  operate(hub, { controllers: [controller], clusters: fixedClusters([member('a', front)]) });
  await expect
    .poll(() => front.requests.filter((it) => it.includes('/notes')).length)
    .toBeGreaterThan(2);
  expect(answers).toEqual([true]);
});
