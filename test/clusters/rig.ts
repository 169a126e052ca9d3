import { createServer as createHttpServer } from 'node:http';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import {
  createLogger,
  defineController,
  defineOperator,
  run,
  type ClusterInfo,
  type Operator,
  type RunOptions,
} from 'kubeloop';
import { Namespace } from 'kubeloop/api/core/v1';
import type { ClusterProvider, ClusterSpec } from 'kubeloop/clusters';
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
