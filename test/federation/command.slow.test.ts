import { readFileSync } from 'node:fs';
import { join as joinPath } from 'node:path';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import { ConfigMap, Namespace, Secret, Service } from 'kubeloop/api/core/v1';
import { FederatedTypeConfig, KubeFedCluster } from 'kubeloop/federation';
import { parseObjects, parseYaml, stringifyYaml } from 'kubeloop/yaml';
import { expect, test } from 'vitest';
import { folder, kubeloop } from '../support/command.js';
import {
  everywhere,
  fakeCluster,
  fakeFederation,
  FederatedConfigMap,
  FederatedNamespace,
  inShop,
  inSync,
  only,
  own,
} from './rig.js';

const fedOf =
  (hub) =>
  (...args) =>
    kubeloop(['fed', '--kubeconfig', hub.kubeconfig, ...args]).exited;
const file = (text) => joinPath(folder({ 'a.yaml': text }), 'a.yaml');

test('enable and disable', async () => {
  const { hub, host } = await fakeFederation();
  const fed = fedOf(hub);
  const name = 'statefulsets.apps';
  const [crd, config] = parseObjects((await fed('enable', 'sts', '-oyaml')).stdout);
  expect(crd.spec.names).toMatchObject({ kind: 'FederatedStatefulSet', shortNames: ['fsts'] });
  expect(crd.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties).toHaveProperty(
    'retainReplicas',
  );
  await fed('enable', 'StatefulSet', '--dry-run');
  expect(await host.get(FederatedTypeConfig, own(name))).toBeUndefined();

  const directive = `apiVersion: core.kubefed.io/v1beta1\r\nkind: EnableTypeDirective\r\nmetadata: {name: ${name}}\r\n`;
  expect(await fed('enable', '-f', file(`\ufeff${directive}`))).toMatchObject({ code: 0 });
  expect((await host.get(FederatedTypeConfig, own(name))).spec).toEqual(config.spec);
  expect(await fed('enable', name, '--federated-group=other.example.com')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('cannot change'),
  });
  expect(await fed('disable', 'sts')).toMatchObject({ code: 0 });
  await expect.poll(() => host.get(FederatedTypeConfig, own(name))).toBeUndefined();
  expect(
    await fed('disable', 'sts', '--delete-crd', '--federated-group=types.kubefed.io'),
  ).toMatchObject({ code: 0 });
  await expect.poll(() => host.get(CustomResourceDefinition, crd)).toBeUndefined();

  expect((await fed('disable', 'namespaces', '--delete-crd')).stderr).toContain(
    'as it has objects',
  );
  expect((await host.get(FederatedTypeConfig, own('namespaces'))).spec.propagation).toBe('Enabled');
  expect(
    await host.get(CustomResourceDefinition, 'federatednamespaces.types.kubefed.io'),
  ).toBeDefined();
});

test('federate, status and orphaning-deletion', async () => {
  const { hub, host, east } = await fakeFederation();
  const fed = fedOf(hub);
  const key = { namespace: 'team', name: 'a' };
  await host.create(Namespace, { metadata: { name: 'team' } });
  await host.create(ConfigMap, { metadata: { ...key, labels: { x: 'y' } }, data: { a: '1' } });
  await host.create(Service, { metadata: key, spec: { ports: [{ port: 80 }] } });
  await host.create(Secret, { metadata: key });
  expect((await fed('federate', 'ns', 'team', '-c')).stderr).toContain(
    'not enabled: secrets, services',
  );
  expect(
    await fed('federate', 'ns', 'team', '-c', '-t', '-s', 'secrets', '-s', 'pods'),
  ).toMatchObject({
    code: 0,
  });
  await expect.poll(() => east.get(Service, key)).toBeDefined();
  expect((await host.get(FederatedConfigMap, key)).spec).toEqual({
    placement: { clusterSelector: { matchLabels: {} } },
    template: { apiVersion: 'v1', metadata: { labels: { x: 'y' } }, data: { a: '1' } },
  });
  expect(await host.get(FederatedTypeConfig, own('secrets'))).toBeUndefined();

  await expect
    .poll(async () => (await fed('status', '-n', 'team')).stdout, { timeout: 40_000 })
    .toBe(
      `NAMESPACE  KIND       NAME  PROPAGATED  east     west
team       ConfigMap  a     True        Current  Current
team       Namespace  team  True        Current  Current
team       Service    a     True        Current  Current
`,
    );
  const orphaning = async (action) =>
    (await fed('orphaning-deletion', action, 'configmaps', 'a', '-n', 'team')).stdout;
  await orphaning('enable');
  expect(await orphaning('status')).toBe('Enabled\n');
  await orphaning('disable');
  expect(await orphaning('status')).toBe('Disabled\n');
});

test('diff shows each cluster, hides Secrets and changes nothing', async () => {
  const { hub, host, create, state, data } = await fakeFederation({
    types: ['configmaps', 'secrets'],
  });
  const { apiVersion, kind, spec } = await create('a');
  await expect.poll(() => state('a')).toEqual(inSync);
  const clusterOverrides = [{ path: '/data/a', value: '2' }];
  const overrides = ['west', 'wset'].map((clusterName) => ({ clusterName, clusterOverrides }));
  const template = { stringData: { password: 'hunter2' } };
  const objects = [
    { apiVersion, kind, metadata: { name: 'a' }, spec: { ...spec, overrides } },
    {
      apiVersion,
      kind: 'FederatedSecret',
      metadata: inShop('b'),
      spec: { placement: everywhere, template },
    },
    { apiVersion, kind, metadata: { name: 'c' }, spec: { placement: { cluster: [] } } },
    { apiVersion, kind: 'FederatedNamespace', metadata: { name: 'd' }, spec: {} },
  ];
  const { code, stdout } = await fedOf(hub)(
    'diff',
    '-n',
    'shop',
    '-f',
    file(stringifyYaml(objects)),
  );
  expect(stdout).toContain(
    '  wset: is no member, and is ignored\n  east: unchanged\n  west: update\n    - /data/a: "1"\n    + /data/a: "2"\n',
  );
  expect(stdout).toContain('+ /stringData/password: (hidden)');
  expect(stdout).toMatch(/shop\/c\n {2}error: .*unknown field "spec.placement.cluster"/);
  expect(stdout).toContain('shop/d\n  is not propagated: it must be named like its namespace');
  expect([code, stdout.includes('hunter2')]).toEqual([1, false]);
  expect(await data('a')).toEqual([{ a: '1' }, { a: '1' }]);
  expect(await host.list(FederatedConfigMap)).toHaveLength(1);
});

test('diff foretells what the controller then does with existing objects', async () => {
  const { hub, host, east, west, create, edit, state, data } = await fakeFederation();
  const { apiVersion, kind, spec } = await create('a');
  await expect.poll(() => state('a')).toEqual(inSync);
  const labels = { 'kubefed.io/managed': 'false' };
  await east.create(ConfigMap, { metadata: inShop('b'), data: { b: '2' } });
  await west.create(ConfigMap, { metadata: { ...inShop('b'), labels }, data: { b: '2' } });
  const objects = [
    { apiVersion, kind, metadata: inShop('a'), spec: { ...spec, placement: only('east') } },
    { apiVersion, kind, metadata: inShop('b'), spec },
  ];
  const { code, stdout } = await fedOf(hub)('diff', '-f', file(stringifyYaml(objects)));
  expect(code).toBe(0);
  expect(stdout).toContain('shop/a\n  east: unchanged\n  west: delete\n');
  expect(stdout).toContain('shop/b\n  east: adopt\n');
  expect(stdout).toContain('  west: ManagedLabelFalse: it is left alone\n');

  await edit('a', { placement: only('east') });
  await host.create(FederatedConfigMap, objects[1]);
  await expect.poll(() => data('a')).toEqual([{ a: '1' }, undefined]);
  await expect.poll(() => state('b')).toMatchObject({ east: 'ok', west: 'ManagedLabelFalse' });
  expect(await data('b')).toEqual([{ a: '1', b: '2' }, { b: '2' }]);
});

test('unjoin goes past a member that cannot be cleaned up only with --force', async () => {
  const { hub, host } = await fakeFederation();
  const unjoin = (...args) => fedOf(hub)('unjoin', 'west', '--host-cluster-name=hub', ...args);
  expect(await unjoin()).toMatchObject({ code: 1, stderr: expect.stringContaining('--force') });
  expect(await host.get(KubeFedCluster, own('west'))).toBeDefined();
  expect(await unjoin('--force')).toMatchObject({ code: 0 });
  expect(await host.get(KubeFedCluster, own('west'))).toBeUndefined();

  const context = parseYaml(readFileSync(hub.kubeconfig))[0]['current-context'];
  expect(await unjoin('--force', '--cluster-context', context)).toMatchObject({
    stderr: expect.stringContaining('no token was revoked'),
  });
});

test('what needs no cluster', async () => {
  const fed = fedOf({ kubeconfig: 'absent' });
  const [version, printed, ...wrong] = await Promise.all([
    fed('version', '--v=2'),
    fed(
      'federate',
      '-f',
      file('{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}'),
    ),
    fed('jion'),
    fed('join'),
    fed('join', 'a', '--force'),
  ]);
  expect(version.stdout).toMatch(/version: \d+\.\d+/);
  expect(parseObjects(printed.stdout)).toMatchObject([
    { kind: 'FederatedNamespace', metadata: { namespace: 'a' } },
  ]);
  expect(wrong.map(({ code }) => code)).toEqual([2, 2, 2]);
});

test('run answers its probes while the host is unreachable, and refuses a bad config', async () => {
  const hub = await fakeCluster();
  const run = (...args) => kubeloop(['run', 'federation', '-kubeconfig', hub.kubeconfig, ...args]);
  const config = 'apiVersion: core.kubefed.io/v1beta1\nkind: KubeFedConfig\nspec: {scope: Galaxy}';
  expect(await run('--kubefed-config', file(config)).exited).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('spec.scope: Unsupported value'),
  });
  const closed = await fakeCluster();
  await closed.stop();
  const { child, output, exited } = run(
    '--master',
    closed.connection.server,
    '--healthz-addr=127.0.0.1:0',
  );
  await expect.poll(() => output.stderr).toContain('"level":"error"');
  const addr = /"addr":"(.*?)"/.exec(output.stderr)![1];
  const codes = ['healthz', 'readyz'].map(
    async (path) => (await fetch(`http://${addr}/${path}`)).status,
  );
  expect(await Promise.all(codes)).toEqual([200, 500]);
  child.kill('SIGTERM');
  expect((await exited).code).toBe(0);
});

test('diff foresees a held removal, and confirm-removal lets it go on', async () => {
  const { hub, host, west, create, state } = await fakeFederation();
  const fed = fedOf(hub);
  await create('a');
  await expect.poll(() => state('a')).toEqual(inSync);
  await west.create(Secret, { metadata: inShop('theirs') });
  const { apiVersion, kind } = FederatedNamespace;
  const narrowed = { apiVersion, kind, metadata: inShop('shop'), spec: { placement: only() } };
  expect((await fed('diff', '-f', file(stringifyYaml([narrowed])))).stdout).toContain(
    'east: delete\n  west: delete, once that is confirmed\n',
  );
  await host.patch(FederatedNamespace, inShop('shop'), narrowed);
  const held = { is: 'RemovalHeld', west: 'RemovalHeld' };
  await expect.poll(() => state('shop', FederatedNamespace)).toEqual(held);
  expect(await fed('confirm-removal', 'west', '-n', 'other')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('no such removal'),
  });
  expect((await fed('confirm-removal', 'west')).stdout).toBe(
    'removal of FederatedNamespace shop/shop from "west" confirmed\n',
  );
  await expect.poll(() => west.get(Namespace, 'shop')).toBeUndefined();
  expect((await fed('join', 'north', '--labels=region')).stderr).toContain('is not a label');
});

test('diff foresees the hold on a change that is too large', async () => {
  const { hub, host, create, state } = await fakeFederation({ maxRemovals: 2 });
  const objects = await Promise.all(['a', 'b', 'c'].map((name) => create(name)));
  for (const name of ['a', 'b', 'c']) await expect.poll(() => state(name)).toEqual(inSync);
  const { apiVersion, kind } = FederatedNamespace;
  const spec = { placement: only('east') };
  const narrowed = { apiVersion, kind, metadata: inShop('shop'), spec };
  const path = file(stringifyYaml([narrowed, objects[0]]));
  const inWest = async (limit) =>
    (await fedOf(hub)('diff', '-f', path, `--max-removals=${limit}`)).stdout.match(/west: .*/g);
  expect(await inWest(3)).toEqual(Array(2).fill('west: delete'));
  expect(await inWest(2)).toEqual(Array(2).fill('west: delete, once that is confirmed'));
  await host.patch(FederatedNamespace, inShop('shop'), narrowed);
  await expect.poll(() => state('a')).toMatchObject({ west: 'MassRemovalHeld' });
});
