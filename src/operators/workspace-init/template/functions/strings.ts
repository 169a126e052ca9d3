import { posix } from 'node:path';
import { fail } from '../fault.js';
import { checkSize, joinBounded, type Budget } from '../limits.js';
import { quote, runesOf, toText, type Bytes } from '../values/bytes.js';
import { show } from '../values/format.js';
import {
  compareBytes,
  emptyText,
  isMarked,
  marked,
  originAt,
  origins,
  skipBytes,
  unmarked,
} from '../values/origin.js';
import { Dict, isNothing, List, type Value } from '../values/value.js';
import { fixed, variadic, type Functions } from './signature.js';

const present = (values: readonly Value[]) => values.filter((value) => !isNothing(value));
const itemsOf = (value: Value) => present(value instanceof List ? value.items : [value]);

const spaced = (piece: (text: Bytes) => Bytes) =>
  variadic([], 'any', (values) => joinBounded(present(values), ' ', (value) => piece(show(value))));

function toStrings(value: Value): Bytes[] {
  let size = 0;
  return itemsOf(value).map((item) => {
    const text = show(item);
    checkSize((size += text.length), 'a list');
    return text;
  });
}

function trim(text: Bytes, drops: (rune: Bytes) => boolean): Bytes {
  const runes = runesOf(unmarked(text));
  const keeps = (rune: Bytes) => !drops(rune);
  const offsetOf = (rune: number): number =>
    skipBytes(text, 0, runes.slice(0, rune).join('').length);
  const last = runes.findLastIndex(keeps);
  if (last < 0) return placeOf(text);
  const [start, end] = [offsetOf(runes.findIndex(keeps)), offsetOf(last + 1)];
  const [kept, tail] = [text.slice(start, end), text.slice(end)];
  // As in `key: {{ $x }}`, which needs its space.
  if (isMarked(tail) && /(?::|(?:^|\s)-) $/.test(kept.slice(-2) + tail[0]))
    fail("the tenant's text is blank, and its key or item would be left with no value; quote it");
  return placeOf(text.slice(0, start)) + kept + placeOf(tail);
}

/** What is left of a text that is removed. */
const placeOf = (removed: Bytes): Bytes => (isMarked(removed) ? emptyText : '');

const trimAll = fixed(['string', 'string'], (characters, text) => {
  const dropped = new Set(toText(characters));
  return trim(text, (rune) => dropped.has(toText(rune)));
});

function repeat(count: number, text: Bytes): Bytes {
  if (count < 0) fail('the count is negative');
  checkSize(count * text.length);
  return text && text.repeat(count);
}

function split(separator: Bytes, text: Bytes, budget: Budget): Bytes[] {
  budget.spendSearch(separator, text);
  const parts = separator ? text.split(separator) : runesOf(text);
  budget.spend(parts.length / 4);
  return parts;
}

/** A match that depends on a tenant's text must not take a quote or a bracket of the author's along. */
function checkRemovable(match: Bytes): void {
  if (isMarked(match) && /[^\w./\u0100-\uffff-]/.test(match))
    fail("the tenant's text would remove part of the template's own text");
}

function cut(text: Bytes, offset: number, length: number): Bytes {
  const start = skipBytes(text, 0, offset, true);
  const match = text.slice(start, skipBytes(text, start, length));
  checkRemovable(match);
  return text.slice(0, start) + placeOf(match) + text.slice(start + match.length);
}

/** Replaces each `old` with what `replacementOf` gives for that match, which has its origins. */
function replaceEach(
  old: Bytes,
  text: Bytes,
  budget: Budget,
  replacementOf: (match: Bytes) => Bytes,
): Bytes {
  const parts = split(old, unmarked(text), budget);
  let end = 0;
  const take = (length: number, andEmpty = false): Bytes =>
    text.slice(end, (end = skipBytes(text, end, length, andEmpty)));
  return joinBounded((old ? parts : ['', ...parts, '']).entries(), '', ([at, part]) => {
    const replacement = at > 0 ? replacementOf(take(old.length)) : '';
    return replacement + take(part.length, true);
  });
}

function replace(old: Bytes, replacement: Bytes, text: Bytes, budget: Budget): Bytes {
  // An empty `old` matches between the tenant's characters too.
  const isEverywhere = !old && isMarked(text);
  const blended = marked(replacement, origins.blended);
  return replaceEach(old, text, budget, (match) => {
    checkRemovable(match);
    if (!replacement) return placeOf(match);
    if (originAt(match, 0) === origins.escaped) return marked(replacement, origins.escaped);
    return isEverywhere || isMarked(match) ? blended : replacement;
  });
}

function indent(width: number, text: Bytes, budget: Budget): Bytes {
  const margin = repeat(width, ' ');
  const tenants = marked(margin, origins.margin);
  return margin + replaceEach('\n', text, budget, (it) => it + (isMarked(it) ? tenants : margin));
}

function substring(start: number, end: number, text: Bytes): Bytes {
  const open = start >= 0 && (end < 0 || end > text.length);
  const [from, to] = [Math.max(start, 0), open ? text.length : end];
  if (from > to || to > text.length) {
    fail(`${start} to ${end} is out of range for a length of ${text.length}`);
  }
  return text.slice(from, to);
}

const numbered = (parts: readonly Bytes[]): Dict =>
  new Dict(
    parts.map((part, at) => [`_${at}`, part]),
    'string',
  );

const clean = (path: Bytes): Bytes => posix.normalize(path).replace(/(?<=[^])\/$/, '');

export const strings: Functions = {
  trim: fixed(['string'], (text) => trim(text, (rune) => /\p{White_Space}/u.test(toText(rune)))),
  trimAll,
  trimall: trimAll,
  trimPrefix: fixed(['string', 'string'], (prefix, text) =>
    unmarked(text).startsWith(prefix) ? cut(text, 0, prefix.length) : text,
  ),
  trimSuffix: fixed(['string', 'string'], (suffix, text) =>
    unmarked(text).endsWith(suffix)
      ? cut(text, unmarked(text).length - suffix.length, suffix.length)
      : text,
  ),
  trunc: fixed(['int', 'string'], (size, text) =>
    size < 0 ? text.slice(size) : text.slice(0, size),
  ),
  substr: fixed(['int', 'int', 'string'], substring),
  abbrev: fixed(['int', 'string'], (width, text) =>
    width < 4 || text.length <= width ? text : `${text.slice(0, width - 3)}...`,
  ),
  contains: fixed(['string', 'string'], (part, text, budget) => {
    budget.spendSearch(part, text);
    return text.includes(part);
  }),
  hasPrefix: fixed(['string', 'string'], (part, text) => text.startsWith(part)),
  hasSuffix: fixed(['string', 'string'], (part, text) => text.endsWith(part)),
  quote: spaced(quote),
  squote: spaced((text) => `'${text}'`),
  cat: spaced((text) => text),
  indent: fixed(['int', 'string'], indent),
  nindent: fixed(['int', 'string'], (...args) => `\n${indent(...args)}`),
  replace: fixed(['string', 'string', 'string'], replace),
  repeat: fixed(['int', 'string'], repeat),
  plural: fixed(['string', 'string', 'int'], (one, many, count) => (count === 1 ? one : many)),
  split: fixed(['string', 'string'], (...args) => numbered(split(...args))),
  splitn: fixed(['string', 'int', 'string'], (separator, count, text, budget) => {
    const parts = count === 0 ? [] : split(separator, text, budget);
    if (count > 0 && count < parts.length) parts.push(parts.splice(count - 1).join(separator));
    return numbered(parts);
  }),
  splitList: fixed(['string', 'string'], (...args) => new List(split(...args), 'string')),
  join: fixed(['string', 'any'], (separator, list) => joinBounded(itemsOf(list), separator, show)),
  toString: fixed(['any'], show),
  toStrings: fixed(['any'], (list, budget) => {
    const texts = toStrings(list);
    for (const text of texts) budget.spendBytes(text.length);
    return new List(texts, 'string');
  }),
  sortAlpha: fixed(['any'], (list, budget) => {
    const texts = list instanceof List ? toStrings(list) : [show(list)];
    for (const text of texts) budget.spendBytes(text.length);
    texts.sort(compareBytes);
    if (!(list instanceof List) || list.element !== 'string') return new List(texts, 'string');
    // As in Sprig, a list of strings is sorted in place.
    texts.forEach((text, at) => (list.items[at] = text));
    return list;
  }),
  base: fixed(['string'], (path) => (path ? posix.basename(path) || '/' : '.')),
  dir: fixed(['string'], (path) => clean(path.slice(0, path.lastIndexOf('/') + 1))),
  ext: fixed(['string'], (path) => {
    const dot = path.lastIndexOf('.');
    return dot > path.lastIndexOf('/') ? path.slice(dot) : '';
  }),
  clean: fixed(['string'], clean),
  isAbs: fixed(['string'], (path) => path.startsWith('/')),
};
