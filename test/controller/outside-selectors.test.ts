import { Secret } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import { ofConfigMaps, running } from './rig.js';

const ours = { 'managed-by': 'op' };
const uses = [{ kind: Secret, labels: ours }];
const secret = (name, text, labels = {}) => ({ metadata: { name, labels }, stringData: { text } });

async function reader() {
  const seen: Record<string, string | undefined> = {};
  const rig = await running([
    ofConfigMaps({
      uses,
      async reconcile({ metadata: { name } }, ctx) {
        const found = await ctx.get(Secret, name);
        seen[name] = found && atob(found.data.text);
      },
    }),
  ]);
  return { seen, ...rig };
}

test('an object outside the labels of its entry wakes its reader as it comes, changes and goes', async () => {
  const { seen, client, operator, put } = await reader();
  await put('a');
  for (const text of ['made', 'edited', undefined]) {
    await (text ? client.apply(Secret, secret('a', text)) : client.delete(Secret, 'a'));
    await operator.settled();
    expect(seen).toEqual({ a: text });
  }
});

test('so does each of more objects than get a watch of their own', async () => {
  const { seen, client, operator, write } = await reader();
  const names = Array.from({ length: 40 }, (_, n) => `n${n}`);
  for (const name of names) await write(name);
  await operator.settled();
  for (const name of names) await client.apply(Secret, secret(name, name));
  await operator.settled();
  expect(seen).toEqual(Object.fromEntries(names.map((name) => [name, name])));
  expect(operator.logs.filter((it) => it.msg === 'watching' && it.kind === 'Secret')).toHaveLength(
    33,
  );
});

test('a run that creates the missing object within the labels needs no further watch', async () => {
  const { operator, put } = await running([
    ofConfigMaps({
      uses,
      async reconcile({ metadata: { name } }, ctx) {
        if (!(await ctx.get(Secret, name))) await ctx.create(Secret, secret(name, '', ours));
      },
    }),
  ]);
  await put('a');
  expect(operator.logs.filter((it) => it.msg === 'watching' && it.kind === 'Secret')).toHaveLength(
    1,
  );
});

test('a reader that edits such an object at every run does not keep waking itself', async () => {
  let runs = 0;
  const { client, put } = await running([
    ofConfigMaps({
      uses,
      async reconcile(_it, ctx) {
        const found = await ctx.get(Secret, 'a');
        await ctx.patch(Secret, found, { metadata: { annotations: { run: String(++runs) } } });
      },
    }),
  ]);
  await client.create(Secret, secret('a', ''));
  await put('a');
  expect(runs).toBe(2);
});

test('an object that the reader itself takes out of the labels goes on waking it', async () => {
  let seen;
  const { client, operator, put } = await running([
    ofConfigMaps({
      uses,
      async reconcile(_it, ctx) {
        seen = await ctx.get(Secret, 'a');
        if (seen?.metadata.labels) await ctx.patch(Secret, seen, { metadata: { labels: null } });
      },
    }),
  ]);
  await client.create(Secret, secret('a', '', ours));
  await put('a');
  await client.delete(Secret, 'a');
  await operator.settled();
  expect(seen).toBeUndefined();
});

test('wakeOn holds for such an object', async () => {
  let runs = 0;
  const wakeOn = (before, after) => before.data.text !== after.data.text;
  const { client, operator, put } = await running([
    ofConfigMaps({
      uses: [{ ...uses[0], wakeOn }],
      reconcile: (_it, ctx) => (runs++, ctx.get(Secret, 'a')),
    }),
  ]);
  await client.create(Secret, secret('a', 'one'));
  await put('a');
  for (const stringData of [{ other: 'x' }, { text: 'two' }]) {
    await client.patch(Secret, 'a', { stringData });
    await operator.settled();
  }
  expect(runs).toBe(2);
});
