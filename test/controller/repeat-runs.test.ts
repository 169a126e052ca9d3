import { ServiceAccount } from 'kubeloop/api/core/v1';
import { describe, expect, test } from 'vitest';
import { ofConfigMaps, running } from './rig.js';

const labels = { member: 'yes' };
const another = { metadata: { generateName: 'member-', labels } };

describe('a run that has listed', () => {
  /** Resolves to the length of the list in each run. */
  async function lengths(act, existing = 0) {
    const seen: number[] = [];
    const { client, put } = await running([
      ofConfigMaps({
        uses: [ServiceAccount],
        async reconcile(_it, ctx) {
          const members = await ctx.list(ServiceAccount, { labels });
          seen.push(members.length);
          await act(ctx, members);
        },
      }),
    ]);
    for (let n = 0; n < existing; n++) await client.create(ServiceAccount, another);
    await put('a');
    return seen;
  }

  test('runs once more after it adds to the list, and no more if it adds again', async () => {
    expect(await lengths((ctx) => ctx.create(ServiceAccount, another))).toEqual([0, 1]);
  });

  test.each(
    Object.entries({
      deletes: (ctx, [first]) => ctx.delete(ServiceAccount, first),
      relabels: (ctx, [first]) =>
        ctx.patch(ServiceAccount, first, { metadata: { labels: { member: 'no' } } }),
    }),
  )('runs once more after it %s a member', async (_how, act) => {
    expect(await lengths(act, 3)).toEqual([3, 2]);
  });

  test.each(
    Object.entries({
      'creates something else': (ctx) =>
        ctx.create(ServiceAccount, { metadata: { name: 'other' } }),
      'edits a member': (ctx, [first]) =>
        ctx.patch(ServiceAccount, first, { metadata: { annotations: { seen: 'yes' } } }),
    }),
  )('does not run again after it %s', async (_how, act) => {
    expect(await lengths(act, 1)).toEqual([1]);
  });
});

test('a run that lists only after its write does not run again', async () => {
  const seen: number[] = [];
  const { put } = await running([
    ofConfigMaps({
      uses: [ServiceAccount],
      async reconcile(_it, ctx) {
        await ctx.create(ServiceAccount, another);
        seen.push((await ctx.list(ServiceAccount, { labels })).length);
      },
    }),
  ]);
  await put('a', { edit: '1' });
  await put('a', { edit: '2' });
  expect(seen).toEqual([1, 2]);
});

test.each([
  [{ requeueAfter: 30_000 }, 4],
  [{ RequeueAfter: 60_000 }, 2],
  [{ requeue: true }, 101],
  [{ requeueAfter: 0 }, 1],
  ['anything else', 1],
])('returning %j gives %i runs in 100 s', async (result, count) => {
  let runs = 0;
  const { operator, put } = await running([ofConfigMaps({ reconcile: () => (runs++, result) })]);
  await put('a');
  await operator.advance(100_000);
  expect(runs).toBe(count);
});

test('a returned requeueAfter that is no number fails the run', async () => {
  const { operator, put } = await running([
    ofConfigMaps({ reconcile: () => ({ requeueAfter: '30s' }) }),
  ]);
  await put('a');
  expect(operator.logs.find(({ level }) => level === 'error').error).toMatch(
    /milliseconds, not 30s/,
  );
});
