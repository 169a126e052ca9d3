import { fail } from '../fault.js';
import { joinBounded } from '../limits.js';
import { hex, isPrintable, runesOf, toText, type Bytes } from '../values/bytes.js';
import { show } from '../values/format.js';
import { isMarked, withoutEmptyText } from '../values/origin.js';
import { sprint, sprintf } from '../values/printf.js';
import {
  anyType,
  Dict,
  Int,
  isNothing,
  isTrue,
  kindOf,
  lengthOf,
  List,
  Struct,
  typeOf,
  type Value,
} from '../values/value.js';
import { fixed, variadic, type Functions } from './signature.js';

const primitive = (value: Value) => (value instanceof Int ? value.value : value);
const isBasic = (value: Value): boolean => typeof primitive(value) !== 'object';
const isNil = (value: Value): boolean => isNothing(value) || (value instanceof List && value.isNil);

function incomparable(a: Value, b: Value): never {
  return fail(`cannot compare ${typeOf(a)} with ${typeOf(b)}`);
}

function equal(a: Value, b: Value): boolean {
  if (isNothing(a) || isNothing(b)) return isNil(a) && isNil(b);
  if (isBasic(a) && typeof primitive(a) === typeof primitive(b)) {
    return primitive(a) === primitive(b);
  }
  if (kindOf(a) !== kindOf(b)) incomparable(a, b);
  if (isNil(a) || isNil(b)) return isNil(a) && isNil(b);
  return a instanceof Struct ? a === b : incomparable(a, b);
}

function less(a: Value, b: Value): boolean {
  const [x, y] = [primitive(a), primitive(b)];
  const ordered = typeof x === 'bigint' || typeof x === 'number' || typeof x === 'string';
  return ordered && typeof x === typeof y ? x < (y as typeof x) : incomparable(a, b);
}

const atMost = (a: Value, b: Value): boolean => less(a, b) || equal(a, b);

function index(value: Value, key: Value): Value {
  if (value instanceof Dict) {
    if (typeof key !== 'string') return fail(`a map's key is a string, not ${typeOf(key)}`);
    return value.entries.get(key) ?? (value.element === anyType ? null : '');
  }
  if (typeof value !== 'string' && !(value instanceof List)) {
    return fail(`cannot index ${typeOf(value)}`);
  }
  if (!(key instanceof Int)) return fail(`a position is an integer, not ${typeOf(key)}`);
  const [at, length] = [Number(key.value), lengthOf(value)!];
  if (at < 0 || at >= length) fail(`position ${at} is out of range for a length of ${length}`);
  if (value instanceof List) return value.items[at];
  const byte = withoutEmptyText(value)[at]!;
  return new Int(byte.charCodeAt(0) & 0xff, 'uint8', isMarked(byte) || key.isTenants);
}

const escaper = (escape: (text: Bytes) => Bytes) =>
  variadic([], 'any', (args) => escape(sprint(args.map((arg) => arg ?? '<no value>'))));

const upperHex = (character: string, digits: number): string =>
  hex(character.codePointAt(0)!, digits).toUpperCase();

const entities: Readonly<Record<string, Bytes>> = {
  '"': '&#34;',
  "'": '&#39;',
  '&': '&amp;',
  '<': '&lt;',
  '>': '&gt;',
  '\0': '\xef\xbf\xbd',
};

function escapeScript(rune: Bytes): Bytes {
  if ('\\\'"'.includes(rune)) return `\\${rune}`;
  const character = toText(rune);
  const safe = rune.length > 1 ? isPrintable(character) : rune >= ' ' && !'<>&='.includes(rune);
  return safe ? rune : `\\u${upperHex(character, 4)}`;
}

// `call` has returned early if an argument before the last decides.
const logical = variadic(['reference'], 'reference', (first, rest) => [first, ...rest].at(-1));

export const builtIn: Functions = {
  and: logical,
  or: logical,
  not: fixed(['reference'], (value) => !isTrue(value)),
  eq: variadic(['any', 'any'], 'any', (a, b, more) => [b, ...more].some((c) => equal(a, c))),
  ne: fixed(['any', 'any'], (a, b) => !equal(a, b)),
  lt: fixed(['any', 'any'], less),
  le: fixed(['any', 'any'], atMost),
  gt: fixed(['any', 'any'], (a, b) => !atMost(a, b)),
  ge: fixed(['any', 'any'], (a, b) => !less(a, b)),
  len: fixed(['reference'], (of) => {
    const length = lengthOf(of) ?? fail(`${typeOf(of)} has no length`);
    return new Int(length, 'int', typeof of === 'string' && isMarked(of));
  }),
  index: variadic(['reference'], 'any', (value, keys) =>
    keys.reduce(index, value ?? fail('there is no value to index')),
  ),
  call: variadic(['any'], 'any', (value) => fail(`${typeOf(value)} is not a function`)),
  print: variadic([], 'any', sprint),
  println: variadic([], 'any', (args) => `${joinBounded(args, ' ', show)}\n`),
  printf: variadic(['string'], 'any', sprintf),
  html: escaper((text) => text.replace(/[^]/g, (byte) => entities[byte] ?? byte)),
  js: escaper((text) => runesOf(text).map(escapeScript).join('')),
  urlquery: escaper((text) =>
    text.replace(/[^\w.~-]/g, (byte) => (byte === ' ' ? '+' : `%${upperHex(byte, 2)}`)),
  ),
};
