import { ConfigMap, ServiceAccount } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import { gate } from '../support/operators.js';
import { ofConfigMaps, running } from './rig.js';

const woken = (ctx) => new Promise((resolve) => ctx.onWake(resolve));

test('a run hears of an edit of its object, and of anything that it read', async () => {
  const steps: string[] = [];
  const { client, write, operator } = await running([
    ofConfigMaps({
      uses: [ServiceAccount],
      async reconcile({ data }, ctx) {
        const account = await ctx.get(ServiceAccount, 'awaited');
        steps.push(`version ${data.version}${account ? ' with account' : ''}`);
        if (!account) await woken(ctx);
      },
    }),
  ]);
  await write('a', { version: '1' });
  await expect.poll(() => steps.length).toBe(1);
  await write('a', { version: '2' });
  await expect.poll(() => steps.length).toBe(2);
  await client.create(ServiceAccount, { metadata: { name: 'awaited' } });
  await operator.settled();
  expect(steps).toEqual(['version 1', 'version 2', 'version 2 with account']);
});

test('a listener that is added after the wake-up is still called', async () => {
  const [started, edited] = [gate(), gate()];
  const heard: string[] = [];
  const { write, operator } = await running([
    ofConfigMaps({
      async reconcile({ data }, ctx) {
        if (data) return;
        started.open();
        await edited.passed;
        await woken(ctx);
        heard.push('woken');
      },
    }),
    ofConfigMaps({ name: 'witness', reconcile: ({ data }) => data && edited.open() }),
  ]);
  await write('a');
  await started.passed;
  await write('a', { edited: 'yes' });
  await operator.settled();
  expect(heard).toEqual(['woken']);
});

test('neither its own write nor a later change reaches a listener', async () => {
  let calls = 0;
  const { put } = await running([
    ofConfigMaps({
      uses: [ServiceAccount],
      async reconcile({ metadata: { name } }, ctx) {
        ctx.onWake(() => calls++);
        await ctx.apply(ServiceAccount, { metadata: { name } });
        await ctx.patch(ConfigMap, name, { metadata: { labels: { seen: 'yes' } } });
      },
    }),
  ]);
  await put('a');
  await put('a', { edited: 'yes' });
  expect(calls).toBe(0);
});

test('a listener may use ctx, a removed one is not called, and a throw fails the run', async () => {
  const started = gate();
  const heard: unknown[] = [];
  const errors: string[] = [];
  const { write, operator } = await running([
    ofConfigMaps({
      async reconcile({ data }, ctx) {
        if (data) return;
        ctx.onWake(() => heard.push('removed'))();
        ctx.onWake(async () => {
          heard.push((await ctx.get(ConfigMap, 'a')).data);
          throw new Error('from the listener');
        });
        started.open();
        await woken(ctx);
      },
      onError: ({ message }) => errors.push(message),
    }),
  ]);
  await write('a');
  await started.passed;
  await write('a', { edited: 'yes' });
  await operator.settled();
  expect([heard, errors]).toEqual([[{ edited: 'yes' }], ['from the listener']]);
});

test('a loop that waits for wake-ups goes round once for each', async () => {
  const seen: string[] = [];
  const { write, operator } = await running([
    ofConfigMaps({
      async reconcile({ data }, ctx) {
        while (data.version === '1' && seen.at(-1) !== '3' && seen.length < 10) {
          const { version } = (await ctx.get(ConfigMap, 'a')).data;
          if (seen.push(version) < 3) await woken(ctx);
        }
      },
    }),
  ]);
  for (const version of ['1', '2', '3']) {
    await write('a', { version });
    await expect.poll(() => seen.at(-1)).toBe(version);
  }
  await operator.settled();
  expect(seen).toEqual(['1', '2', '3']);
});
