import { Secret } from '../../../api/core/v1.js';
import type { ClusterProvider, ClusterSpec, ProviderContext } from '../../../providers/index.js';
import { messageOf } from '../../shared.js';
import { KubeFedCluster } from '../api/core.js';
import { clustersUse, readConnection } from '../reads.js';
import { isReady, notReadyReason } from '../rules/cluster.js';
import { hasNewAddress, identityOf, refuseDuplicate } from '../rules/identity.js';
import { isPulled } from '../rules/work.js';
import type { Installation } from './installation.js';

/** The members that the hub calls, so none that is pulled. One that is not ready is listed, and disabled. */
export function kubeFedClusters(installation: Installation): ClusterProvider {
  return {
    name: 'kubefedclusters',
    uses: [clustersUse(installation), installation.own(Secret)],
    async clusters(ctx) {
      const clusters = await ctx.list(KubeFedCluster, { namespace: installation.namespace });
      const byIdentity = new Map<string | undefined, KubeFedCluster[]>();
      for (const it of clusters)
        if (!byIdentity.get(identityOf(it))?.push(it)) byIdentity.set(identityOf(it), [it]);
      const pushed = clusters.filter((it) => !isPulled(it));
      return Promise.all(pushed.map((it) => specOf(it, byIdentity.get(identityOf(it))!, ctx)));
    },
  };
}

async function specOf(
  cluster: KubeFedCluster,
  namesakes: readonly KubeFedCluster[],
  ctx: ProviderContext,
): Promise<ClusterSpec> {
  const { name, uid, labels } = cluster.metadata;
  if (!isReady(cluster)) return { name, uid, labels, disabled: notReadyReason };
  const disabled = hasNewAddress(cluster)
    ? 'its new address has not been checked yet'
    : refuseDuplicate(cluster, namesakes)?.cause;
  if (disabled) return { name, uid, labels, disabled };
  try {
    return { name, uid, labels, connection: await readConnection(cluster, ctx) };
  } catch (error) {
    // A Secret may be missing for a moment as it is rotated. The health check decides when to give up.
    const { connection } = ctx.previous.find((it) => it.name === name && it.uid === uid) ?? {};
    return { name, uid, labels, ...(connection ? { connection } : { disabled: messageOf(error) }) };
  }
}
