import { field, isRecord, jsonEqual, parseJson, type Fields } from './json.js';

/** The fields that one manager owns, in the `fieldsV1` form of `managedFields`. */
export type FieldSet = Fields;

/** The part of a set under a field name. */
export function fieldIn(set: FieldSet | undefined, name: string): FieldSet | undefined {
  return field(set, `f:${name}`) as FieldSet | undefined;
}

/** Finds the part of a list's set that belongs to an item, by its keys or its value. */
export function itemFinder(set: FieldSet | undefined): (item: unknown) => FieldSet | undefined {
  const members = Object.entries(set ?? {}).flatMap(([step, part]) =>
    /^[kv]:/.test(step) ? { keyed: step[0] === 'k', id: parseJson(step.slice(2)), part } : [],
  );
  // The server fills in a key that the item leaves to a default, such as a port's protocol.
  const hasKeys = (item: unknown, keys: unknown): boolean =>
    isRecord(item) &&
    Object.entries(keys as Fields).every(([name, key]) => (field(item, name) ?? key) === key);
  return (item) =>
    members.find(({ keyed, id }) => (keyed ? hasKeys(item, id) : jsonEqual(item, id)))?.part as
      FieldSet | undefined;
}

function isLeaf(set: FieldSet): boolean {
  return Object.keys(set).length === 0;
}

/** Whether the set owns the value at a path of the object. */
export function ownsPath(
  set: FieldSet | undefined,
  object: unknown,
  path: readonly string[],
): boolean {
  for (const step of path) {
    if (!set) return false;
    const parent = object;
    object = Array.isArray(parent) ? parent[Number(step)] : field(parent, step);
    if (object === undefined) return false;
    if (isLeaf(set)) return true;
    set = Array.isArray(parent) ? itemFinder(set)(object) : fieldIn(set, step);
  }
  return set !== undefined;
}

/**
 * Whether a manager still owns everything that it applied. Another writer who changes or removes
 * a field takes it out of the set, so values need no comparing.
 */
export function coversApplied(set: FieldSet | undefined, applied: unknown, live: unknown): boolean {
  if (applied === null) return true;
  if (!set) return isHollow(applied) && (live !== undefined || Array.isArray(applied));
  if (Array.isArray(applied)) {
    if (isLeaf(set)) return true;
    const find = itemFinder(set);
    const liveItems = new Map((Array.isArray(live) ? live : []).map((item) => [find(item), item]));
    return applied.every((item) => {
      const part = find(item);
      return part !== undefined && coversApplied(part, item, liveItems.get(part));
    });
  }
  if (!isRecord(applied)) return true;
  // An empty set is either an atomic map, or a map that has lost all its fields to others.
  if (isLeaf(set)) return contains(live, applied);
  return Object.entries(applied).every(([name, value]) =>
    coversApplied(fieldIn(set, name), value, field(live, name)),
  );
}

function isHollow(value: unknown): boolean {
  if (Array.isArray(value)) return value.length === 0;
  return value === null || (isRecord(value) && Object.values(value).every(isHollow));
}

function contains(live: unknown, part: unknown): boolean {
  if (Array.isArray(part)) {
    const items: unknown[] = Array.isArray(live) ? live : [];
    return items.length === part.length && part.every((item, at) => contains(items[at], item));
  }
  if (!isRecord(part)) return live === part || (live === undefined && !part);
  return Object.entries(part).every(([name, value]) => contains(field(live, name), value));
}
