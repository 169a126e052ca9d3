import type { KubernetesObject } from '../../../index.js';
import { managedLabel } from '../api/names.js';
import type { Settings } from './config.js';
import { codes } from './status.js';

/** The status codes for an object in a member that may not be taken over. */
export type AdoptionBlocker = typeof codes.exists | typeof codes.optedOut;

export function isManaged(object: Pick<KubernetesObject, 'metadata'> | undefined): boolean {
  return object?.metadata.labels?.[managedLabel] === 'true';
}

/** Why a member's object must be left alone, if it must. The host's own Namespace is always adopted. */
export function adoptionBlockerOf(
  live: KubernetesObject,
  { adopts }: Settings,
  hostNamespaceUid: string | undefined,
): AdoptionBlocker | undefined {
  if (isManaged(live)) return undefined;
  if (!adopts && live.metadata.uid !== hostNamespaceUid) return codes.exists;
  return live.metadata.labels?.[managedLabel] === 'false' ? codes.optedOut : undefined;
}
