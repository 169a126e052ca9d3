import { ConfigMap } from 'kubeloop/api/core/v1';
import { checkConvergence, checkEdits, startFakeCluster, startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import greeter, { Greeting } from './greeter.js';

const ada = { metadata: { name: 'ada' }, spec: { name: 'Ada', settings: 'settings' } };
const settings = { metadata: { name: 'settings' }, data: { salutation: 'Welcome' } };

async function start() {
  const cluster = await startFakeCluster();
  onTestFinished(() => cluster.stop());
  const operator = await startOperator(greeter, cluster);
  onTestFinished(() => operator.stop());
  return { client: cluster.client, operator };
}

test('greets, and follows settings that appear later', async () => {
  const { client, operator } = await start();
  await client.create(Greeting, ada);
  await operator.settled();
  expect(await client.get(ConfigMap, 'ada')).toMatchObject({ data: { text: 'Hello, Ada' } });

  await client.create(ConfigMap, settings);
  await operator.settled();
  expect(await client.get(Greeting, 'ada')).toMatchObject({ status: { text: 'Welcome, Ada' } });
});

test('puts back a deleted ConfigMap, and writes nothing else', async () => {
  const { client, operator } = await start();
  await client.create(Greeting, ada);
  await operator.settled();
  operator.takeWrites();

  await client.delete(ConfigMap, 'ada');
  await operator.settled();
  expect(operator.takeWrites()).toMatchObject([{ verb: 'apply', kind: 'ConfigMap', name: 'ada' }]);
});

test('gets over a server that fails for a while', async () => {
  const { client, operator } = await start();
  const fault = operator.faults.fail({ verb: 'write' }, { code: 503, times: 3 });
  await client.create(Greeting, ada);
  await operator.settled();
  expect(fault.hits).toBe(3);
  expect(await client.get(Greeting, 'ada')).toMatchObject({ status: { text: 'Hello, Ada' } });
});

test('ends in the same state, whatever goes wrong on the way', async () => {
  const { runs } = await checkConvergence({
    operator: greeter,
    async scenario({ client, settled }) {
      await client.create(Greeting, ada);
      await settled();
      await client.create(ConfigMap, settings);
      await settled();
      await client.patch(Greeting, 'ada', { spec: { name: 'Countess' } });
      await client.delete(ConfigMap, 'ada');
    },
  });
  expect(runs.filter(({ outcome }) => outcome !== 'converged')).toEqual([]);
});

test('ends after an edit as it does when it starts from that spec', async () => {
  const { compared } = await checkEdits({ operator: greeter, kind: Greeting, sample: ada });
  expect(compared).toContain('set /spec/name to "Ada-2"');
}, 120_000);
