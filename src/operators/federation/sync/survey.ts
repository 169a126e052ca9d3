import { Namespace } from '../../../api/core/v1.js';
import type { BaseContext, ClusterInfo } from '../../../index.js';
import { KubeFedCluster } from '../api/core.js';
import { isNamespaceKind, type ClusterEntry, type FederatedObject } from '../api/federated.js';
import { readLimit } from '../control/reads.js';
import { coded } from '../rules/errors.js';
import { versionHashes, type Hashes } from '../rules/hashes.js';
import { place, type Member, type NamespaceLimit } from '../rules/placement.js';
import type { Setup } from '../rules/setup.js';
import { showsCopy } from '../rules/status.js';
import { storedVersions, unknownVersion } from '../rules/versions.js';
import { readRecord, type VersionRecord } from './version-record.js';

/** A member, with what the host knows of one object's copy there. */
export interface Site extends ClusterInfo {
  readonly isPlaced: boolean;
  /** Absent where the member holds no copy. */
  readonly version: string | undefined;
  readonly entry: ClusterEntry | undefined;
}

export interface Survey {
  readonly sites: readonly Site[];
  readonly limit: NamespaceLimit;
  readonly hashes: Hashes;
  readonly record: VersionRecord;
  /** For a FederatedNamespace. */
  readonly hostNamespace: Namespace | undefined;
}

/** Reads all that the host knows. A read that fails throws, so nothing is done on a guess. */
export async function survey(
  setup: Setup,
  object: FederatedObject,
  ctx: BaseContext,
): Promise<Survey> {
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
  const sites = members.map((member) => {
    const entry = entries.get(member.name);
    const shown = entry && showsCopy(entry) ? unknownVersion : undefined;
    const version = versions.get(member.name) ?? shown;
    return { ...member, isPlaced: placed.has(member.name), version, entry };
  });
  return { sites, limit, hashes, record, hostNamespace };
}

/**
 * Asks the host itself whether a member is outside the placement. Each cache has its own delay, so
 * together they can show a placement that never was, and a deletion cannot be undone.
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

/** Whether calls are worth sending. One that refuses them answers at once, and says why. */
export function isUsable({ state }: ClusterInfo): boolean {
  return !['disabled', 'unreachable', 'connecting'].includes(state);
}
