import { Fault } from '../fault.js';
import { deeper, joinBounded, type Budget } from '../limits.js';
import { hex, isStrayByte, runesOf, toText, type Bytes } from '../values/bytes.js';
import { escapeRuns } from '../values/origin.js';
import { Dict, fromData, Int, isNothing, List, TenantFloat, type Value } from '../values/value.js';
import { decodeGuarded } from './decode.js';
import { fixed, withMust, type Functions } from './signature.js';

interface Style {
  readonly escapeHtml: boolean;
  readonly indent?: boolean;
}

/** The errors that Sprig's functions without `must` ignore. An exceeded limit is not one of them. */
class JsonFault extends Fault {}

function encodeString(text: Bytes, { escapeHtml }: Style): Bytes {
  const escape = (rune: Bytes): Bytes => {
    const unsafe = isStrayByte(rune) || /^\xe2\x80[\xa8\xa9]/.test(rune);
    if (unsafe || (escapeHtml && '<>&'.includes(rune))) {
      return `\\u${hex(toText(rune).charCodeAt(0), 4)}`;
    }
    return rune < ' ' || rune === '"' || rune === '\\' ? JSON.stringify(rune).slice(1, -1) : rune;
  };
  const escapeAll = (bytes: Bytes): Bytes =>
    bytes.replace(/[^\w ]+/g, (run) => runesOf(run).map(escape).join(''));
  return `"${escapeRuns(text, escapeAll)}"`;
}

function encode(value: Value, style: Style, depth = 0): Bytes {
  if (isNothing(value) || ((value instanceof List || value instanceof Dict) && value.isNil))
    return 'null';
  if (value instanceof TenantFloat) return encode(value.float, style);
  if (typeof value === 'string') return encodeString(value, style);
  if (value instanceof Int) return String(value.value);
  if (typeof value === 'boolean') return String(value);
  if (typeof value === 'number') {
    if (!Number.isFinite(value)) throw new JsonFault(`JSON cannot hold ${value}`);
    return Object.is(value, -0) ? '-0' : String(value);
  }
  const margin = (level: number) => (style.indent ? `\n${'  '.repeat(level)}` : '');
  const inner = (item: Value) => encode(item, style, deeper(depth));
  const body = <T>(items: Iterable<T>, piece: (item: T) => Bytes): Bytes => {
    const text = joinBounded(items, ',', (item) => margin(depth + 1) + piece(item));
    return text && text + margin(depth);
  };
  if (value instanceof List) return `[${body(value.items, inner)}]`;
  if (!(value instanceof Dict) && value.text !== undefined) return inner(value.text);
  const entries: Iterable<[Bytes, Value]> = value instanceof Dict ? value.sorted() : value.fields;
  const colon = style.indent ? ': ' : ':';
  return `{${body(entries, ([key, item]) => inner(key) + colon + inner(item))}}`;
}

function isInRange(value: Value): boolean {
  if (value instanceof List) return value.items.every(isInRange);
  if (value instanceof Dict) return [...value.entries].every(([, item]) => isInRange(item));
  return typeof value !== 'number' || Number.isFinite(value);
}

const stepsToDecode = new Map([
  [',', 1],
  ['[', 2],
  ['{', 4],
]);

const decode = (text: Bytes, budget: Budget): Value =>
  decodeGuarded(text, budget, (plain) => decodeJson(plain, budget));

function decodeJson(text: Bytes, budget: Budget): Value {
  // Charged first: decoded, a mapping takes hundreds of bytes, however short its text is.
  for (const character of text) budget.spend(stepsToDecode.get(character) ?? 0);
  try {
    const value = fromData(JSON.parse(toText(text)), 'float');
    if (!isInRange(value)) throw new JsonFault('a number is too large');
    return value;
  } catch (error) {
    throw error instanceof SyntaxError ? new JsonFault('the text is not valid JSON') : error;
  }
}

function lenient(convert: () => Value, otherwise: Value): Value {
  try {
    return convert();
  } catch (error) {
    if (error instanceof JsonFault) return otherwise;
    throw error;
  }
}

const compact: Style = { escapeHtml: true };
const pretty: Style = { escapeHtml: true, indent: true };

export const json: Functions = {
  toJson: fixed(['any'], (value) => lenient(() => encode(value, compact), '')),
  mustToJson: fixed(['any'], (value) => encode(value, compact)),
  toPrettyJson: fixed(['any'], (value) => lenient(() => encode(value, pretty), '')),
  mustToPrettyJson: fixed(['any'], (value) => encode(value, pretty)),
  ...withMust({ toRawJson: fixed(['any'], (value) => encode(value, { escapeHtml: false })) }),
  fromJson: fixed(['string'], (text, budget) => lenient(() => decode(text, budget), null)),
  mustFromJson: fixed(['string'], decode),
};
