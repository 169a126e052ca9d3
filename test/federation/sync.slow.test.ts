import { defineResource } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Namespace, Secret, Service } from 'kubeloop/api/core/v1';
import federation, {
  federatedKind,
  FederatedServiceStatus,
  FederatedTypeConfig,
  KubeFedCluster,
  KubeFedConfig,
  PropagatedVersion,
} from 'kubeloop/federation';
import { installCrds, startOperator } from 'kubeloop/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { typeConfigOf } from '../../src/operators/federation/api/federated.js';
import {
  deployment,
  eventsOf,
  everywhere,
  fakeCluster,
  fakeFederation,
  FederatedConfigMap,
  FederatedNamespace,
  inShop,
  install,
  inSync,
  join,
  managed,
  only,
  own,
  ownCrds,
  stateOf,
  system,
  withoutWebhooks,
} from './rig.js';

const poll = expect.poll;
const one = { a: '1' };
const quickProbes = { clusterHealthCheck: { period: '100ms', timeout: '10s' } };
const labelsIn = async (client, name, kind = ConfigMap) =>
  (await client.get(kind, inShop(name))).metadata.labels ?? {};
const conditionOf = async (host, name) =>
  (await host.get(KubeFedCluster, own(name))).status?.conditions[0].type;

describe('sync', () => {
  test('a fault stays with its cluster, or its object', async () => {
    const { create, edit, state, data, host } = await fakeFederation();
    const override = (path) => [{ clusterName: 'west', clusterOverrides: [{ path, value: 'x' }] }];
    await create('patch', { overrides: override('/no/parent') });
    await create('name', { overrides: override('/metadata/name') });
    await create('refused', { overrides: override('/data/no spaces') });
    await create('template', { template: { metadata: { labels: { a: 1 } } } });
    const west = (code) => ({ is: 'CheckClusters', east: 'ok', west: code });
    await poll(() => state('patch')).toEqual(west('ApplyOverridesFailed'));
    await poll(() => state('refused')).toEqual(west('CreationFailed'));
    await poll(() => state('name')).toMatchObject({ east: 'ApplyOverridesFailed' });
    await poll(() => state('template')).toMatchObject({ east: 'ComputeResourceFailed' });
    await poll(() => eventsOf(host, 'patch')).toContain(
      'Cluster "west": cannot replace "/no/parent"',
    );

    const matchExpressions = [{ key: 'a', operator: 'Near' }];
    await edit('patch', { placement: { clusterSelector: { matchExpressions } } });
    await poll(() => state('patch')).toEqual({ is: 'ComputePlacementFailed' });
    expect(await data('patch')).toEqual([one, undefined]);
  });

  test('adopts what exists, unless it is labelled false, and never deletes that', async () => {
    const { create, state, data, host, east, west } = await fakeFederation();
    await poll(() => state('shop', FederatedNamespace)).toEqual(inSync);
    const theirs = { metadata: { ...inShop('a'), annotations: { kept: 'yes' } }, data: { b: '2' } };
    await east.create(ConfigMap, theirs);
    const labels = { 'kubefed.io/managed': 'false' };
    await west.create(ConfigMap, { ...theirs, metadata: { ...inShop('a'), labels } });
    await create('a');
    await poll(() => state('a')).toEqual({
      is: 'CheckClusters',
      east: 'ok',
      west: 'ManagedLabelFalse',
    });
    expect(await east.get(ConfigMap, inShop('a'))).toMatchObject({
      metadata: theirs.metadata,
      data: one,
    });
    await host.delete(FederatedConfigMap, inShop('a'));
    await poll(() => host.get(FederatedConfigMap, inShop('a'))).toBeUndefined();
    expect(await data('a')).toEqual([undefined, theirs.data]);
  });

  test("follows a cluster's labels, and waits for a copy's finalizer", async () => {
    const { create, state, data, host, west } = await fakeFederation();
    await create('a', { placement: { clusterSelector: { matchLabels: { region: 'eu' } } } });
    await poll(() => data('a')).toEqual([undefined, one]);
    await west.patch(ConfigMap, inShop('a'), { metadata: { finalizers: ['example.com/hold'] } });
    await host.patch(KubeFedCluster, own('west'), { metadata: { labels: { region: 'us' } } });
    await poll(() => state('a')).toEqual({ is: 'CheckClusters', west: 'WaitingForRemoval' });
    await west.patch(ConfigMap, inShop('a'), { metadata: { finalizers: null } });
    await poll(() => state('a')).toEqual({ is: 'NoClustersSelected' });
  });

  test('a copy with no federated object loses the label, and stays', async () => {
    const { east, data } = await fakeFederation({
      async before({ east }) {
        await east.create(Namespace, { metadata: { name: 'shop' } });
        await east.create(ConfigMap, {
          metadata: { ...inShop('stray'), labels: managed },
          data: one,
        });
      },
    });
    await poll(() => labelsIn(east, 'stray')).toEqual({});
    expect(await data('stray')).toEqual([one, undefined]);
  });

  test('delete options are used, and bad ones block the deletion', async () => {
    const { create, state, data, host, operator } = await fakeFederation();
    await create('a', {}, { 'kubefed.io/deleteoption': '{oops' });
    await poll(() => state('a')).toEqual(inSync);
    await host.delete(FederatedConfigMap, inShop('a'));
    await poll(() => eventsOf(host, 'a')).toContain('must be DeleteOptions as JSON');
    expect(await data('a')).toEqual([one, one]);
    const annotations = { 'kubefed.io/deleteoption': '{"propagationPolicy":"Foreground"}' };
    await host.patch(FederatedConfigMap, inShop('a'), { metadata: { annotations } });
    await poll(() => host.get(FederatedConfigMap, inShop('a'))).toBeUndefined();
    const deletes = operator.writes.filter(({ verb }) => verb === 'delete');
    expect(deletes.map(({ body }) => body.propagationPolicy)).toEqual(['Foreground', 'Foreground']);
  });

  test('a member that hangs is given up when the object changes again', async () => {
    const { host, create, edit, state, data, operator } = await fakeFederation();
    await create('a');
    await poll(() => state('a')).toEqual(inSync);
    const hang = operator.faults.delay({ verb: 'apply', cluster: 'west' }, Infinity, {
      times: Infinity,
    });
    for (const round of [1, 2, 3]) {
      await edit('a', { template: { data: { a: `v${round}` } } });
      await poll(() => data('a')).toEqual([{ a: `v${round}` }, one]);
      await poll(() => hang.hits).toBeGreaterThanOrEqual(round);
    }
    await poll(() => eventsOf(host, 'a')).toContain(
      'cluster "west" had not answered when the object changed again',
    );
    const overrides = (value) => ({
      metadata: {
        annotations: {
          'kubeloop.dev/overrides': `- {clusterSelector: {}, clusterOverrides: [{path: /data/a, value: ${value}}]}`,
        },
      },
    });
    // An annotation moves no generation.
    await host.patch(FederatedConfigMap, inShop('a'), overrides('v4'));
    await poll(() => data('a')).toEqual([{ a: 'v4' }, one]);
    expect(await eventsOf(host, 'a')).not.toContain('no answer within');
    hang.remove();
    await poll(() => data('a')).toEqual([{ a: 'v4' }, { a: 'v4' }]);
  });

  test('a member still has a quarter of a second to answer after the object changes again', async () => {
    const { create, edit, state, data, operator } = await fakeFederation();
    await create('a');
    await poll(() => state('a')).toEqual(inSync);
    const hang = operator.faults.delay({ verb: 'apply', cluster: 'west' }, Infinity);
    await edit('a', { template: { data: { a: '2' } } });
    await poll(() => hang.hits).toBe(1);
    const editedAt = performance.now();
    await edit('a', { template: { data: { a: '3' } } });
    await poll(() => data('a')).toEqual([{ a: '3' }, { a: '3' }]);
    // A lower bound, so load cannot fail it. Timers may fire a little early.
    expect(performance.now() - editedAt).toBeGreaterThan(240);
  });

  test('a change in one member does not give up another that is slow', async () => {
    const { create, edit, state, data, east, operator } = await fakeFederation();
    await create('a');
    await poll(() => state('a')).toEqual(inSync);
    await operator.settled();
    operator.takeWrites();
    operator.faults.delay({ verb: 'apply', cluster: 'west' }, 1000);
    await edit('a', { template: { data: { a: '2' } } });
    await poll(async () => (await data('a'))[0]).toEqual({ a: '2' });
    await east.patch(ConfigMap, inShop('a'), { data: { a: 'edited' } });
    await poll(() => data('a')).toEqual([{ a: '2' }, { a: '2' }]);
    await operator.settled();
    expect(JSON.stringify(operator.takeWrites())).not.toContain('UpdateTimedOut');
  });

  test('a member that sits on writes gets only so many, and a burst reaches the others', async () => {
    const { create, state, host, east, operator } = await fakeFederation();
    await poll(() => state('shop', FederatedNamespace)).toEqual(inSync);
    const hang = operator.faults.delay({ verb: 'apply', cluster: 'west' }, Infinity, {
      times: Infinity,
    });
    const names = Array.from({ length: 40 }, (_, index) => `a${index}`);
    await Promise.all(names.map((name) => create(name)));
    await poll(() => east.list(ConfigMap, { labels: managed })).toHaveLength(40);
    // No run has had to give up for that.
    expect((await host.list(FederatedConfigMap)).filter(({ status }) => status)).toEqual([]);
    expect(hang.hits).toBe(32);
    hang.remove();
    for (const name of names) await poll(() => state(name)).toEqual(inSync);
  });

  test('what keeps labelling an object as managed is not answered each time', async () => {
    const { east, west, create, state, operator } = await fakeFederation();
    await create('unplaced', { placement: only('east') });
    await poll(() => state('unplaced')).toEqual({ is: 'True', east: 'ok' });
    await operator.settled();
    operator.takeWrites();
    for (let round = 0; round < 7; round++) {
      const labelled = (name) => ({ metadata: { ...inShop(name), labels: managed } });
      await east.apply(ConfigMap, labelled('stray'), { fieldManager: 'other' });
      await west.apply(ConfigMap, labelled('unplaced'), { fieldManager: 'other' });
      await operator.settled();
    }
    const writes = operator.takeWrites().filter(({ cluster }) => cluster);
    expect(writes.map(({ verb }) => verb)).toEqual(Array(5).fill('patch'));
    expect(await state('unplaced')).toMatchObject({ west: 'UnrecordedCopy' });
  });

  test('adopting one object makes no other read it', async () => {
    const names = Array.from({ length: 12 }, (_, index) => `a${index}`);
    const { east, create, operator, state } = await fakeFederation();
    await poll(() => state('shop', FederatedNamespace)).toEqual(inSync);
    for (const name of names) await east.create(ConfigMap, { metadata: inShop(name) });
    const slow = operator.faults.delay({ verb: 'get', kind: ConfigMap }, Infinity);
    await create(names[0]);
    await poll(() => slow.hits).toBe(1);
    for (const name of names.slice(1)) await create(name);
    for (const name of names.slice(1)) await poll(() => state(name)).toEqual(inSync);
    const reads = operator.requests.filter(({ verb, name }) => verb === 'get' && name === names[0]);
    expect(reads.length).toBeLessThanOrEqual(1);
  });

  test('a new cause of the same failure is reported', async () => {
    const { host, create, state, operator } = await fakeFederation();
    await poll(() => state('shop', FederatedNamespace)).toEqual(inSync);
    const match = { verb: 'apply', kind: ConfigMap };
    const forbidden = operator.faults.fail(match, { code: 403, times: Infinity });
    await create('a', { placement: only('east'), template: { data: { 'no spaces': '' } } });
    await poll(() => state('a')).toMatchObject({ east: 'CreationFailed' });
    forbidden.remove();
    await poll(() => eventsOf(host, 'a')).toContain('data[no spaces]');
  });

  test("an override of all annotations does not fight a Deployment's controller", async () => {
    const { host, east, state, operator } = await fakeFederation({
      types: ['deployments.apps'],
    });
    const kind = federatedKind(Deployment);
    const clusterOverrides = [{ op: 'add', path: '/metadata/annotations', value: { a: 'b' } }];
    const overrides = [{ clusterName: 'east', clusterOverrides }];
    await host.create(kind, {
      metadata: inShop('web'),
      spec: { placement: everywhere, template: deployment(), overrides },
    });
    await poll(() => state('web', kind)).toEqual(inSync);
    await operator.settled();
    const metadata = { annotations: { 'deployment.kubernetes.io/revision': '1' } };
    await east.patch(Deployment, inShop('web'), { metadata });
    await operator.settled();
    expect((await east.get(Deployment, inShop('web'))).metadata).toMatchObject(metadata);
  });

  test('a name too long for a PropagatedVersion still gets one', async () => {
    const { create, state, host } = await fakeFederation();
    await create('a'.repeat(253));
    await poll(() => state('a'.repeat(253))).toEqual(inSync);
    expect(await host.list(PropagatedVersion)).toHaveLength(2);
  });
});

describe('namespaces', () => {
  test('a system namespace is not propagated, though its objects are', async () => {
    const { host, east, operator } = await fakeFederation();
    const spec = { placement: only('east'), template: {} };
    const key = { namespace: 'default', name: 'a' };
    await host.create(FederatedConfigMap, {
      metadata: key,
      spec: { ...spec, placement: everywhere },
    });
    await poll(() => stateOf(host, FederatedConfigMap, key)).toEqual({
      is: 'NamespaceNotFederated',
    });
    const created = await host.create(FederatedNamespace, {
      metadata: { ...key, name: 'default' },
      spec,
    });
    await poll(() => stateOf(host, FederatedConfigMap, key)).toEqual({ is: 'True', east: 'ok' });
    await operator.settled();
    expect(await host.get(FederatedNamespace, created)).toEqual(created);
    expect(await labelsIn(east, 'default', Namespace)).not.toMatchObject(managed);
  });

  test("the host's own Namespace is always adopted, and never deleted", async () => {
    const { host, east, state, create } = await fakeFederation({
      config: { syncController: { adoptResources: 'Disabled' } },
      async before({ hub, host }) {
        await join(host, 'hub', hub.connection);
        await host.create(ConfigMap, { metadata: inShop('a') });
      },
    });
    await poll(() => state('shop', FederatedNamespace)).toEqual({ ...inSync, hub: 'ok' });
    await create('a');
    await poll(() => state('a')).toMatchObject({ hub: 'AlreadyExists', east: 'ok' });
    await host.patch(FederatedNamespace, inShop('shop'), { spec: { placement: only('east') } });
    await poll(() => labelsIn(host, 'shop', Namespace)).not.toMatchObject(managed);
    await host.patch(FederatedNamespace, inShop('shop'), {
      spec: { placement: only('east', 'hub') },
    });
    await poll(() => labelsIn(host, 'shop', Namespace)).toMatchObject(managed);
    await host.delete(FederatedNamespace, inShop('shop'));
    await poll(() => host.get(FederatedNamespace, inShop('shop'))).toBeUndefined();
    expect(await east.get(Namespace, 'shop')).toBeUndefined();
    expect((await host.get(Namespace, 'shop')).metadata.deletionTimestamp).toBeUndefined();
    expect(await host.get(ConfigMap, inShop('a'))).toBeDefined();
  });

  test('a host that is a member can delete its Namespace', async () => {
    const { host, east, state, create } = await fakeFederation({
      before: ({ hub, host }) => join(host, 'hub', hub.connection),
    });
    await create('a');
    await poll(() => state('a')).toEqual({ ...inSync, hub: 'ok' });
    await host.delete(Namespace, 'shop');
    await poll(() => Promise.all([host, east].map((it) => it.get(Namespace, 'shop')))).toEqual([
      undefined,
      undefined,
    ]);
  });
});

describe('types and configuration', () => {
  const typeState = async (host, name) =>
    (await host.get(FederatedTypeConfig, own(name)))?.status?.propagationController;

  test('a type stops and starts with its config, and needs the one for namespaces', async () => {
    const { host, create, state, edit, data, operator } = await fakeFederation();
    await create('a');
    await poll(() => state('a')).toEqual(inSync);
    const turn = (propagation) =>
      host.patch(FederatedTypeConfig, own('configmaps'), { spec: { propagation } });
    await turn('Sideways');
    await poll(() => typeState(host, 'configmaps')).toBe('NotRunning');
    await poll(() => eventsOf(host, 'configmaps')).toContain('spec.propagation: Unsupported value');
    await operator.settled();
    await edit('a', { template: { data: { a: '2' } } });
    await operator.settled();
    expect(await data('a')).toEqual([one, one]);
    await turn('Enabled');
    await poll(() => data('a')).toEqual([{ a: '2' }, { a: '2' }]);

    await host.delete(FederatedTypeConfig, own('namespaces'));
    await poll(() => typeState(host, 'namespaces')).toBeUndefined();
    await poll(() => typeState(host, 'configmaps')).toBe('NotRunning');
    await operator.settled();
    expect(await data('a')).toEqual([{ a: '2' }, { a: '2' }]);
  });

  test('an edited or deleted config does not widen the scope, nor is it guessed at a start', async () => {
    const { host, east, operator } = await fakeFederation({
      config: { scope: 'Namespaced' },
      before: ({ east }) => east.create(Namespace, { metadata: { name: system } }),
    });
    const spec = { placement: only('east'), template: {} };
    await host.create(FederatedConfigMap, { metadata: own('a'), spec });
    await poll(() => stateOf(host, FederatedConfigMap, own('a'))).toEqual({
      is: 'True',
      east: 'ok',
    });
    await host.patch(KubeFedConfig, own('kubefed'), { spec: { scope: 'Cluster' } });
    await operator.settled();
    await host.delete(KubeFedConfig, own('kubefed'));
    await operator.settled();
    await operator.restart();
    await poll(() => operator.failures[0]?.error).toMatch('set DEFAULT_KUBEFED_SCOPE');
    expect(await east.get(ConfigMap, own('a'))).toBeDefined();
  });

  test('a new installation gets a config', async () => {
    const hub = await fakeCluster({ crds: ownCrds() });
    await hub.client.create(Namespace, { metadata: { name: system } });
    const operator = await startOperator(withoutWebhooks, hub);
    onTestFinished(() => operator.stop());
    await poll(() => hub.client.get(KubeFedConfig, own('kubefed'))).toMatchObject({
      spec: { scope: 'Cluster', leaderElect: { resourceLock: 'configmaps' } },
    });
  });

  test('an operator that runs again remembers nothing of its last host', async () => {
    const reused = withoutWebhooks();
    const [first, second] = await Promise.all([1, 2].map(() => fakeCluster({ crds: ownCrds() })));
    await install(first.client, { config: { scope: 'Namespaced' } });
    const earlier = await startOperator(reused, first, { installCrds: false });
    await earlier.settled();
    await earlier.stop();

    await install(second.client);
    await second.client.delete(KubeFedConfig, own('kubefed'));
    const operator = await startOperator(reused, second, { installCrds: false });
    onTestFinished(() => operator.stop());
    // The type of a cluster-scoped kind runs only in cluster scope.
    await poll(() => second.client.get(FederatedTypeConfig, own('namespaces'))).toMatchObject({
      status: { propagationController: 'Running' },
    });
  });

  test("two runtimes of one operator each keep their own host's scope", async () => {
    const shared = { ...federation, webhooks: [] };
    const start = async (scope) => {
      const hub = await fakeCluster({ crds: ownCrds() });
      await install(hub.client, { config: { scope } });
      const operator = await startOperator(shared, hub, { installCrds: false });
      onTestFinished(() => operator.stop());
      await operator.settled();
      return { host: hub.client, operator };
    };
    const hosts = [await start('Namespaced'), await start('Cluster')];
    const states = [];
    for (const { host, operator } of hosts) {
      const metadata = { annotations: { edited: 'yes' } };
      await host.patch(FederatedTypeConfig, own('namespaces'), { metadata });
      await operator.settled();
      states.push(await typeState(host, 'namespaces'));
    }
    expect(states).toEqual(['NotRunning', 'Running']);
  });

  test("a Service's status is collected in an object of its own", async () => {
    const { host, east } = await fakeFederation({ types: ['services'] });
    const { group, version, kind, plural: pluralName, scope } = FederatedServiceStatus;
    const statusType = { group, version, kind, pluralName, scope };
    await host.patch(FederatedTypeConfig, own('services'), {
      spec: { statusCollection: 'Enabled', statusType },
    });
    const template = { spec: { type: 'LoadBalancer', ports: [{ port: 80 }] } };
    await host.create(federatedKind(Service), {
      metadata: inShop('a'),
      spec: { placement: only('east'), template },
    });
    await poll(() => east.get(Service, inShop('a'))).toBeDefined();
    const status = { loadBalancer: { ingress: [{ hostname: 'a.example.com' }] } };
    await east.patch(Service, inShop('a'), { status }, { subresource: 'status' });
    await poll(() => host.get(FederatedServiceStatus, inShop('a'))).toMatchObject({
      metadata: { ownerReferences: [{ kind: 'FederatedService' }] },
      clusterStatus: [
        { clusterName: 'east', status },
        { clusterName: 'west', status: {} },
      ],
    });
  });
});

describe("KubeFed's known failures", () => {
  test('a member that lacks the kind fails alone, and catches up', async () => {
    const Widget = defineResource({
      group: 'example.com',
      version: 'v1',
      kind: 'Widget',
      plural: 'widgets',
      scope: 'Namespaced',
    });
    const kind = federatedKind(Widget);
    const { host, east, west, state } = await fakeFederation();
    await Promise.all([installCrds(host, [kind]), installCrds(east, [Widget])]);
    await host.create(FederatedTypeConfig, typeConfigOf(Widget, kind, system));
    const spec = { placement: everywhere, template: { spec: { size: 2n ** 60n + 1n } } };
    for (const name of ['a', 'b']) await host.create(kind, { metadata: inShop(name), spec });
    await poll(() => state('b', kind)).toMatchObject({ east: 'ok', west: 'CachedRetrievalFailed' });
    await host.delete(kind, inShop('b'));
    await poll(() => host.get(kind, inShop('b'))).toBeUndefined();
    await installCrds(west, [Widget]);
    await poll(() => state('a', kind), { timeout: 45_000 }).toEqual(inSync);
    expect((await west.get(Widget, inShop('a'))).spec).toEqual(spec.template.spec);
  });

  test("a ready member's Secret is gone at a restart, and the others go on", async () => {
    const { host, create, state, operator } = await fakeFederation();
    await poll(() => state('shop', FederatedNamespace)).toEqual(inSync);
    await host.delete(Secret, own('west'));
    await operator.restart();
    await create('a');
    await poll(() => state('a')).toEqual({
      is: 'CheckClusters',
      east: 'ok',
      west: 'ClusterNotReady',
    });
    await poll(() => conditionOf(host, 'west')).toBe('ConfigMalformed');
    await poll(() => eventsOf(host, 'west')).toContain('MalformedClusterConfig');
  });

  test('failed probes and a missing Secret are held to the threshold', async () => {
    const clusterHealthCheck = { ...quickProbes.clusterHealthCheck, failureThreshold: 100_000 };
    const { host, create, state } = await fakeFederation({ config: { clusterHealthCheck } });
    await poll(() => state('shop', FederatedNamespace)).toEqual(inSync);
    await host.delete(Secret, own('west'));
    await poll(() => eventsOf(host, 'west')).toContain('MalformedClusterConfig');
    await create('a');
    await poll(() => state('a')).toEqual(inSync);
    expect(await conditionOf(host, 'west')).toBe('Ready');
    await host.patch(KubeFedConfig, own('kubefed'), {
      spec: { clusterHealthCheck: { failureThreshold: 2 } },
    });
    await poll(() => conditionOf(host, 'west')).toBe('ConfigMalformed');
  });

  test('an unready member blocks a deletion only if it may hold a copy', async () => {
    const { host, create, edit, state, data } = await fakeFederation({ config: quickProbes });
    await create('held');
    await poll(() => state('held')).toEqual(inSync);
    await host.delete(Secret, own('west'));
    await poll(() => conditionOf(host, 'west')).toBe('ConfigMalformed');
    await create('never');
    await edit('held', { template: { data: { a: '2' } } });
    for (const name of ['held', 'never']) {
      await poll(() => state(name)).toMatchObject({ east: 'ok', west: 'ClusterNotReady' });
      await host.delete(FederatedConfigMap, inShop(name));
    }
    await poll(() => host.get(FederatedConfigMap, inShop('never'))).toBeUndefined();
    await poll(() => data('held')).toEqual([undefined, one]);
    expect(await host.get(FederatedConfigMap, inShop('held'))).toBeDefined();
    await host.create(Secret, { metadata: own('west'), stringData: { token: 'back' } });
    await poll(() => host.get(FederatedConfigMap, inShop('held'))).toBeUndefined();
    expect(await data('held')).toEqual([undefined, undefined]);
  });

  test('raw status is collected, and a kind with none is a steady state', async () => {
    const featureGates = [{ name: 'RawResourceStatusCollection', configuration: 'Enabled' }];
    const types = ['configmaps', 'deployments.apps'];
    const { host, east, create, state, operator } = await fakeFederation({
      config: { featureGates },
      types,
      async before({ host }) {
        for (const name of types)
          await host.patch(FederatedTypeConfig, own(name), {
            spec: { statusCollection: 'Enabled' },
          });
      },
    });
    const kind = federatedKind(Deployment);
    await create('a');
    await host.create(kind, {
      metadata: inShop('web'),
      spec: { placement: only('east'), template: deployment() },
    });
    await poll(() => state('a')).toEqual(inSync);
    await poll(() => east.get(Deployment, inShop('web'))).toBeDefined();
    await east.patch(
      Deployment,
      inShop('web'),
      { status: { replicas: 1 } },
      { subresource: 'status' },
    );
    await poll(async () => (await host.get(kind, inShop('web'))).status?.clusters).toEqual([
      { name: 'east', remoteStatus: { replicas: 1 } },
    ]);
    await operator.settled();
    operator.takeWrites();
    await operator.restart();
    await operator.settled();
    expect(operator.takeWrites().filter((it) => it.kind !== 'KubeFedCluster')).toEqual([]);
  });

  test.each([FederatedNamespace, FederatedConfigMap, KubeFedCluster, PropagatedVersion])(
    'nothing is touched while the cache of $kind cannot sync',
    async (kind) => {
      const { create, state, operator, memberWrites } = await fakeFederation();
      await create('a');
      await poll(() => state('a')).toEqual(inSync);
      await operator.settled();
      memberWrites();
      const fault = operator.faults.fail({ verb: 'read', kind }, { code: 403, times: Infinity });
      await operator.restart();
      await poll(() => fault.hits).toBeGreaterThan(1);
      fault.remove();
      await operator.settled();
      expect(memberWrites()).toEqual([]);
      expect(await state('a')).toEqual(inSync);
    },
  );

  test.each([FederatedNamespace, KubeFedCluster])(
    'a copy is not deleted because the cache of $kind is behind',
    async (kind) => {
      const { host, create, edit, state, operator, memberWrites } = await fakeFederation();
      const limit = (placement) =>
        host.patch(FederatedNamespace, inShop('shop'), { spec: { placement } });
      const label = (labels) => host.patch(KubeFedCluster, own('west'), { metadata: { labels } });
      await create('a', { placement: only('west') });
      await poll(() => state('a')).toEqual({ is: 'True', west: 'ok' });
      await label({ tier: 'old' });
      await limit({ clusterSelector: { matchLabels: { tier: 'old' } } });
      await operator.settled();
      memberWrites();

      // At no moment is the member left out, but it is in a mixture of two moments.
      const stall = operator.faults.stallWatches({ kind });
      if (kind === KubeFedCluster) {
        await label({ stage: 'new' });
        await edit('a', {
          placement: { clusters: null, clusterSelector: { matchLabels: { stage: 'new' } } },
        });
      } else {
        await limit(only('west'));
        await label({ tier: 'new' });
      }
      await operator.settled();
      stall.remove();
      await operator.settled();
      expect(memberWrites()).toEqual([]);
      expect(await state('a')).toEqual({ is: 'True', west: 'ok' });
    },
  );

  test.each(['configmaps', 'namespaces'])(
    'nothing is touched while the type %s names a version that is not served',
    async (name) => {
      const { host, create, state, operator, memberWrites } = await fakeFederation();
      await create('a');
      await poll(() => state('a')).toEqual(inSync);
      await operator.settled();
      memberWrites();
      const spec = { federatedType: { version: 'v9' } };
      await host.patch(FederatedTypeConfig, own(name), { spec });
      await operator.settled({ retry: false });
      await operator.restart();
      await operator.settled({ retry: false });
      expect(memberWrites()).toEqual([]);
    },
  );

  test('a stray that was labelled false keeps that label, though the cache has not heard', async () => {
    const { host, west, create, state, operator } = await fakeFederation();
    await create('a', {}, { 'kubefed.io/orphan': 'true' });
    await poll(() => state('a')).toEqual(inSync);
    await operator.settled();
    operator.faults.stallWatches({ kind: ConfigMap, cluster: 'west' });
    const labels = { 'kubefed.io/managed': 'false' };
    await west.patch(ConfigMap, inShop('a'), { metadata: { labels } });
    await host.delete(FederatedConfigMap, inShop('a'));
    await operator.settled();
    expect(await labelsIn(west, 'a')).toEqual(labels);
  });

  test('orphaning succeeds where a copy is already gone', async () => {
    const { host, east, west, create, state, operator } = await fakeFederation();
    await create('a', {}, { 'kubefed.io/orphan': 'true' });
    await poll(() => state('a')).toEqual(inSync);
    await operator.settled();
    operator.faults.stallWatches({ kind: ConfigMap, cluster: 'west' });
    await west.delete(ConfigMap, inShop('a'));
    await host.delete(FederatedConfigMap, inShop('a'));
    await poll(() => labelsIn(east, 'a')).toEqual({});
    await operator.settled();
    expect([await host.get(FederatedConfigMap, inShop('a')), operator.failures]).toEqual([
      undefined,
      [],
    ]);
  });

  test('a copy that lost the label is not deleted, though the cache has not heard', async () => {
    const { west, create, edit, state, data, operator } = await fakeFederation();
    await create('a');
    await poll(() => state('a')).toEqual(inSync);
    await operator.settled();
    operator.faults.stallWatches({ kind: ConfigMap, cluster: 'west' });
    await west.patch(ConfigMap, inShop('a'), { metadata: { labels: null } });
    await edit('a', { placement: only('east') });
    await poll(() => state('a')).toEqual({ is: 'True', east: 'ok' });
    expect(await data('a')).toEqual([one, one]);
  });

  test("template annotations are merged with a member's own, unless turned off", async () => {
    const { host, east, create, edit, state } = await fakeFederation();
    const annotations = async () =>
      Object.keys((await east.get(ConfigMap, inShop('a'))).metadata.annotations)
        .filter((name) => !name.startsWith('kubeloop.dev/'))
        .sort();
    await create('a', { template: { metadata: { annotations: { x: '1', y: '2' } } } });
    await poll(() => state('a')).toEqual(inSync);
    await east.patch(ConfigMap, inShop('a'), { metadata: { annotations: { local: 'yes' } } });
    expect(await annotations()).toEqual(['local', 'x', 'y']);
    await edit('a', { template: { metadata: { annotations: { y: null } } } });
    await poll(annotations).toEqual(['local', 'x']);
    await host.patch(FederatedTypeConfig, own('configmaps'), {
      metadata: { annotations: { 'kubeloop.dev/propagate-annotations': 'false' } },
    });
    await poll(annotations).toEqual(['local']);
  });
});

describe('additions', () => {
  test("overrides by selector follow a cluster's labels, and yield to those by name", async () => {
    const { host, create, edit, data, state, memberWrites } = await fakeFederation();
    const text = '- clusterSelector: region=eu\n  clusterOverrides: [{path: /data/a, value: eu}]';
    await create('a', {}, { 'kubeloop.dev/overrides': text });
    await poll(() => state('a')).toEqual(inSync);
    expect(await data('a')).toEqual([one, { a: 'eu' }]);
    memberWrites();
    await host.patch(KubeFedCluster, own('east'), { metadata: { labels: { region: 'eu' } } });
    await poll(() => data('a')).toEqual([{ a: 'eu' }, { a: 'eu' }]);
    await poll(() => memberWrites().map(({ cluster }) => cluster)).toEqual(['east']);
    await edit('a', {
      overrides: [{ clusterName: 'west', clusterOverrides: [{ path: '/data/a', value: 'w' }] }],
    });
    await poll(() => data('a')).toEqual([{ a: 'eu' }, { a: 'w' }]);
  });

  test('a type can retain more fields', async () => {
    const annotations = { 'kubeloop.dev/retain-fields': '/data/local' };
    const { east, create, edit, data, state } = await fakeFederation({
      before: ({ host }) =>
        host.patch(FederatedTypeConfig, own('configmaps'), { metadata: { annotations } }),
    });
    await create('a', { template: { data: { local: 'first' } } });
    await poll(() => state('a')).toEqual(inSync);
    await east.patch(ConfigMap, inShop('a'), { data: { local: 'kept' } });
    await edit('a', { template: { data: { a: '2', local: 'second' } } });
    await poll(() => data('a')).toEqual([
      { a: '2', local: 'kept' },
      { a: '2', local: 'first' },
    ]);
  });

  describe("members' Namespaces that follow the host's", () => {
    const annotations = { 'kubeloop.dev/follow-host-namespace': 'true' };
    const following = () =>
      fakeFederation({
        async before({ hub, host }) {
          await host.patch(FederatedNamespace, inShop('shop'), { metadata: { annotations } });
          await join(host, 'hub', hub.connection);
        },
      });
    const mark = (host, value) =>
      host.patch(Namespace, 'shop', {
        metadata: { labels: { team: value }, annotations: { owner: value } },
      });
    const seen = async (client) => {
      const { labels, annotations } = (await client.get(Namespace, 'shop'))?.metadata ?? {};
      return [labels?.team ?? null, annotations?.owner ?? null];
    };

    test('get its labels and annotations, and lose them', async () => {
      const { host, east } = await following();
      for (const value of ['a', 'b', null]) {
        await mark(host, value);
        await poll(() => seen(east)).toEqual([value, value]);
        expect(await seen(host)).toEqual([value, value]);
      }
    });

    test.each(['b', null])('never put an older state back on the host: %s', async (value) => {
      const { host, east, operator, state } = await following();
      await mark(host, 'a');
      await poll(() => state('shop', FederatedNamespace)).toEqual({ ...inSync, hub: 'ok' });
      await operator.settled();
      // As a member the host shows the edit, and as the host it does not yet.
      const stall = operator.faults.stallWatches({ kind: Namespace, cluster: '' });
      await mark(host, value);
      await operator.settled();
      expect(await seen(host)).toEqual([value, value]);
      stall.remove();
      await poll(() => seen(east)).toEqual([value, value]);
    });
  });
});
