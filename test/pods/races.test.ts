import { Pod } from 'kubeloop/api/core/v1';
import { startFakeCluster, startOperator, workloadStandIns } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';

async function start() {
  const cluster = await startFakeCluster();
  onTestFinished(cluster.stop);
  const standIns = workloadStandIns();
  const operator = await startOperator(standIns.operator, cluster);
  onTestFinished(() => operator.stop());
  return { client: cluster.client, standIns, operator };
}

const pod = { metadata: { name: 'a' }, spec: { containers: [{ name: 'a', image: 'a' }] } };

test('a condition that is set while the kubelet writes is kept', async () => {
  const { client, standIns, operator } = await start();
  standIns.set(Pod, 'a', 'running');
  await client.create(Pod, pod);
  await operator.settled();
  const held = operator.faults.delay({ kind: Pod, verb: 'write', subresource: 'status' }, Infinity);
  standIns.set(Pod, 'a', 'ready');
  await expect.poll(() => held.hits).toBe(1);
  const value = { type: 'DisruptionTarget', status: 'True' };
  const patch = [{ op: 'add', path: '/status/conditions/-', value }];
  await client.patch(Pod, 'a', patch, { subresource: 'status' });
  held.remove();
  await operator.settled();
  const { conditions } = (await client.get(Pod, 'a')).status;
  expect(conditions.slice(-2)).toMatchObject([{ type: 'Ready', status: 'True' }, value]);
  expect(operator.logs.filter(({ level }) => level === 'error')).toEqual([]);
});

test('a Pod is bound after a conflict that no change caused', async () => {
  const { client, operator } = await start();
  const conflict = operator.faults.conflict({ kind: Pod, subresource: 'binding' });
  await client.create(Pod, pod);
  await operator.settled();
  await operator.advance(1000);
  expect(conflict.hits).toBe(1);
  expect((await client.get(Pod, 'a')).spec.nodeName).toBeDefined();
});
