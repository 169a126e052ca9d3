import { isConflict, isNotInstalled } from '../../client/errors.js';
import { HUB } from '../../definition/entries.js';
import {
  coversCluster,
  isStatic,
  namesKind,
  watchedNamespaces,
  type KindEntry,
} from '../../definition/kind-entry.js';
import type { Resource } from '../../objects/resource.js';
import type { KubernetesObject } from '../../objects/types.js';
import type { DeclaredKinds } from '../../tracking/declared-kinds.js';
import type { TrackedClient } from '../../tracking/tracked-client.js';
import { kindAt, type ChildLocation } from './child-location.js';
import type { ChildSet } from './child-set.js';
import { controllerLabel, ownerUidLabel } from './ownership.js';

/** What pruning and finalizing need of a run. */
export interface PruneContext {
  readonly childSet: ChildSet;
  readonly declaredKinds: DeclaredKinds;
  trackedClient(cluster: string): TrackedClient;
  /** False where the run may have left children out because it could not use the cluster. */
  hasFullView(cluster: string): boolean;
  /**
   * Whether it is certain that the cluster is no longer a member. The key is woken if that changes.
   */
  hasLeft(cluster: string): boolean;
}

/** The part of a location in which one entry of `uses` allows writes. */
export interface WritableScope {
  readonly entry: KindEntry;
  /** In the version that `uses` has, which may be newer than the recorded one. */
  readonly kind: Resource;
  readonly namespace: string | undefined;
}

/** Worked out at each run, since `uses` may have changed after the location was recorded. */
export function writableScopesOf(
  { declaredKinds, childSet }: PruneContext,
  location: ChildLocation,
): WritableScope[] {
  const recorded = kindAt(location);
  const isHub = (location.cluster ?? childSet.home) === HUB;
  const writable = declaredKinds.entries.filter((it) => !it.readOnly && coversCluster(it, isHub));
  const named = writable.filter((it) => namesKind(it, recorded));
  return [...named, ...writable.filter((it) => !isStatic(it))].flatMap((entry) => {
    const kind = isStatic(entry) ? entry.kind : recorded;
    return watchedNamespaces(entry, kind)
      .filter((namespace) => !namespace || !location.namespace || namespace === location.namespace)
      .map((namespace) => ({ entry, kind, namespace }));
  });
}

/**
 * The children with the parent's labels at a location. It lists live, because the finalizer comes
 * off after this, and a child that the cache had not seen yet would be left for ever.
 */
export async function labelledChildren(
  context: PruneContext,
  trackedClient: TrackedClient,
  location: ChildLocation,
): Promise<{ kind: Resource; children: KubernetesObject[] }> {
  const { parent, ownership } = context.childSet;
  const labels = { [ownerUidLabel]: parent.object.metadata.uid, [controllerLabel]: ownership.id };
  const allowed = writableScopesOf(context, location).map(({ namespace }) => namespace);
  const isNarrowed = !location.namespace && allowed.length > 0 && !allowed.includes(undefined);
  const namespaces = isNarrowed ? [...new Set(allowed)] : [location.namespace];
  const listAs = async (kind: Resource): ReturnType<typeof labelledChildren> => {
    const lists = namespaces.map((namespace) =>
      trackedClient.client.list(kind, { namespace, labels, metadataOnly: true }),
    );
    return { kind, children: (await Promise.all(lists)).flat() };
  };
  try {
    return await listAs(kindAt(location));
  } catch (error) {
    if (!isNotInstalled(error)) throw error;
    const served = await trackedClient.client.kind({ group: location.group, kind: location.kind });
    return served ? listAs(served) : { kind: kindAt(location), children: [] };
  }
}

/** Deletes exactly these objects. One that has been replaced under the same name stays. */
export function deleteChildren(
  trackedClient: TrackedClient,
  kind: Resource,
  children: readonly KubernetesObject[],
): Promise<void> {
  const deleteOne = async (child: KubernetesObject): Promise<void> => {
    try {
      await trackedClient.client.delete(kind, child, {
        preconditions: { uid: child.metadata.uid },
      });
    } catch (error) {
      if (!isConflict(error)) throw error;
      // A conflict is no proof that it was replaced.
      if ((await trackedClient.client.get(kind, child))?.metadata.uid === child.metadata.uid)
        throw error;
    }
  };
  return allSettled(children.map(deleteOne));
}

/** Like `Promise.all`, but it lets the others finish before it throws. */
export async function allSettled(work: readonly Promise<unknown>[]): Promise<void> {
  const failure = (await Promise.allSettled(work)).find((it) => it.status === 'rejected');
  if (failure) throw failure.reason;
}
