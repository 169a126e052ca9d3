import { Deployment } from 'kubeloop/api/apps/v1';
import { Pod, Secret } from 'kubeloop/api/core/v1';
import { federatedKind, KubeFedConfig, ReplicaSchedulingPreference } from 'kubeloop/federation';
import { expect, test } from 'vitest';
import { deployment, eventsOf, fakeFederation, inShop, own } from './rig.js';

const FederatedDeployment = federatedKind(Deployment);
const web = inShop('web');

async function scheduled(preferences, { placement = {}, config = {}, conflicts = 0 } = {}) {
  const rig = await fakeFederation({ types: ['deployments.apps'], config });
  const { host, east, west } = rig;
  if (conflicts)
    rig.operator.faults.conflict(
      { verb: 'update', kind: FederatedDeployment },
      { times: conflicts },
    );
  await host.create(FederatedDeployment, {
    metadata: web,
    spec: { placement, template: deployment() },
  });
  const spec = { targetKind: 'FederatedDeployment', totalReplicas: 10, ...preferences };
  await host.create(ReplicaSchedulingPreference, { metadata: web, spec });
  const replicas = () =>
    Promise.all([east, west].map(async (it) => (await it.get(Deployment, web))?.spec.replicas));
  return {
    ...rig,
    replicas,
    prefer: (spec) => host.patch(ReplicaSchedulingPreference, web, { spec }),
  };
}

test('a conflict that lasts is a failure of the preference', async () => {
  const { host } = await scheduled({}, { conflicts: Infinity });
  await expect.poll(() => eventsOf(host, 'web')).toContain('cannot update FederatedDeployment');
});

test('running replicas move only with rebalance', async () => {
  const { east, west, replicas, prefer, operator } = await scheduled({}, { conflicts: 1 });
  await expect.poll(replicas).toEqual([5, 5]);
  expect(
    operator.logs.filter((it) => it.level === 'error' && it.controller.startsWith('rsp')),
  ).toEqual([]);
  const status = { replicas: 5, readyReplicas: 5 };
  for (const it of [east, west])
    await it.patch(Deployment, web, { status }, { subresource: 'status' });
  await operator.settled();
  await prefer({ clusters: { east: { weight: 4 }, west: { weight: 1 } } });
  await operator.settled();
  expect(await replicas()).toEqual([5, 5]);
  await prefer({ rebalance: true });
  await expect.poll(replicas).toEqual([8, 2]);
});

test('replicas that a cluster cannot schedule overflow to another', async () => {
  const { east, replicas } = await scheduled({ rebalance: true });
  await expect.poll(replicas).toEqual([5, 5]);
  const lastTransitionTime = '2020-01-01T00:00:00Z';
  const conditions = [
    { type: 'PodScheduled', status: 'False', reason: 'Unschedulable', lastTransitionTime },
  ];
  for (const name of ['a', 'b']) {
    const { metadata, spec } = deployment().spec.template;
    const pod = await east.create(Pod, { metadata: { ...metadata, ...inShop(name) }, spec });
    await east.patch(Pod, pod, { status: { conditions } }, { subresource: 'status' });
  }
  await east.patch(Deployment, web, { status: { replicas: 5 } }, { subresource: 'status' });
  await expect.poll(replicas).toEqual([5, 7]);
});

test('a selector can narrow the candidates, and bad preferences change nothing', async () => {
  const placement = { clusterSelector: { matchLabels: { region: 'eu' } } };
  const { host, replicas, prefer } = await scheduled(
    { intersectWithClusterSelector: true },
    { placement },
  );
  await expect.poll(replicas).toEqual([undefined, 10]);
  await prefer({ totalReplicas: -1 });
  await expect.poll(() => eventsOf(host, 'web')).toContain('must not be negative');
  expect(await replicas()).toEqual([undefined, 10]);
});

test('replicas leave an unready cluster after unavailableDelay', async () => {
  const config = {
    clusterHealthCheck: { period: '200ms', timeout: '10s' },
    controllerDuration: { unavailableDelay: '1h' },
  };
  const { host, replicas, state } = await scheduled({}, { config });
  await expect.poll(replicas).toEqual([5, 5]);
  await host.delete(Secret, own('west'));
  await expect
    .poll(() => state('web', FederatedDeployment))
    .toMatchObject({ west: 'ClusterNotReady' });
  expect(await replicas()).toEqual([5, 5]);
  await host.patch(KubeFedConfig, own('kubefed'), {
    spec: { controllerDuration: { unavailableDelay: '1s' } },
  });
  await expect.poll(replicas).toEqual([10, 5]);
});

test('replicas leave a member that keeps refusing the copy, and return when it takes it', async () => {
  const { west, replicas, operator } = await scheduled({ rebalance: true });
  await expect.poll(replicas).toEqual([5, 5]);
  const match = { cluster: 'west', verb: 'write', kind: Deployment };
  const refusal = operator.faults.fail(match, { code: 403, times: Infinity });
  await west.delete(Deployment, web);
  await expect.poll(replicas).toEqual([10, undefined]);
  refusal.remove();
  await expect.poll(replicas).toEqual([5, 5]);
});
