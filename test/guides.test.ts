import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { defineOperator } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { Job } from 'kubeloop/api/batch/v1';
import { ConfigMap, Event, PersistentVolumeClaim, Pod, Service } from 'kubeloop/api/core/v1';
import { startFakeCluster, startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { project, root } from './support/command.js';

// The guides say what their examples do. These tests run the examples as they stand on the page.

async function example(guide: string, index = 0) {
  const text = readFileSync(join(root, 'docs/guides', `${guide}.md`), 'utf8');
  const [, code] = [...text.matchAll(/^```ts\n(.*?)^```$/gms)][index]!;
  return import(join(project({ 'example.ts': code! }), 'example.ts'));
}

async function start(...controllers) {
  const cluster = await startFakeCluster();
  onTestFinished(() => cluster.stop());
  const operator = await startOperator(defineOperator({ name: 'guide', controllers }), cluster);
  onTestFinished(() => operator.stop());
  return { client: cluster.client, operator };
}

const labels = { app: 'web' };
const containers = [{ name: 'web', image: 'web', ports: [{ containerPort: 80 }] }];
const claim = {
  metadata: { name: 'data' },
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
} as const;

test('a Deployment gets a Service once it has the label', async () => {
  const { client, operator } = await start(...(await example('controllers')).default.controllers);
  const template = { metadata: { labels }, spec: { containers } };
  await client.create(Deployment, {
    metadata: { name: 'web' },
    spec: { selector: { matchLabels: labels }, template },
  });
  await operator.settled();
  expect(await client.get(Service, 'web')).toBeUndefined();

  await client.patch(Deployment, 'web', { metadata: { labels: { expose: 'true' } } });
  await operator.settled();
  expect((await client.get(Service, 'web'))?.spec?.ports).toMatchObject([{ port: 80 }]);
});

test("a Service's notes follow what was read", async () => {
  const { client, operator } = await start((await example('reading')).notes);
  const notes = async () => {
    await operator.settled();
    const { annotations = {} } = (await client.get(Service, 'web'))!.metadata;
    return [annotations['example.com/owner'], annotations['example.com/pods']];
  };
  await client.create(Service, {
    metadata: { name: 'web' },
    spec: { selector: labels, ports: [{ port: 80 }] },
  });
  expect(await notes()).toEqual(['nobody', '0']);

  await client.create(ConfigMap, { metadata: { name: 'team' }, data: { owner: 'ada' } });
  await client.create(Pod, { metadata: { name: 'web', labels }, spec: { containers } });
  expect(await notes()).toEqual(['ada', '1']);

  await client.patch(Pod, 'web', { metadata: { labels: { app: 'other' } } });
  expect(await notes()).toEqual(['ada', '0']);
});

test('an index finds the Pods that mount a claim', async () => {
  const { client, operator } = await start((await example('reading', 1)).unused);
  const isReported = async () => {
    await operator.settled();
    return JSON.stringify(operator.logs).includes('no Pod mounts this claim');
  };
  const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }];
  await client.create(Pod, { metadata: { name: 'web' }, spec: { containers, volumes } });
  await operator.settled();
  await client.create(PersistentVolumeClaim, claim);
  expect(await isReported()).toBe(false);

  await client.delete(Pod, 'web');
  expect(await isReported()).toBe(true);
});

test('a page that leaves a Site loses its ConfigMap', async () => {
  const { sites } = await example('children');
  const { client, operator } = await start(sites);
  const children = async () => {
    await operator.settled();
    return (await client.list(ConfigMap)).map(({ metadata }) => metadata.name);
  };
  await client.create(sites.for, { metadata: { name: 's' }, spec: { pages: { a: 'A', b: 'B' } } });
  expect(await children()).toEqual(['s-a', 's-b']);

  await client.patch(sites.for, 's', { spec: { pages: { a: null } } });
  expect(await children()).toEqual(['s-b']);
});

test('a Backup is Ready once its Job has completed, and Stalled if its bucket is wrong', async () => {
  const { backups } = await example('status');
  const { client, operator } = await start(backups);
  const conditions = async (name) => {
    await operator.settled();
    const { status } = await client.get(backups.for, name);
    return status.conditions.map((it) => `${it.type}=${it.status}`);
  };
  await client.create(backups.for, { metadata: { name: 'b' }, spec: { bucket: 'data' } });
  expect(await conditions('b')).toEqual(['Ready=Unknown', 'Reconciling=True']);
  const complete = { status: { conditions: [{ type: 'Complete', status: 'True' }] } };
  await client.patch(Job, 'b', complete, { subresource: 'status' });
  expect(await conditions('b')).toEqual(['Ready=True']);
  await client.create(backups.for, { metadata: { name: 'wrong' }, spec: { bucket: 'a/b' } });
  expect(await conditions('wrong')).toEqual(['Ready=False', 'Stalled=True']);
});

test('an empty key is reported once for each ConfigMap', async () => {
  const { client, operator } = await start((await example('state')).emptyKeys);
  const warnings = async () => {
    await operator.settled();
    return (await client.list(Event)).reduce((sum, { count = 1 }) => sum + count, 0);
  };
  const draft = { metadata: { name: 'a' }, data: { colour: '' } };
  await client.create(ConfigMap, draft);
  expect(await warnings()).toBe(1);

  await client.patch(ConfigMap, 'a', { data: { size: 'large' } });
  expect(await warnings()).toBe(1);

  await client.delete(ConfigMap, 'a');
  await client.create(ConfigMap, draft);
  expect(await warnings()).toBe(2);
});
