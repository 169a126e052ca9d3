import { canonicalJson, field, isRecord, setField } from '../../../objects/json.js';
import { listOf } from '../model/document.js';
import { badRequest, unclassified } from '../model/status.js';
import { anyShape, shapeOfField, type Shape } from '../model/shape.js';

type Value = Record<string, unknown>;

const orderPrefix = '$setElementOrder/';
const deletionPrefix = '$deleteFromPrimitiveList/';

/** Applies a strategic merge patch and leaves both arguments as they are. */
export function applyStrategicPatch(shape: Shape, target: Value, patch: Value): Value {
  const { $patch: directive, $retainKeys: retained, ...changes } = patch;
  if (directive === 'delete') return {};
  if (directive === 'replace') return changes;
  if (directive !== undefined)
    throw unclassified(`unknown patch type: ${canonicalJson(directive)}`);
  const result = retained === undefined ? { ...target } : retain(target, retained, changes);
  for (const [name, change] of Object.entries(changes)) {
    if (name.startsWith(orderPrefix) || name.startsWith(deletionPrefix)) continue;
    const merged = mergeValue(shapeOfField(shape, name), field(result, name), change);
    if (merged === undefined) delete result[name];
    else setField(result, name, merged);
  }
  for (const [name, items] of Object.entries(changes)) {
    if (!name.startsWith(orderPrefix) && !name.startsWith(deletionPrefix)) continue;
    const listName = name.slice(name.indexOf('/') + 1);
    const list = field(result, listName);
    if (!Array.isArray(items)) throw badRequest(`${name} must be a list`);
    if (!Array.isArray(list)) continue;
    const identify = identifier(shapeOfField(shape, listName));
    const named = new Set(items.map(identify));
    const next = name.startsWith(orderPrefix)
      ? arrange(
          list,
          items,
          rankedOldItems(
            listOf(field(target, listName)),
            listOf(field(changes, listName)),
            identify,
          ),
          identify,
        )
      : list.filter((item) => !named.has(identify(item)));
    setField(result, listName, next);
  }
  return result;
}

function retain(target: Value, retained: unknown, changes: Value): Value {
  const names = new Set(listOf<string>(retained));
  const isCovered = ([name, value]: [string, unknown]): boolean =>
    value === null || name.startsWith('$') || names.has(name);
  if (!Array.isArray(retained) || !Object.entries(changes).every(isCovered)) {
    throw badRequest('invalid patch format of retainKeys');
  }
  return Object.fromEntries(Object.entries(target).filter(([name]) => names.has(name)));
}

function mergeValue(shape: Shape, old: unknown, change: unknown): unknown {
  if (shape.patchStrategy === 'replace' && old !== undefined) return change ?? undefined;
  if (isRecord(old) && isRecord(change)) return applyStrategicPatch(shape, old, change);
  if (!Array.isArray(old) || !Array.isArray(change)) return withoutDirectives(change);
  return shape.mergeKey === undefined ? change : mergeList(shape, old, change);
}

/** A part of a patch that has nothing to merge with, as a plain value. */
function withoutDirectives(change: unknown): unknown {
  if (Array.isArray(change)) return change.map(withoutDirectives).filter((x) => x !== undefined);
  if (!isRecord(change)) return change ?? undefined;
  if ('$patch' in change) return undefined;
  const pairs = Object.entries(change).map(([name, part]) => [name, withoutDirectives(part)]);
  return Object.fromEntries(pairs.filter(([, part]) => part !== undefined));
}

function identifier({ mergeKey }: Shape): (item: unknown) => string {
  return (item) => {
    if (!mergeKey) return canonicalJson(item);
    if (field(item, mergeKey) !== undefined) return canonicalJson(field(item, mergeKey));
    throw unclassified(`an item does not contain declared merge key: ${mergeKey}`);
  };
}

function mergeList(shape: Shape, old: unknown[], patch: unknown[]): unknown[] {
  const identify = identifier(shape);
  const marked = (directive: unknown): unknown[] =>
    patch.filter((item) => field(item, '$patch') === directive);
  const [changes, deletions, replacements] = [
    marked(undefined),
    marked('delete'),
    marked('replace'),
  ];
  if (changes.length + deletions.length + replacements.length < patch.length) {
    throw unclassified('unknown patch type in a list');
  }
  if (replacements.length > 0) return changes;
  const deleted = new Set(deletions.map(identify));
  const kept = old.filter((item) => !deleted.has(identify(item)));
  const merged = shape.mergeKey ? [...kept] : [...new Set(kept)];
  const positions = positionsOf(merged, identify);
  for (const change of changes) {
    const at = positions.get(identify(change));
    if (at === undefined) positions.set(identify(change), merged.push(change) - 1);
    else merged[at] = mergeValue(shape.items ?? anyShape, merged[at], change);
  }
  return arrange(merged, changes, kept, identify);
}

/**
 * The order of the old list as a real server sees it: deleted items are gone, and for each of them
 * one new item is put at the end.
 */
function rankedOldItems(
  old: unknown[],
  patch: unknown[],
  identify: (item: unknown) => string,
): unknown[] {
  const deleted = new Set(patch.filter((item) => field(item, '$patch') === 'delete').map(identify));
  const kept = old.filter((item) => !deleted.has(identify(item)));
  const known = new Set(kept.map(identify));
  const added = patch.filter((item) => !field(item, '$patch') && !known.has(identify(item)));
  return [...kept, ...added].slice(0, old.length);
}

function positionsOf(items: unknown[], identify: (item: unknown) => string): Map<string, number> {
  return new Map(items.map((item, i) => [identify(item), i] as const).reverse());
}

/** Puts the items that `order` names in that order. Others go before those they preceded in `old`. */
function arrange(
  items: unknown[],
  order: unknown[],
  old: unknown[],
  identify: (item: unknown) => string,
): unknown[] {
  const [wanted, was] = [positionsOf(order, identify), positionsOf(old, identify)];
  const by = (positions: Map<string, number>) => (a: unknown, b: unknown) =>
    (positions.get(identify(a)) ?? old.length) - (positions.get(identify(b)) ?? old.length);
  const others = items.filter((item) => !wanted.has(identify(item))).sort(by(was));
  const result: unknown[] = [];
  let next = 0;
  for (const item of items.filter((each) => wanted.has(identify(each))).sort(by(wanted))) {
    while (was.has(identify(item)) && next < others.length && by(was)(others[next], item) < 0) {
      result.push(others[next++]);
    }
    result.push(item);
  }
  return [...result, ...others.slice(next)];
}
