import { fieldIn, type FieldSet } from '../objects/field-set.js';
import { deepFreeze, merged } from '../objects/json.js';
import { reusing } from '../objects/sharing.js';
import type { KubernetesObject, ManagedFieldsEntry } from '../objects/types.js';

/** Starts the name of the annotation in which `apply` keeps the hash of its input. */
export const appliedPrefix = 'kubeloop.dev/applied-';

// Beside the objects rather than in them, so that they stay plain JSON.
const appliedEntries = new WeakMap<object, readonly ManagedFieldsEntry[]>();
const trimmedReplies = new WeakMap<object, KubernetesObject>();

/** The object as caches hold it: frozen, and without `managedFields`. */
export function trim<T extends KubernetesObject>(object: T, freeze = deepFreeze): T {
  if (!object.metadata.managedFields) return freeze(object);
  const known = trimmedReplies.get(object);
  if (known) return known as T;
  const { managedFields, ...metadata } = object.metadata;
  const trimmed = freeze(merged(object, { metadata }));
  const ours = managedFields.filter(isAppliedByUs);
  if (ours.length > 0) appliedEntries.set(trimmed, freeze(ours));
  return trimmed;
}

/** `trim` for the reply to a write. The writer trims it too, and then gets the cache's copy. */
export function trimReply<T extends KubernetesObject>(reply: T, freeze = deepFreeze): T {
  const trimmed = trim(reply, freeze);
  if (trimmed !== reply) trimmedReplies.set(reply, trimmed);
  return trimmed;
}

/** Whether `trim` needs the `managedFields` of an object with these annotations. */
export function wasAppliedByUs(annotations: Readonly<Record<string, string>>): boolean {
  for (const name in annotations) if (name.startsWith(appliedPrefix)) return true;
  return false;
}

/** The next version of a trimmed object, sharing its unchanged parts with the last. */
export function nextVersionOf<T extends KubernetesObject>(last: T, next: T): T {
  const mixed = reusing(last, next);
  const ours = appliedEntries.get(next);
  if (ours) appliedEntries.set(mixed, reusing(appliedEntries.get(last), ours));
  return mixed;
}

/** The fields of a trimmed object that a manager owns through `ctx.apply`. */
export function appliedFields(
  object: object | undefined,
  manager: string | undefined,
): FieldSet | undefined {
  return object && appliedEntries.get(object)?.find((it) => it.manager === manager)?.fieldsV1;
}

/** The metadata alone, less kubectl's copy of the whole object. */
export function metadataOf(
  { apiVersion, kind, metadata }: KubernetesObject,
  freeze = deepFreeze,
): KubernetesObject {
  const { managedFields: _fields, ...kept } = metadata;
  if (kept.annotations) {
    const { 'kubectl.kubernetes.io/last-applied-configuration': _copy, ...rest } = kept.annotations;
    kept.annotations = rest;
  }
  return freeze({ apiVersion, kind, metadata: kept });
}

function isAppliedByUs({ operation, subresource, fieldsV1 }: ManagedFieldsEntry): boolean {
  if (operation !== 'Apply' || subresource) return false;
  const annotations = fieldIn(fieldIn(fieldsV1, 'metadata'), 'annotations') ?? {};
  return Object.keys(annotations).some((step) => step.startsWith(`f:${appliedPrefix}`));
}
