import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import { Deployment } from 'kubeloop/api/apps/v1';
import { Job } from 'kubeloop/api/batch/v1';
import { ConfigMap, Namespace, Secret, Service } from 'kubeloop/api/core/v1';
import { ClusterRole } from 'kubeloop/api/rbac/v1';
import {
  KubeFedCluster,
  OverridePolicy,
  PolicyBinding,
  PropagationPolicy,
} from 'kubeloop/federation';
import { computeStatus } from 'kubeloop/status';
import { installCrds } from 'kubeloop/testing';
import { describe, expect, test } from 'vitest';
import { RolloutRevision } from '../../src/operators/federation/api/revision.js';
import { bindingState, makeHealthy, onlyIn, policyFederation, selecting } from './policy-rig.js';
import {
  deployment,
  eventsOf,
  FederatedNamespace,
  Gadget,
  inShop,
  inSync,
  join,
  only,
  own,
} from './rig.js';

const a = (value) => ({ a: value });
const labelOf = async (client, kind, key) =>
  (await client.get(kind, key)).metadata.labels?.['kubefed.io/managed'];

/** A ConfigMap `c` that the policy `p` has put into both members. */
async function placed(spec = {}, options = {}) {
  const fleet = await policyFederation(options);
  await fleet.policy('p', spec);
  await fleet.configMap('c');
  await expect.poll(() => fleet.bound('c-configmap')).toEqual(inSync);
  return fleet;
}

function withConfig(name) {
  const { spec } = deployment();
  spec.template.spec.containers[0].envFrom = [{ configMapRef: { name } }];
  return spec;
}

describe('a template', () => {
  test('is created, updated, repaired and deleted, and a restart writes nothing', async () => {
    const { host, east, data, bound, operator } = await placed();
    const { resourceVersion } = (await host.get(ConfigMap, inShop('c'))).metadata;
    await east.patch(ConfigMap, inShop('c'), { data: a('drifted') });
    await expect.poll(() => data('c')).toEqual([a('1'), a('1')]);
    expect((await host.get(ConfigMap, inShop('c'))).metadata.resourceVersion).toBe(resourceVersion);
    await host.patch(ConfigMap, inShop('c'), { data: a('2') });
    await expect.poll(() => data('c')).toEqual([a('2'), a('2')]);
    await operator.settled();
    operator.takeWrites();
    await operator.restart();
    await operator.settled();
    expect(operator.takeWrites().filter(({ kind }) => kind !== 'KubeFedCluster')).toEqual([]);

    await host.delete(ConfigMap, inShop('c'));
    await expect.poll(() => data('c')).toEqual([undefined, undefined]);
    await expect.poll(() => bound('c-configmap')).toBeUndefined();
  });

  test('loses its copies when it was deleted while the operator was down', async () => {
    const { host, data, whileDown } = await placed();
    await whileDown(() => host.delete(ConfigMap, inShop('c')));
    await expect.poll(() => data('c')).toEqual([undefined, undefined]);
  });

  test('keeps its copies without a policy, and lets go of them with its binding', async () => {
    const { host, east, data, bound } = await placed();
    await host.delete(PropagationPolicy, inShop('p'));
    await expect.poll(() => bound('c-configmap')).toMatchObject({ is: 'NoPolicy' });
    await host.delete(PolicyBinding, inShop('c-configmap'));
    await expect.poll(() => labelOf(east, ConfigMap, inShop('c'))).toBeUndefined();
    await expect.poll(() => host.get(PolicyBinding, inShop('c-configmap'))).toBeUndefined();
    expect(await data('c')).toEqual([a('1'), a('1')]);
  });

  test.each([
    ['itself', (host) => host.delete(ConfigMap, inShop('c'))],
    ['its Namespace', (host) => host.delete(Namespace, 'shop')],
  ])('leaves preserved copies when it is deleted with %s', async (_, remove) => {
    const { host, east, data } = await placed({ preserveResourcesOnDeletion: true });
    await remove(host);
    await expect.poll(() => host.list(PolicyBinding)).toEqual([]);
    if (_ !== 'itself') await expect.poll(() => host.get(Namespace, 'shop')).toBeUndefined();
    expect(await data('c')).toEqual([a('1'), a('1')]);
    expect(await labelOf(east, ConfigMap, inShop('c'))).toBeUndefined();
  });

  test('leaves its copies when it is deleted with --cascade=orphan', async () => {
    const { host, east, data } = await placed();
    await host.delete(ConfigMap, inShop('c'), { propagationPolicy: 'Orphan' });
    await expect.poll(() => host.list(PolicyBinding)).toEqual([]);
    expect(await data('c')).toEqual([a('1'), a('1')]);
    expect(await labelOf(east, ConfigMap, inShop('c'))).toBeUndefined();
  });

  test("leaves a member's own object alone, unless the policy overwrites", async () => {
    const { host, east, policy, editPolicy, configMap, data, bound } = await policyFederation();
    await expect.poll(() => east.get(Namespace, 'shop')).toBeDefined();
    await east.create(ConfigMap, { metadata: inShop('c'), data: a('theirs') });
    await policy('p');
    await configMap('c');
    await expect
      .poll(() => bound('c-configmap'))
      .toMatchObject({ east: 'AlreadyExists', west: 'ok' });
    await expect.poll(() => eventsOf(host, 'c')).toContain('set conflictResolution: Overwrite');
    await editPolicy('p', { conflictResolution: 'Overwrite' });
    await expect.poll(() => data('c')).toEqual([a('1'), a('1')]);
  });

  test('is not written to a suspended member', async () => {
    const { host, editPolicy, data, bound } = await placed();
    await editPolicy('p', { suspension: { dispatchingOnClusters: { clusterNames: ['west'] } } });
    await expect.poll(() => bound('c-configmap')).toMatchObject({ west: 'Paused' });
    await host.patch(ConfigMap, inShop('c'), { data: a('2') });
    await expect.poll(() => data('c')).toEqual([a('2'), a('1')]);
    await editPolicy('p', { suspension: null });
    await expect.poll(() => data('c')).toEqual([a('2'), a('2')]);
  });

  test('yields to a federated object of its name, which keeps the copies', async () => {
    const { host, east, create, data, state, operator } = await placed();
    const { uid } = (await east.get(ConfigMap, inShop('c'))).metadata;
    await create('c', { template: { data: { b: '1' } } });
    await expect.poll(() => host.list(PolicyBinding)).toEqual([]);
    await expect.poll(() => state('c')).toEqual(inSync);
    await host.delete(ConfigMap, inShop('c'));
    await operator.settled();
    expect(await data('c')).toEqual([{ b: '1' }, { b: '1' }]);
    expect((await east.get(ConfigMap, inShop('c'))).metadata.uid).toBe(uid);
  });

  test('that is a Job runs again when it is made anew', async () => {
    const { host, east, policy, bound, whileDown } = await policyFederation();
    const spec = {
      template: { spec: { restartPolicy: 'Never', containers: [{ name: 'a', image: 'a' }] } },
    };
    await policy('p', { resourceSelectors: [selecting(Job)] });
    await host.create(Job, { metadata: inShop('j'), spec });
    await expect.poll(() => bound('j-job')).toEqual(inSync);
    const uidOf = async () => (await east.get(Job, inShop('j')))?.metadata.uid;
    const first = await uidOf();
    await whileDown(async () => {
      await host.delete(Job, inShop('j'), { propagationPolicy: 'Background' });
      await host.create(Job, { metadata: inShop('j'), spec });
    });
    await expect.poll(async () => ![first, undefined].includes(await uidOf())).toBe(true);
  });

  test('that is a Service keeps only the node port that its author chose', async () => {
    const { host, east, policy, bound } = await policyFederation();
    await policy('p', { resourceSelectors: [selecting(Service)] });
    const ports = [
      { name: 'a', port: 80, nodePort: 31_000 },
      { name: 'b', port: 81 },
    ];
    await host.create(Service, { metadata: inShop('s'), spec: { type: 'NodePort', ports } });
    await expect.poll(() => bound('s-service')).toEqual(inSync);
    const { spec, metadata } = await east.get(Service, inShop('s'));
    expect(spec.ports[0].nodePort).toBe(31_000);
    expect(JSON.stringify(metadata.managedFields).match(/f:nodePort|f:clusterIP/g)).toEqual([
      'f:nodePort',
    ]);
  });
});

describe('a bad day', () => {
  test('a deleted binding comes back, and no copy goes', async () => {
    const { host, bound, memberWrites, operator } = await placed();
    const uidOf = async () => (await host.get(PolicyBinding, inShop('c-configmap')))?.status?.uid;
    const first = await uidOf();
    await host.delete(PolicyBinding, inShop('c-configmap'));
    await expect.poll(async () => ![first, undefined].includes(await uidOf())).toBe(true);
    await operator.settled();
    expect(await bound('c-configmap')).toEqual(inSync);
    expect(memberWrites().filter(({ verb }) => verb === 'delete')).toEqual([]);
  });

  test.each(['its template comes', 'it is deleted'])(
    'a binding that is restored alone deletes nothing, when %s',
    async (ending) => {
      const { host, configMap, data, bound, whileDown } = await placed();
      const key = inShop('c-configmap');
      await whileDown(async () => {
        const { spec, metadata } = await host.get(PolicyBinding, key);
        await host.patch(PolicyBinding, key, { metadata: { finalizers: null } });
        await Promise.all([host.delete(PolicyBinding, key), host.delete(ConfigMap, inShop('c'))]);
        await host.create(PolicyBinding, {
          metadata: { ...key, finalizers: metadata.finalizers },
          spec,
        });
      });
      await expect.poll(() => bound('c-configmap')).toEqual({ is: 'TemplateMissing' });
      expect(await data('c')).toEqual([a('1'), a('1')]);
      if (ending === 'its template comes') {
        await configMap('c', a('2'));
        await expect.poll(() => data('c')).toEqual([a('2'), a('2')]);
      } else {
        await host.delete(PolicyBinding, key);
        await expect.poll(() => host.get(PolicyBinding, key)).toBeUndefined();
        expect(await data('c')).toEqual([a('1'), a('1')]);
      }
    },
  );

  test('a crash before the status was written does not leave the copies behind', async () => {
    const { host, data, whileDown } = await placed();
    await whileDown(async () => {
      await host.patch(
        PolicyBinding,
        inShop('c-configmap'),
        { status: null },
        { subresource: 'status' },
      );
      await host.delete(ConfigMap, inShop('c'));
    });
    await expect.poll(() => data('c')).toEqual([undefined, undefined]);
  });

  test('objects that go with their CRD keep their copies', async () => {
    const { host, east, west, policy, whileDown } = await policyFederation();
    await Promise.all([host, east, west].map((it) => installCrds(it, [Gadget])));
    await policy('p', { resourceSelectors: [selecting(Gadget)] });
    await host.create(Gadget, { metadata: inShop('g'), spec: {} });
    await expect
      .poll(async () => (await host.list(PolicyBinding))[0]?.status?.clusters)
      .toHaveLength(2);
    await host.delete(CustomResourceDefinition, 'gadgets.example.com');
    await expect
      .poll(() => host.get(CustomResourceDefinition, 'gadgets.example.com'))
      .toBeUndefined();
    await whileDown(() => installCrds(host, [Gadget]));
    await expect.poll(() => host.list(PolicyBinding)).toEqual([]);
    expect(await east.get(Gadget, inShop('g'))).toBeDefined();
  });

  test.each([
    [
      'an edit of the policy',
      ({ editPolicy }) =>
        editPolicy('p', { placement: { clusterAffinity: { exclude: ['west'] } } }),
    ],
    [
      'a spread',
      ({ editPolicy }) => editPolicy('p', { placement: { spreadConstraints: [{ maxGroups: 1 }] } }),
    ],
    [
      "a member's labels",
      ({ host }) =>
        host.patch(KubeFedCluster, own('west'), { metadata: { labels: { region: null } } }),
    ],
    [
      'a FederatedNamespace',
      ({ host }) =>
        host.patch(FederatedNamespace, inShop('shop'), { spec: { placement: only('east') } }),
    ],
    [
      'another policy',
      async ({ host, clusterPolicy }) => {
        await clusterPolicy('rest', { placement: onlyIn('east') });
        await host.delete(PropagationPolicy, inShop('p'));
      },
    ],
  ])('many removals by %s wait for a confirmation', async (_, change) => {
    const fleet = await policyFederation({ maxRemovals: 2 });
    const { host, data, bound } = fleet;
    const names = ['c', 'd', 'e'];
    const labelSelector = { matchExpressions: [{ key: 'region', operator: 'Exists' }] };
    await fleet.policy('p', { placement: { clusterAffinity: { labelSelector } } });
    for (const name of names) await fleet.configMap(name);
    for (const name of names) await expect.poll(() => bound(`${name}-configmap`)).toEqual(inSync);
    await change(fleet);
    for (const name of names)
      await expect
        .poll(() => bound(`${name}-configmap`))
        .toMatchObject({ west: 'MassRemovalHeld' });
    const annotations = { 'kubeloop.dev/confirm-removal': 'west' };
    await host.patch(PolicyBinding, inShop('c-configmap'), { metadata: { annotations } });
    await expect.poll(() => data('c')).toEqual([a('1'), undefined]);
    expect(await data('d')).toEqual([a('1'), a('1')]);
  });

  test('a drain is not held when an edit of the policy gives it somewhere to go', async () => {
    const fleet = await policyFederation({ maxRemovals: 2 });
    const names = ['c', 'd', 'e'];
    await fleet.policy('p', { placement: onlyIn('east') });
    for (const name of names) await fleet.configMap(name);
    for (const name of names)
      await expect.poll(() => fleet.data(name)).toEqual([a('1'), undefined]);
    const annotations = { 'kubeloop.dev/taints': 'kubeloop.dev/drain:NoExecute' };
    await fleet.host.patch(KubeFedCluster, own('east'), { metadata: { annotations } });
    await fleet.editPolicy('p', { placement: onlyIn('east', 'west') });
    for (const name of names)
      await expect.poll(() => fleet.data(name)).toEqual([undefined, a('1')]);
  });

  test('deleting a FederatedNamespace counts the copies of policies', async () => {
    const { host, configMap, bound, data, state } = await placed({}, { maxRemovals: 3 });
    await configMap('d');
    await expect.poll(() => bound('d-configmap')).toEqual(inSync);
    await host.delete(FederatedNamespace, inShop('shop'));
    await expect
      .poll(() => state('shop', FederatedNamespace))
      .toMatchObject({ east: 'MassRemovalHeld' });
    expect(await data('c')).toEqual([a('1'), a('1')]);
  });

  test('the hub is never given a copy, though it is a member', async () => {
    const { hub, host } = await placed({ conflictResolution: 'Overwrite' });
    await join(host, 'self', hub.connection);
    await expect
      .poll(async () => (await host.get(PolicyBinding, inShop('c-configmap'))).status.notChosen)
      .toEqual([{ reason: 'it is the hub', clusters: ['self'] }]);
    expect(await labelOf(host, ConfigMap, inShop('c'))).toBeUndefined();
  });
});

describe('namespaces', () => {
  test.each([
    [false, 'is deleted with the copies of a policy'],
    [true, 'stays for a preserved copy of any kind'],
  ])('with preserveResourcesOnDeletion %s, a Namespace %s', async (preserves) => {
    const { host, east, policy, bound } = await policyFederation();
    await policy('p', {
      resourceSelectors: [selecting(Service)],
      preserveResourcesOnDeletion: preserves,
    });
    await host.create(Service, { metadata: inShop('s'), spec: { ports: [{ port: 80 }] } });
    await expect.poll(() => bound('s-service')).toEqual(inSync);
    await host.delete(Namespace, 'shop');
    await expect.poll(() => host.get(Namespace, 'shop')).toBeUndefined();
    await expect.poll(async () => Boolean(await east.get(Namespace, 'shop'))).toBe(preserves);
    expect(Boolean(await east.get(Service, inShop('s')))).toBe(preserves);
  });

  test('a namespaced policy reaches nothing until its namespace is federated', async () => {
    const { host, east, west } = await policyFederation();
    const key = { namespace: 'team', name: 'c' };
    await host.create(Namespace, { metadata: { name: 'team' } });
    await host.create(ConfigMap, { metadata: key });
    await host.create(PropagationPolicy, {
      metadata: key,
      spec: { resourceSelectors: [selecting(ConfigMap)] },
    });
    const state = () => bindingState(host, { ...key, name: 'c-configmap' });
    await expect.poll(state).toEqual({ is: 'NamespaceNotFederated' });
    await host.create(FederatedNamespace, {
      metadata: { ...key, name: 'team' },
      spec: { placement: only('east') },
    });
    await expect.poll(state).toEqual({ is: 'True', east: 'ok' });
    expect([await east.get(ConfigMap, key), await west.get(Namespace, 'team')]).toEqual([
      expect.anything(),
      undefined,
    ]);
  });

  test('a cluster policy makes a missing Namespace, and never deletes it', async () => {
    const { host, east, west, clusterPolicy, operator } = await policyFederation();
    const key = { namespace: 'team', name: 'c' };
    await Promise.all(
      [host, west].map((it) => it.create(Namespace, { metadata: { name: 'team' } })),
    );
    await host.create(ConfigMap, { metadata: key });
    await host.create(ClusterRole, { metadata: { name: 'team:view' } });
    await clusterPolicy('p', {
      resourceSelectors: [selecting(ConfigMap), selecting(ClusterRole, 'team:view')],
    });
    await expect.poll(() => bindingState(host, { ...key, name: 'c-configmap' })).toEqual(inSync);
    await expect
      .poll(() => bindingState(host, own('team-namespace')))
      .toEqual({
        is: 'True',
        east: 'ok',
        west: 'AlreadyExists',
      });
    // It throws for a key that keeps failing.
    await operator.settled();
    await expect.poll(() => west.get(ClusterRole, 'team:view')).toBeDefined();
    await host.delete(Namespace, 'team');
    await expect.poll(() => host.list(PolicyBinding)).toHaveLength(1);
    expect(await east.get(ConfigMap, key)).toBeUndefined();
    expect((await east.get(Namespace, 'team')).metadata.deletionTimestamp).toBeUndefined();
  });
});

describe('workloads', () => {
  const imageIn = async (member) =>
    (await member.get(Deployment, inShop('web')))?.spec.template.spec.containers[0].image;

  test('a dependency follows its workload, and stays until the next template is healthy', async () => {
    const { host, east, policy, configMap, data, bound, operator } = await policyFederation();
    await Promise.all([configMap('old'), configMap('new')]);
    await policy('p', {
      resourceSelectors: [selecting(Deployment)],
      propagateDeps: true,
      placement: onlyIn('east'),
    });
    await host.create(Deployment, { metadata: inShop('web'), spec: withConfig('old') });
    await expect.poll(() => data('old')).toEqual([a('1'), undefined]);
    await host.patch(Deployment, inShop('web'), { spec: withConfig('new') });
    await expect.poll(() => data('new')).toEqual([a('1'), undefined]);
    await operator.settled();
    expect((await host.get(PolicyBinding, inShop('web-deployment'))).spec.dependencies).toContain(
      '/ConfigMap/old',
    );
    await makeHealthy(east);
    await expect.poll(() => data('old')).toEqual([undefined, undefined]);
    await expect.poll(() => bound('old-configmap')).toBeUndefined();
    expect(await data('new')).toEqual([a('1'), undefined]);
  });

  test("a dependency overwrites by its workload's policy, and not by an annotation", async () => {
    const { host, east, policy, editPolicy, configMap, data, bound } = await policyFederation();
    await expect.poll(() => east.get(Namespace, 'shop')).toBeDefined();
    await east.create(ConfigMap, { metadata: inShop('c'), data: a('theirs') });
    await configMap('c');
    await policy('p', { resourceSelectors: [selecting(Deployment)], propagateDeps: true });
    const annotations = { 'work.karmada.io/conflict-resolution': 'overwrite' };
    await host.create(Deployment, {
      metadata: { ...inShop('web'), annotations },
      spec: withConfig('c'),
    });
    await expect
      .poll(() => bound('c-configmap'))
      .toMatchObject({ east: 'AlreadyExists', west: 'ok' });
    await editPolicy('p', { conflictResolution: 'Overwrite' });
    await expect.poll(() => data('c')).toEqual([a('1'), a('1')]);
  });

  test('an override is rolled out in stages, and scaling is not', async () => {
    const { host, east, west, policy, bound } = await policyFederation();
    const stages = { 'kubeloop.dev/rollout-stages': '[{clusters: [east]}]' };
    await policy('p', { placement: { replicaScheduling: {} } }, stages);
    await host.create(Deployment, {
      metadata: inShop('web'),
      spec: { ...deployment().spec, replicas: 2 },
    });
    for (const member of [east, west]) {
      await expect.poll(() => imageIn(member)).toBe('web:1');
      await makeHealthy(member);
    }
    await expect.poll(async () => (await host.list(RolloutRevision))[0]?.progress.good).toBe(true);
    const imageOverrider = [{ component: 'Tag', operator: 'replace', value: '2' }];
    await host.create(OverridePolicy, {
      metadata: inShop('o'),
      spec: { overrideRules: [{ overriders: { imageOverrider } }] },
    });
    await expect
      .poll(() => bound('web-deployment'))
      .toMatchObject({
        east: 'ok',
        west: 'WaitingForStage',
      });
    await host.patch(Deployment, inShop('web'), { spec: { replicas: 6 } });
    await expect
      .poll(async () => (await west.get(Deployment, inShop('web'))).spec.replicas)
      .toBe(3);
    expect([await imageIn(east), await imageIn(west)]).toEqual(['web:2', 'web:1']);
    await makeHealthy(east);
    await expect.poll(() => imageIn(west)).toBe('web:2');
    expect(await host.list(RolloutRevision)).toHaveLength(2);
  });

  test("a staged Secret's values are in no other object of the hub", async () => {
    const { host, policy, bound } = await policyFederation();
    await policy(
      'p',
      { resourceSelectors: [selecting(Secret)] },
      { 'kubeloop.dev/rollout-stages': '[{clusters: [east]}]' },
    );
    await host.create(Secret, { metadata: inShop('s'), stringData: { key: 'correct-horse' } });
    await expect.poll(() => bound('s-secret')).toEqual(inSync);
    expect(await host.list(RolloutRevision)).toEqual([]);
    expect(JSON.stringify(await host.list(PolicyBinding))).not.toContain(btoa('correct-horse'));
  });

  test("with aggregateStatus, the template shows the members' sums", async () => {
    const { host, east, west, policy, bound } = await policyFederation({
      operator: { aggregateStatus: true },
    });
    await policy('p', { placement: { replicaScheduling: {} } });
    await host.create(Deployment, {
      metadata: inShop('web'),
      spec: { ...deployment().spec, replicas: 2 },
    });
    await expect.poll(() => bound('web-deployment')).toEqual(inSync);
    await Promise.all([makeHealthy(east), makeHealthy(west)]);
    await expect
      .poll(async () => (await host.get(Deployment, inShop('web'))).status)
      .toMatchObject({
        observedGeneration: 1,
        readyReplicas: 2,
      });
  });

  test.each([
    ['cannot be scheduled', { placement: { replicaScheduling: {}, ...onlyIn('north') } }],
    ['is refused', { schedulerName: 'mine' }],
  ])('a summed status is not Current once the policy %s', async (_, change) => {
    const { host, east, west, policy, editPolicy, bound } = await policyFederation({
      operator: { aggregateStatus: true },
    });
    const verdict = async () => computeStatus(await host.get(Deployment, inShop('web'))).status;
    await policy('p', { placement: { replicaScheduling: {} } });
    await host.create(Deployment, {
      metadata: inShop('web'),
      spec: { ...deployment().spec, replicas: 2 },
    });
    await expect.poll(() => bound('web-deployment')).toEqual(inSync);
    await Promise.all([makeHealthy(east), makeHealthy(west)]);
    await expect.poll(verdict).toBe('Current');
    await editPolicy('p', change);
    await expect.poll(verdict).toBe('InProgress');
  });
});
