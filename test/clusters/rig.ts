import { createServer as createHttpServer, request } from 'node:http';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import {
  createLogger,
  defineController,
  defineOperator,
  run,
  type ClusterInfo,
  type Connection,
  type Operator,
  type RunOptions,
} from 'kubeloop';
import { ConfigMap, Namespace } from 'kubeloop/api/core/v1';
import { fanOut, type ClusterProvider, type ClusterSpec } from 'kubeloop/clusters';
import { startFakeCluster, type FakeClusterOptions } from 'kubeloop/testing';
import { onTestFinished } from 'vitest';

export async function fake(options?: FakeClusterOptions) {
  const cluster = await startFakeCluster(options);
  onTestFinished(() => cluster.stop());
  return cluster;
}

/** Runs an operator until the test ends. */
export function operate(hub, parts: Omit<Operator, 'name'>, options: RunOptions = {}) {
  const logs: Record<string, string>[] = [];
  const output = { write: (line) => logs.push(JSON.parse(line)) };
  const stopper = new AbortController();
  const running = run(defineOperator({ name: 'fleet', ...parts }), {
    connection: hub.connection,
    log: createLogger({ output, format: 'json' }),
    signal: stopper.signal,
    ...options,
  });
  const stop = () => (stopper.abort(), running);
  onTestFinished(stop);
  return { logs, stop, errors: () => logs.filter(({ level }) => level === 'error') };
}

/** A controller that keeps what `ctx.clusters()` last gave. */
export function observer() {
  const seen = {
    clusters: undefined as ClusterInfo[] | undefined,
    names: () => seen.clusters?.map(({ name }) => name),
    states: () => Object.fromEntries(seen.clusters?.map((it) => [it.name, it.state]) ?? []),
    controller: defineController({
      name: 'observer',
      for: { kind: Namespace, fields: { 'metadata.name': 'default' } },
      async reconcile(_namespace, ctx) {
        seen.clusters = await ctx.clusters();
      },
    }),
  };
  return seen;
}

/** A provider whose list the test sets. An Error makes it throw. */
export function roster(initial: ClusterSpec[] | Error = []) {
  let listed = initial;
  const provider: ClusterProvider = {
    name: 'roster',
    clusters(ctx) {
      ctx.requeueAfter(5);
      if (listed instanceof Error) throw listed;
      return listed;
    },
  };
  return { provider, set: (next: ClusterSpec[] | Error) => void (listed = next) };
}

export const member = (name: string, { connection }, rest = {}) => ({ name, connection, ...rest });

export function gate() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  onTestFinished(open);
  return { open, opened };
}

async function listening(server) {
  const sockets = new Set<Socket>();
  server.on('connection', (socket: Socket) => {
    sockets.add(socket);
    socket.on('error', () => {}).on('close', () => sockets.delete(socket));
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  const { port } = server.address() as AddressInfo;
  const close = () => {
    sockets.forEach((socket) => socket.destroy());
    return new Promise<void>((resolve) => server.close(() => resolve()));
  };
  onTestFinished(close);
  return { connection: { server: `http://127.0.0.1:${port}` }, port, sockets, close };
}

/** Accepts connections and never answers. */
export const silentServer = () => listening(createServer((socket) => socket.resume()));

/** A port that was ours a moment ago, and now refuses connections. */
export async function refusingServer() {
  const server = await silentServer();
  await server.close();
  return server;
}

export const httpServer = (handle) => listening(createHttpServer(handle));

export const encode = (text) => Buffer.from(text).toString('base64');

/** A kubeconfig with a context for each connection. The first is the current one. */
export function kubeconfigOf(connections: Record<string, Connection>): string {
  const entries = Object.entries(connections);
  return JSON.stringify({
    'current-context': entries[0]![0],
    contexts: entries.map(([name]) => ({ name, context: { cluster: name, user: name } })),
    users: entries.map(([name, it]) => ({ name, user: { token: it.credentials?.token } })),
    clusters: entries.map(([name, { server, tls }]) => ({
      name,
      cluster: { server, 'certificate-authority-data': tls?.ca && encode(tls.ca) },
    })),
  });
}

export const secretOf = (name, kubeconfig, namespace = 'default') => ({
  metadata: { namespace, name, labels: { 'sigs.k8s.io/multicluster-runtime-kubeconfig': 'true' } },
  data: { kubeconfig: encode(kubeconfig) },
});

/** Copies each ConfigMap labelled `spread` from the hub to the members that its `to` lists. */
export function spreader(options = {}) {
  const runs: { name: string; version: string; results: Record<string, string> }[] = [];
  const controller = defineController({
    name: 'spread',
    for: { kind: ConfigMap, labels: 'spread' },
    uses: [{ kind: ConfigMap, clusters: 'members' }],
    prune: true,
    async reconcile({ metadata: { name }, data }, ctx) {
      const results = await fanOut(ctx, (it) => it.apply(ConfigMap, { metadata: { name }, data }), {
        where: (it) => data?.to?.split(',').includes(it.name) ?? true,
      });
      const outcomes = results.map((it) => [it.cluster.name, it.ok ? 'ok' : it.error.message]);
      runs.push({ name, version: data!.version!, results: Object.fromEntries(outcomes) });
    },
    ...options,
  });
  return { controller, runs };
}

export const spread = ({ client }, name, data) =>
  client.apply(ConfigMap, { metadata: { name, labels: { spread: '' } }, data });

export const versionIn = async ({ client }, name) =>
  (await client.get(ConfigMap, name))?.data?.version;

/** Stands before an in-memory cluster. `meddle` gives true for a request that it has taken. */
export async function frontOf(cluster, meddle = (_request, _response): unknown => false) {
  const front = { target: cluster, meddle, requests: [] as string[] };
  const server = await httpServer((incoming, response) => {
    const { method, url, headers } = incoming;
    front.requests.push(`${method} ${url}`);
    if (front.meddle(incoming, response)) return;
    const passed = request(
      `${front.target.connection.server}${url}`,
      { method, headers },
      (reply) => {
        response.writeHead(reply.statusCode!, reply.headers).flushHeaders();
        reply.on('error', () => response.destroy()).pipe(response);
      },
    );
    response.on('close', () => passed.destroy());
    incoming.pipe(passed.on('error', () => response.destroy()));
  });
  const hangUp = () => server.sockets.forEach((socket) => socket.destroy());
  return Object.assign(front, server, { hangUp });
}
