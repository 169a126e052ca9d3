import { isConflict, isNotInstalled } from '../../client/errors.js';
import type { Resource } from '../../objects/resource.js';
import type { KubernetesObject } from '../../objects/types.js';
import type { TrackedClient } from '../../tracking/tracked-client.js';
import type { DeclaredKinds } from '../../tracking/declared-kinds.js';
import { coversCluster, isStatic, namesKind, watchedNamespaces, type KindEntry } from '../../definition/kind-entry.js';
import type { ChildSet } from './child-set.js';
import { controllerLabel, ownerUidLabel } from './ownership.js';
import { kindAt, type ChildLocation } from './child-location.js';

/** What pruning and finalizing need of a run. */
export interface PruneContext {
  readonly family: ChildSet;
  readonly catalog: DeclaredKinds;
  access(cluster: string): TrackedClient;
  /** False where the run may have left children out because it could not use the cluster. */
  hasFullView(cluster: string): boolean;
  /** Whether it is certain that the cluster is no member any more. Tracked. */
  hasLeft(cluster: string): boolean;
}

/** A part of a place that one entry of `uses` allows writes in. */
export interface WritableScope {
  readonly usage: KindEntry;
  /** In the version that `uses` has, which may be newer than the recorded one. */
  readonly kind: Resource;
  readonly namespace: string | undefined;
}

/** `uses` may have changed since the place was recorded, so its parts are worked out anew. */
export function writableScopesOf({ catalog, family }: PruneContext, place: ChildLocation): WritableScope[] {
  const recorded = kindAt(place);
  const isHub = (place.cluster ?? family.home) === '';
  const writable = catalog.usages.filter((it) => !it.readOnly && coversCluster(it, isHub));
  const named = writable.filter((it) => namesKind(it, recorded));
  return [...named, ...writable.filter((it) => !isStatic(it))].flatMap((usage) => {
    const kind = isStatic(usage) ? usage.kind : recorded;
    return watchedNamespaces(usage, kind)
      .filter((namespace) => !namespace || !place.namespace || namespace === place.namespace)
      .map((namespace) => ({ usage, kind, namespace }));
  });
}

/** The place's children that carry the parent's labels. Live, since one that a cache has not seen would be left for ever. */
export async function labelledChildren(
  grounds: PruneContext,
  access: TrackedClient,
  place: ChildLocation,
): Promise<{ kind: Resource; children: KubernetesObject[] }> {
  const { parent, marks } = grounds.family;
  const labels = { [ownerUidLabel]: parent.object.metadata.uid, [controllerLabel]: marks.id };
  const allowed = writableScopesOf(grounds, place).map(({ namespace }) => namespace);
  const isNarrowed = !place.namespace && allowed.length > 0 && !allowed.includes(undefined);
  const namespaces = isNarrowed ? [...new Set(allowed)] : [place.namespace];
  const listAs = async (kind: Resource): ReturnType<typeof labelledChildren> => {
    const lists = namespaces.map((namespace) =>
      access.client.list(kind, { namespace, labels, metadataOnly: true }),
    );
    return { kind, children: (await Promise.all(lists)).flat() };
  };
  try {
    return await listAs(kindAt(place));
  } catch (error) {
    if (!isNotInstalled(error)) throw error;
    const served = await access.client.kind({ group: place.group, kind: place.kind });
    return served ? listAs(served) : { kind: kindAt(place), children: [] };
  }
}

/** Deletes the objects that were seen, and not others of their names. */
export function deleteChildren(
  access: TrackedClient,
  kind: Resource,
  children: readonly KubernetesObject[],
): Promise<void> {
  const deleteOne = async (child: KubernetesObject): Promise<void> => {
    try {
      await access.client.delete(kind, child, { preconditions: { uid: child.metadata.uid } });
    } catch (error) {
      if (!isConflict(error)) throw error;
      // A conflict is no proof that it was replaced.
      if ((await access.client.get(kind, child))?.metadata.uid === child.metadata.uid) throw error;
    }
  };
  return allSettled(children.map(deleteOne));
}

/** Like `Promise.all`, but it lets the others finish before it throws. */
export async function allSettled(work: readonly Promise<unknown>[]): Promise<void> {
  const failure = (await Promise.allSettled(work)).find((it) => it.status === 'rejected');
  if (failure) throw failure.reason;
}
