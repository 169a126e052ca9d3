import type { KubernetesObject } from '../../../index.js';
import { isRecord } from '../../shared.js';
import { managedLabel } from '../api/names.js';
import type { Settings } from './config.js';
import { at, contains, pointerOf } from './json.js';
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

/** The pointers of the values in `before` that `after` has changed or lost. */
export function overwrittenIn(before: unknown, after: unknown, path: string[] = []): string[] {
  if (isRecord(before))
    return Object.entries(before).flatMap(([name, part]) =>
      overwrittenIn(part, at(after, name), [...path, name]),
    );
  if (!Array.isArray(before) || !before.every(isRecord))
    return contains(after, before) ? [] : [pointerOf(path)];
  // A list of mappings may gain items, and those may gain fields.
  const items: unknown[] = Array.isArray(after) ? after : [];
  return before.flatMap((old, index) =>
    items.some((it) => overwrittenIn(old, it).length === 0)
      ? []
      : overwrittenIn(old, items[index], [...path, String(index)]),
  );
}
