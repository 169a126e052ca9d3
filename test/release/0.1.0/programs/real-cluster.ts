// From real-cluster.md, and the parts of client.md and testing.md that need a real server.
import {
  createClient,
  defineController,
  defineOperator,
  isForbidden,
  isUnauthorized,
} from 'kubeloop';
import { ConfigMap, Secret, ServiceAccount } from 'kubeloop/api/core/v1';
import type { RealCluster, RealClusterOptions } from 'kubeloop/testing';
import { expect } from 'vitest';
import { start } from './support.js';

export const everyOption: RealClusterOptions = {
  crds: ['crds.yaml', new URL('file:///crds')],
  operator: defineOperator({ name: 'empty', controllers: [] }),
  apiServerFlags: ['--watch-cache=false'],
  controllers: ['namespace-controller'],
  controllerManagerFlags: ['--v=2'],
  startTimeout: 120_000,
  onProgress: (message) => message.length,
  signal: AbortSignal.abort(),
};

export async function useRealCluster(cluster: RealCluster) {
  expect(cluster.kubectl).toMatch(/kubectl/);
  const reader = await cluster.addUser({
    name: 'reader',
    groups: ['staff'],
    namespace: 'team',
    rules: [{ apiGroups: [''], resources: ['secrets'], verbs: ['get', 'list'] }],
  });
  expect(await reader.client.list(Secret, { namespace: 'team' })).toEqual([]);
  await expect(reader.client.list(Secret)).rejects.toSatisfy(isForbidden);

  const impersonating = createClient({
    connection: { ...cluster.connection, impersonate: { user: 'reader', groups: ['staff'] } },
  });
  await expect(impersonating.list(Secret)).rejects.toSatisfy(isForbidden);
  impersonating.close();
  const stranger = createClient({
    connection: { ...cluster.connection, credentials: { token: 'not-a-token' } },
  });
  await expect(stranger.list(Secret)).rejects.toSatisfy(isUnauthorized);
  stranger.close();

  const key = { namespace: 'team', name: 'watcher' };
  const account = await cluster.addServiceAccount({
    ...key,
    clusterRules: [{ apiGroups: [''], resources: ['configmaps'], verbs: ['get', 'list', 'watch'] }],
  });
  const { status } = await cluster.client.subresource<{ status: { token: string } }>(
    ServiceAccount,
    key,
    'token',
    {
      method: 'POST',
      body: { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', spec: {} },
    },
  );
  expect(status.token).toMatch(/\..*\./);

  await cluster.client.create(ConfigMap, { metadata: key });
  const writer = defineController({
    name: 'writer',
    for: { kind: ConfigMap, namespaces: ['team'] },
    reconcile: (object, ctx) => ctx.patch(ConfigMap, object, { data: { a: '1' } }),
  });
  const { operator } = await start(defineOperator({ name: 'limited', controllers: [writer] }), {
    on: cluster,
    as: account,
  });
  await operator.settled({ retry: false });
  expect(operator.failures).toMatchObject([{ ...key, error: expect.stringMatching(/patch/) }]);
}
