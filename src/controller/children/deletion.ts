import { isForbidden, isNotFound, isNotInstalled, lacksRights } from '../../client/errors.js';
import type { Cluster } from '../../cluster/cluster.js';
import { HUB } from '../../definition/entries.js';
import { coversCluster, isStatic, watchedNamespaces } from '../../definition/kind-entry.js';
import { isTerminating } from '../../objects/lifecycle.js';
import { formatGroupKind, formatPlural, type Resource } from '../../objects/resource.js';
import type { KubernetesObject } from '../../objects/types.js';
import { messageOf } from '../../support/errors.js';
import type { Logger } from '../../support/log.js';
import { kindAt, parseRecord, type ChildLocation } from './child-location.js';
import { warnOnce, type PruneContext } from './context.js';
import type { Inventory } from './inventory.js';
import { controllerReferenceOf, ownerUidLabel } from './ownership.js';
import {
  allSettled,
  deleteChildren,
  inRemovalOrder,
  listChildren,
  reachesUnwatched,
  reportUnreachable,
  writableScopesOf,
} from './live-children.js';
import { stageOf } from './stages.js';

/**
 * Deletes the children that the garbage collector cannot reach, except those that `ctx.keep` named.
 * It throws unless all are dealt with. It resolves to false while one of `ctx.applyAll` still exists, or
 * with `waits` any, and the end of such a child wakes the parent.
 */
export async function deleteLabelledChildren(
  context: PruneContext,
  waits: boolean,
): Promise<boolean> {
  const { childSet } = context;
  const { parent, record, home, kept, identity } = childSet;
  const clear = async (location: ChildLocation): Promise<KubernetesObject[]> => {
    const name = location.cluster ?? home;
    if (kept.has(name, kindAt(location))) return [];
    if (location.clearedFor === identity.uid && !childSet.hasUsed(location)) return [];
    const tracked = context.trackedClient(name);
    let left: KubernetesObject[];
    try {
      left = await tracked.call((cluster) =>
        clearLocation(context, cluster, location, waits || Boolean(location.ordered)),
      );
    } catch (error) {
      if (!context.hasLeft(name)) {
        context.recordEvent({
          type: 'Warning',
          reason: 'DeletionBlocked',
          message: messageOf(error),
        });
        throw error;
      }
      tracked.options.callScope.failedClusters.delete(name);
      const message = `cluster "${name}" is no longer a member, so any ${location.kind} there is left behind; ${cleanUpAdvice(identity.uid)}, unless the cluster was only renamed`;
      context.recordEvent({ type: 'Warning', reason: 'ChildrenAbandoned', message });
      return [];
    }
    // A later stage may remove the kind's conversion webhook, and no run could list it after that.
    if (left.length === 0 && location.ordered && stageOf(location) === 'custom') {
      record.add({ ...location, clearedFor: identity.uid });
      await record.flush();
    }
    return left;
  };
  const locations = record.locations.filter((it) => it.labelled);
  if (locations.length === 0) {
    const message = `the record of where ${parent.label} has children is missing, so those in other namespaces and clusters are left behind; ${cleanUpAdvice(identity.uid)}`;
    warnOnce(context, 'ChildrenAbandoned', message);
  }
  return inRemovalOrder(context, locations, clear);
}

function cleanUpAdvice(parentUid: string): string {
  return `delete by hand those with the label ${ownerUidLabel}=${parentUid}`;
}

/** For a parent that went without its finalizer. A missing parent deletes nothing, so its children are only named. */
export function reportUnfinalized(log: Logger, { record = '', parentUid }: Inventory): void {
  const labelled = parseRecord(record)?.locations.filter((it) => it.labelled) ?? [];
  if (labelled.length === 0) return;
  const kinds = [...new Set(labelled.map(({ kind }) => kind))].join(', ');
  log.warn(
    `the object was deleted after its finalizer had been removed, so children of kind ${kinds} in other namespaces and clusters may be left behind; ${cleanUpAdvice(parentUid!)}`,
  );
}

/** Resolves to the children to wait for. */
async function clearLocation(
  context: PruneContext,
  cluster: Cluster,
  location: ChildLocation,
  waits: boolean,
): Promise<KubernetesObject[]> {
  const { childSet, declaredKinds } = context;
  const tracked = context.trackedClient(cluster.name);
  const scopes = writableScopesOf(context, location);
  if (reachesUnwatched(context, location)) {
    const message = `any ${location.kind} in ${cluster.channel.label} outside --watch-namespace is left behind; ${cleanUpAdvice(childSet.identity.uid)}`;
    warnOnce(context, 'ChildrenAbandoned', message);
    if (scopes.length === 0) return [];
  }
  const list = async (): ReturnType<typeof listChildren> => {
    const { kind, children } = await listChildren(context, cluster, location);
    return {
      kind,
      children: children.filter(({ metadata }) => !childSet.kept.has(cluster.name, kind, metadata)),
    };
  };
  try {
    const { kind, children } = await list();
    await deleteChildren(
      tracked,
      kind,
      children.filter((it) => !isTerminating(it)),
    );
    if (!waits || children.length === 0) return [];
    // The parent's own Namespace and CRD are waiting for the parent.
    const containers: Record<string, string | undefined> = {
      Namespace: childSet.parent.object.metadata.namespace,
      'CustomResourceDefinition.apiextensions.k8s.io': formatPlural(childSet.parent.kind),
    };
    const holdsParent = ({ metadata }: KubernetesObject): boolean =>
      cluster.name === childSet.home && metadata.name === containers[formatGroupKind(kind)];
    const term = { indexer: context.byParent, values: [childSet.identity.uid] };
    for (const { entry, namespace } of scopes) {
      // The recorded version may no longer be served.
      const watched = isStatic(entry) ? entry.kind : kind;
      await tracked.indexed(cluster, declaredKinds.sourceOf(entry, watched, namespace), term);
    }
    return (await list()).children.filter((it) => !holdsParent(it));
  } catch (error) {
    if (scopes.length > 0 || !lacksRights(error)) throw error;
    reportUnreachable(context, cluster, location);
    return [];
  }
}

/** Removes the parent's owner reference from the children that `ctx.keep` named, so that the garbage collector leaves them. */
export async function releaseKeptChildren(context: PruneContext): Promise<void> {
  const { kept, home, identity } = context.childSet;
  const tracked = context.trackedClient(home);
  const release = async ({ kind, namespace, isDeclared }: KeptScope): Promise<void> => {
    const listed = await tracked.client
      .list(kind, { namespace, metadataOnly: true })
      .catch((error: unknown) => {
        if (isNotInstalled(error) || (!isDeclared && isForbidden(error))) return [];
        throw error;
      });
    const children = listed.filter(
      ({ metadata }) =>
        controllerReferenceOf(metadata)?.uid === identity.uid && kept.has(home, kind, metadata),
    );
    await allSettled(
      children.map(async ({ metadata: { namespace, name, resourceVersion, ownerReferences } }) => {
        const metadata = {
          resourceVersion,
          ownerReferences: ownerReferences!.filter(({ uid }) => uid !== identity.uid),
        };
        await tracked.client
          .patch(kind, { namespace, name }, { metadata })
          .catch((error: unknown) => (isNotFound(error) ? undefined : Promise.reject(error)));
      }),
    );
  };
  await tracked.call(async () => allSettled((await keptScopesOf(context)).map(release)));
}

interface KeptScope {
  readonly kind: Resource;
  readonly namespace: string | undefined;
  /** False for a kind that only might have children, and that the operator need not be allowed to list. */
  readonly isDeclared: boolean;
}

/** Where the kept children with owner references may be. */
async function keptScopesOf({
  childSet,
  declaredKinds,
  trackedClient,
}: PruneContext): Promise<KeptScope[]> {
  const { parent, home, kept, keptKinds, record } = childSet;
  const own = parent.object.metadata.namespace;
  const writable = declaredKinds.entries.filter(
    (it) => !it.readOnly && coversCluster(it, home === HUB),
  );
  const keepsAll = kept.has(home);
  const isKept = (kind: Resource): boolean =>
    (keepsAll || keptKinds.some((it) => formatGroupKind(it) === formatGroupKind(kind))) &&
    (!own || kind.scope === 'Namespaced');
  // Nothing records the kinds of a dynamic controller that does not prune, so every kind is searched.
  const served =
    keepsAll && !writable.every(isStatic) ? await trackedClient(home).client.kinds() : [];
  const others = [
    ...keptKinds,
    ...record.locations.filter((it) => !it.labelled).map(kindAt),
    ...served.filter(({ verbs }) => verbs.includes('list') && verbs.includes('patch')),
  ];
  const scopes = new Map<string, KeptScope>();
  const declared = new Set<string>();
  for (const entry of writable.filter(isStatic).filter(({ kind }) => isKept(kind))) {
    const { kind } = entry;
    declared.add(formatGroupKind(kind));
    for (const watched of watchedNamespaces(entry, kind).filter((it) => !own || !it || it === own))
      scopes.set(`${formatGroupKind(kind)} ${own ?? watched}`, {
        kind,
        namespace: own ?? watched,
        isDeclared: true,
      });
  }
  for (const kind of others.filter((it) => isKept(it) && !declared.has(formatGroupKind(it))))
    scopes.set(formatGroupKind(kind), { kind, namespace: own, isDeclared: false });
  return [...scopes.values()];
}
