import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { defineResource } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { Namespace } from 'kubeloop/api/core/v1';
import { checkConvergence, checkEdits, startFakeCluster, startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { Installation, installer } from './operator.js';

const manifests = fileURLToPath(new URL('manifests', import.meta.url));
const Queue = defineResource({
  group: 'broker.example.com',
  version: 'v1',
  kind: 'Queue',
  plural: 'queues',
  scope: 'Namespaced',
});
const broker = { namespace: 'broker', name: 'broker' };
const queue = { namespace: 'broker', name: 'dead-letters' };

/** Installs a copy of the folder. */
async function install(spec = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'installer-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  cpSync(manifests, folder, { recursive: true });
  const cluster = await startFakeCluster();
  onTestFinished(() => cluster.stop());
  const operator = await startOperator(installer(folder), cluster);
  onTestFinished(() => operator.stop());
  await cluster.client.create(Installation, { metadata: { name: 'broker' }, spec });
  await operator.settled();
  return { client: cluster.client, operator, folder };
}

test('removes the broker only after its queue, and keeps the Namespace', async () => {
  const { client, operator } = await install();
  await client.patch(Queue, queue, { metadata: { finalizers: ['broker.example.com/drain'] } });
  await client.delete(Installation, 'broker');
  await operator.settled();
  expect(await client.get(Deployment, broker)).toBeDefined();
  expect(JSON.stringify(await client.get(Installation, 'broker'))).toContain(
    'Waiting for Queue broker/dead-letters to be deleted',
  );

  await client.patch(Queue, queue, { metadata: { finalizers: null } });
  await operator.settled();
  expect(await client.get(Installation, 'broker')).toBeUndefined();
  expect(await client.get(Deployment, broker)).toBeUndefined();
  expect(await client.get(Namespace, 'broker')).toBeDefined();
});

test('removes the Namespace and the CRD too if it is told to', async () => {
  const { client, operator } = await install({ deleteData: true });
  await client.delete(Installation, 'broker');
  await operator.settled();
  expect(await client.get(Namespace, 'broker')).toBeUndefined();
  expect(await client.kind(Queue)).toBeUndefined();
});

test('removes what has left the folder, but nothing if the folder is empty', async () => {
  const { client, operator, folder } = await install();
  rmSync(join(folder, 'broker.yaml'));
  rmSync(join(folder, 'crd.yaml'));
  await operator.restart();
  await expect(operator.settled()).rejects.toThrow('has no manifests');
  expect(await client.get(Deployment, broker)).toBeDefined();

  cpSync(join(manifests, 'crd.yaml'), join(folder, 'crd.yaml'));
  await operator.settled();
  expect(await client.get(Deployment, broker)).toBeUndefined();
  expect(await client.get(Queue, queue)).toBeUndefined();
});

test('installs and removes the same, whatever goes wrong on the way', async () => {
  const { runs } = await checkConvergence({
    operator: () => installer(manifests),
    faultRuns: 1,
    maxCrashes: 4,
    async scenario({ client, settled }) {
      const spec = { deleteData: true };
      await client.create(Installation, { metadata: { name: 'broker' }, spec });
      await settled();
      await client.delete(Installation, 'broker');
    },
  });
  expect(runs.filter(({ outcome }) => outcome !== 'converged')).toEqual([]);
}, 180_000);

test('follows every edit, and removes all that it does not keep', async () => {
  const { compared } = await checkEdits({
    operator: () => installer(manifests),
    kind: Installation,
    sample: { metadata: { name: 'broker' }, spec: {} },
  });
  expect(compared).toContain('set /spec/deleteData to true');
}, 180_000);
