import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { writeChart } from '../../src/cli/chart/write-chart.js';
import { folder, project } from '../support/command.js';
import { byIdentity, command, helmIn, image, succeeding } from './helm.js';

const home = mkdtempSync(join(tmpdir(), 'kubeloop-chart-'));
let helm;
beforeAll(async () => void (helm = await helmIn(home)));
afterAll(() => rmSync(home, { recursive: true }));

const greeter = 'examples/greeting/greeter.js';

/** What a chart gives, without the annotations that only Helm reads. */
async function rendered(...args) {
  const objects = byIdentity(await succeeding(helm('template', ...args)));
  for (const { metadata } of Object.values(objects)) {
    const kept = Object.entries(metadata.annotations ?? {}).filter(
      ([key]) => !key.startsWith('helm.'),
    );
    metadata.annotations = kept.length > 0 ? Object.fromEntries(kept) : undefined;
  }
  return objects;
}

async function printed(what, ...args) {
  const placement = ['--image', image, '-n', '123', '--no-create-namespace'];
  return byIdentity(await succeeding(command('manifests', what, ...placement, ...args)));
}

describe('helm template gives what manifests gives', () => {
  test.each([
    [greeter, 'greeter', []],
    [greeter, 'greeter', ['--shard', '--metrics-secure', '--', '--shard-by=key']],
    ['resource-group', 'resource-group', []],
    ['federation', 'federation', []],
    ['federation', 'federation', ['--webhook-cert-secret=tls', '--', '--default-scope=Namespaced']],
    ['agent', 'federation-agent', []],
    ['populator', 'populator', []],
    ['data-source-validator', 'data-source-validator', []],
    ['namespace-init', 'namespace-init', []],
    ['workspace-init', 'workspace-init', ['--', '--config-workspace=root:config']],
  ])('%s as %s, with %j', async (what, name, flags) => {
    const chart = folder();
    const [expected] = await Promise.all([
      printed(what, ...flags),
      succeeding(command('chart', what, chart, '--image', image, ...flags)),
    ]);
    if (what === 'federation') {
      // The operator creates these itself.
      for (const [id, { kind, spec }] of Object.entries(expected)) {
        if (['KubeFedConfig', 'FederatedTypeConfig'].includes(kind)) delete expected[id];
        if (kind !== 'Deployment') continue;
        const { args } = spec.template.spec.containers[0];
        args.splice(args.indexOf('--kubefed-namespace=123'), 0, '--default-types');
      }
    }
    // Only kustomize needs this one.
    for (const [id, { type }] of Object.entries(expected))
      if (type === 'kubeloop.dev/name-reference') delete expected[id];
    expect(await rendered(name, chart, '-n', '123')).toEqual(expected);
  });

  test('with other replicas and watched namespaces, the own one among them', async () => {
    const chart = folder();
    await succeeding(command('chart', 'populator', chart));
    const values = ['--set', `image=${image},replicas=3`, '--set-json=watchNamespaces=["a","123"]'];
    const objects = await rendered('populator', chart, '-n', '123', ...values);
    expect(objects).toEqual(
      await printed('populator', '--replicas=3', '--', '--watch-namespace=a,123'),
    );
    expect(Object.keys(objects)).toEqual(
      expect.arrayContaining(['PodDisruptionBudget 123/populator', 'Role a/populator-watch']),
    );
    const old = await rendered('populator', chart, '-n', '123', ...values, '--kube-version=1.25.0');
    expect(old['PodDisruptionBudget 123/populator'].spec).not.toHaveProperty(
      'unhealthyPodEvictionPolicy',
    );
  });
});

test('values stay text, and wrong ones are refused', async () => {
  const cwd = project({
    'op.js': `import { defineController, defineOperator, defineResource } from 'kubeloop';
      import { z } from 'zod';
      const spec = z.object({ a: z.string().describe('Like {{ .Name }} or {{{ x }}}'), b: z.string().default('not <no value>') });
      const names = { group: 'example.com', version: 'v1', kind: 'App', plural: 'apps' };
      const App = defineResource({ ...names, scope: 'Cluster', spec });
      const flags = z.object({ motto: z.string(), limit: z.int().min(1).optional(), tags: z.array(z.string()).optional() });
      const controllers = [defineController({ name: 'a', for: App, reconcile() {} })];
      export default defineOperator({ name: 'op', flags, controllers });`,
  });
  const chart = join(cwd, 'chart');
  await succeeding(command('chart', join(cwd, 'op.js'), chart, '--image', image));
  const withValues = (values) => {
    writeFileSync(join(cwd, 'values.json'), JSON.stringify(values).replaceAll('\x85', '\\u0085'));
    return ['op', chart, '-n', 'default', '-f', join(cwd, 'values.json')];
  };
  const text = 'a: "b" # {{ .Release.Name }} <no value> \\ \'é\'\n---\nkind: Pod\n';
  const scheduling = {
    nodeSelector: { zone: 'yes' },
    tolerations: [{ key: text }],
    priorityClassName: '010',
    topologySpreadConstraints: [{ topologyKey: 'rack' }],
  };
  const objects = await rendered(
    ...withValues({
      ...scheduling,
      image: '*a:{b}',
      env: [{ name: 'A', value: text }],
      flags: { motto: text, limit: 25_000_000, tags: ['no', '1'], 'warm-standby': false },
      serviceMonitor: { enabled: true, labels: { release: 'true' } },
      networkPolicy: { enabled: true },
    }),
  );
  const pod = objects['Deployment default/op'].spec.template.spec;
  expect(pod).toMatchObject(scheduling);
  expect(pod.containers[0]).toMatchObject({ image: '*a:{b}', env: [{ value: text }] });
  expect(pod.containers[0].args.slice(3)).toEqual([
    '--limit=25000000',
    `--motto=${text}`,
    '--tags=no,1',
    '--warm-standby=false',
  ]);
  expect(JSON.stringify(objects['CustomResourceDefinition /apps.example.com'])).toContain(
    'Like {{ .Name }} or {{{ x }}}',
  );
  expect(JSON.stringify(objects['CustomResourceDefinition /apps.example.com'])).toContain(
    'not <no value>',
  );
  const { metadata, spec } = objects['ServiceMonitor default/op'];
  expect(metadata.labels.release).toBe('true');
  expect(objects['Service default/op-metrics']).toMatchObject({
    metadata: { labels: spec.selector.matchLabels },
    spec: { ports: [{ name: spec.endpoints[0].port }] },
  });
  // The Role for the Events of a cluster-scoped kind is in `default` too.
  expect(objects['RoleBinding default/op-default'].roleRef.name).toBe('op-default');

  for (const [values, message] of [
    [{}, 'set flags.motto'],
    [{ flags: { motto: 'a' }, image: '' }, 'set image'],
    [{ flags: { motto: 'a', limit: 0 } }, 'limit'],
    [{ flags: { motto: 'a', tags: ['a,b'] } }, 'tags'],
    [{ flags: { motto: 'a', 'leader-elect': false } }, 'leader-elect'],
    [{ flags: { motto: 'a' }, watchNamespaces: ['a,b'] }, 'watchNamespaces'],
    [{ flags: { motto: 'a' }, replica: 2 }, 'replica'],
  ] as const) {
    const stderr = expect.stringContaining(message);
    expect(await helm('template', ...withValues(values))).toMatchObject({ code: 1, stderr });
  }
});

test("federation's chart refuses a flag with which its operator could not start", async () => {
  const flags = ['--image', image, '--', '--kubefed-config=config.yaml'];
  const { stderr } = await command('chart', 'federation', folder(), ...flags);
  expect(stderr).toContain('a chart cannot take --kubefed-config');
});

test('a namespace in which a webhook could keep its own Pods from starting is refused', async () => {
  const cwd = project({
    'op.js': `import { defineOperator } from 'kubeloop';
      import { Pod } from 'kubeloop/api/core/v1';
      import { defineValidatingWebhook } from 'kubeloop/webhook';
      const webhooks = [defineValidatingWebhook({ for: Pod, namespaces: ['shop'], validate() {} })];
      export default defineOperator({ name: 'op', controllers: [], webhooks });`,
  });
  const chart = join(cwd, 'chart');
  await succeeding(command('chart', join(cwd, 'op.js'), chart, '--image', image));
  const stderr = expect.stringContaining('could keep its own operator from starting');
  expect(await helm('template', 'op', chart, '-n', 'shop')).toMatchObject({ code: 1, stderr });
  expect(await rendered('op', chart, '-n', 'blog')).toHaveProperty(['Deployment blog/op']);
});

describe('writing a chart again', () => {
  const files = (texts) => new Map<string, string>(Object.entries(texts));

  test('replaces and removes only what nobody has edited', async () => {
    const chart = folder({ 'templates/mine.yaml': 'mine' });
    const [a, b, c, d] = ['a', 'b', 'c', 'd'].map((name) => `templates/${name}.yaml`);
    const read = (path) => existsSync(join(chart, path)) && readFileSync(join(chart, path), 'utf8');
    const first = files({ [a]: '1\n', [b]: '1\n', [c]: '1\n', [d]: '1\n' });
    await writeChart(chart, first);
    writeFileSync(join(chart, a), '\ufeff1\r\n');
    for (const path of [b, d]) writeFileSync(join(chart, path), 'edited');
    expect(await writeChart(chart, first)).toEqual([]);

    const second = files({ [a]: '2\n', [b]: '2\n' });
    const problems = [expect.stringContaining(`merge ${b}.new`), expect.stringContaining(d)];
    expect(await writeChart(chart, second)).toEqual(problems);
    expect(await writeChart(chart, second)).toEqual(problems);
    expect([a, b, `${b}.new`, c, d, 'templates/mine.yaml'].map(read)).toEqual([
      '2\n',
      'edited',
      '2\n',
      false,
      'edited',
      'mine',
    ]);
    for (const path of [`${b}.new`, d]) rmSync(join(chart, path));
    expect(await writeChart(chart, second)).toEqual([]);
  });

  test('keeps a FILE.new that holds a merge in progress', async () => {
    const chart = folder({ 'values.yaml': 'mine' });
    const beside = join(chart, 'values.yaml.new');
    const write = (text) => writeChart(chart, files({ 'values.yaml': text }));
    await write('1');
    writeFileSync(beside, 'half merged');
    expect(await write('2')).toEqual([expect.stringContaining('values.yaml.new was edited too')]);
    expect(readFileSync(beside, 'utf8')).toBe('half merged');
    rmSync(beside);
    expect(await write('2')).toEqual([expect.stringContaining('merge values.yaml.new')]);
    expect(readFileSync(beside, 'utf8')).toBe('2');
  });

  test("keeps a chart that is someone else's, and exits 1", async () => {
    const chart = folder({ 'values.yaml': 'mine: true\n' });
    const stderr = expect.stringContaining('values.yaml was edited, and is kept');
    expect(await command('chart', greeter, chart)).toMatchObject({ code: 1, stderr });
    expect(readFileSync(join(chart, 'values.yaml'), 'utf8')).toBe('mine: true\n');
  });
});
