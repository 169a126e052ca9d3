import { isLeaf, ownsPath, type FieldSet } from '../../objects/field-set.js';
import { isRecord, jsonEqual } from '../../objects/json.js';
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

/**
 * The `managedFields` in which no `Update` entry shares a field with our apply, if one does now. An
 * `Apply` entry keeps its share, since its manager asks for that value.
 */
export function withoutSharers(
  entries: readonly ManagedFieldsEntry[],
  manager: string,
): ManagedFieldsEntry[] | undefined {
  const ours = entries.find((it) => it.manager === manager && it.operation === 'Apply')?.fieldsV1;
  const next = entries.map((it) =>
    ours && it.operation === 'Update' && !it.subresource
      ? { ...it, fieldsV1: difference(it.fieldsV1 ?? {}, ours) }
      : it,
  );
  return jsonEqual(next, entries) ? undefined : next.filter((it) => !isLeaf(it.fieldsV1 ?? {}));
}

/** A shared list item goes whole, or its defaults would outlive it as an invalid item. */
function difference(theirs: FieldSet, ours: FieldSet): FieldSet {
  const kept = Object.entries(theirs).flatMap(([step, part]) => {
    const shared = ours[step] as FieldSet | undefined;
    if (!shared || step === '.') return [[step, part]];
    if (!step.startsWith('f:') || isLeaf(part as FieldSet)) return [];
    const rest = difference(part as FieldSet, shared);
    return Object.keys(rest).some((it) => it !== '.') ? [[step, rest]] : [];
  });
  return Object.fromEntries(kept) as FieldSet;
}

/**
 * The `managedFields` of a child that a restore created anew, without the entry of the tool that did so.
 * That entry holds every field, so no later apply could remove one. Fields that nobody manages behave as
 * defaults do. We get the mark, since with no entry at all a server would invent one that holds everything.
 */
export function withoutRestorer(
  live: KubernetesObject,
  { restorer, manager, mark }: { restorer: string; manager: string; mark: string },
): ManagedFieldsEntry[] {
  const others = (live.metadata.managedFields ?? []).filter(
    (it) => it.manager !== restorer || it.subresource,
  );
  const fieldsV1 = { 'f:metadata': { 'f:annotations': { [`f:${mark}`]: {} } } };
  const { apiVersion } = live;
  return [...others, { manager, operation: 'Apply', apiVersion, fieldsType: 'FieldsV1', fieldsV1 }];
}

/** The manager that holds our mark on an object which we have never applied: the one that restored it. */
export function restorerOf(
  live: KubernetesObject,
  manager: string,
  mark: string,
): string | undefined {
  const entries = live.metadata.managedFields ?? [];
  if (entries.some((it) => it.manager === manager && it.operation === 'Apply')) return undefined;
  return entries.find((it) => ownsPath(it.fieldsV1, live, ['metadata', 'annotations', mark]))
    ?.manager;
}

/**
 * The `Update` entry of our manager, if it holds a value that we have just applied and that our `Apply`
 * entry lacks. Any other such entry is from the controller's own `ctx.update` or `ctx.patch`.
 */
export function applyRecordedAsUpdate(
  stored: KubernetesObject,
  manager: string,
  applied: object,
): ManagedFieldsEntry | undefined {
  const [update, apply] = ['Update', 'Apply'].map((operation) =>
    stored.metadata.managedFields?.find(
      (it) => it.manager === manager && it.operation === operation && !it.subresource,
    ),
  );
  const isMisfiled = (path: readonly string[]): boolean =>
    ownsPath(update?.fieldsV1, applied, path) && !ownsPath(apply?.fieldsV1, applied, path);
  return update && leafPaths(applied, []).some(isMisfiled) ? update : undefined;
}

/** A server records no manager for an empty list that it merges by item, so those are left out. */
function leafPaths(value: unknown, path: readonly string[]): (readonly string[])[] {
  if (value === undefined) return [];
  const entries = typeof value === 'object' && value !== null ? Object.entries(value) : [];
  if (entries.length === 0 && !Array.isArray(value)) return [path];
  return entries.flatMap(([step, part]) => leafPaths(part, [...path, step]));
}

function union(a: FieldSet, b: FieldSet): FieldSet {
  const merged = { ...a, ...b };
  for (const [step, part] of Object.entries(a)) {
    const other = b[step];
    if (isRecord(part) && isRecord(other)) merged[step] = union(part, other);
  }
  return merged;
}
