import { defineController, defineOperator } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { fake, spread } from './rig.js';

/** Has a child in its own cluster, and one in the member that `to` names. */
const controller = defineController({
  name: 'spread',
  for: { kind: ConfigMap, labels: 'spread' },
  uses: [ConfigMap],
  prune: true,
  async reconcile({ data }, ctx) {
    if (data!.own === 'apply') await ctx.apply(ConfigMap, { metadata: { name: 'own' } });
    if (data!.own === 'keep') ctx.keep(ConfigMap, 'own');
    if (data!.to) await ctx.cluster(data!.to).apply(ConfigMap, { metadata: { name: 'copy' } });
  },
});

/** Gives a function that sets the parent's data, and resolves to the names of what was then deleted. */
async function start(hub, members) {
  const operator = defineOperator({ name: 'fleet', controllers: [controller] });
  const running = await startOperator(operator, hub, { members });
  onTestFinished(running.stop);
  return async (data) => {
    await spread(hub, 'app', data);
    await running.settled();
    return running.takeWrites().flatMap(({ verb, name }) => (verb === 'delete' ? name : []));
  };
}

test('a hub that is also a member keeps the children of both its names', async () => {
  const hub = await fake();
  const deletedBy = await start(hub, { self: hub });
  expect(await deletedBy({ to: 'self', own: 'apply' })).toEqual([]);
  expect(await deletedBy({ to: 'self', own: 'keep' })).toEqual([]);
  expect(await deletedBy({ own: 'keep' })).toEqual(['copy']);
  expect(await deletedBy({ own: 'drop' })).toEqual(['own']);
});

test('a child that moves between two names of one server is not deleted', async () => {
  const [hub, server] = await Promise.all([fake(), fake()]);
  const deletedBy = await start(hub, { a: server, b: server });
  expect(await deletedBy({ to: 'a' })).toEqual([]);
  expect(await deletedBy({ to: 'b' })).toEqual([]);
  expect(await server.client.get(ConfigMap, 'copy')).toBeDefined();
});
