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
  const own = selected(object.spec?.placement, members);
  if (limit === 'nowhere') return new Set();
  const allowed = limit === 'anywhere' ? own : selected(limit.spec?.placement, own);
  return new Set(allowed.map(({ name }) => name));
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
