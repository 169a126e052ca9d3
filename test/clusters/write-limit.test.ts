import fc from 'fast-check';
import { ConfigMap, ServiceAccount } from 'kubeloop/api/core/v1';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { WriteLimiter } from '../../src/cluster/write-limiter.js';
import { ofConfigMaps, running } from '../controller/rig.js';
import { fake } from './rig.js';

test('a member gets 32 writes of a kind at once, and they hold up no other kind or member', async () => {
  const [east, west] = [await fake(), await fake()];
  const names = Array.from({ length: 50 }, (_, at) => `copy-${at}`);
  const create = (member, kind, name) => member.live.create(kind, { metadata: { name } });
  const { write, operator } = await running(
    [
      ofConfigMaps({
        async reconcile({ metadata: { name } }, ctx) {
          const [inEast, inWest] = [ctx.cluster('east'), ctx.cluster('west')];
          if (name === 'many') await Promise.all(names.map((it) => create(inEast, ConfigMap, it)));
          else
            await Promise.all([
              create(inEast, ServiceAccount, name),
              create(inWest, ConfigMap, name),
            ]);
        },
      }),
    ],
    { members: { east, west } },
  );
  const match = { verb: 'create', cluster: 'east', kind: ConfigMap } as const;
  const hang = operator.faults.delay(match, Infinity, { times: Infinity });
  await write('many');
  await expect.poll(() => hang.hits).toBe(32);
  await write('other');
  await expect.poll(() => east.client.get(ServiceAccount, 'other')).toBeDefined();
  await expect.poll(() => west.client.get(ConfigMap, 'other')).toBeDefined();
  expect(hang.hits).toBe(32);
  hang.remove();
  await operator.settled();
  expect(await east.client.list(ConfigMap, { namespace: 'default' })).toHaveLength(50);
});

test('every write that is not cancelled is sent, in order, and no lane passes its limit', async () => {
  const writes = fc.array(
    fc.record({ lane: fc.nat(2), cancelled: fc.boolean(), fails: fc.boolean() }),
    {
      maxLength: 200,
      size: 'max',
    },
  );
  await fc.assert(
    fc.asyncProperty(writes, async (planned) => {
      const limiter = new WriteLimiter();
      const [active, sent] = [[0, 0, 0], [[], [], []] as number[][]];
      let peak = 0;
      const results = planned.map(({ lane, cancelled, fails }, at) => {
        const cancel = new AbortController();
        const result = limiter.inTurn(String(lane), cancel.signal, async () => {
          sent[lane]!.push(at);
          peak = Math.max(peak, ++active[lane]!);
          await setImmediate();
          active[lane]!--;
          if (fails) throw new Error('refused');
        });
        if (cancelled) cancel.abort();
        return result;
      });
      await Promise.allSettled(results);
      expect(peak).toBeLessThanOrEqual(32);
      for (const lane of sent) expect(lane).toEqual(lane.toSorted((a, b) => a - b));
      const all = new Set(sent.flat());
      expect(planned.filter(({ cancelled }, at) => !cancelled && !all.has(at))).toEqual([]);
    }),
    { numRuns: 30 },
  );
});

test('with many busy lanes, each keeps two writes under way', async () => {
  const limiter = new WriteLimiter();
  const { signal } = new AbortController();
  const hold = (lane) => void limiter.inTurn(lane, signal, () => new Promise(() => {}));
  for (let lane = 0; lane < 100; lane++) hold(String(lane));
  let started = 0;
  for (let n = 0; n < 5; n++)
    void limiter.inTurn('last', signal, () => new Promise(() => started++));
  expect(started).toBe(2);
});

test("one writer's backlog does not all go before another's write", async () => {
  const limiter = new WriteLimiter();
  const { signal } = new AbortController();
  const sent: string[] = [];
  const writers = { busy: {}, other: {} };
  const write = (name) =>
    limiter.inTurn('lane', signal, async () => sent.push(name), writers[name]);
  await Promise.all([...Array.from({ length: 100 }, () => write('busy')), write('other')]);
  expect(sent.indexOf('other')).toBe(33);
});
