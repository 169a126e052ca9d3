import { Deployment } from 'kubeloop/api/apps/v1';
import { Job } from 'kubeloop/api/batch/v1';
import { ConfigMap, Namespace, PersistentVolumeClaim, Secret } from 'kubeloop/api/core/v1';
import {
  federatedKind,
  FederatedTypeConfig,
  KubeFedCluster,
  PolicyBinding,
  PropagationPolicy,
  ReplicaSchedulingPreference,
} from 'kubeloop/federation';
import { findCondition } from 'kubeloop/status';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { MemberAgent, Work } from '../../src/operators/federation/api/work.js';
import { packed, unpacked } from '../../src/operators/federation/rules/work.js';
import { tcpProxy } from '../support/proxies.js';
import { addNode, makeHealthy, policyFederation } from './policy-rig.js';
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
    // As for an operator whose account the join did not find.
    const refusal = operator.faults.fail(
      (it) => it.kind === 'Secret' && it.namespace === namespace,
      { code: 403, times: Infinity },
    );
    await host.create(FederatedSecret, {
      metadata: inShop('s'),
      spec: { placement: everywhere, template: { stringData: { key: 'correct-horse' } } },
    });
    await poll(() => eventsOf(host, 's')).toContain('kubeloop fed join west --pull');
    refusal.remove();
    await operator.restart();
    await poll(() => state('a')).toEqual(inSync);
    await edit('a', { template: { data: { a: '1', b: null } } });
    await poll(() => data('a')).toEqual([one, one]);
    await repairOf(fleet, 'a');
    await poll(() => state('s', FederatedSecret)).toEqual(inSync);
    expect((await west.get(Secret, inShop('s'))).data).toEqual({ key: btoa('correct-horse') });
    const told = JSON.stringify([await host.list(Work), operator.logs, agents.west.logs]);
    for (const value of ['correct-horse', btoa('correct-horse')]) expect(told).not.toContain(value);
    expect(told).not.toMatch(/"west"[^{}]*is disabled|is disabled[^{}]*"west"/);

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

    // A Secret can go into the agent's own namespace, beside its records.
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
    await makeHealthy(west);
    await poll(async () => (await east.get(Deployment, inShop('web')))?.spec.replicas).toBe(2);
  });

  test("serves a policy, which divides by its agent's report of room", async () => {
    const { host, east, west, policy, configMap, bound, data } = await policyFederation({ pulled });
    for (const [member, pods] of [
      [east, '10'],
      [west, '30'],
    ])
      await addNode(member, { pods });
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
    const config = {
      featureGates: [{ name: 'RawResourceStatusCollection', configuration: 'Enabled' }],
    };
    const { host, create, edit, state, data, agents } = await fakeFederation({ pulled, config });
    const spec = { statusCollection: 'Enabled' };
    await host.patch(FederatedTypeConfig, own('configmaps'), { spec });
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
    const status = { conditions: 5, padding: 'x'.repeat(2 ** 20) };
    await report({ code: null, copy: { kind: 'Secret', status } });
    await poll(() => state('a')).toEqual(inSync);
    const entries = async () => (await host.get(FederatedConfigMap, inShop('a'))).status.clusters;
    await poll(entries).toContainEqual({ name: 'west', remoteStatus: { conditions: 5 } });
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
    expect(JSON.stringify(agent.logs)).toContain(new URL(proxy.connection.server).host);
    expect(JSON.stringify(agent.logs)).not.toContain('[redacted]');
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

describe('while the operator is down', () => {
  const challengeOf = async (host, name) => (await workOf(host, name)).status?.challenge;

  test('an old order to delete or release is not carried out', async () => {
    const { host, west, create, state, agents, whileDown } = await fakeFederation({ pulled });
    const orders = { a: 'Delete', b: 'Release' };
    const names = Object.keys(orders);
    for (const name of names) await create(name);
    for (const name of names) await poll(() => state(name)).toEqual(inSync);
    const copies = () => west.list(ConfigMap, { namespace: 'shop', labels: managed });
    const before = await copies();
    expect(before).toHaveLength(2);
    onTestFinished(() => void vi.useRealTimers());
    await whileDown(async () => {
      for (const { metadata } of before) {
        const { name, uid } = metadata;
        const work = await workOf(host, name);
        const spec = { order: orders[name], uid, findings: {}, confirmation: 'earlier' };
        await host.patch(Work, work, { spec });
        await poll(() => challengeOf(host, name)).toBeDefined();

        // The confirmation reaches the agent an hour after it asked.
        const confirmation = await challengeOf(host, name);
        vi.setSystemTime(Date.now() + 3600_000);
        await host.patch(Work, work, { spec: { confirmation } });
        await poll(() => challengeOf(host, name)).not.toBe(confirmation);
        vi.useRealTimers();
      }
      await agents.west.settled();
      expect(await copies()).toEqual(before);
    });
    for (const name of names) {
      await poll(async () => (await workOf(host, name)).spec.order).toBe('Apply');
      await poll(() => state(name)).toEqual(inSync);
    }
    expect(await copies()).toEqual(before);
  });

  test('restored Works write nothing, until the operator has confirmed them', async () => {
    const fleet = await fakeFederation({ pulled });
    const { host, west, create, edit, state, data, agents, whileDown } = fleet;
    const names = ['deleted', 'remade', 'rewound'];
    const old = {};
    for (const name of names) await create(name);
    for (const name of names) {
      await poll(() => state(name)).toEqual(inSync);
      old[name] = await workOf(host, name);
      if (name === 'deleted') await host.delete(FederatedConfigMap, inShop(name));
      else await edit(name, { template: { data: { a: '2' } } });
    }
    const inWest = () => Promise.all(names.map(async (name) => (await data(name))[1]?.a));
    await poll(inWest).toEqual([undefined, '2', '2']);
    await poll(() => west.get(Secret, own(old.deleted.metadata.name))).toBeUndefined();

    await whileDown(async () => {
      await agents.west.stop();
      await host.delete(Work, old.remade);
      for (const { metadata, spec, status } of [old.deleted, old.remade]) {
        const { name, labels } = metadata;
        const work = await host.create(Work, { metadata: { namespace, name, labels }, spec });
        await host.patch(Work, work, { status }, { subresource: 'status' });
      }
      // A generation cannot be set back here, so the agent's record of it is set forward.
      const key = own(old.rewound.metadata.name);
      const record = { ...unpacked((await west.get(Secret, key)).data.record), generation: 99 };
      await west.patch(Secret, key, { data: { record: packed(record) } });
      await host.patch(Work, old.rewound, { spec: old.rewound.spec });
      await startAgent(fleet.members.west);
      for (const name of names) await poll(() => challengeOf(host, name)).toBeDefined();
      expect(await inWest()).toEqual([undefined, '2', '2']);
      await edit('rewound', { template: { data: one } });
    });
    await poll(inWest).toEqual([undefined, '2', '1']);
    await drift(west, 'remade');
    await poll(inWest).toEqual([undefined, '2', '1']);
    await poll(() => workOf(host, 'deleted')).toBeUndefined();
  });
});

const quickChecks = { clusterHealthCheck: { period: '300ms', failureThreshold: 5 } };

test("a member is unready while its agent cannot reach the member's API server", async () => {
  const { hub, host, members } = await fakeFederation({ config: quickChecks });
  const proxy = await tcpProxy(members.west.connection);
  onTestFinished(() => proxy.close());
  await joinPulled(hub, 'west', members.west);
  await startAgent({ ...members.west, connection: proxy.connection });
  const agent = () => host.get(MemberAgent, { namespace, name: 'federation-agent' });
  const beats = new Set();
  await poll(async () => beats.add((await agent()).status?.heartbeat).size).toBeGreaterThan(4);
  proxy.refuse();
  await poll(() => readinessOf(host, 'west')).toBe('ClusterNotReachable');
  await proxy.heal();
  await poll(() => readinessOf(host, 'west')).toBe('ClusterReady');
});

test('a hub that could not listen does not take silence for a dead member', async () => {
  const { host, agents, members, operator } = await fakeFederation({ pulled, config: quickChecks });
  const probes = () => operator.requests.filter(({ kind }) => kind === MemberAgent.kind).length;
  const outage = operator.faults.fail({ kind: MemberAgent }, { code: 403, times: Infinity });
  await poll(() => outage.hits).toBeGreaterThan(0);
  await agents.west.stop();
  outage.remove();
  const before = probes();
  await poll(probes).toBeGreaterThan(before + 6);
  expect(await readinessOf(host, 'west')).toBe('ClusterReady');

  const agent = await startAgent(members.west);
  const lastHeard = async () =>
    (await host.get(KubeFedCluster, own('west'))).status.conditions[0].lastProbeTime;
  const silentSince = await lastHeard();
  await poll(lastHeard).not.toBe(silentSince);

  // The hub answers reads, and takes no writes, as when its etcd is full.
  const full = { code: 403, times: Infinity };
  const isStatusOf = (name) => (it) => it.kind === name && it.subresource === 'status';
  const beats = agent.faults.fail(isStatusOf(MemberAgent.kind), full);
  await poll(() => beats.hits).toBeGreaterThan(0);
  const seen = probes();
  await poll(probes).toBeGreaterThan(seen + 1);
  const verdict = operator.faults.fail(
    (it) => isStatusOf(KubeFedCluster.kind)(it) && it.name === 'west',
    { code: 403 },
  );
  await poll(() => verdict.hits).toBe(1);
  const refusedAt = probes();
  await poll(probes).toBeGreaterThan(refusedAt + 1);
  expect(await readinessOf(host, 'west')).toBe('ClusterReady');
});
