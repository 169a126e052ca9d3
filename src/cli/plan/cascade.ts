/*
 * What the control plane would delete as a result of the plan's writes: the dependents of a deleted
 * owner, the contents of a deleted Namespace, the objects of a deleted CRD, and the claims that a
 * StatefulSet gives up when it is scaled down.
 *
 * Like the garbage collector, it has to list every kind, since an owner does not name its dependents.
 */
import type { Client, DiscoveredResource } from '../../client/types.js';
import { field, valueAt } from '../../objects/json.js';
import { formatPlural } from '../../objects/resource.js';
import { formatKey, type KubernetesObject } from '../../objects/types.js';
import { messageOf } from '../../support/errors.js';
import type { PlannedObject, PlannedState } from './planned-state.js';

interface Candidate {
  readonly kind: DiscoveredResource;
  readonly object: KubernetesObject;
}

export interface Cascade {
  /** Each with the kind of the object that it goes with. */
  readonly deleted: readonly (Candidate & { readonly deletedWith: string })[];
  /** Why `deleted` may be incomplete. */
  readonly failure?: string;
}

/** With more namespaces than this, one list of the whole cluster is cheaper. */
const maxNamespaces = 5;
const maxNamed = 3;

/** Follows the given writes of one server. Without a deletion among them, it sends no request. */
export async function cascadeOf(
  written: readonly PlannedObject[],
  state: PlannedState,
  client: Client,
): Promise<Cascade> {
  const owners = written.flatMap(({ deleted }) => deleted ?? []);
  const shrunk = written.filter((it) => claimsGivenUp(it).length > 0);
  const roots = [...owners, ...shrunk.map(({ stored }) => stored!)];
  if (roots.length === 0) return { deleted: [] };

  // Only a cluster-scoped object, such as a Namespace, has dependents in other namespaces.
  const namespaces = [...new Set(roots.map(({ metadata }) => metadata.namespace))];
  const isWide = namespaces.includes(undefined) || namespaces.length > maxNamespaces;
  const kinds = (await client.kinds()).filter(
    ({ verbs, scope, kind }) =>
      verbs.includes('list') &&
      verbs.includes('delete') &&
      kind !== 'Event' &&
      (isWide || scope === 'Namespaced'),
  );
  const failures = new Map<string, unknown>();
  const list = async (kind: DiscoveredResource, namespace?: string): Promise<Candidate[]> => {
    const listed = await client
      .list(kind, { namespace, metadataOnly: true })
      .catch((error: unknown) => (failures.set(formatPlural(kind), error), []));
    const planned = state.in(kind);
    return [
      ...listed
        .filter(({ metadata }) => !planned?.has(formatKey(metadata)))
        .map(({ metadata }) => ({ apiVersion: kind.apiVersion, kind: kind.kind, metadata })),
      ...state.select({ ...kind, namespace }, undefined),
    ].map((object) => ({ kind, object }));
  };
  const lists = kinds.flatMap((kind) =>
    isWide ? [list(kind)] : namespaces.map((namespace) => list(kind, namespace)),
  );
  const candidates = (await Promise.all(lists)).flat();
  const deleted = follow(owners, new Set(shrunk.flatMap(claimsGivenUp)), candidates);
  if (failures.size === 0) return { deleted };

  const names = [...failures.keys()].sort();
  const more = names.length > maxNamed ? `, and ${names.length - maxNamed} more kinds` : '';
  const cause = messageOf(failures.get(names[0]!));
  return { deleted, failure: `${names.slice(0, maxNamed).join(', ')}${more}: ${cause}` };
}

function follow(
  owners: readonly KubernetesObject[],
  claims: ReadonlySet<string>,
  candidates: readonly Candidate[],
): Cascade['deleted'] {
  const [uids, namespaces, crds] = [new Set<unknown>(), new Set<unknown>(), new Set<unknown>()];
  const remove = ({ apiVersion, kind, metadata: { uid, name } }: KubernetesObject): void => {
    uids.add(uid);
    if (apiVersion === 'v1' && kind === 'Namespace') namespaces.add(name);
    if (kind === 'CustomResourceDefinition') crds.add(name);
  };
  const causeOf = ({ kind, object: { metadata } }: Candidate): string | undefined => {
    if (namespaces.has(metadata.namespace)) return 'Namespace';
    if (crds.has(formatPlural(kind))) return 'CustomResourceDefinition';
    if (kind.kind === 'PersistentVolumeClaim' && claims.has(formatKey(metadata))) return 'replica';
    const { ownerReferences = [] } = metadata;
    return ownerReferences.every(({ uid }) => uids.has(uid)) ? ownerReferences[0]?.kind : undefined;
  };
  owners.forEach(remove);
  const deleted: Cascade['deleted'][number][] = [];
  for (let known = -1; known < deleted.length;) {
    known = deleted.length;
    for (const candidate of candidates) {
      const deletedWith = !uids.has(candidate.object.metadata.uid) && causeOf(candidate);
      if (!deletedWith) continue;
      remove(candidate.object);
      deleted.push({ ...candidate, deletedWith });
    }
  }
  return deleted;
}

/** The keys of the claims that a StatefulSet with `whenScaled: Delete` would have no replica for. */
function claimsGivenUp({ group, stored, planned }: PlannedObject): string[] {
  if (group !== 'apps' || !stored || planned?.kind !== 'StatefulSet') return [];
  const policy = valueAt(planned, ['spec', 'persistentVolumeClaimRetentionPolicy', 'whenScaled']);
  if (policy !== 'Delete') return [];
  const ordinalsOf = (set: KubernetesObject): number[] => {
    const start = Number(valueAt(set, ['spec', 'ordinals', 'start']) ?? 0);
    const length = Number(valueAt(set, ['spec', 'replicas']) ?? 1);
    return Array.from({ length }, (_, at) => start + at);
  };
  const kept = new Set(ordinalsOf(planned));
  const lost = ordinalsOf(stored).filter((it) => !kept.has(it));
  const { namespace, name } = stored.metadata;
  const templates = (valueAt(stored, ['spec', 'volumeClaimTemplates']) ?? []) as unknown[];
  return templates.flatMap((template) => {
    const prefix = `${String(field(field(template, 'metadata'), 'name'))}-${name}`;
    return lost.map((ordinal) => formatKey({ namespace, name: `${prefix}-${ordinal}` }));
  });
}
