import type { Client } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Secret } from 'kubeloop/api/core/v1';
import { checkConvergence, checkEdits, startFakeCluster, startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import restarter, { optIn, restartedFor } from './operator.js';

const pod = {
  containers: [{ name: 'app', image: 'app', envFrom: [{ secretRef: { name: 'login' } }] }],
  volumes: [
    { name: 'settings', configMap: { name: 'settings' } },
    { name: 'extra', projected: { sources: [{ configMap: { name: 'extra', optional: true } }] } },
  ],
};

async function install(client: Client) {
  await client.create(ConfigMap, { metadata: { name: 'settings' }, data: { colour: 'red' } });
  await client.create(Secret, { metadata: { name: 'login' }, stringData: { password: 'one' } });
  for (const [name, labels] of Object.entries({ web: optIn, other: {} })) {
    const template = { metadata: { labels: { name } }, spec: pod };
    const spec = { selector: { matchLabels: { name } }, template };
    await client.create(Deployment, { metadata: { name, labels }, spec });
  }
}

/** A Deployment's generation counts the changes of its spec. */
const rollouts = async (client: Client, name = 'web') =>
  (await client.get(Deployment, name))!.metadata.generation! - 1;

async function start() {
  const cluster = await startFakeCluster();
  onTestFinished(() => cluster.stop());
  await install(cluster.client);
  const operator = await startOperator(restarter, cluster);
  onTestFinished(() => operator.stop());
  await operator.settled();
  return { client: cluster.client, operator };
}

test('restarts a Deployment that opted in, once for each change', async () => {
  const { client, operator } = await start();
  await client.patch(ConfigMap, 'settings', { data: { colour: 'blue' } });
  await operator.settled();
  await client.create(ConfigMap, { metadata: { name: 'extra' }, data: { debug: 'true' } });
  await operator.settled();
  const login = await client.patch(Secret, 'login', { data: { password: btoa('two') } });
  await operator.settled();
  expect([await rollouts(client), await rollouts(client, 'other')]).toEqual([3, 0]);
  // It says why, and nothing about the password.
  expect((await client.get(Deployment, 'web'))?.spec?.template.metadata?.annotations).toEqual({
    [restartedFor]: `Secret/login@${login.metadata.resourceVersion}`,
  });
});

test('restarts nothing for its own start, a label, or a deletion', async () => {
  const { client, operator } = await start();
  await operator.restart();
  await client.patch(Secret, 'login', { metadata: { labels: { team: 'a' } } });
  await client.delete(ConfigMap, 'settings');
  await operator.settled();
  await client.create(ConfigMap, { metadata: { name: 'settings' }, data: { colour: 'red' } });
  await operator.settled();
  expect(await rollouts(client)).toBe(0);
});

test('adds no rollout to one that brings a new reference', async () => {
  const { client, operator } = await start();
  await client.create(ConfigMap, { metadata: { name: 'more' }, data: { a: 'b' } });
  const volumes = [{ name: 'more', configMap: { name: 'more' } }];
  await client.patch(Deployment, 'web', { spec: { template: { spec: { volumes } } } });
  await operator.settled();
  expect(await rollouts(client)).toBe(1);
});

test('is not put off by a name that is very long, or that no object could have', async () => {
  const { client, operator } = await start();
  const long = 'a'.repeat(253);
  const volumes = [long, 'My Café/1'].map((name, at) => ({ name: `v${at}`, configMap: { name } }));
  await client.patch(Deployment, 'web', { spec: { template: { spec: { volumes } } } });
  await operator.settled();
  await client.create(ConfigMap, { metadata: { name: long }, data: { a: 'b' } });
  await operator.settled();
  expect(await rollouts(client)).toBe(2);
  expect(Object.keys((await client.list(Secret)).at(-1)!.data!)).toEqual(['digests']);
});

test('restarts exactly once, whatever goes wrong on the way', async () => {
  const { runs } = await checkConvergence({
    operator: restarter,
    faultRuns: 2,
    setup: ({ client }) => install(client),
    async scenario({ client, settled }) {
      await settled();
      await client.patch(ConfigMap, 'settings', { data: { colour: 'blue' } });
    },
    observe: ({ client }) => rollouts(client),
    normalize: (text) => text.replace(/@\d+/, '@version'),
  });
  expect(runs.filter(({ outcome }) => outcome !== 'converged')).toEqual([]);
}, 180_000);

test('keeps a record of only what the Deployment now uses', async () => {
  const labels = { name: 'shop' };
  const { compared } = await checkEdits({
    operator: restarter,
    kind: Deployment,
    sample: {
      metadata: { name: 'shop', labels: optIn },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } },
    },
    setup: ({ client }) => install(client),
    // A built-in kind has no CRD from which edits could come.
    values: {
      '/spec/template/spec/volumes': [undefined, pod.volumes.slice(1)],
      '/spec/template/spec/containers/0/envFrom': [undefined],
    },
  });
  expect(compared).toHaveLength(3);
}, 180_000);
