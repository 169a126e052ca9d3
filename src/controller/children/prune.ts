import { isNotInstalled } from '../../client/errors.js';
import { isTerminating } from '../../objects/lifecycle.js';
import type { KubernetesObject } from '../../objects/types.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { WatchSource } from '../../tracking/declared-kinds.js';
import { coversCluster, isStatic } from '../../definition/kind-entry.js';
import {
  allSettled,
  deleteChildren,
  labelledChildren,
  writableScopesOf,
  type PruneContext,
} from './prune-context.js';
import { appliedAnnotation, isLabelledChildOf } from './ownership.js';
import { patchForLocations, locationId, locationsOf, type ChildLocation } from './child-location.js';

/** Deletes the children that this controller once applied and this run did not. */
export async function prune(grounds: PruneContext): Promise<void> {
  const { family, catalog } = grounds;
  const { parent, marks, home } = family;
  const declared = catalog.usages
    .filter(isStatic)
    .filter((usage) => !usage.readOnly && coversCluster(usage, home === ''))
    .flatMap((usage) => catalog.sourcesOf(usage));
  await within(grounds, home, (cluster) => pruneSources(grounds, cluster, declared, false));

  const vacated = new Set<string>();
  const prunePlace = async (place: ChildLocation): Promise<void> => {
    const name = place.cluster ?? home;
    const sources = writableScopesOf(grounds, place).map((it) =>
      catalog.sourceOf(it.usage, it.kind, it.namespace),
    );
    if (grounds.hasLeft(name) || sources.length === 0) return;
    await within(grounds, name, async (cluster) => {
      const isEmpty = await pruneSources(grounds, cluster, sources, place.labelled ?? false);
      if (!isEmpty || family.hasUsed(place)) return;
      const left = place.labelled && (await labelledChildren(grounds, grounds.access(name), place));
      if (!left?.children.length) vacated.add(locationId(place));
    });
  };
  await allSettled(locationsOf(parent.object, marks).map(prunePlace));
  if (vacated.size === 0) return;
  await parent.patch((latest) =>
    patchForLocations(
      latest,
      marks,
      locationsOf(latest, marks).filter((it) => !vacated.has(locationId(it))),
    ),
  );
}

async function within(
  grounds: PruneContext,
  name: string,
  work: (cluster: Cluster) => Promise<unknown>,
): Promise<void> {
  if (!grounds.hasFullView(name)) return;
  const access = grounds.access(name);
  try {
    await access.call(work);
  } catch (error) {
    // The run's record of failed clusters has the key retried, and holds back nothing else.
    if (!access.options.run.failedClusters.has(name)) throw error;
  }
}

/**
 * Resolves to whether the caches show no child left. It deletes either labelled children or the
 * others, since the hub may be a member too, and then shows those that were applied under both names.
 */
async function pruneSources(
  grounds: PruneContext,
  cluster: Cluster,
  sources: readonly WatchSource[],
  labelled: boolean,
): Promise<boolean> {
  const { family } = grounds;
  const { marks, parent } = family;
  const access = grounds.access(cluster.name);
  const annotation = appliedAnnotation(marks, marks.fieldManager);
  const term = { indexer: marks.byParent, values: [parent.object.metadata.uid] };
  let isEmpty = true;
  // One after the other, since two can find the same child.
  for (const source of sources) {
    const { kind } = source.spec;
    const isStale = (child: KubernetesObject): boolean =>
      child.metadata.annotations?.[annotation] !== undefined &&
      isLabelledChildOf(child, parent.object, marks) === labelled &&
      !isTerminating(child) &&
      !family.isSpared(cluster.name, kind, child);
    try {
      if (family.isSpared(cluster.name, kind)) {
        isEmpty = false;
        continue;
      }
      const children = await access.indexed(cluster, source, term);
      const stale = children.filter(isStale);
      await deleteChildren(access, kind, stale);
      const left = stale.length > 0 ? await access.indexed(cluster, source, term) : children;
      isEmpty &&= left.length === 0;
    } catch (error) {
      if (!isNotInstalled(error)) throw error;
      isEmpty = false;
    }
  }
  return isEmpty;
}
