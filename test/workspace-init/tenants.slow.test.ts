// What a tenant, or an earlier one, can put in the way of its initialization.
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import { ConfigMap, Namespace } from 'kubeloop/api/core/v1';
import { ClusterRole } from 'kubeloop/api/rbac/v1';
import { startOperator } from 'kubeloop/testing';
import { namespaceInitOperator, NamespaceInitTarget } from 'kubeloop/workspace-init';
import { expect, onTestFinished, test } from 'vitest';
import { nextSecond, start } from './namespace-rig.js';
import { clusterRole, configMap, configMapsIn, eventsOn, namespace } from './support.js';

const label = { 'kubeloop.dev/initialized': 'true' };

test.each([false, true])(
  'our label and annotations skip nothing (backfill: %s)',
  async (backfill) => {
    const { client, template, target, settle, released, statusOf } = await start();
    const { uid } = (await target('a', ['t'], { backfill })).metadata;
    await settle();
    const metadata = {
      labels: { tenant: 'yes', ...label },
      annotations: { 'kubeloop.dev/initialized-by': `a/${uid}` },
    };
    const fieldManager = 'namespace-init/namespace-init';
    await client.create(Namespace, { metadata: { name: 'acme', ...metadata } }, { fieldManager });
    await settle();
    expect(await released('acme')).toBe(false);
    await client.patch(Namespace, 'acme', { metadata }, { fieldManager });
    expect(await statusOf('a')).toMatchObject({ failed: 1, finished: 0 });
    expect(await released('acme')).toBe(false);
    await template('t', configMap('base'));
    await settle();
    expect([await released('acme'), await configMapsIn(client, 'acme')]).toEqual([true, ['base']]);
  },
);

test('a label from before the first start skips nothing', async () => {
  const { cluster, client, operator, template, target, tenant } = await start();
  await operator.stop();
  await template('t', configMap('base'));
  const { uid } = (await target('a', ['t'])).metadata;
  await tenant('acme', label, { 'kubeloop.dev/initialized-by': `a/${uid}` });
  const next = await startOperator(namespaceInitOperator, cluster);
  onTestFinished(() => next.stop());
  await next.settled();
  expect(await configMapsIn(client, 'acme')).toEqual(['base']);
});

/** Lets a test act while no controller runs. */
async function whileStopped({ cluster, operator }, act) {
  await operator.stop();
  await act();
  const next = await startOperator(namespaceInitOperator, cluster);
  onTestFinished(() => next.stop());
  await next.settled({ retry: false });
}

const claimOf = (entries) => ({ 'kubeloop.dev/initialized-by': entries });
const seenAs = (value) => ({ metadata: { annotations: { 'kubeloop.dev/seen-as': value } } });

test.each([
  ['is replaced', ({ client }) => client.patch(NamespaceInitTarget, 'a', seenAs(null))],
  [
    'is joined by a copy of itself',
    async ({ client }) => {
      const { metadata, spec } = await client.get(NamespaceInitTarget, 'a');
      const { annotations } = metadata;
      await client.create(NamespaceInitTarget, {
        metadata: { name: 'b', annotations },
        spec: { ...spec, sources: [] },
      });
    },
  ],
])('a label skips nothing when the target %s', async (_name, act) => {
  const rig = await start();
  await rig.template('t', configMap('base'));
  await rig.target('a', ['t']);
  await rig.settle();
  await whileStopped(rig, async () => {
    await rig.tenant('acme', label, claimOf('a/x'));
    await act(rig);
  });
  const { metadata } = await rig.client.get(NamespaceInitTarget, 'a');
  expect(metadata).toMatchObject(seenAs(metadata.uid).metadata);
  expect(await configMapsIn(rig.client, 'acme')).toEqual(['base']);
});

test('a target works under a CRD that lacks status.seenAs, as that of 0.1.0 does', async () => {
  const { client, operator, template, target, tenant, statusOf } = await start();
  const name = 'namespaceinittargets.kubeloop.dev';
  const { versions } = structuredClone((await client.get(CustomResourceDefinition, name)).spec);
  delete versions[0].schema.openAPIV3Schema.properties.status.properties.seenAs;
  await client.patch(CustomResourceDefinition, name, { spec: { versions } });
  await template('t', configMap('base'));
  await target('a', ['t']);
  await tenant('acme');
  const status = await statusOf('a');
  expect([status.finished, status.seenAs]).toEqual([1, undefined]);
  expect(operator.failures).toEqual([]);
});

test('an administrator can have one restored namespace believed', async () => {
  const rig = await start();
  await rig.template('t', configMap('base'));
  await rig.target('a', ['t']);
  await rig.settle();
  await whileStopped(rig, async () => {
    await rig.tenant('acme', label, claimOf('a/x'));
    await rig.client.patch(NamespaceInitTarget, 'a', seenAs('restore'));
  });
  expect([await rig.released('acme'), await configMapsIn(rig.client, 'acme')]).toEqual([true, []]);
});

test('a target that comes from Git after a restore keeps its namespaces in step', async () => {
  const { client, template, target, tenant, statusOf } = await start();
  await nextSecond(await tenant('acme', label, claimOf('a/former')));
  await template('t', configMap('base'));
  await target('a', ['t'], { sync: true });
  expect(await statusOf('a')).toMatchObject({ finished: 1, pending: 0 });
  expect(await configMapsIn(client, 'acme')).toEqual(['base']);
});

test("a tenant's edits do not put off the stamp", async () => {
  const { client, operator, target, tenant, settle } = await start();
  await nextSecond(await tenant('acme', label, claimOf('a/former')));
  await settle();
  operator.faults.stallWatches({ kind: Namespace });
  await client.patch(Namespace, 'acme', { metadata: { labels: { edited: 'yes' } } });
  const { uid } = (await target('a', [])).metadata;
  await expect
    .poll(async () => (await client.get(NamespaceInitTarget, 'a')).metadata.annotations)
    .toMatchObject(seenAs(uid).metadata.annotations);
  expect((await client.get(Namespace, 'acme')).status.conditions).toMatchObject([
    { status: 'True' },
  ]);
});

test('a new target lends no belief to a label that an older one would lose by', async () => {
  const { client, template, target, tenant, settle } = await start();
  await template('t', configMap('base'));
  await target('a', ['t']);
  await settle();
  await nextSecond(await tenant('acme', { ...label, tenant: 'no' }, claimOf('b/x')));
  await target('b', []);
  await settle();
  await client.patch(Namespace, 'acme', { metadata: { labels: { tenant: 'yes' } } });
  await settle();
  expect(await configMapsIn(client, 'acme')).toEqual(['base']);
});

test.each([{ 'kubeloop.dev/init-pending': 'b' }, { 'kubeloop.dev/init-failures': 'b: no' }])(
  'an older namespace gets no clone by %j',
  async (annotations) => {
    const { client, target, tenant, settle, released } = await start();
    await client.create(ConfigMap, configMap('keys', { a: '1' }, { namespace: 'default' }));
    await target('a', [], { namespaceSelector: { matchLabels: { a: 'yes' } } });
    await tenant('plain');
    await nextSecond(await tenant('done', { a: 'yes' }));
    const clone = { kind: 'ConfigMap', namespace: 'default', name: 'keys' };
    await target('b', [], { sources: [{ clone }] });
    await settle();
    expect(await released('done')).toBe(true);
    for (const name of ['plain', 'done']) {
      await client.patch(Namespace, name, { metadata: { annotations } });
      await settle();
      expect(await configMapsIn(client, name), name).toEqual([]);
    }
  },
);

test('an object that tenants share stays, also if the template checks their names', async () => {
  const { client, template, target, tenant, statusOf } = await start();
  const check =
    '{{ if not (regexMatch `^team-.*-(dev|prod)$` .Namespace) }}{{ fail `no` }}{{ end }}';
  const team = '{{ index (splitList `-` .Namespace) 1 }}';
  await template('t', check, clusterRole(team), clusterRole('{{ .Namespace }}'));
  await target('a', ['t']);
  await tenant('team-red-dev');
  await tenant('team-red-prod');
  expect(await statusOf('a')).toMatchObject({ finished: 2, failed: 0 });
  await client.delete(Namespace, 'team-red-dev');
  await expect.poll(() => client.get(ClusterRole, 'team-red-dev')).toBeUndefined();
  expect((await client.get(ClusterRole, 'red')).metadata.ownerReferences).toBeUndefined();
});

test("a team's object stays shared when a namespace has the team's name", async () => {
  const { client, template, target, tenant, statusOf } = await start();
  const check = '{{ if not (has .Namespace (list `red` `red-dev`)) }}{{ fail `no` }}{{ end }}';
  await template(
    't',
    check,
    clusterRole('{{ .Labels.team }}-view'),
    clusterRole('{{ .Namespace }}'),
  );
  await target('a', ['t']);
  await tenant('red', { team: 'red' });
  await statusOf('a');
  await tenant('red-dev', { team: 'red' });
  expect(await statusOf('a')).toMatchObject({ finished: 2, failed: 0 });
  await client.delete(Namespace, 'red');
  await expect.poll(() => client.get(ClusterRole, 'red')).toBeUndefined();
  expect((await client.get(ClusterRole, 'red-view')).metadata.ownerReferences).toBeUndefined();
});

test("a name from a label does not take over another tenant's object", async () => {
  const { client, operator, template, target, tenant, settle, statusOf } = await start();
  const role = clusterRole('{{ .Labels.team | default .Namespace }}-view');
  await template('t', {
    ...role,
    rules: [{ ...role.rules[0], resourceNames: ['{{ .Namespace }}'] }],
  });
  await target('a', ['t'], { sync: true });
  await tenant('acme');
  await settle();
  operator.takeWrites();
  await tenant('beta', { team: 'acme' });
  expect((await statusOf('a')).failing).toMatchObject([{ namespace: 'beta' }]);
  expect(operator.takeWrites().filter(({ kind }) => kind === 'ClusterRole')).toEqual([]);
  expect((await client.get(ClusterRole, 'acme-view')).rules[0].resourceNames).toEqual(['acme']);
});

test.each(['before', 'after'])(
  'a backup whose namespaces are restored %s the target',
  async (order) => {
    const old = await start();
    const check = '{{ if .Labels.stuck }}{{ fail "stuck" }}{{ end }}';
    const objects = [configMap('base'), clusterRole('{{ .Namespace }}-view'), check];
    await old.template('t', ...objects);
    await old.template('none');
    await old.target('a', ['t']);
    await old.target('b', ['none']);
    await old.tenant('done');
    await old.tenant('waiting', { stuck: 'yes' });
    await old.settle();

    const { cluster, client, operator, template } = await start();
    await operator.stop();
    async function restore(kind, name) {
      const { metadata, status: _status, ...rest } = await old.client.get(kind, name);
      const { stuck: _stuck, ...labels } = metadata.labels ?? {};
      return client.create(kind, {
        ...rest,
        metadata: { name, labels, annotations: metadata.annotations },
      });
    }
    const restoreTargets = () =>
      Promise.all(['a', 'b'].map((it) => restore(NamespaceInitTarget, it)));
    if (order === 'after') await restoreTargets();
    const done = await restore(Namespace, 'done');
    await nextSecond(await restore(Namespace, 'waiting'));
    await restore(ClusterRole, 'done-view');
    await template('t', ...objects);
    await template('none');
    if (order === 'before') await restoreTargets();
    const next = await startOperator(namespaceInitOperator, cluster);
    onTestFinished(() => next.stop());
    await next.settled();

    expect([await configMapsIn(client, 'done'), await configMapsIn(client, 'waiting')]).toEqual([
      [],
      ['base'],
    ]);
    for (const name of ['a', 'b'])
      expect((await client.get(NamespaceInitTarget, name)).status).toMatchObject({
        pending: 0,
        finished: 2,
      });
    expect((await client.get(ClusterRole, 'done-view')).metadata.ownerReferences).toMatchObject([
      { uid: done.metadata.uid },
    ]);
  },
);

test('outside the tenant nothing is added, and a cause names no value', async () => {
  const { client, template, target, tenant, statusOf } = await start();
  await client.create(ConfigMap, configMap('shared', { a: 'hunter2' }, { namespace: 'default' }));
  await template('t', configMap('shared', { a: '1', b: '2' }, { namespace: 'default' }));
  await target('a', ['t']);
  await tenant('acme');
  expect((await statusOf('a')).failing[0].message).toBe(
    'InitTemplate t: ConfigMap default/shared exists and has another value in data.a, and lacks data.b, which is never added outside the tenant; correct it or delete it',
  );
  expect((await client.get(ConfigMap, { namespace: 'default', name: 'shared' })).data).toEqual({
    a: 'hunter2',
  });
});

test('only what is named after one tenant goes with it, and data never serves the next', async () => {
  const { client, template, target, tenant, settle, released, statusOf } = await start();
  const names = ['{{ .Namespace }}-view', '{{ .Labels.team }}-view', 'all-view'];
  await template('t', ...names.map(clusterRole), namespace('{{ .Namespace }}-data'));
  await target('a', ['t']);
  await tenant('acme', { team: 'red' });
  await tenant('beta', { team: 'red' });
  await settle();
  await client.delete(Namespace, 'acme');
  await expect.poll(() => client.get(ClusterRole, 'acme-view')).toBeUndefined();
  for (const name of ['beta-view', 'red-view', 'all-view'])
    expect(await client.get(ClusterRole, name), name).toBeDefined();
  await expect
    .poll(() => eventsOn(client, 'a'))
    .toContain('Warning LeftBehind namespace acme is gone, and leaves Namespace acme-data;');

  const { uid } = (await tenant('acme', { team: 'red' })).metadata;
  expect((await statusOf('a')).failing[0].message).toContain(
    `Namespace acme-data was made for an earlier namespace of this name; delete it, or hand it over with the annotation kubeloop.dev/tenant=acme/${uid}`,
  );
  const annotations = { 'kubeloop.dev/tenant': `acme/${uid}` };
  await client.patch(Namespace, 'acme-data', { metadata: { annotations } });
  await client.patch(Namespace, 'acme', { metadata: { labels: { again: 'yes' } } });
  await settle();
  expect(await released('acme')).toBe(true);
});

test.each([false, true])(
  'what the first release made is reported and stays (sync: %s)',
  async (sync) => {
    const { client, template, target, tenant, statusOf } = await start();
    const fieldManager = 'namespace-init/namespace-init';
    const made = await client.create(ClusterRole, clusterRole('acme-view'), { fieldManager });
    await nextSecond(made);
    await template('t', clusterRole('{{ .Namespace }}-view'));
    await target('a', ['t'], { sync });
    await tenant('acme');
    expect((await statusOf('a')).failing[0].message).toContain('was made for an earlier namespace');
    expect(await client.get(ClusterRole, 'acme-view')).toEqual(made);
  },
);
