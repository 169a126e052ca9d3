import { PersistentVolumeClaim } from 'kubeloop/api/core/v1';
import { StorageClass } from 'kubeloop/api/storage/v1';
import { PodSource, populatorOperator } from 'kubeloop/populator';
import { startFakeCluster } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { sharded, startReplica, withReplacement } from '../support/replicas.js';
import { claimFor, observe } from './rig.js';

const inFlight = 'volume_populator_operations_in_flight';
const all = populatorOperator({ image: 'kubeloop' });
const populator = {
  ...all,
  controllers: all.controllers.filter(({ name }) => name === 'podsource'),
};

/** Nothing provisions volumes here, so a claim stays in flight. */
async function start() {
  const cluster = await startFakeCluster({ crds: [PodSource] });
  onTestFinished(cluster.stop);
  const { client } = cluster;
  await client.create(StorageClass, {
    metadata: { name: 'immediate' },
    provisioner: 'example.com/none',
  });
  await client.create(PodSource, { metadata: { name: 'seed' }, spec: { image: 'seed' } });
  return cluster;
}

const claimOf = (name, source = 'seed') => ({ ...claimFor(PodSource, source), metadata: { name } });

test('two runtimes of one operator count their own claims', async () => {
  const [east, west] = [await start(), await start()];
  const first = await startReplica(populator, { connection: east.connection });
  const second = await startReplica(populator, { connection: west.connection });
  for (const { client } of [east, west])
    await client.create(PersistentVolumeClaim, claimOf('data'));
  for (const replica of [first, second])
    await expect.poll(() => replica.values(inFlight)).toEqual([1]);
  await east.client.delete(PersistentVolumeClaim, 'data');
  await expect.poll(() => first.values(inFlight)).toEqual([0]);
  expect(await second.values(inFlight)).toEqual([1]);
});

test('a claim that is replaced between two runs is no longer in flight', async () => {
  const { client, connection } = await start();
  const { operator, replace, goneRuns } = withReplacement(populator);
  const replica = await startReplica(operator, { connection });
  const old = await client.create(PersistentVolumeClaim, claimOf('data'));
  await expect.poll(() => replica.values(inFlight)).toEqual([1]);
  const next = await replace(client, PersistentVolumeClaim, old, claimOf('data', 'absent'));
  await observe(client).told(next, 'PopulatorDataSourceNotFound');
  expect([await replica.values(inFlight), goneRuns()]).toEqual([[0], 0]);
});

test('a claim that passes to another replica is in flight there alone', async () => {
  const { client, connection } = await start();
  for (let at = 0; at < 20; at++) await client.create(PersistentVolumeClaim, claimOf(`data-${at}`));
  const first = await startReplica(populator, { connection, ...sharded('a') });
  await expect.poll(() => first.values(inFlight)).toEqual([20]);
  const second = await startReplica(populator, { connection, ...sharded('b') });
  await expect.poll(() => second.values(inFlight)).not.toEqual([]);
  await expect
    .poll(async () => (await first.values(inFlight))[0]! + (await second.values(inFlight))[0]!)
    .toBe(20);
  await second.stop();
  await expect.poll(() => first.values(inFlight)).toEqual([20]);
});
