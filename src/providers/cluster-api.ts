import { Secret } from '../api/core/v1.js';
import type { ClusterProvider, ClusterSpec, ProviderContext } from '../definition/provider.js';
import { jsonEqual, valueAt } from '../objects/json.js';
import { defineResource } from '../objects/resource.js';
import type { LabelQuery } from '../objects/selectors.js';
import { formatKey, type KubernetesObject } from '../objects/types.js';
import { KubeloopError, messageOf } from '../support/errors.js';
import { checkNamespace, defineProvider } from './define.js';
import {
  kubeconfigReader,
  type ConnectionOrDisabled,
  type SecretTrust,
} from './secret-kubeconfig.js';

export interface ClusterApiOptions extends SecretTrust, Pick<ClusterSpec, 'sizeLimit'> {
  /** Default: all, which needs the right to read every Secret. */
  readonly namespace?: string;
  /** Which Clusters count. Default: all. */
  readonly labels?: LabelQuery;
}

const group = 'cluster.x-k8s.io';

// For RBAC. The version that is read is the one that the hub prefers.
const Cluster = defineResource({
  group,
  version: 'v1beta2',
  kind: 'Cluster',
  plural: 'clusters',
  scope: 'Namespaced',
  external: true,
});

/**
 * A member for each Cluster of Cluster API, named `namespace/name`, with that Cluster's labels.
 *
 * @example
 * ```ts
 * import { clusterApi } from 'kubeloop/clusters';
 *
 * export const clusters = clusterApi({ namespace: 'fleet', labels: { env: 'production' } });
 * ```
 */
export function clusterApi(options: ClusterApiOptions = {}): ClusterProvider {
  const { namespace, labels, sizeLimit, ...trust } = options;
  if (namespace !== undefined) checkNamespace('clusterApi', namespace);
  const scope = { namespaces: namespace ? [namespace] : undefined, readOnly: true };
  const read = kubeconfigReader('value', trust);

  async function connectionOf(
    cluster: KubernetesObject,
    ctx: ProviderContext,
  ): Promise<ConnectionOrDisabled> {
    if (isProvisioning(cluster)) return { disabled: 'Cluster API has not provisioned it yet' };
    const { metadata } = cluster;
    const key = { namespace: metadata.namespace, name: `${metadata.name}-kubeconfig` };
    try {
      const secret = await ctx.get(Secret, key);
      if (secret) return await read(secret, ctx);
      return { disabled: `its Secret ${formatKey(key)} does not exist` };
    } catch (error) {
      const known = ctx.previous.find(({ uid }) => uid === metadata.uid)?.connection;
      return known ? { connection: known } : { disabled: messageOf(error) };
    }
  }

  return defineProvider({
    name: `Cluster API${namespace ? ` in ${namespace}` : ''}`,
    uses: [
      { kind: Cluster, ...scope, labels, wakeOn: affectsMember },
      { kind: Secret, ...scope, labels: `${group}/cluster-name` },
    ],
    async clusters(ctx) {
      const served = await ctx.kind({ group, kind: Cluster.kind });
      if (!served)
        throw new KubeloopError(`the hub has no kind Cluster.${group}; install Cluster API there`);
      const clusters = await ctx.list(served, { namespace, labels });
      return Promise.all(
        clusters.map(async (cluster) => {
          const { uid, labels } = cluster.metadata;
          const name = formatKey(cluster.metadata);
          return { name, uid, labels, sizeLimit, ...(await connectionOf(cluster, ctx)) };
        }),
      );
    },
  });
}

function isProvisioning(cluster: KubernetesObject): boolean {
  const phase = valueAt(cluster, ['status', 'phase']) ?? 'Pending';
  return phase === 'Pending' || phase === 'Provisioning';
}

function affectsMember(before: KubernetesObject, after: KubernetesObject): boolean {
  return (
    isProvisioning(before) !== isProvisioning(after) ||
    !jsonEqual(before.metadata.labels, after.metadata.labels)
  );
}
