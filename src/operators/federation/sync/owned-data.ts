// The garbage collector deletes a claim with its owner, such as a StatefulSet with
// `whenDeleted: Delete` or a database's custom resource.

import { PersistentVolumeClaim } from '../../../api/core/v1.js';
import type { Client, KubernetesObject, StoredMeta } from '../../../index.js';
import { groupKindOf, isCustomKind } from '../rules/kinds.js';
import { codes } from '../rules/status.js';
import { held, type Kept } from '../rules/removal.js';

/** The hold on a copy that owns a claim, directly or through other objects, if it does. */
export async function holdForOwnedClaim(
  live: Client,
  copy: KubernetesObject,
  member: string,
): Promise<Kept | undefined> {
  const kind = groupKindOf(copy);
  if (kind.kind !== 'StatefulSet' && !isCustomKind(kind)) return undefined;
  const visited = new Set<string>();
  const isOwned = async ({ namespace, ownerReferences = [] }: StoredMeta): Promise<boolean> => {
    for (const reference of ownerReferences) {
      if (reference.uid === copy.metadata.uid) return true;
      // A claim that a Pod owns is an ephemeral volume.
      if (reference.kind === 'Pod' || visited.has(reference.uid)) continue;
      visited.add(reference.uid);
      const ownerKind = await live.kind(groupKindOf(reference));
      const owner = ownerKind && (await live.get(ownerKind, { namespace, name: reference.name }));
      if (owner && (await isOwned(owner.metadata))) return true;
    }
    return false;
  };
  const selection = { namespace: copy.metadata.namespace, metadataOnly: true };
  for (const { metadata } of await live.list(PersistentVolumeClaim, selection)) {
    if (await isOwned(metadata))
      return held(codes.held, member, `it owns the PersistentVolumeClaim ${metadata.name}`);
  }
  return undefined;
}
