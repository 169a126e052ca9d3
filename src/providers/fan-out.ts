import type { ClusterContext, ClusterInfo } from '../definition/cluster-context.js';
import type { BaseContext } from '../definition/types.js';
import { meetsLabels, parseLabels, type LabelQuery } from '../objects/selectors.js';
import { KubeloopError, messageOf } from '../support/errors.js';

export type ClusterResult<T> =
  | { readonly cluster: ClusterInfo; readonly ok: true; readonly value: T }
  | { readonly cluster: ClusterInfo; readonly ok: false; readonly error: Error };

export interface FanOutOptions {
  /** Only the members with these labels. */
  readonly labels?: LabelQuery;
  /** Only the members that pass this test. */
  where?(this: void, cluster: ClusterInfo): boolean;
}

/**
 * Does the work in every member at once, and gives a result or an error for each, by name.
 * Nothing is pruned in a member where the work threw.
 *
 * @example
 * ```ts
 * import { defineController } from 'kubeloop';
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 * import { fanOut } from 'kubeloop/clusters';
 *
 * defineController({
 *   name: 'copier',
 *   for: { kind: ConfigMap, labels: { shared: 'true' } },
 *   uses: [{ kind: ConfigMap, clusters: 'members' }],
 *   async reconcile({ metadata: { namespace, name }, data }, ctx) {
 *     const results = await fanOut(ctx, (member) =>
 *       member.apply(ConfigMap, { metadata: { namespace, name }, data }),
 *     );
 *     for (const result of results) if (!result.ok) throw result.error;
 *   },
 * });
 * ```
 */
export async function fanOut<T>(
  ctx: Pick<BaseContext, 'cluster' | 'clusters' | 'signal'>,
  work: (member: ClusterContext, cluster: ClusterInfo) => T | Promise<T>,
  { labels, where = () => true }: FanOutOptions = {},
): Promise<ClusterResult<T>[]> {
  const wanted = parseLabels(labels);
  const chosen = (await ctx.clusters()).filter((it) => meetsLabels(wanted, it.labels) && where(it));
  const results = await Promise.all(
    chosen.map(async (cluster): Promise<ClusterResult<T>> => {
      const member = ctx.cluster(cluster.name);
      try {
        return { cluster, ok: true, value: await work(member, cluster) };
      } catch (thrown) {
        member.spare();
        const error = thrown instanceof Error ? thrown : new KubeloopError(messageOf(thrown));
        return { cluster, ok: false, error };
      }
    }),
  );
  // If the run itself was aborted, throw that instead of reporting every member as failed.
  ctx.signal.throwIfAborted();
  return results;
}
