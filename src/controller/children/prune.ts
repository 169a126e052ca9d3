/*
 * Pruning: with `prune: true`, a run that returns deletes the children that it no longer applies.
 *
 * An object is deleted only if all of this holds:
 *   - Its mark was written for this very object by this very parent (`child-mark.ts`).
 *   - It is linked to the parent. Kept and orphaned children are not.
 *   - It has this controller's applied annotation. Children from `ctx.create` are never pruned.
 *   - This run neither applied it nor spared it with `ctx.keep`.
 *   - The run had a full view of its cluster: no call there failed, and it was not reported as unready.
 *   - It still has the UID that was seen. The deletion carries that as a precondition.
 *
 * Children are found in the caches, by an index: first in the writable kinds of `uses` in the parent's
 * own cluster, and then at each recorded location (`child-record.ts`). A kind that has left `uses` has
 * no cache, and is listed. A location with no child left is removed from the record.
 *
 * The children of `ctx.applyAll` go in stages (`stages.ts`). While one is terminating, those of later
 * stages stay and the run ends as waiting.
 *
 * The same search finds former children that no apply has taken back. They are reported, never deleted.
 *
 * What can go wrong: a run that throws prunes nothing. A cluster that fails during pruning is skipped,
 * and the key is retried. A cluster that has left the fleet is skipped, and stays on record. So does a
 * kind that the operator may no longer list or delete, and an Event names its children. So does a
 * namespace that `--watch-namespace` leaves out.
 */
import { isNotInstalled, lacksRights } from '../../client/errors.js';
import type { Cluster } from '../../cluster/cluster.js';
import { HUB } from '../../definition/entries.js';
import { coversCluster, isStatic } from '../../definition/kind-entry.js';
import { isTerminating } from '../../objects/lifecycle.js';
import type { Resource } from '../../objects/resource.js';
import { formatKey, type KubernetesObject } from '../../objects/types.js';
import type { WatchSource } from '../../tracking/declared-kinds.js';
import { kindAt, locationId, type ChildLocation } from './child-location.js';
import { markOf } from './child-mark.js';
import { isDone, markDone, warnOnce, type PruneContext } from './context.js';
import type { OwnerLink } from './ownership.js';
import {
  deleteChildren,
  inRemovalOrder,
  isProvenChild,
  listChildren,
  reachesUnwatched,
  reportUnreachable,
  unwatchedRecheckMs,
  writableScopesOf,
} from './live-children.js';

const maxNamed = 10;

/** For a controller that does not prune, this only reports former children. */
export async function prune(context: PruneContext): Promise<void> {
  const { home, record } = context.childSet;
  await inCluster(context, home, (cluster) =>
    pruneSources(context, cluster, declaredSourcesOf(context), 'reference'),
  );
  await inRemovalOrder(context, record.locations, async (location) => {
    const left = await pruneLocation(context, location);
    const isGoing = (child: KubernetesObject): boolean =>
      isUnwanted(context, location.cluster ?? home, kindAt(location), child);
    return location.ordered && context.childSet.prunes ? left.filter(isGoing) : [];
  });
}

/** For a restored parent that is deleted before it has taken its children back. They stay, and are named. */
export async function reportFormerChildren(context: PruneContext): Promise<void> {
  const { childSet, declaredKinds, byParent } = context;
  const term = { indexer: byParent, values: [childSet.identity.reference] };
  const report = (name: string, sources: readonly WatchSource[]): Promise<void> =>
    inCluster(context, name, async (cluster) => {
      for (const source of sources) {
        const found = await context.trackedClient(name).indexed(cluster, source, term);
        reportFormer(context, cluster, source.spec.kind, found);
      }
    });
  const atLocations = childSet.record.locations.map((location) =>
    report(
      location.cluster ?? childSet.home,
      writableScopesOf(context, location).map((it) =>
        declaredKinds.sourceOf(it.entry, it.kind, it.namespace),
      ),
    ),
  );
  // A report that cannot be made must not hold up the deletion.
  await Promise.allSettled([report(childSet.home, declaredSourcesOf(context)), ...atLocations]);
}

function declaredSourcesOf({ childSet, declaredKinds }: PruneContext): WatchSource[] {
  return declaredKinds.entries
    .filter(isStatic)
    .filter((entry) => !entry.readOnly && coversCluster(entry, childSet.home === HUB))
    .flatMap((entry) => declaredKinds.sourcesOf(entry));
}

/** Resolves to the children that are left there. */
async function pruneLocation(
  context: PruneContext,
  location: ChildLocation,
): Promise<KubernetesObject[]> {
  const { childSet, declaredKinds } = context;
  const name = location.cluster ?? childSet.home;
  const scopes = writableScopesOf(context, location);
  const isUsed = childSet.hasUsed(location);
  const wasSearched = !location.labelled && scopes.every(({ entry }) => isStatic(entry));
  if (context.hasLeft(name) || (isUsed && wasSearched)) return [];
  const isHidden = reachesUnwatched(context, location);
  let remaining: KubernetesObject[] = [];
  await inCluster(context, name, async (cluster) => {
    if (scopes.length === 0) {
      if (childSet.prunes && !isHidden)
        remaining = await pruneUndeclared(context, cluster, location);
      return;
    }
    const sources = scopes.map((it) => declaredKinds.sourceOf(it.entry, it.kind, it.namespace));
    const { isEmpty, left: cached } = await pruneSources(
      context,
      cluster,
      sources,
      location.labelled ? 'labels' : 'reference',
    );
    remaining = cached;
    if (!isEmpty || isUsed || isHidden || !childSet.prunes) return;
    const left = location.labelled && (await listChildren(context, cluster, location));
    if (!left?.children.length) childSet.record.remove(location);
  });
  return remaining;
}

/** Does the work in a cluster, unless the run's view of it was incomplete. */
async function inCluster(
  context: PruneContext,
  name: string,
  work: (cluster: Cluster) => Promise<unknown>,
): Promise<void> {
  if (!context.hasFullView(name)) return;
  const tracked = context.trackedClient(name);
  try {
    await tracked.call(work);
  } catch (error) {
    // An error that counts against the cluster has the key retried, and must not stop pruning elsewhere.
    if (!tracked.options.callScope.failedClusters.has(name)) throw error;
  }
}

/**
 * Prunes the children with this link that these watches show, and resolves to those that are
 * left, and to whether it is certain that none is.
 * The link matters since one server can be both the hub and a member, and each cache then shows both sorts.
 */
async function pruneSources(
  context: PruneContext,
  cluster: Cluster,
  sources: readonly WatchSource[],
  link: OwnerLink,
): Promise<{ left: KubernetesObject[]; isEmpty: boolean }> {
  const { childSet, byParent } = context;
  const { identity } = childSet;
  const tracked = context.trackedClient(cluster.name);
  const term = { indexer: byParent, values: [identity.uid, identity.reference] };
  let isEmpty = true;
  let allLeft: KubernetesObject[] = [];
  // One after the other, since two can find the same child.
  for (const source of sources) {
    const { kind } = source.spec;
    if (childSet.isSpared(cluster.name, kind)) {
      isEmpty = false;
      // Reading them is what makes their health count.
      if (context.followsHealth) await tracked.indexed(cluster, source, term);
      continue;
    }
    try {
      const found = await tracked.indexed(cluster, source, term);
      reportFormer(context, cluster, kind, found);
      const children = await childrenAmong(context, cluster, kind, found, link);
      const deleted = childSet.prunes ? await deleteStale(context, cluster, kind, children) : 0;
      const left =
        deleted > 0
          ? await childrenAmong(
              context,
              cluster,
              kind,
              await tracked.indexed(cluster, source, term),
              link,
            )
          : children;
      isEmpty &&= left.length === 0;
      allLeft = allLeft.concat(left);
    } catch (error) {
      if (!isNotInstalled(error)) throw error;
      isEmpty = false;
    }
  }
  return { left: allLeft, isEmpty };
}

/** The cached objects that are the parent's children, with this link. */
async function childrenAmong(
  context: PruneContext,
  cluster: Cluster,
  kind: Resource,
  found: readonly KubernetesObject[],
  link: OwnerLink,
): Promise<KubernetesObject[]> {
  const { childSet } = context;
  const children: KubernetesObject[] = [];
  for (const object of found) {
    if (childSet.linkOf(object) !== link) continue;
    const { uid } = object.metadata;
    const relation = childSet.appliedUids.has(uid)
      ? 'child'
      : childSet.relationOf(object, cluster, kind);
    if (relation === 'child') children.push(object);
    if (relation !== 'unmarked' || isDone(context, `no child ${uid}`)) continue;
    // Only its `managedFields` can tell it from a copy. That matters only if it would be deleted.
    const live =
      isStale(context, cluster, kind, object) &&
      (await context.trackedClient(cluster.name).client.get(kind, object));
    if (
      live === false ||
      (live?.metadata.uid === uid && isProvenChild(context, cluster, kind, live))
    )
      children.push(object);
    else markDone(context, `no child ${uid}`);
  }
  return children;
}

function isStale(
  context: PruneContext,
  cluster: Cluster,
  kind: Resource,
  child: KubernetesObject,
): boolean {
  return !isTerminating(child) && isUnwanted(context, cluster.name, kind, child);
}

function isUnwanted(
  { childSet }: PruneContext,
  cluster: string,
  kind: Resource,
  child: KubernetesObject,
): boolean {
  const { annotations = {} } = child.metadata;
  return (
    !childSet.isSpared(cluster, kind, child) &&
    childSet.ownership.all.some(({ applied }) => applied in annotations)
  );
}

/** Resolves to how many it deleted. */
async function deleteStale(
  context: PruneContext,
  cluster: Cluster,
  kind: Resource,
  children: readonly KubernetesObject[],
): Promise<number> {
  const stale = children.filter((it) => isStale(context, cluster, kind, it));
  if (stale.length === 0) return 0;
  await deleteChildren(context.trackedClient(cluster.name), kind, stale);
  const { childSet } = context;
  for (const { metadata } of stale) childSet.record.removeName(kind, metadata);
  return stale.length;
}

/**
 * Prunes a kind that `uses` no longer has, and resolves to the children that later stages must wait for.
 * No run can apply it, so with none of those one look is enough for as long as the parent is remembered.
 */
async function pruneUndeclared(
  context: PruneContext,
  cluster: Cluster,
  location: ChildLocation,
): Promise<KubernetesObject[]> {
  const { childSet } = context;
  const topic = `pruned ${locationId(location)}`;
  if (isDone(context, topic) || childSet.isSpared(cluster.name, kindAt(location))) return [];
  try {
    const { kind, children } = await listChildren(context, cluster, location);
    const deleted = await deleteStale(context, cluster, kind, children);
    const left = location.ordered ? (await listChildren(context, cluster, location)).children : [];
    if (left.some((it) => isUnwanted(context, cluster.name, kind, it))) {
      context.trackedClient(cluster.name).options.callScope.requeueAfter(unwatchedRecheckMs);
      return left;
    }
    if (deleted === children.length) childSet.record.remove(location);
    if (children.some((it) => childSet.isSpared(cluster.name, kind, it))) return [];
    if (deleted < children.length) markDone(context, topic);
  } catch (error) {
    if (!lacksRights(error)) throw error;
    markDone(context, topic);
    reportUnreachable(context, cluster, location);
  }
  return [];
}

function reportFormer(
  context: PruneContext,
  cluster: Cluster,
  kind: Resource,
  found: readonly KubernetesObject[],
): void {
  const { childSet } = context;
  const names = found
    .filter((it) => !childSet.isSpared(cluster.name, kind, it) && !isTerminating(it))
    .filter(
      (it) =>
        childSet.relationOf(it, cluster, kind) === 'former' &&
        !markOf(it.metadata, childSet.ownership)!.onDelete,
    )
    .map(({ metadata }) => formatKey(metadata));
  if (names.length === 0) return;
  const listed = `${names.slice(0, maxNamed).join(', ')}${names.length > maxNamed ? ` and ${names.length - maxNamed} more` : ''}`;
  const message = `${kind.kind} ${listed} in ${cluster.channel.label} belonged to an earlier ${childSet.parent.label}, and this one has not applied it, so it is neither managed nor deleted; delete it by hand if it is not wanted`;
  warnOnce(context, 'FormerChildren', message);
}
