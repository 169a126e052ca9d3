import { ConfigMap } from 'kubeloop/api/core/v1';
import resourceGroups, { ResourceGroup } from 'kubeloop/resource-group';
import { findCondition } from 'kubeloop/status';
import { startFakeCluster, startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { sharded, startReplica, withReplacement } from '../support/replicas.js';
import { member } from './fixtures.js';

async function start() {
  const cluster = await startFakeCluster({ crds: [ResourceGroup] });
  onTestFinished(cluster.stop);
  return cluster;
}

const groupOf = (name, size = 1) => ({
  metadata: { namespace: 'default', name },
  spec: { resources: Array(size).fill(member(ConfigMap, 'default', 'a')) },
});

test('two runtimes of one operator count their own groups', async () => {
  const [east, west] = [await start(), await start()];
  const first = await startReplica(resourceGroups, { connection: east.connection });
  const second = await startReplica(resourceGroups, { connection: west.connection });
  await east.client.create(ResourceGroup, groupOf('app', 1));
  await west.client.create(ResourceGroup, groupOf('app', 2));
  await expect.poll(() => first.values('resource_count')).toEqual([1]);
  await expect.poll(() => second.values('resource_count')).toEqual([2]);
  await east.client.delete(ResourceGroup, 'app');
  await expect.poll(() => first.values('resource_group_total')).toEqual([0]);
  expect(await second.values('resource_group_total')).toEqual([1]);
});

test('a status that is too large in one runtime is still written whole in another', async () => {
  const [east, west] = [await start(), await start()];
  const small = await startOperator(resourceGroups, east, {
    faults: (faults) =>
      void faults.fail({ kind: ResourceGroup, verb: 'patch' }, { code: 413, times: 1 }),
  });
  const large = await startOperator(resourceGroups, west);
  for (const { stop } of [small, large]) onTestFinished(stop);
  const stalledIn = async ({ client }, operator) => {
    await client.create(ResourceGroup, groupOf('app', 50));
    await operator.settled();
    return findCondition(await client.get(ResourceGroup, 'app'), 'Stalled')?.reason;
  };
  expect(await stalledIn(east, small)).toBe('StatusTooLarge');
  expect(await stalledIn(west, large)).toBe('FinishReconciling');
});

test('a group that is replaced between two runs is counted once', async () => {
  const { client, connection } = await start();
  const { operator, replace, goneRuns } = withReplacement(resourceGroups);
  const replica = await startReplica(operator, { connection });
  const old = await client.create(ResourceGroup, groupOf('app', 1));
  await expect.poll(() => replica.values('resource_count')).toEqual([1]);
  await replace(client, ResourceGroup, old, groupOf('app', 2));
  await expect.poll(() => replica.values('resource_count')).toEqual([2]);
  expect([await replica.values('resource_group_total'), goneRuns()]).toEqual([[1], 0]);
});

test('a group that passes to another replica leaves the metrics of the first', async () => {
  const { client, connection } = await start();
  for (let at = 0; at < 20; at++) await client.create(ResourceGroup, groupOf(`app-${at}`));
  const first = await startReplica(resourceGroups, { connection, ...sharded('a') });
  await expect.poll(() => first.values('resource_group_total')).toEqual([20]);
  const second = await startReplica(resourceGroups, { connection, ...sharded('b') });
  await expect.poll(() => second.values('resource_count')).not.toEqual([]);
  for (const name of ['resource_group_total', 'resource_count']) {
    const sum = async () =>
      [...(await first.values(name)), ...(await second.values(name))].reduce((a, b) => a + b);
    await expect.poll(sum).toBe(20);
  }
  await second.stop();
  await expect.poll(() => first.values('resource_group_total')).toEqual([20]);
});
