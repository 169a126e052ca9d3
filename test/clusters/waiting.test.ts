import { defineController, defineOperator } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, ServiceAccount } from 'kubeloop/api/core/v1';
import { startFakeCluster, startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { rolledOut, workload } from '../apply/world.js';

test("ctx.ready judges a member's object there, and not by its namesake in the hub", async () => {
  const [hub, east] = await Promise.all([startFakeCluster(), startFakeCluster()]);
  onTestFinished(() => Promise.all([hub.stop(), east.stop()]));
  const web = { metadata: { name: 'web' }, ...workload() };
  const rollOut = ({ client }) =>
    client.patch(Deployment, 'web', { status: rolledOut() }, { subresource: 'status' });
  await hub.client.create(Deployment, web);
  await rollOut(hub);
  await hub.client.create(ServiceAccount, { metadata: { name: 'parent' } });
  const controller = defineController({
    name: 'test',
    for: ServiceAccount,
    uses: [Deployment, ConfigMap],
    async reconcile(_parent, ctx) {
      await ctx.ready(await ctx.cluster('east').apply(Deployment, web));
      await ctx.apply(ConfigMap, { metadata: { name: 'after' } });
    },
  });
  const definition = defineOperator({ name: 'op', controllers: [controller] });
  const operator = await startOperator(definition, hub, { members: { east } });
  onTestFinished(() => operator.stop());
  await operator.settled();
  expect(await hub.client.get(ConfigMap, 'after')).toBeUndefined();
  await rollOut(east);
  await operator.settled();
  expect(await hub.client.get(ConfigMap, 'after')).toBeDefined();
});
