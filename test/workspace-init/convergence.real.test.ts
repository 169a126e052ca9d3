import { ConfigMap, Namespace } from 'kubeloop/api/core/v1';
import { LogicalCluster, WorkspaceType } from 'kubeloop/clusters';
import { checkConvergence, startFakeCluster, startFakeKcp, startOperator } from 'kubeloop/testing';
import {
  InitTarget,
  InitTemplate,
  namespaceInitOperator,
  NamespaceInitTarget,
  workspaceInitOperator,
} from 'kubeloop/workspace-init';
import { test } from 'vitest';
import { configMap, configMapsIn, namespace, putTemplate, sources } from './support.js';

const timeout = 180_000;
const generated = (metadata = {}) =>
  configMap(undefined, {}, { generateName: 'job-', ...metadata });
/** A generated name follows from the tenant's identity, which differs between runs. */
const normalize = (text) => text.replace(/job-[\da-f]{8}/g, 'job-');

// Side by side, since the first spends much of its time waiting for its status to settle.
test.concurrent(
  'namespace-init converges',
  async ({ expect }) => {
    await checkConvergence({
      operator: namespaceInitOperator,
      crds: [InitTemplate, NamespaceInitTarget],
      normalize,
      faultRuns: 3,
      async setup({ client }) {
        await putTemplate(client, 'a', configMap('{{ .Namespace }}'), generated());
        for (const name of ['a', 'b']) {
          const spec = {
            namespaceSelector: { matchLabels: { tenant: 'yes' } },
            sources: sources(name),
          };
          await client.create(NamespaceInitTarget, { metadata: { name }, spec });
        }
      },
      async scenario({ client, settled }) {
        await client.create(Namespace, { metadata: { name: 'acme', labels: { tenant: 'yes' } } });
        await settled();
        await putTemplate(client, 'b', configMap('late'));
        await settled();
        expect(
          (await client.get(Namespace, 'acme')).metadata.labels['kubeloop.dev/initialized'],
        ).toBe('true');
        expect(await configMapsIn(client, 'acme')).toHaveLength(3);
      },
    });
  },
  timeout,
);

test.concurrent(
  'namespace-init converges with sync',
  async ({ expect }) => {
    const role = {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'ClusterRole',
      metadata: { name: '{{ .Namespace }}-view' },
    };
    await checkConvergence({
      operator: namespaceInitOperator,
      startCluster: () => startFakeCluster({ crds: [InitTemplate, NamespaceInitTarget] }),
      faultRuns: 3,
      async setup({ client }) {
        await putTemplate(client, 'a', configMap('kept', { v: '1' }), configMap('old'), role);
        const namespaceSelector = { matchLabels: { tenant: 'yes' } };
        const spec = { namespaceSelector, sources: sources('a'), sync: true };
        await client.create(NamespaceInitTarget, { metadata: { name: 'a' }, spec });
      },
      async scenario({ client, settled }) {
        await client.create(Namespace, { metadata: { name: 'acme', labels: { tenant: 'yes' } } });
        await settled();
        await putTemplate(client, 'a', configMap('kept', { v: '2' }), role);
        await settled();
        expect(await client.list(ConfigMap, { namespace: 'acme' })).toMatchObject([
          { data: { v: '2' } },
        ]);
      },
    });
  },
  timeout,
);

test('an edit rolls out after a conflict that no change caused', async ({
  expect,
  onTestFinished,
}) => {
  const { client, ...cluster } = await startFakeCluster({
    crds: [InitTemplate, NamespaceInitTarget],
  });
  onTestFinished(cluster.stop);
  await putTemplate(client, 'a', configMap('kept', { v: '1' }));
  const spec = {
    namespaceSelector: { matchLabels: { tenant: 'yes' } },
    sources: sources('a'),
    sync: true,
  };
  await client.create(NamespaceInitTarget, { metadata: { name: 'a' }, spec });
  await client.create(Namespace, { metadata: { name: 'acme', labels: { tenant: 'yes' } } });
  const operator = await startOperator(namespaceInitOperator, { client, ...cluster });
  onTestFinished(() => operator.stop());
  await operator.settled();
  const conflict = operator.faults.conflict({ kind: NamespaceInitTarget, verb: 'write' });
  await putTemplate(client, 'a', configMap('kept', { v: '2' }));
  await operator.settled();
  await operator.advance(1000);
  expect(conflict.hits).toBe(1);
  expect(await client.list(ConfigMap, { namespace: 'acme' })).toMatchObject([{ data: { v: '2' } }]);

  operator.faults.conflict({ kind: NamespaceInitTarget, verb: 'write' }, { times: Infinity });
  await putTemplate(client, 'a', configMap('kept', { v: '3' }));
  await operator.settled({ retry: false });
  await operator.advance(1000);
  expect(operator.failures).toMatchObject([{ name: 'a' }]);
});

test.concurrent(
  'workspace-init converges',
  async ({ expect }) => {
    const inTeam = { namespace: 'team' };
    await checkConvergence({
      operator: () => workspaceInitOperator(),
      startCluster: () => startFakeKcp({ crds: [InitTarget, InitTemplate], lag: 0 }),
      normalize,
      faultRuns: 3,
      async setup({ client }) {
        await client.create(WorkspaceType, {
          metadata: { name: 'tenant' },
          spec: { initializer: true },
        });
        await putTemplate(client, 'a', generated(inTeam), namespace('team'));
        for (const [name, path] of Object.entries({ a: '', b: 'root' })) {
          const spec = { workspaceTypeRef: { path, name: 'tenant' }, sources: sources(name) };
          await client.create(InitTarget, { metadata: { name }, spec });
        }
      },
      outside: () => ({ content: [] }),
      async scenario({ hub, client, outside, settled }) {
        const acme = await hub.createWorkspace('root:acme', { type: { name: 'tenant' } });
        await settled();
        await putTemplate(client, 'b', configMap('late', {}, inTeam));
        await settled();
        expect(
          (await acme.client.get(LogicalCluster, 'cluster')).status.initializers ?? [],
        ).toEqual([]);
        outside.content = (await configMapsIn(acme.client, 'team')).map(normalize);
        expect(outside.content).toEqual(['job-', 'late']);
      },
    });
  },
  timeout,
);
