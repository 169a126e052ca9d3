// From the README and controllers.md.
import { once } from 'node:events';
import {
  defineController,
  defineResource,
  isNotInstalled,
  StillSyncingError,
  TerminalError,
  type BaseContext,
  type Context,
  type Key,
  type ObjectOf,
  type Trigger,
} from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Event, Namespace, Secret, ServiceAccount } from 'kubeloop/api/core/v1';
import { installCrds } from 'kubeloop/testing';
import { expect, test } from 'vitest';
import greeter, { ada, Greeting } from './greeter.js';
import { fakeCluster, namesOf, operatorOf, start } from './support.js';

const named = (name: string, labels?: Record<string, string>) => ({ metadata: { name, labels } });

test('whatever a run read or applied wakes it, found or not', async () => {
  const { client, operator } = await start(greeter);
  await client.create(Greeting, ada);
  await operator.settled();
  expect((await client.get(Greeting, 'ada'))?.status?.text).toBe('Hello, Ada');

  await client.create(ConfigMap, { ...named('settings'), data: { salutation: 'Welcome' } });
  await operator.settled();
  await client.delete(ConfigMap, 'ada');
  await operator.settled();
  expect((await client.get(Greeting, 'ada'))?.status?.text).toBe('Welcome, Ada');
  expect((await client.get(ConfigMap, 'ada'))?.data).toEqual({ text: 'Welcome, Ada' });
});

test('for takes labels, fields, namespaces, where and wakeOn, and gone hears of what left', async () => {
  const runs: string[] = [];
  const left: Key[] = [];
  const controller = defineController({
    name: 'picky',
    for: {
      kind: Greeting,
      namespaces: ['default'],
      labels: { on: 'yes' },
      fields: 'metadata.name!=by-field',
      where: ({ metadata }) => metadata.name !== 'by-where',
      wakeOn: ['generation', 'labels'],
      readOnly: true,
    },
    reconcile: (
      { metadata, spec }: ObjectOf<typeof Greeting>,
      _ctx: Context<ObjectOf<typeof Greeting>>,
    ) => runs.push(`${metadata.namespace}/${metadata.name} ${spec.name}`),
    gone: (key, _ctx: BaseContext) => left.push(key),
  });
  const { client, operator } = await start(operatorOf(controller));
  const labels = { on: 'yes' };
  for (const metadata of [
    { name: 'ada', labels },
    { name: 'by-field', labels },
    { name: 'by-where', labels },
    { name: 'by-label' },
    { name: 'by-namespace', namespace: 'kube-public', labels },
  ]) {
    await client.create(Greeting, { ...ada, metadata });
  }
  for (const patch of [
    {},
    { metadata: { annotations: { a: '1' } } },
    { spec: { name: 'Grace' } },
    { metadata: { labels: null } },
  ]) {
    await client.patch(Greeting, 'ada', patch);
    await operator.settled();
  }
  expect(runs).toEqual(['default/ada Ada', 'default/ada Grace']);
  expect(left).toMatchObject([{ cluster: '', namespace: 'default', name: 'ada' }]);
});

test('list selects and orders; transform and cache shape what is read', async () => {
  const cluster = await fakeCluster();
  const { client } = cluster;
  await client.create(ConfigMap, { ...named('b', { tier: 'web' }), data: { owner: 'ada' } });
  await client.create(ConfigMap, { ...named('a', { tier: 'db' }), data: { owner: 'ada' } });
  await client.create(ConfigMap, { metadata: { namespace: 'kube-public', name: '0' } });
  await client.create(Secret, { ...named('login'), stringData: { user: 'ada' } });
  await client.create(ServiceAccount, {
    ...named('robot'),
    automountServiceAccountToken: true,
    secrets: [{ name: 'login' }],
  });
  const seen: Record<string, unknown>[] = [];
  const controller = defineController({
    name: 'reader',
    for: Greeting,
    uses: [
      {
        kind: ConfigMap,
        cache: 'full',
        indexes: { owner: ({ data }) => (data?.owner ? [data.owner] : []) },
      },
      { kind: Secret, cache: 'metadata' },
      { kind: ServiceAccount, transform: ({ secrets }) => ({ secrets }) },
    ],
    async reconcile(greeting, ctx) {
      const account = await ctx.get(ServiceAccount, { namespace: 'default', name: 'robot' });
      seen.push({
        all: namesOf(await ctx.list(ConfigMap)),
        namespace: namesOf(await ctx.list(ConfigMap, { namespace: 'kube-public' })),
        labels: namesOf(await ctx.list(ConfigMap, { labels: 'tier in (web)' })),
        fields: namesOf(await ctx.list(ConfigMap, { fields: { 'data.owner': 'ada' } })),
        index: namesOf(await ctx.list(ConfigMap, { index: { owner: 'ada' } })),
        secret: (await ctx.get(Secret, 'login'))?.data,
        // @ts-expect-error a mistake on purpose, which the types have since learned to catch
        account: [account?.secrets, account?.automountServiceAccountToken],
        live: (await ctx.live.get(Namespace, 'default'))?.metadata.name,
        object: [Object.isFrozen(greeting.spec), greeting.metadata.managedFields],
      });
    },
  });
  const { operator } = await start(operatorOf(controller), { on: cluster });
  await client.create(Greeting, ada);
  await operator.settled();
  await client.patch(ServiceAccount, 'robot', { automountServiceAccountToken: false });
  await operator.settled();
  expect(seen).toEqual([
    {
      all: ['a', 'b', '0'],
      namespace: ['0'],
      labels: ['b'],
      fields: ['a', 'b'],
      index: ['a', 'b'],
      secret: { user: btoa('ada') },
      account: [[{ name: 'login' }], undefined],
      live: 'default',
      object: [true, undefined],
    },
  ]);
});

test('a call outside uses throws, as does a read that the cache cannot answer', async () => {
  const Absent = defineResource({
    group: 'other.example',
    version: 'v1',
    kind: 'Absent',
    plural: 'absents',
    scope: 'Namespaced',
    external: true,
  });
  let errors: unknown[] = [];
  const controller = defineController({
    name: 'limited',
    for: Greeting,
    uses: [{ kind: ConfigMap, readOnly: true, namespaces: ['default'] }, Absent],
    async reconcile(_greeting, ctx) {
      const results = await Promise.allSettled([
        // @ts-expect-error a mistake on purpose, which the types have since learned to catch
        ctx.get(Deployment, 'web'),
        ctx.create(ConfigMap, named('new')),
        ctx.get(ConfigMap, { namespace: 'kube-public', name: 'a' }),
        ctx.get(Absent, 'a'),
      ]);
      errors = results.map((it) => it.status === 'rejected' && it.reason);
    },
  });
  const { client, operator } = await start(operatorOf(controller));
  await client.create(Greeting, ada);
  await operator.settled({ retry: false });
  expect(errors.map((it) => it instanceof Error)).toEqual([true, true, true, true]);
  expect(errors.map(isNotInstalled)).toEqual([false, false, false, true]);
});

test('syncTimeout lets a run go on without a kind', async () => {
  let error: unknown;
  const controller = defineController({
    name: 'hasty',
    for: Greeting,
    uses: [{ kind: 'dynamic', syncTimeout: 20 }],
    reconcile: (_greeting, ctx) => ctx.list(ConfigMap).catch((it: unknown) => (error = it)),
  });
  const { client, operator } = await start(operatorOf(controller), { clock: 'real' });
  operator.faults.delay({ verb: 'list', kind: ConfigMap }, Infinity);
  await client.create(Greeting, ada);
  await expect.poll(() => error).toBeInstanceOf(StillSyncingError);
  expect((error as StillSyncingError).elapsed).toBeGreaterThan(0);
});

test('a throw is retried with backoff after onError, and a TerminalError is not', async () => {
  const controller = defineController({
    name: 'failing',
    for: Greeting,
    backoff: { first: 1000, max: 2000 },
    reconcile({ metadata }) {
      if (metadata.name === 'ada') throw new Error('try again');
      throw new Error('wrapped', { cause: new TerminalError('give up') });
    },
    onError: (error, _greeting, ctx) => ctx.status({ text: error.message }),
  });
  const { client, operator } = await start(operatorOf(controller));
  await client.create(Greeting, ada);
  await client.create(Greeting, { ...ada, ...named('bob') });
  await operator.settled({ retry: false });
  const counts = () =>
    Object.fromEntries(operator.failures.map((it) => [it.name, [it.count, it.terminal]]));
  await operator.advance(700);
  expect(counts()).toEqual({ ada: [1, false], bob: [1, true] });
  await operator.advance(300);
  expect(counts()).toEqual({ ada: [2, false], bob: [1, true] });
  await operator.advance(4000);
  expect(counts().ada?.[0]).toBeGreaterThanOrEqual(4);
  expect((await client.get(Greeting, 'ada'))?.status?.text).toBe('try again');
});

test('timeout aborts ctx.signal, and concurrency bounds the runs', async () => {
  let [active, most, aborted] = [0, 0, 0];
  const controller = defineController({
    name: 'slow',
    for: Greeting,
    timeout: 100,
    concurrency: 2,
    fairness: 'namespace',
    debounce: 1,
    async reconcile(_greeting, { signal }) {
      most = Math.max(most, ++active);
      signal.addEventListener('abort', () => active--);
      await once(signal, 'abort');
      aborted++;
    },
  });
  const cluster = await fakeCluster({ crds: [Greeting] });
  for (const name of 'abcd') await cluster.client.create(Greeting, { ...ada, ...named(name) });
  await start(operatorOf(controller), { on: cluster });
  await expect.poll(() => aborted).toBe(4);
  expect(most).toBe(2);
});

test('requeueAfter, resync, watches and triggers wake a key', async () => {
  let runs = 0;
  let source!: Parameters<Trigger>[0];
  const controller = defineController({
    name: 'woken',
    for: Greeting,
    resync: 3_600_000,
    watches: [
      { kind: ConfigMap, keys: ({ metadata: { namespace, name } }) => [{ namespace, name }] },
    ],
    triggers: [
      async (it) => {
        source = it;
        await once(it.signal, 'abort');
      },
    ],
    reconcile(_greeting, ctx) {
      if (++runs > 1) return;
      ctx.requeueAfter(9000);
      ctx.requeueAfter(5000);
    },
  });
  const { client, operator } = await start(operatorOf(controller));
  const counts: number[] = [];
  for (const step of [
    () => client.create(Greeting, ada),
    () => operator.advance(4999),
    () => operator.advance(1),
    () => operator.advance(3_600_000),
    () => client.create(ConfigMap, named('ada')),
    async () => source.wake({ namespace: 'default', name: 'ada' }),
    async () => source.wakeAll(),
  ]) {
    await step();
    await operator.settled();
    counts.push(runs);
  }
  expect(counts).toEqual([1, 1, 2, 3, 4, 5, 6]);
});

test('a dynamic controller finds a kind when it comes, and starts a controller for it', async () => {
  const seen: string[] = [];
  const counters = defineController({
    name: 'counters',
    for: { kind: ConfigMap, labels: { counts: 'true' } },
    uses: 'dynamic',
    async reconcile({ data }, ctx) {
      const kind = await ctx.kind({ group: 'example.com', kind: 'Greeting' });
      if (!kind) return;
      const revision = data?.revision ?? '1';
      const reconcile = ({ metadata }: ObjectOf<typeof kind>) =>
        seen.push(`${metadata.name} ${revision}`);
      ctx.start(defineController({ name: `log-${kind.plural}`, for: kind, revision, reconcile }));
    },
  });
  const { client, operator } = await start(operatorOf(counters));
  await client.create(ConfigMap, named('counter', { counts: 'true' }));
  await operator.settled();
  await installCrds(client, [Greeting]);
  await client.create(Greeting, ada);
  await expect.poll(() => seen).toEqual(['ada 1']);
  await client.patch(ConfigMap, 'counter', { data: { revision: '2' } });
  await expect.poll(() => seen).toEqual(['ada 1', 'ada 2']);
});

test('ctx records Events in both forms, and logs with the names of its object', async () => {
  const controller = defineController({
    name: 'talker',
    for: Greeting,
    reconcile(_greeting, ctx) {
      ctx.event('Warning', 'Loud', 'first');
      ctx.event({ reason: 'Quiet', message: 'second' });
      ctx.log.info({ keys: 2 }, 'audited');
    },
  });
  const { client, operator } = await start(operatorOf(controller));
  await client.create(Greeting, ada);
  await operator.settled();
  const events = (await client.list(Event)).map(
    (it) => `${it.involvedObject.name} ${it.type} ${it.reason} ${it.message}`,
  );
  expect(events.sort()).toEqual(['ada Normal Quiet second', 'ada Warning Loud first']);
  expect(operator.logs.find(({ msg }) => msg === 'audited')).toMatchObject({
    level: 'info',
    keys: 2,
    controller: 'talker',
    kind: 'Greeting',
    namespace: 'default',
    name: 'ada',
    reconcileID: expect.any(String),
  });
});
