import { Secret } from '../../../api/core/v1.js';
import type { ClusterProvider, ClusterSpec, ProviderContext } from '../../../providers/index.js';
import { messageOf } from '../../shared.js';
import { KubeFedCluster } from '../api/core.js';
import { readConnection } from '../reads.js';
import { isReady } from '../rules/cluster.js';
import type { Installation } from './installation.js';

/** Every KubeFedCluster is a member. One that is not ready is listed, and disabled. */
export function kubeFedClusters(installation: Installation): ClusterProvider {
  return {
    name: 'kubefedclusters',
    uses: [clustersUse(installation), installation.own(Secret)],
    async clusters(ctx) {
      const clusters = await ctx.list(KubeFedCluster, { namespace: installation.namespace });
      return Promise.all(clusters.map((cluster) => specOf(cluster, ctx)));
    },
  };
}

/** The `uses` entry for KubeFedClusters. A probe that does not change readiness wakes nothing. */
export function clustersUse(installation: Installation) {
  const relevantFields = (cluster: KubeFedCluster): string =>
    JSON.stringify([cluster.spec, cluster.metadata.labels, isReady(cluster)]);
  return {
    ...installation.own(KubeFedCluster),
    readOnly: true,
    wakeOn: (before: KubeFedCluster, after: KubeFedCluster) =>
      relevantFields(before) !== relevantFields(after),
  };
}

async function specOf(cluster: KubeFedCluster, ctx: ProviderContext): Promise<ClusterSpec> {
  const { name, uid, labels } = cluster.metadata;
  if (!isReady(cluster)) return { name, uid, labels, disabled: 'its KubeFedCluster is not Ready' };
  try {
    return { name, uid, labels, connection: await readConnection(cluster, ctx) };
  } catch (error) {
    // A Secret may be missing for a moment as it is rotated. The health check decides when to give up.
    const { connection } = ctx.previous.find((it) => it.name === name && it.uid === uid) ?? {};
    return { name, uid, labels, ...(connection ? { connection } : { disabled: messageOf(error) }) };
  }
}
