import { Deployment } from 'kubeloop/api/apps/v1';
import { federatedKind, KubeFedCluster, ReplicaSchedulingPreference } from 'kubeloop/federation';
import { checkConvergence, installCrds } from 'kubeloop/testing';
import { expect, test, vi } from 'vitest';
import {
  deployment,
  everywhere,
  FederatedConfigMap,
  federateNamespace,
  inShop,
  install,
  join,
  only,
  ownCrds,
  withoutWebhooks,
} from './rig.js';

test('federation converges, and its crashes leave no timer', { timeout: 600_000 }, async () => {
  const [set, clear] = [vi.spyOn(globalThis, 'setInterval'), vi.spyOn(globalThis, 'clearInterval')];
  const { runs } = await checkConvergence({
    operator: () => withoutWebhooks(),
    exempt: [{ kind: KubeFedCluster, fields: ['/status/conditions/*/lastProbeTime'] }],
    // A PropagatedVersion holds a copy's resourceVersion or generation, which depends on the order of writes.
    normalize: (text) => text.replace(/^(rv|gen):\d+$/, '$1'),
    maxCrashes: 4,
    faultRuns: 2,
    async setup({ client, addCluster }) {
      const types = ['configmaps', 'deployments.apps'];
      await installCrds(client, ownCrds(types));
      await install(client, { types });
      for (const name of ['east', 'west'])
        await join(client, name, (await addCluster(name)).connection);
      await federateNamespace(client, 'shop');
    },
    async scenario({ client, settled }) {
      const spec = { placement: everywhere, template: { data: { a: '1' } } };
      for (const name of ['moved', 'deleted'])
        await client.create(FederatedConfigMap, { metadata: inShop(name), spec });
      const metadata = inShop('web');
      await client.create(federatedKind(Deployment), {
        metadata,
        spec: { template: deployment() },
      });
      await client.create(ReplicaSchedulingPreference, {
        metadata,
        spec: { targetKind: 'FederatedDeployment', totalReplicas: 4 },
      });
      await settled();
      await client.patch(FederatedConfigMap, inShop('moved'), {
        spec: { placement: only('east'), template: { data: { a: '2' } } },
      });
      await client.delete(FederatedConfigMap, inShop('deleted'));
    },
  });
  expect(runs.filter(({ outcome }) => outcome !== 'converged')).toEqual([]);
  expect(runs.length).toBeGreaterThan(6);
  const cleared = new Set(clear.mock.calls.flat());
  const left = set.mock.calls.filter((_, at) => !cleared.has(set.mock.results[at]!.value));
  expect(left.map(([, ms]) => ms)).toEqual([]);
});
