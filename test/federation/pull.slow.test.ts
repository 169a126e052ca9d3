import { Deployment } from 'kubeloop/api/apps/v1';
import { Job } from 'kubeloop/api/batch/v1';
import { ConfigMap, Namespace, Node, PersistentVolumeClaim, Secret } from 'kubeloop/api/core/v1';
import {
  federatedKind,
  FederatedTypeConfig,
  KubeFedCluster,
  PolicyBinding,
  PropagationPolicy,
  ReplicaSchedulingPreference,
} from 'kubeloop/federation';
import { findCondition } from 'kubeloop/status';
import { describe, expect, onTestFinished, test } from 'vitest';
import { MemberAgent, Work } from '../../src/operators/federation/api/work.js';
import { tcpProxy } from '../support/proxies.js';
import { policyFederation } from './policy-rig.js';
import {
  claim,
  deployment,
  eventsOf,
  everywhere,
  fakeFederation,
  FederatedConfigMap,
  FederatedNamespace,
  inShop,
  inSync,
  joinPulled,
  managed,
  only,
  own,
  readinessOf,
  startAgent,
  system,
} from './rig.js';

const { poll } = expect;
const namespace = 'kube-member-west';
const pulled = ['west'];
const one = { a: '1' };
const FederatedDeployment = federatedKind(Deployment);

const workOf = async (host, name) =>
  (await host.list(Work, { namespace })).find(({ spec }) => spec.target.name === name);
const drift = (member, name) => member.patch(ConfigMap, inShop(name), { data: { a: 'drifted' } });
const annotate = (host, kind, key, annotations) =>
  host.patch(kind, key, { metadata: { annotations } });
const setStatus = (member, kind, name, status) =>
  member.patch(kind, inShop(name), { status }, { subresource: 'status' });

/** A federation whose agent reaches the hub through a proxy. */
async function behindProxy(options = {}) {
  const fleet = await fakeFederation(options);
  const proxy = await tcpProxy(fleet.hub.connection);
  onTestFinished(() => proxy.close());
  await joinPulled(fleet.hub, 'west', fleet.members.west, {}, proxy.connection);
  return { ...fleet, proxy, agent: await startAgent(fleet.members.west) };
}

/** Shows that the agent has looked at all that came before, by the repair of another copy. */
async function repairOf({ west, data }, name) {
  await drift(west, name);
  await poll(async () => (await data(name))[1]).toEqual(one);
}

describe('a pulled member', () => {
  test('gets, follows and loses a copy, and a restart of either side writes nothing', async () => {
    const fleet = await fakeFederation({ pulled, types: ['configmaps', 'secrets'] });
    const { host, west, create, edit, state, data, operator, agents } = fleet;
    const FederatedSecret = federatedKind(Secret);
    await create('a', { template: { data: { a: '0', b: '2' } } });
    await host.create(FederatedSecret, {
      metadata: inShop('s'),
      spec: { placement: everywhere, template: { stringData: { key: 'correct-horse' } } },
    });
    await poll(() => state('a')).toEqual(inSync);
    await edit('a', { template: { data: { a: '1', b: null } } });
    await poll(() => data('a')).toEqual([one, one]);
    await repairOf(fleet, 'a');
    await poll(() => state('s', FederatedSecret)).toEqual(inSync);
    expect((await west.get(Secret, inShop('s'))).data).toEqual({ key: btoa('correct-horse') });
    const told = JSON.stringify([await host.list(Work), operator.logs, agents.west.logs]);
    for (const value of ['correct-horse', btoa('correct-horse')]) expect(told).not.toContain(value);

    const { resourceVersion } = (await west.get(ConfigMap, inShop('a'))).metadata;
    await poll(async () => (await workOf(host, 'a')).status.copy.metadata).toMatchObject({
      resourceVersion,
    });
    for (const side of [operator, agents.west]) await side.settled();
    for (const side of [agents.west, operator]) {
      side.takeWrites();
      await side.restart();
      await side.settled();
      const heartbeats = /^(MemberAgent|KubeFedCluster)$/;
      expect(side.takeWrites().filter(({ kind }) => !heartbeats.test(kind))).toEqual([]);
    }

    await edit('a', { placement: only('east') });
    await host.delete(FederatedSecret, inShop('s'));
    await poll(() => host.list(Work, { namespace })).toHaveLength(1);
    expect(await data('a')).toEqual([one, undefined]);
    expect(await west.get(Secret, inShop('s'))).toBeUndefined();
    expect(await host.list(Secret, { namespace })).toEqual([]);
    await poll(() => west.list(Secret, { labels: 'kubeloop.dev/agent-order' })).toHaveLength(1);
  });

  test("gets a Secret into its agent's own namespace", async () => {
    const { host, west } = await fakeFederation({ pulled, types: ['secrets'] });
    const spec = { placement: everywhere };
    await host.create(FederatedNamespace, { metadata: own(system), spec });
    await host.create(federatedKind(Secret), { metadata: own('registry'), spec });
    await poll(() => west.get(Secret, own('registry'))).toMatchObject({
      metadata: { labels: managed },
    });
  });

  test('adopts only what it would add to, is paused, and keeps orphans', async () => {
    const fleet = await fakeFederation({ pulled });
    const { host, west, create, state, data } = fleet;
    await poll(() => west.get(Namespace, 'shop')).toBeDefined();
    await west.create(ConfigMap, { metadata: inShop('same'), data: one });
    await west.create(ConfigMap, { metadata: inShop('theirs'), data: { a: 'theirs' } });
    for (const name of ['same', 'theirs', 'paused']) await create(name);
    await poll(() => state('theirs')).toMatchObject({ west: 'AlreadyExists' });
    await poll(() => eventsOf(host, 'same')).toContain(
      'Adopted the existing ConfigMap same in cluster "west"',
    );

    await poll(() => state('paused')).toEqual(inSync);
    await annotate(host, FederatedConfigMap, inShop('paused'), { 'kubeloop.dev/paused': 'true' });
    await poll(async () => (await workOf(host, 'paused')).status.observedGeneration).toBe(2);
    await drift(west, 'paused');
    await repairOf(fleet, 'same');
    expect((await data('paused'))[1]).toEqual({ a: 'drifted' });
    await annotate(host, FederatedConfigMap, inShop('paused'), { 'kubeloop.dev/paused': null });
    await poll(() => data('paused')).toEqual([one, one]);

    await annotate(host, FederatedConfigMap, inShop('same'), { 'kubefed.io/orphan': 'true' });
    for (const name of ['same', 'theirs', 'paused'])
      await host.delete(FederatedConfigMap, inShop(name));
    await poll(() => host.list(Work, { namespace })).toHaveLength(1);
    expect((await data('theirs'))[1]).toEqual({ a: 'theirs' });
    await west.delete(ConfigMap, inShop('theirs'));
    await host.delete(FederatedNamespace, inShop('shop'));
    await poll(() => host.list(Work, { namespace })).toEqual([]);
    expect(await eventsOf(host, 'shop')).toContain(
      '"west", since it holds the orphaned ConfigMap same',
    );
    expect((await west.get(ConfigMap, inShop('same'))).metadata.labels ?? {}).toEqual({});
  });

  test('holds the removal of a Namespace for what only its agent can see', async () => {
    const { host, west, state } = await fakeFederation({ pulled });
    const shop = () => state('shop', FederatedNamespace);
    await poll(shop).toEqual(inSync);
    await west.create(PersistentVolumeClaim, { metadata: inShop('data'), ...claim });
    await host.patch(FederatedNamespace, inShop('shop'), { spec: { placement: only('east') } });
    await poll(shop).toMatchObject({ west: 'RemovalHeld' });
    await poll(() => eventsOf(host, 'shop')).toContain('holds PersistentVolumeClaim data');
    await annotate(host, FederatedNamespace, inShop('shop'), {
      'kubeloop.dev/confirm-removal': 'west',
    });
    await poll(() => west.get(Namespace, 'shop')).toBeUndefined();
  });

  test('does not run a finished Job again, also if the agent loses its records', async () => {
    const { host, west, state, agents } = await fakeFederation({ pulled, types: ['jobs.batch'] });
    const FederatedJob = federatedKind(Job);
    const pod = { restartPolicy: 'Never', containers: [{ name: 'job', image: 'job' }] };
    await host.create(FederatedJob, {
      metadata: inShop('once'),
      spec: { placement: only('west'), template: { spec: { template: { spec: pod } } } },
    });
    await poll(() => state('once', FederatedJob)).toEqual({ is: 'True', west: 'ok' });
    await west.delete(Job, inShop('once'), { propagationPolicy: 'Background' });
    await poll(() => west.get(Job, inShop('once'))).toBeDefined();
    await setStatus(west, Job, 'once', { conditions: [{ type: 'Complete', status: 'True' }] });
    await west.delete(Job, inShop('once'), { propagationPolicy: 'Background' });
    const runs = async () => (await host.get(FederatedJob, inShop('once'))).metadata.annotations;
    await poll(async () => (await runs())['kubeloop.dev/job-runs']).toMatch(/:Complete$/);
    await west.deleteAll(Secret, { ...own(undefined), labels: 'kubeloop.dev/agent-order' });
    await agents.west.restart();
    await agents.west.settled();
    expect(await west.get(Job, inShop('once'))).toBeUndefined();
    expect(await state('once', FederatedJob)).toEqual({ is: 'True', west: 'ok' });
  });

  test("gives a rollout its evidence, and takes a preference's share", async () => {
    const { host, east, west, state } = await fakeFederation({
      pulled,
      types: ['deployments.apps'],
    });
    await host.create(FederatedDeployment, {
      metadata: {
        ...inShop('web'),
        annotations: { 'kubeloop.dev/rollout-stages': '[{clusters: [west]}]' },
      },
      spec: { template: deployment() },
    });
    await host.create(ReplicaSchedulingPreference, {
      metadata: inShop('web'),
      spec: { targetKind: 'FederatedDeployment', totalReplicas: 4 },
    });
    await poll(() => state('web', FederatedDeployment)).toMatchObject({
      west: 'ok',
      east: 'WaitingForStage',
    });
    expect(await east.get(Deployment, inShop('web'))).toBeUndefined();
    await setStatus(west, Deployment, 'web', {
      observedGeneration: (await west.get(Deployment, inShop('web'))).metadata.generation,
      replicas: 2,
      updatedReplicas: 2,
      readyReplicas: 2,
      availableReplicas: 2,
      conditions: [
        { type: 'Available', status: 'True' },
        { type: 'Progressing', status: 'True', reason: 'NewReplicaSetAvailable' },
      ],
    });
    await poll(async () => (await east.get(Deployment, inShop('web')))?.spec.replicas).toBe(2);
  });

  test("serves a policy, which divides by its agent's report of room", async () => {
    const { host, east, west, policy, configMap, bound, data } = await policyFederation({ pulled });
    for (const [member, pods] of [
      [east, '10'],
      [west, '30'],
    ]) {
      await member.create(Node, { metadata: { name: 'node' } });
      await member.patch(
        Node,
        'node',
        { status: { allocatable: { pods } } },
        { subresource: 'status' },
      );
    }
    const weightPreference = { dynamicWeight: 'AvailableReplicas' };
    await policy('p', { placement: { replicaScheduling: { weightPreference } } });
    await host.create(Deployment, {
      metadata: inShop('web'),
      spec: { ...deployment().spec, replicas: 8 },
    });
    await poll(async () => (await west.get(Deployment, inShop('web')))?.spec.replicas).toBe(6);
    await host.delete(Deployment, inShop('web'));
    await poll(() => bound('web-deployment')).toBeUndefined();
    expect(await west.get(Deployment, inShop('web'))).toBeUndefined();

    await configMap('a');
    await poll(() => bound('a-configmap')).toEqual(inSync);
    await host.delete(PropagationPolicy, inShop('p'));
    await poll(async () => (await workOf(host, 'a')).spec.paused).toBe(true);
    await host.delete(PolicyBinding, inShop('a-configmap'));
    await poll(() => workOf(host, 'a')).toBeUndefined();
    expect(await data('a')).toEqual([one, one]);
    expect((await west.get(ConfigMap, inShop('a'))).metadata.labels ?? {}).toEqual({});
  });

  test('that reports nonsense affects only its own entry', async () => {
    const { host, create, edit, state, data, agents } = await fakeFederation({ pulled });
    await create('a');
    await poll(() => state('a')).toEqual(inSync);
    await agents.west.stop();
    const report = async (status) =>
      host.patch(Work, await workOf(host, 'a'), { status }, { subresource: 'status' });
    await report({ code: 'RolledBack' });
    await poll(() => state('a')).toEqual({
      is: 'CheckClusters',
      east: 'ok',
      west: 'RetrievalFailed',
    });
    await report({ code: null, copy: { kind: 'Secret', status: { conditions: 5 } } });
    await poll(() => state('a')).toEqual(inSync);
    await edit('a', { template: { data: { a: '2' } } });
    await poll(() => state('a')).toMatchObject({ east: 'ok', west: 'WaitingForAgent' });
    expect(await data('a')).toEqual([{ a: '2' }, one]);
    const object = await host.get(FederatedConfigMap, inShop('a'));
    expect(findCondition(object, 'Healthy').status).toBe('False');
  });
});

describe('without the hub', () => {
  test('the agent repairs drift, also after its restart, and deletes nothing', async () => {
    const fleet = await behindProxy();
    const { host, west, create, edit, state, data, proxy, agent } = fleet;
    for (const name of ['a', 'leaving']) await create(name);
    await poll(async () => (await workOf(host, 'leaving'))?.status?.copy).toBeDefined();
    await poll(async () => (await workOf(host, 'a'))?.status?.copy).toBeDefined();
    // The agent has the order to delete, and loses the hub before it can confirm that.
    const match = ({ verb, kind }) => verb === 'get' && kind === 'Work';
    const confirmation = agent.faults.delay(match, Infinity, { times: Infinity });
    await edit('leaving', { placement: only('east') });
    await poll(() => confirmation.hits).toBe(1);
    proxy.refuse();
    await agent.restart({ crash: true });
    confirmation.remove();
    await repairOf(fleet, 'a');
    await west.delete(ConfigMap, inShop('a'));
    await poll(() => data('a')).toEqual([one, one]);
    expect(await data('leaving')).toEqual([one, one]);
    await proxy.heal();
    await poll(() => state('leaving')).toEqual({ is: 'True', east: 'ok' });
    expect(await data('leaving')).toEqual([one, undefined]);
  });

  test('Works that vanish, or whose type or member is gone, end the repairs and delete nothing', async () => {
    const { host, west, create, state, data, agents, whileDown } = await fakeFederation({ pulled });
    await create('a');
    await poll(() => state('a')).toEqual(inSync);
    const { uid } = (await west.get(ConfigMap, inShop('a'))).metadata;
    await whileDown(async () => {
      await host.deleteAll(Work, { namespace });
      await poll(() => west.list(Secret, { labels: 'kubeloop.dev/agent-order' })).toEqual([]);
      await drift(west, 'a');
      await agents.west.settled();
      expect((await data('a'))[1]).toEqual({ a: 'drifted' });
    });
    await poll(() => data('a')).toEqual([one, one]);
    await host.patch(FederatedTypeConfig, own('configmaps'), { spec: { propagation: 'Disabled' } });
    await poll(async () => (await workOf(host, 'a')).spec.paused).toBe(true);
    await host.delete(KubeFedCluster, own('west'));
    await poll(async () => (await workOf(host, 'shop')).spec.paused).toBe(true);
    expect((await west.get(ConfigMap, inShop('a'))).metadata).toMatchObject({
      uid,
      labels: managed,
    });
  });
});

test('a silent agent makes its member unready, and a hub that could not listen does not', async () => {
  const config = { clusterHealthCheck: { period: '300ms', failureThreshold: 5 } };
  const { host, agents, members, operator } = await fakeFederation({ pulled, config });
  const probes = () => operator.requests.filter(({ kind }) => kind === MemberAgent.kind).length;
  const outage = operator.faults.fail({ kind: MemberAgent }, { code: 403, times: Infinity });
  await poll(() => outage.hits).toBeGreaterThan(0);
  await agents.west.stop();
  outage.remove();
  const before = probes();
  await poll(probes).toBeGreaterThan(before + 8);
  expect(await readinessOf(host, 'west')).toBe('ClusterReady');

  const agent = await startAgent(members.west);
  const lastHeard = async () =>
    (await host.get(KubeFedCluster, own('west'))).status.conditions[0].lastProbeTime;
  const silentSince = await lastHeard();
  await poll(lastHeard).not.toBe(silentSince);
  await agent.stop();
  await poll(() => readinessOf(host, 'west')).toBe('ClusterNotReachable');
  await startAgent(members.west);
  await poll(() => readinessOf(host, 'west')).toBe('ClusterReady');
});
