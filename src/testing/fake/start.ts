import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createClient } from '../../client/client.js';
import type { Resource } from '../../objects/resource.js';
import { closeServer, listen } from '../../support/listen.js';
import type { TestCluster, TestClusterOptions } from '../cluster.js';
import { installCrds } from '../install-crds.js';
import { writeKubeconfig } from '../kubeconfig.js';
import { wireWebhooks } from '../webhooks.js';
import type { FakeController } from './controllers/index.js';
import { createListener } from './http/listener.js';
import type { FakeFeatureGates } from './model/kind.js';
import { FakeServer } from './server.js';

export interface FakeClusterOptions extends TestClusterOptions {
  /** Kinds to serve with no CRD and no schema, as an aggregated server would. */
  readonly kinds?: readonly Resource[];
  readonly featureGates?: FakeFeatureGates;
  /** The built-in controllers to run. Default: all. */
  readonly controllers?: readonly FakeController[];
  /** The port on 127.0.0.1. Default: any free one. */
  readonly port?: number;
}

export interface FakeCluster extends TestCluster {
  readonly port: number;
  /** Changes the given gates, as a restart of a real server with other flags would. */
  setFeatureGates(gates: FakeFeatureGates): void;
  /** Forgets past changes: a watch or a page that starts before now gets 410. Open watches go on. */
  compact(): void;
}

/**
 * Starts an API server that lives in this process and listens on loopback.
 *
 * @example
 * ```ts
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 * import { startFakeCluster } from 'kubeloop/testing';
 *
 * const cluster = await startFakeCluster();
 * try {
 *   await cluster.client.create(ConfigMap, { metadata: { name: 'settings' } });
 * } finally {
 *   await cluster.stop();
 * }
 * ```
 */
export function startFakeCluster(options: FakeClusterOptions = {}): Promise<FakeCluster> {
  return startFakeClusterUnder(tmpdir(), options);
}

/** The same, with its folder inside `parent`. */
export async function startFakeClusterUnder(
  parent: string,
  options: FakeClusterOptions,
): Promise<FakeCluster> {
  const { crds = [], operator, port = 0, signal } = options;
  signal?.throwIfAborted();
  const server = await FakeServer.create(options);
  const listener = createListener((request, response) => server.handle(request, response));
  const address = await listen(listener, `127.0.0.1:${port}`, 'an in-memory cluster');
  const connection = { server: `http://${address}` };
  const client = createClient({ connection });
  let folder: string | undefined;
  let stopped: Promise<void> | undefined;
  const shutDown = async (): Promise<void> => {
    client.close();
    server.close();
    await closeServer(listener, AbortSignal.abort());
    if (folder) await rm(folder, { recursive: true, force: true });
  };
  const stop = (): Promise<void> => (stopped ??= shutDown());
  try {
    folder = await mkdtemp(join(parent, 'kubeloop-fake-'));
    const kubeconfig = join(folder, 'kubeconfig');
    await writeKubeconfig(kubeconfig, connection);
    await installCrds(client, crds, { signal });
    return {
      kubeconfig,
      connection,
      client,
      webhooks: operator && (await wireWebhooks({ client, kubeconfig }, operator, { signal })),
      port: Number(address.split(':')[1]),
      setFeatureGates: (gates) => server.setFeatureGates(gates),
      compact: () => server.compact(),
      stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
