import type { IncomingMessage, ServerResponse } from 'node:http';
import { apiVersionOf, formatPlural, type Resource } from '../../objects/resource.js';
import { discoverGroups, discoverVersion } from '../fake/http/discovery.js';
import { replyOfError, send, type Reply } from '../fake/http/reply.js';
import { receive, type Request } from '../fake/http/request.js';
import { serveResource } from '../fake/http/resources.js';
import type { Cluster } from '../fake/kinds/call.js';
import { methodNotAllowed, noSuchResource, unsupported } from '../fake/model/status.js';
import { toWorkspaceObject } from './shard.js';

/** What `/clusters/*` shows at one address. */
export interface WildcardView {
  /** The shard's store, with the kinds of every workspace. */
  readonly cluster: Cluster;
  /** The one kind that is served. Default: all. */
  readonly only?: Resource;
  /** The objects of `kind` are shown only if they have these labels. */
  readonly filter?: { readonly kind: Resource; readonly labels: readonly [string, string][] };
}

export interface Exchange {
  readonly incoming: IncomingMessage;
  readonly response: ServerResponse;
  /** The path and query after `/clusters/<name>`. */
  readonly url: string;
}

/**
 * Sends the reply that `work` returns, or the error that it throws. If it returns nothing, it has
 * written the response itself.
 */
export async function answer(
  { incoming, response, url }: Exchange,
  work: (request: Request) => Promise<Reply | undefined>,
): Promise<void> {
  const reply = await receive(incoming, url).then(work).catch(replyOfError);
  if (reply && !response.headersSent) send(response, reply);
}

/** Lists and watches across one shard's logical clusters. */
export function serveWildcard(exchange: Exchange, view: WildcardView): Promise<void> {
  const { cluster, only, filter } = view;
  return answer(exchange, async (request) => {
    if (request.method !== 'GET') throw methodNotAllowed();
    const [root, ...steps] = request.path;
    const [group = '', version, plural, ...more] = root === 'api' ? ['', ...steps] : steps;
    if (root !== 'api' && root !== 'apis') throw noSuchResource();
    if (!version) return groupsOf(view, root);
    const apiVersion = apiVersionOf({ group, version });
    if (!plural) return resourcesOf(view, apiVersion);
    const kind = cluster.catalog.byPlural(apiVersion, plural);
    if (!kind || more.length > 0 || (only && kind.collection !== formatPlural(only)))
      throw noSuchResource();
    const { query } = request;
    if (query.get('fieldSelector')?.includes('metadata.namespace'))
      throw unsupported('selecting by namespace across logical clusters');
    // Real kcp takes a name for the key of one object in storage, and finds nothing under it.
    if (/(^|,)metadata\.name=/.test(query.get('fieldSelector') ?? ''))
      query.set('fieldSelector', 'metadata.name=');
    if (filter && kind.collection === formatPlural(filter.kind)) {
      const terms = [query.get('labelSelector'), ...filter.labels.map((it) => it.join('='))];
      query.set('labelSelector', terms.filter(Boolean).join(','));
    }
    const spanning = {
      ...kind,
      namespaced: true,
      rules: { ...kind.rules, show: toWorkspaceObject },
    };
    const target = { namespace: '', name: '', subresource: '', manager: '', warnings: [] };
    return serveResource({ cluster, kind: spanning, ...target }, request, exchange.response);
  });
}

function groupsOf({ cluster: { catalog }, only }: WildcardView, root: string): Reply {
  if (root === 'api') return { body: { kind: 'APIVersions', versions: ['v1'] } };
  return discoverGroups(only ? catalog.versionsOf(formatPlural(only)) : catalog.all());
}

function resourcesOf({ cluster, only }: WildcardView, groupVersion: string): Reply {
  if (only && groupVersion === 'v1')
    return { body: { kind: 'APIResourceList', groupVersion, resources: [] } };
  const hidden = only && groupVersion !== only.apiVersion;
  const reply = hidden ? undefined : discoverVersion(cluster.catalog, groupVersion);
  if (!reply) throw noSuchResource();
  return reply;
}
