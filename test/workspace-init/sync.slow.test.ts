import { ConfigMap, Namespace, PersistentVolumeClaim, Secret } from 'kubeloop/api/core/v1';
import { NamespaceInitTarget } from 'kubeloop/workspace-init';
import { describe, expect, test } from 'vitest';
import { start } from './namespace-rig.js';
import { configMap, configMapsIn, sources } from './support.js';

const sync = { sync: true };
const inAcme = (name) => ({ namespace: 'acme', name });
const claim = {
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name: 'data' },
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
};

test('what a template stops making is pruned, but no claim and nothing that was there first', async () => {
  const { client, template, target, tenant, settle } = await start();
  await target('a', ['t'], sync);
  await tenant('acme');
  await client.create(ConfigMap, configMap('theirs', { own: 'yes' }, { namespace: 'acme' }));
  await template('t', configMap('one'), configMap('two'), configMap('theirs', { a: '1' }), claim);
  await settle();
  await client.patch(ConfigMap, inAcme('theirs'), { data: { a: 'drift' } });
  await settle();
  expect((await client.get(ConfigMap, inAcme('theirs'))).data).toEqual({ own: 'yes', a: '1' });
  await template('t', configMap('one'));
  await settle();
  expect(await configMapsIn(client, 'acme')).toEqual(['one', 'theirs']);
  expect(
    (await client.get(PersistentVolumeClaim, inAcme('data'))).metadata.deletionTimestamp,
  ).toBeUndefined();
});

test("an edit does not overwrite a tenant's own object of the same name", async () => {
  const { client, template, target, tenant, settle, statusOf } = await start();
  await template('t');
  await target('a', ['t'], sync);
  await tenant('acme');
  await settle();
  await client.create(ConfigMap, configMap('m', { a: 'mine' }, { namespace: 'acme' }));
  await template('t', configMap('m', { a: '1' }));
  expect((await statusOf('a')).failing[0].message).toContain('has another value in data.a');
  expect((await client.get(ConfigMap, inAcme('m'))).data).toEqual({ a: 'mine' });
});

test.each([
  ['a broken template', ({ template }) => template('t', '{{ fail "no" }}')],
  ['deleting the target', ({ client }) => client.delete(NamespaceInitTarget, 'a')],
  ['turning sync off', ({ target }) => target('a', [])],
  [
    'leaving the selector',
    ({ client }) => client.patch(Namespace, 'acme', { metadata: { labels: { a: null } } }),
  ],
])('%s deletes nothing, and stops no other target', async (_name, act) => {
  const rig = await start();
  const { client, template, target, tenant, settle } = rig;
  await template('t', configMap('of-a'));
  await template('u', configMap('of-b'));
  await target('a', ['t'], { ...sync, namespaceSelector: { matchLabels: { a: 'yes' } } });
  await target('b', ['u'], sync);
  await tenant('acme', { a: 'yes' });
  await settle();
  await act(rig);
  await settle();
  await template('u', configMap('of-b'), configMap('new'));
  await settle();
  expect(await configMapsIn(client, 'acme')).toEqual(['new', 'of-a', 'of-b']);
});

test('turning sync on takes over what was created, so that an edit can remove it', async () => {
  const { client, template, target, tenant, settle } = await start();
  await template('t', configMap('one', { a: '1', b: '2' }), configMap('two', { a: '1' }));
  await target('a', ['t']);
  await tenant('acme');
  await settle();
  await target('a', ['t'], sync);
  await settle();
  await template('t', configMap('one', { a: '3' }));
  await settle();
  expect((await client.list(ConfigMap, { namespace: 'acme' })).map(({ data }) => data)).toEqual([
    { a: '3' },
  ]);
});

test('an edit that fails in its canaries goes no further, and the rest are still repaired', async () => {
  const { client, operator, template, target, tenant, settle, statusOf } = await start();
  const names = ['n0', 'n1', 'n2', 'n3', 'n4', 'n5'];
  const versions = async () =>
    (await client.list(ConfigMap, { fields: 'metadata.name=m' }))
      .map(({ data }) => data.v)
      .join('');
  await template('t', configMap('m', { v: '1' }));
  await target('a', ['t'], sync);
  for (const name of names) await tenant(name, name === 'n0' ? {} : { gold: 'yes' });
  await settle();
  const ifGold = (text) => `{{ if .Labels.gold }}${text}{{ end }}`;
  await template(
    't',
    configMap('m', { v: `{{ ternary 2 1 (hasKey .Labels \`gold\`) }}` }),
    ifGold(JSON.stringify(configMap('a_b'))),
  );
  expect(await statusOf('a')).toMatchObject({
    failed: 3,
    pending: 3,
    rollout: { canaries: ['n1', 'n2', 'n3'] },
    conditions: [{ status: 'False', reason: 'RolloutHalted' }],
  });
  await operator.restart();
  await client.delete(ConfigMap, { namespace: 'n5', name: 'm' });
  await settle();
  expect(await versions()).toBe('122211');

  await template('t', configMap('m', { v: '3' }));
  const status = await statusOf('a');
  expect(status).toMatchObject({ pending: 0, failed: 0, conditions: [{ status: 'True' }] });
  expect(status.rollout).toBeUndefined();
  expect(await versions()).toBe('333333');
});

test('an edit goes on when one canary fails and the others pass', async () => {
  const { client, template, target, tenant, settle, statusOf } = await start();
  await template('t', configMap('m', { v: '1' }));
  await target('a', ['t'], sync);
  for (let at = 0; at < 5; at++) await tenant(`n${at}`);
  await settle();
  await client.create(ConfigMap, configMap('new', { v: 'mine' }, { namespace: 'n0' }));
  await template('t', configMap('m', { v: '1' }), configMap('new', { v: '2' }));
  const status = await statusOf('a');
  expect(status).toMatchObject({
    pending: 0,
    failing: [{ namespace: 'n0' }],
    conditions: [{ reason: 'Failed' }],
  });
  expect(status.rollout).toBeUndefined();
  const made = await client.list(ConfigMap, { fields: 'metadata.name=new' });
  expect(made.map(({ data }) => data.v)).toEqual(['mine', '2', '2', '2', '2']);
});

test('an edit costs one write for each object that it changes, and a restart none', async () => {
  const { operator, template, target, tenant, statusOf } = await start();
  const labels =
    '{apiVersion: v1, kind: ConfigMap, metadata: {name: all}, data: {{ merge (dict) .Labels .Annotations | toJson | quote | dict "all" | toJson }}}';
  await template('t', configMap('m', { v: '1' }), labels);
  await target('a', ['t'], sync);
  for (let at = 0; at < 6; at++) await tenant(`n${at}`);
  await statusOf('a');
  const writes = () => operator.takeWrites().filter(({ kind }) => kind !== 'NamespaceInitTarget');
  expect(writes().filter(({ name }) => name === 'all')).toHaveLength(6);
  await template('t', configMap('m', { v: '2' }), labels);
  await statusOf('a');
  expect(writes().map(({ verb, name }) => `${verb} ${name}`)).toEqual(Array(6).fill('apply m'));
  await operator.restart();
  await statusOf('a');
  expect(operator.takeWrites()).toEqual([]);
});

test.each([false, true])('a clone copies the data (sync: %s)', async (follows) => {
  const { client, template, target, tenant, settle, statusOf } = await start();
  const original = { namespace: 'default', name: 'pull' };
  await template('t');
  await target('a', [], {
    sync: follows,
    sources: [...sources('t'), { clone: { kind: 'Secret', ...original } }],
  });
  await tenant('acme');
  expect((await statusOf('a')).failing[0].message).toContain(
    'Secret default/pull, which is to be cloned, does not exist',
  );
  const metadata = { ...original, annotations: { note: 'private' } };
  await client.create(Secret, {
    metadata,
    type: 'example.com/key',
    stringData: { a: '1', b: '2' },
  });
  await settle();
  await client.patch(Secret, original, { data: { a: btoa('3'), b: null } });
  await settle();
  await client.delete(Secret, original);
  await settle();
  const copy = await client.get(Secret, inAcme('pull'));
  expect(copy.type).toBe('example.com/key');
  expect(copy.metadata.annotations?.note).toBeUndefined();
  expect(copy.data).toEqual(follows ? { a: btoa('3') } : { a: btoa('1'), b: btoa('2') });
});

test('a namespace is not released while a conflict keeps a shared object from being made', async () => {
  const { client, operator, template, target, tenant, settle } = await start();
  const key = { namespace: 'default', name: 'shared' };
  const labelOf = async () =>
    (await client.get(Namespace, 'acme')).metadata.labels['kubeloop.dev/initialized'];
  const conflict = operator.faults.conflict({ kind: ConfigMap, ...key }, { times: Infinity });
  await template('t', configMap('shared', { a: '1' }, key));
  await target('a', ['t'], sync);
  await tenant('acme');
  await settle();
  expect(conflict.hits).toBeGreaterThan(0);
  expect(await labelOf()).toBeUndefined();
  conflict.remove();
  await operator.advance(60_000);
  expect(await labelOf()).toBe('true');
});

describe('a race for a shared object', () => {
  const key = { namespace: 'default', name: 'shared' };

  test('releases only one of two tenants that state it differently', async () => {
    const { template, target, tenant, settle, released } = await start();
    await template('t', configMap('shared', { a: '{{ .Namespace }}' }, key));
    await target('a', ['t'], sync);
    await settle();
    await Promise.all([tenant('one'), tenant('two')]);
    await settle();
    expect([await released('one'), await released('two')].filter(Boolean)).toHaveLength(1);
  });

  test("does not release a tenant over someone else's object of that name", async () => {
    const { client, operator, template, target, tenant, settle, released } = await start();
    await template('t', configMap('shared', { a: '1' }, key));
    await target('a', ['t'], sync);
    const held = operator.faults.delay({ kind: ConfigMap, verb: 'write', ...key }, Infinity);
    await tenant('acme');
    await expect.poll(() => held.hits).toBe(1);
    await client.create(ConfigMap, configMap('shared', { a: 'theirs' }, key));
    held.remove();
    await settle();
    expect(await released('acme')).toBe(false);
  });

  test('does not put an older revision over a newer', async () => {
    const { client, operator, template, target, tenant, settle } = await start();
    const edit = async (a) => {
      await template('t', configMap('shared', { a }, key));
      await expect.poll(async () => (await client.get(ConfigMap, key))?.data).toEqual({ a });
    };
    await target('a', ['t'], sync);
    for (let at = 0; at < 6; at++) await tenant(`n${at}`);
    await edit('1');
    await settle();
    const writesTwo = ({ body }) => body?.data?.a === '2' && Boolean(body.metadata?.annotations);
    let seen = 0;
    const held = operator.faults.delay((it) => writesTwo(it) && seen++ === 0, Infinity);
    await edit('2');
    await edit('3');
    const latest = await client.get(ConfigMap, key);
    held.remove();
    await settle();
    expect(held.hits).toBe(1);
    expect(await client.get(ConfigMap, key)).toEqual(latest);
  });

  test('is no failure after an edit, though a conflict that lasts is', async () => {
    const { client, operator, template, target, tenant, settle } = await start();
    const edit = async (a) => {
      await template('t', configMap('shared', { a }, key));
      await settle();
    };
    await edit('0');
    await target('a', ['t'], sync);
    for (let at = 0; at < 12; at++) await tenant(`n${at}`);
    for (const a of '0123') await edit(a);
    expect((await client.get(ConfigMap, key)).data).toEqual({ a: '3' });
    expect(operator.logs.filter(({ level }) => level === 'error')).toEqual([]);
    operator.faults.conflict({ kind: ConfigMap, ...key }, { times: Infinity });
    await edit('4');
    expect(operator.failures).not.toEqual([]);
  });
});

test('a conflict that keeps a namespace from its release is a failure', async () => {
  const { operator, template, target, tenant, settle, released } = await start();
  await template('t', configMap('m'));
  await target('a', ['t']);
  await settle();
  const conflict = operator.faults.conflict(
    { kind: Namespace, verb: 'write' },
    { times: Infinity },
  );
  await tenant('acme');
  await settle();
  await operator.advance(1000);
  expect(operator.failures).toMatchObject([{ name: 'acme' }]);
  conflict.remove();
  await operator.advance(60_000);
  expect(await released('acme')).toBe(true);
});

test('an object that tenants share follows an edit, outlives each, and is not fought over', async () => {
  const { client, operator, template, target, tenant, settle, statusOf } = await start();
  const key = { namespace: 'default', name: 'shared' };
  const dataOf = async () => (await client.get(ConfigMap, key)).data;
  await template('t', configMap('shared', { a: '1', b: '1' }, key));
  await target('a', ['t'], sync);
  for (let at = 0; at < 5; at++) await tenant(`n${at}`);
  await settle();
  await template('t', configMap('shared', { a: '2' }, key));
  await settle();
  await client.delete(Namespace, 'n0');
  await client.patch(ConfigMap, key, { data: { a: 'drift' } });
  expect(await statusOf('a')).toMatchObject({ pending: 0, failed: 0, finished: 4 });
  expect(await dataOf()).toEqual({ a: '2' });
  await template('t', configMap('shared', { a: '{{ .Namespace }}' }, key));
  expect(await statusOf('a')).toMatchObject({ failed: 3 });
  operator.takeWrites();
  await operator.advance(60_000);
  expect(operator.takeWrites().filter(({ kind }) => kind === 'ConfigMap')).toEqual([]);
});
