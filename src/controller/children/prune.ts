import { isConflict, isNotInstalled } from '../../client/errors.js';
import { isTerminating } from '../../objects/lifecycle.js';
import { sameKind, type Resource } from '../../objects/resource.js';
import type { KubernetesObject } from '../../objects/types.js';
import type { Cluster } from '../fleet/cluster.js';
import type { Access } from '../tracking/access.js';
import type { Catalog, Source } from '../tracking/catalog.js';
import { coversCluster, isStatic, type Usage } from '../usage.js';
import type { Family } from './family.js';
import { appliedAnnotation } from './ownership.js';
import { kindAt, patchForPlaces, placeId, placesOf, type Place } from './places.js';

/** What pruning and finalizing need of a run. */
export interface Grounds {
  readonly family: Family;
  readonly catalog: Catalog;
  readonly uses: readonly Usage[];
  access(cluster: string): Access;
  /** False where the run may have left children out because it could not use the cluster. */
  hasFullView(cluster: string): boolean;
  /** Whether it is certain that the cluster is no member any more. Tracked. */
  hasLeft(cluster: string): boolean;
}

/** Deletes the children that this controller once applied and this run did not. */
export async function prune(grounds: Grounds): Promise<void> {
  const { family, catalog } = grounds;
  const { parent, marks, home } = family;
  const declared = grounds.uses
    .filter(isStatic)
    .filter((usage) => !usage.readOnly && coversCluster(usage, home === ''))
    .flatMap((usage) => catalog.sourcesOf(usage));
  const vacated = new Set<string>();
  const prunePlace = async (place: Place): Promise<void> => {
    const cluster = place.cluster ?? home;
    if (grounds.hasLeft(cluster)) return;
    const kind = kindAt(place);
    const find = (it: Cluster): Source =>
      catalog.resolve(it, {
        kind: declaredAs(catalog, kind),
        namespace: place.namespace,
        write: true,
      });
    const isDeclared = catalog.isDynamic || declaredAs(catalog, kind) !== kind;
    if (isDeclared && (await pruneIn(grounds, cluster, kind, find))) vacated.add(placeId(place));
  };
  // One after the other, since both can find the same child.
  await allSettled(
    declared.map((source) => pruneIn(grounds, home, source.spec.kind, () => source)),
  );
  await allSettled(placesOf(parent.object, marks).map(prunePlace));
  if (vacated.size === 0) return;
  await parent.patch((latest) =>
    patchForPlaces(
      latest,
      marks,
      placesOf(latest, marks).filter((it) => !vacated.has(placeId(it))),
    ),
  );
}

/** Resolves to whether no child is left there. */
async function pruneIn(
  grounds: Grounds,
  name: string,
  kind: Resource,
  find: (cluster: Cluster) => Source,
): Promise<boolean> {
  const { family } = grounds;
  if (family.isSpared(name, kind) || !grounds.hasFullView(name)) return false;
  const access = grounds.access(name);
  const annotation = appliedAnnotation(family.marks.fieldManager);
  const term = { indexer: family.marks.byParent, values: [family.parent.object.metadata.uid] };
  const isStale = (child: KubernetesObject): boolean =>
    child.metadata.annotations?.[annotation] !== undefined &&
    !isTerminating(child) &&
    !family.isSpared(name, kind, child);
  try {
    return await access.call(async (cluster) => {
      const source = find(cluster);
      const stale = (await access.indexed(cluster, source, term)).filter(isStale);
      await allSettled(stale.map((child) => deleteChild(access, source.spec.kind, child)));
      return (await access.indexed(cluster, source, term)).length === 0;
    });
  } catch (error) {
    // The run's record of failed clusters has the key retried, and holds back nothing else.
    if (isNotInstalled(error) || access.options.run.failedClusters.has(name)) return false;
    throw error;
  }
}

/** Deletes the object that was seen, and not another of its name. */
export async function deleteChild(
  access: Access,
  kind: Resource,
  child: KubernetesObject,
): Promise<void> {
  try {
    await access.client.delete(kind, child, { preconditions: { uid: child.metadata.uid } });
  } catch (error) {
    if (!isConflict(error)) throw error;
  }
}

/** Like `Promise.all`, but it lets the others finish before it throws. */
export async function allSettled(work: readonly Promise<unknown>[]): Promise<void> {
  const failure = (await Promise.allSettled(work)).find((it) => it.status === 'rejected');
  if (failure) throw failure.reason;
}

/** The descriptor that `uses` has for the kind, whose version may be newer than the recorded one. */
function declaredAs(catalog: Catalog, kind: Resource): Resource {
  const usage = catalog.usages
    .filter(isStatic)
    .find((it) => !it.readOnly && sameKind(it.kind, kind));
  return usage?.kind ?? kind;
}
