import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { defineController, defineResource, type KubernetesObject } from 'kubeloop';
import { ConfigMap, Namespace } from 'kubeloop/api/core/v1';
import {
  initializerOf,
  kcp,
  LogicalCluster,
  workspaceConnection,
  WorkspaceType,
} from 'kubeloop/clusters';
import { startFakeKcp, type FakeKcpOptions } from 'kubeloop/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { APIBinding, APIExportEndpointSlice } from '../../src/providers/kcp/kinds.js';
import { folder } from '../support/command.js';
import { http2Proxy, tcpProxy } from '../support/proxies.js';
import { gate, observer, operate } from './rig.js';

const tenant = { path: 'root', name: 'tenant' };
const own = 'apis/core.kcp.io/v1alpha1/logicalclusters';

async function start(options?: FakeKcpOptions) {
  const server = await startFakeKcp(options);
  onTestFinished(() => server.stop());
  const spec = { initializer: true };
  await server.client.create(WorkspaceType, { metadata: { name: 'tenant' }, spec });
  const wildcards = () => server.watches().filter(({ url }) => url.includes('/clusters/*/'));
  return { server, wildcards };
}

const statusOf = async ({ client }) => (await client.get(LogicalCluster, 'cluster')).status;

const initializing = (wait?: Promise<void>) =>
  defineController({
    name: 'tenant',
    for: { kind: LogicalCluster, clusters: 'members' },
    async reconcile(cluster, ctx) {
      const at = cluster.status?.initializers?.indexOf('root:tenant') ?? -1;
      if (at < 0) return;
      await ctx.live.apply(Namespace, { metadata: { name: `of-${ctx.clusterName}` } });
      await wait;
      const removal = [{ op: 'remove', path: `/status/initializers/${at}` }] as const;
      await ctx.live.patch(LogicalCluster, cluster, removal, { subresource: 'status' });
    },
  });

describe('the provider', () => {
  test('initializes workspaces on shards that come later, with one watch for each shard', async () => {
    const { server, wildcards } = await start();
    const { open, opened } = gate();
    const { errors } = operate(server, {
      controllers: [initializing(opened)],
      clusters: kcp({ workspaceType: tenant }),
    });
    await expect.poll(wildcards).toHaveLength(1);
    await server.addShard('east');
    const workspaces = await Promise.all(
      ['root', 'east', 'root', 'east', 'east'].map((shard, i) =>
        server.createWorkspace(`root:w${i}`, { type: tenant, shard }),
      ),
    );
    for (const { client, name } of workspaces)
      await expect.poll(() => client.get(Namespace, `of-${name}`)).toBeDefined();
    expect(wildcards().map(({ shard }) => shard)).toEqual(['root', 'east']);
    expect(server.watches()).toHaveLength(3);
    open();
    for (const it of workspaces) await expect.poll(() => statusOf(it)).toEqual({ phase: 'Ready' });
    expect(errors()).toEqual([]);
  });

  test('serves a controller of ctx.start, follows a change of type, and stops with it', async () => {
    const { server, wildcards } = await start();
    const starter = defineController({
      name: 'starter',
      for: ConfigMap,
      reconcile: ({ data }, ctx) =>
        ctx.start(initializing(), { clusters: kcp({ workspaceType: { name: data!.type! } }) }),
    });
    const { errors } = operate(server, { controllers: [starter] });
    await server.client.create(WorkspaceType, { metadata: { name: 'other' } });
    const workspace = await server.createWorkspace('root:acme', { type: tenant });
    await server.client.create(ConfigMap, { metadata: { name: 'on' }, data: { type: 'other' } });
    await expect.poll(wildcards).toHaveLength(1);
    await server.client.patch(ConfigMap, 'on', { data: { type: 'tenant' } });
    await expect.poll(() => statusOf(workspace)).toEqual({ phase: 'Ready' });
    await server.client.delete(ConfigMap, 'on');
    await expect.poll(() => server.watches()).toHaveLength(1);
    expect(errors()).toEqual([]);
  });

  test('an entry that selects a name finds that object in each workspace', async () => {
    const { server } = await start();
    const east = await server.addShard('east');
    const expected: string[] = [];
    for (const path of ['root:a', 'root:b']) {
      const { client, name } = await server.createWorkspace(path, { shard: 'east' });
      for (const it of ['team', 'other'])
        await client.create(Namespace, { metadata: { name: it } });
      expected.push(`${name} team`);
    }
    const seen = new Set();
    const controller = defineController({
      name: 'teams',
      for: { kind: Namespace, clusters: 'members', fields: 'metadata.name=team', readOnly: true },
      reconcile: ({ metadata }, ctx) => seen.add(`${ctx.clusterName} ${metadata.name}`),
    });
    operate(server, { controllers: [controller], clusters: kcp({ url: east.url }) });
    await expect.poll(() => seen).toEqual(new Set(expected));
  });

  test('keeps the members of a shard that is down, and serves the others', async () => {
    const { server } = await start();
    const east = await server.addShard('east');
    const far = await server.createWorkspace('root:far', { type: tenant, shard: 'east' });
    const seen = observer();
    const clusters = kcp({ workspaceType: tenant });
    const { errors } = operate(server, { controllers: [seen.controller], clusters });
    await expect.poll(seen.names).toEqual([far.name]);
    await east.takeDown();
    await expect.poll(seen.states).toEqual({ [far.name]: 'unreachable' });
    const near = await server.createWorkspace('root:near', { type: tenant });
    await expect.poll(seen.states).toEqual({ [far.name]: 'unreachable', [near.name]: 'ready' });
    server.deleteWorkspace('root:far');
    await east.bringUp();
    await expect.poll(seen.states).toEqual({ [near.name]: 'ready' });
    expect(errors()).toHaveLength(1);
  });

  test('does not wait for a shard whose list hangs', async () => {
    const { server } = await start();
    await server.addShard('east');
    const { open, opened } = gate();
    let held = 0;
    server.intercept(({ shard, url }) =>
      shard === 'east' && url.includes(own) ? (held++, opened) : undefined,
    );
    const far = await server.createWorkspace('root:far', { type: tenant, shard: 'east' });
    operate(server, { controllers: [initializing()], clusters: kcp({ workspaceType: tenant }) });
    for (const path of ['root:a', 'root:b', 'root:c']) {
      const near = await server.createWorkspace(path, { type: tenant });
      await expect.poll(() => statusOf(near)).toEqual({ phase: 'Ready' });
    }
    // The first request is still open, so no deadline was waited for.
    expect(held).toBe(1);
    open();
    await expect.poll(() => statusOf(far)).toEqual({ phase: 'Ready' });
  });

  test('retries a URL that is not served yet, and a plain-text refusal of the proxy', async () => {
    const { server } = await start();
    const workspace = await server.createWorkspace('root:acme', { type: tenant });
    const left = { '/clusters/*/apis': 2, '/namespaces/': 2 };
    server.intercept(({ shard, url }) => {
      const part = shard && Object.keys(left).find((it) => url.includes(it) && left[it] > 0);
      if (!part) return undefined;
      left[part]--;
      return { code: part === '/namespaces/' ? 403 : 404, text: 'not yet' };
    });
    operate(server, { controllers: [initializing()], clusters: kcp({ workspaceType: tenant }) });
    await expect.poll(() => statusOf(workspace)).toEqual({ phase: 'Ready' });
    expect(Object.values(left)).toEqual([0, 0]);
  });

  test('says that a type is missing, and starts when it is made', async () => {
    const { server } = await start();
    const seen = observer();
    const clusters = kcp({ workspaceType: { path: 'root', name: 'late' } });
    const { errors } = operate(server, { controllers: [seen.controller], clusters });
    await expect.poll(() => errors()[0]?.error).toMatch('WorkspaceType root:late does not exist');
    const spec = { initializer: true };
    await server.client.create(WorkspaceType, { metadata: { name: 'late' }, spec });
    const { name } = await server.createWorkspace('root:acme', { type: { name: 'late' } });
    await expect.poll(seen.names).toEqual([name]);
  });

  test('reconciles an exported kind in the workspaces that bind it, from one watch', async () => {
    const names = { group: 'example.com', version: 'v1', kind: 'Note', plural: 'notes' };
    const Note = defineResource({ ...names, scope: 'Namespaced' });
    const { server, wildcards } = await start({ kinds: [Note] });
    const apiExport = { path: 'root', name: 'notes' };
    const slice = { metadata: { name: 'notes' }, spec: { export: apiExport } };
    await server.client.create(APIExportEndpointSlice, slice);
    const runs: string[] = [];
    const notes = defineController({
      name: 'notes',
      for: { kind: Note, clusters: 'members' },
      uses: [{ kind: ConfigMap, clusters: 'members' }],
      async reconcile({ metadata, spec }, ctx) {
        runs.push(ctx.clusterName);
        const data = { text: spec.text as string };
        await ctx.apply(ConfigMap, { metadata: { name: metadata.name }, data });
      },
    });
    operate(server, { controllers: [notes], clusters: kcp({ endpointSlice: { name: 'notes' } }) });
    const [stranger, ...bound] = await Promise.all(
      ['x', 'a', 'b', 'c'].map(async (text) => {
        const workspace = await server.createWorkspace(`root:${text}`);
        const reference = { export: text === 'x' ? { name: 'other' } : apiExport };
        const binding = { metadata: { name: 'notes' }, spec: { reference } };
        await workspace.client.create<KubernetesObject>(APIBinding, binding);
        await workspace.client.create(Note, { metadata: { name: 'same' }, spec: { text } });
        return workspace;
      }),
    );
    const texts = () =>
      Promise.all(bound.map(async (it) => (await it.client.get(ConfigMap, 'same'))?.data?.text));
    await expect.poll(texts).toEqual(['a', 'b', 'c']);
    await bound[1]!.client.patch(ConfigMap, 'same', { data: { text: 'edited' } });
    await expect.poll(texts).toEqual(['a', 'b', 'c']);
    expect(wildcards()).toHaveLength(3);
    expect(server.watches()).toHaveLength(4);
    expect(runs).not.toContain(stranger!.name);
    // The edited workspace runs once or twice, since the edit may come while its first run still writes.
    expect(runs.filter((it) => it !== bound[1]!.name)).toHaveLength(2);
  });

  test('lists the workspaces behind a plain URL, with their labels', async () => {
    const { server } = await start();
    const { url } = await server.addShard('east');
    const { name } = await server.createWorkspace('root:a', { shard: 'east' });
    const seen = observer();
    operate(server, {
      controllers: [seen.controller],
      clusters: kcp({ url: `${url}/clusters/*` }),
    });
    const labels = { 'tenancy.kcp.io/phase': 'Ready' };
    await expect.poll(() => seen.clusters).toEqual([{ name, labels, state: 'ready' }]);
  });

  test.each([
    [{}, 'exactly one'],
    [{ url: 'kcp.test' }, 'http or https'],
    [{ workspaceType: { path: 'root/../x', name: 'a' } }, 'cannot name a WorkspaceType'],
    [{ endpointSlice: 'notes' }, 'cannot name'],
  ])('refuses the options %j', (options, message) => {
    expect(() => kcp(options as never)).toThrow(message);
  });
});

describe("a shard's connection", () => {
  /** An operator that copies `value` to `seen` in the ConfigMaps of five workspaces, over HTTP/2. */
  async function copying() {
    const { server } = await start();
    const shard = await http2Proxy({ server: (await server.addShard('east')).url });
    onTestFinished(() => shard.close());
    const proxy = await tcpProxy(shard.connection);
    onTestFinished(() => proxy.close());
    const logins = join(folder(), 'logins');
    const apiVersion = 'client.authentication.k8s.io/v1';
    const answer = JSON.stringify({ apiVersion, kind: 'ExecCredential', status: { token: 'a' } });
    // Only the first login works.
    const args = ['-c', 'printf x >> "$0"; [ "$(cat "$0")" = x ] && echo "$1"', logins, answer];
    const exec = { apiVersion, command: 'sh', args, interactiveMode: 'Never' };
    const workspaces = await Promise.all(
      ['a', 'b', 'c', 'd', 'e'].map((it) =>
        server.createWorkspace(`root:${it}`, { shard: 'east' }),
      ),
    );
    let trigger;
    const copier = defineController({
      name: 'copier',
      for: { kind: ConfigMap, clusters: 'members' },
      triggers: [(source) => void (trigger = source)],
      reconcile: ({ metadata, data }, ctx) =>
        ctx.live.patch(ConfigMap, metadata, { data: { seen: data?.value } }),
    });
    const seen = observer();
    const operator = operate(
      { connection: { ...server.connection, tls: proxy.connection.tls, credentials: { exec } } },
      { controllers: [copier, seen.controller], clusters: kcp({ url: proxy.connection.server }) },
      { timeouts: { pingInterval: 600_000 } },
    );
    const set = ({ client }, value) =>
      client.apply(ConfigMap, { metadata: { name: 'note' }, data: { value } });
    async function copies(value, among = workspaces) {
      for (const workspace of among) await set(workspace, value);
      for (const { client } of among)
        await expect.poll(async () => (await client.get(ConfigMap, 'note')).data.seen).toBe(value);
    }
    await copies('first');
    const loginCount = () => readFileSync(logins, 'utf8').length;
    const wakeAll = () => trigger.wakeAll();
    return { ...operator, server, proxy, workspaces, seen, set, copies, loginCount, wakeAll };
  }

  test('serves all its workspaces with one login, and outlasts one that leaves', async () => {
    const { server, proxy, workspaces, seen, copies, loginCount, errors, stop } = await copying();
    server.deleteWorkspace('root:a');
    await expect.poll(seen.names).not.toContain(workspaces[0].name);
    await copies('second', workspaces.slice(1));
    expect([proxy.accepted(), loginCount()]).toEqual([1, 1]);
    expect(errors()).toEqual([]);
    await stop();
    await expect.poll(proxy.open).toBe(0);
  });

  test('is kept when one workspace stops answering, and is made anew when it breaks', async () => {
    const { server, proxy, workspaces, seen, set, copies } = await copying();
    const [silent, ...others] = workspaces;
    const { open, opened } = gate();
    server.intercept(({ shard, url }) => (shard && url.includes(silent.name) ? opened : undefined));
    await set(silent, 'second');
    await expect.poll(seen.states).toMatchObject({ [silent.name]: 'unreachable' });
    await copies('second', others);
    expect(proxy.accepted()).toBe(1);
    open();
    await copies('third');
    proxy.reset();
    await copies('fourth');
    expect(proxy.accepted()).toBe(2);
  });

  test("is replaced without a ping when a workspace's call finds it silent", async () => {
    const { proxy, copies, workspaces, seen, wakeAll } = await copying();
    proxy.stall();
    await proxy.heal();
    wakeAll();
    await expect.poll(seen.states).toMatchObject({ [workspaces[0].name]: 'unreachable' });
    await copies('second');
  });

  test('serves the others when one workspace answers 401 and a new login fails', async () => {
    const { server, workspaces, seen, set, copies, loginCount } = await copying();
    const [refusing, ...others] = workspaces;
    server.intercept(({ shard, url }) =>
      shard && url.includes(refusing.name) ? { code: 401, text: 'Unauthorized' } : undefined,
    );
    await set(refusing, 'second');
    await expect.poll(seen.states).toMatchObject({ [refusing.name]: 'forbidden' });
    expect(loginCount()).toBeGreaterThan(1);
    await copies('second', others);
  });
});

describe('the stand-in', () => {
  async function waiting(options?: FakeKcpOptions) {
    const { server } = await start(options);
    const org = await server.createWorkspace('root:org');
    const spec = { initializer: true, extend: { with: [tenant] } };
    const type = await org.client.create(WorkspaceType, { metadata: { name: 'team' }, spec });
    const workspace = await server.createWorkspace('root:org:a', { type: { name: 'team' } });
    const urlOf = async () =>
      (await server.client.get(WorkspaceType, 'tenant'))!.status?.virtualWorkspaces?.[0]?.url;
    await expect.poll(urlOf).toMatch(/\/services\/initializingworkspaces\/root:tenant$/);
    const base = `${await urlOf()}/clusters`;
    const object = `${base}/${workspace.name}/${own}/cluster`;
    await expect.poll(async () => (await fetch(object)).status).toBe(200);
    const patch = (initializers, url = `${object}/status`) =>
      fetch(url, {
        method: 'PATCH',
        headers: { 'content-type': 'application/merge-patch+json' },
        body: JSON.stringify({ status: { initializers } }),
      });
    return { server, org, workspace, base, object, patch, other: initializerOf(type) };
  }

  test('names initializers after logical clusters, and follows extend.with', async () => {
    const { server, org, workspace, other } = await waiting();
    expect(org.name).toMatch(/^[a-z0-9]{16}$/);
    expect(other).toBe(`${org.name}:team`);
    expect((await statusOf(workspace)).initializers).toEqual([other, 'root:tenant']);
    const get = (path) => fetch(`${workspaceConnection(server.connection, path).server}/api`);
    expect([(await get(org.name)).status, (await get('root:nowhere')).status]).toEqual([200, 403]);
  });

  test('shows a removal as MODIFIED and then DELETED, and then refuses in plain text', async () => {
    const { workspace, base, object, patch, other } = await waiting();
    const watch = await fetch(`${base}/*/${own}?watch=true&timeoutSeconds=1`);
    expect((await patch([other])).status).toBe(200);
    const events = (await watch.text()).trim().split('\n');
    expect(events.map((line) => JSON.parse(line).type)).toEqual(['ADDED', 'MODIFIED', 'DELETED']);
    expect((await fetch(object)).status).toBe(404);
    const refusal = await fetch(`${base}/${workspace.name}/api/v1/namespaces`);
    expect([refusal.status, await refusal.text()]).toEqual([
      403,
      'initializer "root:tenant" cannot access this workspace\n',
    ]);
    expect(await statusOf(workspace)).toEqual({ phase: 'Initializing', initializers: [other] });
  });

  test.each([
    ['0.28', 422],
    ['0.32', 200],
  ] as const)('lets an initializer remove only itself, as in %s', async (version, unchanged) => {
    const { base, object, patch, other } = await waiting({ version });
    const replies = [
      await patch(null),
      await patch(['root:tenant']),
      await patch([other, 'root:tenant']),
      await patch([other], object),
      await fetch(`${base}/*/api/v1/namespaces`),
      await fetch(`${base}/root:org:a/api`),
    ];
    expect(replies.map(({ status }) => status)).toEqual([422, 422, unchanged, 405, 404, 500]);
  });
});
