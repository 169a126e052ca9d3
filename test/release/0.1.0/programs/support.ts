import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { createLogger, run, type Operator, type RunOptions } from 'kubeloop';
import {
  startFakeCluster,
  startOperator,
  type ClusterAccess,
  type FakeClusterOptions,
  type OperatorSource,
  type TestOperatorOptions,
} from 'kubeloop/testing';
import { onTestFinished } from 'vitest';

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

export const namesOf = (objects: readonly { metadata: { name?: string } }[]) =>
  objects.map(({ metadata }) => metadata.name);
