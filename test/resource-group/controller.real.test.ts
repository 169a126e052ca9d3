import { existsSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { defineResource, type ObjectMeta } from 'kubeloop';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions.k8s.io/v1';
import {
  ComponentStatus,
  ConfigMap,
  Event,
  Namespace,
  Pod,
  ServiceAccount,
} from 'kubeloop/api/core/v1';
import { ResourceGroup, resourceGroupOperator } from 'kubeloop/resource-group';
import { findCondition } from 'kubeloop/status';
import { installCrds, startCluster } from 'kubeloop/testing';
import { parseObjects } from 'kubeloop/yaml';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { FakeClock } from '../../src/testing/operator/clock.js';
import { background, freshNamespace, gate } from '../support/operators.js';
import { httpProxy } from '../support/proxies.js';
import { casesOf } from './cases.js';
import { broken, createWidget, member, ready, setStatus, waiting, Widget } from './fixtures.js';

const upstreamCrd = fileURLToPath(
  new URL('../../../shared/upstream/resource-group/resourcegroup-crd.yaml', import.meta.url),
);
const custom = (group, kind) =>
  defineResource({
    group,
    version: 'v1',
    scope: 'Namespaced',
    kind,
    plural: `${kind.toLowerCase()}s`,
  });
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
  vi.restoreAllMocks();
  vi.useRealTimers();
  proxy.close();
  for (const group of await client.list(ResourceGroup)) await client.delete(ResourceGroup, group);
});

/** `change` gives fields to replace in the controller. */
function start(
  options = {},
  { change, clock }: { change?: (controller) => object; clock?: FakeClock } = {},
) {
  const whole = resourceGroupOperator(options);
  const controllers = whole.controllers.map((it) => ({ ...it, ...change?.(it) }));
  operator = background({ ...whole, controllers }, { connection: proxy.connection, clock });
}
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
    ({ url, response }) =>
      url.searchParams.has('watch') && url.pathname.endsWith(`/${plural}`) && !response.closed,
  );
const requests = (ending) => proxy.seen.filter(({ url }) => url.pathname.endsWith(ending));
const refusals = () => requests('/status').filter(({ response }) => response.statusCode >= 400);
const disable = (value) =>
  client.patch(ResourceGroup, key(), {
    metadata: { annotations: { 'configsync.gke.io/status': value } },
  });
/** Gives a function that moves the clock of budgets ahead. Timers keep their pace. */
function movableClock() {
  const now = performance.now.bind(performance);
  let lead = 0;
  vi.spyOn(performance, 'now').mockImplementation(() => now() + lead);
  return (ms) => (lead += ms);
}
/** The test clock times only schedules, so the wait for a cache is shortened where it is declared. */
function shortSyncTimeout({ uses }) {
  expect(uses).toMatchObject([{ syncTimeout: 5000 }]);
  return { uses: [{ ...uses[0], syncTimeout: 100 }] };
}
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
  await createWidget(client, ns, 'a', ready);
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

test('kpt, which retries no conflict, is left alone until it pauses', async () => {
  const resources = [member(Widget, ns, 'a')];
  const applied = (actuation) => [
    { ...resources[0], status: 'Unknown', strategy: 'Apply', actuation, reconcile: 'Pending' },
  ];
  // As kpt does, it records the generation from before its own write of the spec.
  const record = (inventory, observedGeneration, actuation) =>
    client.update(
      ResourceGroup,
      { ...inventory, status: { observedGeneration, resourceStatuses: applied(actuation) } },
      { subresource: 'status' },
    );
  await createGroup(resources, { name: 'plain' });
  start();
  await expect.poll(() => statuses('plain')).toBe('NotFound');
  // However slow this machine is, no pause passes until the clock moves.
  vi.setSystemTime(Date.now());

  const labels = { 'cli-utils.sigs.k8s.io/inventory-id': 'x' };
  const created = await createGroup(resources, { labels });
  await createGroup(resources, { name: 'second' });
  await expect.poll(() => statuses('second')).toBe('NotFound');
  const pending = await record(created, 0, 'Pending');
  await createGroup(resources, { name: 'third' });
  await expect.poll(() => statuses('third')).toBe('NotFound');
  const done = await record(await client.update(ResourceGroup, pending), 1, 'Succeeded');
  await expect.poll(entries).toMatchObject([{ status: 'NotFound', reconcile: 'Failed' }]);

  // An applier that stops halfway does not hold the status back for ever.
  await record({ ...done, metadata: (await group()).metadata }, 1, 'Pending');
  vi.useRealTimers();
  await expect.poll(entries).toMatchObject([{ status: 'NotFound', actuation: 'Pending' }]);
});

test.each([
  ['is disabled', () => disable('disabled')],
  ['loses its members', () => client.patch(ResourceGroup, key(), { spec: { resources: [] } })],
])('a group that %s frees its watches though its status is refused', async (_how, change) => {
  await createGroup([member(ServiceAccount, ns, 'a')]);
  start();
  await expect.poll(statuses).toBe('NotFound');
  proxy.intercept = ({ method, response }) =>
    method === 'PATCH' && Boolean(response.writeHead(422).end('refused by the test'));
  await change();
  await expect.poll(() => watches('serviceaccounts')).toHaveLength(0);
  await expect.poll(() => JSON.stringify(operator.errors())).toContain('refused by the test');
  proxy.intercept = undefined;
  await expect.poll(entries).toEqual([]);
});

test('groups share a watch, which ends when the last is disabled, terminating or deleted', async () => {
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
  await createWidget(client, ns, 'b', ready);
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

test('an edit that no entry shows causes no run', async () => {
  const whole = resourceGroupOperator();
  const [controller] = whole.controllers;
  const reconcile = vi.fn((object, ctx) => controller!.reconcile(object, ctx));
  const runs = () =>
    reconcile.mock.calls.filter(([{ metadata }]) => metadata.name === 'app').length;
  await createWidget(client, ns, 'a', waiting);
  await createGroup([member(Widget, ns, 'a')]);
  await createGroup([member(Widget, ns, 'b')], { name: 'witness' });
  const counted = { ...whole, controllers: [{ ...controller!, reconcile }] };
  operator = background(counted, { connection: proxy.connection });
  await expect.poll(statuses).toBe('InProgress');
  const before = runs();
  await client.patch(Widget, key('a'), { metadata: { labels: { edited: 'yes' } } });
  await setStatus(client, Widget, ns, 'a', {
    conditions: [{ ...waiting.conditions[0], message: 'nearly' }],
  });
  await createWidget(client, ns, 'b', ready);
  await expect.poll(() => statuses('witness')).toBe('Current');
  expect(runs()).toBe(before);

  await setStatus(client, Widget, ns, 'a', broken);
  await expect.poll(statuses).toBe('Failed');
  await setStatus(client, Widget, ns, 'a', {
    conditions: [{ ...broken.conditions[0], message: 'worse' }],
  });
  await expect.poll(entries).toMatchObject([{ conditions: [{ message: 'worse' }] }]);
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
  await createWidget(client, ns, 'plain', ready);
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
  await createWidget(client, ns, 'a', ready);
  await createGroup([member(Widget, ns, 'a'), member(ConfigMap, ns, 'b')]);
  proxy.intercept = fail;
  start({}, code === 'nothing' ? { change: shortSyncTimeout } : {});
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

test('a slow list after a restart leaves the stored entries for two minutes', async () => {
  await createWidget(client, ns, 'a', ready);
  await createGroup([member(Widget, ns, 'a'), member(ConfigMap, ns, 'b')], {
    labels: { 'cli-utils.sigs.k8s.io/inventory-id': 'x' },
  });
  start({ readyCondition: true });
  await expect.poll(statuses).toBe('Current,NotFound');
  await operator.stop();
  const [stored] = await entries();

  const list = gate();
  proxy.intercept = async ({ url }) => {
    if (url.pathname.endsWith('/widgets')) await list.passed;
  };
  await client.create(ConfigMap, { metadata: key('b') });
  const skip = movableClock();
  start({ readyCondition: true }, { change: shortSyncTimeout });
  await expect.poll(statuses).toMatch(/,Current$/);
  expect((await entries())[0]).toEqual(stored);
  // What is only remembered must not make the group ready.
  expect(await condition('Ready')).toMatchObject({ status: 'Unknown', reason: 'Stale' });

  skip(120_000);
  await expect.poll(statuses).toBe('Unknown,Current');
  list.open();
  await expect.poll(() => condition('Ready')).toMatchObject({ status: 'True' });
  await operator.stop();

  const before = await group();
  proxy.intercept = ({ url }) => url.pathname.endsWith('/widgets');
  await createGroup([member(Widget, ns, 'a')], { name: 'witness' });
  start({ readyCondition: true }, { change: shortSyncTimeout });
  await expect.poll(() => statuses('witness')).toBe('Unknown');
  await operator.stop();
  expect(await group()).toEqual(before);
});

test('a kind that cannot be watched is asked for again and again', async () => {
  const review = { group: 'authentication.k8s.io', kind: 'TokenReview' };
  await createGroup([member(ComponentStatus, '', 'etcd-0'), member(review, '', 'a')]);
  const clock = new FakeClock();
  const tenSecondsLater = () => (clock.moveTo(clock.now() + 10_000), statuses());
  start({}, { clock });
  await expect.poll(statuses).toBe('Current,Unknown');
  expect((await entries())[1].conditions[0].message).toContain('TokenReview cannot be read');
  proxy.intercept = ({ url, response }) =>
    url.pathname.endsWith('/etcd-0') && Boolean(response.writeHead(403).end());
  await expect.poll(() => clock.dueTimes[0]).toBeLessThanOrEqual(10_000);
  await expect.poll(tenSecondsLater).toBe('Unknown,Unknown');
  proxy.intercept = undefined;
  await expect.poll(tenSecondsLater).toBe('Current,Unknown');
  expect([...requests('/componentstatuses'), ...requests('/tokenreviews')]).toEqual([]);
  expect(operator.errors()).toEqual([]);
});

test('a group that cannot be computed in time says so, and keeps its entries', async () => {
  await createGroup(Array.from({ length: 1000 }, () => member(Widget, ns, 'a')));
  await setStatus(client, ResourceGroup, ns, 'app', {
    resourceStatuses: [{ ...member(Widget, ns, 'a'), status: 'Current' }],
  });
  const discovery = gate();
  proxy.intercept = async ({ url }) => {
    if (url.pathname === '/apis') await discovery.passed;
  };
  const skip = movableClock();
  const budgets = new Set();
  let isSlow = true;
  let runs = 0;
  // Each run finds all but 100 ms of its budget spent.
  const change = (controller) => ({
    reconcile(object, ctx) {
      const { cluster: inCluster } = ctx;
      ctx.cluster = (name, { timeout }) => {
        runs++;
        budgets.add(timeout);
        if (isSlow) skip(timeout - 100);
        return inCluster(name, { timeout: isSlow ? 100 : timeout });
      };
      return controller.reconcile(object, ctx);
    },
  });
  start({ readyCondition: true }, { change });
  await expect.poll(() => condition('Stalled')).toMatchObject({ reason: 'ExceedTimeout' });
  expect(await condition('Ready')).toMatchObject({ status: 'Unknown', reason: 'Stale' });
  expect((await group()).status.observedGeneration).toBe(0);
  expect(await statuses()).toBe('Current');
  expect([...budgets]).toEqual([90_000]);
  // A run ends only when its calls have, so another run shows that the first read was cancelled.
  await expect.poll(() => runs).toBeGreaterThan(1);
  isSlow = false;
  discovery.open();
  await expect.poll(() => condition('Stalled')).toMatchObject({ status: 'False' });
  expect(await entries()).toHaveLength(1000);
});

test('what is copied from a member is cut short', async () => {
  const long = '€'.repeat(10_000);
  const wordy = { type: 'Stalled', status: 'True', reason: long, message: long };
  const annotations = { 'config.k8s.io/owning-inventory': long };
  await createWidget(client, ns, 'a', { conditions: [wordy] });
  await client.patch(Widget, key('a'), { metadata: { annotations } });
  const conditions = [{ ...wordy, type: long }, ...Array(50).fill(waiting.conditions[0])];
  await createWidget(client, ns, 'b', { conditions }, Bucket);
  await createGroup([member(Widget, ns, 'a'), member(Bucket, ns, 'b')]);
  start();
  await expect.poll(statuses).toBe('Failed,InProgress');
  const [a, b] = await entries();
  expect(a.conditions[0].message).toBe(`${'€'.repeat(1364)}...`);
  expect(b.conditions).toHaveLength(16);
  const texts = [...a.conditions, ...b.conditions].flatMap((it) => Object.values<string>(it));
  expect(Math.max(...texts.map((it) => Buffer.byteLength(it)))).toBeLessThanOrEqual(4096);
});

test('an unschedulable Pod fails with time alone', async () => {
  const containers = [{ name: 'app', image: 'example.com/app' }];
  const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable' }];
  const pod = await client.create(Pod, { metadata: key('a'), spec: { containers } });
  await setStatus(client, Pod, ns, 'a', { conditions });
  await createGroup([member(Pod, ns, 'a')]);
  const created = Date.parse(pod.metadata.creationTimestamp);
  vi.setSystemTime(created + 14_500);
  start();
  await expect.poll(statuses).toBe('InProgress');
  vi.setSystemTime(created + 15_500);
  await expect.poll(statuses).toBe('Failed');
  expect((await entries())[0].conditions[0].reason).toBe('PodUnschedulable');
});

test('a status that is too large is reported and sent once, and is whole again when it fits', async () => {
  const wordy = { conditions: [{ ...broken.conditions[0], message: 'x'.repeat(4000) }] };
  await createWidget(client, ns, 'a', wordy);
  await createGroup([...Array(450).fill(member(Widget, ns, 'a')), member(ConfigMap, ns, 'b')]);
  start();
  await expect
    .poll(() => condition('Stalled'))
    .toMatchObject({ status: 'True', reason: 'StatusTooLarge' });
  expect(await statuses()).toBe(`${'Failed,'.repeat(450)}NotFound`);
  await client.create(ConfigMap, { metadata: key('b') });
  await expect.poll(statuses).toMatch(/,Current$/);
  await expect
    .poll(() => client.list(Event, { namespace: ns }))
    .toMatchObject([{ type: 'Warning', reason: 'StatusTooLarge', count: 1 }]);
  expect(refusals()).toHaveLength(1);
  expect(writes()).toBe(3);
  expect(operator.errors()).toEqual([]);

  await setStatus(client, Widget, ns, 'a', broken);
  await expect.poll(() => condition('Stalled')).toMatchObject({ reason: 'ComponentFailed' });
});

test("with less room, only the applier's entries are kept; with none, an Event says so", async () => {
  const applied = { ...member(Widget, ns, 'a'), strategy: 'Apply', actuation: 'Succeeded' };
  const others = Array(50).fill(member(ServiceAccount, ns, 'b'));
  await createGroup([member(Widget, ns, 'a'), ...others]);
  await setStatus(client, ResourceGroup, ns, 'app', {
    resourceStatuses: [{ ...applied, status: 'Current' }],
  });
  let room = 2000;
  proxy.intercept = ({ method, request, response }) =>
    method === 'PATCH' &&
    request.url.includes('/status') &&
    Number(request.headers['content-length']) > room &&
    Boolean(response.writeHead(413).end());
  start();
  await expect.poll(entries).toEqual([{ ...applied, status: 'Unknown' }]);
  expect((await condition('Stalled'))?.message).toContain("the members' statuses are left out");

  room = 0;
  await client.patch(ResourceGroup, key(), { spec: { resources: [member(Widget, ns, 'a')] } });
  await expect
    .poll(async () => (await client.list(Event, { namespace: ns })).map((it) => it.message))
    .toContainEqual(expect.stringContaining('too large for the server to store any status'));
  await expect.poll(() => watches('serviceaccounts')).toHaveLength(0);
  room = 2000;
  await client.patch(ResourceGroup, key(), { spec: { descriptor: { type: 'edited' } } });
  await expect.poll(statuses).toBe('NotFound');
  expect(operator.errors()).toHaveLength(1);
});

test('a subgroup is judged by its own status, and does not stall its parent', async () => {
  await createWidget(client, ns, 'a', waiting);
  await createGroup([member(Widget, ns, 'a')], { name: 'child' });
  await createGroup([], { subgroups: ['child', 'absent'] });
  const subgroups = async () =>
    (await group()).status?.subgroupStatuses.map(({ status }) => status).join();
  start();
  await expect.poll(() => statuses('child')).toBe('InProgress');
  await expect.poll(subgroups).toBe('InProgress,NotFound');
  await setStatus(client, Widget, ns, 'a', ready);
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
