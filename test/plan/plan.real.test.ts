import { existsSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import fc from 'fast-check';
import {
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
} from 'kubeloop/api/admissionregistration/v1';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import { Deployment, StatefulSet } from 'kubeloop/api/apps/v1';
import * as core from 'kubeloop/api/core/v1';
import { startOperator } from 'kubeloop/testing';
import { stringifyYaml } from 'kubeloop/yaml';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { changeOf } from '../../src/cli/plan/report.js';
import { closeServer, listen } from '../../src/support/listen.js';
import { folder, kubeloop, project, root } from '../support/command.js';
import { App, appsOperator } from './apps.js';
import { actionsOf, startAudited } from './rig.js';
import { names as unrulyNames } from './unruly.js';

const { ConfigMap, Namespace, PersistentVolumeClaim, Pod, PodTemplate, Service, ServiceAccount } =
  core;
const apps = 'test/plan/apps.js';
let rig;
let client;

beforeAll(async () => {
  rig = await startAudited({ operator: appsOperator({ namespace: 'default', isStandard: true }) });
  client = rig.cluster.client;
});
afterAll(() => rig?.stop());

async function runForReal(code) {
  const operator = await startOperator(appsOperator(code), rig.cluster, { installCrds: false });
  await operator.settled();
  await operator.stop();
}

async function addApps(namespace, names, code?) {
  await client.create(Namespace, { metadata: { name: namespace } });
  for (const name of names)
    await client.create(App, { metadata: { namespace, name }, spec: { size: 1 } });
  if (code) await runForReal({ namespace, ...code });
}

const withCode = (namespace, code = {}) => ({ CODE: JSON.stringify({ namespace, ...code }) });

const kubeconfigOf = (cluster, user = {}) =>
  JSON.stringify({
    'current-context': 'c',
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
    clusters: [{ name: 'c', cluster }],
    users: [{ name: 'u', user }],
  });

test('shows an upgrade: equal diffs once, a summary, and no value of a Secret', async () => {
  await addApps('shop', ['a', 'b', 'c'], { hasClaim: true, password: 'the-old-password' });
  const next = withCode('shop', { image: 'web:2', password: 'the-new-password' });
  const { code, stdout } = await rig.plan([apps, '--exit-code'], next);
  expect(stdout).toContain('update and restart 3 Deployments: shop/a, shop/b, shop/c\n');
  expect(stdout.match(/\+ \/spec\/template\/spec\/containers\/0\/image: "web:2"/g)).toHaveLength(1);
  expect(stdout).toContain('+ /data/password: (hidden)');
  expect(stdout).toMatch(
    /\n3 objects: 3 Deployments restart, 3 PersistentVolumeClaims are deleted, /,
  );
  for (const secret of ['the-old-password', 'the-new-password']) {
    expect(stdout).not.toContain(secret);
    expect(stdout).not.toContain(btoa(secret));
  }
  expect(code).toBe(3);

  const one = await rig.planAsJson([apps, 'app/b', '-n', 'shop'], next);
  expect(one).toMatchObject({ code: 0, objects: 1, complete: true });
  const written = one.writes.map((it) => it.objectRef.name);
  expect(new Set(written.filter((it) => !it.includes('inventory')))).toEqual(new Set(['b']));
  const absent = await rig.plan([apps, 'app/z', '-n', 'shop'], next);
  expect(absent).toMatchObject({ code: 1, stderr: expect.stringContaining('reconciles no app/z') });
});

test('unchanged objects cost no dry run', async () => {
  const code = {
    maps: ['x'],
    port: 80,
    hasFinalizer: true,
    isStandard: true,
    password: 'unchanged',
  };
  await addApps('still', ['a', 'b'], code);
  const plan = await rig.plan([apps, '--exit-code'], withCode('still', code));
  expect(plan).toMatchObject({ code: 0, stdout: '2 objects: nothing changes\n', writes: [] });
  expect(plan.requests.length).toBeGreaterThan(5);
});

test('-f previews edited and new objects, and names those that the server refuses', async () => {
  await addApps('edits', [], undefined);
  await client.create(App, {
    metadata: { namespace: 'edits', name: 'a' },
    spec: { size: 1, colour: 'red' },
  });
  await runForReal({ namespace: 'edits', maps: ['x'] });
  const app = (name, size) => ({
    apiVersion: App.apiVersion,
    kind: 'App',
    metadata: { name },
    spec: { size },
  });
  const text = stringifyYaml([app('a', 4), app('b', 1), app('c', 'big')]);
  const file = join(folder({ 'apps.yaml': `\uFEFF${text.replaceAll('\n', '\r\n')}` }), 'apps.yaml');
  const plan = await rig.planAsJson(
    [apps, '-n', 'edits', '-f', file],
    withCode('edits', { maps: ['x'] }),
  );
  expect(actionsOf(plan.changes)).toEqual([
    'update App edits/b',
    'update ConfigMap edits/a-x',
    'create ConfigMap edits/b-x',
    'update Deployment edits/a',
    'create Deployment edits/b',
  ]);
  expect(plan.changes[1].fields).toEqual([{ path: '/data/colour', before: 'red', after: 'none' }]);
  expect(plan.changes[3]).toMatchObject({
    restarts: false,
    fields: [{ path: '/spec/replicas', after: 4 }],
  });
  expect(plan).toMatchObject({
    code: 1,
    gaps: [{ cause: expect.stringMatching(/edits\/c.*spec.size/) }],
  });
});

test("it takes the operator's flags, and works with the operator's own rights through a credential plugin", async () => {
  await addApps('flags', ['a']);
  const verbs = ['get', 'list', 'watch', 'create', 'patch'];
  const rules = [
    { apiGroups: ['', App.group], resources: ['configmaps', 'apps', 'apps/status'], verbs },
  ];
  const { connection } = await rig.cluster.addServiceAccount({
    name: 'own',
    namespace: 'flags',
    rules,
  });
  const credential = {
    apiVersion: 'client.authentication.k8s.io/v1',
    kind: 'ExecCredential',
    status: { token: connection.credentials.token },
  };
  const exec = {
    apiVersion: credential.apiVersion,
    command: 'echo',
    args: [JSON.stringify(credential)],
    interactiveMode: 'Never',
  };
  const cwd = project({
    config: kubeconfigOf(
      { server: connection.server, 'certificate-authority-data': btoa(connection.tls.ca) },
      { exec },
    ),
    'operator.js': `
      import { defineController, defineOperator } from 'kubeloop';
      import { z } from 'zod';
      import { App } from ${JSON.stringify(join(root, apps))};
      const flags = z.object({ note: z.string() });
      const reconcile = (_app, ctx) => ctx.status(ctx.flags(flags));
      export default defineOperator({ name: 'notes', flags, controllers: [defineController({ name: 'notes', for: App, reconcile })] });`,
  });
  const plan = (...args) =>
    kubeloop(['plan', './operator.js', '--kubeconfig=config', ...args], { cwd }).exited;
  expect(await plan('--note=hi', '--watch-namespace=flags')).toMatchObject({
    code: 0,
    stdout: 'update App flags/a\n  + /status/note: "hi"\n\n1 object: 1 App changes\n',
  });
  expect(await plan('--note=hi')).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^not previewed: cannot list apps.*forbidden/),
  });
  expect(await plan()).toMatchObject({ code: 2, stderr: expect.stringContaining('--note') });
});

test('what lies beyond ctx.ready is unknown, and nothing is pruned there', async () => {
  await addApps('waits', ['a'], { maps: ['x'] });
  const { code, stdout } = await rig.plan([apps], withCode('waits', { waits: true }));
  expect(stdout).toMatch(
    /^unknown: App waits\/a \(controller apps\)\n {2}Waiting for Deployment waits\/a/,
  );
  expect(stdout).toContain('1 object: no change found; the plan is incomplete: 1 unknown');
  expect(code).toBe(1);
});

test('a missing CRD, a cluster that is down and wrong usage each give their cause', async () => {
  const missing = await rig.planAsJson(['examples/greeting/greeter.js']);
  expect(missing).toMatchObject({
    code: 1,
    gaps: [
      {
        type: 'unknown',
        cause: expect.stringContaining('Greeting (example.com/v1) is not installed'),
      },
    ],
  });

  const server = createServer((_request, response) => response.destroy());
  const address = await listen(server, '127.0.0.1:0', 'a broken server');
  onTestFinished(() => closeServer(server, AbortSignal.abort()));
  const config = kubeconfigOf({ server: `http://${address}` });
  const kubeconfig = join(folder({ config }), 'config');
  const down = await kubeloop(['plan', apps, '--kubeconfig', kubeconfig]).exited;
  expect(down).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining(address) });
  expect(await rig.plan([apps, '-n', 'shpo'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('no namespace shpo'),
  });
  expect(await rig.plan([apps, 'web'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('KIND/NAME'),
  });
});

test('whatever a reconcile tries, nothing changes, and the rest of the plan goes on', async () => {
  const namespace = 'unruly';
  const named = (name, more = {}) => ({ metadata: { namespace, name, ...more } });
  await addApps(namespace, unrulyNames);
  await client.create(App, {
    ...named('leaving', { finalizers: ['example.com/unruly'] }),
    spec: { size: 1 },
  });
  await client.delete(App, { namespace, name: 'leaving' });
  for (const name of ['raw', 'own']) await client.create(ConfigMap, named(name));
  await client.create(ConfigMap, named('old', { labels: { old: 'yes' } }));
  await client.create(ServiceAccount, named('account'));
  const spec = { containers: [{ name: 'web', image: 'web' }] };
  await client.create(Pod, { ...named('pod'), spec });
  const labels = { app: 'web' };
  await client.create(Deployment, {
    ...named('web'),
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  });
  const apiServices = '/apis/apiregistration.k8s.io/v1/apiservices';
  const far = {
    group: 'far.example.com',
    version: 'v1',
    service: { namespace, name: 'none' },
    insecureSkipTLSVerify: true,
    groupPriorityMinimum: 1,
    versionPriority: 1,
  };
  await client.request(apiServices, {
    method: 'POST',
    body: { metadata: { name: 'v1.far.example.com' }, spec: far },
  });
  onTestFinished(() => client.request(`${apiServices}/v1.far.example.com`, { method: 'DELETE' }));
  const resourceRules = [
    { apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'], operations: ['CREATE'] },
  ];
  await client.create(ValidatingAdmissionPolicy, {
    metadata: { name: 'no-dry-runs' },
    spec: {
      matchConstraints: { resourceRules, objectSelector: { matchLabels: { hooked: 'yes' } } },
      validations: [
        { expression: '!request.dryRun', message: 'no dry runs here', reason: 'Forbidden' },
      ],
    },
  });
  await client.create(ValidatingAdmissionPolicyBinding, {
    metadata: { name: 'no-dry-runs' },
    spec: { policyName: 'no-dry-runs', validationActions: ['Deny'] },
  });
  const hooked = named('refused', { labels: { hooked: 'yes' } });
  await expect
    .poll(() => client.create(ConfigMap, hooked, { dryRun: true }).catch(String), {
      timeout: 20_000,
    })
    .toContain('no dry runs here');

  let calls = 0;
  const service = createServer((_request, response) => response.end(`${++calls}`));
  const address = await listen(service, '127.0.0.1:0', 'a service');
  onTestFinished(() => closeServer(service, AbortSignal.abort()));
  const env = { SERVICE: `http://${address}`, TRACE: join(folder(), 'trace') };
  const plan = await rig.planAsJson(['test/plan/unruly.js', '--timeout=5s'], env);

  const causes = Object.fromEntries(
    plan.gaps.map(({ object, cause }) => [object?.name ?? '', cause]),
  );
  const saying = (text) => expect.stringContaining(text);
  expect(causes).toEqual({
    '': saying('did not go through ctx was sent as a dry run: delete ConfigMap unruly/own'),
    aggregated: saying('may be an aggregated API'),
    catches: saying(`connects to ${address}`),
    execs: saying('run a command in Pod unruly/pod'),
    fetches: saying(`connects to ${address}`),
    hangs: saying('did not end within 5s'),
    leaving: saying('its cleanup is due'),
    proxies: saying('has no dry run'),
    refused: saying('no dry runs here'),
    restless: saying('may never settle'),
    spawns: saying('starts node'),
    'spawns-sync': saying('starts node'),
    throws: 'no such luck',
    token: saying('may ignore a dry run'),
  });
  expect(actionsOf(plan.changes)).toEqual([
    'update App unruly/restless',
    'create ConfigMap planned/first',
    'create ConfigMap unruly/fine',
    'delete ConfigMap unruly/old',
    'delete ConfigMap unruly/raw',
    'update Deployment unruly/web',
    'create Namespace planned',
    'delete Pod unruly/pod',
  ]);
  expect(plan.changes[2].fields).toEqual([{ path: '/data/dry', after: 'true' }]);
  expect(
    plan.requests.filter((it) =>
      /exec|roxy|token|far\.example\.com\/v1\/things/.test(it.requestURI),
    ),
  ).toEqual([]);
  expect({ code: plan.code, calls, hasTrace: existsSync(env.TRACE) }).toEqual({
    code: 1,
    calls: 0,
    hasTrace: false,
  });
  expect(existsSync(`${env.TRACE}.settled`)).toBe(true);
  const maps = await client.list(ConfigMap, { namespace });
  expect(maps.map((it) => it.metadata.name)).toEqual(expect.arrayContaining(['old', 'own', 'raw']));
  expect(await client.get(Pod, { namespace, name: 'pod' })).toBeDefined();

  const allowed = await rig.plan(
    ['test/plan/unruly.js', 'app/fetches', '-n', namespace, '--allow-outside'],
    env,
  );
  expect({ code: allowed.code, calls }).toEqual({ code: 0, calls: 1 });
});

/** A project whose operator runs `body` for each App of a namespace. */
function operatorIn(namespace, body, { top = '', kind = 'App' } = {}) {
  const text = `
    import { defineController, defineOperator, defineResource } from 'kubeloop';
    import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
    import { StatefulSet } from 'kubeloop/api/apps/v1';
    import { ConfigMap, Namespace, Secret } from 'kubeloop/api/core/v1';
    import { z } from 'zod';
    import { App } from ${JSON.stringify(join(root, apps))};
    ${top}
    const reconcile = async ({ metadata: { name } }, ctx) => { ${body} };
    const controller = defineController({ name: 'own', for: { kind: ${kind}, namespaces: ['${namespace}'] }, reconcile });
    export default defineOperator({ name: 'own', controllers: [controller] });`;
  return join(project({ 'operator.js': text }), 'operator.js');
}

test('lists what the control plane would delete with an owner, a Namespace, a CRD or a replica', async () => {
  const namespace = 'owners';
  await addApps(namespace, ['a']);
  await client.create(Namespace, { metadata: { name: 'doomed' } });
  const metadataOf = (name, owners) => ({
    namespace,
    name,
    ownerReferences: owners.map(({ apiVersion, kind, metadata: { name, uid } }) => ({
      apiVersion,
      kind,
      name,
      uid,
    })),
  });
  const map = (name, ...owners) => client.create(ConfigMap, { metadata: metadataOf(name, owners) });
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const claim = (name, owners = [], more = {}) =>
    client.create(PersistentVolumeClaim, {
      metadata: { ...metadataOf(name, owners), ...more },
      spec,
    });
  const top = await map('top');
  await claim('deep', [await map('middle', top)]);
  await claim('shared', [top, await map('stays')]);
  await claim('released', [top]);
  await claim('orphaned', [await map('orphaning')]);
  await claim('inside', [], { namespace: 'doomed' });
  await client.create(CustomResourceDefinition, {
    metadata: { name: 'disks.plan.example.com' },
    spec: {
      group: App.group,
      scope: 'Namespaced',
      names: { kind: 'Disk', plural: 'disks' },
      versions: [
        {
          name: 'v1',
          served: true,
          storage: true,
          schema: { openAPIV3Schema: { type: 'object' } },
        },
      ],
    },
  });
  const diskKind = () => client.kind({ group: App.group, kind: 'Disk' });
  await expect.poll(diskKind, { timeout: 20_000 }).toBeDefined();
  await claim('of-disk', [
    await client.create(await diskKind(), { metadata: { namespace, name: 'disk' } }),
  ]);
  const labels = { app: 'db' };
  await client.create(StatefulSet, {
    metadata: { namespace, name: 'db' },
    spec: {
      replicas: 2,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ name: 'db', image: 'db' }] } },
      volumeClaimTemplates: [{ metadata: { name: 'data' }, spec }],
      persistentVolumeClaimRetentionPolicy: { whenScaled: 'Delete' },
    },
  });
  for (const name of ['data-db-0', 'data-db-1']) await claim(name);

  const file = operatorIn(
    namespace,
    `await ctx.live.request('/api/v1/namespaces/owners/persistentvolumeclaims/released', {
       method: 'PATCH',
       headers: { 'content-type': 'application/merge-patch+json' },
       body: { metadata: { ownerReferences: null } },
     });
     await ctx.live.delete(ConfigMap, 'top');
     await ctx.live.delete(ConfigMap, 'orphaning', { propagationPolicy: 'Orphan' });
     await ctx.live.patch(StatefulSet, 'db', { spec: { replicas: 1 } });
     if (!process.env.WIDE) return;
     await ctx.live.delete(Namespace, 'doomed');
     await ctx.live.delete(CustomResourceDefinition, 'disks.plan.example.com');`,
  );
  const narrow = await rig.plan([file]);
  expect(narrow.stdout).toContain(
    'delete PersistentVolumeClaim owners/deep\n  with its ConfigMap\n',
  );
  expect(narrow.stdout).toContain('3 ConfigMaps are deleted, 2 PersistentVolumeClaims are deleted');
  const wide = await rig.planAsJson([file], { WIDE: 'yes' });
  expect(wide.gaps).toEqual([]);
  const collected = wide.changes.filter((it) => it.deletedWith && /Claim|Disk/.test(it.kind));
  expect(Object.fromEntries(collected.map((it) => [it.name, it.deletedWith]))).toEqual({
    deep: 'ConfigMap',
    inside: 'Namespace',
    disk: 'CustomResourceDefinition',
    'of-disk': 'Disk',
    'data-db-1': 'replica',
  });

  const rules = [{ apiGroups: ['', App.group], resources: ['configmaps', 'apps'], verbs: ['*'] }];
  const { kubeconfig } = await rig.cluster.addServiceAccount({ name: 'few', namespace, rules });
  const deletes = operatorIn(namespace, `await ctx.live.delete(ConfigMap, 'top');`);
  expect(await kubeloop(['plan', deletes, '--kubeconfig', kubeconfig]).exited).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/unknown: the deletions may also delete .*forbidden/),
  });
});

test('a CRD that is older than the code makes the plan incomplete', async () => {
  const top = `const Newer = defineResource({ group: App.group, version: 'v1', kind: 'App', plural: 'apps',
    scope: 'Namespaced', spec: z.object({ size: z.number().int(), shape: z.string().default('round') }) });`;
  expect(await rig.planAsJson([operatorIn('default', '', { top, kind: 'Newer' })])).toMatchObject({
    code: 1,
    gaps: [
      { type: 'unknown', cause: expect.stringMatching(/apps.plan.example.com.*lacks.*shape/) },
    ],
  });
});

test('no Secret, stopped call or write slips past the report, whatever the order', async () => {
  const namespace = 'slips';
  await addApps(namespace, ['copies', 'once', 'binds', 'sweeps']);
  await client.create(Pod, {
    metadata: { namespace, name: 'pod' },
    spec: { containers: [{ name: 'web', image: 'web' }] },
  });
  await client.create(core.Event, {
    metadata: { namespace, name: 'old' },
    involvedObject: { namespace },
  });
  const password = 'x7Kq92mZp4';
  const file = operatorIn(
    namespace,
    `console.log('reconciling');
     if (name === 'copies' && !(await ctx.live.get(Secret, name))) {
       await ctx.live.create(ConfigMap, { metadata: { name }, data: { url: 'db?p=${password}', ${password}: 'admin' } });
       await ctx.live.create(Secret, { metadata: { name }, stringData: { password: '${password}' } });
     }
     if (name === 'once' && !isAnnounced) {
       isAnnounced = true;
       await ctx.live.patch(App, name, { spec: { size: 2 } });
       execFileSync('true');
     }
     const path = '/api/v1/namespaces/slips';
     if (name === 'binds')
       await ctx.live.request(path + '/bindings', { method: 'POST', body: { metadata: { name: 'pod' }, target: { name: 'node' } } });
     if (name === 'sweeps') await ctx.live.request(path + '/events/old', { method: 'DELETE' });`,
    { top: `import { execFileSync } from 'node:child_process'; let isAnnounced;` },
  );
  const { stdout, stderr } = await rig.plan([file, '-o', 'json']);
  expect(stderr).toContain('reconciling');
  expect(stdout).not.toContain(password);
  const { changes, gaps } = JSON.parse(stdout);
  expect(actionsOf(changes)).toEqual([
    'update App slips/once',
    'create ConfigMap slips/copies',
    'delete Event slips/old',
    'create Secret slips/copies',
  ]);
  expect(gaps).toMatchObject([
    { object: { name: 'binds' }, cause: expect.stringContaining('does not show the result') },
    { object: { name: 'once' }, cause: expect.stringContaining('starts true') },
  ]);
  expect(await rig.plan([operatorIn(namespace, 'process.exit(0);')])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('before the plan was made'),
  });
});

test(
  'over random changes of the code, the plan is what the operator then writes',
  { timeout: 600_000 },
  async () => {
    const namespace = 'random';
    const codes = fc.record({
      image: fc.constantFrom('web:1', 'web:2'),
      tier: fc.constantFrom('a', 'a', 'b'),
      maps: fc.subarray(['x', 'y', 'z']),
      data: fc.dictionary(fc.constantFrom('k', 'l'), fc.constantFrom('1', '2')),
      marks: fc.subarray([{ seen: 'yes' }, { passing: 'yes' }, { passing: null }]),
      port: fc.constantFrom(undefined, 80, 81),
      note: fc.constantFrom(undefined, 'one', 'two'),
      hasClaim: fc.boolean(),
      isStandard: fc.boolean(),
    });
    const stored = async () => {
      const kinds = [App, ConfigMap, Deployment, PersistentVolumeClaim, PodTemplate, Service];
      const lists = await Promise.all(kinds.map((kind) => client.list(kind, { namespace })));
      return new Map(lists.flat().map((it) => [`${it.kind} ${it.metadata.name}`, it]));
    };
    await addApps(namespace, ['a', 'b']);
    const key = { namespace, name: 'a' };
    const mishaps = {
      2: () =>
        client.patch(Deployment, key, { spec: { replicas: 9 } }, { fieldManager: 'kubectl' }),
      4: () => client.delete(Deployment, key),
      // A restore from backup gives the child a new UID, and other managers of its fields.
      6: async () => {
        const { metadata, ...rest } = await client.get(Deployment, key);
        const { labels, annotations, ownerReferences } = metadata;
        await client.delete(Deployment, key);
        const restored = { ...rest, metadata: { ...key, labels, annotations, ownerReferences } };
        await client.create(Deployment, restored, { fieldManager: 'restorer' });
      },
    };
    const seen = new Set();
    for (const [at, sample] of fc.sample(codes, Number(process.env.PLAN_ROUNDS ?? 8)).entries()) {
      const code = { ...sample, hasFinalizer: at > 2 };
      await mishaps[at % 8]?.();
      const before = await stored();
      const plan = await rig.planAsJson([apps], withCode(namespace, code));
      expect(await stored()).toEqual(before);
      await runForReal({ namespace, ...code });
      const after = await stored();
      const written = [...new Set([...before.keys(), ...after.keys()])]
        .sort()
        .flatMap((id) => changeOf('', before.get(id), after.get(id)) ?? []);
      const { changes, gaps } = plan;
      expect({ code, changes, gaps }).toEqual({ code, changes: written, gaps: [] });
      for (const { action } of changes) seen.add(action);
    }
    expect(seen).toEqual(new Set(['create', 'update', 'recreate', 'delete']));
  },
);
