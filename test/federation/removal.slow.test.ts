import { defineResource } from 'kubeloop';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import { Deployment, StatefulSet } from 'kubeloop/api/apps/v1';
import {
  ConfigMap,
  Namespace,
  PersistentVolume,
  PersistentVolumeClaim,
  Secret,
  ServiceAccount,
} from 'kubeloop/api/core/v1';
import { ClusterRole } from 'kubeloop/api/rbac/v1';
import {
  federatedKind,
  KubeFedCluster,
  KubeFedConfig,
  PropagatedVersion,
  ReplicaSchedulingPreference,
} from 'kubeloop/federation';
import { installCrds, startOperator } from 'kubeloop/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { recordedPlacements } from '../../src/operators/federation/rules/records.js';
import { holdsData } from '../../src/operators/federation/rules/removal.js';
import {
  claim,
  deployment,
  eventsOf,
  fakeCluster,
  fakeFederation,
  FederatedConfigMap,
  FederatedNamespace,
  federateType,
  inShop,
  inSync,
  join,
  managed,
  only,
  own,
  stateOf,
  withoutWebhooks,
} from './rig.js';

const poll = expect.poll;
const one = { a: '1' };
const shop = inShop('shop');
const orphan = { 'kubefed.io/orphan': 'true' };
const inEurope = { clusters: null, clusterSelector: { matchLabels: { region: 'eu' } } };
const config = {
  clusterHealthCheck: { period: '1h', timeout: '10s', failureThreshold: 1 },
  controllerDuration: { unavailableDelay: '1ms' },
};

const annotate = (host, kind, key, name, value) =>
  host.patch(kind, key, { metadata: { annotations: { [`kubeloop.dev/${name}`]: value } } });
const relabel = (host, name, region) =>
  host.patch(KubeFedCluster, own(name), { metadata: { labels: { region } } });
const reach = (host, name, isUp) =>
  host.patch(KubeFedCluster, own(name), { spec: { secretRef: { name: isUp ? name : 'lost' } } });
const reasonOf = async (host, name) =>
  (await host.get(KubeFedCluster, own(name))).status?.conditions[0].reason;

async function unjoin(host, name) {
  for (const kind of [KubeFedCluster, Secret]) await host.delete(kind, own(name));
}

async function startAgain(hub, options?) {
  const operator = await startOperator(withoutWebhooks(options), hub, {
    clock: 'real',
    installCrds: false,
  });
  onTestFinished(() => operator.stop());
  return operator;
}

describe('a removal needs a record', () => {
  test('a member that joins again without labels keeps its copies, until it is placed and left again', async () => {
    const { hub, host, west, members, create, state, data, operator } = await fakeFederation();
    await create('a', { placement: { clusterSelector: inEurope.clusterSelector } });
    await poll(() => state('a')).toEqual({ is: 'True', west: 'ok' });
    await operator.stop();
    await unjoin(host, 'west');
    await join(host, 'west', members.west.connection);
    await startAgain(hub);
    await poll(() => state('a')).toEqual({ is: 'CheckClusters', west: 'UnrecordedCopy' });
    await poll(() => eventsOf(host, 'a')).toContain('has no record of placing');
    const { uid } = (await west.get(ConfigMap, inShop('a'))).metadata;
    await relabel(host, 'west', 'eu');
    await poll(() => state('a')).toEqual({ is: 'True', west: 'ok' });
    expect((await west.get(ConfigMap, inShop('a'))).metadata.uid).toBe(uid);
    await relabel(host, 'west', 'us');
    await poll(() => data('a')).toEqual([undefined, undefined]);
  });

  test('a copy outlasts a missing FederatedNamespace, and still goes with its object', async () => {
    const { host, create, state, data } = await fakeFederation();
    await create('a');
    await poll(() => state('a')).toEqual(inSync);
    await host.patch(FederatedNamespace, shop, { metadata: { annotations: orphan } });
    await host.delete(FederatedNamespace, shop);
    const code = 'NamespaceNotFederated';
    await poll(() => state('a')).toEqual({ is: code, east: code, west: code });
    expect(await data('a')).toEqual([one, one]);
    await host.delete(FederatedConfigMap, inShop('a'));
    await poll(() => data('a')).toEqual([undefined, undefined]);
  });

  test('the record is written before the copy, so a crash between them loses none', async () => {
    const { host, create, state, data, operator } = await fakeFederation();
    await poll(() => state('shop', FederatedNamespace)).toEqual(inSync);
    const match = ({ subresource, name }) =>
      subresource === 'status' && /^(configmap-)?a$/.test(name);
    const hang = operator.faults.delay(match, Infinity, { times: Infinity });
    await create('a');
    await poll(() => hang.hits).toBe(1);
    expect([await data('a'), await state('a')]).toEqual([[one, one], undefined]);
    await host.delete(FederatedConfigMap, inShop('a'));
    await operator.restart({ crash: true });
    await poll(() => data('a')).toEqual([undefined, undefined]);
  });

  test('a record by name alone counts for the registration of its time', () => {
    const at = (year) => `${year}-01-01T00:00:00Z`;
    const object = {
      metadata: { uid: 'object' },
      status: {
        conditions: [{ type: 'Propagation', lastUpdateTime: at(2022) }],
        clusters: [{ name: 'shown' }, { name: 'stray', status: 'UnrecordedCopy' }],
      },
    };
    const record = (uid, annotations?) => ({
      metadata: { creationTimestamp: at(2020), ownerReferences: [{ uid }], annotations },
      status: { clusterVersions: ['old', 'later', 'again'].map((it) => ({ clusterName: it })) },
    });
    const years = { old: 2019, later: 2021, again: 2023, shown: 2019, stray: 2019 };
    const registrations = Object.entries(years).map(([name, year]) => ({
      name,
      uid: name,
      creationTimestamp: at(year),
    }));
    const recorded = (stored) =>
      [...recordedPlacements(object, stored, registrations)].flatMap(([name, uid]) =>
        name === uid ? name : [],
      );
    expect(recorded(record('object'))).toEqual(['old', 'later', 'shown']);
    expect(recorded(record('object', { 'kubeloop.dev/placed-on': 'old=' }))).toEqual(['later']);
    expect(recorded(record('a namesake'))).toEqual(['shown']);
    expect(recorded(undefined)).toEqual(['shown']);
  });
});

describe('orphaning', () => {
  test.each([
    ['the object', 'its FederatedNamespace'],
    ['its FederatedNamespace', 'the object'],
    ['the namespace'],
  ])('holds when one deletes %s first', async (...order) => {
    const { host, east, create, state, data, operator } = await fakeFederation();
    await create('kept', {}, orphan);
    await create('plain');
    for (const name of ['kept', 'plain']) await poll(() => state(name)).toEqual(inSync);
    const targets = {
      'the object': [FederatedConfigMap, inShop('kept')],
      'its FederatedNamespace': [FederatedNamespace, shop],
      'the namespace': [Namespace, 'shop'],
    };
    for (const what of new Set([...order, 'the namespace'])) {
      await host.delete(...targets[what]);
      await poll(() => host.get(...targets[what])).toBeUndefined();
      await operator.settled();
    }
    expect([await data('kept'), await data('plain')]).toEqual([
      [one, one],
      [undefined, undefined],
    ]);
    expect(await east.list(Namespace, { labels: managed })).toEqual([]);
  });
});

describe('a held removal', () => {
  test('of a claim waits for a confirmation, which counts once', async () => {
    const { host, west, state } = await fakeFederation();
    const kind = await federateType(host, PersistentVolumeClaim);
    const key = inShop('disk');
    const place = (placement) => host.patch(kind, key, { spec: { placement } });
    await host.create(kind, { metadata: key, spec: { placement: only(), template: claim } });
    for (let round = 0; round < 2; round++) {
      await place(only('east', 'west'));
      await poll(() => state('disk', kind)).toEqual(inSync);
      await place(only('east'));
      const held = { is: 'RemovalHeld', east: 'ok', west: 'RemovalHeld' };
      await poll(() => state('disk', kind)).toEqual(held);
      expect(await west.get(PersistentVolumeClaim, key)).toBeDefined();
      await annotate(host, kind, key, 'confirm-removal', 'west');
      await poll(() => west.get(PersistentVolumeClaim, key)).toBeUndefined();
      await poll(async () => (await host.get(kind, key)).metadata.annotations ?? {}).toEqual({});
    }
    await poll(() => eventsOf(host, 'disk')).toContain('kubeloop fed confirm-removal west');
    expect([PersistentVolume, CustomResourceDefinition, Secret].map(holdsData)).toEqual([
      true,
      true,
      false,
    ]);
  });

  test('of a claim is not covered by a confirmation that could not be taken off', async () => {
    const { host, east, west, state, operator } = await fakeFederation();
    const kind = await federateType(host, PersistentVolumeClaim);
    const key = inShop('disk');
    const place = (placement) => host.patch(kind, key, { spec: { placement } });
    const finalize = (finalizers) =>
      west.patch(PersistentVolumeClaim, key, { metadata: { finalizers } });
    const spec = { placement: only('east', 'west'), template: claim };
    await host.create(kind, { metadata: key, spec });
    await poll(() => state('disk', kind)).toEqual(inSync);
    await place(only('east'));
    await poll(async () => (await state('disk', kind))?.is).toBe('RemovalHeld');
    const conflict = operator.faults.conflict(
      ({ verb, body }) =>
        verb === 'patch' &&
        body.metadata?.annotations !== undefined &&
        JSON.stringify(body.metadata).includes('confirm-removal'),
      { times: Infinity },
    );
    await finalize(['example.com/in-use']);
    await annotate(host, kind, key, 'confirm-removal', 'west');
    await poll(async () => (await state('disk', kind)).west).toBe('WaitingForRemoval');
    await place(only('east', 'west'));
    await operator.settled({ retry: false });
    await finalize(null);
    await poll(() => operator.failures).toMatchObject([{ name: 'disk' }]);
    await host.patch(kind, key, { spec: { template: { metadata: { labels: one } } } });
    await operator.settled({ retry: false });
    expect((await east.get(PersistentVolumeClaim, key)).metadata.labels).toMatchObject(one);
    expect(await west.get(PersistentVolumeClaim, key)).toBeUndefined();
    expect(await state('disk', kind)).toMatchObject({ east: 'ok', west: 'ConfirmationLeft' });
    conflict.remove();
    await operator.settled();
    await poll(() => state('disk', kind)).toEqual(inSync);
    await place(only('east'));
    await poll(async () => (await state('disk', kind))?.is).toBe('RemovalHeld');
  });

  test("of a Namespace lasts while it holds another's object, of any kind", async () => {
    const { host, east, west, create, state, data } = await fakeFederation();
    const names = { group: 'example.com', version: 'v1', kind: 'Note', plural: 'notes' };
    const Note = defineResource({ ...names, scope: 'Namespaced' });
    await installCrds(west, [Note]);
    await create('a');
    await poll(() => state('a')).toEqual(inSync);
    await west.create(Note, { metadata: inShop('theirs') });
    await east.apply(ServiceAccount, { metadata: inShop('default') }, { fieldManager: 'test' });
    await host.patch(FederatedNamespace, shop, { spec: { placement: only() } });
    const held = { is: 'RemovalHeld', west: 'RemovalHeld' };
    await poll(() => state('shop', FederatedNamespace)).toEqual(held);
    await poll(() => eventsOf(host, 'shop')).toContain('the Namespace holds Note theirs');
    await poll(() => data('a')).toEqual([undefined, undefined]);
    expect(await east.get(Namespace, 'shop')).toBeUndefined();
    expect(await west.delete(Note, inShop('theirs'))).toBe(true);
    await poll(() => west.get(Namespace, 'shop')).toBeUndefined();
  });

  test('of a Namespace that cannot be searched lasts too', async () => {
    const { host, west, state, operator } = await fakeFederation();
    await poll(() => state('shop', FederatedNamespace)).toEqual(inSync);
    const match = { verb: 'read', kind: PersistentVolumeClaim };
    const refusal = operator.faults.fail(match, { code: 403, times: Infinity });
    await host.patch(FederatedNamespace, shop, { spec: { placement: only('east') } });
    await poll(() => state('shop', FederatedNamespace)).toMatchObject({ west: 'RetrievalFailed' });
    expect(await west.get(Namespace, 'shop')).toBeDefined();
    refusal.remove();
    await poll(() => west.get(Namespace, 'shop')).toBeUndefined();
  });

  test('covers all types of a change that is too large, and no change that is not', async () => {
    const { host, west, create, edit, state, data, operator } = await fakeFederation({
      types: ['configmaps', 'secrets'],
      maxRemovals: 2,
    });
    const [FederatedSecret, placement] = [federatedKind(Secret), inEurope];
    const objects = [
      ['a', FederatedConfigMap],
      ['b', FederatedConfigMap],
      ['c', FederatedSecret],
    ];
    const states = () => Promise.all(objects.map(async (it) => (await state(...it))?.west));
    await create('a', { placement });
    await create('b', { placement });
    await host.create(FederatedSecret, { metadata: inShop('c'), spec: { placement } });
    const limit = (to) => host.patch(FederatedNamespace, shop, { spec: { placement: to } });
    for (const [change, undo] of [
      [() => limit(only('east')), () => limit(only('east', 'west'))],
      [() => relabel(host, 'west', 'us'), () => relabel(host, 'west', 'eu')],
    ]) {
      await poll(states).toEqual(['ok', 'ok', 'ok']);
      await change();
      await poll(states).toEqual(Array(3).fill('MassRemovalHeld'));
      await undo();
    }
    await poll(states).toEqual(['ok', 'ok', 'ok']);
    expect(operator.writes.filter(({ verb }) => verb === 'delete')).toEqual([]);

    await relabel(host, 'west', 'us');
    await poll(states).toEqual(Array(3).fill('MassRemovalHeld'));
    await annotate(host, FederatedSecret, inShop('c'), 'confirm-removal', 'west');
    await poll(() => west.get(Secret, inShop('c'))).toBeUndefined();
    await operator.restart();
    await operator.settled();
    expect(await states()).toEqual(['MassRemovalHeld', 'MassRemovalHeld', undefined]);

    await edit('a', { placement: only('west') });
    await edit('b', { placement: only('west') });
    await poll(states).toEqual(['ok', 'ok', undefined]);
    await limit(only('east'));
    await poll(() => west.get(Namespace, 'shop')).toBeUndefined();
    expect(await data('a')).toEqual([undefined, undefined]);
  });

  test('covers one object that leaves too many members', async () => {
    const { create, edit, state } = await fakeFederation({ maxRemovals: 1 });
    await create('a');
    await poll(() => state('a')).toEqual(inSync);
    await edit('a', { placement: only() });
    const code = 'MassRemovalHeld';
    await poll(() => state('a')).toEqual({ is: 'RemovalHeld', east: code, west: code });
  });

  test('covers a relabelling that meets a release, or that a scheduler carries out', async () => {
    const { hub, host, create, edit, state, operator } = await fakeFederation({
      types: ['configmaps', 'deployments.apps'],
      maxRemovals: 2,
    });
    const kind = federatedKind(Deployment);
    await create('a', { placement: inEurope });
    const spec = { targetKind: kind.kind, totalReplicas: 2, intersectWithClusterSelector: true };
    const placement = {
      clusterSelector: { matchExpressions: [{ key: 'region', operator: 'Exists' }] },
    };
    for (const metadata of [inShop('b'), inShop('c')]) {
      await host.create(kind, { metadata, spec: { placement, template: deployment() } });
      await host.create(ReplicaSchedulingPreference, { metadata, spec });
    }
    const states = () =>
      Promise.all([['a'], ['b', kind], ['c', kind]].map(async (it) => (await state(...it))?.west));
    await poll(states).toEqual(['ok', 'ok', 'ok']);
    await operator.stop();
    await relabel(host, 'west', null);
    await edit('a', { template: { data: { a: '2' } } });
    await startAgain(hub, { maxRemovals: 2 });
    await poll(states).toEqual(Array(3).fill('MassRemovalHeld'));
  });

  test('of a copy that owns a claim, through another object, waits too', async () => {
    const { host, east, west, state } = await fakeFederation();
    const kind = await federateType(host, StatefulSet);
    const key = inShop('db');
    const spec = { placement: only('east', 'west'), template: deployment() };
    await host.create(kind, { metadata: key, spec });
    await poll(() => state('db', kind)).toEqual(inSync);
    const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => ({
      ...inShop('data'),
      ownerReferences: [{ apiVersion, kind, name, uid }],
    });
    const link = await west.create(Secret, { metadata: ownedBy(await west.get(StatefulSet, key)) });
    await west.create(PersistentVolumeClaim, { metadata: ownedBy(link), ...claim });
    await east.create(PersistentVolumeClaim, { metadata: inShop('data'), ...claim });
    await host.patch(kind, key, { spec: { placement: only() } });
    await poll(() => state('db', kind)).toEqual({ is: 'RemovalHeld', west: 'RemovalHeld' });
    await poll(() => eventsOf(host, 'db')).toContain('owns the PersistentVolumeClaim data');
    await annotate(host, kind, key, 'confirm-removal', 'west');
    await poll(() => west.get(StatefulSet, key)).toBeUndefined();
  });

  test('of a copy of any kind that owns a Namespace with a claim waits too', async () => {
    const { host, east, west } = await fakeFederation({
      types: ['clusterroles.rbac.authorization.k8s.io'],
    });
    const [kind, key] = [federatedKind(ClusterRole), { name: 'tenant' }];
    await host.create(kind, {
      metadata: key,
      spec: { placement: only('east', 'west'), template: {} },
    });
    await poll(() => stateOf(host, kind, key)).toEqual(inSync);
    for (const member of [east, west]) {
      const { apiVersion, metadata } = await member.get(ClusterRole, key);
      const ownerReferences = [{ apiVersion, kind: 'ClusterRole', ...key, uid: metadata.uid }];
      await member.create(Namespace, { metadata: { ...key, ownerReferences } });
    }
    await west.create(PersistentVolumeClaim, {
      metadata: { namespace: 'tenant', name: 'data' },
      ...claim,
    });
    await host.patch(kind, key, { spec: { placement: only() } });
    await poll(() => stateOf(host, kind, key)).toEqual({ is: 'RemovalHeld', west: 'RemovalHeld' });
    await poll(() => eventsOf(host, 'tenant')).toContain('owns the Namespace tenant');
  });

  test('of a Namespace waits for a paused copy, even once it is confirmed', async () => {
    const { host, west, create, state, data } = await fakeFederation();
    await create('a');
    await poll(() => state('a')).toEqual(inSync);
    await west.create(Secret, { metadata: inShop('theirs') });
    await annotate(host, FederatedConfigMap, inShop('a'), 'paused', 'true');
    await poll(() => state('a')).toMatchObject({ is: 'Paused' });
    await host.patch(FederatedNamespace, shop, { spec: { placement: only('east') } });
    await annotate(host, FederatedNamespace, shop, 'confirm-removal', 'west');
    await poll(() => state('shop', FederatedNamespace)).toMatchObject({ west: 'Paused' });
    expect(await data('a')).toEqual([one, one]);
    await annotate(host, FederatedConfigMap, inShop('a'), 'paused', null);
    await poll(() => west.get(Namespace, 'shop')).toBeUndefined();
  });
});

describe('deleting a FederatedNamespace', () => {
  test.each([
    [
      'a confirmation',
      (host) => annotate(host, FederatedNamespace, shop, 'confirm-removal', 'west'),
      false,
    ],
    ["deleting the host's Namespace", (host) => host.delete(Namespace, 'shop'), false],
    [
      'orphaning',
      (host) => host.patch(FederatedNamespace, shop, { metadata: { annotations: orphan } }),
      true,
    ],
  ])("is held where there is another's object, until %s", async (_name, act, isKept) => {
    const { host, east, west, create, state, operator } = await fakeFederation();
    await create('a');
    await poll(() => state('a')).toEqual(inSync);
    await west.create(Secret, { metadata: inShop('theirs') });
    await host.delete(FederatedNamespace, shop);
    const held = { is: 'RemovalHeld', west: 'RemovalHeld' };
    await poll(() => state('shop', FederatedNamespace)).toEqual(held);
    await poll(() => eventsOf(host, 'shop')).toMatch(/holds Secret theirs.*kubefed.io\/orphan/);
    expect(await east.get(Namespace, 'shop')).toBeUndefined();
    await act(host);
    await poll(() => host.get(FederatedNamespace, shop)).toBeUndefined();
    await operator.settled();
    expect((await west.get(Secret, inShop('theirs'))) !== undefined).toBe(isKept);
  });

  test('is held while too many copies would go with it', async () => {
    const { host, create, state, data } = await fakeFederation({ maxRemovals: 2 });
    for (const name of ['a', 'b']) await create(name);
    for (const name of ['a', 'b']) await poll(() => state(name)).toEqual(inSync);
    await host.delete(FederatedNamespace, shop);
    const code = 'MassRemovalHeld';
    const held = { is: 'RemovalHeld', east: code, west: code };
    await poll(() => state('shop', FederatedNamespace)).toEqual(held);
    expect(await data('a')).toEqual([one, one]);
    await host.delete(FederatedConfigMap, inShop('b'));
    await poll(() => data('a')).toEqual([undefined, undefined]);
  });
});

describe("a member's identity", () => {
  test('refuses a second name, which takes over once the first has left', async () => {
    const { host, members, create, state, operator } = await fakeFederation({ config });
    await create('a');
    await poll(() => state('a')).toEqual(inSync);
    await join(host, 'alias', members.east.connection);
    await poll(() => reasonOf(host, 'alias')).toBe('DuplicateCluster');
    await poll(() => eventsOf(host, 'alias')).toContain('already a member as "east"');
    await reach(host, 'east', false);
    await poll(() => reasonOf(host, 'east')).toBe('ClusterConfigMalformed');
    await operator.restart();
    await operator.settled();
    expect(await reasonOf(host, 'alias')).toBe('DuplicateCluster');
    await unjoin(host, 'east');
    await poll(() => state('a')).toEqual({ is: 'True', alias: 'ok', west: 'ok' });
  });

  test('refuses an address that leads to another cluster, and writes nothing there', async () => {
    const { host, members, state, operator } = await fakeFederation({ config });
    const other = await fakeCluster();
    const point = ({ connection }) =>
      host.patch(KubeFedCluster, own('east'), { spec: { apiEndpoint: connection.server } });
    await poll(() => state('shop', FederatedNamespace)).toEqual(inSync);
    operator.faults.delay({ verb: 'write', kind: KubeFedCluster }, 500);
    await point(other);
    await poll(() => reasonOf(host, 'east')).toBe('ClusterReplaced');
    await point(members.east);
    await poll(() => reasonOf(host, 'east')).toBe('ClusterReady');
    await poll(() => state('shop', FederatedNamespace)).toEqual(inSync);
    expect(await other.client.get(Namespace, 'shop')).toBeUndefined();
  });

  test("is its system namespace's in Namespaced scope", async () => {
    const { host, east } = await fakeFederation({
      config: { scope: 'Namespaced' },
      before: ({ east }) => east.create(Namespace, { metadata: { name: own('').namespace } }),
    });
    const { uid } = (await east.get(Namespace, own('').namespace)).metadata;
    await poll(() => host.get(KubeFedCluster, own('east'))).toMatchObject({
      metadata: { annotations: { 'kubeloop.dev/cluster-id': uid } },
    });
  });
});

describe('a member that was away', () => {
  test('loses what was moved or deleted, also where the PropagatedVersion went first', async () => {
    const { host, create, edit, state, data } = await fakeFederation({ config });
    const names = ['moved', 'deleted', 'unversioned'];
    for (const name of names) await create(name);
    for (const name of names) await poll(() => state(name)).toEqual(inSync);
    await reach(host, 'west', false);
    await poll(() => state('moved')).toMatchObject({ west: 'ClusterNotReady' });
    for (const name of names) {
      await edit(name, { placement: only('east') });
      await poll(() => state(name)).toEqual({ is: 'True', east: 'ok', west: 'RemovalPending' });
    }
    for (const name of names.slice(1)) await host.delete(FederatedConfigMap, inShop(name));
    await host.delete(PropagatedVersion, inShop('configmap-unversioned'));
    await poll(() => data('unversioned')).toEqual([undefined, one]);
    await reach(host, 'west', true);
    await poll(async () => (await Promise.all(names.map(data))).flat().filter(Boolean)).toEqual([
      one,
    ]);
    await poll(() => host.list(FederatedConfigMap)).toHaveLength(1);
  });

  test('keeps a workload that the scheduler is slow to give back', async () => {
    const { host, east, west, state, operator } = await fakeFederation({
      config,
      types: ['deployments.apps'],
    });
    const [kind, key] = [federatedKind(Deployment), inShop('web')];
    const spec = { targetKind: kind.kind, totalReplicas: 4, rebalance: true };
    await host.create(kind, { metadata: key, spec: { template: deployment() } });
    await host.create(ReplicaSchedulingPreference, { metadata: key, spec });
    await poll(() => stateOf(host, kind, key)).toEqual(inSync);
    const { uid } = (await west.get(Deployment, key)).metadata;
    await reach(host, 'west', false);
    await poll(async () => (await east.get(Deployment, key)).spec.replicas).toBe(4);
    const slow = operator.faults.delay({ verb: 'update', kind }, Infinity, { times: Infinity });
    await reach(host, 'west', true);
    await poll(() => state('web', kind)).toMatchObject({ west: 'WaitingForRemoval' });
    slow.remove();
    await poll(() => state('web', kind)).toEqual(inSync);
    expect((await west.get(Deployment, key)).metadata.uid).toBe(uid);
  });
});

test('a pause of an object, a namespace, a member or everything stops writes until it ends', async () => {
  const { host, west, create, edit, state, data, operator, memberWrites } = await fakeFederation();
  for (const [kind, key, east] of [
    [FederatedConfigMap, inShop('a'), 'Paused'],
    [FederatedNamespace, shop, 'Paused'],
    [KubeFedCluster, own('west'), 'ok'],
    [KubeFedConfig, own('kubefed'), 'Paused'],
  ]) {
    await create('a');
    await poll(() => state('a')).toEqual(inSync);
    await annotate(host, kind, key, 'paused', 'true');
    await poll(() => state('a')).toEqual({ is: 'Paused', east, west: 'Paused' });
    memberWrites();
    await west.patch(ConfigMap, inShop('a'), { data: { a: 'hotfix' } });
    for (const change of [
      () => edit('a', { template: { data: { a: '2' } } }),
      () => edit('a', { placement: only('east') }),
      () => host.delete(FederatedConfigMap, inShop('a')),
    ]) {
      await change();
      await operator.settled();
    }
    const written = new Set(memberWrites().map(({ cluster }) => cluster));
    expect([...written]).toEqual(east === 'ok' ? ['east'] : []);
    await annotate(host, kind, key, 'paused', null);
    await poll(() => host.get(FederatedConfigMap, inShop('a'))).toBeUndefined();
    expect(await data('a')).toEqual([undefined, undefined]);
  }
});

test('a paused copy is not deleted with its Namespace', async () => {
  const { host, create, state, data } = await fakeFederation();
  await create('a');
  await poll(() => state('a')).toEqual(inSync);
  await annotate(host, FederatedConfigMap, inShop('a'), 'paused', 'true');
  await host.delete(FederatedNamespace, shop);
  await poll(() => eventsOf(host, 'shop')).toContain('holds the paused ConfigMap a');
  expect(await data('a')).toEqual([one, one]);
});
