import { isDeepStrictEqual } from 'node:util';
import type { ClusterContext, Resource } from '../../../index.js';
import { ClusterPropagatedVersion, PropagatedVersion, type VersionStatus } from '../api/core.js';
import type { FederatedObject } from '../api/federated.js';
import type { FederatedType } from '../rules/type-config.js';
import { versionNames } from '../rules/versions.js';

/** The PropagatedVersion of one federated object, which may not exist yet. */
export interface VersionRecord {
  readonly name: string;
  readonly stored: PropagatedVersion | undefined;
}

export function versionKindOf({ federated }: FederatedType): Resource<PropagatedVersion> {
  return federated.scope === 'Cluster' ? ClusterPropagatedVersion : PropagatedVersion;
}

/** Uses KubeFed's name, unless a kind of the same name in another group already owns that record. */
export async function readRecord(
  host: ClusterContext,
  type: FederatedType,
  object: FederatedObject,
): Promise<VersionRecord> {
  const [name, fallback] = versionNames(type.target, object.metadata.name);
  const stored = await host.get(versionKindOf(type), name);
  const [owner] = stored?.metadata.ownerReferences ?? [];
  const isOwnedByOtherKind =
    owner &&
    !(owner.kind === object.kind && owner.apiVersion.startsWith(`${type.federated.group}/`));
  if (stored && !isOwnedByOtherKind) return { name, stored };
  const second = await host.get(versionKindOf(type), fallback);
  return second || isOwnedByOtherKind ? { name: fallback, stored: second } : { name, stored };
}

export async function writeRecord(
  host: ClusterContext,
  type: FederatedType,
  object: FederatedObject,
  record: VersionRecord,
  status: VersionStatus,
): Promise<void> {
  const kind = versionKindOf(type);
  const { name, uid } = object.metadata;
  const ownerReferences = [{ apiVersion: object.apiVersion, kind: object.kind, name, uid }];
  const metadata = { name: record.name, ownerReferences };
  let stored = record.stored ?? (await host.create(kind, { metadata }, { owner: false }));
  if (stored.metadata.ownerReferences?.[0]?.uid !== uid)
    stored = await host.patch(kind, stored, { metadata });
  if (!isDeepStrictEqual(stored.status, status))
    await host.update(kind, { ...stored, status }, { subresource: 'status' });
}
