// The garbage collector deletes what a copy owns: the claims of a StatefulSet with
// `whenDeleted: Delete` or of a database's custom resource, or the Namespace of a tenant's.

import { CustomResourceDefinition } from '../../../api/apiextensions/v1.js';
import { Namespace, PersistentVolume, PersistentVolumeClaim } from '../../../api/core/v1.js';
import {
  isForbidden,
  type Client,
  type KubernetesObject,
  type Resource,
  type StoredMeta,
} from '../../../index.js';
import { isNamespaceKind } from '../api/federated.js';
import { groupKindOf, isCustomKind } from '../rules/kinds.js';
import { codes } from '../rules/status.js';
import { held, holdForData, type Kept } from '../rules/removal.js';
import { whyNamespaceStays } from './namespace-contents.js';

export function oftenOwnsData(copy: KubernetesObject): boolean {
  const kind = groupKindOf(copy);
  return kind.kind === 'StatefulSet' || isCustomKind(kind);
}

/** Why a copy must stay for what it holds or owns, if it must. */
export async function whyContentsKeep(
  live: Client,
  copy: KubernetesObject,
  member: string,
): Promise<Kept | undefined> {
  const kind = groupKindOf(copy);
  if (isNamespaceKind(kind)) return whyNamespaceStays(live, copy.metadata.name, member);
  return holdForData(kind, member) ?? holdForOwnedData(live, copy, member);
}

/** The hold on a copy that owns data, directly or through other objects, if it does. */
async function holdForOwnedData(
  live: Client,
  copy: KubernetesObject,
  member: string,
): Promise<Kept | undefined> {
  // An account with narrow rights can still remove the kinds that own no data by design.
  const unlessForbidden = (error: unknown): undefined => {
    if (!isForbidden(error) || oftenOwnsData(copy)) throw error;
    return undefined;
  };
  const verdicts = new Map([[copy.metadata.uid, true]]);
  const isOwned = async ({ namespace, ownerReferences = [] }: StoredMeta): Promise<boolean> => {
    // A claim that a Pod owns is an ephemeral volume.
    for (const reference of ownerReferences.filter((it) => it.kind !== 'Pod')) {
      if (!verdicts.has(reference.uid)) {
        verdicts.set(reference.uid, false);
        const ownerKind = await live.kind(groupKindOf(reference));
        const owner =
          ownerKind &&
          (await live.get(ownerKind, { namespace, name: reference.name }).catch(unlessForbidden));
        verdicts.set(reference.uid, owner !== undefined && (await isOwned(owner.metadata)));
      }
      if (verdicts.get(reference.uid)) return true;
    }
    return false;
  };
  const { namespace } = copy.metadata;
  const owned: readonly Resource[] = namespace
    ? [PersistentVolumeClaim]
    : [PersistentVolumeClaim, PersistentVolume, CustomResourceDefinition, Namespace];
  for (const it of owned) {
    const objects = await live.list(it, { namespace, metadataOnly: true }).catch(unlessForbidden);
    for (const { metadata } of objects ?? []) {
      if (!(await isOwned(metadata))) continue;
      if (it === Namespace && !(await whyNamespaceStays(live, metadata.name, member))) continue;
      return held(codes.held, member, `it owns the ${it.kind} ${metadata.name}`);
    }
  }
  return undefined;
}
