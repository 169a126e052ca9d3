import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import {
  createLogger,
  defineOperator,
  type Controller,
  run,
  type Operator,
  type RunOptions,
} from 'kubeloop';
import {
  startFakeCluster,
  startOperator,
  type ClusterAccess,
  type FakeClusterOptions,
  type OperatorSource,
  type TestOperatorOptions,
} from 'kubeloop/testing';
import { onTestFinished } from 'vitest';

export const here = fileURLToPath(new URL('.', import.meta.url));

/** A folder with these files, until the test ends. */
export function folder(files: Record<string, string> = {}) {
  const path = mkdtempSync(join(tmpdir(), 'kubeloop-test-'));
  onTestFinished(() => rmSync(path, { recursive: true, force: true }));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(path, name), text);
  return path;
}

export const operatorOf = (...controllers: Controller[]) =>
  defineOperator({ name: 'app', controllers });

/** A kubeconfig with a context for each of these in-memory clusters. The first is current. */
export function kubeconfigOf(clusters: Record<string, ClusterAccess>) {
  const names = Object.keys(clusters);
  return JSON.stringify({
    'current-context': names[0],
    clusters: names.map((name) => ({
      name,
      cluster: { server: clusters[name]!.connection.server },
    })),
    contexts: names.map((name) => ({ name, context: { cluster: name } })),
  });
}

/** An in-memory cluster that ends with the test. */
export async function fakeCluster(options?: FakeClusterOptions) {
  const cluster = await startFakeCluster(options);
  onTestFinished(() => cluster.stop());
  return cluster;
}

/** An operator under test, on the given cluster or a new one, until the test ends. */
export async function start(
  source: OperatorSource,
  { on, ...options }: TestOperatorOptions & { on?: ClusterAccess } = {},
) {
  const cluster = on ?? (await fakeCluster());
  const operator = await startOperator(source, cluster, options);
  onTestFinished(() => operator.stop());
  return { client: cluster.client, operator };
}

/** Calls `run` until the test ends, or until the function that it gives is called. */
export function runInBackground(operator: Operator, options: RunOptions) {
  const controller = new AbortController();
  const log = createLogger({ level: 'silent' });
  const stopped = run(operator, { log, signal: controller.signal, ...options });
  const stop = () => {
    controller.abort();
    return stopped;
  };
  onTestFinished(stop);
  return stop;
}

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

export const namesOf = (objects: readonly { metadata: { name: string } }[]) =>
  objects.map(({ metadata }) => metadata.name);
