// Helm's additions to Sprig.
import { parseYaml } from '../../../../yaml.js';
import { fail } from '../fault.js';
import { deeper, joinBounded, type Budget } from '../limits.js';
import { quote, toText, type Bytes } from '../values/bytes.js';
import { isMarked, marked, originOfResult, unmarked } from '../values/origin.js';
import {
  Dict,
  Int,
  isNothing,
  lengthOf,
  List,
  Struct,
  TenantFloat,
  type Value,
} from '../values/value.js';
import { refuse } from './choice.js';
import { decodeGuarded, decodeYaml } from './decode.js';
import { fixed, type Functions } from './signature.js';

const unprintable = /(?!\n)[\p{Cc}\u2028\u2029\ufeff\ufffd-\uffff]/u;
const indicator = /^[\s,[\]{}#&*!|>'"%@`]|^[-?:](?: |$)|^---|^\.\.\.|[ :]$|: | #/;
/** What some reader takes for a null, a boolean, a time or a date. */
const otherType =
  /^(?:|~|null|y|n|yes|no|on|off|true|false|[-+]?\.(?:inf|nan)|<<|=|[-+]?[\d_]+:[\d:._]+|\d{4}-\d\d?-\d\d?(?:[Tt ].*)?)$/i;

const isNumber = (text: string): boolean =>
  /^[-+]?\.?\d[\w.+-]*$/.test(text) && typeof parseYaml(text)[0] !== 'string';

function encodeString(given: Bytes, margin: string, isKey = false): Bytes {
  // No part of a string is syntax, so one that a tenant had a part in is the tenant's as a whole.
  const bytes = isMarked(given) ? marked(given, originOfResult(given)) : given;
  const text = toText(unmarked(bytes));
  if (unprintable.test(text) || otherType.test(text) || isNumber(text)) return quote(bytes);
  if (text.includes('\n')) {
    if (isKey || isMarked(bytes) || /^\s| \n| $|\n\n$/.test(text)) return quote(bytes);
    const lines = bytes.replace(/\n$/, '').split('\n');
    const body = joinBounded(lines, '\n', (line) => line && margin + line);
    return `|${text.endsWith('\n') ? '' : '-'}\n${body}`;
  }
  if (!indicator.test(text)) return bytes;
  return isMarked(bytes) && text.includes("'") ? quote(bytes) : `'${bytes.replaceAll("'", "''")}'`;
}

/** As Helm writes it: keys in order, and a list's dashes level with its key. Later lines get `margin`. */
function encode(value: Value, margin: string, budget: Budget, depth = 0): Bytes {
  if (value instanceof TenantFloat) return encode(value.float, margin, budget);
  budget.spend(1);
  if (typeof value === 'string') return encodeString(value, margin || '  ');
  if (isNothing(value)) return 'null';
  if (value instanceof Int) return String(value.value);
  if (typeof value === 'number' && !Number.isFinite(value)) fail(`YAML cannot hold ${value}`);
  if (typeof value !== 'object') return String(value);
  if (!(value instanceof Struct) && value.isNil) return 'null';
  const inner = (item: Value, at: string): Bytes => encode(item, at, budget, deeper(depth));
  const deep = `${margin}  `;
  if (value instanceof List)
    return joinBounded(value.items, `\n${margin}`, (item) => `- ${inner(item, deep)}`) || '[]';
  if (value instanceof Struct && value.text !== undefined) return inner(value.text, margin);
  const entries = (value instanceof Dict ? value : new Dict(value.fields)).sorted();
  const line = ([key, item]: [Bytes, Value]): Bytes => {
    const name = encodeString(key, deep, true);
    if (item instanceof List && item.items.length > 0)
      return `${name}:\n${margin}${inner(item, margin)}`;
    const isMapping =
      item instanceof Dict ? item.entries.size > 0 : item instanceof Struct && !item.text;
    return `${name}:${isMapping ? `\n${deep}` : ' '}${inner(item, deep)}`;
  };
  return joinBounded(entries, `\n${margin}`, line) || '{}';
}

const decode = (text: Bytes, budget: Budget): Value =>
  decodeGuarded(text, budget, (plain) => decodeYaml(plain, budget));

export const helm: Functions = {
  toYaml: fixed(['any'], (value, budget) => {
    const text = encode(value, '', budget);
    budget.checkTime();
    return text;
  }),
  fromYaml: fixed(['string'], (text, budget) => {
    const value = decode(text, budget) ?? new Dict();
    return value instanceof Dict ? value : fail('the text is not a YAML mapping');
  }),
  fromYamlArray: fixed(['string'], (text, budget) => {
    const value = decode(text, budget) ?? new List([]);
    return value instanceof List ? value : fail('the text is not a YAML list');
  }),
  required: fixed(['string', 'reference'], (why, value) =>
    isNothing(value) || (typeof value === 'string' && lengthOf(value) === 0) ? refuse(why) : value,
  ),
  // The interpreter runs the named template, and this only checks the arguments.
  include: fixed(['string', 'reference'], () => undefined),
};
