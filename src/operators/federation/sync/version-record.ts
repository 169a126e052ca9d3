import { isDeepStrictEqual } from 'node:util';
import type { ClusterContext, Resource } from '../../../index.js';
import { ClusterPropagatedVersion, PropagatedVersion, type VersionStatus } from '../api/core.js';
import type { FederatedObject } from '../api/federated.js';
import { kubeloopAnnotations } from '../api/names.js';
import { formatInherited, type InheritedCopies } from '../rules/inherited.js';
import { formatPlacements, isRecordOf, type Placements } from '../rules/records.js';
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
  host: Pick<ClusterContext, 'get'>,
  type: FederatedType,
  object: FederatedObject,
): Promise<VersionRecord> {
  const [name, fallback] = versionNames(type.target, object.metadata.name);
  const { namespace } = object.metadata;
  const stored = await host.get(versionKindOf(type), { namespace, name });
  const [owner] = stored?.metadata.ownerReferences ?? [];
  const isOwnedByOtherKind =
    owner &&
    !(owner.kind === object.kind && owner.apiVersion.startsWith(`${type.federated.group}/`));
  if (stored && !isOwnedByOtherKind) return { name, stored };
  const second = await host.get(versionKindOf(type), { namespace, name: fallback });
  return second || isOwnedByOtherKind ? { name: fallback, stored: second } : { name, stored };
}

/** What a record's annotations say. */
export interface RecordNotes {
  readonly placements: Placements;
  readonly inherited: InheritedCopies;
}

/** Stores the notes if they differ from the known ones, and makes the record this object's. */
export async function writeNotes(
  host: ClusterContext,
  type: FederatedType,
  object: FederatedObject,
  { name, stored }: VersionRecord,
  known: RecordNotes | undefined,
  notes: RecordNotes,
): Promise<PropagatedVersion> {
  const annotations = annotationsOf(notes);
  const isKnown = known && isDeepStrictEqual(annotations, annotationsOf(known));
  if (stored && isRecordOf(stored, object) && isKnown) return stored;
  const { apiVersion, kind, metadata: owner } = object;
  const metadata = {
    name,
    ownerReferences: [{ apiVersion, kind, name: owner.name, uid: owner.uid }],
    annotations,
  };
  if (!stored) return host.create(versionKindOf(type), { metadata }, { owner: false });
  const inherited = annotations[kubeloopAnnotations.inherited] ?? null;
  return host.patch(versionKindOf(type), stored, {
    metadata: {
      ...metadata,
      annotations: { ...annotations, [kubeloopAnnotations.inherited]: inherited },
    },
  });
}

function annotationsOf({ placements, inherited }: RecordNotes): Record<string, string> {
  return {
    [kubeloopAnnotations.placedOn]: formatPlacements(placements),
    ...(inherited.size > 0 && { [kubeloopAnnotations.inherited]: formatInherited(inherited) }),
  };
}

export async function writeVersions(
  host: ClusterContext,
  type: FederatedType,
  stored: PropagatedVersion,
  status: VersionStatus,
): Promise<void> {
  if (!isDeepStrictEqual(stored.status, status))
    await host.update(versionKindOf(type), { ...stored, status }, { subresource: 'status' });
}
