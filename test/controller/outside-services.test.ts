import { defineController, defineResource, TemporaryError } from 'kubeloop';
import { ConfigMap, Event, Secret } from 'kubeloop/api/core/v1';
import { computeStatus, findCondition } from 'kubeloop/status';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { ofConfigMaps, running } from './rig.js';

const hour = 3_600_000;

describe('TemporaryError', () => {
  test.each([
    [1500, 1500],
    ['120', 120_000],
    [' 0.5 ', 500],
    ...[0, -1, NaN, Infinity, null, undefined, '', '0', '-5', 'soon 2099'].map((it) => [
      it,
      undefined,
    ]),
    ['Sun, 06 Nov 1994 08:49:37 GMT', undefined],
  ])('retryAfter %j is %j', (retryAfter, ms) => {
    expect(new TemporaryError('busy', { retryAfter }).retryAfter).toBe(ms);
  });

  test.each(['Fri, 06 Nov 2099 08:49:37 GMT', 'Fri Nov  6 08:49:37 2099'])(
    'reads the date %s',
    (retryAfter) => {
      const at = Date.now() + new TemporaryError('busy', { retryAfter }).retryAfter!;
      expect(Math.abs(at - Date.UTC(2099, 10, 6, 8, 49, 37))).toBeLessThan(5000);
    },
  );

  async function failingWith(error) {
    let runs = 0;
    const reconcile = () => {
      runs++;
      throw error;
    };
    const { operator, put } = await running([ofConfigMaps({ reconcile })]);
    await put('a');
    return { operator, runs: () => runs };
  }

  test.each([
    ['a Unix time', new TemporaryError('busy', { retryAfter: '1798600000' }), 24 * hour],
    [
      "text in another library's error",
      Object.assign(new Error('busy'), { name: 'TemporaryError', retryAfter: '3600' }),
      hour,
    ],
  ])('is retried in time after %s', async (_, error, delay) => {
    const { operator, runs } = await failingWith(error);
    await operator.advance(delay - 1);
    expect(runs()).toBe(1);
    await operator.advance(1);
    expect(runs()).toBe(2);
  });

  test('does not spin on a tiny delay', async () => {
    const { operator, runs } = await failingWith(new TemporaryError('busy', { retryAfter: 5 }));
    await operator.advance(3000);
    expect(runs()).toBeGreaterThan(4);
    expect(runs()).toBeLessThan(12);
  });

  test('is a failure that no timer retries early, also as a cause that quotes a Secret', async () => {
    let runs = 0;
    const { client, operator, put } = await running([
      ofConfigMaps({
        uses: [Secret],
        resync: 1000,
        async reconcile(_, ctx) {
          runs++;
          ctx.requeueAfter(10);
          await ctx.get(Secret, 'token');
          const cause = new TemporaryError('busy for s3cr3t-t0ken', { retryAfter: hour });
          throw new Error('no bucket', { cause });
        },
      }),
    ]);
    await client.create(Secret, { metadata: { name: 'token' }, stringData: { a: 's3cr3t-t0ken' } });
    await operator.settled();
    await put('a');
    await operator.advance(hour - 1);
    expect(operator.failures).toMatchObject([{ name: 'a', count: 1, terminal: false }]);
    await operator.advance(1);
    expect(runs).toBe(2);
    await put('a', { changed: 'yes' });
    expect(runs).toBe(3);
  });
});

describe('rateLimit', () => {
  async function paced(rateLimit, options = {}) {
    const ran: string[] = [];
    const reconcile = ({ metadata }) => void ran.push(metadata.name);
    const rig = await running([ofConfigMaps({ rateLimit, reconcile })], options);
    for (const name of 'abcdef') await rig.put(name);
    return { ...rig, ran };
  }

  test('lets a burst start, and the rest at its pace, each key once', async () => {
    const { operator, put, ran } = await paced({ qps: 0.5, burst: 2 });
    await put('c', { changed: 'while it waits' });
    expect(ran.join('')).toBe('ab');
    await operator.advance(1999);
    expect(ran.join('')).toBe('ab');
    await operator.advance(2001);
    expect(ran.join('')).toBe('abcd');
    await operator.advance(hour);
    expect(ran.join('')).toBe('abcdef');
    for (const name of 'ghi') await put(name);
    expect(ran.join('')).toBe('abcdefgh');
  });

  test('is skipped by settled(), and holds again afterwards', async () => {
    const { operator, put, ran } = await paced({ qps: 0.001, burst: 1 });
    await operator.settled();
    await put('g');
    expect(ran.join('')).toBe('abcdef');
  });

  test('passes by itself on the real clock', async () => {
    const { ran } = await paced({ qps: 50, burst: 1 }, { clock: 'real' });
    await expect.poll(() => ran.join('')).toBe('abcdef');
  });

  test.each([5, { qps: 1 }, { qps: 0, burst: 1 }])('refuses %j', (rateLimit) => {
    expect(() => ofConfigMaps({ rateLimit, reconcile() {} })).toThrow(
      'rateLimit must be {qps, burst}',
    );
  });
});

describe('pausable', () => {
  const Note = defineResource({
    group: 'example.com',
    version: 'v1',
    kind: 'Note',
    plural: 'notes',
    scope: 'Namespaced',
    spec: z.object({ text: z.string() }),
  });

  async function withNote(pausable) {
    const cleaned: string[] = [];
    const { client, operator } = await running([
      defineController({
        name: 'notes',
        for: { kind: Note, wakeOn: 'generation' },
        uses: [ConfigMap],
        pausable,
        prune: true,
        conditions: 'standard',
        finalizer: { name: 'example.com/note', cleanup: ({ spec }) => cleaned.push(spec.text) },
        reconcile: ({ spec }, ctx) => ctx.apply(ConfigMap, { metadata: { name: 'a' }, data: spec }),
      }),
    ]);
    const patch = (change) => client.patch(Note, 'a', change).then(() => operator.settled());
    await client.create(Note, { metadata: { name: 'a' }, spec: { text: 'one' } });
    await operator.settled();
    return {
      client,
      operator,
      cleaned,
      patch,
      pause: (value) => patch({ metadata: { annotations: { 'kubeloop.dev/paused': value } } }),
      text: async () => (await client.get(ConfigMap, 'a'))?.data?.text,
      ready: async () => findCondition(await client.get(Note, 'a'), 'Ready'),
    };
  }

  test('stops runs and pruning, visibly, until the annotation is false', async () => {
    const { client, operator, patch, pause, text, ready } = await withNote(true);
    await pause('ture');
    expect(await ready()).toMatchObject({ status: 'Unknown', reason: 'Paused' });
    expect(await client.list(Event)).toMatchObject([{ reason: 'Paused' }]);
    await patch({ spec: { text: 'two' } });
    expect(computeStatus((await client.get(Note, 'a'))!).status).toBe('InProgress');
    operator.takeWrites();
    await operator.restart();
    await operator.settled();
    expect([await text(), operator.takeWrites()]).toEqual(['one', []]);
    await pause('false');
    expect([await text(), (await ready())?.status]).toEqual(['two', 'True']);
  });

  test('holds a deletion', async () => {
    const { client, operator, cleaned, pause, ready } = await withNote(true);
    await pause('true');
    await client.delete(Note, 'a');
    await operator.settled();
    expect([cleaned, (await ready())?.message]).toEqual([
      [],
      expect.stringContaining('Deletion waits'),
    ]);
    await pause(null);
    expect([cleaned, await client.get(Note, 'a')]).toEqual([['one'], undefined]);
  });

  test('is off by default', async () => {
    const { patch, pause, text } = await withNote(undefined);
    await pause('true');
    await patch({ spec: { text: 'two' } });
    expect(await text()).toBe('two');
  });
});

test('ctx.now() follows advance, across a restart', async () => {
  const times: number[] = [];
  const reconcile = (_, ctx) => {
    times.push(ctx.now().getTime());
    ctx.requeueAfter(hour);
  };
  const { operator, put } = await running([ofConfigMaps({ reconcile })]);
  const start = Date.now();
  await put('a');
  await operator.advance(2 * hour);
  await operator.restart();
  await operator.settled();
  expect(times.map((it) => Math.floor((it - start) / hour))).toEqual([0, 1, 2, 2]);
});
