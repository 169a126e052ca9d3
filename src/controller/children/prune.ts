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
  await within(context, home, (cluster) => pruneSources(context, cluster, declared, false));

  const vacated = new Set<string>();
  const pruneLocation = async (location: ChildLocation): Promise<void> => {
    const name = location.cluster ?? home;
    const sources = writableScopesOf(context, location).map((it) =>
      declaredKinds.sourceOf(it.entry, it.kind, it.namespace),
    );
    if (context.hasLeft(name) || sources.length === 0) return;
    await within(context, name, async (cluster) => {
      const isEmpty = await pruneSources(context, cluster, sources, location.labelled ?? false);
      if (!isEmpty || childSet.hasUsed(location)) return;
      const left =
        location.labelled &&
        (await labelledChildren(context, context.trackedClient(name), location));
      if (!left?.children.length) vacated.add(locationId(location));
    });
  };
  await allSettled(locationsOf(parent.object, ownership).map(pruneLocation));
  if (vacated.size === 0) return;
  await parent.patch((latest) =>
    patchForLocations(
      latest,
      ownership,
      locationsOf(latest, ownership).filter((it) => !vacated.has(locationId(it))),
    ),
  );
}

async function within(
  context: PruneContext,
  name: string,
  work: (cluster: Cluster) => Promise<unknown>,
): Promise<void> {
  if (!context.hasFullView(name)) return;
  const tracked = context.trackedClient(name);
  try {
    await tracked.call(work);
  } catch (error) {
    // The run's record of failed clusters has the key retried, and holds back nothing else.
    if (!tracked.options.callScope.failedClusters.has(name)) throw error;
  }
}

/**
 * Resolves to whether the caches show no child left. It deletes either labelled children or the
 * others, since the hub may be a member too, and then shows those that were applied under both names.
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
