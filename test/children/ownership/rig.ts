// One operator whose parents list their children, and the tools that users act on both with.
import { defineController, defineOperator, defineResource, HUB } from 'kubeloop';
import {
  ConfigMap,
  Event,
  Namespace,
  PodTemplate,
  Secret,
  ServiceAccount,
} from 'kubeloop/api/core/v1';
import { ClusterRole } from 'kubeloop/api/rbac/v1';
import { startCluster, startOperator } from 'kubeloop/testing';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { Bundle, Site } from '../../release/0.1.0/scenes/children.js';

const names = { group: 'example.com', version: 'v1' };
export const App = defineResource({ ...names, kind: 'App', plural: 'apps', scope: 'Namespaced' });
export const Realm = defineResource({
  ...names,
  kind: 'Realm',
  plural: 'realms',
  scope: 'Cluster',
});
const kinds = { ConfigMap, Secret, ServiceAccount, ClusterRole, App, Realm, PodTemplate };
export const hold = 'example.com/hold';

/** The hub and the member `east`, both with a garbage collector. */
export const clusters = {};

export function useClusters() {
  beforeAll(async () => {
    const options = {
      crds: [App, Realm, Site, Bundle],
      controllers: ['garbage-collector-controller'],
      controllerManagerFlags: ['--kube-api-qps=1000', '--kube-api-burst=1000'],
      apiServerFlags: ['--enable-admission-plugins=OwnerReferencesPermissionEnforcement'],
    };
    await Promise.all(
      [HUB, 'east'].map(async (name) => (clusters[name] = await startCluster(options))),
    );
  });
  afterAll(() => Promise.all(Object.values(clusters).map((it) => it.stop())));
}

// An address is `{cluster, kind, namespace, name}`, with the kind by name, so that a spec can hold it.
const clientOf = ({ cluster = HUB }) => clusters[cluster].client;
const keyOf = ({ namespace, name }) => ({ namespace, name });
export const read = (at) => clientOf(at).get(kinds[at.kind], keyOf(at));
export const patch = (at, body) => clientOf(at).patch(kinds[at.kind], keyOf(at), body);
export const remove = (at, propagationPolicy?) =>
  clientOf(at).delete(kinds[at.kind], keyOf(at), { propagationPolicy });
export const uidsOf = (all) => Promise.all(all.map(async (at) => (await read(at))?.metadata.uid));

/** The names of those that exist. */
export async function existing(all) {
  const found = await Promise.all(all.map(read));
  return all.filter((_, index) => found[index]).map(({ name }) => name);
}
export const namesOf = (all) => all.map(({ name }) => name);
export const expectGone = (all) => expect.poll(() => existing(all)).toEqual([]);

/** A PUT of an object's content, with no metadata but its key, as `kubectl replace` of a manifest. */
export async function replace(at, changes = {}) {
  const { metadata, ...content } = await read(at);
  const labels = metadata.labels?.test && { test: metadata.labels.test };
  await clientOf(at).update(kinds[at.kind], {
    ...content,
    ...changes,
    metadata: { ...keyOf(at), labels, resourceVersion: metadata.resourceVersion },
  });
}

/** Creates a saved object at an address, as a backup tool does. Velero then patches `managedFields` in. */
export async function put(at, saved, { ownerReferences, velero = false } = {}) {
  const { labels, annotations, finalizers, managedFields } = saved.metadata;
  const metadata = { ...keyOf(at), labels, annotations, finalizers, ownerReferences };
  const created = await clientOf(at).create(
    kinds[at.kind],
    { ...saved, metadata },
    { fieldManager: 'backup' },
  );
  if (velero) await patch(at, { metadata: { managedFields } });
  return created;
}

/** Removes objects as the loss of a cluster does, with no finalizer run. The operator must be stopped. */
export async function lose(all) {
  for (const at of all) {
    if ((await read(at))?.metadata.finalizers) await patch(at, { metadata: { finalizers: null } });
    await remove(at);
  }
  await expectGone(all);
}

function contentOf(kind, fields) {
  const values = (value) => Object.fromEntries(fields.map((it) => [it, value]));
  if (kind === 'ConfigMap') return { data: values('x') };
  if (kind === 'Secret') return { stringData: values('x') };
  // An account may grant only the rights that it has, and every account has this one.
  if (kind === 'ClusterRole') return { rules: [{ nonResourceURLs: ['/healthz'], verbs: ['get'] }] };
  return {};
}

export const choices = { owned: {}, kept: { onDelete: 'keep' }, unowned: { owner: false } };

export async function writeChildren({ spec }, ctx) {
  for (const child of spec.children) {
    const { kind, via = child.cluster ?? HUB, options, fields = ['a'], generateName } = child;
    const there = via === ctx.clusterName ? ctx : ctx.cluster(via);
    const object = { metadata: keyOf(child), ...contentOf(kind, fields) };
    if (generateName) {
      const metadata = { namespace: child.namespace, generateName, labels: { made: child.name } };
      const query = { namespace: child.namespace, labels: metadata.labels };
      if ((await there.list(kinds[kind], query)).length === 0)
        await there.create(kinds[kind], { ...object, metadata });
    } else if (!child.create) await there.apply(kinds[kind], object, options);
    else if (!(await there.get(kinds[kind], keyOf(child)))) await there.create(kinds[kind], object);
  }
}

let count = 0;

/** A parent, namespaces and an operator that no other test in the file sees. */
export async function setUp({ parent: where = {}, for: selection = {}, ...defaults } = {}) {
  const id = `t${++count}`;
  const [home, far] = [id, `${id}far`];
  await Promise.all(
    Object.values(clusters).flatMap(({ client }) =>
      [home, far].map((name) => client.create(Namespace, { metadata: { name } })),
    ),
  );
  const { kind = 'App', cluster = HUB } = where;
  const parent = { cluster, kind, namespace: kind === 'App' ? home : undefined, name: id };
  let running;
  onTestFinished(() => running?.stop());

  const define = ({ operator = { name: 'shop' }, ...controller } = {}) =>
    defineOperator({
      ...operator,
      controllers: [
        defineController({
          name: 'app',
          for: {
            kind: kinds[kind],
            labels: { test: id },
            clusters: cluster === HUB ? 'hub' : 'members',
            ...selection,
          },
          uses: [ConfigMap, Secret, ClusterRole],
          prune: true,
          reconcile: writeChildren,
          ...defaults,
          ...controller,
        }),
      ],
    });

  const world = {
    id,
    home,
    far,
    parent,
    define,
    get operator() {
      return running;
    },
    /** One child of each sort. For a namespaced parent, only those called `near` can have an owner reference. */
    sorts(prefix = 'a', more = {}) {
      const other = cluster === HUB ? 'east' : HUB;
      const sorts = {
        near: { cluster, kind: 'ConfigMap', namespace: home },
        'near-secret': { cluster, kind: 'Secret', namespace: home },
        far: { cluster, kind: 'ConfigMap', namespace: far },
        'far-secret': { cluster, kind: 'Secret', namespace: far },
        role: { cluster, kind: 'ClusterRole' },
        remote: { cluster: other, kind: 'ConfigMap', namespace: home },
      };
      return Object.entries(sorts).map(([sort, at]) => ({
        ...at,
        name: `${id}-${prefix}-${sort}`,
        ...more,
      }));
    },
    canRefer: (child) =>
      child.cluster === cluster && (kind === 'Realm' || child.namespace === home),
    async start(controller = {}, options = {}) {
      await running?.stop();
      running = await startOperator(() => define(controller), clusters[HUB], {
        members: { east: clusters.east },
        installCrds: false,
        ...options,
      });
      await world.settled();
      return running;
    },
    async stop() {
      await running.stop();
      running = undefined;
    },
    settled: () => running?.settled({ retry: false }),
    async create(children, at = parent) {
      const metadata = { ...keyOf(at), labels: { test: id } };
      const created = await clientOf(at).create(kinds[at.kind], { metadata, spec: { children } });
      await world.settled();
      return created;
    },
    async want(children, at = parent) {
      await patch(at, { spec: { children } });
      await world.settled();
    },
    /** Deletes the parent, and waits until the garbage collector has dealt with what it owned. */
    async deleteParent(policy?) {
      const { uid, name } = (await read(parent)).metadata;
      const ownerReferences = [{ apiVersion: App.apiVersion, kind, name, uid }];
      const witness = { cluster, kind: 'ServiceAccount', namespace: home, name: `witness-${uid}` };
      if (policy !== 'Orphan') await put(witness, { metadata: {} }, { ownerReferences });
      await remove(parent, policy);
      await expectGone([parent, witness]);
      await world.settled();
    },
    /** Deletes the parent, and waits until the garbage collector's finalizer no longer shows how. */
    async beginDeletion(policy) {
      await remove(parent, policy);
      await expect
        .poll(async () => (await read(parent))?.metadata.finalizers.filter((it) => !/\//.test(it)))
        .toEqual([]);
    },
    async inventories() {
      const namespace = parent.namespace ?? 'default';
      const all = await clientOf(parent).list(PodTemplate, { namespace });
      return all
        .filter(({ metadata }) => parent.namespace || metadata.ownerReferences?.[0].name === id)
        .map(({ metadata }) => ({ cluster, kind: 'PodTemplate', ...keyOf(metadata) }));
    },
    /** The messages of the parent's Events with this reason. */
    async events(reason) {
      const fields = { 'involvedObject.name': id, reason };
      return (await clientOf(parent).list(Event, { fields })).map(({ message }) => message);
    },
    failure: () => running.failures.map(({ error }) => error).join('\n'),
    /** Nothing fails, and a restart writes nothing, not even an inventory. */
    async expectSteady() {
      await world.settled();
      expect(world.failure()).toBe('');
      const before = running.requests.length;
      await running.restart();
      await world.settled();
      expect(world.failure()).toBe('');
      expect(writesAmong(running.requests.slice(before))).toEqual([]);
    },
  };
  return world;
}

export const isWrite = ({ verb, kind }) =>
  !['get', 'list', 'watch'].includes(verb) && kind !== 'Event';

export const writesAmong = (requests) =>
  requests.filter(isWrite).map(({ verb, kind, name }) => `${verb} ${kind} ${name ?? ''}`.trim());

export const parents = [
  ['a namespaced parent', {}],
  ['a cluster-scoped parent', { kind: 'Realm' }],
  ['a parent in a member', { cluster: 'east' }],
];

/** Keeps objects from going until the result is called. */
export async function holdBack(all) {
  const setFinalizers = (finalizers) =>
    Promise.all(all.map((at) => patch(at, { metadata: { finalizers } })));
  await setFinalizers([hold]);
  return () => setFinalizers(null);
}
