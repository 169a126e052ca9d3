import { canonicalJson, type Fields } from '../../objects/json.js';
import { apiVersionOf, type Resource, type ResourceNames } from '../../objects/resource.js';
import { formatKey, type KubernetesObject } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import type { OwnershipKeys } from './ownership.js';

/**
 * A kind and a cluster in which a parent may have children. It is stored in an annotation of the
 * parent, for children that neither `uses` nor the garbage collector would find.
 */
export interface ChildLocation extends ResourceNames {
  /** Absent for the parent's own cluster. */
  readonly cluster?: string;
  /** Set where the controller may not list across namespaces. */
  readonly namespace?: string;
  /** The children carry labels in place of an owner reference, so the parent needs a finalizer. */
  readonly labelled?: true;
}

/**
 * Locations that differ only in their cluster, as the annotation stores them. With an entry for
 * each, a thousand clusters would pass the 256 KiB limit on an object's annotations.
 */
interface Entry extends Omit<ChildLocation, 'cluster'> {
  /** Absent for the parent's own cluster. */
  readonly clusters?: string[];
}

export function locationOf(
  { group, version, kind, plural, scope }: Resource,
  where: Pick<ChildLocation, 'cluster' | 'namespace' | 'labelled'>,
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

export function locationsOf(
  { kind, metadata }: KubernetesObject,
  ownership: OwnershipKeys,
): ChildLocation[] {
  const text = metadata.annotations?.[ownership.children];
  if (!text) return [];
  try {
    const entries = JSON.parse(text) as Entry[];
    if (entries.every(isWellFormed)) {
      return entries.flatMap(
        ({ clusters, ...location }) =>
          clusters?.map((cluster) => ({ ...location, cluster })) ?? location,
      );
    }
  } catch {
    // Reported below.
  }
  throw new KubeloopError(
    `the annotation ${ownership.children} of ${kind} ${formatKey(metadata)} is damaged, so its children cannot be found; remove it, and delete by hand those that are not applied again`,
  );
}

function isWellFormed({ group, version, kind, plural, scope, clusters = [] }: Entry): boolean {
  return [group, version, kind, plural, scope, ...clusters].every((it) => typeof it === 'string');
}

function entriesOf(locations: readonly ChildLocation[]): Entry[] {
  const entries = new Map<string, Entry>();
  for (const { cluster, ...location } of locations) {
    const blank: Entry = { ...location, clusters: cluster === undefined ? undefined : [] };
    const id = canonicalJson(blank);
    if (!entries.has(id)) entries.set(id, blank);
    entries.get(id)!.clusters?.push(cluster!);
  }
  return [...entries.values()];
}

/**
 * The merge patch that stores these locations and sets the finalizer to match, or `undefined` if
 * both are so.
 */
export function patchForLocations(
  { metadata }: KubernetesObject,
  ownership: OwnershipKeys,
  locations: readonly ChildLocation[],
): Fields | undefined {
  const unique = new Map(locations.map((location) => [locationId(location), location]));
  const sorted = [...unique.keys()].sort().map((id) => unique.get(id)!);
  const text = sorted.length > 0 ? canonicalJson(entriesOf(sorted)) : undefined;
  const { finalizers = [], annotations } = metadata;
  const needsFinalizer = sorted.some(({ labelled }) => labelled);
  if (
    text === annotations?.[ownership.children] &&
    needsFinalizer === finalizers.includes(ownership.children)
  )
    return undefined;
  const others = finalizers.filter((name) => name !== ownership.children);
  return {
    metadata: {
      annotations: { [ownership.children]: text ?? null },
      finalizers: needsFinalizer ? [...others, ownership.children] : others,
    },
  };
}
