import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import { ConfigMap, Event, Namespace } from 'kubeloop/api/core/v1';
import { InitTemplate, namespaceInitOperator, NamespaceInitTarget } from 'kubeloop/workspace-init';
import { expect, test } from 'vitest';
import { nextSecond, start } from './namespace-rig.js';
import {
  awaited,
  configMap,
  configMapsIn,
  eventsOn,
  namespace,
  setReady,
  widget,
  widgetCrd,
} from './support.js';

test('two targets: nothing is released until the last source has arrived and is ready', async () => {
  const { client, template, target, tenant, settle, released, statusOf } = await start();
  await template('base', configMap('base'));
  await target('a', ['base']);
  await target('b', ['extra']);
  await tenant('acme');
  expect(await statusOf('b')).toMatchObject({
    pending: 0,
    failed: 1,
    finished: 0,
    failing: [{ namespace: 'acme', message: 'InitTemplate extra does not exist; create it' }],
  });
  expect(await statusOf('a')).toMatchObject({ pending: 1, failed: 0 });
  expect(await configMapsIn(client, 'acme')).toEqual([]);

  await template('extra', widget('w', awaited));
  await settle();
  expect(await configMapsIn(client, 'acme')).toEqual(['base']);
  expect(await statusOf('b')).toMatchObject({ pending: 1, failed: 0, failing: [] });
  await client.create(CustomResourceDefinition, widgetCrd);
  await expect
    .poll(() => eventsOn(client, 'b'))
    .toContain(
      'Normal Waiting namespace acme: InitTemplate extra: Widget w waits for condition Ready',
    );
  await setReady(client, { namespace: 'acme', name: 'w' }, 'False');
  await settle();
  expect(await released('acme')).toBe(false);

  await setReady(client, { namespace: 'acme', name: 'w' });
  await settle();
  expect(await released('acme')).toBe(true);
  expect(await statusOf('b')).toMatchObject({
    pending: 0,
    finished: 1,
    conditions: [{ type: 'Ready', status: 'True' }],
  });
  expect(await eventsOn(client, 'a')).toBe(
    'Normal Initialized namespace acme: initialized and released',
  );
});

test('objects are ordered stably across sources, and the first of two definitions wins', async () => {
  const { client, operator, template, target, tenant } = await start();
  const names = Array.from({ length: 20 }, (_, at) => `m${(at * 7) % 20}`);
  const list = {
    apiVersion: 'v1',
    kind: 'List',
    items: names.map((name) => configMap(name, { by: 'a' })),
  };
  await template('first', configMap('x', {}, { namespace: 'tools' }), list);
  await template('second', configMap('m0', { by: 'b' }), namespace('tools'), widgetCrd);
  await target('b', ['second']);
  await target('a', ['first']);
  await tenant('acme');
  await operator.settled();
  const created = operator.writes.filter(({ verb }) => verb === 'create');
  expect(created.map(({ body }) => body.metadata.name)).toEqual([
    'widgets.example.com',
    'tools',
    'x',
    ...names,
  ]);
  expect((await client.get(ConfigMap, { namespace: 'acme', name: 'm0' })).data).toEqual({
    by: 'a',
  });
  expect(await eventsOn(client, 'b')).toContain(
    'ConfigMap m0 is left out, as InitTemplate first defines it first',
  );
});

test('a broken or refused template holds only its tenant, and a fix acts at once', async () => {
  const { client, template, target, tenant, settle, released, metadataOf } = await start();
  await template(
    't',
    'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Labels.map | lower | quote }}',
  );
  await target('a', ['t']);
  await tenant('broken');
  await tenant('refused', { map: 'a_b' });
  await tenant('fine', { map: 'ok' });
  await settle();
  expect(await Promise.all(['broken', 'refused', 'fine'].map(released))).toEqual([
    false,
    false,
    true,
  ]);
  const events = await eventsOn(client, 'a');
  expect(events).toContain(
    'Warning ReconcilingFailed namespace broken: InitTemplate t, line 4: argument 1 of lower',
  );
  expect(events).toMatch(/namespace refused: InitTemplate t: .*ConfigMap refused\/a_b/);

  await client.patch(Namespace, 'refused', { metadata: { labels: { map: 'ab' } } });
  await settle();
  expect(await released('refused')).toBe(true);
  await template('t', configMap('plain'));
  await settle();
  expect(await released('broken')).toBe(true);
  expect(Object.keys((await metadataOf('broken')).annotations)).toEqual([
    'kubeloop.dev/initialized-by',
  ]);
});

test('crashes and lost replies repeat nothing, and an existing object keeps its values', async () => {
  const { client, operator, template, target, tenant, released, settle } = await start();
  await target('a', ['t']);
  await tenant('acme');
  await client.create(ConfigMap, configMap('own', { by: 'tenant' }, { namespace: 'acme' }));
  await settle();
  const generated = configMap(undefined, {}, { generateName: 'job-' });
  const faults = [
    operator.faults.loseReply({ verb: 'create', kind: ConfigMap }),
    operator.faults.crashAfter({ verb: 'create', kind: ConfigMap }),
  ];
  await template('t', generated, generated, configMap('own', { more: 'template' }));
  await operator.settled();
  expect(faults.map(({ hits }) => hits)).toEqual([1, 1]);
  expect(await released('acme')).toBe(true);
  const job = expect.stringMatching(/^job-\w{8}$/);
  expect(await configMapsIn(client, 'acme')).toEqual([job, job, 'own']);
  expect((await client.get(ConfigMap, { namespace: 'acme', name: 'own' })).data).toEqual({
    by: 'tenant',
    more: 'template',
  });
});

test('an object that is being deleted does not count as there', async () => {
  const { client, template, target, tenant, released, settle } = await start();
  const old = { namespace: 'default', name: 'shared' };
  await client.create(ConfigMap, { metadata: { ...old, finalizers: ['example.com/hold'] } });
  await client.delete(ConfigMap, old);
  await template('t', configMap('shared', { new: 'yes' }, old));
  await target('a', ['t']);
  await tenant('acme');
  await settle();
  expect(await released('acme')).toBe(false);
  await client.patch(ConfigMap, old, { metadata: { finalizers: null } });
  await settle();
  expect(await released('acme')).toBe(true);
  expect((await client.get(ConfigMap, old)).data).toEqual({ new: 'yes' });
});

test('a target that the cache has not seen yet keeps the namespace unreleased', async () => {
  const { client, operator, template, target, tenant, released, settle } = await start();
  await template('one', configMap('one'));
  await template('two', configMap('two'));
  await target('a', ['one']);
  await settle();
  const stall = operator.faults.stallWatches({ kind: NamespaceInitTarget });
  await target('b', ['two']);
  await tenant('acme');
  await settle();
  expect([await configMapsIn(client, 'acme'), await released('acme')]).toEqual([['one'], false]);
  stall.remove();
  await settle();
  expect([await configMapsIn(client, 'acme'), await released('acme')]).toEqual([
    ['one', 'two'],
    true,
  ]);
});

test('a target that comes and goes unseen does not strand the namespace', async () => {
  const { client, operator, template, target, tenant, released, settle } = await start();
  await template('one', configMap('one'));
  await target('a', ['one']);
  await settle();
  const stall = operator.faults.stallWatches({ kind: NamespaceInitTarget });
  await target('b', ['one']);
  await tenant('acme');
  await settle();
  await client.delete(NamespaceInitTarget, 'b');
  operator.faults.expireWatches({ kind: NamespaceInitTarget });
  stall.remove();
  await settle();
  await operator.advance(1000);
  expect(await released('acme')).toBe(true);
});

test('a burst shares its last look at the targets, and none takes a look that began too early', async () => {
  const { operator, template, target, tenant, released, settle } = await start();
  const names = Array.from({ length: 12 }, (_, at) => `t${at}`);
  const looks = () =>
    operator.requests.filter(({ verb, kind }) => verb === 'list' && kind === 'InitTemplate').length;
  await template('one', configMap('one'));
  await target('a', ['one']);
  await settle();
  const before = looks();
  const hold = operator.faults.delay({ verb: 'create', kind: ConfigMap }, Infinity, { times: 99 });
  for (const name of names) await tenant(name);
  await expect.poll(() => hold.hits).toBe(names.length);
  hold.remove();
  await settle();
  expect(await Promise.all(names.map(released))).not.toContain(false);
  expect(looks() - before).toBeLessThan(names.length);

  operator.faults.stallWatches({ kind: NamespaceInitTarget });
  const slow = operator.faults.delay({ verb: 'list', kind: InitTemplate }, Infinity, { times: 1 });
  const listed = operator.faults.delay({ verb: 'list', kind: NamespaceInitTarget }, 0);
  await tenant('early');
  await expect.poll(() => [slow.hits, listed.hits]).toEqual([1, 1]);
  await target('b', ['absent']);
  const count = looks();
  await tenant('late');
  await expect.poll(looks).toBeGreaterThan(count);
  slow.remove();
  await settle();
  expect(await released('late')).toBe(false);
});

test('a retry and a restart send no second create, which a quota would charge for', async () => {
  const { operator, template, target, tenant, settle } = await start();
  await template('t', configMap('a'), configMap('b'), configMap('c', {}, { namespace: 'absent' }));
  await template('u', configMap('d'));
  await target('a', ['t', 'u']);
  await tenant('acme');
  await settle();
  await operator.advance(5000);
  await operator.restart();
  await settle();
  const sent = operator.requests.filter(
    ({ verb, kind }) => verb === 'create' && kind === 'ConfigMap',
  );
  expect(sent.filter(({ name }) => name === 'c').length).toBeGreaterThan(2);
  expect(sent.flatMap(({ name }) => (name === 'c' ? [] : name))).toEqual(['a', 'b', 'd']);
});

test('a kind that has changed since an earlier namespace is found anew', async () => {
  const { client, template, target, tenant, released } = await start();
  await client.create(CustomResourceDefinition, widgetCrd);
  await template('t', widget('w'));
  await target('a', ['t']);
  await tenant('first');
  await expect.poll(() => released('first')).toBe(true);
  await client.delete(CustomResourceDefinition, widgetCrd.metadata.name);
  await expect.poll(() => client.kind({ group: 'example.com', kind: 'Widget' })).toBeUndefined();
  await tenant('second');
  await expect
    .poll(() => eventsOn(client, 'a'))
    .toContain('second: InitTemplate t: Widget w waits');
  const spec = { ...widgetCrd.spec, scope: 'Cluster' };
  await client.create(CustomResourceDefinition, { ...widgetCrd, spec });
  await expect.poll(() => released('second')).toBe(true);
});

test('two runtimes of one operator do not share what they know of kinds', async () => {
  const shared = namespaceInitOperator();
  const [east, west] = [await start(shared), await start(shared)];
  for (const [{ client, template, target }, scope] of [
    [east, 'Namespaced'],
    [west, 'Cluster'],
  ] as const) {
    await client.create(CustomResourceDefinition, {
      ...widgetCrd,
      spec: { ...widgetCrd.spec, scope },
    });
    await template('t', widget('w'));
    await target('a', ['t']);
  }
  await east.tenant('first');
  await expect.poll(() => east.released('first')).toBe(true);
  await west.tenant('first');
  await west.settle();
  expect(await west.released('first')).toBe(true);
  const aboutWidgets = west.operator.requests.filter(({ kind }) => kind === 'Widget');
  expect(aboutWidgets.filter(({ namespace }) => namespace)).toEqual([]);
  expect(aboutWidgets.filter(({ verb }) => verb === 'create')).toHaveLength(1);
});

test('a refused release says why', async () => {
  const { client, operator, target, tenant, released, statusOf } = await start();
  const isRelease = ({ verb, body }) => verb === 'patch' && Boolean(body?.metadata?.labels);
  const refusal = operator.faults.fail(isRelease, { code: 422, times: Infinity });
  await target('a', []);
  await tenant('acme');
  expect(await statusOf('a')).toMatchObject({ pending: 0, failed: 1 });
  expect(await eventsOn(client, 'a')).toContain(
    'Warning ReconcilingFailed namespace acme: filled, but not released: cannot patch the status of Namespace acme',
  );
  refusal.remove();
  await operator.settled();
  expect(await released('acme')).toBe(true);
});

test("neither releases nor one namespace's retries use up the Events of the next", async () => {
  const { client, operator, template, target, tenant, settle } = await start();
  const kind = '{{ if .Labels.kind }}ConfigMop{{ else }}ConfigMap{{ end }}';
  await template(
    't',
    `{apiVersion: v1, kind: ${kind}, metadata: {name: "{{ .Labels.name | default "m" }}"}}`,
  );
  await target('a', ['t']);
  for (let at = 0; at < 26; at++) await tenant(`fine-${at}`);
  await tenant('retried', { name: 'a_b' });
  await settle();
  await operator.advance(1000);
  await tenant('waiting', { kind: 'ConfigMop' });
  await settle();
  const waiting =
    'namespace waiting: InitTemplate t: ConfigMop m waits for its kind to be served in v1';
  expect(operator.failures[0].count).toBeGreaterThan(1);
  expect((await client.list(Event)).filter(({ type }) => type === 'Warning')).toMatchObject([
    { count: 1, involvedObject: { name: 'a' } },
    { count: 1, involvedObject: { name: 'retried' } },
  ]);
  expect(await eventsOn(client, 'a')).toContain(waiting);
  expect(operator.logs.map(({ msg }) => msg)).toContain(waiting);
});

test('a label added during a pass brings in its target', async () => {
  const { client, operator, template, target, tenant, released, settle } = await start();
  await template('one', configMap('one'));
  await target('a', ['one']);
  await target('gold', ['absent'], { namespaceSelector: { matchLabels: { tier: 'gold' } } });
  const hold = operator.faults.delay({ verb: 'create', kind: ConfigMap }, Infinity);
  await tenant('acme');
  await expect.poll(() => hold.hits).toBe(1);
  await client.patch(Namespace, 'acme', { metadata: { labels: { tier: 'gold' } } });
  hold.remove();
  await settle();
  expect(await released('acme')).toBe(false);
  await client.delete(NamespaceInitTarget, 'gold');
  await settle();
  expect(await released('acme')).toBe(true);
});

test('older, unmatched and initialized namespaces are left alone; backfill takes them in once', async () => {
  const { client, operator, template, target, tenant, released, settle, statusOf } = await start();
  await template('one', configMap('one'));
  await template('two', configMap('two'));
  await nextSecond(await tenant('old'));
  await target('a', ['one']);
  await tenant('new');
  await tenant('other', { tenant: 'no' });
  await settle();
  await client.delete(ConfigMap, { namespace: 'new', name: 'one' });
  await target('b', ['two']);
  await settle();
  expect(await Promise.all(['old', 'new', 'other'].map(released))).toEqual([false, true, false]);
  expect(await configMapsIn(client, 'new')).toEqual([]);

  await target('b', ['two'], { backfill: true });
  expect(await statusOf('b')).toMatchObject({ pending: 0, finished: 2 });
  expect(await statusOf('a')).toMatchObject({ pending: 0, finished: 1 });
  expect([await configMapsIn(client, 'old'), await configMapsIn(client, 'new')]).toEqual([
    ['two'],
    ['two'],
  ]);
  await client.delete(ConfigMap, { namespace: 'old', name: 'two' });
  operator.takeWrites();
  await operator.restart();
  await settle();
  expect(operator.takeWrites()).toEqual([]);
});

test('a broken selector and an empty source hold new namespaces, and say why', async () => {
  const { target, tenant, released, statusOf } = await start();
  const namespaceSelector = { matchExpressions: [{ key: 'a', operator: 'In' }] };
  await expect(target('a', [], { namespaceSelector })).rejects.toThrow('matchExpressions[0]');
  await target('a', [], { namespaceSelector: { matchLabels: { 'not a key': 'x' } } });
  await target('b', [], { sources: [{}] });
  await tenant('acme');
  expect((await statusOf('a')).conditions).toMatchObject([
    { status: 'False', reason: 'InvalidSelector' },
  ]);
  expect((await statusOf('b')).failing).toEqual([
    { namespace: 'acme', message: 'spec.sources[0] is empty; set its template.name' },
  ]);
  expect(await released('acme')).toBe(false);
});

test('waiting namespaces hold no worker, and many are counted once a second', async () => {
  const { client, template, target, tenant, released, settle, statusOf } = await start();
  await template(
    't',
    `{{ if .Labels.slow }}${JSON.stringify(configMap('m', {}, awaited))}{{ end }}`,
  );
  await target('a', ['t']);
  for (let at = 0; at < 20; at++) await tenant(`slow-${at}`, { slow: 'yes' });
  await tenant('quick');
  await settle();
  expect([await released('slow-19'), await released('quick')]).toEqual([false, true]);
  expect(await configMapsIn(client, 'slow-19')).toEqual(['m']);

  expect(await statusOf('a')).toMatchObject({ pending: 20, finished: 1 });
  await tenant('next');
  await settle();
  expect((await client.get(NamespaceInitTarget, 'a')).status.finished).toBe(1);
  expect(await statusOf('a')).toMatchObject({ pending: 20, finished: 2 });
});
