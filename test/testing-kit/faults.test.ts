import { isConflict, isForbidden, isUnreachable } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import {
  copier,
  fakeCluster,
  Note,
  note,
  operatorOf,
  spreader,
  started,
  summary,
  textIn,
} from './support.js';

async function setUp(source = copier, options = {}) {
  const cluster = await fakeCluster();
  const operator = await started(source, cluster, options);
  return { cluster, client: cluster.client, operator, faults: operator.faults };
}

test.each([
  ['fail', (faults, match) => faults.fail(match, { code: 403 }), isForbidden, false],
  ['conflict', (faults, match) => faults.conflict(match), isConflict, false],
  ['loseReply', (faults, match) => faults.loseReply(match), isUnreachable, true],
])('%s meets the chosen request alone', async (_, inject, isExpected, isApplied) => {
  const errors = new Map();
  const { client, operator, faults } = await setUp(
    operatorOf(async (_, ctx) => {
      for (const name of ['x', 'y', 'z'])
        await ctx.live
          .create(ConfigMap, { metadata: { name } })
          .catch((it) => errors.has(name) || errors.set(name, it));
      ctx.log.info('done');
    }),
  );
  const fault = inject(faults, { kind: ConfigMap, name: 'y' });
  await client.create(Note, note('a'));
  await operator.settled({ retry: false });
  expect([fault.hits, [...errors.keys()]]).toEqual([1, ['y']]);
  expect(errors.get('y')).toSatisfy(isExpected);
  const expected = isApplied ? ['x', 'y', 'z'] : ['x', 'z'];
  expect((await client.list(ConfigMap)).map(({ metadata }) => metadata.name)).toEqual(expected);
  expect(operator.writes.map(({ name }) => name)).toEqual(expected);
});

test('settled outlasts a fault that runs out, however late', async () => {
  const { cluster, client, operator, faults } = await setUp();
  const fault = faults.fail(({ verb }) => verb === 'apply', { times: 25 });
  await client.create(Note, note('a'));
  await operator.settled();
  expect([fault.hits, await textIn(cluster, 'a')]).toEqual([25, 'one']);
});

test('a fault can be set before the first list', async () => {
  const faults = (it) => it.fail({ verb: 'list', kind: Note }, { code: 403, times: Infinity });
  const { cluster, client, operator } = await setUp(copier, { faults });
  await client.create(Note, note('a'));
  await expect(operator.settled()).rejects.toThrow(/cannot list notes.*injected fault/);
  operator.faults.clear();
  await operator.settled();
  expect(await textIn(cluster, 'a')).toBe('one');
});

test('after a crash, no more of the run happens, not even its finally', async () => {
  const steps: string[] = [];
  const { client, operator, faults } = await setUp(
    operatorOf(async ({ status }, ctx) => {
      steps.push(`began with ${status?.sent}`);
      await ctx.status({ sent: true }).finally(() => steps.push('finally'));
    }),
  );
  faults.crashAfter({ subresource: 'status' });
  await client.create(Note, note('a'));
  await operator.settled();
  expect(steps).toEqual(['began with undefined', 'began with true', 'finally']);
  expect(summary(operator.writes)).toEqual(['patch Note a status']);
});

async function withTexts() {
  const texts: string[] = [];
  const rig = await setUp(operatorOf(({ spec }) => void texts.push(spec.text)));
  await rig.client.create(Note, note('a'));
  await rig.operator.settled();
  const edit = (text) => rig.client.patch(Note, 'a', { spec: { text } });
  const count = (verb) =>
    rig.operator.requests.filter((it) => it.verb === verb && it.kind === 'Note').length;
  return { ...rig, texts, edit, count };
}

test('a stalled watch leaves the cache stale until the fault is removed', async () => {
  const { operator, faults, texts, edit } = await withTexts();
  const stall = faults.stallWatches({ kind: Note });
  await edit('two');
  await expect.poll(() => stall.hits).toBe(1);
  await operator.settled();
  expect(texts).toEqual(['one']);
  stall.remove();
  await operator.settled();
  expect(texts).toEqual(['one', 'two']);
});

test('settled waits for a lagging watch', async () => {
  const { operator, faults, texts, edit } = await withTexts();
  faults.lagWatches({ kind: Note }, 200);
  const before = performance.now();
  await edit('two');
  await operator.settled();
  expect(texts).toEqual(['one', 'two']);
  expect(performance.now() - before).toBeGreaterThanOrEqual(200);
});

test('a dropped watch resumes after a check of the history, and misses nothing', async () => {
  const { operator, faults, texts, edit, count } = await withTexts();
  const stall = faults.stallWatches();
  await edit('two');
  await expect.poll(() => stall.hits).toBe(1);
  expect(faults.dropWatches({ kind: Note })).toBe(1);
  stall.remove();
  await operator.settled();
  expect([texts, count('list'), count('watch')]).toEqual([['one', 'two'], 2, 2]);
});

test('an expired watch is followed by a list', async () => {
  const { operator, faults, texts, edit, count } = await withTexts();
  faults.stallWatches();
  await edit('two');
  await edit('three');
  expect(faults.expireWatches()).toBe(2);
  await operator.settled();
  expect([texts, count('list')]).toEqual([['one', 'three'], 2]);
});

test('a disconnected member fails alone, and catches up when it is back', async () => {
  const [east, west] = [await fakeCluster(), await fakeCluster()];
  const { client, operator, faults } = await setUp(spreader, { members: { east, west } });
  const texts = async () => [await textIn(east, 'a'), await textIn(west, 'a')];
  await client.create(Note, note('a'));
  await operator.settled();
  const outage = faults.disconnect('west');
  await client.patch(Note, 'a', { spec: { text: 'two' } });
  await expect(operator.settled()).rejects.toThrow(/notes default\/a has failed.*cluster "west"/);
  expect(await texts()).toEqual(['two', 'one']);
  outage.remove();
  await operator.settled();
  expect(await texts()).toEqual(['two', 'two']);
});

test('a fault that could never match is refused', async () => {
  const { faults } = await setUp();
  expect(() => faults.fail({ kind: 'ConfigMap' as never })).toThrow('must be a descriptor');
  expect(() => faults.fail(ConfigMap as never)).toThrow('as in {kind: ConfigMap}');
  expect(() => faults.fail({ verb: 'PUT' as never })).toThrow('"PUT" is not one of get');
  expect(() => faults.fail({ nmae: 'a' } as never)).toThrow('"nmae" is not one of');
  expect(() => faults.fail({}, { times: 0 })).toThrow('1 or more');
  expect(() => faults.fail({}, { code: 200 })).toThrow('from 400 to 599');
  expect(() => faults.delay({}, NaN)).toThrow('milliseconds');
  expect(() => faults.conflict({ verb: 'get' })).toThrow('only writes');
});

test('a fault on a misspelt member is refused at once', async () => {
  const { faults } = await setUp(spreader, { members: { east: await fakeCluster() } });
  const message = '"eats", which the operator has never had; it has had "" (the hub), "east"';
  expect(() => faults.disconnect('eats')).toThrow(message);
  expect(() => faults.conflict({ cluster: 'eats' })).toThrow(message);
  expect(() => faults.stallWatches({ cluster: 'eats' })).toThrow(message);
});

test('a fault may come before a member that a provider finds, but the member must come', async () => {
  const { connection } = await fakeCluster();
  const clusters = { name: 'found', clusters: () => [{ name: 'east', connection }] };
  const stopAfterFaultOn = async (cluster) => {
    const faults = (it) => void it.fail({ cluster });
    return (await setUp({ ...spreader, clusters }, { faults })).operator.stop();
  };
  await stopAfterFaultOn('east');
  await expect(stopAfterFaultOn('eats')).rejects.toThrow('names the cluster "eats"');
});
