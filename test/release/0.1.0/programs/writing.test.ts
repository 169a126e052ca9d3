// From writing.md.
import {
  defineController,
  defineResource,
  isConflict,
  type Context,
  type Controller,
  type ObjectOf,
} from 'kubeloop';
import { ConfigMap, Secret } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { namesOf, operatorOf, start } from './support.js';

const Site = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'Site',
  plural: 'sites',
  scope: 'Namespaced',
  spec: z.object({ step: z.int() }),
  status: z.object({
    pages: z.int(),
    error: z.string(),
    conditions: z.array(
      z.object({ type: z.string(), status: z.string(), reason: z.string().optional() }),
    ),
  }),
});
type Site = ObjectOf<typeof Site>;

const named = (name: string, data?: Record<string, string>) => ({ metadata: { name }, data });

/** Gives `step(work)`, which has the Site `blog` reconciled by that function. */
async function startSite(options: Partial<Omit<Controller<Site>, 'uses' | 'watches'>> = {}) {
  let work: (ctx: Context<Site>) => unknown = () => {};
  const controller = defineController({
    name: 'site',
    for: Site,
    uses: [ConfigMap, Secret],
    reconcile: (_site, ctx) => work(ctx),
    ...options,
  });
  const { client, operator } = await start(operatorOf(controller));
  let count = 0;
  async function step(next: typeof work) {
    work = next;
    await client.apply(Site, { metadata: { name: 'blog' }, spec: { step: ++count } });
    await operator.settled({ retry: false });
  }
  const dataOf = async (name: string) => (await client.get(ConfigMap, name))?.data;
  return { client, operator, step, dataOf };
}

test('apply owns its child, drops what is no longer sent, and is silent otherwise', async () => {
  const { client, operator, step, dataOf } = await startSite();
  await step((ctx) => ctx.apply(ConfigMap, named('page', { a: '1', b: '2' })));
  await step(async (ctx) => {
    await ctx.apply(ConfigMap, named('page', { a: '1' }));
    await ctx.apply(Secret, { metadata: { name: 'login' }, stringData: { user: 'ada' } });
  });
  expect(await dataOf('page')).toEqual({ a: '1' });
  expect((await client.get(Secret, 'login'))?.data).toEqual({ user: btoa('ada') });
  expect((await client.get(ConfigMap, 'page'))?.metadata).toMatchObject({
    ownerReferences: [{ kind: 'Site', name: 'blog', controller: true }],
    managedFields: [{ manager: 'app/site', operation: 'Apply' }],
  });
  operator.takeWrites();
  await operator.restart();
  await operator.settled();
  expect(operator.takeWrites()).toEqual([]);
});

test("apply refuses another's object, unless told to adopt it; takeOver inherits its fields", async () => {
  const { client, operator, step, dataOf } = await startSite({ fieldManager: 'mine' });
  await client.create(ConfigMap, named('page', { old: '1' }), { fieldManager: 'manager' });
  const page = named('page', { a: '1' });
  await step((ctx) => ctx.apply(ConfigMap, page));
  expect(operator.failures).toHaveLength(1);
  await step((ctx) => ctx.apply(ConfigMap, page, { adopt: true }));
  expect(await dataOf('page')).toEqual({ old: '1', a: '1' });
  await step((ctx) => ctx.apply(ConfigMap, page, { takeOver: ['manager'] }));
  expect(await client.get(ConfigMap, 'page')).toMatchObject({
    metadata: { managedFields: [{ manager: 'mine' }] },
  });
  expect(await dataOf('page')).toEqual({ a: '1' });
});

test('apply takes owner, force and initial', async () => {
  const { client, step, dataOf } = await startSite();
  await client.create(ConfigMap, named('shared', { theirs: '1' }), { fieldManager: 'other' });
  let refusal: unknown;
  await step(async (ctx) => {
    const options = { owner: false, force: false };
    refusal = await ctx
      .apply(ConfigMap, named('shared', { theirs: '2' }), options)
      .catch((it: unknown) => it);
  });
  expect(isConflict(refusal)).toBe(true);

  const work = (b: string) => async (ctx: Context<Site>) => {
    await ctx.apply(ConfigMap, named('shared', { ours: '1' }), { owner: false });
    await ctx.apply(ConfigMap, named('page', { a: 'first', b }), { initial: ['/data/a'] });
  };
  await step(work('1'));
  await client.patch(ConfigMap, 'page', { data: { a: 'edited' } });
  await step(work('2'));
  expect(await dataOf('page')).toEqual({ a: 'edited', b: '2' });
  expect(await dataOf('shared')).toEqual({ theirs: '1', ours: '1' });
  expect((await client.get(ConfigMap, 'shared'))?.metadata.ownerReferences).toBeUndefined();
});

test('create, update, patch and delete are read back in the same run', async () => {
  const { client, step } = await startSite();
  const seen: unknown[] = [];
  await step(async (ctx) => {
    const read = async () => seen.push((await ctx.get(ConfigMap, 'a'))?.data);
    if (seen.length > 0) return;
    const created = await ctx.create(ConfigMap, named('a', { n: '1' }));
    seen.push(created.metadata.ownerReferences?.length);
    await read();
    await ctx.update(ConfigMap, { ...created, data: { n: '2' } });
    await read();
    await ctx.patch(ConfigMap, 'a', { data: { n: '3' } });
    await read();
    seen.push(await ctx.delete(ConfigMap, 'a'));
    await read();
    await ctx.create(ConfigMap, named('free'), { owner: false });
  });
  expect(seen).toEqual([1, { n: '1' }, { n: '2' }, { n: '3' }, true, undefined]);
  expect((await client.get(ConfigMap, 'free'))?.metadata).not.toHaveProperty('ownerReferences');
});

test('status replaces given fields, removes nulls, and merges conditions by type', async () => {
  const { client, step } = await startSite();
  const status = async () => (await client.get(Site, 'blog'))?.status;
  const is = (type: string) => ({ type, status: 'True' });
  await step((ctx) => ctx.status({ pages: 1, error: 'oops', conditions: [is('Built')] }));
  await step((ctx) =>
    ctx.status({ error: null, conditions: [is('Served')] }, { retryConflicts: false }),
  );
  const lastTransitionTime = expect.any(String);
  expect(await status()).toEqual({
    pages: 1,
    conditions: [
      { ...is('Built'), observedGeneration: 1, lastTransitionTime },
      { ...is('Served'), observedGeneration: 2, lastTransitionTime },
    ],
  });
  await step((ctx) => ctx.status({ conditions: [is('Only')] }, { conditions: 'replace' }));
  expect((await status())?.conditions).toEqual([is('Only')]);
});

test('prune deletes what a run did not apply, unless it threw or kept it', async () => {
  const { client, step } = await startSite({ prune: true });
  const left = async () =>
    namesOf([...(await client.list(ConfigMap)), ...(await client.list(Secret))]).join('');
  await step(async (ctx) => {
    for (const name of 'ab') await ctx.apply(ConfigMap, named(name));
    await ctx.apply(Secret, named('s'));
  });
  const states: string[] = [];
  for (const work of [
    () => Promise.reject(new Error('not now')),
    (ctx: Context<Site>) => ctx.keep(),
    (ctx: Context<Site>) => ctx.keep(ConfigMap),
    (ctx: Context<Site>) => ctx.keep(ConfigMap, 'b'),
    () => {},
  ]) {
    await step(work);
    states.push(await left());
  }
  expect(states).toEqual(['abs', 'abs', 'ab', 'b', '']);
});

test('children stay without prune, and go with their parent from any namespace', async () => {
  const { client, operator, step } = await startSite();
  await step(async (ctx) => {
    await ctx.apply(ConfigMap, named('near'));
    await ctx.apply(ConfigMap, { metadata: { namespace: 'kube-public', name: 'far' } });
  });
  await step(() => {});
  const { uid } = (await client.get(Site, 'blog'))!.metadata;
  const labels = { 'kubeloop.dev/owner-uid': uid, 'kubeloop.dev/controller': 'app.site' };
  expect(namesOf(await client.list(ConfigMap, { labels }))).toContain('far');
  expect(namesOf(await client.list(ConfigMap))).toEqual(['near', 'far']);
  await client.delete(Site, 'blog');
  await operator.settled();
  expect([await client.list(ConfigMap), await client.list(Site)]).toEqual([[], []]);
});

test('a finalizer is there while needed, and comes off only after cleanup returns', async () => {
  let [cleanups, fails] = [0, false];
  const { client, operator, step } = await startSite({
    finalizer: {
      name: 'example.com/dns',
      needed: ({ spec }) => spec.step !== 2,
      cleanup() {
        if (fails) throw new Error('the registrar is down');
        cleanups++;
      },
    },
  });
  const finalizers = async () => (await client.get(Site, 'blog'))?.metadata.finalizers ?? [];
  await step(() => {});
  expect(await finalizers()).toEqual(['example.com/dns']);
  await step(() => {});
  expect([await finalizers(), cleanups]).toEqual([[], 1]);
  await step(() => {});
  fails = true;
  await client.delete(Site, 'blog');
  await operator.settled({ retry: false });
  expect(await finalizers()).toEqual(['example.com/dns']);
  fails = false;
  await operator.settled();
  expect(await client.get(Site, 'blog')).toBeUndefined();
});
