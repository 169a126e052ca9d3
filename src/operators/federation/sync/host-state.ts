import { Namespace } from '../../../api/core/v1.js';
import type { BaseContext, ClusterInfo } from '../../../index.js';
import { KubeFedCluster } from '../api/core.js';
import { isNamespaceKind, type ClusterEntry, type FederatedObject } from '../api/federated.js';
import { readLimit } from '../reads.js';
import { coded } from '../rules/errors.js';
import { versionHashes, type Hashes } from '../rules/hashes.js';
import { place, type Member, type NamespaceLimit } from '../rules/placement.js';
import type { Setup } from '../rules/setup.js';
import { showsCopy } from '../rules/status.js';
import { storedVersions, unknownVersion } from '../rules/versions.js';
import { readRecord, type VersionRecord } from './version-record.js';

/** A member, with what the host knows of one object's copy there. */
export interface MemberState extends ClusterInfo {
  readonly isPlaced: boolean;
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
  readonly record: VersionRecord;
  /** For a FederatedNamespace: the host's Namespace of that name. */
  readonly hostNamespace: Namespace | undefined;
}

/** Reads all that the host knows. A read that fails throws, so nothing is done on a guess. */
export async function readHostState(
  setup: Setup,
  object: FederatedObject,
  ctx: BaseContext,
): Promise<HostState> {
  const { type } = setup;
  const { namespace, name } = object.metadata;
  const [members, limit, record, hostNamespace] = await Promise.all([
    ctx.clusters(),
    readLimit(ctx, setup, namespace),
    readRecord(ctx, type, object),
    isNamespaceKind(type.target) ? ctx.get(Namespace, name) : undefined,
  ]);
  const placed = coded('ComputePlacementFailed', () => place(object, limit, members));
  const hashes = versionHashes(object.spec);
  const versions = storedVersions(record.stored?.status, hashes);
  const entries = new Map(object.status?.clusters?.map((entry) => [entry.name, entry]));
  const states = members.map((member) => {
    const entry = entries.get(member.name);
    const shown = entry && showsCopy(entry) ? unknownVersion : undefined;
    const version = versions.get(member.name) ?? shown;
    return { ...member, isPlaced: placed.has(member.name), version, entry };
  });
  return { members: states, limit, hashes, record, hostNamespace };
}

/**
 * Returns a check, by live reads, that a member is outside the placement. Each cache has its own
 * delay, so together they can show a placement that never existed, and a deletion cannot be undone.
 */
export function askIfUnplaced(
  setup: Setup,
  { metadata }: FederatedObject,
  { live }: BaseContext,
): (member: Member) => Promise<boolean> {
  const readShared = () =>
    Promise.all([
      live.get(setup.type.federated, metadata),
      readLimit(live, setup, metadata.namespace),
    ]);
  let shared: ReturnType<typeof readShared> | undefined;
  return async (member) => {
    const [[object, limit], cluster] = await Promise.all([
      (shared ??= readShared()),
      live.get(KubeFedCluster, { namespace: setup.namespace, name: member.name }),
    ]);
    const { name, labels = {} } = cluster?.metadata ?? member;
    return object !== undefined && place(object, limit, [{ name, labels }]).size === 0;
  };
}

/** Whether to send calls to a member. A `forbidden` one counts: it answers at once, and says why. */
export function isUsable({ state }: ClusterInfo): boolean {
  return !['disabled', 'unreachable', 'connecting'].includes(state);
}
