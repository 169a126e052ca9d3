import { defineController, defineState } from 'kubeloop';
import { ConfigMap, ServiceAccount } from 'kubeloop/api/core/v1';
import { startFakeCluster, startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { gate } from '../support/operators.js';
import { ofConfigMaps, running } from './rig.js';

const counter = (scope) => defineState(scope, () => ({ runs: 0 }));

test('object state lasts between runs and into gone, and then starts afresh', async () => {
  const state = counter('object');
  const seen: string[] = [];
  const count = (what, ctx) => void seen.push(`${what} ${++ctx.state(state).runs}`);
  const { put, remove } = await running([
    ofConfigMaps({
      reconcile: ({ metadata }, ctx) => count(metadata.name, ctx),
      gone: ({ name }, ctx) => count(`gone ${name}`, ctx),
    }),
  ]);
  await put('a');
  await put('b');
  await put('a', { edited: 'yes' });
  await remove('a');
  await put('a');
  expect(seen).toEqual(['a 1', 'b 1', 'a 2', 'gone a 3', 'a 1']);
});

test('object state outlasts a failed run, its onError, and a gone that has work left', async () => {
  const state = counter('object');
  const seen: number[] = [];
  const { put, remove, operator } = await running([
    ofConfigMaps({
      reconcile(_, ctx) {
        if (++ctx.state(state).runs === 1) throw new Error('first try');
      },
      onError: (_error, _object, ctx) => ctx.state(state).runs++,
      gone(_, ctx) {
        seen.push(++ctx.state(state).runs);
        if (seen.length === 1) throw new Error('first try');
        if (seen.length === 2) ctx.requeueAfter(1000);
      },
    }),
  ]);
  await put('a');
  await remove('a');
  await operator.advance(5000);
  expect(seen).toEqual([3, 4, 5]);
});

test('an object that is replaced between two runs does not inherit state', async () => {
  const state = counter('object');
  const seen: number[] = [];
  const { open, passed } = gate();
  const { client, write, operator } = await running([
    ofConfigMaps({
      async reconcile(_, ctx) {
        seen.push(++ctx.state(state).runs);
        await passed;
      },
    }),
    ofConfigMaps({ name: 'witness', reconcile: ({ data }) => data?.second && open() }),
  ]);
  await write('a');
  await expect.poll(() => seen).toEqual([1]);
  await client.delete(ConfigMap, 'a');
  await write('a', { second: 'yes' });
  await operator.settled();
  expect(seen).toEqual([1, 1]);
});

test('controllers share operator state alone, and two runtimes share none', async () => {
  const [own, shared] = [counter('controller'), counter('operator')];
  const seen: number[][] = [];
  const reconcile = (_, ctx) => seen.push([++ctx.state(own).runs, ++ctx.state(shared).runs]);
  const controllers = ['one', 'two'].map((name) => ofConfigMaps({ name, reconcile }));
  const [first, second] = [await running(controllers), await running(controllers)];
  await first.put('a');
  await first.put('b');
  expect(seen.splice(0).join(' ')).toBe('1,1 1,2 2,3 2,4');
  await second.put('a');
  expect(seen.splice(0).join(' ')).toBe('1,1 1,2');
  await second.operator.restart();
  await second.operator.settled();
  expect(seen.join(' ')).toBe('1,1 1,2');
});

test('a started controller gets new controller state at each restart', async () => {
  const [own, shared] = [counter('controller'), counter('operator')];
  const seen: number[][] = [];
  const worker = (revision) =>
    defineController({
      name: 'worker',
      revision,
      for: { kind: ServiceAccount, fields: { 'metadata.name': 'one' } },
      reconcile: (_, ctx) => seen.push([++ctx.state(own).runs, ++ctx.state(shared).runs]),
    });
  const { client, put } = await running([
    ofConfigMaps({ reconcile: ({ data }, ctx) => ctx.start(worker(data.revision)) }),
  ]);
  await client.create(ServiceAccount, { metadata: { name: 'one' } });
  await put('settings', { revision: '1' });
  await put('settings', { revision: '2' });
  expect(seen.join(' ')).toBe('1,1 1,2');
});

test('onDrop gets each value once, after gone or at the stop, and its throw harms nothing', async () => {
  const dropped: string[] = [];
  const onDrop = ({ name }) => {
    dropped.push(name);
    throw new Error('careless');
  };
  const [object, controller, whole] = (['object', 'controller', 'operator'] as const).map((scope) =>
    defineState(scope, () => ({ name: scope as string }), onDrop),
  );
  const { put, remove, operator } = await running([
    ofConfigMaps({
      reconcile({ metadata }, ctx) {
        ctx.state(object).name = metadata.name;
        ctx.state(controller);
        ctx.state(whole);
      },
      gone: ({ name }) => dropped.push(`gone ${name}`),
    }),
  ]);
  await put('a');
  await put('b');
  await remove('a');
  expect([dropped, operator.failures]).toEqual([['gone a', 'a'], []]);
  await operator.stop();
  expect(dropped).toEqual(['gone a', 'a', 'b', 'controller', 'operator']);
  expect(operator.logs.filter(({ error }) => error === 'careless')).toHaveLength(4);
});

test('onDrop gets the values of a cluster that leaves', async () => {
  const dropped: string[] = [];
  const state = defineState(
    'object',
    () => ({ cluster: '' }),
    ({ cluster }) => dropped.push(cluster),
  );
  const [hub, east] = [await startFakeCluster(), await startFakeCluster()];
  for (const { stop } of [hub, east]) onTestFinished(stop);
  await hub.client.create(ConfigMap, { metadata: { name: 'east' } });
  await east.client.create(ConfigMap, { metadata: { name: 'a' } });
  let runs = 0;
  const controller = ofConfigMaps({
    for: { kind: ConfigMap, namespaces: ['default'], clusters: 'members' },
    reconcile(_, ctx) {
      ctx.state(state).cluster = ctx.clusterName;
      runs++;
    },
  });
  const clusters = {
    name: 'listed',
    uses: [ConfigMap],
    clusters: async (ctx) =>
      (await ctx.get(ConfigMap, { namespace: 'default', name: 'east' }))
        ? [{ name: 'east', connection: east.connection }]
        : [],
  };
  const operator = await startOperator({ name: 'op', controllers: [controller], clusters }, hub);
  onTestFinished(operator.stop);
  await expect.poll(() => runs).toBe(1);
  expect(dropped).toEqual([]);
  await hub.client.delete(ConfigMap, 'east');
  await expect.poll(() => dropped).toEqual(['east']);
});

test('a value is made once, even an undefined one', async () => {
  let made = 0;
  const state = defineState('controller', () => {
    made++;
  });
  const { put } = await running([ofConfigMaps({ reconcile: (_, ctx) => ctx.state(state) })]);
  await put('a');
  await put('b');
  expect(made).toBe(1);
});

test('mistakes are named', async () => {
  expect(() => defineState('cluster' as never, () => 0)).toThrow('"object", "controller" or');
  expect(() => defineState('object', new Set() as never)).toThrow('a function');
  const { put, operator } = await running([
    ofConfigMaps({ reconcile: (_, ctx) => ctx.state('x') }),
  ]);
  await put('a');
  expect(operator.failures).toMatchObject([{ error: 'ctx.state takes the result of defineState' }]);
});

test('an onDrop that rejects is logged, and state is refused after its run', async () => {
  const state = defineState(
    'object',
    () => 0,
    () => Promise.reject(new Error('cannot close')),
  );
  let late;
  const { put, remove, operator } = await running([
    ofConfigMaps({ reconcile: (_, ctx) => (late = ctx).state(state) }),
  ]);
  await put('a');
  await remove('a');
  expect(operator.logs.filter(({ level }) => level === 'error')).toMatchObject([
    { error: 'cannot close' },
  ]);
  expect(() => late.state(state)).toThrow('after its run ended');
});
