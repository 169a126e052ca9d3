import { randomUUID } from 'node:crypto';
import { canonicalJson, jsonEqual, valueAt } from '../../../objects/json.js';
import { contextOf, hasStatus, type Call } from '../kinds/call.js';
import {
  validateFinalizerNames,
  validateMetadata,
  validateMetadataChange,
} from '../kinds/metadata.js';
import { draftOf, timestamp, withValueAt, type Doc } from '../model/document.js';
import type { FieldError } from '../model/field-errors.js';
import { invalid } from '../model/status.js';

/** Turns an admitted draft into the object to create, or throws why it is invalid. */
export function prepareCreation(call: Call, admitted: Doc): Doc {
  const { kind } = call;
  const { rules } = kind;
  const object = draftOf(admitted, { uid: randomUUID(), creationTimestamp: timestamp() });
  const { metadata } = object;
  if (rules.generation) metadata.generation = 1;
  if (hasStatus(kind) && !rules.createsStatus) {
    object.status = kind.custom ? undefined : kind.decode({}).status;
  }
  rules.prepare?.(object, undefined, contextOf(call));
  refuse(call, object, [
    ...validateMetadata(metadata, rules.names),
    ...validateFinalizerNames(kind, metadata),
    ...(rules.validate?.(object, undefined, contextOf(call)) ?? []),
  ]);
  return object;
}

/** Removes what only the server may set on a new object. */
export function wipeSystemFields({ metadata }: Doc): void {
  delete metadata.uid;
  delete metadata.creationTimestamp;
  delete metadata.deletionTimestamp;
  delete metadata.deletionGracePeriodSeconds;
}

/** Turns an admitted draft into the object that replaces `old`, or throws why it is invalid. */
export function prepareUpdate(call: Call, admitted: Doc, old: Doc): Doc {
  const { kind, subresource } = call;
  const { rules } = kind;
  const object = subresource === 'status' ? withStatusOnly(call, admitted, old) : draftOf(admitted);
  if (subresource !== 'status' && hasStatus(kind)) object.status = old.status;
  rules.prepare?.(object, old, contextOf(call));

  const { metadata } = object;
  const { generation, uid, creationTimestamp, deletionTimestamp } = old.metadata;
  const counts = rules.generation && subresource !== 'status';
  const changed = counts && !jsonEqual(rules.generation(object), rules.generation(old));
  metadata.generation = changed ? (generation ?? 0) + 1 : generation;
  metadata.uid ??= uid;
  metadata.creationTimestamp = creationTimestamp;
  metadata.deletionTimestamp = deletionTimestamp ?? metadata.deletionTimestamp;
  metadata.deletionGracePeriodSeconds ??= old.metadata.deletionGracePeriodSeconds;
  refuse(call, object, [
    ...validateMetadata(metadata, 'segment'),
    ...validateMetadataChange(metadata, old.metadata),
    ...validateFinalizerNames(kind, metadata),
    ...(rules.validate?.(object, old, contextOf(call)) ?? []),
  ]);
  return object;
}

/** A custom kind takes nothing else from a write to `/status`; built-in kinds take metadata too. */
function withStatusOnly({ kind }: Call, admitted: Doc, old: Doc): Doc {
  const { status, metadata } = admitted;
  if (kind.custom) return draftOf({ ...old, status }, { managedFields: metadata.managedFields });
  const kept = [['spec'], ...(kind.rules.keptByStatus ?? [])];
  return draftOf(
    kept.reduce((draft, path) => withValueAt(draft, path, valueAt(old, path)), admitted),
  );
}

function refuse({ kind, warnings }: Call, object: Doc, errors: FieldError[]): void {
  const { metadata } = object;
  const group = kind.collection === 'events' ? '' : kind.group;
  if (errors.length > 0) throw invalid({ group, kind: object.kind }, metadata.name ?? '', errors);
  delete metadata.selfLink;
  const owners = new Map(metadata.ownerReferences?.map((owner) => [canonicalJson(owner), owner]));
  if (owners.size === (metadata.ownerReferences?.length ?? 0)) return;
  metadata.ownerReferences = [...owners.values()];
  warnings.push('.metadata.ownerReferences contains duplicate entries; they were dropped');
}
