import { Namespace } from '../../../api/core/v1.js';
import type { BaseContext, ClusterInfo } from '../../../index.js';
import { KubeFedCluster, type VersionStatus } from '../api/core.js';
import { isNamespaceKind, type ClusterEntry, type FederatedObject } from '../api/federated.js';
import { readConfig, readLimit } from '../reads.js';
import { isReady, notReadyReason } from '../rules/cluster.js';
import { coded } from '../rules/errors.js';
import { versionHashes, type Hashes } from '../rules/hashes.js';
import { identityOf } from '../rules/identity.js';
import { pausedBy } from '../rules/pause.js';
import { place, type NamespaceLimit } from '../rules/placement.js';
import { recordedPlacements, type Placements } from '../rules/records.js';
import type { Setup } from '../rules/setup.js';
import { mayShowCopy, showsCopy } from '../rules/status.js';
import { storedVersions, unknownVersion } from '../rules/versions.js';
import { isPulled } from '../rules/work.js';
import { readRecord, type VersionRecord } from './version-record.js';

export interface RegisteredMember extends ClusterInfo {
  readonly cluster: KubeFedCluster;
}

/** A member, with what the host knows of one object's copy there. */
export interface MemberState extends ClusterInfo {
  /** The UID of its KubeFedCluster. */
  readonly registration: string;
  /** The cluster's own ID, which outlasts a registration, if it could be read. */
  readonly identity: string | undefined;
  /** Whether an agent in the member carries out the hub's orders. */
  readonly isPulled: boolean;
  readonly isPlaced: boolean;
  /** Whether the host recorded placing the object on this registration. */
  readonly isRecorded: boolean;
  /** What stops the writes to this copy, as a clause. */
  readonly pausedBy: string | undefined;
  /** The recorded version of the copy. Absent where the member is not known to hold one. */
  readonly version: string | undefined;
  /** The member's entry in the object's stored status. */
  readonly entry: ClusterEntry | undefined;
}

/** What the host knows of one federated object, at the start of a run. */
export interface HostState {
  readonly members: readonly MemberState[];
  readonly limit: NamespaceLimit;
  readonly hashes: Hashes;
  /** The versions that the last run recorded. */
  readonly versions: VersionStatus | undefined;
  readonly placements: Placements;
  /** For a FederatedNamespace: the host's Namespace of that name. */
  readonly hostNamespace: Namespace | undefined;
}

/** Reads all that the host knows. A read that fails throws, so nothing is done on a guess. */
export async function readHostState(
  setup: Setup,
  object: FederatedObject,
  ctx: BaseContext,
): Promise<HostState & { readonly record: VersionRecord }> {
  const { type } = setup;
  const { namespace } = object.metadata;
  const [members, config, limit, record, hostNamespace] = await Promise.all([
    readMembers(setup, ctx),
    readConfig(ctx, setup),
    readLimit(ctx, setup, namespace),
    readRecord(ctx, type, object),
    isNamespaceKind(type.target) ? ctx.get(Namespace, object.metadata.name) : undefined,
  ]);
  const hashes = versionHashes(object.spec);
  const registrations = members.map(({ cluster }) => cluster.metadata);
  const placements = recordedPlacements(object, record.stored, registrations);
  const known = { limit, hashes, versions: record.stored?.status, placements, hostNamespace };
  const pauseOf = (cluster: KubeFedCluster) => pausedBy(object, limit, cluster, config);
  return { ...known, record, members: memberStates(object, members, known, pauseOf) };
}

/** Joins each member with the object's placement and records. */
export function memberStates(
  object: FederatedObject,
  members: readonly RegisteredMember[],
  { limit, hashes, versions: stored, placements }: Omit<HostState, 'members' | 'hostNamespace'>,
  pauseOf: (cluster: KubeFedCluster) => string | undefined,
): MemberState[] {
  const placed = coded('ComputePlacementFailed', () => place(object, limit, members));
  const versions = storedVersions(stored, hashes);
  const entries = new Map(object.status?.clusters?.map((entry) => [entry.name, entry]));
  return members.map(({ name, labels, state, reason, cluster }): MemberState => {
    const entry = entries.get(name);
    const registration = cluster.metadata.uid;
    const isPlaced = placed.has(name);
    const isRecorded = placements.get(name) === registration;
    // A copy that is to be removed may have been written by a run that ended before it stored a version.
    const mayHoldCopy = isPlaced ? entry && showsCopy(entry) : !entry || mayShowCopy(entry);
    const known = versions.get(name) ?? (mayHoldCopy ? unknownVersion : undefined);
    const version = isPlaced || isRecorded ? known : undefined;
    // This runs for each copy, and a spread costs many times as much as a literal.
    return {
      name,
      labels,
      state,
      reason,
      registration,
      identity: identityOf(cluster),
      isPulled: isPulled(cluster),
      isPlaced,
      isRecorded,
      pausedBy: pauseOf(cluster),
      version,
      entry,
    };
  });
}

/**
 * The members, each with its KubeFedCluster. The runtime's list can be behind a member that has joined
 * again, so the labels are taken from the same object as the registration.
 */
export async function readMembers(
  { namespace }: Setup,
  ctx: BaseContext,
): Promise<RegisteredMember[]> {
  const [members, clusters] = await Promise.all([
    ctx.clusters(),
    ctx.list(KubeFedCluster, { namespace }),
  ]);
  const byName = new Map(members.map((it) => [it.name, it]));
  return clusters.map((cluster): RegisteredMember => {
    const { name, labels = {} } = cluster.metadata;
    const listed = byName.get(name);
    if (!isReady(cluster))
      return { name, labels, state: 'disabled', reason: listed?.reason ?? notReadyReason, cluster };
    // The runtime has no connection to a pulled member, and does not list it.
    if (isPulled(cluster)) return { name, labels, state: 'ready', cluster };
    return { name, labels, state: listed?.state ?? 'disabled', reason: listed?.reason, cluster };
  });
}

/** Whether to send calls to a member. A `forbidden` one counts: it answers at once, and says why. */
export function isUsable({ state, pausedBy }: MemberState): boolean {
  return !pausedBy && !['disabled', 'unreachable', 'connecting'].includes(state);
}
