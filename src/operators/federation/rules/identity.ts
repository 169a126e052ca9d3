// A member is known by the UID of a Namespace that lasts as long as it does. The health check stores
// that in an annotation of the KubeFedCluster, with the address at which it was read.

import type { KubeFedCluster } from '../api/core.js';
import { kubeloopAnnotations } from '../api/names.js';
import { isReady } from './cluster.js';
import { byText } from './json.js';

/** Why a KubeFedCluster may not be used, however healthy its cluster is. */
export interface Refusal {
  readonly reason: 'DuplicateCluster' | 'ClusterReplaced';
  readonly cause: string;
}

/** The Namespace whose UID identifies a member. In Namespaced scope, the host can read no other. */
export function identityNamespace(system: string, isLimited: boolean): string {
  return isLimited ? system : 'kube-system';
}

export function identityOf({ metadata }: KubeFedCluster): string | undefined {
  return metadata.annotations?.[kubeloopAnnotations.clusterId];
}

/** Whether the address was edited, and it is not yet known to lead to the same cluster. */
export function hasNewAddress({ metadata, spec }: KubeFedCluster): boolean {
  const checked = metadata.annotations?.[kubeloopAnnotations.clusterIdSource];
  return checked !== undefined && checked !== spec.apiEndpoint;
}

/** Refuses an address that now leads to another cluster, since the host's records are of the old one. */
export function refuseReplaced(
  cluster: KubeFedCluster,
  found: string | undefined,
): Refusal | undefined {
  const known = identityOf(cluster);
  if (!known || !found || known === found) return undefined;
  const { name } = cluster.metadata;
  const cause = `the address of "${name}" leads to another cluster than the one that was joined; correct it, or unjoin "${name}" with --force and join the new cluster`;
  return { reason: 'ClusterReplaced', cause };
}

/** Refuses all names of one cluster but one: the name in use, or else the oldest. */
export function refuseDuplicate(
  cluster: KubeFedCluster,
  all: readonly KubeFedCluster[],
): Refusal | undefined {
  const [{ name }, identity] = [cluster.metadata, identityOf(cluster)];
  if (!identity) return undefined;
  const others = all.filter((it) => it.metadata.name !== name && identityOf(it) === identity);
  const [first = cluster] = [cluster, ...others].sort(
    (a, b) =>
      rankOf(a) - rankOf(b) ||
      byText(a.metadata.creationTimestamp, b.metadata.creationTimestamp) ||
      byText(a.metadata.name, b.metadata.name),
  );
  if (first === cluster) return undefined;
  const cause = `"${name}" is the cluster that is already a member as "${first.metadata.name}"; unjoin one of the two`;
  return { reason: 'DuplicateCluster', cause };
}

function rankOf(cluster: KubeFedCluster): number {
  if (isReady(cluster)) return 0;
  const reason = cluster.status?.conditions?.[0]?.reason;
  return reason && reason !== 'DuplicateCluster' && reason !== 'ClusterReplaced' ? 1 : 2;
}
