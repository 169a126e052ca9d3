// A copy is removed only if this host recorded placing it. The record is an annotation of the
// object's PropagatedVersion, which is written before the member is. It names each member's
// registration, which is the UID of its KubeFedCluster, so a member that joins again has no records.

import type { StoredMeta } from '../../../index.js';
import type { PropagatedVersion } from '../api/core.js';
import type { FederatedObject } from '../api/federated.js';
import { kubeloopAnnotations } from '../api/names.js';
import { byText } from './json.js';
import { codes, showsCopy } from './status.js';

/** By a member's name, the registration on which the object was placed. */
export type Placements = ReadonlyMap<string, string>;

/** Stands in for the registration of a member whose entry in `clusterVersions` does not count. */
const noRegistration = '';

type Registration = Pick<StoredMeta, 'name' | 'uid' | 'creationTimestamp'>;

export function isRecordOf(
  stored: PropagatedVersion | undefined,
  object: FederatedObject,
): boolean {
  return stored?.metadata.ownerReferences?.[0]?.uid === object.metadata.uid;
}

/** The annotation's value, such as `east=UID,west=UID`. */
export function formatPlacements(placements: Placements): string {
  return [...placements]
    .sort(([a], [b]) => byText(a, b))
    .map((pair) => pair.join('='))
    .join(',');
}

/**
 * The placements on record. KubeFed and kubeloop 0.1.0 listed members by name alone. Such an entry
 * counts for a registration that existed when the host last wrote the list. So does an entry of the
 * object's status, because a namespace that is being deleted may lose the PropagatedVersion first.
 */
export function recordedPlacements(
  object: FederatedObject,
  stored: PropagatedVersion | undefined,
  registrations: readonly Registration[],
): Placements {
  const own = isRecordOf(stored, object) ? stored : undefined;
  const text = own?.metadata.annotations?.[kubeloopAnnotations.placedOn];
  const pairs = (text ? text.split(',') : []).map((it) => it.split('='));
  const placements = new Map(pairs.map(([name = '', uid = noRegistration]) => [name, uid]));

  const entries = text === undefined ? (object.status?.clusters ?? []) : [];
  const listed = new Set([
    ...listedIn(own),
    ...entries
      .filter((entry) => (own ? showsCopy(entry) : entry.status !== codes.unrecorded))
      .map(({ name }) => name),
  ]);
  const condition = object.status?.conditions?.find(({ type }) => type === 'Propagation');
  const times = [condition?.lastUpdateTime, own?.metadata.creationTimestamp];
  for (const { name, uid, creationTimestamp } of registrations) {
    if (placements.has(name) || !listed.has(name)) continue;
    if (times.some((time) => Date.parse(creationTimestamp) <= Date.parse(time ?? '')))
      placements.set(name, uid);
  }
  return placements;
}

/** What {@link placementsBefore} and {@link placementsAfter} need to know of a member. */
interface PlacedMember {
  readonly name: string;
  readonly registration: string;
  readonly isPlaced: boolean;
}

/**
 * The placements to store before any member is written. `receiving` are the placed members that
 * hold a copy, or may get one in this run.
 */
export function placementsBefore(
  recorded: Placements,
  stored: PropagatedVersion | undefined,
  receiving: readonly PlacedMember[],
): Placements {
  return new Map([
    // Otherwise the next write of the status would make an entry that does not count look recent.
    ...listedIn(stored).map((name) => [name, noRegistration] as const),
    ...recorded,
    ...receiving.map(({ name, registration }) => [name, registration] as const),
  ]);
}

/** The placements to keep after a run: where the object is placed, or a copy may be left. */
export function placementsAfter(
  before: Placements,
  outcomes: readonly { readonly member: PlacedMember; readonly version?: string }[],
): Placements {
  return new Map(
    outcomes
      .filter(({ member, version }) => member.isPlaced || version !== undefined)
      .map(({ member }) => [member.name, member.registration] as const)
      .filter(([name, registration]) => before.get(name) === registration),
  );
}

function listedIn(stored: PropagatedVersion | undefined): string[] {
  return stored?.status?.clusterVersions?.map(({ clusterName }) => clusterName) ?? [];
}
