// The short suite that .ci/other-versions also runs on other versions of Node and Kubernetes.
import { createLogger, defineController, defineOperator, defineResource, run } from 'kubeloop';
import { Lease } from 'kubeloop/api/coordination/v1';
import { ConfigMap, Namespace, Secret } from 'kubeloop/api/core/v1';
import { startCluster, startOperator, type RealCluster } from 'kubeloop/testing';
import { defineMutatingWebhook, defineValidatingWebhook } from 'kubeloop/webhook';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';

const Note = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'Note',
  plural: 'notes',
  scope: 'Namespaced',
  spec: z.object({ text: z.string() }),
  status: z.object({ length: z.int() }),
});

let cluster: RealCluster;
beforeAll(async () => {
  cluster = await startCluster({ crds: [Note], controllers: ['garbage-collector-controller'] });
});
afterAll(() => cluster?.stop());

async function inNamespace(namespace: string) {
  await cluster.client.create(Namespace, { metadata: { name: namespace } });
  return (name: string) => ({ namespace, name });
}

test('Node and the server are the versions that were asked for', async () => {
  const { EXPECT_NODE = '\\d+', EXPECT_KUBERNETES = '1\\.\\d+' } = process.env;
  const { gitVersion } = await cluster.client.request('/version');
  expect(process.version).toMatch(new RegExp(`^v${EXPECT_NODE}\\.`));
  expect(gitVersion).toMatch(new RegExp(`^v${EXPECT_KUBERNETES}\\.`));
});

test('a child is applied, follows its parent, is put back, and goes with it', async () => {
  const { client } = cluster;
  const named = await inNamespace('apply');
  const controller = defineController({
    name: 'copy',
    for: { kind: Note, namespaces: ['apply'] },
    uses: [ConfigMap],
    async reconcile({ metadata: { name }, spec }, ctx) {
      await ctx.apply(ConfigMap, { metadata: { name }, data: spec });
      await ctx.status({ length: spec.text.length });
    },
  });
  const operator = await startOperator(
    defineOperator({ name: 'notes', controllers: [controller] }),
    cluster,
  );
  onTestFinished(operator.stop);
  const text = async () => (await client.get(ConfigMap, named('a')))?.data?.text;

  await client.apply(Note, { metadata: named('a'), spec: { text: 'one' } });
  await expect.poll(text).toBe('one');
  await client.patch(Note, named('a'), { spec: { text: 'three' } });
  await expect.poll(text).toBe('three');
  await client.patch(ConfigMap, named('a'), { data: { text: 'edited' } });
  await expect.poll(text).toBe('three');
  await operator.settled();
  expect((await client.get(Note, named('a')))!.status).toEqual({ length: 5 });

  operator.takeWrites();
  await operator.restart();
  await operator.settled();
  expect(operator.takeWrites()).toEqual([]);

  await client.delete(Note, named('a'));
  await expect.poll(text).toBeUndefined();
});

test.each([
  [ConfigMap, 'data'],
  [Note, 'spec'],
])('a watch of $kind sees each change, and deleteAll', async (kind, field) => {
  const { client } = cluster;
  const namespace = kind.plural;
  const metadata = (await inNamespace(namespace))('a');
  const made = await client.create(kind, { metadata, [field]: { text: 'one' } });
  await client.patch(kind, metadata, { [field]: { text: 'two' } });
  await client.deleteAll(kind, { namespace });
  const seen: string[] = [];
  const { resourceVersion } = made.metadata;
  for await (const { type, object } of client.watch(kind, { namespace, resourceVersion })) {
    if (type !== 'BOOKMARK') seen.push(`${type} ${object[field].text}`);
    if (type === 'DELETED') break;
  }
  expect(seen).toEqual(['MODIFIED two', 'DELETED two']);
  expect(await client.list(kind, { namespace })).toEqual([]);
});

test('one of two replicas leads, and the other takes over', async () => {
  const namespace = 'election';
  const named = await inNamespace(namespace);
  await cluster.client.create(ConfigMap, { metadata: named('work') });
  const ran = new Set<string>();
  const start = (identity: string) => {
    const controller = defineController({
      name: 'count',
      for: { kind: ConfigMap, namespaces: [namespace] },
      reconcile: () => void ran.add(identity),
    });
    const stopping = new AbortController();
    const stopped = run(defineOperator({ name: 'tally', controllers: [controller] }), {
      connection: cluster.connection,
      log: createLogger({ level: 'error' }),
      leaderElection: { namespace, identity, retryPeriod: 200 },
      signal: stopping.signal,
    });
    const stop = () => (stopping.abort(), stopped);
    onTestFinished(stop);
    return stop;
  };
  const stops = { a: start('a'), b: start('b') };
  const lease = async () => (await cluster.client.get(Lease, named('tally')))!.spec!;

  await expect.poll(() => ran.size).toBe(1);
  const first = await lease();
  await expect.poll(async () => (await lease()).renewTime).not.toBe(first.renewTime);
  expect([...ran]).toEqual([first.holderIdentity]);
  await stops[first.holderIdentity!]();
  await expect.poll(() => ran.size).toBe(2);
  expect((await lease()).holderIdentity).toBe([...ran][1]);
});

test('webhooks change and refuse objects', async () => {
  const named = await inNamespace('admission');
  const webhooks = [
    defineMutatingWebhook({
      for: Secret,
      mutate({ metadata }, ctx) {
        metadata.labels = { creator: ctx.user.username };
      },
    }),
    defineValidatingWebhook({
      for: Secret,
      validate({ metadata }) {
        if (metadata.name === 'bad') throw new Error('that name is taken');
      },
    }),
  ];
  const operator = await startOperator(
    defineOperator({ name: 'policy', controllers: [], webhooks }),
    cluster,
  );
  onTestFinished(operator.stop);
  const create = (name: string) => cluster.client.create(Secret, { metadata: named(name) });
  expect((await create('good')).metadata.labels).toEqual({ creator: 'admin' });
  await expect(create('bad')).rejects.toThrow('that name is taken');
});
