import type { UseEntry } from '../../definition/entries.js';
import type { ClusterProvider, ProviderContext } from '../../definition/provider.js';
import { isDnsSubdomain } from '../../objects/names.js';
import { formatGroupKind, isResource, type Resource } from '../../objects/resource.js';
import type { KubernetesObject } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import { isWorkspacePath, workspaceConnection } from './addresses.js';
import { APIBinding, APIExportEndpointSlice, LogicalCluster, WorkspaceType } from './kinds.js';
import { membersOfShards, type ShardView } from './shards.js';

export interface KcpReference {
  /** The workspace that holds the object, such as `root:org`. Default: the hub. */
  readonly path?: string;
  readonly name: string;
}

export type KcpOptions =
  /** The workspaces that wait for this type's initializer. */
  | { readonly workspaceType: KcpReference }
  /** The workspaces that bind the APIExport of this APIExportEndpointSlice. */
  | { readonly endpointSlice: KcpReference }
  /** The workspaces behind one address that hold an object of `kind`, by default a LogicalCluster. */
  | { readonly url: string; readonly kind?: Resource };

interface Source extends ShardView {
  readonly name: string;
  readonly uses: readonly UseEntry[];
  /** One for each shard. */
  urls(ctx: ProviderContext): Promise<readonly string[]>;
}

/**
 * kcp's logical clusters, each under its name. A kind is watched once for each shard.
 *
 * @example
 * ```ts
 * import { kcp } from 'kubeloop/clusters';
 *
 * export const clusters = kcp({ workspaceType: { path: 'root:org', name: 'tenant' } });
 * ```
 */
export function kcp(options: KcpOptions): ClusterProvider {
  const source = sourceOf(options);
  return {
    name: `kcp ${source.name}`,
    uses: [...source.uses, { kind: source.marker, readOnly: true, wakeOn: 'labels' }],
    clusters: async (ctx) => membersOfShards(ctx, await source.urls(ctx), source),
  };
}

function sourceOf(options: KcpOptions): Source {
  if (['workspaceType', 'endpointSlice', 'url'].filter((it) => it in (options ?? {})).length !== 1)
    throw new KubeloopError('kcp: give exactly one of workspaceType, endpointSlice and url');
  if ('workspaceType' in options) {
    return {
      ...publishedBy(WorkspaceType, options.workspaceType, ({ status }) =>
        status?.virtualWorkspaces?.filter(({ url }) => url.includes('/initializingworkspaces/')),
      ),
      marker: LogicalCluster,
      kinds: [formatGroupKind(LogicalCluster)],
    };
  }
  if ('endpointSlice' in options) {
    return {
      ...publishedBy(APIExportEndpointSlice, options.endpointSlice, (it) => it.status?.endpoints),
      marker: APIBinding,
    };
  }
  const { url, kind = LogicalCluster } = options;
  if (!/^https?:/i.test(url) || !URL.canParse(url))
    throw new KubeloopError('kcp: url must be an http or https URL');
  if (!isResource(kind)) throw new KubeloopError('kcp: kind must come from defineResource');
  const { host, pathname } = new URL(url);
  return { name: host + pathname, uses: [], urls: async () => [url], marker: kind };
}

/** The shards that an object lists in its status. */
function publishedBy<T extends KubernetesObject>(
  kind: Resource<T>,
  reference: KcpReference,
  endpointsOf: (object: T) => readonly { readonly url: string }[] | undefined,
): Pick<Source, 'name' | 'uses' | 'urls'> {
  const { path, name } = reference ?? {};
  if (typeof name !== 'string' || !isDnsSubdomain(name) || (path && !isWorkspacePath(path))) {
    throw new KubeloopError(
      `kcp: ${JSON.stringify(reference)} cannot name a ${kind.kind}; write it as {path: "root:org", name: "tenant"}`,
    );
  }
  const label = `${kind.kind} ${path ? `${path}:` : ''}${name}`;
  return {
    name: label,
    uses: [{ kind, fields: { 'metadata.name': name }, readOnly: true }],
    async urls(ctx) {
      const home = path ? ctx.connect(workspaceConnection(ctx.connection, path)) : ctx;
      const object = await home.get(kind, name);
      // Throwing keeps the last list of members. An empty list would say that they have all left.
      if (!object) throw new KubeloopError(`${label} does not exist; create it, or check the path`);
      return endpointsOf(object)?.map(({ url }) => url) ?? [];
    },
  };
}
