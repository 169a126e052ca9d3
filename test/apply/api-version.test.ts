import { HorizontalPodAutoscaler } from 'kubeloop/api/autoscaling/v2';
import { startFakeCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Parent, server, world } from './world.js';

beforeAll(async () => {
  server.cluster = await startFakeCluster({ crds: [Parent] });
});
afterAll(() => server.cluster.stop());

const kind = HorizontalPodAutoscaler;
const message =
  'apiVersion autoscaling/v1 was passed as a HorizontalPodAutoscaler of autoscaling/v2';
const object = {
  apiVersion: 'autoscaling/v1',
  metadata: { name: 'child' },
  spec: { scaleTargetRef: { kind: 'Deployment', name: 'shop' }, maxReplicas: 2 },
};

test.each(['apply', 'create', 'update'])(
  "%s refuses an apiVersion that is not the descriptor's, in a run and in the client",
  async (verb) => {
    const { client, start } = await world();
    await client.create(Parent, { metadata: { name: 'parent' }, spec: {} });
    const operator = await start([kind], async (_parent, ctx) => {
      await ctx[verb](kind, object);
    });
    expect(await operator.errors()).toEqual([expect.stringContaining(message)]);
    expect(operator.sent()).toEqual([]);
    await expect(client[verb](kind, object)).rejects.toThrow(message);
  },
);
