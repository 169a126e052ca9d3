// From clusters.md and kcp.md.
import { join } from 'node:path';
import {
  createClient,
  defineController,
  defineOperator,
  defineResource,
  type ClusterInfo,
  type Operator,
} from 'kubeloop';
import { ConfigMap, Event, Namespace, Secret } from 'kubeloop/api/core/v1';
import {
  clusterApi,
  defineProvider,
  fanOut,
  fixedClusters,
  initializerOf,
  kcp,
  kubeconfigContexts,
  kubeconfigSecrets,
  LogicalCluster,
  withPrefix,
  workspaceConnection,
  WorkspaceType,
  type KcpOptions,
} from 'kubeloop/clusters';
import { startFakeKcp, type ClusterAccess } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { fakeCluster, folder, kubeconfigOf, namesOf, operatorOf, start } from './support.js';

test('a controller of the hub writes to members, and one of the members runs in each', async () => {
  const results: Record<string, boolean> = {};
  const audited = new Set<string>();
  const spread = defineController({
    name: 'spread',
    for: { kind: ConfigMap, labels: 'example.com/spread' },
    uses: [{ kind: ConfigMap, clusters: 'members' }],
    prune: true,
    async reconcile({ metadata: { name }, data }, ctx) {
      const chosen = {
        labels: { region: 'eu' },
        where: (it: ClusterInfo) => it.name !== data?.skip,
      };
      for (const it of await fanOut(
        ctx,
        (member) => member.apply(ConfigMap, { metadata: { name }, data }),
        chosen,
      )) {
        results[it.cluster.name] = it.ok ? it.value.metadata.name === name : !it.error;
      }
    },
  });
  const audit = defineController({
    name: 'audit',
    for: { kind: ConfigMap, clusters: 'members', readOnly: true },
    async reconcile({ metadata }, ctx) {
      const original = await ctx
        .cluster('', { signal: ctx.signal })
        .live.get(ConfigMap, metadata.name);
      if (original) audited.add(ctx.clusterName);
    },
  });
  const [east, north, west] = await Promise.all([fakeCluster(), fakeCluster(), fakeCluster()]);
  const labels = { region: 'eu' };
  const members = { east: { ...east, labels }, north: { ...north, labels }, west };
  const { client, operator } = await start(operatorOf(spread, audit), { members });
  const counts = () =>
    Promise.all([east, north, west].map(async (it) => (await it.client.list(ConfigMap)).length));

  await client.create(ConfigMap, { metadata: { name: 'a', labels: { 'example.com/spread': '' } } });
  await operator.settled();
  expect([await counts(), results, [...audited].sort()]).toEqual([
    [1, 1, 0],
    { east: true, north: true },
    ['east', 'north'],
  ]);
  await client.patch(ConfigMap, 'a', { data: { skip: 'north' } });
  await operator.settled();
  expect(await counts()).toEqual([1, 0, 0]);

  const outage = operator.faults.disconnect('east');
  await client.patch(ConfigMap, 'a', { data: { more: '1' } });
  await operator.settled({ retry: false });
  expect(results.east).toBe(false);
  await client.delete(ConfigMap, 'a');
  await operator.settled({ retry: false });
  expect((await client.list(Event)).map(({ reason }) => reason)).toContain('DeletionBlocked');
  outage.remove();
  await operator.settled();
  expect([await counts(), await client.list(ConfigMap)]).toEqual([[0, 0, 0], []]);
});

/** Gives a function that tells what `ctx.clusters()` last gave. */
async function watchMembers(hub: ClusterAccess, clusters: Operator['clusters']) {
  let members: ClusterInfo[] = [];
  const census = defineController({
    name: 'census',
    for: { kind: Namespace, fields: 'metadata.name=default', readOnly: true },
    reconcile: async (_namespace, ctx) => (members = await ctx.clusters()),
  });
  await start(defineOperator({ name: 'fleet', controllers: [census], clusters }), {
    on: hub,
    clock: 'real',
  });
  return () => members;
}

test('every provider gives its members', async () => {
  const Cluster = defineResource({
    group: 'cluster.x-k8s.io',
    version: 'v1beta1',
    kind: 'Cluster',
    plural: 'clusters',
    scope: 'Namespaced',
  });
  const [hub, member] = await Promise.all([fakeCluster({ crds: [Cluster] }), fakeCluster()]);
  const { client } = hub;
  const config = kubeconfigOf({ file: member, unwanted: member });
  const label = { 'sigs.k8s.io/multicluster-runtime-kubeconfig': 'true' };
  await client.create(Secret, {
    metadata: { name: 'secret', labels: label },
    stringData: { kubeconfig: config },
  });
  await client.create(Secret, {
    metadata: { name: 'keyed', labels: { mine: '' } },
    stringData: { other: config },
  });
  await client.create(Cluster, { metadata: { name: 'new', labels: { size: 's' } }, spec: {} });
  await client.create(ConfigMap, {
    metadata: { name: 'inventory' },
    data: { own: member.connection.server },
  });
  const inventory = defineProvider({
    name: 'inventory',
    uses: [{ kind: ConfigMap, namespaces: ['default'] }],
    rules: [],
    async clusters(ctx) {
      const list = await ctx.get(ConfigMap, { namespace: 'default', name: 'inventory' });
      const own = await ctx.connect(ctx.connection, { wait: true }).live.get(Namespace, 'default');
      ctx.log.debug(`${ctx.previous.length} before, ${ctx.signal.aborted}`);
      ctx.event({ object: list!, reason: 'Read', message: 'it was read' });
      ctx.requeueAfter(60_000);
      return [
        ...Object.entries(list?.data ?? {}).map(([name, server]) => ({
          name,
          uid: own?.metadata.uid,
          connection: { server },
        })),
        { name: 'resting', disabled: 'maintenance' },
      ];
    },
  });
  const members = await watchMembers(hub, [
    withPrefix(
      'lab/',
      fixedClusters([
        { name: 'fixed', connection: member.connection, labels: { a: '1' }, sizeLimit: 2 ** 28 },
      ]),
    ),
    kubeconfigContexts({
      kubeconfig: join(folder({ config }), 'config'),
      contexts: ['file'],
      labels: (context) => ({ context }),
      interval: 2000,
    }),
    kubeconfigSecrets({ namespace: 'default', allowExec: false, allowFiles: false }),
    kubeconfigSecrets({ namespace: 'default', labels: 'mine', key: 'other' }),
    clusterApi({ namespace: 'default', labels: 'size' }),
    inventory,
  ]);
  await expect.poll(members).toMatchObject([
    { name: 'default/new', state: 'disabled', labels: { size: 's' } },
    { name: 'file', state: 'ready', labels: { context: 'file' } },
    { name: 'keyed', state: 'ready' },
    { name: 'lab/fixed', state: 'ready', labels: { a: '1' } },
    { name: 'own', state: 'ready' },
    { name: 'resting', state: 'disabled', reason: expect.stringContaining('maintenance') },
    { name: 'secret', state: 'ready', labels: label },
  ]);
  await client.patch(ConfigMap, 'inventory', { data: null });
  await expect.poll(() => members().map(({ name }) => name)).not.toContain('own');
});

export const otherWays: KcpOptions[] = [
  { endpointSlice: { path: 'root', name: 'widgets' } },
  { url: 'https://kcp.example', kind: LogicalCluster },
];

test("the kcp provider gives the workspaces that wait for a type's initializer", async () => {
  const server = await startFakeKcp({ version: '0.32', lag: 5, kinds: [], crds: [] });
  onTestFinished(() => server.stop());
  const type = await server.client.create(WorkspaceType, {
    metadata: { name: 'tenant' },
    spec: { initializer: true },
  });
  const initializer = initializerOf(type);
  expect(initializer).toBe('root:tenant');
  const shard = await server.addShard('east');
  const acme = await server.createWorkspace('root:acme', {
    type: { name: 'tenant' },
    shard: shard.name,
  });
  const status = async () => (await acme.client.get(LogicalCluster, 'cluster'))?.status;
  expect(await status()).toMatchObject({ phase: 'Initializing', initializers: [initializer] });

  const tenants = defineController({
    name: 'tenant',
    for: { kind: LogicalCluster, clusters: 'members' },
    async reconcile(cluster, ctx) {
      const at = cluster.status?.initializers?.indexOf(initializer) ?? -1;
      if (at < 0) return;
      await ctx.live.apply(Namespace, { metadata: { name: 'team' } });
      const path = `/status/initializers/${at}`;
      const removal = [
        { op: 'test', path, value: initializer },
        { op: 'remove', path },
      ] as const;
      await ctx.live.patch(LogicalCluster, cluster, removal, { subresource: 'status' });
    },
  });
  const shards = new Set<string | undefined>();
  const endInterception = server.intercept((request) => void shards.add(request.shard));
  const clusters = kcp({ workspaceType: { path: 'root', name: 'tenant' } });
  await start(defineOperator({ name: 'tenants', controllers: [tenants], clusters }), {
    on: server,
    clock: 'real',
  });
  await expect.poll(status).toMatchObject({ phase: 'Ready' });
  endInterception();
  expect(shards).toContain('east');
  expect(server.watches().map((it) => it.shard)).toContain('east');

  const client = createClient({ connection: workspaceConnection(server.connection, acme.path) });
  onTestFinished(() => client.close());
  expect(namesOf(await client.list(Namespace))).toContain('team');
  await shard.takeDown();
  await shard.bringUp();
  server.deleteWorkspace('root:acme');
  await expect(client.list(Namespace)).rejects.toMatchObject({ code: 403 });
});
