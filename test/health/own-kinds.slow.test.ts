// The kinds of the bundled controllers, judged from the status that those really write.
import { Deployment } from 'kubeloop/api/apps/v1';
import { PersistentVolumeClaim } from 'kubeloop/api/core/v1';
import { StorageClass } from 'kubeloop/api/storage/v1';
import { defineResource } from 'kubeloop';
import { WorkspaceType } from 'kubeloop/clusters';
import * as fed from 'kubeloop/federation';
import { PodSource, populatorOperator } from 'kubeloop/populator';
import { computeStatus } from 'kubeloop/status';
import { installCrds, startFakeKcp, startOperator, storageStandIns } from 'kubeloop/testing';
import { InitTarget, InitTemplate, workspaceInitOperator } from 'kubeloop/workspace-init';
import { expect, onTestFinished, test } from 'vitest';
import {
  deployment,
  everywhere,
  fakeCluster,
  fakeFederation,
  FederatedConfigMap,
  inShop,
  own,
} from '../federation/rig.js';
import { claimFor } from '../populator/rig.js';
import { Widget } from '../resource-group/fixtures.js';
import { folder } from '../support/command.js';
import { configMap, putTemplate, sources } from '../workspace-init/support.js';

const referenceTo = ({ group, version, kind, plural, scope }) => ({
  group,
  version,
  kind,
  pluralName: plural,
  scope,
});
const health = (client, kind, key) =>
  expect.poll(async () => {
    const { status, message } = computeStatus(await client.get(kind, key));
    return `${status}: ${message}`;
  });

test("federation's kinds fail with their cause, and recover", async () => {
  const { host, create, edit } = await fakeFederation({
    types: ['configmaps', 'deployments.apps'],
  });
  await health(host, fed.KubeFedCluster, own('east')).toMatch(/^Current/);

  const clusterOverrides = [{ op: 'remove', path: '/no/such' }];
  await create('a', { overrides: [{ clusterName: 'east', clusterOverrides }] });
  await health(host, FederatedConfigMap, inShop('a')).toBe(
    'Failed: Not propagated: east: ApplyOverridesFailed',
  );
  await edit('a', { overrides: null });
  await health(host, FederatedConfigMap, inShop('a')).toBe('Current: Propagated to 2 clusters');

  const [Preference, web] = [fed.ReplicaSchedulingPreference, inShop('web')];
  await host.create(Preference, {
    metadata: web,
    spec: { targetKind: 'FederatedDeployment', totalReplicas: -1 },
  });
  await health(host, Preference, web).toBe('InProgress: there is no FederatedDeployment shop/web');
  await host.create(fed.federatedKind(Deployment), {
    metadata: web,
    spec: { template: deployment() },
  });
  await health(host, Preference, web).toMatch(/^Failed: .*must not be negative/);
  await host.patch(Preference, web, {
    spec: { totalReplicas: 4, clusters: { '*': { weight: 1, maxReplicas: 1 } } },
  });
  await health(host, Preference, web).toMatch(/^InProgress: .*2 of 4/);
  await host.patch(Preference, web, { spec: { clusters: null } });
  await health(host, Preference, web).toMatch(/^Current/);

  const period = (value) =>
    host.patch(fed.KubeFedConfig, own('kubefed'), {
      spec: { clusterHealthCheck: { period: value } },
    });
  await period('soon');
  await health(host, fed.KubeFedConfig, own('kubefed')).toMatch(/^Failed: .*period/);
  await period('10s');
  await health(host, fed.KubeFedConfig, own('kubefed')).toMatch(/^Current/);

  await health(host, fed.FederatedTypeConfig, own('configmaps')).toMatch(/^Current/);
  await host.delete(fed.FederatedTypeConfig, own('namespaces'));
  await health(host, fed.FederatedTypeConfig, own('configmaps')).toMatch(
    /^Failed: .*fed enable namespaces/,
  );
});

test('a rollout waits for a first status, and not at all for a kind with none', async () => {
  const Note = defineResource({
    group: Widget.group,
    version: 'v1',
    kind: 'Note',
    plural: 'notes',
    scope: 'Namespaced',
    status: false,
  });
  const { host, east, state } = await fakeFederation({
    async before({ hub, east, west }) {
      for (const member of [east, west]) await installCrds(member, [Widget, Note]);
      for (const target of [Widget, Note]) {
        const federated = fed.federatedKind(target);
        await installCrds(hub.client, [federated]);
        await hub.client.create(fed.FederatedTypeConfig, {
          metadata: own(`${target.plural}.${target.group}`),
          spec: {
            targetType: referenceTo(target),
            federatedType: referenceTo(federated),
            propagation: 'Enabled',
          },
        });
      }
    },
  });
  const annotations = { 'kubeloop.dev/rollout-stages': '[{"clusters": ["east"]}]' };
  const [widgets, notes] = [Widget, Note].map((it) => fed.federatedKind(it));
  for (const kind of [widgets, notes])
    await host.create(kind, {
      metadata: { ...inShop('a'), annotations },
      spec: { placement: everywhere, template: {} },
    });
  await expect.poll(() => state('a', notes)).toMatchObject({ is: 'True' });
  await expect.poll(() => state('a', widgets)).toMatchObject({ west: 'WaitingForStage' });
  const status = { conditions: [{ type: 'Ready', status: 'True' }] };
  await east.patch(Widget, inShop('a'), { status }, { subresource: 'status' });
  await expect.poll(() => state('a', widgets)).toMatchObject({ is: 'True' });
});

test('an InitTarget fails while its type is missing or a workspace cannot be filled', async () => {
  const kcp = await startFakeKcp();
  onTestFinished(() => kcp.stop());
  const config = await kcp.createWorkspace('root:config', { crds: [InitTarget, InitTemplate] });
  const { client } = config;
  const type = { path: 'root', name: 'tenant' };
  await client.create(InitTarget, {
    metadata: { name: 'a' },
    spec: { workspaceTypeRef: type, sources: sources('one') },
  });
  await client.create(InitTemplate, { metadata: { name: 'one' }, spec: { template: '{{ broken' } });
  onTestFinished((await startOperator(workspaceInitOperator(), config)).stop);
  await health(client, InitTarget, 'a').toMatch(
    /^Failed: WorkspaceType root:tenant does not exist/,
  );
  await kcp.client.create(WorkspaceType, {
    metadata: { name: 'tenant' },
    spec: { initializer: true },
  });
  await health(client, InitTarget, 'a').toMatch(/^Current/);
  await kcp.createWorkspace('root:acme', { type });
  await health(client, InitTarget, 'a').toMatch(/^Failed: .*root:acme.*InitTemplate one/);
  await putTemplate(client, 'one', configMap('one', {}, { namespace: 'default' }));
  await health(client, InitTarget, 'a').toMatch(/^Current/);
});

test('a source is Failed while a claim cannot be filled from it', async () => {
  const cluster = await fakeCluster();
  const { client } = cluster;
  const images = {
    good() {},
    bad() {
      throw new Error('disk on fire');
    },
  };
  const storage = storageStandIns({ folder: folder(), images, binder: true });
  const options = { standIns: [storage.operator], clock: 'real' } as const;
  onTestFinished(
    (await startOperator(populatorOperator({ image: 'unused' }), cluster, options)).stop,
  );
  await client.create(StorageClass, {
    metadata: { name: 'immediate' },
    provisioner: storage.provisioner,
  });
  await client.create(PodSource, { metadata: { name: 'seed' }, spec: { image: 'bad' } });
  await health(client, PodSource, 'seed').toMatch(/^Current/);
  const claim = await client.create(PersistentVolumeClaim, claimFor(PodSource, 'seed'));
  await health(client, PodSource, 'seed').toContain(
    `Failed: filling PersistentVolumeClaim default/${claim.metadata.name}`,
  );
  await client.patch(PodSource, 'seed', { spec: { image: 'good' } });
  await health(client, PersistentVolumeClaim, claim).toMatch(/^Current/);
  await health(client, PodSource, 'seed').toMatch(/^Current/);
});
