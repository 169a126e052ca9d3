/* Finds and deletes a parent's children on the server, for pruning and for the parent's deletion. */
import { isConflict, isNotInstalled } from '../../client/errors.js';
import type { Cluster } from '../../cluster/cluster.js';
import { HUB } from '../../definition/entries.js';
import {
  coversCluster,
  coversNamespace,
  isStatic,
  namesKind,
  watchedNamespaces,
  type KindEntry,
} from '../../definition/kind-entry.js';
import { isTerminating } from '../../objects/lifecycle.js';
import { formatPlural, type Resource } from '../../objects/resource.js';
import type { KubernetesObject } from '../../objects/types.js';
import type { TrackedClient } from '../../tracking/tracked-client.js';
import { deletionOf, type Wait } from '../../tracking/waiting.js';
import { kindAt, type ChildLocation } from './child-location.js';
import { wroteUnmarked } from './child-mark.js';
import { maxNamesPerKind } from './child-record.js';
import { warnOnce, type PruneContext } from './context.js';
import { ownerUidLabel } from './ownership.js';
import { removalOrder, stageOf } from './stages.js';

/** How often to look for the end of a child whose kind has left `uses`, and so has no watch. */
export const unwatchedRecheckMs = 10_000;

/** The part of a location in which one entry of `uses` allows writes. */
export interface WritableScope {
  readonly entry: KindEntry;
  /** In the version that `uses` has, which may be newer than the recorded one. */
  readonly kind: Resource;
  readonly namespace: string | undefined;
}

function writableEntriesOf(
  { declaredKinds, childSet }: PruneContext,
  location: ChildLocation,
): KindEntry[] {
  const recorded = kindAt(location);
  const isHub = (location.cluster ?? childSet.home) === HUB;
  const writable = declaredKinds.entries.filter((it) => !it.readOnly && coversCluster(it, isHub));
  const named = writable.filter((it) => namesKind(it, recorded));
  return [...named, ...writable.filter((it) => !isStatic(it))];
}

/** The one namespace that holds a location's children, if that is known. */
function namespaceOf({ childSet }: PruneContext, location: ChildLocation): string | undefined {
  const { metadata } = childSet.parent.object;
  return location.namespace ?? (location.labelled ? undefined : metadata.namespace);
}

/** Whether `--watch-namespace` hides all or a part of the location. The code may still want the children there. */
export function reachesUnwatched(context: PruneContext, location: ChildLocation): boolean {
  const entries = writableEntriesOf(context, location);
  return (
    entries.some(({ isNarrowed }) => isNarrowed) &&
    !entries.some((it) => coversNamespace(it, kindAt(location), namespaceOf(context, location)))
  );
}

/** Worked out at each run, since `uses` may have changed after the location was recorded. */
export function writableScopesOf(context: PruneContext, location: ChildLocation): WritableScope[] {
  return writableEntriesOf(context, location).flatMap((entry) => {
    const kind = isStatic(entry) ? entry.kind : kindAt(location);
    return watchedNamespaces(entry, kind)
      .filter((namespace) => !namespace || !location.namespace || namespace === location.namespace)
      .map((namespace) => ({ entry, kind, namespace }));
  });
}

/** Whether the parent provably wrote this object. It must be from the server, with its `managedFields`. */
export function isProvenChild(
  { childSet }: PruneContext,
  cluster: Cluster,
  kind: Resource,
  object: KubernetesObject,
): boolean {
  const relation = childSet.relationOf(object, cluster, kind);
  return (
    relation === 'child' || (relation === 'unmarked' && wroteUnmarked(object, childSet.ownership))
  );
}

/**
 * The parent's children at a location, with the link that the location says. It lists live, because a
 * child that the cache had not seen yet would be left for ever once the location is forgotten.
 */
export async function listChildren(
  context: PruneContext,
  cluster: Cluster,
  location: ChildLocation,
): Promise<{ kind: Resource; children: KubernetesObject[] }> {
  const { parent } = context.childSet;
  const { client } = context.trackedClient(cluster.name);
  const link = location.labelled ? 'labels' : 'reference';
  const labels = location.labelled && { [ownerUidLabel]: parent.object.metadata.uid };
  const given = namespaceOf(context, location);
  const allowed = writableScopesOf(context, location).map(({ namespace }) => namespace);
  const isNarrowed = !given && allowed.length > 0 && !allowed.includes(undefined);
  const namespaces = isNarrowed ? [...new Set(allowed)] : [given];
  const listAs = async (kind: Resource): ReturnType<typeof listChildren> => {
    const lists = namespaces.map((namespace) =>
      client.list(kind, { namespace, labels, metadataOnly: true }),
    );
    const children = (await Promise.all(lists))
      .flat()
      .filter(
        (it) => context.childSet.linkOf(it) === link && isProvenChild(context, cluster, kind, it),
      );
    return { kind, children };
  };
  try {
    return await listAs(kindAt(location));
  } catch (error) {
    if (!isNotInstalled(error)) throw error;
    const served = await client.kind({ group: location.group, kind: location.kind });
    return served ? listAs(served) : { kind: kindAt(location), children: [] };
  }
}

/** Says that children of a kind which `uses` no longer has are out of reach. */
export function reportUnreachable(
  context: PruneContext,
  cluster: Cluster,
  location: ChildLocation,
): void {
  const names = context.childSet.record.namesOf(location);
  const listed =
    names.length > 0
      ? ` (${names.join(', ')}${names.length < maxNamesPerKind ? '' : ' and perhaps more'})`
      : location.labelled
        ? ` (those with the label ${ownerUidLabel}=${context.childSet.identity.uid})`
        : '';
  const grant = isTerminating(context.childSet.parent.object)
    ? ''
    : `, or grant list and delete on ${formatPlural(location)} and restart the operator`;
  const message = `children of kind ${location.kind}${listed} in ${cluster.channel.label} are left behind, since uses no longer has that kind and the operator may not delete them; delete them by hand${grant}`;
  warnOnce(context, 'ChildrenAbandoned', message);
}

/** Deletes exactly these objects. One that has been replaced under the same name stays. */
export async function deleteChildren(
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
  await allSettled(children.map(deleteOne));
}

/**
 * Does the work at each location. In each cluster, those of `ctx.applyAll` go stage by stage and the rest
 * last. `work` resolves to the children that must be gone before the next stage, and the run then waits
 * for them. Resolves to whether none is left.
 */
export async function inRemovalOrder(
  context: PruneContext,
  locations: readonly ChildLocation[],
  work: (location: ChildLocation) => Promise<readonly KubernetesObject[]>,
): Promise<boolean> {
  const { home } = context.childSet;
  const stagesByCluster = new Map<string, ChildLocation[][]>();
  for (const location of locations) {
    const { cluster = home, ordered } = location;
    const stages = stagesByCluster.get(cluster) ?? [];
    const at = ordered ? removalOrder.indexOf(stageOf(location)) : removalOrder.length;
    (stages[at] ??= []).push(location);
    stagesByCluster.set(cluster, stages);
  }
  const waitsByCluster = await allSettled(
    [...stagesByCluster].map(async ([cluster, stages]) => {
      for (const stage of stages.filter(Boolean)) {
        const waitsAt = async (location: ChildLocation): Promise<Wait[]> =>
          (await work(location)).map((it) => deletionOf(cluster, location, it.metadata));
        const waits = (await allSettled(stage.map(waitsAt))).flat();
        if (waits.length > 0) return waits;
      }
      return [];
    }),
  );
  const waits = waitsByCluster.flat();
  if (waits.length > 0) context.trackedClient(home).options.callScope.wait(waits, home);
  return waits.length === 0;
}

/** Like `Promise.all`, but it lets the others finish before it throws. */
export async function allSettled<T>(work: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(work);
  return Promise.all(work);
}
