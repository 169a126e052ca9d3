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
  return itemSteps(set, items).map((step) => (step ? (set![step] as FieldSet) : undefined));
}

/** The name of each item's part. Only that tells items apart, since caches share equal parts. */
export function itemSteps(
  set: FieldSet | undefined,
  items: readonly unknown[],
): (string | undefined)[] {
  return stepsByKeys(set, items) ?? stepsByMatching(set, items);
}

/**
 * The fast path: each item has all its key fields, so its `k:{...}` entry can be looked up
 * directly.
 */
function stepsByKeys(set: FieldSet | undefined, items: readonly unknown[]): string[] | undefined {
  const first = set && Object.keys(set).find((step) => step !== '.');
  if (!first?.startsWith('k:')) return undefined;
  const keys = Object.keys(parseJson(first.slice(2)) as Fields);
  const steps = new Set<string>();
  for (const item of items) {
    const pairs = keys.map((key) => `"${key}":${stringifyJson(field(item, key))}`);
    steps.add(`k:{${pairs.join(',')}}`);
  }
  const found = [...steps].filter((step) => field(set, step));
  return found.length === items.length ? found : undefined;
}

export function stepsByMatching(
  set: FieldSet | undefined,
  items: readonly unknown[],
): (string | undefined)[] {
  const members = Object.keys(set ?? {}).flatMap((step) =>
    /^[kv]:/.test(step) ? { id: parseJson(step.slice(2)), keyed: step[0] === 'k', step } : [],
  );
  const [first] = members;
  if (!first?.keyed) {
    const byValue = new Map(members.map(({ id, step }) => [canonicalJson(id), step]));
    return items.map((item) => (first ? byValue.get(canonicalJson(item)) : undefined));
  }
  // The server fills in a key that an item leaves to a default, such as a port's protocol.
  // Such an item gets a member that is left when the items with all their keys have theirs.
  const keys = Object.keys(first.id as Fields);
  const given = items.map((item) => keys.filter((key) => field(item, key) !== undefined));
  const steps: (string | undefined)[] = items.map(() => undefined);
  const unclaimed = new Set(members);
  const shapes = new Map(given.map((names) => [names.join(), names]));
  for (const [shape, names] of [...shapes].sort(([, a], [, b]) => b.length - a.length)) {
    const idOf = (value: unknown): string => canonicalJson(names.map((name) => field(value, name)));
    const byId = new Map([...unclaimed].map((member) => [idOf(member.id), member]));
    for (const [at, item] of items.entries()) {
      const member = given[at]!.join() === shape ? byId.get(idOf(item)) : undefined;
      if (member && unclaimed.delete(member)) steps[at] = member.step;
    }
  }
  return steps;
}

export function isLeaf(set: FieldSet): boolean {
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
 * The position in `liveItems` of an applied item, by the keys that the list's set uses, or else by
 * its name. It is -1 if the item is missing, and `undefined` if nothing identifies it.
 */
export function livePosition(
  set: FieldSet | undefined,
  item: unknown,
  liveItems: readonly unknown[],
): number | undefined {
  const step = Object.keys(set ?? {}).find((it) => it.startsWith('k:'));
  const keys = (step ? Object.keys(parseJson(step.slice(2)) as Fields) : ['name']).filter(
    (key) => field(item, key) !== undefined,
  );
  if (keys.length === 0) return undefined;
  const matches = [...liveItems.keys()].filter((at) =>
    keys.every((key) => field(liveItems[at], key) === field(item, key)),
  );
  if (matches.length < 2) return matches[0] ?? -1;
  const parts = itemParts(set, liveItems);
  return matches.find((at) => parts[at]);
}

/**
 * The parts of an applied object that a manager's set does not prove to be in place, each with its
 * live value. With none, applying it again would change nothing. A writer who changes or removes a
 * field takes it out of the set, so values need no comparing; the order of a list does.
 *
 * A built-in kind stores an empty list, null and no value alike. A custom kind tells them apart.
 */
export function unconfirmedFields(
  set: FieldSet | undefined,
  applied: unknown,
  live: unknown,
  isBuiltIn: boolean,
): unknown[] {
  const found: unknown[] = [];

  function visit(part: FieldSet | undefined, ours: unknown, theirs: unknown, name: string): void {
    if (!part || isLeaf(part)) {
      if (!isConfirmed(part !== undefined, ours, theirs, isBuiltIn)) found.push([name, theirs]);
    } else if (Array.isArray(ours)) {
      visitItems(part, ours, theirs, name);
    } else if (isRecord(ours)) {
      for (const key in ours) visit(fieldIn(part, key), ours[key], field(theirs, key), key);
    }
  }

  function visitItems(part: FieldSet, ours: unknown[], theirs: unknown, name: string): void {
    const liveItems: unknown[] = Array.isArray(theirs) ? theirs : [];
    const steps = itemSteps(part, ours);
    const liveSteps = jsonEqual(ours, liveItems) ? steps : itemSteps(part, liveItems);
    const positionOf = new Map(liveSteps.map((step, at) => [step, at]));
    const positions = steps.map((step) => (step ? (positionOf.get(step) ?? -1) : -1));
    if (positions.some((position, at) => position <= (positions[at - 1] ?? -1))) {
      found.push([name, theirs]);
      return;
    }
    for (const [at, step] of steps.entries())
      visit(part[step!] as FieldSet, ours[at], liveItems[positions[at]!], name);
  }

  visit(set, applied, live, '');
  return found;
}

/** Judges a value that the set owns as one piece, or not at all. */
function isConfirmed(
  isOwned: boolean,
  applied: unknown,
  live: unknown,
  isBuiltIn: boolean,
): boolean {
  if (!isOwned) return isEmpty(applied) && (isBuiltIn ? isEmpty(live) : jsonEqual(applied, live));
  // The set looks the same for an atomic map as for a map that has lost all its fields to others.
  if (isRecord(applied)) return hasFields(live, applied);
  // So it does for a list in a map, which only custom kinds merge item by item.
  if (isBuiltIn || !Array.isArray(applied)) return true;
  return (
    Array.isArray(live) &&
    live.length === applied.length &&
    applied.every((item, at) => (isRecord(item) ? hasFields(live[at], item) : live[at] === item))
  );
}

/** An empty map is not among these: `emptyDir: {}` means something. */
function isEmpty(value: unknown): boolean {
  return value === undefined || value === null || (Array.isArray(value) && value.length === 0);
}

function hasFields(live: unknown, fields: Fields): boolean {
  return Object.entries(fields).every(([name, value]) => jsonEqual(field(live, name), value));
}
