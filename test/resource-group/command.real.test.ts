import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { defineResource } from 'kubeloop';
import { Lease } from 'kubeloop/api/coordination.k8s.io/v1';
import { ResourceGroup, resourceGroupOperator } from 'kubeloop/resource-group';
import { isConditionTrue } from 'kubeloop/status';
import { installCrds, startCluster, startOperator } from 'kubeloop/testing';
import { stringifyYaml } from 'kubeloop/yaml';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { folder, kubeloop, launch, root } from '../support/command.js';
import { freshNamespace } from '../support/operators.js';
import { httpProxy } from '../support/proxies.js';
import { broken, createWidget, member, ready, setStatus, waiting, Widget } from './fixtures.js';

let cluster, client, ns;

beforeAll(async () => {
  cluster = await startCluster({ crds: [Widget] });
  client = cluster.client;
  const { stdout } = kubeloopSync(['crds', 'resource-group']);
  kubectl(['apply', '-f', '-'], stdout);
  kubectl(['wait', '--for=condition=Established', 'crd/resourcegroups.kpt.dev']);
});
afterAll(() => cluster?.stop());
beforeEach(async () => {
  ns = await freshNamespace(client);
});

const main = join(root, 'dist/cli/main.js');
const kubeloopSync = (args, input?) =>
  spawnSync(process.execPath, [main, ...args], { input, encoding: 'utf8' });
function kubectl(args, input?) {
  const all = ['--kubeconfig', cluster.kubeconfig, '--cache-dir=', ...args];
  const { status, stderr } = spawnSync(cluster.kubectl, all, { input, encoding: 'utf8' });
  if (status !== 0) throw new Error(stderr);
}
const access = (kubeconfig = cluster.kubeconfig) => ['--kubeconfig', kubeconfig, '-n', ns];
const status = (args, kubeconfig?) => kubeloop(['status', ...args, ...access(kubeconfig)]);
const manifests = (...names) =>
  stringifyYaml(
    names.map((name) => ({ apiVersion: Widget.apiVersion, kind: 'Widget', metadata: { name } })),
  );
const fileOf = (...names) => join(folder({ 'app.yaml': manifests(...names) }), 'app.yaml');
const groupOf = (name, resources, subgroups: string[] = []) => ({
  apiVersion: ResourceGroup.apiVersion,
  kind: 'ResourceGroup',
  metadata: { namespace: ns, name },
  spec: { resources, subgroups: subgroups.map((it) => ({ namespace: ns, name: it })) },
});

test('shows a group as a tree and as JSON, with no controller', async () => {
  await createWidget(client, ns, 'a', ready);
  await createWidget(client, ns, 'b', {
    conditions: [{ ...broken.conditions[0], message: 'stuck\u001b[2J' }],
  });
  await client.create(ResourceGroup, groupOf('app', [member(Widget, ns, 'a')], ['db', 'gone']));
  await client.create(ResourceGroup, groupOf('db', [member(Widget, ns, 'b')], ['app']));
  const { code, stdout } = await status(['app']).exited;
  expect(code).toBe(0);
  expect(stdout.replaceAll(`${ns}/`, '').replace(/(?<=\w) +/g, ' ')).toBe(
    `ResourceGroup app Failed 1 of 3 Current
├─ Widget a Current Resource is Ready
├─ ResourceGroup db Failed 0 of 2 Current
│  ├─ Widget b Failed Jammed: stuck\\u001b[2J
│  └─ ResourceGroup app Failed SubgroupCycle: Subgroups form a cycle: app -> db -> app
└─ ResourceGroup gone NotFound Resource not found
`,
  );
  const json = JSON.parse((await status(['app', '-o', 'json']).exited).stdout);
  expect(json.status).toBe('Failed');
  expect(json.objects[3]).toEqual({
    ...member(Widget, ns, 'b'),
    depth: 2,
    status: 'Failed',
    reason: 'Jammed',
    decidedBy: 'kstatus',
    message: 'stuck\u001b[2J',
  });
  expect(await status(['absent']).exited).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('absent is NotFound'),
  });
});

test.each([
  ['in one namespace', ['get', 'list', 'watch']],
  ['only to get', ['get']],
])('--wait exits 0 when all are Current, with rights %s', async (_rights, verbs) => {
  const rules = [{ apiGroups: [Widget.group], resources: ['widgets'], verbs }];
  const user = await cluster.addUser({ name: ns, namespace: ns, rules });
  await createWidget(client, ns, 'a', waiting);
  const { output, exited } = status(['-f', fileOf('a', 'b'), '--wait'], user.kubeconfig);
  await expect.poll(() => output.stderr).toContain(`Widget ${ns}/a is InProgress (not yet)`);
  await setStatus(client, Widget, ns, 'a', ready);
  await createWidget(client, ns, 'b', ready);
  expect((await exited).code).toBe(0);
  expect(output.stdout.match(/ Current /g)).toHaveLength(2);
});

test('--wait exits 1 at the first Failed, and at the timeout', async () => {
  await createWidget(client, ns, 'a', waiting);
  await createWidget(client, ns, 'b', waiting);
  const file = fileOf('a', 'b');
  const late = await status(['-f', file, '--wait', '--timeout', '1s']).exited;
  expect(late.code).toBe(1);
  expect(late.stderr).toMatch(
    /not ready in \S+ after 1s: Widget \S+\/a is InProgress \(not yet\); /,
  );

  const { output, exited } = status(['-f', file, '--wait']);
  await expect.poll(() => output.stderr).toContain('/b is InProgress');
  await setStatus(client, Widget, ns, 'b', broken);
  expect((await exited).code).toBe(1);
  expect(output.stderr).toMatch(/failed in \S+: Widget \S+\/b is Failed \(Jammed: it is stuck\)/);
});

test.each([
  ['SIGINT', 80, 'stdout', '0 of 1 Current'],
  ['SIGTERM', 0, 'stderr', '/a is InProgress'],
] as const)(
  '--wait names what is not ready at %s, on a terminal of size %i',
  async (signal, size, stream, progress) => {
    await createWidget(client, ns, 'a', waiting);
    const terminal = `Object.assign(process.stdout, {isTTY: true, rows: ${size}, columns: ${size}})`;
    const args = ['status', '-f', fileOf('a'), '--wait', ...access()];
    const { child, output, exited } = launch(
      process.execPath,
      [`--import=data:text/javascript,${terminal}`, main, ...args],
      { env: { TERM: 'xterm', NO_COLOR: '1' } },
    );
    await expect.poll(() => output[stream]).toContain(progress);
    child.kill(signal);
    expect((await exited).code).toBe(1);
    expect(output.stdout).toMatch(/Widget \S+ +InProgress +not yet\n$/);
    expect(output.stderr).toMatch(/when interrupted: Widget \S+\/a is InProgress \(not yet\)\n$/);
  },
);

test('asks for what it cannot watch at most once a second, however much else changes', async () => {
  const proxy = await httpProxy(cluster.connection);
  onTestFinished(() => proxy.close());
  const path = folder({
    'app/a.yaml': manifests('a'),
    'app/b.yaml': '{apiVersion: v1, kind: ComponentStatus, metadata: {name: etcd-0}}',
    kubeconfig: JSON.stringify({
      clusters: [{ name: 'proxy', cluster: { server: proxy.connection.server } }],
      contexts: [{ name: 'proxy', context: { cluster: 'proxy' } }],
      'current-context': 'proxy',
    }),
  });
  await createWidget(client, ns, 'a');
  const { output } = status(['-f', join(path, 'app'), '--watch'], join(path, 'kubeconfig'));
  await expect.poll(() => output.stdout).toMatch(/^ComponentStatus etcd-0 +Current/m);
  const started = performance.now();
  for (const message of ['one', 'two', 'three', 'four']) {
    await setStatus(client, Widget, ns, 'a', {
      conditions: [{ ...broken.conditions[0], message }],
    });
    await expect.poll(() => output.stdout).toContain(`Jammed: ${message}`);
  }
  const gets = proxy.seen.filter(({ url }) => url.pathname.endsWith('/etcd-0'));
  expect(gets.length).toBeLessThanOrEqual(2 + (performance.now() - started) / 1000);
});

test('what may not be read is Unknown, with the cause', async () => {
  const user = await cluster.addUser({ name: ns, namespace: ns });
  const { stdout } = await status(['-f', fileOf('a')], user.kubeconfig).exited;
  expect(stdout).toMatch(/Unknown +Forbidden: .*grant the verb "get"/);
});

test('names the kind that is not installed', async () => {
  const path = folder({ 'a.yaml': '{apiVersion: apps/v1, kind: deployment, metadata: {name: a}}' });
  const { stdout } = await status(['-f', path]).exited;
  expect(stdout).toMatch(/NotFound +The kind deployment.apps is not installed/);
});

test('--watch prints each change', async () => {
  const { output } = status(['-f', fileOf('a'), '--watch', '-o', 'json']);
  const seen = () =>
    output.stdout
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line).objects[0].status);
  await expect.poll(seen).toEqual(['NotFound']);
  await createWidget(client, ns, 'a');
  await expect.poll(seen).toEqual(['NotFound', 'InProgress']);
  await setStatus(client, Widget, ns, 'a', ready);
  await expect.poll(seen).toEqual(['NotFound', 'InProgress', 'Current']);
});

test('reads folders, standard input and rules', async () => {
  await createWidget(client, ns, 'a', { phase: 'Lost' });
  await createWidget(client, ns, 'b');
  const path = folder({
    'app/a.yml': `\ufeff# comment\n---\n${manifests('a', 'a')}`.replaceAll('\n', '\r\n'),
    'app/kustomization.yaml': 'resources: [a.yml]',
    'app/README.md': '# App',
    'app/inner/c.yaml': manifests('c'),
    'rules.yaml':
      'rules: [{group: "*", kind: Widget, failed: [{field: status.phase, equals: Lost}]}]',
  });
  const found = (...flags) => {
    const args = [
      'status',
      '-f',
      join(path, 'app'),
      '-f',
      '-',
      '-o',
      'json',
      ...flags,
      ...access(),
    ];
    const { objects } = JSON.parse(kubeloopSync(args, manifests('b')).stdout);
    return objects.map(({ name, status }) => `${name} ${status}`).join();
  };
  expect(found('--kstatus-only')).toBe('a Current,b Current');
  expect(found('-R', '--status-rules', join(path, 'rules.yaml'), '--wait-for-first-status')).toBe(
    'a Failed,c NotFound,b InProgress',
  );
});

test.each([
  [[], 2, "give either a ResourceGroup's name or -f"],
  [['app', '--wait', '--timeout', '5'], 2, '"5" is not a duration'],
  [['app', '-o', 'yaml'], 2, '-o must be text or json'],
  [['-f', 'absent.yaml'], 1, 'absent.yaml: it does not exist'],
  [['-f', '-', '--wait'], 1, 'there are no objects in standard input'],
])('refuses %j', (args, code, message) => {
  const result = kubeloopSync(['status', ...args, ...access()], '');
  expect(result).toMatchObject({ status: code, stderr: expect.stringContaining(message) });
});

test("the controller takes the Go program's flags, and serves its metrics", async () => {
  const { output } = launch(process.execPath, [
    main,
    ...`run resource-group -kubeconfig=${cluster.kubeconfig} --metrics-addr=127.0.0.1:0 --enable-leader-election -v=1 --logtostderr --health-probe-bind-address=0 --ready-condition`.split(
      ' ',
    ),
  ]);
  await createWidget(client, ns, 'a', ready);
  const namespace = { group: '', kind: 'Namespace', namespace: '', name: ns };
  kubectl(
    ['apply', '-f', '-'],
    JSON.stringify(groupOf('app', [member(Widget, ns, 'a'), namespace])),
  );
  const key = { namespace: ns, name: 'app' };
  await expect
    .poll(async () => isConditionTrue(await client.get(ResourceGroup, key), 'Ready'))
    .toBe(true);
  expect(await client.get(Lease, { namespace: 'default', name: '413d8c8e.gke.io' })).toBeDefined();

  const [address] = /(?<="bindAddress":")127\.0\.0\.1:\d+/.exec(output.stderr)!;
  const metrics = async () => (await fetch(`http://${address}/metrics`)).text();
  await setStatus(client, Widget, ns, 'a', broken);
  const labels = `{resourcegroup="${ns}/app"}`;
  await expect
    .poll(async () => (await metrics()).split('\n'))
    .toEqual(
      expect.arrayContaining([
        `resource_count${labels} 2`,
        `ready_resource_count${labels} 1`,
        `resource_ns_count${labels} 2`,
        `cluster_scoped_resource_count${labels} 1`,
        `crd_count${labels} 0`,
        `kcc_resource_count${labels} 0`,
        `pipeline_error_observed{component="readiness",reconciler="repo-sync",name="ns-reconciler-${ns}-app-3"} 1`,
        expect.stringMatching(
          /^rg_reconcile_duration_seconds_count{stallreason="ComponentFailed"}/,
        ),
      ]),
    );
  // A group that is still terminating counts as gone.
  await client.patch(ResourceGroup, key, { metadata: { finalizers: ['example.com/hold'] } });
  for (const group of await client.list(ResourceGroup)) await client.delete(ResourceGroup, group);
  await expect.poll(metrics).toContain('resource_group_total 0');
  expect(await metrics()).not.toContain(ns);
});

test('the command and the controller judge by rules and conventions, and wait for a first status', async () => {
  const named = { version: 'v1', scope: 'Namespaced' } as const;
  const Note = defineResource({
    ...named,
    group: Widget.group,
    kind: 'Note',
    plural: 'notes',
    status: false,
  });
  const Certificate = defineResource({
    ...named,
    group: 'cert-manager.io',
    kind: 'Certificate',
    plural: 'certificates',
  });
  await installCrds(client, [Note, Certificate]);
  const operator = await startOperator(resourceGroupOperator(), cluster, {
    clock: 'real',
    installCrds: false,
  });
  onTestFinished(operator.stop);
  const conditions = [{ type: 'Issuing', status: 'False', reason: 'Failed', message: 'refused' }];
  await createWidget(client, ns, 'tls', { conditions }, Certificate);
  await createWidget(client, ns, 'lost', { phase: 'Lost' });
  await client.create(
    ResourceGroup,
    groupOf('bad', [member(Certificate, ns, 'tls'), member(Widget, ns, 'lost')]),
  );
  const bad = await status(['bad', '--wait']).exited;
  expect(bad.code).toBe(1);
  expect(bad.stdout).toMatch(/tls +Failed +refused \[built-in rule\]\n.*Lost \[convention\]/);
  expect((await status(['bad', '--wait', '--kstatus-only']).exited).code).toBe(0);

  await createWidget(client, ns, 'note', undefined, Note);
  const { metadata } = await client.create(Widget, { metadata: { namespace: ns, name: 'new' } });
  await client.create(
    ResourceGroup,
    groupOf('new', [member(Note, ns, 'note'), member(Widget, ns, 'new')]),
  );
  const waited = status(['new', '--wait']).exited;
  const entries = async () =>
    (await client.get(ResourceGroup, { namespace: ns, name: 'new' })).status?.resourceStatuses?.map(
      (it) => it.status,
    );
  await expect.poll(entries).toEqual(['Current', 'InProgress']);
  const { code, stdout } = await waited;
  expect(code).toBe(0);
  expect(Date.now()).toBeGreaterThanOrEqual(Date.parse(metadata.creationTimestamp) + 10_000);
  expect(stdout).toMatch(
    /note +Current +It shows no sign of health\n.*new +Current +It shows no sign of health/,
  );
  await expect.poll(entries).toEqual(['Current', 'Current']);
});
