import { randomUUID } from 'node:crypto';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Connection } from '../../client/connection.js';
import { Scope } from '../../support/abort.js';
import type { TestCluster } from '../cluster.js';
import { writeKubeconfig } from '../kubeconfig.js';
import { createCredentials } from './credentials.js';
import { findControllerManager, findPrograms } from './programs.js';
import { startApiServer, startControllerManager, startEtcd } from './servers.js';
import { Supervisor } from './supervisor.js';

export interface ClusterOptions {
  /** Such as `--watch-cache=false`. Feature gates and admission plugins add to the defaults. */
  readonly apiServerFlags?: readonly string[];
  /** Runs kube-controller-manager with these, such as `garbage-collector-controller`. */
  readonly controllers?: readonly string[];
  readonly controllerManagerFlags?: readonly string[];
  /** Milliseconds that each program may take to be ready. Default two minutes. */
  readonly startTimeout?: number;
  /** Told of installations and slow starts. Default: a line on standard error. */
  readonly onProgress?: (message: string) => void;
  /** Gives up starting. It has no effect on a cluster that has started. */
  readonly signal?: AbortSignal;
}

export interface RealCluster extends TestCluster {
  /** The path of a kubectl that suits the server. */
  readonly kubectl: string;
  /** etcd's client URL, which is plain HTTP. */
  readonly etcdUrl: string;
}

const slowStart = 10_000;

/** Starts etcd and kube-apiserver on loopback, and installs them first if they are missing. */
export async function startCluster(options: ClusterOptions = {}): Promise<RealCluster> {
  const { controllers = [], startTimeout: timeout = 120_000 } = options;
  const { signal = new Scope().signal, onProgress: progress = printProgress } = options;
  signal.throwIfAborted();
  const host = { env: { ...process.env }, signal, progress };
  const programs = await findPrograms(host);
  const manager =
    controllers.length > 0 ? await findControllerManager(programs.apiServer, host) : undefined;

  const supervisor = await Supervisor.start(join(tmpdir(), `kubeloop-cluster-${randomUUID()}`));
  const site = { supervisor, env: host.env, signal, timeout };
  const stop = (): Promise<void> => supervisor.stop();
  const notice = setTimeout(() => progress('the control plane is still starting'), slowStart);
  try {
    const [etcd, credentials] = await Promise.all([
      startEtcd(programs.etcd, site),
      createCredentials(supervisor.folder),
    ]);
    const flags = options.apiServerFlags ?? [];
    const connection: Connection = {
      server: await startApiServer(programs.apiServer, site, { etcd, credentials, flags }),
      tls: { ca: credentials.authority.certificate },
      credentials: credentials.admin,
    };
    const kubeconfig = join(supervisor.folder, 'kubeconfig');
    await writeKubeconfig(kubeconfig, connection);
    if (manager) {
      const flags = options.controllerManagerFlags ?? [];
      await startControllerManager(manager, site, { credentials, kubeconfig, controllers, flags });
    }
    return { kubeconfig, connection, kubectl: programs.kubectl, etcdUrl: etcd.url, stop };
  } catch (error) {
    await stop();
    throw error;
  } finally {
    clearTimeout(notice);
  }
}

function printProgress(message: string): void {
  process.stderr.write(`kubeloop: ${message}\n`);
}
