import { join } from 'node:path';
import { Job } from 'kubeloop/api/batch/v1';
import { findCondition } from 'kubeloop/status';
import { startCluster, startOperator } from 'kubeloop/testing';
import { parseObjects } from 'kubeloop/yaml';
import { expect, onTestFinished, test } from 'vitest';
import { CronJob } from '../../examples/cronjob/api.js';
import cronJobs from '../../examples/cronjob/operator.js';
import { folder, kubeloop, launch, root } from '../support/command.js';

test('the CronJob example works under its printed RBAC', { timeout: 180_000 }, async () => {
  const cluster = await startCluster({
    apiServerFlags: ['--enable-admission-plugins=OwnerReferencesPermissionEnforcement'],
  });
  onTestFinished(() => cluster.stop());
  const { client } = cluster;
  const printed = await kubeloop(['manifests', 'examples/cronjob/operator.ts', '--image=cronjob:1'])
    .exited;
  // No Pod runs here, so the testing kit serves the webhooks in place of the printed Service.
  const items = parseObjects(printed.stdout).filter(
    ({ kind }) => !kind.endsWith('WebhookConfiguration'),
  );
  const cwd = folder({ 'all.json': JSON.stringify({ apiVersion: 'v1', kind: 'List', items }) });
  const env = { KUBECONFIG: cluster.kubeconfig, KUBECACHEDIR: cwd };
  const kubectl = (...args) => launch(cluster.kubectl, args, { cwd, env }).exited;
  expect(await kubectl('apply', '-f', 'all.json')).toMatchObject({ code: 0, stderr: '' });
  await kubectl('wait', '--for=condition=Established', 'crd', '--all');
  const as = await cluster.addServiceAccount({ namespace: 'cronjob-system', name: 'cronjob' });
  const operator = await startOperator(cronJobs, cluster, { as });
  onTestFinished(() => operator.stop());

  const sample = join(root, 'examples/cronjob/sample.yaml');
  expect(await kubectl('apply', '-f', sample)).toMatchObject({ code: 0, stderr: '' });
  const edit = (spec) => client.patch(CronJob, 'hello', { spec });
  await expect(edit({ schedule: 'often' })).rejects.toThrow('spec.schedule must be');
  expect((await edit({ concurrencyPolicy: 'Replace' })).spec.failedJobsHistoryLimit).toBe(1);
  await operator.advance(3 * 60_000);
  await operator.settled();

  const jobs = await client.list(Job);
  const stored = await client.get(CronJob, 'hello');
  expect(jobs).toHaveLength(1);
  expect(stored.status.active).toMatchObject([{ uid: jobs[0].metadata.uid }]);
  // No Job controller runs here to start it.
  expect(findCondition(stored, 'Ready').message).toContain(
    `${jobs[0].metadata.name} is InProgress`,
  );
  expect(operator.writes.filter(({ verb }) => verb === 'delete').length).toBeGreaterThan(1);
  expect(operator.logs.filter(({ level }) => level !== 'info')).toEqual([]);
});
