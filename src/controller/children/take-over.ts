import type { FieldSet } from '../../objects/field-set.js';
import { isRecord } from '../../objects/json.js';
import type { KubernetesObject, ManagedFieldsEntry } from '../../objects/types.js';

export interface Inheritance {
  /** The fields that our manager owns afterwards. */
  readonly owned: FieldSet | undefined;
  /** The entries to store, if there was anything to inherit. */
  readonly managedFields?: readonly ManagedFieldsEntry[];
}

/** Moves the fields of earlier managers to ours, so that the next apply removes those that it leaves out. */
export function inherit(
  live: KubernetesObject,
  manager: string,
  isPredecessor: (entry: ManagedFieldsEntry) => boolean,
): Inheritance {
  const entries = live.metadata.managedFields ?? [];
  const isOurs = (it: ManagedFieldsEntry): boolean =>
    it.manager === manager && it.operation === 'Apply' && !it.subresource;
  const ours = entries.find(isOurs);
  const theirs = entries.filter((it) => !isOurs(it) && !it.subresource && isPredecessor(it));
  if (theirs.length === 0) return { owned: ours?.fieldsV1 };
  const owned = theirs.reduce((set, it) => union(set, it.fieldsV1 ?? {}), ours?.fieldsV1 ?? {});
  const merged = { ...(ours ?? theirs[0]), manager, operation: 'Apply', fieldsV1: owned };
  return {
    owned,
    managedFields: [...entries.filter((it) => it !== ours && !theirs.includes(it)), merged],
  };
}

function union(a: FieldSet, b: FieldSet): FieldSet {
  const merged = { ...a, ...b };
  for (const [step, part] of Object.entries(a)) {
    const other = b[step];
    if (isRecord(part) && isRecord(other)) merged[step] = union(part, other);
  }
  return merged;
}
