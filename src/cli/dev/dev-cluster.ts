import { randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { networkInterfaces, tmpdir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { createClient } from '../../client/client.js';
import type { Connection } from '../../client/connection.js';
import { connectionOf } from '../../client/kubeconfig/context.js';
import { loadKubeconfig } from '../../client/kubeconfig/files.js';
import type { Client } from '../../client/types.js';
import { messageOf } from '../../support/errors.js';
import type { Logger } from '../../support/log.js';
import { Supervisor } from '../../testing/control-plane/supervisor.js';
import { builtInControllers } from '../../testing/fake/controllers/index.js';
import { startLocalCluster } from '../local-cluster.js';
import { shellLine } from '../shell.js';
import { isOnThisMachine, type ApiVersions } from './is-on-this-machine.js';

/** The cluster that the operator is tried on. */
export interface DevCluster {
  readonly client: Client;
  readonly connection: Connection;
  /** Whether it was started for this command, and is removed when the command ends. */
  readonly isEphemeral: boolean;
  /** Whether its API server can call this machine. */
  readonly canCallWebhooks: boolean;
  /** A value of `KUBECONFIG` that selects this cluster. */
  readonly kubeconfig: string;
  /** For files that must not outlive the command. */
  readonly folder: string;
  /** What it is and how to reach it, for the user. */
  readonly introduction: string;
  /** To be called once the CRDs are in, as the garbage collector is slow to notice later ones. */
  startControllers(): void;
  close(): Promise<void>;
}

interface Context {
  readonly log: Logger;
  readonly signal: AbortSignal;
}

export async function startDevCluster(
  inMemory: boolean,
  { log, signal }: Context,
): Promise<DevCluster> {
  log.info(`starting ${inMemory ? 'the in-memory' : 'a local'} cluster`);
  const onProgress = (message: string): void => log.info(message);
  const cluster = await startLocalCluster({ inMemory, signal, onProgress });
  const { client, connection, kubeconfig, kubectl = 'kubectl' } = cluster;
  let starting: Promise<void> | undefined;
  const nature = cluster.inMemory
    ? 'An in-memory cluster, with no CEL and little built-in validation,'
    : 'A local cluster';
  return {
    client,
    connection,
    kubeconfig,
    isEphemeral: true,
    canCallWebhooks: true,
    folder: dirname(kubeconfig),
    introduction: `${nature} is up until Ctrl-C. To reach it, paste either line in another terminal:
  export KUBECONFIG=${shellLine(kubeconfig)}
  ${shellLine(kubectl, '--kubeconfig', kubeconfig, 'get', 'namespaces')}
It has no nodes and no workload controllers: Pods are stored but never run, and a Deployment makes none.`,
    startControllers() {
      // The same that the in-memory cluster has.
      starting ??= cluster.startControllers?.(Object.keys(builtInControllers)).catch((error) => {
        if (signal.aborted) return;
        log.warn(`no garbage is collected, and deleted namespaces stay: ${messageOf(error)}`);
      });
    },
    async close() {
      await starting;
      await cluster.stop();
    },
  };
}

export async function connectDevCluster(
  flags: { kubeconfig: string; context?: string; webhookAddress?: string },
  { log, signal }: Context,
): Promise<DevCluster> {
  const config = await loadKubeconfig({ kubeconfig: flags.kubeconfig });
  // Resolved once, so that a later `kubectl config use-context` does not move the operator.
  const connection = connectionOf(config, flags.context);
  const context = flags.context ?? config.currentContext!;
  const client = createClient({ connection, log });
  const versions = await client.request<ApiVersions>('/api', { signal });
  const addresses = Object.values(networkInterfaces()).flatMap((all = []) =>
    all.map(({ address }) => address),
  );

  const supervisor = await Supervisor.start(join(tmpdir(), `kubeloop-dev-${randomUUID()}`));
  const choice = join(supervisor.folder, 'context');
  const chosen = { apiVersion: 'v1', kind: 'Config', 'current-context': context };
  await writeFile(choice, JSON.stringify(chosen));
  const path = resolve(flags.kubeconfig);
  return {
    client,
    connection,
    // Clients differ on whether the first file of the list wins or the last.
    kubeconfig: [choice, path, choice].join(delimiter),
    isEphemeral: false,
    canCallWebhooks:
      flags.webhookAddress !== undefined || isOnThisMachine(connection, versions, addresses),
    folder: supervisor.folder,
    introduction: `Using the cluster at ${new URL(connection.server).host}. Its CRDs will stay after Ctrl-C. To reach it:
  ${shellLine('kubectl', '--kubeconfig', path, `--context=${context}`, 'get', 'namespaces')}`,
    startControllers() {},
    async close() {
      client.close();
      await supervisor.stop();
    },
  };
}
