import { defineController, defineOperator } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { startFakeCluster, startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';

const finalizer = 'example.com/busy';

async function start() {
  const calls: string[] = [];
  const controller = defineController({
    name: 'busy',
    for: { kind: ConfigMap, where: ({ data }) => data!.owner === 'me' },
    reconcile: ({ metadata }) => calls.push(`reconcile ${metadata.name}`),
    finalizer: {
      name: finalizer,
      needed: ({ data }) => data?.state !== 'done',
      cleanup({ metadata, data }, ctx) {
        calls.push(`cleanup ${metadata.name}`);
        if (data?.hold) ctx.requeueAfter(1000);
      },
    },
  });
  const cluster = await startFakeCluster();
  onTestFinished(cluster.stop);
  const operator = await startOperator(
    defineOperator({ name: 'test', controllers: [controller] }),
    cluster,
  );
  onTestFinished(operator.stop);
  const finalizersOf = async (name: string) => {
    await operator.settled();
    return (await cluster.client.get(ConfigMap, name))?.metadata.finalizers;
  };
  return { calls, client: cluster.client, operator, finalizersOf };
}

test('a finalizer is on only while it is needed, and comes off after its cleanup', async () => {
  const { calls, client, finalizersOf } = await start();
  await client.create(ConfigMap, { metadata: { name: 'a' }, data: { owner: 'me', state: 'done' } });
  expect(await finalizersOf('a')).toBeUndefined();
  await client.patch(ConfigMap, 'a', { data: { state: 'busy' } });
  expect(await finalizersOf('a')).toEqual([finalizer]);
  await client.patch(ConfigMap, 'a', { data: { state: 'done', hold: 'yes' } });
  expect(await finalizersOf('a')).toEqual([finalizer]);
  await client.patch(ConfigMap, 'a', { data: { hold: null } });
  expect(await finalizersOf('a')).toBeUndefined();
  expect(calls).toEqual(['reconcile a', 'reconcile a', 'cleanup a', 'cleanup a', 'reconcile a']);
});

test('an object that fails where is left alone, even with a finalizer of the same name', async () => {
  const { calls, client, finalizersOf } = await start();
  const metadata = { name: 'b', finalizers: [finalizer] };
  await client.create(ConfigMap, { metadata, data: { owner: 'another' } });
  await client.delete(ConfigMap, 'b');
  expect(await finalizersOf('b')).toEqual([finalizer]);
  expect(calls).toEqual([]);
});

test('a where that throws fails that key alone', async () => {
  const { calls, client, operator } = await start();
  await client.create(ConfigMap, { metadata: { name: 'odd' } });
  await client.create(ConfigMap, { metadata: { name: 'c' }, data: { owner: 'me' } });
  await operator.settled({ retry: false });
  expect(operator.failures.map(({ name }) => name)).toEqual(['odd']);
  expect(calls).toEqual(['reconcile c']);
});
