import { abortable, AbortScope, type Signal } from '../support/abort.js';
import { KubeloopError } from '../support/errors.js';
import { createLogger, type Logger } from '../support/log.js';
import type { Channel } from './channel.js';
import type { Connection } from './connection.js';
import { Discovery } from './discovery.js';
import { Formats } from './formats.js';
import type { Requester } from './requester.js';
import { ResourceClient } from './resource-client.js';
import type { RequestSettings } from './settings.js';
import type { ClosableClient } from './types.js';

/** Where the server is. With none of these: `KUBECONFIG`, then the Pod's account, then `~/.kube/config`. */
export interface ConnectOptions extends RequestSettings {
  /** A path. */
  readonly kubeconfig?: string;
  /** Default: the kubeconfig's current context. */
  readonly context?: string;
  /** In place of a kubeconfig. */
  readonly connection?: Connection;
}

export interface ClientOptions extends ConnectOptions {
  /** Default `kubeloop`. */
  readonly fieldManager?: string;
  /** Gets the server's warnings. */
  readonly log?: Logger;
}

export async function resolveConnection(options: ConnectOptions): Promise<Connection> {
  if (options.connection) return options.connection;
  const { loadConnection } = await import('./kubeconfig/load.js');
  return loadConnection({ kubeconfig: options.kubeconfig, context: options.context });
}

/**
 * A client with no cache, for scripts. The kubeconfig is read at the first call.
 *
 * @example
 * ```ts
 * import { createClient } from 'kubeloop';
 * import { Pod } from 'kubeloop/api/core/v1';
 *
 * const client = createClient({ context: 'staging' });
 * const pods = await client.list(Pod, { namespace: 'shop', labels: { app: 'web' } });
 * console.log(pods.map((pod) => pod.metadata.name));
 * client.close();
 * ```
 */
export function createClient(options: ClientOptions = {}): ClosableClient {
  const { log = createLogger(), fieldManager = 'kubeloop', rateLimit, timeouts } = options;
  const formats = new Formats(log);
  const life = new AbortScope();
  let requester: Requester | undefined;
  let loading: Promise<Connection> | undefined;

  const connection = (): Promise<Connection> =>
    (loading ??= resolveConnection(options).catch((error: unknown) => {
      loading = undefined;
      throw error;
    }));
  const connected = async (signal: Signal | undefined): Promise<Requester> => {
    life.throwIfAborted();
    if (requester) return requester;
    // On demand, so that code which only defines an operator loads neither TLS nor HTTP/2.
    const parts = Promise.all([connection(), import('./requester.js')]);
    const [loaded, { Requester }] = await abortable(parts, signal);
    life.throwIfAborted();
    return (requester ??= new Requester(loaded, {
      log,
      userAgent: 'kubeloop',
      formats,
      rateLimit,
      timeouts,
    }));
  };
  const channel: Channel = {
    get label() {
      return requester?.label ?? 'the cluster';
    },
    formats,
    send: async (request) => (await connected(request.signal)).send(request),
    watch: async (request) => (await connected(request.signal)).watch(request),
  };
  const namespace = async (): Promise<string> => (await connection()).namespace ?? 'default';
  const client = new ResourceClient({
    channel,
    discovery: new Discovery(),
    namespace,
    fieldManager,
    log,
    lifetime: () => life,
  });
  return Object.assign(client, {
    close() {
      requester?.close();
      life.abort(new KubeloopError('the client is closed'));
    },
  });
}
