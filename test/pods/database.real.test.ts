// The example as it is deployed, with Kubernetes' own controllers. Only the node and the disks are played.
import { execFile, spawn } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { StatefulSet } from 'kubeloop/api/apps/v1';
import { Job } from 'kubeloop/api/batch/v1';
import { PersistentVolumeClaim, Pod, Secret } from 'kubeloop/api/core/v1';
import { PodDisruptionBudget } from 'kubeloop/api/policy/v1';
import { StorageClass } from 'kubeloop/api/storage/v1';
import { findCondition } from 'kubeloop/status';
import { startCluster, startOperator, storageStandIns, workloadStandIns } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { Database } from '../../examples/database/database.js';
import { root } from '../support/command.js';
import { runKubectl } from './kubectl.js';

const [main, example] = ['dist/cli/main.js', 'examples/database/operator.ts'].map((it) =>
  join(root, it),
);
const controllers = [
  'statefulset',
  'job',
  'disruption',
  'garbage-collector',
  'persistentvolume-binder',
];
const poll = (read) => expect.poll(read, { timeout: 60_000, interval: 100 });

test('a Database lives its life under the printed RBAC', { timeout: 300_000 }, async () => {
  const cluster = await startCluster({
    crds: [Database],
    controllers: controllers.map((name) => `${name}-controller`),
    apiServerFlags: ['--enable-admission-plugins=OwnerReferencesPermissionEnforcement'],
  });
  onTestFinished(() => cluster.stop());
  const { client, kubectl } = cluster;
  const folder = await mkdtemp(join(tmpdir(), 'kubeloop-database-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  const storage = storageStandIns({ folder });
  const statements = [];
  const node = workloadStandIns({
    storage,
    controllers: false,
    outcome: ({ spec }) => (spec.containers[0].image === 'broken' ? 'failed' : 'ready'),
    exec: async ({ pod, stdin }) =>
      void statements.push(`${pod.metadata.name}: ${await text(stdin)}`),
  });
  const standIns = await startOperator(node.operator, cluster, { clock: 'real' });
  onTestFinished(() => standIns.stop());
  await client.create(StorageClass, {
    metadata: {
      name: 'local',
      annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' },
    },
    provisioner: storage.provisioner,
    volumeBindingMode: 'WaitForFirstConsumer',
    allowVolumeExpansion: true,
  });

  const namespace = 'database-system';
  const printed = await promisify(execFile)(process.execPath, [
    main,
    'manifests',
    example,
    '--image=a:1',
  ]);
  const apply = ['apply', '--server-side', '--force-conflicts', '-f', '-'];
  expect(await runKubectl({ cluster, kubectl, namespace }, apply, printed.stdout)).toMatchObject({
    exitCode: 0,
  });
  const { kubeconfig } = await cluster.addServiceAccount({ namespace, name: 'database' });
  const flags = ['--kubeconfig', kubeconfig, '--health-probe-bind-address=127.0.0.1:0'];
  const operator = spawn(process.execPath, [main, 'run', example, ...flags]);
  onTestFinished(() => void operator.kill('SIGKILL'));
  let log = '';
  operator.stderr.on('data', (chunk) => (log += chunk));

  async function reach(spec, status, message = '') {
    const { metadata } = await client.apply(Database, {
      metadata: { name: 'shop' },
      spec: { replicas: 3, storage: '1Gi', ...spec },
    });
    await poll(async () =>
      findCondition(await client.get(Database, 'shop'), 'Ready'),
    ).toMatchObject({
      status,
      observedGeneration: metadata.generation,
      message: expect.stringContaining(message),
    });
  }
  const servers = () => client.list(Pod, { labels: 'example.com/database' });
  const uids = async () => (await servers()).map(({ metadata }) => metadata.uid);
  const images = async () => (await servers()).map(({ spec }) => spec.containers[0].image);

  await reach({}, 'True');
  expect(statements[0]).toMatch(/^shop-0: select 'create database app'/);
  const [first, { data }] = [await uids(), await client.get(Secret, 'shop')];

  const grown = { storage: '2Gi' };
  await reach(grown, 'True');
  const sizes = async () =>
    (await client.list(PersistentVolumeClaim)).map(({ status }) => status.capacity.storage);
  await poll(sizes).toEqual(['2Gi', '2Gi', '2Gi', '2Gi']);
  expect(await uids()).toEqual(first);

  await reach({ ...grown, image: 'broken' }, 'False', 'CrashLoop');
  expect(await images()).toEqual(['postgres:17', 'postgres:17', 'broken']);

  const updated = { ...grown, image: 'postgres:17.1' };
  const { resourceVersion } = (await client.get(PodDisruptionBudget, 'shop')).metadata;
  await reach(updated, 'True');
  expect(await images()).toEqual(Array(3).fill(updated.image));
  expect((await client.get(Job, 'shop-backup')).spec.template.spec.containers[0].image).toBe(
    updated.image,
  );
  // Every status that the budget had during the rollout.
  await client.patch(PodDisruptionBudget, 'shop', { metadata: { labels: { end: 'yes' } } });
  const healthy = new Set();
  for await (const { object } of client.watch(PodDisruptionBudget, { resourceVersion })) {
    if (object?.metadata.labels?.end) break;
    if (object) healthy.add(object.status.currentHealthy);
  }
  expect(healthy).toEqual(new Set([2, 3]));

  await client.delete(Database, 'shop');
  await poll(async () => [await client.list(Pod), await client.list(StatefulSet)]).toEqual([
    [],
    [],
  ]);
  expect(await sizes()).toHaveLength(4);
  expect((await client.get(Secret, 'shop')).data).toEqual(data);
  expect(log).not.toMatch(/forbidden|cannot run a command/i);
  expect(log).not.toContain(atob(data.password));
});
