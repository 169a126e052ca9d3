import { Namespace } from 'kubeloop/api/core/v1';
import { startFakeCluster, startOperator, type OperatorSource } from 'kubeloop/testing';
import { namespaceInitOperator, NamespaceInitTarget } from 'kubeloop/workspace-init';
import { expect, onTestFinished } from 'vitest';
import { putTemplate, sources } from './support.js';

/** The clock stands still, so whatever happens was woken by a change and not by a retry. */
export async function start(source: OperatorSource = namespaceInitOperator) {
  const cluster = await startFakeCluster();
  const operator = await startOperator(source, cluster);
  onTestFinished(async () => {
    await operator.stop();
    await cluster.stop();
  });
  const { client } = cluster;
  const metadataOf = async (name) => (await client.get(Namespace, name)).metadata;
  return {
    cluster,
    client,
    operator,
    metadataOf,
    settle: () => operator.settled({ retry: false }),
    template: (name, ...objects) => putTemplate(client, name, ...objects),
    target: (name, templates, spec = {}) =>
      client.apply(NamespaceInitTarget, {
        metadata: { name },
        spec: {
          namespaceSelector: { matchLabels: { tenant: 'yes' } },
          sources: sources(...templates),
          ...spec,
        },
      }),
    tenant: (name, labels = {}, annotations = {}) =>
      client.create(Namespace, {
        metadata: { name, labels: { tenant: 'yes', ...labels }, annotations },
      }),
    released: async (name) =>
      (await metadataOf(name)).labels['kubeloop.dev/initialized'] === 'true',
    async statusOf(name) {
      await operator.settled({ retry: false });
      await operator.advance(1000);
      return (await client.get(NamespaceInitTarget, name)).status;
    },
  };
}

export const nextSecond = ({ metadata }) =>
  expect.poll(() => Date.now() - Date.parse(metadata.creationTimestamp)).toBeGreaterThan(1000);
