import { Namespace } from 'kubeloop/api/core/v1';
import { defaultTypeConfigs, FederatedTypeConfig, KubeFedConfig } from 'kubeloop/federation';
import { startFakeCluster, startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { own, system, withoutWebhooks } from './rig.js';

test('the first start completes the default types, and a later one brings none back', async () => {
  const hub = await startFakeCluster({ crds: [FederatedTypeConfig] });
  onTestFinished(() => hub.stop());
  const { client } = hub;
  const names = async () => (await client.list(FederatedTypeConfig)).map((it) => it.metadata.name);
  await client.create(Namespace, { metadata: { name: system } });
  // As a start that was cut short leaves it.
  await client.create(FederatedTypeConfig, defaultTypeConfigs()[0]);
  const operator = await startOperator(() => withoutWebhooks({ defaultTypes: true }), hub);
  onTestFinished(() => operator.stop());
  await operator.settled();
  expect(await names()).toHaveLength(10);

  await client.delete(FederatedTypeConfig, own('secrets'));
  await client.delete(KubeFedConfig, own('kubefed'));
  await operator.settled();
  await operator.restart();
  await operator.settled();
  expect(await client.get(KubeFedConfig, own('kubefed'))).toBeDefined();
  expect(await names()).toHaveLength(9);
});
