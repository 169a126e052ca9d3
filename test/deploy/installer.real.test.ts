import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { Deployment } from 'kubeloop/api/apps/v1';
import { Namespace } from 'kubeloop/api/core/v1';
import { ClusterRoleBinding } from 'kubeloop/api/rbac/v1';
import { startCluster, startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { Installation, installer } from '../../examples/installer/operator.js';
import { manifestsOf } from '../../src/deploy/manifests.js';
import { stringifyYaml } from '../../src/objects/yaml.js';
import { root } from '../support/command.js';

test('the installer example installs and removes its folder under its printed RBAC', async () => {
  const cluster = await startCluster();
  onTestFinished(() => cluster.stop());
  const { client, kubectl, kubeconfig } = cluster;
  const definition = installer(join(root, 'examples/installer/manifests'));
  const input = stringifyYaml(manifestsOf(definition, { image: 'installer:1' }));
  execFileSync(kubectl, ['--kubeconfig', kubeconfig, 'apply', '-f', '-'], { input });
  const as = await cluster.addServiceAccount({ namespace: 'installer-system', name: 'installer' });
  const operator = await startOperator(definition, cluster, { as });
  onTestFinished(() => operator.stop());
  const kindsWritten = () =>
    operator
      .takeWrites()
      .map(({ kind }) => kind)
      .filter((kind) => kind !== 'Installation');

  await client.create(Installation, { metadata: { name: 'broker' }, spec: {} });
  await expect.poll(() => operator.writes.map(({ kind }) => kind)).toContain('Queue');
  await operator.settled();
  expect(kindsWritten()).toHaveLength(7);

  await client.delete(Installation, 'broker');
  await expect.poll(() => client.get(Installation, 'broker')).toBeUndefined();
  expect(kindsWritten().slice(0, 3)).toEqual(['Queue', 'Deployment', 'ClusterRoleBinding']);
  expect(await client.list(Deployment, { namespace: 'broker' })).toEqual([]);
  expect(await client.get(ClusterRoleBinding, 'broker')).toBeUndefined();
  expect((await client.get(Namespace, 'broker')).status.phase).toBe('Active');
  expect(operator.logs.filter(({ level }) => level !== 'info')).toEqual([]);
});
