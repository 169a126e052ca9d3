import { defineController } from 'kubeloop';
import { ConfigMap, Event } from 'kubeloop/api/core/v1';
import { fanOut, fixedClusters } from 'kubeloop/clusters';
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

const reasons = async ({ client }) => (await client.list(Event)).map(({ reason }) => reason);
const neverRetry = { backoff: { first: 3_600_000, max: 3_600_000 } };

/** A hub that has spread `app` to the members a and b. b can be taken down. */
async function fleet(options = {}) {
  const [hub, a, b] = await Promise.all([fake(), fake(), fake()]);
  const front = await frontOf(b);
  const members = roster([member('a', a), member('b', front)]);
  const { controller, runs } = spreader(options);
  const seen = observer();
  const running = operate(hub, {
    controllers: [controller, seen.controller],
    clusters: members.provider,
  });
  const parent = await spread(hub, 'app', { version: '1' });
  await expect.poll(() => runs.at(-1)?.results).toEqual({ a: 'ok', b: 'ok' });
  const takeDown = async () => {
    front.meddle = (request) => request.destroy();
    front.hangUp();
    await expect.poll(seen.states).toMatchObject({ b: 'unreachable' });
  };
  const bringUp = () => void (front.meddle = () => false);
  return { hub, a, b, front, members, runs, seen, parent, takeDown, bringUp, ...running };
}

test('a child in another cluster carries labels, and its parent a finalizer and its place', async () => {
  const { hub, a, parent } = await fleet();
  const { metadata } = (await a.client.get(ConfigMap, 'app'))!;
  expect(metadata.ownerReferences).toBeUndefined();
  expect(metadata.labels).toEqual({
    'kubeloop.dev/owner-uid': parent.metadata.uid,
    'kubeloop.dev/controller': 'fleet.spread',
  });
  const { finalizers, annotations } = (await hub.client.get(ConfigMap, 'app'))!.metadata;
  expect(finalizers).toEqual(['kubeloop.dev/children-fleet.spread']);
  expect(JSON.parse(annotations![finalizers![0]!]!)).toMatchObject([
    { clusters: ['a', 'b'], kind: 'ConfigMap' },
  ]);
});

test('a finalizer goes on before the first side effect', async () => {
  const [hub, a] = await Promise.all([fake(), fake()]);
  const front = await frontOf(a, ({ method }) => method !== 'GET');
  const clusters = fixedClusters([member('a', front)]);
  operate(hub, { controllers: [spreader().controller], clusters });
  await spread(hub, 'app', { version: '1' });
  await expect.poll(() => front.requests.some((it) => !it.startsWith('GET'))).toBe(true);
  expect((await hub.client.get(ConfigMap, 'app'))!.metadata.finalizers).toHaveLength(1);
  await front.close();
});

test('a read is a subscription, in a member too', async () => {
  const { a, b } = await fleet(neverRetry);
  await a.client.patch(ConfigMap, 'app', { data: { version: 'edited' } });
  await expect.poll(() => versionIn(a, 'app')).toBe('1');
  await b.client.delete(ConfigMap, 'app');
  await expect.poll(() => versionIn(b, 'app')).toBe('1');
});

test('steady state is silent, in members too', async () => {
  const { hub, front, runs } = await fleet();
  const [before, count] = [front.requests.length, runs.length];
  await hub.client.patch(ConfigMap, 'app', { metadata: { annotations: { poke: 'yes' } } });
  await expect.poll(() => runs.length).toBeGreaterThan(count);
  expect(front.requests.slice(before)).toEqual([]);
});

test('pruning reaches members, and takes the finalizer off after the last child', async () => {
  const { hub, a, b } = await fleet();
  await b.client.create(ConfigMap, { metadata: { name: 'theirs' }, data: { version: '0' } });
  await spread(hub, 'app', { version: '1', to: 'a' });
  await expect.poll(() => versionIn(b, 'app')).toBeUndefined();
  expect([await versionIn(a, 'app'), await versionIn(b, 'theirs')]).toEqual(['1', '0']);
  await spread(hub, 'app', { version: '1', to: '' });
  await expect
    .poll(async () => (await hub.client.get(ConfigMap, 'app'))!.metadata.finalizers)
    .toBeUndefined();
  expect(await versionIn(a, 'app')).toBeUndefined();
});

test('nothing is pruned in a cluster that could not be read, and its recovery wakes its readers', async () => {
  const { hub, a, b, takeDown, bringUp } = await fleet(neverRetry);
  await takeDown();
  await spread(hub, 'app', { version: '2', to: 'a' });
  await expect.poll(() => versionIn(a, 'app')).toBe('2');
  expect(await versionIn(b, 'app')).toBe('1');
  bringUp();
  await expect.poll(() => versionIn(b, 'app')).toBeUndefined();
});

test('a cluster with a failed call in this run is not pruned, and the key is retried even if the error was caught', async () => {
  const [hub, a] = await Promise.all([fake(), fake()]);
  let runs = 0;
  const controller = defineController({
    name: 'caught',
    for: ConfigMap,
    uses: [{ kind: ConfigMap, clusters: 'members' }],
    prune: true,
    async reconcile({ data }, ctx) {
      runs++;
      const child = { metadata: { name: data!.child }, data: { version: '1' } };
      await ctx
        .cluster('a')
        .apply(ConfigMap, child)
        .catch(() => {});
    },
  });
  operate(hub, { controllers: [controller], clusters: fixedClusters([member('a', a)]) });
  await spread(hub, 'app', { child: 'first' });
  await expect.poll(() => versionIn(a, 'first')).toBe('1');
  const before = runs;
  await spread(hub, 'app', { child: 'NOT A NAME' });
  await expect.poll(() => runs).toBeGreaterThan(before + 3);
  expect(await versionIn(a, 'first')).toBe('1');
});

test('fanOut gives a result or an error for each chosen cluster, and spares one where the work threw', async () => {
  const [hub, a, b, c] = await Promise.all([fake(), fake(), fake(), fake()]);
  let results;
  const controller = defineController({
    name: 'fan',
    for: ConfigMap,
    uses: [{ kind: ConfigMap, clusters: 'members' }],
    prune: true,
    async reconcile({ data }, ctx) {
      results = await fanOut(
        ctx,
        async (cluster, { name }) => {
          if (data!.fail === name) throw new Error('no');
          await cluster.apply(ConfigMap, { metadata: { name: data!.version }, data });
          return name;
        },
        { labels: 'chosen' },
      );
    },
  });
  const labels = { chosen: 'yes' };
  const members = [member('b', b, { labels }), member('a', a, { labels }), member('c', c)];
  operate(hub, { controllers: [controller], clusters: fixedClusters(members) });
  await spread(hub, 'app', { version: 'one' });
  await expect.poll(() => results).toMatchObject([{ value: 'a' }, { value: 'b' }]);
  await spread(hub, 'app', { version: 'two', fail: 'b' });
  await expect.poll(() => versionIn(a, 'one')).toBeUndefined();
  expect(results).toMatchObject([
    { cluster: { name: 'a' }, ok: true, value: 'a' },
    { cluster: { name: 'b' }, ok: false, error: { message: 'no' } },
  ]);
  expect([await versionIn(b, 'one'), await versionIn(c, 'two')]).toEqual(['one', undefined]);
});

test('deleting the parent runs cleanup, then deletes the children', async () => {
  const found: unknown[] = [];
  const cleanup = async (_object, ctx) => {
    found.push((await ctx.cluster('a').get(ConfigMap, 'app'))?.data.version);
  };
  const { hub, a, b } = await fleet({ finalizer: { name: 'example.com/cleanup', cleanup } });
  await hub.client.delete(ConfigMap, 'app');
  await expect.poll(() => versionIn(hub, 'app')).toBeUndefined();
  expect([found[0], await versionIn(a, 'app'), await versionIn(b, 'app')]).toEqual([
    '1',
    undefined,
    undefined,
  ]);
});

test('an unreachable cluster blocks deletion, with an Event, until it is back', async () => {
  const { hub, a, b, takeDown, bringUp } = await fleet(neverRetry);
  await takeDown();
  await hub.client.delete(ConfigMap, 'app');
  await expect.poll(() => reasons(hub)).toContain('DeletionBlocked');
  await expect.poll(() => versionIn(a, 'app')).toBeUndefined();
  expect(await versionIn(hub, 'app')).toBe('1');
  bringUp();
  await expect.poll(() => versionIn(hub, 'app')).toBeUndefined();
  expect(await versionIn(b, 'app')).toBeUndefined();
});

test('a cluster that left a synced provider is abandoned, with an Event; a disabled one is not', async () => {
  const { hub, a, b, members, seen } = await fleet(neverRetry);
  members.set([member('a', a), { name: 'b', disabled: 'under repair' }]);
  await expect.poll(seen.states).toMatchObject({ b: 'disabled' });
  await hub.client.delete(ConfigMap, 'app');
  await expect.poll(() => reasons(hub)).toContain('DeletionBlocked');
  expect(await reasons(hub)).not.toContain('ChildrenAbandoned');
  members.set([member('a', a)]);
  await expect.poll(() => versionIn(hub, 'app')).toBeUndefined();
  await expect.poll(() => reasons(hub)).toContain('ChildrenAbandoned');
  expect(await versionIn(b, 'app')).toBe('1');
});

test('a provider that cannot list proves nothing about who has left', async () => {
  const { hub, a, b, stop } = await fleet();
  await stop();
  await hub.client.delete(ConfigMap, 'app');
  const members = roster(new Error('the inventory is down'));
  operate(hub, { controllers: [spreader(neverRetry).controller], clusters: members.provider });
  await expect.poll(() => reasons(hub)).toContain('DeletionBlocked');
  members.set([member('a', a), member('b', b)]);
  await expect.poll(() => versionIn(hub, 'app')).toBeUndefined();
  expect([await versionIn(a, 'app'), await versionIn(b, 'app')]).toEqual([undefined, undefined]);
  expect(await reasons(hub)).not.toContain('ChildrenAbandoned');
});

test('a dead cluster that never held a child does not block deletion', async () => {
  const [hub, a, dead] = await Promise.all([fake(), fake(), refusingServer()]);
  const clusters = fixedClusters([member('a', a), member('dead', dead)]);
  operate(hub, { controllers: [spreader().controller], clusters });
  await spread(hub, 'app', { version: '1' });
  await expect.poll(() => versionIn(a, 'app')).toBe('1');
  await hub.client.delete(ConfigMap, 'app');
  await expect.poll(() => versionIn(hub, 'app')).toBeUndefined();
});

test('a cleanup that caught the failure of a cluster keeps its finalizer', async () => {
  let cleanups = 0;
  const cleanup = async (_object, ctx) => {
    await fanOut(ctx, (cluster) => cluster.delete(ConfigMap, 'extra'));
    cleanups++;
  };
  const { hub, a, takeDown } = await fleet({ finalizer: { name: 'example.com/cleanup', cleanup } });
  await takeDown();
  await hub.client.delete(ConfigMap, 'app');
  await expect.poll(() => cleanups).toBeGreaterThan(1);
  expect([await versionIn(hub, 'app'), await versionIn(a, 'app')]).toEqual(['1', '1']);
});

test("a member's object can own a child in the hub", async () => {
  const [hub, a] = await Promise.all([fake(), fake()]);
  const controller = defineController({
    name: 'gather',
    for: { kind: ConfigMap, clusters: 'members' },
    uses: [{ kind: ConfigMap, clusters: 'hub' }],
    async reconcile({ data }, ctx) {
      await ctx.cluster('').apply(ConfigMap, { metadata: { name: ctx.clusterName }, data });
    },
  });
  operate(hub, { controllers: [controller], clusters: fixedClusters([member('a', a)]) });
  await spread(a, 'app', { version: '1' });
  await expect.poll(() => versionIn(hub, 'a')).toBe('1');
  await a.client.delete(ConfigMap, 'app');
  await expect.poll(() => versionIn(a, 'app')).toBeUndefined();
  expect(await versionIn(hub, 'a')).toBeUndefined();
});

test.each(['another address', 'the same address'])(
  'a cluster that comes back with other contents at %s is not confused with the old one',
  async (where) => {
    const { a, front, members } = await fleet(neverRetry);
    const reborn = await fake();
    // Versions are never compared across clusters: these run far ahead of the old ones.
    for (let version = 0; version < 30; version++)
      await spread(reborn, 'noise', { version: `${version}` });
    if (where === 'another address') members.set([member('a', a), member('b', reborn)]);
    else {
      front.target = reborn;
      front.hangUp();
    }
    await expect.poll(() => versionIn(reborn, 'app')).toBe('1');
  },
);

test('an orphaning deletion spares the children, although the garbage collector ends it first', async () => {
  const cleaning = gate();
  // Its first try waits, and the second meets an object that no longer says `orphan`.
  let tries = 0;
  const cleanup = (_object, ctx) =>
    tries++ > 0 ? undefined : (ctx.requeueAfter(1), cleaning.opened);
  const finalizer = { name: 'example.com/slow', cleanup };
  const { hub, a } = await fleet({ finalizer });
  const finalizers = async () => (await hub.client.get(ConfigMap, 'app'))?.metadata.finalizers;
  await hub.client.delete(ConfigMap, 'app', { propagationPolicy: 'Orphan' });
  await expect.poll(finalizers).not.toContain('orphan');
  cleaning.open();
  await expect.poll(finalizers).toBeUndefined();
  expect(await versionIn(a, 'app')).toBe('1');
});
