import { existsSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { defineResource, type ObjectMeta } from 'kubeloop';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions.k8s.io/v1';
import { ConfigMap, Event, Namespace, Pod, ServiceAccount } from 'kubeloop/api/core/v1';
import { ResourceGroup, resourceGroupOperator } from 'kubeloop/resource-group';
import { findCondition } from 'kubeloop/status';
import { installCrds, startCluster } from 'kubeloop/testing';
import { parseObjects } from 'kubeloop/yaml';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { background, freshNamespace } from '../support/operators.js';
import { httpProxy } from '../support/proxies.js';
import { casesOf } from './cases.js';
import { broken, createWidget, member, ready, setStatus, waiting, Widget } from './fixtures.js';

const upstreamCrd = fileURLToPath(
  new URL('../../../shared/upstream/resource-group/resourcegroup-crd.yaml', import.meta.url),
);
const custom = (group, kind) =>
  defineResource({ ...Widget, group, kind, plural: `${kind.toLowerCase()}s` });
const Bucket = custom('storage.cnrm.cloud.google.com', 'Bucket');

type GroupOptions = ObjectMeta & { subgroups?: string[] };

let cluster, client, proxy, operator, ns;

beforeAll(async () => {
  cluster = await startCluster({ crds: [ResourceGroup, Widget, Bucket] });
  client = cluster.client;
});
afterAll(() => cluster?.stop());
beforeEach(async () => {
  ns = await freshNamespace(client);
  proxy = await httpProxy(cluster.connection);
});
afterEach(async () => {
  await operator?.stop();
  proxy.close();
  for (const group of await client.list(ResourceGroup)) await client.delete(ResourceGroup, group);
});

const start = (options = {}) =>
  (operator = background(resourceGroupOperator(options), { connection: proxy.connection }));
const key = (name = 'app') => ({ namespace: ns, name });
const group = (name?) => client.get(ResourceGroup, key(name));
const createGroup = (resources, { name = 'app', subgroups = [], ...metadata }: GroupOptions = {}) =>
  client.create(ResourceGroup, {
    metadata: { ...key(name), ...metadata },
    spec: { resources, subgroups: subgroups.map((it) => key(it)) },
  });
const entries = async (name?) => (await group(name)).status?.resourceStatuses ?? [];
const statuses = async (name?) => (await entries(name)).map(({ status }) => status).join();
const condition = async (type, name?) => findCondition(await group(name), type);
const writes = () =>
  proxy.seen.filter(({ method, url }) => method !== 'GET' && url.pathname.endsWith('/status'))
    .length;
const watches = (plural) =>
  proxy.seen.filter(
    ({ isWatch, url, response }) =>
      isWatch && url.pathname.endsWith(`/${plural}`) && !response.closed,
  );
const untimed = (value) =>
  JSON.parse(
    JSON.stringify(value ?? null, (name, it) => (name === 'lastTransitionTime' ? undefined : it)),
  );

describe.each(['ours', 'upstream'])("Config Sync's results under the CRD of %s", (origin) => {
  const absent = origin === 'upstream' && !existsSync(upstreamCrd);
  const structure = (crd) =>
    JSON.parse(
      JSON.stringify([crd.spec.names, crd.spec.scope, crd.spec.versions], (name, it) =>
        name === 'description' && typeof it === 'string' ? undefined : it,
      ),
    );

  test('all cases', async ({ skip }) => {
    skip(absent, `${upstreamCrd} is not there`);
    if (origin === 'upstream') {
      const ours = await client.get(CustomResourceDefinition, 'resourcegroups.kpt.dev');
      const [theirs] = parseObjects(readFileSync(upstreamCrd));
      expect(structure(ours)).toEqual(structure(theirs));
      await client.update(CustomResourceDefinition, { ...theirs, metadata: ours.metadata });
    }
    start();
    const cases = JSON.parse(
      JSON.stringify(casesOf('resource-group')).replaceAll('rg-', `${origin}-`),
    );
    const play = async (step) => {
      const object = step.apply ?? step.applyStatus ?? step.delete;
      if (object.kind === 'CustomResourceDefinition') return installCrds(client, [object]);
      const { apiVersion, kind: name, status } = object;
      const kind = await client.kind({ group: apiVersion.split('/').at(-2) ?? '', kind: name });
      if (step.delete) return client.delete(kind, object);
      if (step.apply) return client.apply(kind, object);
      return client.apply(kind, { ...object, status }, { subresource: 'status' });
    };
    await Promise.all(
      cases.map(async ({ steps, group: ref, status, name }) => {
        for (const step of steps) await play(step);
        await expect
          .poll(async () => untimed((await client.get(ResourceGroup, ref)).status), {
            message: name,
          })
          .toEqual(status);
      }),
    );
    expect(operator.errors()).toEqual([]);
  });
});

test('a plain group is served, and follows a CRD that comes, changes version and goes', async () => {
  const Late = custom('late.example.com', 'Late');
  start();
  await createGroup([member(Late, ns, 'a')]);
  await expect.poll(statuses).toBe('NotFound');
  expect((await group()).status.observedGeneration).toBe(1);

  const [crd] = await installCrds(client, [Late]);
  await createWidget(client, ns, 'a', waiting, Late);
  await expect.poll(statuses).toBe('InProgress');

  const history: string[] = [];
  const { resourceVersion } = (await group()).metadata;
  const [v1] = crd!.spec.versions;
  const versions = [
    { ...v1, served: false },
    { ...v1, name: 'v2', storage: false },
  ];
  await client.patch(CustomResourceDefinition, crd, { spec: { versions } });
  await expect
    .poll(async () => (await client.kind({ group: Late.group, kind: 'Late' }))?.version)
    .toBe('v2');
  await setStatus(client, await client.kind({ group: Late.group, kind: 'Late' }), ns, 'a', ready);
  await expect.poll(statuses).toBe('Current');
  for await (const { object } of client.watch(ResourceGroup, { namespace: ns, resourceVersion })) {
    if (!object) continue;
    history.push(object.status.resourceStatuses[0].status);
    if (history.at(-1) === 'Current') break;
  }
  expect(history).not.toContain('NotFound');

  await client.delete(CustomResourceDefinition, crd);
  await expect.poll(statuses).toBe('NotFound');
  await expect.poll(() => watches('lates')).toHaveLength(0);
});

test('a managed group waits for its applier', async () => {
  start();
  const labels = { 'app.kubernetes.io/managed-by': 'configmanagement.gke.io' };
  await createGroup([member(Widget, ns, 'a')], { labels });
  await createGroup([member(Widget, ns, 'a')], { name: 'plain' });
  await expect.poll(() => statuses('plain')).toBe('NotFound');
  await createWidget(client, ns, 'a');
  await expect.poll(() => statuses('plain')).toBe('Current');
  expect((await group()).status).toBeUndefined();
  await setStatus(client, ResourceGroup, ns, 'app', { observedGeneration: 1 });
  await expect.poll(statuses).toBe('Current');
  expect((await group()).metadata.managedFields.map(({ manager }) => manager)).toContain(
    'configsync.gke.io/resource-group-controller',
  );
});

test("an applier's write that comes first is never overwritten", async () => {
  const applied = {
    ...member(Widget, ns, 'a'),
    status: 'Unknown',
    strategy: 'Delete',
    actuation: 'Succeeded',
  };
  proxy.intercept = async ({ method }) => {
    if (method !== 'PATCH' || writes() > 1) return;
    await setStatus(client, ResourceGroup, ns, 'app', { resourceStatuses: [applied] });
  };
  await createGroup([member(Widget, ns, 'a')]);
  start();
  await expect.poll(entries).toEqual([{ ...applied, status: 'NotFound', reconcile: 'Succeeded' }]);
  expect(operator.errors()).toEqual([]);
});

test('groups share a watch, which ends when the last is disabled, terminating or deleted', async () => {
  const disable = (value) =>
    client.patch(ResourceGroup, key(), {
      metadata: { annotations: { 'configsync.gke.io/status': value } },
    });
  const resources = [member(ServiceAccount, ns, 'a')];
  start();
  await createGroup(resources, { finalizers: ['example.com/hold'] });
  await createGroup(resources, { name: 'other' });
  await expect
    .poll(async () => [await statuses(), await statuses('other')])
    .toEqual(['NotFound', 'NotFound']);
  expect(watches('serviceaccounts')).toHaveLength(1);

  await client.delete(ResourceGroup, key('other'));
  await disable('disabled');
  await expect.poll(async () => (await group()).status).toEqual({ observedGeneration: 0 });
  await expect.poll(() => watches('serviceaccounts')).toHaveLength(0);

  await disable(null);
  await expect.poll(statuses).toBe('NotFound');
  expect(watches('serviceaccounts')).toHaveLength(1);
  await client.delete(ResourceGroup, key());
  await expect.poll(() => watches('serviceaccounts')).toHaveLength(0);
  await client.patch(ResourceGroup, key(), { metadata: { finalizers: null } });
});

test('nothing is written, and no member is fetched, for a restart or an edit that changes no status', async () => {
  await createWidget(client, ns, 'a', broken);
  await createWidget(client, ns, 'b');
  const conditions = ['Zebra', 'Aardvark'].map((type) => ({ type, status: 'True' }));
  await createGroup([member(Widget, ns, 'a')], {
    labels: { 'cli-utils.sigs.k8s.io/inventory-id': 'x' },
  });
  await setStatus(client, ResourceGroup, ns, 'app', { conditions });
  start();
  await expect.poll(statuses).toBe('Failed');
  await operator.stop();

  // With old times, any fresh stamp would be a difference.
  const aged = JSON.stringify((await group()).status).replaceAll(/"\d{4}-/g, '"2001-');
  const before = await setStatus(client, ResourceGroup, ns, 'app', JSON.parse(aged));
  expect(before.status.conditions.map(({ type }) => type).join()).toBe(
    'Reconciling,Stalled,Aardvark,Zebra',
  );
  await createGroup([member(Widget, ns, 'b')], { name: 'witness' });
  start();
  await expect.poll(() => statuses('witness')).toBe('Current');
  await client.patch(Widget, key('a'), { metadata: { labels: { edited: 'yes' } } });
  await setStatus(client, Widget, ns, 'b', waiting);
  await expect.poll(() => statuses('witness')).toBe('InProgress');
  expect(await group()).toEqual(before);
  expect(writes()).toBe(3);
  expect(proxy.seen.filter(({ url }) => url.pathname.includes('/widgets/'))).toEqual([]);
});

test('a burst takes few writes', async () => {
  const names = Array.from({ length: 100 }, (_, at) => `map-${at}`);
  start();
  await createGroup(names.map((name) => member(ConfigMap, ns, name)));
  await expect.poll(entries).toHaveLength(100);
  await Promise.all(names.map((name) => client.create(ConfigMap, { metadata: key(name) })));
  await expect.poll(statuses).toBe(names.map(() => 'Current').join());
  expect(writes()).toBeLessThan(20);
});

test('odd members spoil nothing', async () => {
  const own = {
    type: 'Ready',
    status: 'False',
    reason: 'Updating',
    lastTransitionTime: '2020-01-01T00:00:00Z',
  };
  await createWidget(client, ns, 'plain');
  await createWidget(client, ns, 'malformed', { conditions: 7 });
  await createWidget(client, ns, 'slow', { conditions: [own] }, Bucket);
  await createWidget(
    client,
    ns,
    'bad-time',
    { conditions: [{ ...own, lastTransitionTime: '2020-02-31T00:00:00Z' }] },
    Bucket,
  );
  start();
  await createGroup([
    member(Widget, '', 'plain'),
    member(Widget, '', 'plain'),
    member(Namespace, ns, ns),
    member(Widget, ns, 'malformed'),
    member(Widget, ns, ''),
    member(Widget, '..', 'a/b'),
    member({ group: 'a/b?', kind: '' }, ns, 'x'),
    member(Bucket, ns, 'slow'),
    member(Bucket, ns, 'bad-time'),
  ]);
  await expect
    .poll(statuses)
    .toBe('Current,Current,Current,Unknown,NotFound,NotFound,NotFound,InProgress,InProgress');
  expect((await entries()).slice(-2)).toMatchObject([
    { conditions: [own] },
    { conditions: [{ type: 'Reconciling', reason: 'Updating' }] },
  ]);
  expect(operator.errors()).toEqual([]);
});

test.each([
  [403, 'Forbidden', 'refused by the test'],
  [503, 'Unavailable', 'refused by the test'],
  ['nothing', 'Unavailable', 'has not synced'],
])('a kind that answers %s is Unknown until it recovers', async (code, reason, message) => {
  const held: { destroy(): void }[] = [];
  const fail = ({ url, response }) => {
    if (!url.pathname.endsWith('/widgets')) return false;
    if (code === 'nothing') held.push(response);
    else response.writeHead(code).end('refused by the test');
    return true;
  };
  await createWidget(client, ns, 'a');
  await createGroup([member(Widget, ns, 'a'), member(ConfigMap, ns, 'b')]);
  proxy.intercept = fail;
  start();
  await expect.poll(statuses).toBe('Unknown,NotFound');
  expect((await entries())[0].conditions).toMatchObject([
    { type: 'Unreadable', reason, message: expect.stringContaining(message) },
  ]);
  await client.create(ConfigMap, { metadata: key('b') });
  await expect.poll(statuses).toBe('Unknown,Current');

  proxy.intercept = undefined;
  for (const response of held) response.destroy();
  await expect.poll(statuses).toBe('Current,Current');

  if (code === 'nothing') return;
  proxy.intercept = fail;
  for (const { response } of watches('widgets')) response.end();
  await expect.poll(statuses).toBe('Unknown,Current');
});

test('an unschedulable Pod fails with time alone', async () => {
  const containers = [{ name: 'app', image: 'example.com/app' }];
  const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable' }];
  start();
  await client.create(Pod, { metadata: key('a'), spec: { containers } });
  await setStatus(client, Pod, ns, 'a', { conditions });
  await createGroup([member(Pod, ns, 'a')]);
  await expect.poll(statuses, { timeout: 40_000 }).toBe('Failed');
  expect((await entries())[0].conditions[0].reason).toBe('PodUnschedulable');
});

test('a status that is too large is reported once, and is whole again when it fits', async () => {
  const names = ['a', 'b', 'c'];
  const huge = { conditions: [{ ...broken.conditions[0], message: 'x'.repeat(600_000) }] };
  for (const name of names) await createWidget(client, ns, name, huge);
  await createGroup(names.map((name) => member(Widget, ns, name)));
  start();
  await expect
    .poll(() => condition('Stalled'))
    .toMatchObject({ status: 'True', reason: 'StatusTooLarge' });
  expect(await statuses()).toBe('Failed,Failed,Failed');
  await expect
    .poll(() => client.list(Event, { namespace: ns }))
    .toMatchObject([{ type: 'Warning', reason: 'StatusTooLarge' }]);
  await createGroup([member(ServiceAccount, ns, 'a')], { name: 'witness' });
  await expect.poll(() => statuses('witness')).toBe('NotFound');
  // A reply that is slow to come cannot be told from another's write, which brings one more run.
  expect(proxy.seen.filter(({ response }) => response.statusCode >= 413).length).toBeLessThan(3);
  expect(operator.errors()).toEqual([]);

  await setStatus(client, Widget, ns, 'a', ready);
  await expect.poll(() => condition('Stalled')).toMatchObject({ reason: 'ComponentFailed' });
  await client.deleteAll(Widget, { namespace: ns });
});

test('a subgroup is judged by its own status, and does not stall its parent', async () => {
  await createWidget(client, ns, 'a', waiting);
  await createGroup([member(Widget, ns, 'a')], { name: 'child' });
  await createGroup([], { subgroups: ['child', 'absent'] });
  const subgroups = async () =>
    (await group()).status?.subgroupStatuses.map(({ status }) => status).join();
  start();
  await expect.poll(() => statuses('child')).toBe('InProgress');
  await expect.poll(subgroups).toBe('Current,NotFound');
  await setStatus(client, Widget, ns, 'a', broken);
  await expect.poll(subgroups).toBe('Failed,NotFound');
  expect(await condition('Stalled')).toMatchObject({ status: 'False' });
});

test('Ready covers every depth, reports a cycle, and goes with its option', async () => {
  const readiness = async () => untimed(await condition('Ready'));
  await createWidget(client, ns, 'a', waiting);
  await createGroup([member(Widget, ns, 'a')], { name: 'leaf' });
  await createGroup([], { name: 'middle', subgroups: ['leaf'] });
  await createGroup([], { subgroups: ['middle', 'leaf'] });
  start({ readyCondition: true });
  await expect.poll(readiness).toEqual({
    type: 'Ready',
    status: 'False',
    reason: 'MembersNotCurrent',
    message: `toys.example.com/Widget/${ns}/a is InProgress`,
  });
  await setStatus(client, Widget, ns, 'a', ready);
  await expect.poll(readiness).toMatchObject({ status: 'True' });
  const types = async () => (await group()).status.conditions.map(({ type }) => type).join();
  expect(await types()).toBe('Reconciling,Stalled,Ready');

  await client.patch(ResourceGroup, key('leaf'), { spec: { subgroups: [key('middle')] } });
  await expect.poll(readiness).toMatchObject({
    status: 'False',
    message: `Subgroups form a cycle: ${ns}/middle -> ${ns}/leaf -> ${ns}/middle`,
  });
  await client.patch(ResourceGroup, key('leaf'), { spec: { subgroups: null } });
  await expect.poll(readiness).toMatchObject({ status: 'True' });

  await operator.stop();
  start();
  await expect.poll(types).toBe('Reconciling,Stalled');
});
