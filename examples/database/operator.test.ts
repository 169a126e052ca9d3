import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { StatefulSet } from 'kubeloop/api/apps/v1';
import { Job } from 'kubeloop/api/batch/v1';
import { PersistentVolumeClaim, Pod, Secret } from 'kubeloop/api/core/v1';
import { StorageClass } from 'kubeloop/api/storage/v1';
import { findCondition } from 'kubeloop/status';
import {
  checkEdits,
  startFakeCluster,
  startOperator,
  storageStandIns,
  workloadStandIns,
} from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { Database } from './database.js';
import databases from './operator.js';

const shop = { metadata: { name: 'shop' }, spec: { replicas: 3, storage: '1Gi' } };

async function standIns() {
  const folder = await mkdtemp(join(tmpdir(), 'database-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  const storage = storageStandIns({ folder, binder: true });
  const statements: string[] = [];
  const workloads = workloadStandIns({
    storage,
    outcome: (pod) => (pod.spec?.containers[0]?.image === 'broken' ? 'failed' : 'ready'),
    exec: async ({ stdin }) => void statements.push(await text(stdin)),
  });
  const annotations = { 'storageclass.kubernetes.io/is-default-class': 'true' };
  const { provisioner } = storage;
  const storageClass = {
    metadata: { name: 'local', annotations },
    provisioner,
    allowVolumeExpansion: true,
  };
  return { workloads, statements, storageClass };
}

async function start() {
  const { workloads, statements, storageClass } = await standIns();
  const cluster = await startFakeCluster();
  onTestFinished(() => cluster.stop());
  const { client } = cluster;
  await client.create(StorageClass, storageClass);
  const operator = await startOperator(databases, cluster, { standIns: [workloads.operator] });
  onTestFinished(() => operator.stop());
  /** Applies the Database with these fields, and gives its Ready condition once all is quiet. */
  const apply = async (spec: Partial<Database['spec']> = {}) => {
    await client.apply(Database, { ...shop, spec: { ...shop.spec, ...spec } });
    await operator.settled({ retry: false });
    return findCondition((await client.get(Database, 'shop'))!, 'Ready');
  };
  const servers = () => client.list(Pod, { labels: 'example.com/database' });
  const evicted = () =>
    operator.takeWrites().flatMap((it) => (it.subresource === 'eviction' ? [it.name] : []));
  return { client, operator, workloads, statements, apply, servers, evicted };
}

test('sets up the primary only once the servers are ready, and is ready after the first backup', async () => {
  const { client, workloads, statements, apply } = await start();
  workloads.set(Pod, 'shop-2', 'running');
  workloads.set(Job, 'shop-backup', 'running');
  expect(await apply()).toMatchObject({
    status: 'Unknown',
    message: expect.stringContaining('shop-2'),
  });
  expect([statements, await client.list(Job)]).toEqual([[], []]);

  workloads.set(Pod, 'shop-2', 'ready');
  expect((await apply())?.message).toContain('Job default/shop-backup');
  expect(statements[0]).toContain('create database app');

  workloads.set(Job, 'shop-backup', 'ready');
  expect((await apply())?.status).toBe('True');
});

test('keeps the password and the volumes for a Database that is made again', async () => {
  const { client, operator, apply } = await start();
  const kept = async () => [
    (await client.get(Secret, 'shop'))?.data,
    (await client.list(PersistentVolumeClaim)).map(({ metadata }) => metadata.uid),
  ];
  await apply();
  const before = await kept();
  await client.delete(Database, 'shop');
  await operator.settled();
  expect(await client.list(Pod)).toEqual([]);
  expect((await apply())?.status).toBe('True');
  expect(await kept()).toEqual(before);
});

test('makes no new password for volumes that exist, and goes on once the Secret is back', async () => {
  const { client, operator, apply } = await start();
  await apply();
  const { data } = (await client.get(Secret, 'shop'))!;
  await client.delete(Secret, 'shop');
  expect((await apply())?.message).toContain('restore the Secret shop');
  expect(await client.get(Secret, 'shop')).toBeUndefined();
  await client.create(Secret, { metadata: { name: 'shop' }, data });
  await operator.settled();
  expect(findCondition((await client.get(Database, 'shop'))!, 'Ready')?.status).toBe('True');
  expect((await client.get(Secret, 'shop'))?.data).toEqual(data);
});

test('grows the volumes with no restart, and refuses to shrink them', async () => {
  const { client, apply, servers } = await start();
  const uids = async () => (await servers()).map(({ metadata }) => metadata.uid);
  await apply();
  const before = await uids();
  expect((await apply({ storage: '2Gi' }))?.status).toBe('True');
  const claims = await client.list(PersistentVolumeClaim);
  expect(claims.map(({ status }) => status?.capacity?.storage)).toEqual(Array(4).fill('2Gi'));
  expect(JSON.stringify((await client.get(StatefulSet, 'shop'))?.spec)).toContain('2Gi');
  expect(await uids()).toEqual(before);
  expect(await apply({ storage: '1Gi' })).toMatchObject({
    status: 'False',
    message: 'storage cannot shrink from 2Gi',
  });
});

test('restarts one Pod at a time, the primary last, and none while another is down', async () => {
  const { workloads, apply, evicted } = await start();
  await apply();
  workloads.set(Pod, 'shop-2', 'running');
  expect((await apply({ image: 'postgres:17.1' }))?.status).toBe('Unknown');
  expect(evicted()).toEqual(['shop-2']);
  workloads.set(Pod, 'shop-2', 'ready');
  expect((await apply({ image: 'postgres:17.1' }))?.status).toBe('True');
  expect(evicted()).toEqual(['shop-1', 'shop-0']);
});

test('a bad image costs one standby, and undoing it recovers', async () => {
  const { apply, evicted } = await start();
  await apply();
  expect(await apply({ image: 'broken' })).toMatchObject({
    status: 'False',
    message: expect.stringContaining('CrashLoop'),
  });
  expect((await apply())?.status).toBe('True');
  expect(evicted()).toEqual(['shop-2', 'shop-2']);
});

test('takes a backup on request, and shows one that fails', async () => {
  const { workloads, apply } = await start();
  await apply();
  workloads.set(Job, 'shop-backup', 'failed');
  expect((await apply())?.status).toBe('True');
  expect((await apply({ backup: 1 }))?.status).toBe('False');
  workloads.set(Job, 'shop-backup', 'ready');
  expect((await apply({ backup: 2 }))?.status).toBe('True');
});

test('ends alike whether a spec is reached by edits or afresh', { timeout: 180_000 }, async () => {
  const { workloads, storageClass } = await standIns();
  const report = await checkEdits({
    operator: databases,
    kind: Database,
    sample: { ...shop, spec: { replicas: 1, storage: '2Gi' } },
    standIns: [workloads.operator],
    async setup({ client }) {
      await client.create(StorageClass, storageClass);
    },
    values: {
      '/spec/image': ['postgres:17.1', 'broken'],
      '/spec/storage': ['3Gi'],
      '/spec/resources': [{ requests: { cpu: '1' } }],
    },
    // Each Database has a password of its own, and a standby's volume outlives it.
    exempt: [
      { kind: Secret, fields: ['/data'] },
      { kind: PersistentVolumeClaim, name: 'data-shop-1' },
    ],
  });
  expect(report).toMatchObject({ undone: ['set /spec/image to "broken"'], refused: [] });
});
