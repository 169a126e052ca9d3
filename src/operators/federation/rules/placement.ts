import { KubeloopError, matchesLabels, type ClusterInfo, type LabelQuery } from '../../../index.js';
import type { FederatedObject, Placement } from '../api/federated.js';

export type Member = Pick<ClusterInfo, 'name' | 'labels'>;

/**
 * Where a namespace's objects may be placed: within its FederatedNamespace's placement, nowhere or
 * anywhere.
 */
export type NamespaceLimit = FederatedObject | 'nowhere' | 'anywhere';

/** The names of the clusters that an object belongs in. Throws if a selector is invalid. */
export function place(
  object: Pick<FederatedObject, 'spec'>,
  limit: NamespaceLimit,
  members: readonly Member[],
): Set<string> {
  const allowed = allowedBy(limit, selected(object.spec?.placement, members));
  return new Set(allowed.map(({ name }) => name));
}

/** The members that a namespace's objects may be placed in. */
export function allowedBy<M extends Member>(limit: NamespaceLimit, members: readonly M[]): M[] {
  if (typeof limit !== 'string') return selected(limit.spec?.placement, members);
  return limit === 'anywhere' ? [...members] : [];
}

export interface PlacementFault {
  readonly reason: string;
  readonly message: string;
  /** The names in the placement that no member has. */
  readonly unknown: readonly string[];
}

/** A placement that names a cluster that is no member, or gets no member. Only `clusters: []` asks for none. */
export function placementFaultOf(
  object: Pick<FederatedObject, 'spec'>,
  limit: NamespaceLimit,
  members: readonly Member[],
): PlacementFault | undefined {
  if (limit === 'nowhere') return undefined;
  const { placement } = object.spec ?? {};
  const known = new Set(members.map(({ name }) => name));
  const named = new Set(placement?.clusters?.map(({ name }) => name));
  const unknown = [...named].filter((name) => !known.has(name));
  if (unknown.length > 0) {
    const message = `The placement names ${unknown.map((it) => `"${it}"`).join(', ')}, which no KubeFedCluster is named; correct it, or join the cluster`;
    return { reason: 'ClusterNotFound', message, unknown };
  }
  if (placement?.clusters?.length === 0 || place(object, limit, members).size > 0) return undefined;
  const message = !(placement?.clusters ?? placement?.clusterSelector)
    ? 'The placement has neither clusters nor a clusterSelector; add one, or write clusters: [] to place it nowhere'
    : selected(placement, members).length === 0
      ? "The placement selects no member; check its clusterSelector against the KubeFedClusters' labels"
      : 'The placement selects no member that its FederatedNamespace is placed in; widen one of the two';
  return { reason: 'NoClustersSelected', message, unknown };
}

/**
 * The members that a placement selects. A list of names, even an empty one, takes precedence over
 * the selector.
 */
export function selected<M extends Member>(
  placement: Placement | undefined,
  members: readonly M[],
): M[] {
  const { clusters, clusterSelector } = placement ?? {};
  if (clusters) {
    const names = new Set(clusters.map(({ name }) => name));
    return members.filter(({ name }) => names.has(name));
  }
  if (!clusterSelector) return [];
  checkSelector(clusterSelector);
  return members.filter(({ labels }) => matchesLabels(clusterSelector, labels));
}

export function checkSelector(selector: LabelQuery): void {
  matchesLabels(selector, {});
  const expressions = typeof selector === 'string' ? undefined : selector.matchExpressions;
  // Gt and Lt exist only in the text form of a selector, and not in a LabelSelector.
  if (typeof expressions === 'object' && expressions?.some((it) => /^[GL]t$/.test(it.operator))) {
    throw new KubeloopError('a clusterSelector takes In, NotIn, Exists and DoesNotExist only');
  }
}
