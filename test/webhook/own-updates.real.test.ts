import { defineController, defineOperator, defineResource } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { startOperator } from 'kubeloop/testing';
import { defineMutatingWebhook, defineValidatingWebhook } from 'kubeloop/webhook';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { useCluster } from '../runtime-services/rig.js';
import { fakeCluster } from '../testing-kit/support.js';

const rig = useCluster();
const rules = [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }];
const finalizer = { name: 'example.com/board', cleanup() {} };
const denial = 'denied the request: boards are frozen';

/** An operator whose webhooks refuse every update. Its children are in another namespace. */
async function frozen(name, cluster, { isStarted = false } = {}) {
  const Board = defineResource({
    group: `${name}.example.com`,
    version: 'v1',
    kind: 'Board',
    plural: 'boards',
    scope: 'Namespaced',
    spec: z.object({ size: z.int() }),
  });
  const judged = [];
  const boards = defineController({
    name: 'boards',
    formerNames: ['panels'],
    for: Board,
    uses: [ConfigMap],
    finalizer,
    async reconcile(_, ctx) {
      await ctx.apply(ConfigMap, { metadata: { namespace: 'kube-public', name } });
    },
  });
  const starter = defineController({
    name: 'starter',
    for: { kind: ConfigMap, namespaces: ['default'], labels: { starts: name } },
    reconcile: (_, ctx) => ctx.start(boards),
  });
  const on = { for: Board, operations: ['UPDATE'] } as const;
  const webhooks = [
    defineMutatingWebhook({ ...on, mutate: () => void judged.push('mutate') }),
    defineValidatingWebhook({
      ...on,
      validate() {
        throw new Error('boards are frozen');
      },
    }),
  ];
  const as = await cluster.addUser?.({ name, rules });
  const controllers = [isStarted ? starter : boards];
  const operator = await startOperator(
    defineOperator({ name, controllers, webhooks, resources: [Board] }),
    cluster,
    { as },
  );
  onTestFinished(operator.stop);
  const { client } = cluster;
  if (isStarted) await client.create(ConfigMap, { metadata: { name, labels: { starts: name } } });
  // The server takes a moment to learn of the webhooks.
  await client.create(Board, { metadata: { name: 'probe' }, spec: { size: 1 } });
  const probe = () => client.patch(Board, 'probe', { spec: { size: 2 } }, { dryRun: true });
  await expect.poll(() => probe().catch(String), { timeout: 20_000 }).toContain(denial);
  await operator.settled();
  judged.length = 0;
  return { Board, operator, client, judged, own: as?.client };
}

test.each([
  ['a listed controller', 'listed', () => rig.cluster, false],
  ['a controller from ctx.start', 'started', () => rig.cluster, true],
  ['a controller on an in-memory server', 'memory', fakeCluster, false],
])('%s adds and removes its finalizers past its webhooks', async (_, name, start, isStarted) => {
  const { Board, operator, client, judged } = await frozen(name, await start(), { isStarted });
  await client.delete(Board, 'probe');
  await operator.settled();
  expect(await client.get(Board, 'probe')).toBeUndefined();

  const former = `kubeloop.dev/children-${name}.panels`;
  await client.create(Board, { metadata: { name: 'a', finalizers: [former] }, spec: { size: 1 } });
  await operator.settled();
  expect((await client.get(Board, 'a')).metadata.finalizers).toEqual([
    finalizer.name,
    `kubeloop.dev/children-${name}.boards`,
  ]);
  await client.delete(Board, 'a');
  await operator.settled();
  expect(await client.get(Board, 'a')).toBeUndefined();
  expect(await client.get(ConfigMap, { namespace: 'kube-public', name })).toBeUndefined();
  expect(judged).toEqual([]);
});

test('any other update is judged', async () => {
  const { Board, client, own } = await frozen('strict', rig.cluster);
  const { finalizers } = (await client.get(Board, 'probe')).metadata;
  const removal = { metadata: { finalizers: null } };
  const send = (by, patch, fieldManager = 'strict/boards') =>
    by.patch(Board, 'probe', patch, { fieldManager, dryRun: true }).then(() => 'allowed', String);

  expect(await send(own, removal)).toBe('allowed');
  expect(await send(client, removal)).toContain(denial);
  expect(await send(client, removal, 'strict/started')).toContain(denial);
  expect(await send(own, removal, 'kubectl')).toContain(denial);
  for (const more of [
    {},
    { ...removal, spec: { size: 2 } },
    { metadata: { finalizers: null, labels: { a: 'b' } } },
    { metadata: { finalizers: null, annotations: { a: 'b' } } },
    { metadata: { annotations: { 'kubeloop.dev/children-other.boards': '[]' } } },
    { metadata: { finalizers: [...finalizers, 'example.com/other'] } },
  ])
    expect(await send(own, more), JSON.stringify(more)).toContain(denial);
  const two = { metadata: { finalizers: [...finalizers, 'example.com/a', 'example.com/b'] } };
  expect(await send(own, two, 'strict/started')).toContain(denial);
});
