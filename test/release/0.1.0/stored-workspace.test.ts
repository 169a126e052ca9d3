// The tests have no real kcp, so these objects were recorded on its stand-in, and are created there.
import { ConfigMap } from 'kubeloop/api/core/v1';
import { LogicalCluster } from 'kubeloop/clusters';
import { startOperator } from 'kubeloop/testing';
import { workspaceInitOperator } from 'kubeloop/workspace-init';
import { expect, onTestFinished, test } from 'vitest';
import { kindOf, readRecorded, written } from '../restore.js';
import { approve, startKcp } from './scenes/initialization.js';

test('a workspace that 0.1.0 began to fill is finished, and keeps what it has', async () => {
  const { kcp, config, acme } = await startKcp();
  onTestFinished(() => kcp.stop());
  for (const [name, { client }] of Object.entries({ config, acme })) {
    const objects = readRecorded(new URL(`stored/workspace-init.${name}.yaml`, import.meta.url));
    const isNamespace = (object) => Number(object.kind === 'Namespace');
    for (const object of objects.sort((a, b) => isNamespace(b) - isNamespace(a))) {
      const { uid: _uid, resourceVersion: _version, ...metadata } = object.metadata;
      await client.create(await kindOf(client, object), { ...object, metadata });
    }
  }
  const settings = await acme.client.list(ConfigMap);
  expect(settings).toMatchObject([{ data: { path: 'root:acme' } }]);
  const initializers = async () =>
    (await acme.client.get(LogicalCluster, 'cluster'))?.status?.initializers ?? [];

  const operator = await startOperator(workspaceInitOperator(), config);
  onTestFinished(() => operator.stop());
  await expect.poll(() => operator.requests.some(({ kind }) => kind === 'Approval')).toBe(true);
  await operator.settled();
  expect(await initializers()).toEqual(['root:tenant']);
  // A first pass may try to create what is there, but no server accepts that.
  expect(written(operator)).toEqual([]);

  await approve(acme.client, 'team');
  await expect.poll(initializers).toEqual([]);
  expect(await acme.client.list(ConfigMap)).toEqual(settings);
});
