import { randomUUID } from 'node:crypto';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createClient } from '../client/client.js';
import type { Logger } from '../support/log.js';
import type { TestCluster } from '../testing/cluster.js';
import { ControlPlaneUnavailableError } from '../testing/control-plane/errors.js';
import { findPrograms } from '../testing/control-plane/programs.js';
import { startCluster, type RealClusterOptions } from '../testing/control-plane/start.js';
import { Supervisor } from '../testing/control-plane/supervisor.js';
import { installCrds } from '../testing/install-crds.js';

export interface LocalClusterOptions extends Omit<RealClusterOptions, 'operator'> {
  /** Does not try the real control plane. */
  readonly inMemory?: boolean;
  readonly signal: AbortSignal;
  /** Also told of what is unavailable, and of what is used in its place. */
  readonly onProgress: (message: string) => void;
  /** Gets an in-memory cluster's warnings about `crds`. Default: standard error. */
  readonly log?: Logger;
}

export interface LocalCluster extends TestCluster {
  readonly inMemory: boolean;
  /** Whether kube-controller-manager runs the `controllers` that were asked for. */
  readonly hasControllerManager: boolean;
  /** The path of a kubectl that came with the control plane. */
  readonly kubectl?: string;
  /** Starts kube-controller-manager late. The in-memory cluster has its own controllers. */
  readonly startControllers?: (controllers: readonly string[]) => Promise<void>;
}

/**
 * Starts a real control plane, or the in-memory server if none can be had. Its programs and its
 * folder are removed when this process ends, even if it is killed.
 */
export async function startLocalCluster(options: LocalClusterOptions): Promise<LocalCluster> {
  const { signal, onProgress, controllers = [] } = options;
  const doWithout = (substitute: string) => (error: unknown) => {
    if (!(error instanceof ControlPlaneUnavailableError)) throw error;
    onProgress(error.message);
    onProgress(substitute);
    return undefined;
  };
  const programs =
    !options.inMemory &&
    (await findPrograms({ env: process.env, signal, progress: onProgress }).catch(
      doWithout('using the in-memory cluster instead'),
    ));
  if (!programs) return startInMemory(options);
  const whole = await startCluster(options).catch(
    doWithout('going on without kube-controller-manager'),
  );
  return {
    ...(whole ?? (await startCluster({ ...options, controllers: [] }))),
    inMemory: false,
    hasControllerManager: whole !== undefined && controllers.length > 0,
  };
}

async function startInMemory(options: LocalClusterOptions): Promise<LocalCluster> {
  const { crds = [], signal, log } = options;
  const { startFakeClusterUnder } = await import('../testing/fake/start.js');
  // The supervisor makes the folder, so that it is removed even if this process is killed.
  const supervisor = await Supervisor.start(join(tmpdir(), `kubeloop-cluster-${randomUUID()}`));
  let cluster: TestCluster | undefined;
  const stop = async (): Promise<void> => {
    await cluster?.stop();
    await supervisor.stop();
  };
  try {
    cluster = await startFakeClusterUnder(supervisor.folder, { signal });
    const installer = createClient({ connection: cluster.connection, log });
    await installCrds(installer, crds, { signal }).finally(() => installer.close());
    return { ...cluster, inMemory: true, hasControllerManager: false, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
