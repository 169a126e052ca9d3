import { canonicalJson, type Fields } from '../../objects/json.js';
import { isTerminating } from '../../objects/lifecycle.js';
import {
  apiVersionOf,
  formatGroupKind,
  type Resource,
  type ResourceNames,
} from '../../objects/resource.js';
import type { KubernetesObject } from '../../objects/types.js';
import { parentUidsAnnotation, type OwnershipKeys } from './ownership.js';

/** A kind and a cluster in which a parent may have children. It says where to look, and proves nothing. */
export interface ChildLocation extends ResourceNames {
  /** Absent for the parent's own cluster. */
  readonly cluster?: string;
  /** Set where the controller may not list across namespaces. */
  readonly namespace?: string;
  /** The children carry labels in place of an owner reference, so the parent needs a finalizer. */
  readonly labelled?: true;
  /** Some are from `ctx.applyAll`, so all are removed in their kind's stage. It is no part of the location's identity. */
  readonly ordered?: true;
  /** The UID of the parent whose deletion has removed all children here. It is no part of the identity either. */
  readonly clearedFor?: string;
}

/**
 * Locations that differ only in their cluster, as the annotation stores them. With an entry for
 * each, a thousand clusters would pass the 256 KiB limit on an object's annotations.
 */
interface Entry extends Omit<ChildLocation, 'cluster'> {
  /** Absent for the parent's own cluster. */
  readonly clusters?: string[];
  /** The keys of some children of this kind. They are for messages, and to know a child again after a PUT. */
  readonly names?: readonly string[];
}

export function locationOf(
  { group, version, kind, plural, scope }: Resource,
  where: Pick<ChildLocation, 'cluster' | 'namespace' | 'labelled' | 'ordered'>,
): ChildLocation {
  return { group, version, kind, plural, scope, ...where };
}

export function kindAt({ group, version, kind, plural, scope }: ChildLocation): Resource {
  return { group, version, kind, plural, scope, apiVersion: apiVersionOf({ group, version }) };
}

/** The same for all versions of a kind. */
export function locationId({ cluster, group, kind, namespace, labelled }: ChildLocation): string {
  return JSON.stringify([cluster, group, kind, namespace, labelled]);
}

/** The keys of some children, by `Kind.group`. */
export type ChildNames = ReadonlyMap<string, ReadonlySet<string>>;

export interface ParsedRecord {
  readonly locations: readonly ChildLocation[];
  readonly names: ChildNames;
}

/** Gives `undefined` if the text is damaged. */
export function parseRecord(text: string): ParsedRecord | undefined {
  try {
    const entries = JSON.parse(text) as Entry[];
    if (!entries.every(isWellFormed)) return undefined;
    return {
      locations: entries.flatMap(
        ({ clusters, names: _names, ...location }) =>
          clusters?.map((cluster) => ({ ...location, cluster })) ?? location,
      ),
      names: new Map(entries.map((it) => [formatGroupKind(it), new Set(it.names)])),
    };
  } catch {
    return undefined;
  }
}

function isWellFormed(entry: Entry): boolean {
  const { group, version, kind, plural, scope, namespace = 'none' } = entry;
  const { clusters = [], names = [], labelled = true } = entry;
  return (
    Array.isArray(clusters) &&
    [group, ...clusters, ...names].every((it) => typeof it === 'string') &&
    [version, kind, plural, namespace].every(
      (it) => typeof it === 'string' && /^[\w.-]+$/.test(it),
    ) &&
    ['Namespaced', 'Cluster'].includes(scope) &&
    labelled
  );
}

/** Gives `undefined` if there are no locations. The text does not depend on their order. */
export function formatRecord(
  locations: readonly ChildLocation[],
  names?: ChildNames,
): string | undefined {
  const byId = new Map(locations.map((it) => [locationId(it), it]));
  const entries = new Map<string, Entry>();
  for (const id of [...byId.keys()].sort()) {
    const { cluster, ...location } = byId.get(id)!;
    const blank: Entry = { ...location, clusters: cluster === undefined ? undefined : [] };
    const entryId = canonicalJson(blank);
    const keys = names?.get(formatGroupKind(location));
    if (!entries.has(entryId))
      entries.set(entryId, { ...blank, names: keys?.size ? [...keys].sort() : undefined });
    entries.get(entryId)!.clusters?.push(cluster!);
  }
  return entries.size > 0 ? canonicalJson([...entries.values()]) : undefined;
}

/** A backup of a backup is restored rarely, so few are needed. */
const maxParentUids = 4;

/** The UIDs that the parent has had, the latest last. A restore keeps them, and a new object has none. */
export function parentUidsOf({ metadata }: KubernetesObject): string[] {
  return metadata.annotations?.[parentUidsAnnotation]?.split(',') ?? [];
}

/** What the parent's own metadata should say of its children. */
export interface ParentMetadata {
  readonly record: string | undefined;
  readonly hasFinalizer: boolean;
  /** Whether it needs its UID stored, to prove after a restore that its children are its own. */
  readonly hasUid: boolean;
}

/** The merge patch that stores this and removes what former names stored, or `undefined` if nothing differs. */
export function parentPatch(
  parent: KubernetesObject,
  { all, children }: OwnershipKeys,
  wanted: ParentMetadata,
): Fields | undefined {
  const { finalizers = [], annotations = {}, uid } = parent.metadata;
  const changed: Record<string, string | null> = {};
  for (const { children: name } of all) {
    const text = name === children ? wanted.record : undefined;
    if (annotations[name] !== text) changed[name] = text ?? null;
  }
  const uids = parentUidsOf(parent);
  if (wanted.hasUid && !uids.includes(uid))
    changed[parentUidsAnnotation] = [...uids, uid].slice(-maxParentUids).join();
  const others = finalizers.filter((name) => !all.some((it) => it.children === name));
  const own = wanted.hasFinalizer ? [children] : [];
  // No finalizer can be added during a deletion, and `finalizers.ts` removes those that are there.
  const next = isTerminating(parent) ? finalizers : [...others, ...own];
  const isSame = next.length === finalizers.length && next.every((it) => finalizers.includes(it));
  if (isSame && Object.keys(changed).length === 0) return undefined;
  return { metadata: { annotations: changed, finalizers: isSame ? undefined : next } };
}

/** Whether the parent carries the UID of an earlier object of its name, as one from a backup does. */
export function hasFormerUid(parent: KubernetesObject): boolean {
  return parentUidsOf(parent).some((uid) => uid !== parent.metadata.uid);
}
