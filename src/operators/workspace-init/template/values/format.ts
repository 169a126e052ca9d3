import { deeper, joinBounded } from '../limits.js';
import {
  bufferOf,
  fromCodePoint,
  isPrintable,
  isStrayByte,
  quote,
  runesOf,
  toText,
  type Bytes,
} from './bytes.js';
import { formatFloat } from './float.js';
import { emptyText, isMarked, marked, origins, unmarked } from './origin.js';
import {
  anyType,
  Dict,
  Int,
  isNothing,
  List,
  TenantFloat,
  typeOf,
  type Struct,
  type Value,
} from './value.js';

/** One `%` directive of Go's `fmt`. */
interface Directive {
  readonly verb: string;
  /** Any of `+-# 0`. */
  readonly flags: string;
  readonly width?: number;
  readonly precision?: number;
}

const asValue: Directive = { verb: 'v', flags: '' };
const has = ({ flags }: Directive, flag: string): boolean => flags.includes(flag);
const isGoSyntax = (how: Directive): boolean => how.verb === 'v' && has(how, '#');
const padsWithZeros = (how: Directive): boolean => has(how, '0') && !has(how, '-');

/** A value as `%v` prints it. */
export function show(value: Value): Bytes {
  return typeof value === 'string' ? value : format(value, asValue);
}

export function format(value: Value, how: Directive, depth = 0): Bytes {
  if (value instanceof TenantFloat) return format(value.float, how, depth);
  if (how.verb === 'T') return formatString(typeOf(value), { ...how, verb: 's' })!;
  if (isNothing(value)) {
    if (depth > 0) return isGoSyntax(how) ? `${anyType}(nil)` : '<nil>';
    return how.verb === 'v' ? pad('<nil>', how) : `%!${how.verb}(<nil>)`;
  }
  if (typeof value === 'object' && !(value instanceof Int)) {
    const text = formatComposite(value, how, deeper(depth));
    // A list's brackets would be read as YAML.
    return value instanceof List && value.isTenants ? marked(text, origins.blended) : text;
  }
  const text = formatScalar(value, how);
  return text ?? `%!${how.verb}(${typeOf(value)}=${formatScalar(value, asWrongVerb(how))})`;
}

// `%v` reads `+` and `#` differently; within an error such as `%!d(...)` they keep their usual meaning.
const asWrongVerb = (how: Directive): Directive => ({ ...how, verb: '!' + how.verb });

function formatScalar(value: boolean | number | Bytes | Int, given: Directive): Bytes | undefined {
  const complaint = given.verb.length > 1 && given.verb.startsWith('!');
  const usual = (verb: string, inGoSyntax = verb): Directive => {
    if (complaint) return { ...given, verb };
    if (given.verb !== 'v') return given;
    const flags = given.flags.replace(/[+#]/g, '');
    return { ...given, flags, verb: isGoSyntax(given) ? inGoSyntax : verb };
  };
  if (typeof value === 'string') return formatString(value, usual('s', 'q'));
  if (typeof value === 'number') return formatNumber(value, usual('g'));
  if (typeof value === 'boolean') {
    return usual('t').verb === 't' ? pad(String(value), given) : undefined;
  }
  const unsignedLiteral = isGoSyntax(given) && value.type.startsWith('u');
  const text = formatInteger(value.value, unsignedLiteral ? { ...given, verb: 'x' } : usual('d'));
  // Digits are never syntax, but these verbs turn a number into any character.
  return text && value.isTenants && 'cqU'.includes(given.verb)
    ? marked(text, origins.blended)
    : text;
}

function formatComposite(value: List | Dict | Struct, how: Directive, depth: number): Bytes {
  const inner = (item: Value) => format(item, how, depth);
  const literal = isGoSyntax(how);
  const wrap = <T>(open: string, items: Iterable<T>, piece: (item: T) => Bytes, close: string) =>
    literal
      ? `${typeOf(value)}{${joinBounded(items, ', ', piece)}}`
      : open + joinBounded(items, ' ', piece) + close;
  if (value instanceof List) {
    return literal && value.isNil ? `${typeOf(value)}(nil)` : wrap('[', value.items, inner, ']');
  }
  if (value instanceof Dict) {
    return wrap('map[', value.sorted(), ([key, item]) => `${inner(key)}:${inner(item)}`, ']');
  }
  if (value.text !== undefined) return inner(value.text);
  const named = literal || (how.verb === 'v' && has(how, '+'));
  return wrap('{', value.fields, ([name, item]) => (named ? `${name}:` : '') + inner(item), '}');
}

function pad(text: Bytes, how: Directive, zeros = padsWithZeros(how)): Bytes {
  if (!how.width) return text;
  const filler = (zeros ? '0' : ' ').repeat(Math.max(how.width - runesOf(text).length, 0));
  return has(how, '-') ? text + filler : filler + text;
}

function signOf(negative: boolean, how: Directive): string {
  if (negative) return '-';
  return ['+', ' '].find((flag) => has(how, flag)) ?? '';
}

function formatString(value: Bytes, how: Directive): Bytes | undefined {
  const { verb, precision } = how;
  if (isMarked(value)) {
    const isSimple = !how.flags && !how.width && precision === undefined;
    if (isSimple && (verb === 's' || verb === 'q')) return verb === 's' ? value : quote(value);
    const text = formatString(unmarked(value), how);
    return text === undefined ? text : marked(text, origins.blended) || emptyText;
  }
  if (verb === 'x' || verb === 'X') {
    const digits = bufferOf(value.slice(0, precision)).toString('hex');
    const prefix = has(how, '#') && digits ? '0x' : '';
    const text = prefix + (has(how, ' ') ? digits.replace(/..(?!$)/g, `$& ${prefix}`) : digits);
    return pad(verb === 'X' ? text.toUpperCase() : text, how);
  }
  const cut =
    precision === undefined
      ? value
      : runesOf(value.slice(0, 4 * precision))
          .slice(0, precision)
          .join('');
  if (verb === 's') return pad(cut, how);
  if (verb !== 'q') return undefined;
  const raw =
    has(how, '#') &&
    !runesOf(cut).some(isStrayByte) &&
    !/[^\t -~\x80-\uffff]|[`\ufeff]/.test(toText(cut));
  return pad(raw ? `\`${cut}\`` : quote(cut, { asciiOnly: has(how, '+') }), how);
}

const bases = new Map([
  ['d', { radix: 10, prefix: '' }],
  ['b', { radix: 2, prefix: '0b' }],
  ['o', { radix: 8, prefix: '0' }],
  ['O', { radix: 8, prefix: '0' }],
  ['x', { radix: 16, prefix: '0x' }],
  ['X', { radix: 16, prefix: '0x' }],
]);

function formatInteger(value: bigint, how: Directive): Bytes | undefined {
  const { verb, precision, width = 0 } = how;
  const base = bases.get(verb);
  if (!base) return formatCharacter(value, how);
  if (precision === 0 && value === 0n) return pad('', how, false);
  const sign = signOf(value < 0n, how);
  const length = precision ?? (padsWithZeros(how) ? width - sign.length : 0);
  let text = (value < 0n ? -value : value).toString(base.radix).padStart(length, '0');
  if (has(how, '#') && !text.startsWith(base.prefix === '0' ? '0' : '-')) text = base.prefix + text;
  if (verb === 'O') text = `0o${text}`;
  return pad(sign + (verb === 'X' ? text.toUpperCase() : text), how, false);
}

function formatCharacter(value: bigint, how: Directive): Bytes | undefined {
  const character = fromCodePoint(Number(value));
  if (how.verb === 'c') return pad(character, how);
  if (how.verb === 'q') return pad(quote(character, { mark: "'", asciiOnly: has(how, '+') }), how);
  if (how.verb !== 'U') return undefined;
  const digits = BigInt.asUintN(64, value).toString(16).toUpperCase();
  const text = toText(character);
  const shown = has(how, '#') && text.codePointAt(0) === Number(value) && isPrintable(text);
  const code = digits.padStart(Math.max(how.precision ?? 0, 4), '0');
  return pad(`U+${code}${shown ? ` '${character}'` : ''}`, how, false);
}

function formatNumber(value: number, how: Directive): Bytes | undefined {
  if (!/^[beEfFgGxX]$/.test(how.verb)) return undefined;
  const sign = signOf(value < 0 || Object.is(value, -0), how);
  if (Number.isNaN(value)) return pad(`${sign}NaN`, how, false);
  if (!Number.isFinite(value)) return pad(`${sign || '+'}Inf`, how, false);
  const verb = how.verb.toLowerCase();
  const digits = formatFloat(Math.abs(value), verb, how.precision, has(how, '#'));
  const text = verb === how.verb ? digits : digits.toUpperCase();
  return padsWithZeros(how)
    ? sign + text.padStart((how.width ?? 0) - sign.length, '0')
    : pad(sign + text, how);
}
