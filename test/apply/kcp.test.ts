import { createClient, defineController, defineOperator, type KubernetesObject } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { startFakeKcp, startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { managersOf, Parent } from './world.js';

/** A workspace, and its address in an APIExport's virtual workspace. */
async function exported() {
  const kcp = await startFakeKcp({ kinds: [Parent] });
  onTestFinished(() => kcp.stop());
  const { url } = await kcp.addShard('east');
  const { client, name } = await kcp.createWorkspace('root:team', { shard: 'east' });
  const connection = { server: `${url}/services/apiexport/root/parents/clusters/${name}` };
  const virtual = createClient({ connection, fieldManager: 'provider' });
  onTestFinished(() => virtual.close());

  async function start(options = {}) {
    const controller = defineController({
      name: 'test',
      for: Parent,
      uses: [ConfigMap],
      async reconcile({ metadata: { name }, spec }, ctx) {
        await ctx.apply(ConfigMap, { metadata: { name }, data: spec }, options);
      },
    });
    const operator = await startOperator(
      defineOperator({ name: 'op', controllers: [controller] }),
      { ...kcp, client: virtual, connection },
      { installCrds: false },
    );
    onTestFinished(() => operator.stop());
    return operator;
  }
  const state = (spec, name = 'shop') =>
    client.apply<KubernetesObject>(Parent, { metadata: { name }, spec });
  return { kcp, client, virtual, start, state };
}

test('the stand-in passes an apply through an APIExport on as a create or an update', async () => {
  const { client, virtual } = await exported();
  const metadata = { name: 'a', resourceVersion: '1' };
  await expect(virtual.apply(ConfigMap, { metadata })).rejects.toMatchObject({
    code: 500,
    message: expect.stringContaining('resourceVersion should not be set on objects to be created'),
  });
  const created = await virtual.apply(ConfigMap, { metadata: { name: 'a' }, data: { a: '1' } });
  expect(managersOf(created)).toEqual(['provider Update']);
  await expect(virtual.apply(ConfigMap, { metadata })).rejects.toMatchObject({ code: 409 });
  await expect(
    client.apply(ConfigMap, { metadata: { ...metadata, name: 'b' } }),
  ).resolves.toBeDefined();
});

test('`apply` creates and changes children through an APIExport, and is silent otherwise', async () => {
  const { client, start, state } = await exported();
  const operator = await start({ initial: ['/data/seed'] });
  const dataAfter = async (spec) => {
    await state(spec);
    await operator.settled();
    const child = (await client.get(ConfigMap, 'shop'))!;
    expect(managersOf(child)).toEqual(['op/test Apply']);
    return child.data;
  };
  expect(await dataAfter({ seed: '1', a: '1', b: '1' })).toEqual({ seed: '1', a: '1', b: '1' });
  expect(await dataAfter({ seed: '2', a: '2', c: '2' })).toEqual({ seed: '1', a: '2', c: '2' });
  await client.patch(ConfigMap, 'shop', { data: { a: 'edited' } });
  await operator.settled();
  expect(await dataAfter({ seed: '3', c: '2' })).toEqual({ seed: '1', c: '2' });

  const seen = operator.requests.length;
  await client.patch(ConfigMap, 'shop', { metadata: { labels: { theirs: 'x' } } });
  await operator.settled();
  await operator.restart();
  await operator.settled();
  const verbs = operator.requests.slice(seen).map(({ verb }) => verb);
  expect(verbs.filter((it) => !['get', 'list', 'watch'].includes(it))).toEqual([]);
});

test.each(['PATCH', 'POST'])(
  "`apply` does not overwrite someone's object that appears just before its %s",
  async (method) => {
    const { kcp, client, start, state } = await exported();
    const operator = await start();
    const end = kcp.intercept(async (request) => {
      if (request.method !== method || !/apiexport.*configmaps/.test(request.url)) return;
      end();
      await client.create(ConfigMap, { metadata: { name: 'shop' }, data: { a: 'theirs' } });
    });
    await state({ a: 'ours' });
    await operator.settled({ retry: false });
    expect(operator.failures).toMatchObject([{ error: expect.stringContaining('adopt') }]);
    const { data, metadata } = (await client.get(ConfigMap, 'shop'))!;
    expect([data, metadata.ownerReferences]).toEqual([{ a: 'theirs' }, undefined]);
  },
);
