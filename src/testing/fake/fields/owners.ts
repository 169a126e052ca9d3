import type { ManagedFieldsEntry } from '../../../objects/types.js';
import { compareText } from '../model/document.js';
import { parseFieldSet, union, type FieldSet } from './field-set.js';

/** An entry of `managedFields`. */
export interface Owner {
  readonly manager: string;
  readonly operation: string;
  readonly apiVersion: string;
  readonly subresource: string;
  readonly time?: string;
  readonly fields: FieldSet | undefined;
}

const maxUpdaters = 10;

/** An Apply entry is the same owner in every API version; Update entries are one per version. */
function identityOf({ manager, operation, subresource, apiVersion }: Owner): string {
  return [manager, operation, subresource, operation === 'Apply' ? '' : apiVersion].join('\n');
}

export function sameOwner(a: Owner, b: Owner): boolean {
  return identityOf(a) === identityOf(b);
}

/** The owners in well-formed entries. Of two entries for one owner, the later counts. */
export function ownersOf(entries: readonly ManagedFieldsEntry[] = []): Owner[] {
  const owners = entries.map((entry) => ({
    manager: entry.manager ?? '',
    operation: entry.operation!,
    apiVersion: entry.apiVersion!,
    subresource: entry.subresource ?? '',
    time: entry.time,
    fields: entry.fieldsV1 as FieldSet | undefined,
  }));
  return [...new Map(owners.map((owner) => [identityOf(owner), owner])).values()];
}

/** The owners in entries that a client wrote, or `undefined` if one is malformed. */
export function parseOwners(entries: readonly ManagedFieldsEntry[] = []): Owner[] | undefined {
  const wellFormed = entries.every(
    ({ operation, apiVersion, fieldsType }) =>
      (operation === 'Apply' || operation === 'Update') && apiVersion && fieldsType === 'FieldsV1',
  );
  if (!wellFormed) return undefined;
  try {
    return ownersOf(entries).map((owner) => ({
      ...owner,
      fields: parseFieldSet(owner.fields ?? {}),
    }));
  } catch {
    return undefined;
  }
}

export function entriesOf(owners: readonly Owner[]): ManagedFieldsEntry[] | undefined {
  const entries = owners
    .filter(({ fields }) => fields)
    .sort(inOrder)
    .map(({ manager, operation, apiVersion, time, fields, subresource }) => ({
      ...(manager && { manager }),
      operation,
      apiVersion,
      ...(time && { time }),
      fieldsType: 'FieldsV1',
      fieldsV1: fields,
      ...(subresource && { subresource }),
    }));
  return entries.length > 0 ? entries : undefined;
}

function inOrder(a: Owner, b: Owner): number {
  return (
    compareText(a.operation, b.operation) ||
    compareText(a.time ?? '', b.time ?? '') ||
    compareText(a.manager, b.manager) ||
    compareText(a.apiVersion, b.apiVersion) ||
    compareText(a.subresource, b.subresource)
  );
}

/** Folds the oldest updaters into one entry for each version, until few enough are left. */
export function capUpdaters(owners: readonly Owner[]): Owner[] {
  const result = owners.filter(({ fields }) => fields);
  const updaters = result.filter(({ operation }) => operation === 'Update').sort(inOrder);
  const oldest = new Map<string, Owner>();
  let excess = updaters.length - maxUpdaters;
  for (const owner of updaters) {
    if (excess <= 0) break;
    const first = oldest.get(owner.apiVersion);
    const fields = union(first?.fields, owner.fields);
    const folded = first
      ? { ...owner, manager: 'ancient-changes', subresource: '', fields }
      : owner;
    oldest.set(owner.apiVersion, folded);
    if (!first) continue;
    result[result.indexOf(owner)] = folded;
    result.splice(result.indexOf(first), 1);
    excess--;
  }
  return result;
}
