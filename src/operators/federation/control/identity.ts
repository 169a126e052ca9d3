import type { BaseContext } from '../../../index.js';
import { KubeFedCluster } from '../api/core.js';
import { kubeloopAnnotations } from '../api/names.js';
import type { Probe } from '../rules/health.js';
import { hasNewAddress, identityOf, refuseDuplicate, refuseReplaced } from '../rules/identity.js';

/**
 * Stores the identity that a probe found, and turns the probe into a refusal if the cluster is a
 * member under another name, or is not the one that was joined.
 */
export async function checkIdentity(
  given: KubeFedCluster,
  probe: Probe,
  ctx: BaseContext,
): Promise<Probe> {
  let cluster = given;
  const { namespace, resourceVersion } = cluster.metadata;
  if (probe.result === 'ready') {
    const { identity } = probe;
    const replaced = refuseReplaced(cluster, identity);
    if (replaced) return { result: 'refused', ...replaced };
    if (hasNewAddress(cluster) || (identity && !identityOf(cluster))) {
      const annotations = {
        [kubeloopAnnotations.clusterId]: identity,
        [kubeloopAnnotations.clusterIdSource]: cluster.spec.apiEndpoint,
      };
      const metadata = { resourceVersion, annotations };
      cluster = await ctx.patch(KubeFedCluster, cluster, { metadata });
    }
  }
  const identity = identityOf(cluster);
  const namesakes = identity
    ? await ctx.list(KubeFedCluster, { namespace, index: { identity } })
    : [];
  const duplicate = refuseDuplicate(cluster, namesakes);
  return duplicate ? { result: 'refused', ...duplicate } : probe;
}

/** The `indexes` that {@link checkIdentity} needs. */
export const identityIndex = {
  identity: (cluster: KubeFedCluster): string[] => [identityOf(cluster) ?? []].flat(),
};
