import type { Client } from 'kubeloop';
import { Namespace, Secret } from 'kubeloop/api/core/v1';
import { checkConvergence, checkEdits, startFakeCluster, startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import sharer, { consent, SharedSecret } from './operator.js';

const source = { namespace: 'default', name: 'registry' };
const tenant = { tenant: 'true' };
const eu = { region: 'eu' };
const shared = {
  metadata: { name: 'registry' },
  spec: { source, namespaceLabels: tenant, clusterLabels: eu },
};

const addTenant = (client: Client, name: string) =>
  client.create(Namespace, { metadata: { name, labels: tenant } });

const addSource = (client: Client) =>
  client.create(Secret, {
    metadata: { ...source, annotations: { [consent]: 'registry' } },
    stringData: { token: 'one' },
  });

/** The token in each namespace. */
async function tokens(client: Client) {
  const secrets = await client.list(Secret, { fields: { 'metadata.name': 'registry' } });
  return Object.fromEntries(secrets.map((it) => [it.metadata.namespace, atob(it.data!.token!)]));
}

async function start() {
  const clusters = await Promise.all([startFakeCluster(), startFakeCluster(), startFakeCluster()]);
  const [hub, paris, ohio] = clusters;
  for (const cluster of clusters) {
    onTestFinished(() => cluster.stop());
    await addTenant(cluster.client, 'a');
  }
  const operator = await startOperator(sharer, hub, {
    members: { paris: { ...paris, labels: eu }, ohio },
  });
  onTestFinished(() => operator.stop());
  await addSource(hub.client);
  await hub.client.create(SharedSecret, shared);
  await operator.settled();
  return { operator, hub: hub.client, paris: paris.client, ohio: ohio.client };
}

test('copies to the selected namespaces of the selected clusters, and follows changes', async () => {
  const { operator, hub, paris, ohio } = await start();
  await addTenant(paris, 'b');
  await hub.patch(Namespace, 'default', { metadata: { labels: tenant } });
  await hub.patch(Secret, source, { data: { token: btoa('two') } });
  await operator.settled();
  expect(await tokens(hub)).toEqual({ default: 'two', a: 'two' });
  expect(await tokens(paris)).toEqual({ a: 'two', b: 'two' });
  expect(await tokens(ohio)).toEqual({});
  expect(await hub.get(SharedSecret, 'registry')).toMatchObject({
    status: { copies: 3, conditions: [{ type: 'Ready', status: 'True' }] },
  });
});

test("leaves a stranger's Secret alone, and still removes deselected copies", async () => {
  const { operator, hub, paris } = await start();
  await hub.create(Namespace, { metadata: { name: 'b' } });
  await hub.create(Secret, {
    metadata: { ...source, namespace: 'b' },
    stringData: { token: 'own' },
  });
  await hub.patch(Namespace, 'b', { metadata: { labels: tenant } });
  await hub.patch(Namespace, 'a', { metadata: { labels: { tenant: null } } });
  await hub.patch(SharedSecret, 'registry', { spec: { clusterLabels: null } });
  await operator.settled();
  expect(await tokens(hub)).toEqual({ default: 'one', b: 'own' });
  expect(await tokens(paris)).toEqual({});
  expect(await hub.get(SharedSecret, 'registry')).toMatchObject({
    status: { conditions: [{ status: 'False', message: expect.stringContaining('b/registry') }] },
  });
});

test('takes the copies back when the source withdraws its consent', async () => {
  const { operator, hub, paris } = await start();
  await hub.patch(Secret, source, { metadata: { annotations: { [consent]: 'another' } } });
  await operator.settled();
  expect(await tokens(hub)).toEqual({ default: 'one' });
  expect(await tokens(paris)).toEqual({});
});

test('deletes the copies with the SharedSecret', async () => {
  const { operator, hub, paris } = await start();
  await hub.delete(SharedSecret, 'registry');
  await operator.settled();
  await expect.poll(() => tokens(hub)).toEqual({ default: 'one' });
  expect(await tokens(paris)).toEqual({});
});

test('ends in the same state, whatever goes wrong on the way', async () => {
  const { runs } = await checkConvergence({
    operator: sharer,
    members: { paris: { labels: eu } },
    faultRuns: 2,
    async scenario({ client, cluster, settled }) {
      await addSource(client);
      await addTenant(client, 'a');
      await addTenant(cluster('paris').client, 'a');
      await client.create(SharedSecret, shared);
      await settled();
      await client.patch(Namespace, 'a', { metadata: { labels: { tenant: null } } });
      await client.patch(Secret, source, { data: { token: btoa('two') } });
    },
  });
  expect(runs.filter(({ outcome }) => outcome !== 'converged')).toEqual([]);
}, 180_000);

test('follows every edit, and leaves no copy behind', async () => {
  const { compared } = await checkEdits({
    operator: sharer,
    kind: SharedSecret,
    sample: shared,
    members: { paris: { labels: eu } },
    async setup({ client, cluster }) {
      await addSource(client);
      await addTenant(client, 'a');
      await addTenant(cluster('paris').client, 'a');
    },
    maxEdits: 10,
  });
  expect(compared).toContain('remove /spec/clusterLabels');
}, 180_000);
