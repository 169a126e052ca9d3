// KubeFed and kubeloop 0.1.0 replaced a copy whole, so `Update` entries of `managedFields` hold what
// their templates stated. An apply can remove those fields only after it has inherited them.

import type { KubernetesObject, ManagedFieldsEntry } from '../../../index.js';
import { isRecord } from '../../shared.js';
import { managedLabel } from '../api/names.js';
import { at, put, type Json } from './json.js';

const ownManager = /^federation[^/]*\/sync-/;
/** KubeFed's manager is named after its binary, and other controllers have such names too. */
const kubefedManager = /^(controller-manager|hyperfed|kubefed.*)$/;

/** What a replacement kept of the member's object, and so did not come from a template. */
const keptFields = [
  ['metadata', 'annotations'],
  ['metadata', 'finalizers'],
  ['secrets'],
  ['spec', 'claimRef'],
  ['spec', 'storageClassName'],
  ['spec', 'volumeName'],
];
const keptOfJob = [
  ['spec', 'selector'],
  ['spec', 'template', 'metadata', 'labels'],
];

export function holdsLabel({ fieldsV1 }: ManagedFieldsEntry): boolean {
  return at(fieldsV1, 'f:metadata', 'f:labels', `f:${managedLabel}`) !== undefined;
}

/** Whether the apply inherits this entry. {@link handedOver} gives all such fields this name. */
export function isOwnUpdate({ manager = '', operation, subresource }: ManagedFieldsEntry): boolean {
  return operation === 'Update' && !subresource && ownManager.test(manager);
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
 * The `managedFields` in which all that came from a template is under our name. That includes what
 * others wrote before the last replacement, as the author of an adopted object did: a value that
 * outlived the replacement was in the template too.
 */
export function handedOver(copy: KubernetesObject): ManagedFieldsEntry[] {
  const writers = earlierWritersOf(copy);
  const last =
    writers
      .map(({ time = '' }) => time)
      .sort()
      .at(-1) ?? '';
  const kept = copy.kind === 'Job' ? [...keptFields, ...keptOfJob] : keptFields;
  return (copy.metadata.managedFields ?? []).flatMap((entry, index) => {
    const manager = `federation/sync-inherited-${index}`;
    if (writers.includes(entry)) return isOwnUpdate(entry) ? entry : { ...entry, manager };
    if (!isPlainUpdate(entry) || !entry.time || entry.time >= last) return entry;
    const [theirs, ours] = split(entry.fieldsV1 ?? {}, kept);
    const parts = [
      { ...entry, fieldsV1: theirs },
      { ...entry, manager, fieldsV1: ours },
    ];
    return parts.filter(({ fieldsV1 }) => Object.keys(fieldsV1).length > 0);
  });
}

function isPlainUpdate({ operation, subresource }: ManagedFieldsEntry): boolean {
  return operation === 'Update' && !subresource;
}

/** The part of a set that is at these paths, and the rest. */
function split(set: Json, paths: readonly string[][]): [Json, Json] {
  const halves: [Json, Json] = [{}, {}];
  for (const [step, part] of Object.entries(set)) {
    const below = paths.filter(([name]) => step === `f:${name}`).map((path) => path.slice(1));
    if (below.length === 0 || !isRecord(part)) put(halves[1], step, part);
    else if (below.some((path) => path.length === 0)) put(halves[0], step, part);
    else
      for (const [side, half] of split(part, below).entries())
        if (Object.keys(half).length > 0) put(halves[side]!, step, half);
  }
  return halves;
}
