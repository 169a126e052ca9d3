import type { IncomingMessage, ServerResponse } from 'node:http';
import { APIBinding, LogicalCluster } from '../../providers/kcp/kinds.js';
import { messageOf } from '../../support/errors.js';
import { pageNotFound, replyOfError, send } from '../fake/http/reply.js';
import { serve } from '../fake/http/router.js';
import type { Cluster } from '../fake/kinds/call.js';
import { StatusError } from '../fake/model/status.js';
import { exportLabel } from './controllers.js';
import { serveInitializing, waitingLabels } from './initializing.js';
import type { Shard } from './shard.js';
import type { KcpInterceptor, KcpRequest } from './types.js';
import { serveWildcard, type Exchange, type WildcardView } from './wildcard.js';
import type { KcpState } from './state.js';

const address =
  /^(?:\/services\/(?:initializingworkspaces\/(?<initializer>[^/?]+)|apiexport\/(?<apiExport>[^/?]+\/[^/?]+)))?\/clusters\/(?<cluster>[^/?]+)(?<rest>.*)$/s;

/** Takes each request of the front proxy and the shards to where it is served. */
export class Router {
  readonly interceptors = new Set<KcpInterceptor>();
  readonly watches = new Map<ServerResponse, KcpRequest>();
  readonly #state: KcpState;
  readonly #template: Cluster;
  /** What the front proxy is passing on, and to which shard. */
  readonly #proxied = new Map<ServerResponse, Shard>();

  /** The template has the kinds that every workspace serves. */
  constructor(state: KcpState, template: Cluster) {
    this.#state = state;
    this.#template = template;
  }

  /** With no shard, it is the front proxy that was asked. */
  handle(incoming: IncomingMessage, response: ServerResponse, shard?: Shard): void {
    this.#route(incoming, response, shard).catch((error: unknown) => {
      if (response.headersSent) response.destroy();
      else send(response, { code: 500, body: `${messageOf(error)}\n` });
    });
  }

  /** Ends what the front proxy has open to a shard. */
  disconnect(shard: Shard): void {
    for (const [response, target] of this.#proxied) if (target === shard) response.destroy();
  }

  async #route(incoming: IncomingMessage, response: ServerResponse, shard?: Shard): Promise<void> {
    const request = { method: incoming.method!, url: incoming.url!, shard: shard?.name };
    for (const interceptor of this.interceptors) {
      const refusal = await interceptor(request);
      if (refusal) return send(response, { code: refusal.code, body: `${refusal.text}\n` });
    }
    if (response.destroyed) return;
    if (/[?&]watch=(true|1)(&|$)/.test(request.url)) this.watches.set(response, request);
    response.once('close', () => {
      this.watches.delete(response);
      this.#proxied.delete(response);
    });
    const { initializer, apiExport, cluster, rest = '' } = address.exec(request.url)?.groups ?? {};
    const exchange = { incoming, response, url: rest };
    if (!cluster || (!shard && (initializer || apiExport))) return send(response, pageNotFound);
    if (!shard) return this.#proxy(exchange, cluster);
    if (cluster === '*') return serveWildcard(exchange, this.#view(shard, initializer, apiExport));
    const found = initializer || apiExport ? this.#state.named(cluster) : this.#state.find(cluster);
    const workspace = found?.shard === shard ? found : undefined;
    if (initializer) return serveInitializing(exchange, initializer, workspace, this.#state);
    if (!workspace) return deny(response, cluster);
    if (!apiExport) return workspace.server.handle(incoming, response, rest);
    return serve({ ...workspace.server.cluster, appliesInProxy: true }, incoming, response, rest);
  }

  #proxy({ incoming, response, url }: Exchange, path: string): void {
    const workspace = this.#state.find(path);
    if (!workspace) return deny(response, path);
    if (!workspace.shard.isUp) return send(response, { code: 502, body: 'Bad Gateway\n' });
    this.#proxied.set(response, workspace.shard);
    workspace.server.handle(incoming, response, url);
  }

  #view({ store }: Shard, initializer?: string, apiExport?: string): WildcardView {
    const cluster = { ...this.#template, store };
    if (initializer) {
      const filter = { kind: LogicalCluster, labels: waitingLabels(initializer) };
      return { cluster, only: LogicalCluster, filter };
    }
    if (!apiExport) return { cluster };
    return { cluster, filter: { kind: APIBinding, labels: [exportLabel(apiExport)] } };
  }
}

function deny(response: ServerResponse, path: string): void {
  const message = `access to the workspace "${path}" is not permitted`;
  send(response, replyOfError(new StatusError(403, 'Forbidden', message)));
}
