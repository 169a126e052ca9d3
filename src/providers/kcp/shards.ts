import { logicalClusterOf } from '../../cache/wildcard.js';
import type { ClusterSpec, ProviderContext } from '../../definition/provider.js';
import { jsonEqual } from '../../objects/json.js';
import type { Resource } from '../../objects/resource.js';
import { clusterUrl, isWorkspacePath } from './addresses.js';

/** What each shard's endpoint serves. */
export interface ShardView {
  /** A logical cluster is a member while it holds an object of this kind. */
  readonly marker: Resource;
  /** The kinds that can be watched across clusters, as `Kind.group`. Default: all. */
  readonly kinds?: readonly string[];
}

/** The logical clusters behind the endpoints. One that cannot be read now keeps those that it had. */
export async function membersOfShards(
  ctx: ProviderContext,
  urls: readonly string[],
  view: ShardView,
): Promise<ClusterSpec[]> {
  const servers = new Set(urls.map((url) => clusterUrl(url, '*')));
  const shards = await Promise.all([...servers].map((server) => membersOf(ctx, server, view)));
  // Two shards may share one endpoint under different addresses.
  return [...new Map(shards.flat().map((spec) => [spec.name, spec])).values()];
}

async function membersOf(
  ctx: ProviderContext,
  server: string,
  { marker, kinds }: ShardView,
): Promise<ClusterSpec[]> {
  const connection = { ...ctx.connection, server };
  const previous = ctx.previous.filter(({ wildcard }) => wildcard?.connection.server === server);
  const markers = await ctx
    .connect(connection, { wait: false })
    .list(marker)
    // The runtime reports the failure, and lists again when the shard can be read.
    .catch(() => undefined);
  if (!markers) return previous;
  const known = new Map(previous.map((spec) => [spec.name, spec]));
  return markers.flatMap((object) => {
    const name = logicalClusterOf(object);
    const { labels } = object.metadata;
    const before = known.get(name);
    if (before && jsonEqual(before.labels, labels)) return before;
    if (!isWorkspacePath(name)) return [];
    return {
      name,
      labels,
      connection: { ...connection, server: clusterUrl(server, name) },
      wildcard: { connection, logicalCluster: name, kinds },
    };
  });
}
