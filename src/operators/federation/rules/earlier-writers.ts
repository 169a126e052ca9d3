// KubeFed and kubeloop 0.1.0 replaced a copy whole, so `Update` entries of `managedFields` hold what
// their templates stated. An apply can remove those fields only after it has inherited them.

import type { KubernetesObject, ManagedFieldsEntry } from '../../../index.js';
import { managedLabel } from '../api/names.js';
import { at } from './json.js';

/** For the patches of a copy, whose fields no template stated. */
export const patchManager = 'federation/patch';

const ownManager = /^federation[^/]*\/sync-/;
/** KubeFed's manager is named after its binary, and other controllers have such names too. */
const kubefedManager = /^(controller-manager|hyperfed|kubefed.*)$/;

export function holdsLabel({ fieldsV1 }: ManagedFieldsEntry): boolean {
  return at(fieldsV1, 'f:metadata', 'f:labels', `f:${managedLabel}`) !== undefined;
}

/** Whether the apply inherits this entry. {@link handedOver} gives all such fields this name. */
export function isOwnUpdate({ manager = '', operation, subresource }: ManagedFieldsEntry): boolean {
  return operation === 'Update' && !subresource && ownManager.test(manager);
}

/** Whether the hub or an agent wrote this entry. Each inherits the other's when a member changes mode. */
export function isFederationWrite(entry: ManagedFieldsEntry): boolean {
  return !entry.subresource && ownManager.test(entry.manager ?? '');
}

/** The entries of earlier federation controllers. The object must have its `managedFields`. */
export function earlierWritersOf({ metadata }: KubernetesObject): ManagedFieldsEntry[] {
  const updates = (metadata.managedFields ?? []).filter(isPlainUpdate);
  const isLabelledByHand = updates.some(
    (it) => holdsLabel(it) && it.manager?.startsWith('kubectl'),
  );
  return updates.filter(
    (it) =>
      isOwnUpdate(it) ||
      (kubefedManager.test(it.manager ?? '') && (holdsLabel(it) || isLabelledByHand)),
  );
}

/**
 * The `managedFields` in which all that came from a template is under our name. `stated` is the entry
 * that an apply of the earlier template gives, if that template is still known. It covers what the
 * author of an adopted object wrote first, and so holds in the earlier controller's place.
 */
export function handedOver(
  copy: KubernetesObject,
  stated: ManagedFieldsEntry | undefined,
): ManagedFieldsEntry[] {
  const writers = earlierWritersOf(copy);
  const asOurs = (entry: ManagedFieldsEntry, id: number | string): ManagedFieldsEntry => ({
    ...entry,
    manager: `federation/sync-inherited-${id}`,
    operation: 'Update',
  });
  const entries = (copy.metadata.managedFields ?? [])
    .filter(({ manager }) => !stated || manager !== asOurs(stated, 'template').manager)
    .map((it, index) => (writers.includes(it) && !isOwnUpdate(it) ? asOurs(it, index) : it));
  return stated ? [...entries, asOurs(stated, 'template')] : entries;
}

function isPlainUpdate({ operation, subresource }: ManagedFieldsEntry): boolean {
  return operation === 'Update' && !subresource;
}
