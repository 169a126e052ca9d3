/*
 * Pruning: with `prune: true`, a run that returns deletes the children that it no longer applies.
 *
 * An object is deleted only if all of this holds:
 *   - It is this parent's child, by its controller reference or by our owner labels.
 *   - It has this controller's applied annotation. Children from `ctx.create` are never pruned.
 *   - This run neither applied it nor spared it with `ctx.keep`.
 *   - The run had a full view of its cluster: no call there failed, and it was not reported as unready.
 *   - It still has the UID that was seen. The deletion carries that as a precondition.
 *
 * Children are found in the caches, by an index on the parent's UID: first in the writable kinds of
 * `uses` in the parent's own cluster, and then at each location that is recorded on the parent
 * (`child-location.ts`). A location with no child left is removed from that record.
 *
 * What can go wrong: a run that throws prunes nothing. A cluster that fails during pruning is skipped,
 * and the key is retried. A cluster that has left the fleet is skipped, and stays on record.
 */
import { isNotInstalled } from '../../client/errors.js';
import type { Cluster } from '../../cluster/cluster.js';
import { HUB } from '../../definition/entries.js';
import { coversCluster, isStatic } from '../../definition/kind-entry.js';
import { isTerminating } from '../../objects/lifecycle.js';
import type { KubernetesObject } from '../../objects/types.js';
import type { WatchSource } from '../../tracking/declared-kinds.js';
import {
  locationId,
  locationsOf,
  patchForLocations,
  type ChildLocation,
} from './child-location.js';
import { appliedAnnotation, isLabelledChildOf } from './ownership.js';
import {
  allSettled,
  deleteChildren,
  labelledChildren,
  writableScopesOf,
  type PruneContext,
} from './prune-context.js';

/** Deletes the children that this controller once applied and this run did not. */
export async function prune(context: PruneContext): Promise<void> {
  const { childSet, declaredKinds } = context;
  const { parent, ownership, home } = childSet;
  const declared = declaredKinds.entries
    .filter(isStatic)
    .filter((entry) => !entry.readOnly && coversCluster(entry, home === HUB))
    .flatMap((entry) => declaredKinds.sourcesOf(entry));
  await inCluster(context, home, (cluster) => pruneSources(context, cluster, declared, false));

  const emptied = new Set<string>();
  const pruneLocation = async (location: ChildLocation): Promise<void> => {
    const name = location.cluster ?? home;
    const sources = writableScopesOf(context, location).map((it) =>
      declaredKinds.sourceOf(it.entry, it.kind, it.namespace),
    );
    if (context.hasLeft(name) || sources.length === 0) return;
    await inCluster(context, name, async (cluster) => {
      const isEmpty = await pruneSources(context, cluster, sources, location.labelled ?? false);
      if (!isEmpty || childSet.hasUsed(location)) return;
      const left =
        location.labelled &&
        (await labelledChildren(context, context.trackedClient(name), location));
      if (!left?.children.length) emptied.add(locationId(location));
    });
  };
  await allSettled(locationsOf(parent.object, ownership).map(pruneLocation));
  if (emptied.size === 0) return;
  await parent.patch((latest) =>
    patchForLocations(
      latest,
      ownership,
      locationsOf(latest, ownership).filter((it) => !emptied.has(locationId(it))),
    ),
  );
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
    // An error that counts against the cluster has the key retried, and must not stop pruning
    // elsewhere.
    if (!tracked.options.callScope.failedClusters.has(name)) throw error;
  }
}

/**
 * Prunes the children that these watches show, and resolves to whether none is left. `labelled`
 * chooses the children with owner labels or those with owner references. One server can be both the
 * hub and a member, and each of its two caches then shows both sorts.
 */
async function pruneSources(
  context: PruneContext,
  cluster: Cluster,
  sources: readonly WatchSource[],
  labelled: boolean,
): Promise<boolean> {
  const { childSet } = context;
  const { ownership, parent } = childSet;
  const tracked = context.trackedClient(cluster.name);
  const annotation = appliedAnnotation(ownership, ownership.fieldManager);
  const term = { indexer: ownership.byParent, values: [parent.object.metadata.uid] };
  let isEmpty = true;
  // One after the other, since two can find the same child.
  for (const source of sources) {
    const { kind } = source.spec;
    const isStale = (child: KubernetesObject): boolean =>
      child.metadata.annotations?.[annotation] !== undefined &&
      isLabelledChildOf(child, parent.object, ownership) === labelled &&
      !isTerminating(child) &&
      !childSet.isSpared(cluster.name, kind, child);
    try {
      if (childSet.isSpared(cluster.name, kind)) {
        isEmpty = false;
        continue;
      }
      const children = await tracked.indexed(cluster, source, term);
      const stale = children.filter(isStale);
      await deleteChildren(tracked, kind, stale);
      const left = stale.length > 0 ? await tracked.indexed(cluster, source, term) : children;
      isEmpty &&= left.length === 0;
    } catch (error) {
      if (!isNotInstalled(error)) throw error;
      isEmpty = false;
    }
  }
  return isEmpty;
}
