import {
  canonicalJson,
  field,
  isRecord,
  jsonEqual,
  parseJson,
  stringifyJson,
  type Fields,
} from './json.js';

/** The fields that one manager owns, in the `fieldsV1` form of `managedFields`. */
export type FieldSet = Fields;

/** The part of a set under a field name. */
export function fieldIn(set: FieldSet | undefined, name: string): FieldSet | undefined {
  return field(set, `f:${name}`) as FieldSet | undefined;
}

/** The part of a list's set that belongs to each item, by its keys or its value. No two items get the same part. */
export function itemParts(
  set: FieldSet | undefined,
  items: readonly unknown[],
): (FieldSet | undefined)[] {
  return partsByStep(set, items) ?? partsByMatching(set, items);
}

/**
 * The fast path: each item has all its key fields, so its `k:{...}` entry can be looked up
 * directly.
 */
function partsByStep(set: FieldSet | undefined, items: readonly unknown[]): FieldSet[] | undefined {
  const first = set && Object.keys(set).find((step) => step !== '.');
  if (!first?.startsWith('k:')) return undefined;
  const keys = Object.keys(parseJson(first.slice(2)) as Fields);
  const steps = new Set<string>();
  for (const item of items) {
    const pairs = keys.map((key) => `"${key}":${stringifyJson(field(item, key))}`);
    steps.add(`k:{${pairs.join(',')}}`);
  }
  const parts = [...steps].map((step) => field(set, step) as FieldSet);
  return parts.length === items.length && parts.every(Boolean) ? parts : undefined;
}

export function partsByMatching(
  set: FieldSet | undefined,
  items: readonly unknown[],
): (FieldSet | undefined)[] {
  const members = Object.entries(set ?? {}).flatMap(([step, part]) =>
    /^[kv]:/.test(step)
      ? { id: parseJson(step.slice(2)), keyed: step[0] === 'k', part: part as FieldSet }
      : [],
  );
  const [first] = members;
  if (!first?.keyed) {
    const byValue = new Map(members.map(({ id, part }) => [canonicalJson(id), part]));
    return items.map((item) => (first ? byValue.get(canonicalJson(item)) : undefined));
  }
  // The server fills in a key that an item leaves to a default, such as a port's protocol.
  // Such an item gets a member that is left when the items with all their keys have theirs.
  const keys = Object.keys(first.id as Fields);
  const given = items.map((item) => keys.filter((key) => field(item, key) !== undefined));
  const parts: (FieldSet | undefined)[] = items.map(() => undefined);
  const unclaimed = new Set(members);
  const shapes = new Map(given.map((names) => [names.join(), names]));
  for (const [shape, names] of [...shapes].sort(([, a], [, b]) => b.length - a.length)) {
    const idOf = (value: unknown): string => canonicalJson(names.map((name) => field(value, name)));
    const byId = new Map([...unclaimed].map((member) => [idOf(member.id), member]));
    for (const [at, item] of items.entries()) {
      const member = given[at]!.join() === shape ? byId.get(idOf(item)) : undefined;
      if (member && unclaimed.delete(member)) parts[at] = member.part;
    }
  }
  return parts;
}

function isLeaf(set: FieldSet): boolean {
  for (const _step in set) return false;
  return true;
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
    set = Array.isArray(parent) ? itemParts(set, parent)[Number(step)] : fieldIn(set, step);
  }
  return set !== undefined;
}

/**
 * The parts of an applied object that a manager's set does not prove to be in place, each with its
 * live value. With none, applying it again would change nothing. A writer who changes or removes a
 * field takes it out of the set, so values need no comparing; the order of a list does.
 */
export function unconfirmedFields(
  set: FieldSet | undefined,
  applied: unknown,
  live: unknown,
): unknown[] {
  const found: unknown[] = [];
  visit(set, applied, live, '', found);
  return found;
}

function visit(
  set: FieldSet | undefined,
  applied: unknown,
  live: unknown,
  name: string,
  found: unknown[],
): void {
  if (Array.isArray(applied) && set && !isLeaf(set))
    return visitItems(set, applied, live, name, found);
  if (isRecord(applied) && isRecord(live) && !isLeaf(set ?? applied)) {
    for (const key in applied) visit(fieldIn(set, key), applied[key], field(live, key), key, found);
    return;
  }
  // An empty set on a map is either an atomic map, or a map that has lost all its fields to others.
  const isConfirmed = set
    ? !isRecord(applied) || contains(live, applied)
    : isEmpty(applied) && isEmpty(live);
  if (!isConfirmed) found.push([name, live]);
}

function visitItems(
  set: FieldSet,
  applied: unknown[],
  live: unknown,
  name: string,
  found: unknown[],
): void {
  const liveItems: unknown[] = Array.isArray(live) ? live : [];
  const parts = itemParts(set, applied);
  const liveParts = jsonEqual(applied, liveItems) ? parts : itemParts(set, liveItems);
  const positionOf = new Map(liveParts.map((part, at) => [part, at]));
  const positions = parts.map((part) => (part && positionOf.get(part)) ?? -1);
  if (positions.some((position, at) => position <= (positions[at - 1] ?? -1)))
    found.push([name, live]);
  else
    for (const [at, part] of parts.entries())
      visit(part, applied[at], liveItems[positions[at]!], name, found);
}

/** A server stores none of these, or stores them alike. An empty map is not among them: `emptyDir: {}` means something. */
function isEmpty(value: unknown): boolean {
  return value === undefined || value === null || (Array.isArray(value) && value.length === 0);
}

function contains(live: unknown, part: unknown): boolean {
  if (Array.isArray(part)) {
    const items: unknown[] = Array.isArray(live) ? live : [];
    return items.length === part.length && part.every((item, at) => contains(items[at], item));
  }
  if (!isRecord(part)) return live === part || (live === undefined && !part);
  return Object.entries(part).every(([name, value]) => contains(field(live, name), value));
}
