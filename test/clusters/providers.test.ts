import { mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { defineController, defineOperator, defineResource } from 'kubeloop';
import { ConfigMap, Event, Namespace, Secret } from 'kubeloop/api/core/v1';
import {
  clusterApi,
  defineProvider,
  fixedClusters,
  kubeconfigContexts,
  kubeconfigSecrets,
  withPrefix,
} from 'kubeloop/clusters';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { parseKubeconfig } from '../../src/client/kubeconfig/parse.js';
import { workGrants } from '../../src/deploy/permissions.js';
import { encode, fake, kubeconfigOf, member, observer, operate, secretOf } from './rig.js';

vi.mock('../../src/client/kubeconfig/parse.js', { spy: true });

function observe(hub, clusters) {
  const seen = observer();
  return { seen, ...operate(hub, { controllers: [seen.controller], clusters }) };
}

const grantsOf = (clusters) =>
  workGrants(defineOperator({ name: 'x', controllers: [], clusters }), 'hub').map(
    ({ namespace, rule }) => `${namespace}: ${rule.verbs.join()} ${rule.resources?.join()}`,
  );

describe('fixed and combined providers', () => {
  test('combine, carry labels, and take prefixes', async () => {
    const [hub, a] = await Promise.all([fake(), fake()]);
    const fixed = fixedClusters([member('a', a, { labels: { region: 'eu' } })]);
    const { seen, errors } = observe(hub, [fixed, withPrefix('lab/', fixed)]);
    const rest = { labels: { region: 'eu' }, state: 'ready' };
    await expect
      .poll(() => seen.clusters)
      .toEqual(['a', 'lab/a'].map((name) => ({ name, ...rest })));
    expect(errors()).toEqual([]);
  });

  test('use the first of two members with one name, and say so once', async () => {
    const [hub, a] = await Promise.all([fake(), fake()]);
    const named = (which) => fixedClusters([member('a', a, { labels: { which } })]);
    const { seen, errors } = observe(hub, [named('first'), named('second')]);
    await expect.poll(() => seen.clusters).toMatchObject([{ labels: { which: 'first' } }]);
    expect(errors()).toMatchObject([{ cluster: 'a', msg: expect.stringContaining('two members') }]);
  });

  test("a user's provider runs again when what it read changes", async () => {
    const [hub, a] = await Promise.all([fake(), fake()]);
    const inventory = defineProvider({
      name: 'inventory',
      uses: [ConfigMap],
      async clusters(ctx) {
        const { data = {} } = (await ctx.get(ConfigMap, 'inventory')) ?? {};
        return Object.entries(data).map(([name, server]) => ({ name, connection: { server } }));
      },
    });
    const { seen } = observe(hub, inventory);
    await expect.poll(seen.names).toEqual([]);
    const data = { a: a.connection.server, typo: 'ftp://nowhere' };
    await hub.client.create(ConfigMap, { metadata: { name: 'inventory' }, data });
    await expect.poll(seen.states).toEqual({ a: 'ready', typo: 'disabled' });
  });

  test.each([
    [() => fixedClusters([{ name: 'a' }] as never), '"a" has no connection.server'],
    [() => fixedClusters({} as never), 'pass an array'],
    [() => kubeconfigSecrets({} as never), 'namespace must name one'],
    [() => kubeconfigSecrets({ namespace: 'a', labels: 'a b c' }), 'uses[0]'],
    [() => kubeconfigContexts('/some/path' as never), '{kubeconfig: path}'],
    [() => clusterApi({ namespace: '' }), 'namespace must name one'],
    [() => defineProvider({ name: 'x' } as never), 'clusters must be a function'],
    [() => defineOperator({ name: 'x', controllers: [], clusters: [{}] as never }), 'provider'],
  ])('refuse wrong options (%#)', (make, message) => {
    expect(make).toThrow(message);
  });
});

describe('kubeconfigContexts', () => {
  async function file() {
    const folder = await mkdtemp(join(tmpdir(), 'kubeloop-contexts-'));
    onTestFinished(() => rm(folder, { recursive: true }));
    const kubeconfig = join(folder, 'config');
    const save = async (text) => {
      await writeFile(`${kubeconfig}.new`, text);
      await rename(`${kubeconfig}.new`, kubeconfig);
    };
    return { kubeconfig, save };
  }

  test('follows the file, and keeps its members while the file is empty or broken', async () => {
    const [hub, a, b, { kubeconfig, save }] = await Promise.all([fake(), fake(), fake(), file()]);
    await save(kubeconfigOf({ a: a.connection }));
    const { seen, errors } = observe(hub, kubeconfigContexts({ kubeconfig, interval: 10 }));
    await expect.poll(seen.states).toEqual({ a: 'ready' });
    for (const [count, text] of ['', 'contexts: ['].entries()) {
      await save(text);
      await expect.poll(errors).toHaveLength(count + 1);
      expect(seen.states()).toEqual({ a: 'ready' });
    }
    await save(kubeconfigOf({ b: b.connection, bad: { server: '' } }));
    await expect.poll(seen.states).toEqual({ b: 'ready', bad: 'disabled' });
  });

  test('takes the chosen contexts, with their labels', async () => {
    const [hub, { kubeconfig, save }] = await Promise.all([fake(), file()]);
    await save(kubeconfigOf({ 'eu-1': hub.connection, 'us-1': hub.connection }));
    const labels = (context) => ({ region: context.slice(0, 2) });
    const { seen } = observe(hub, [
      kubeconfigContexts({ kubeconfig, contexts: (it) => it.startsWith('eu'), labels }),
      kubeconfigContexts({ kubeconfig, contexts: ['us-1', 'us-2'] }),
    ]);
    await expect
      .poll(seen.states)
      .toEqual({ 'eu-1': 'ready', 'us-1': 'ready', 'us-2': 'disabled' });
    expect(seen.clusters![0]!.labels).toEqual({ region: 'eu' });
    expect(seen.clusters![2]!.reason).toContain('no context "us-2"');
  });
});

describe('kubeconfigSecrets', () => {
  const secrets = (options = {}) => kubeconfigSecrets({ namespace: 'default', ...options });

  test("follows its namespace's labelled Secrets, and parses each version once", async () => {
    const [hub, a] = await Promise.all([fake(), fake()]);
    const text = kubeconfigOf({ any: a.connection });
    await hub.client.create(Secret, secretOf('a', text));
    await hub.client.create(Secret, { ...secretOf('x', text), metadata: { name: 'unlabelled' } });
    await hub.client.create(Secret, secretOf('elsewhere', text, 'kube-system'));
    vi.mocked(parseKubeconfig).mockClear();
    const { seen } = observe(hub, secrets());
    await expect.poll(seen.states).toEqual({ a: 'ready' });
    await hub.client.create(Secret, secretOf('b', text));
    await expect.poll(seen.names).toEqual(['a', 'b']);
    await hub.client.patch(Secret, 'b', { metadata: { labels: { region: 'eu' } } });
    await expect.poll(() => seen.clusters![1]!.labels.region).toBe('eu');
    await hub.client.delete(Secret, 'b');
    await expect.poll(seen.names).toEqual(['a']);
    expect(parseKubeconfig).toHaveBeenCalledTimes(3);
  });

  test('reads a kubeconfig however it was saved', async () => {
    const hub = await fake();
    const yaml = `# ours\n---\ncurrent-context: c\ncontexts:\n- {name: c, context: {cluster: c}}\nclusters:\n- name: c\n  cluster:\n    server: ${hub.connection.server}\n---\n`;
    const forms = {
      plain: yaml,
      crlf: yaml.replaceAll('\n', '\r\n'),
      bom: `\uFEFF${yaml}`,
      utf16: Buffer.from(`\uFEFF${yaml}`, 'utf16le'),
    };
    for (const [name, text] of Object.entries(forms))
      await hub.client.create(Secret, secretOf(name, text));
    const { seen } = observe(hub, secrets());
    await expect
      .poll(seen.states)
      .toEqual({ plain: 'ready', crlf: 'ready', bom: 'ready', utf16: 'ready' });
  });

  test('disables a malformed or overreaching one alone, with one Event and no secret in it', async () => {
    const hub = await fake();
    const good = kubeconfigOf({ c: hub.connection });
    const withUser = (user) =>
      JSON.stringify({ ...JSON.parse(good), users: [{ name: 'c', user }] });
    const exec = { apiVersion: 'client.authentication.k8s.io/v1beta1', command: 'no-such-plugin' };
    const bad = {
      exec: [withUser({ exec }), 'allowExec'],
      file: [withUser({ tokenFile: 'no-such-token' }), 'allowFiles'],
      yaml: ['users:\n- user: {token: "hunter2}\n  ]', 'in Secret default/yaml'],
      list: ['[hunter2]', 'in Secret default/list'],
      empty: ['', 'in Secret default/empty'],
      twice: [encode(withUser({ token: 'hunter2' })), 'in Secret default/twice'],
    };
    for (const [name, [text]] of Object.entries({ ...bad, good: [good] }))
      await hub.client.create(Secret, secretOf(name, text));
    await hub.client.create(Secret, { ...secretOf('key', ''), data: { config: encode(good) } });
    const { seen, logs } = observe(hub, secrets());
    const problems = Object.entries({ ...bad, key: ['', 'no key "kubeconfig"'] });
    const disabled = Object.fromEntries(problems.map(([name]) => [name, 'disabled']));
    await expect.poll(seen.states).toEqual({ ...disabled, good: 'ready' });
    await hub.client.update(Secret, secretOf('yaml', good));
    await expect.poll(() => seen.states().yaml).toBe('ready');
    await expect.poll(() => hub.client.list(Event)).toHaveLength(problems.length);
    const events = await hub.client.list(Event);
    for (const [name, [, message]] of problems) {
      expect(events.find(({ involvedObject }) => involvedObject.name === name)).toMatchObject({
        involvedObject: { kind: 'Secret' },
        type: 'Warning',
        reason: 'InvalidKubeconfig',
        message: expect.stringContaining(message!),
        count: 1,
      });
    }
    const shown = JSON.stringify([events, logs, seen.clusters]);
    for (const secret of ['hunter2', bad.twice[0]!.slice(0, 20)])
      expect(shown).not.toContain(secret);

    const trusting = observe(hub, secrets({ allowExec: true, allowFiles: true })).seen;
    await expect.poll(trusting.states).toMatchObject({ exec: 'ready', file: 'ready' });
  });

  test('asks to read Secrets in its namespace alone', () => {
    expect(grantsOf(secrets())).toEqual([
      'default: get,list,watch secrets',
      'default: create,patch events',
    ]);
  });
});

describe('clusterApi', () => {
  const clusterKind = (version) =>
    defineResource({
      group: 'cluster.x-k8s.io',
      version,
      kind: 'Cluster',
      plural: 'clusters',
      scope: 'Namespaced',
    });

  test.each(['v1beta1', 'v1beta2'])('follows a %s Cluster through its life', async (version) => {
    const Cluster = clusterKind(version);
    const [hub, a] = await Promise.all([fake({ kinds: [Cluster] }), fake()]);
    const served: string[] = [];
    const everywhere = defineController({
      name: 'everywhere',
      for: { kind: Namespace, clusters: 'members' },
      reconcile: (_namespace, ctx) => void served.push(ctx.clusterName),
    });
    const seen = observer();
    operate(hub, { controllers: [seen.controller, everywhere], clusters: clusterApi() });
    await hub.client.create(Cluster, { metadata: { name: 'a', labels: { tier: 'gold' } } });
    await expect.poll(() => seen.clusters?.[0]?.reason).toContain('not provisioned');
    const status = { phase: 'Provisioned' };
    await hub.client.patch(Cluster, 'a', { status }, { subresource: 'status' });
    await expect.poll(() => seen.clusters?.[0]?.reason).toContain('default/a-kubeconfig');
    await hub.client.create(Secret, {
      metadata: { name: 'a-kubeconfig', labels: { 'cluster.x-k8s.io/cluster-name': 'a' } },
      data: { value: encode(kubeconfigOf({ a: a.connection })) },
    });
    await expect
      .poll(() => seen.clusters)
      .toEqual([{ name: 'default/a', labels: { tier: 'gold' }, state: 'ready' }]);
    await expect.poll(() => served).toContain('default/a');
    await hub.client.delete(Cluster, 'a');
    await expect.poll(seen.names).toEqual([]);
  });

  test('says that Cluster API is not installed', async () => {
    const { errors } = observe(await fake(), clusterApi());
    await expect.poll(() => errors()[0]?.error).toContain('install Cluster API');
  });

  test('asks for rights in its namespace alone', () => {
    const grants = grantsOf(clusterApi({ namespace: 'capi' }));
    expect([...new Set(grants)].sort()).toEqual([
      'capi: create,patch events',
      'capi: get,list,watch clusters',
      'capi: get,list,watch secrets',
    ]);
  });
});
