import { randomUUID } from 'node:crypto';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createClient } from '../../client/client.js';
import type { CredentialSettings } from '../../client/connection.js';
import type { ClosableClient } from '../../client/types.js';
import { resourcesOf } from '../../deploy/crds.js';
import { AbortScope } from '../../support/abort.js';
import type { ClusterAccess, TestCluster, TestClusterOptions } from '../cluster.js';
import { backdate, installCrds, loadCrds } from '../install-crds.js';
import { writeKubeconfig } from '../kubeconfig.js';
import { wireWebhooks } from '../webhooks.js';
import { createCredentials } from './credentials.js';
import { startEtcd } from './etcd.js';
import { findControllerManager, findPrograms } from './programs.js';
import { minorVersionOf, startApiServer, startControllerManager } from './servers.js';
import { Supervisor } from './supervisor.js';
import {
  createServiceAccount,
  createUser,
  type ServiceAccountOptions,
  type UserOptions,
} from './users.js';

export interface RealClusterOptions extends TestClusterOptions {
  /** Such as `--watch-cache=false`. Feature gates and admission plugins add to the defaults. */
  readonly apiServerFlags?: readonly string[];
  /** Runs kube-controller-manager with these, such as `garbage-collector-controller`. */
  readonly controllers?: readonly string[];
  readonly controllerManagerFlags?: readonly string[];
  /** Milliseconds that each program may take to be ready. Default two minutes. */
  readonly startTimeout?: number;
  /** Told of installations and slow starts. Default: a line on standard error. */
  readonly onProgress?: (message: string) => void;
}

export interface RealCluster extends TestCluster {
  /** The path of a kubectl that suits the server. */
  readonly kubectl: string;
  /** @internal Posts to etcd's JSON gateway, at a path such as `/v3/kv/put`. Throws if refused. */
  postToEtcd(this: void, path: string, body: object): Promise<unknown>;
  /** Access as a user with a client certificate. Its rules are in force when this resolves. */
  addUser(options: UserOptions): Promise<ClusterAccess>;
  /** The same with the token of a ServiceAccount, which may exist already. */
  addServiceAccount(options: ServiceAccountOptions): Promise<ClusterAccess>;
  /** @internal In place of the option `controllers`, for CRDs that come after the start. */
  startControllers(this: void, controllers: readonly string[]): Promise<void>;
}

const slowStartMs = 10_000;

/**
 * Starts etcd and kube-apiserver on loopback, and installs them first if they are missing.
 *
 * @example
 * ```ts
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 * import { startCluster } from 'kubeloop/testing';
 *
 * const cluster = await startCluster({ controllers: ['garbage-collector-controller'] });
 * try {
 *   await cluster.client.create(ConfigMap, { metadata: { name: 'settings' } });
 * } finally {
 *   await cluster.stop();
 * }
 * ```
 */
export async function startCluster(options: RealClusterOptions = {}): Promise<RealCluster> {
  const { operator, controllers = [], startTimeout: timeout = 120_000 } = options;
  const { signal = new AbortScope().signal, onProgress: progress = printProgress } = options;
  signal.throwIfAborted();
  const crds = await loadCrds([
    ...(options.crds ?? []),
    ...(operator ? resourcesOf(operator) : []),
  ]);
  const host = { env: { ...process.env }, signal, progress };
  const programs = await findPrograms(host);
  const findManager = (): Promise<string> => findControllerManager(programs.apiServer, host);
  // A missing kube-controller-manager is reported before anything is started.
  if (controllers.length > 0) await findManager();

  const supervisor = await Supervisor.start(join(tmpdir(), `kubeloop-cluster-${randomUUID()}`));
  const context = { supervisor, env: host.env, signal, timeout };
  const clients: ClosableClient[] = [];
  const stop = (): Promise<void> => {
    for (const client of clients.splice(0)) client.close();
    return supervisor.stop();
  };
  const notice = setTimeout(() => progress('the control plane is still starting'), slowStartMs);
  try {
    const [etcd, credentials, minor] = await Promise.all([
      startEtcd(programs.etcd, context),
      createCredentials(supervisor.folder),
      minorVersionOf(programs.apiServer, context),
    ]);
    const flags = options.apiServerFlags ?? [];
    const server = await startApiServer(programs.apiServer, context, {
      etcd,
      credentials,
      minor,
      flags,
    });
    const tls = { ca: credentials.authority.certificate };
    const access = async (user: CredentialSettings, namespace?: string): Promise<ClusterAccess> => {
      const connection = { server, tls, credentials: user, ...(namespace && { namespace }) };
      const kubeconfig = join(supervisor.folder, `kubeconfig-${randomUUID().slice(0, 8)}`);
      await writeKubeconfig(kubeconfig, connection);
      const client = createClient({ connection });
      clients.push(client);
      return { kubeconfig, connection, client };
    };
    const admin = await access(credentials.admin);
    const { client, kubeconfig } = admin;
    const startControllers = async (controllers: readonly string[]): Promise<void> => {
      const flags = options.controllerManagerFlags ?? [];
      const settings = { credentials, kubeconfig, minor, controllers, flags };
      await startControllerManager(await findManager(), context, settings);
    };
    // Before the garbage collector starts, as it looks for new kinds only twice a minute.
    for (const crd of await installCrds(client, crds, { signal }))
      await backdate(client, crd, { signal });
    if (controllers.length > 0) await startControllers(controllers);
    return {
      ...admin,
      kubectl: programs.kubectl,
      postToEtcd: etcd.post,
      webhooks: operator && (await wireWebhooks(admin, operator, { signal })),
      addUser: async (user) =>
        access(await createUser(client, credentials.authority, user), user.namespace),
      addServiceAccount: async (account) =>
        access(await createServiceAccount(client, account), account.namespace),
      startControllers,
      stop,
    };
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
