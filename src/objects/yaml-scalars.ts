// The scalars of kubectl's YAML, which are neither those of YAML 1.1 nor those of 1.2.
import { parseJson } from './json.js';

export type ScalarValue = string | number | bigint | boolean | null;

const spellings = (value: ScalarValue, list: string): [string, ScalarValue][] =>
  list.split(' ').map((word) => [word, value]);

const words = new Map<string, ScalarValue>([
  ['', null],
  ...spellings(null, '~ null Null NULL'),
  ...spellings(true, 'y Y yes Yes YES true True TRUE on On ON'),
  ...spellings(false, 'n N no No NO false False FALSE off Off OFF'),
  ...spellings(NaN, '.nan .NaN .NAN'),
  ...spellings(Infinity, '.inf .Inf .INF +.inf +.Inf +.INF'),
  ...spellings(-Infinity, '-.inf -.Inf -.INF'),
]);

const integerForm = /^([-+]?)(0x[\da-f]+|0o[0-7]+|0b[01]+|0[0-7]*|[1-9]\d*)$/i;
const floatForm = /^[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:e[-+]?\d+)?$/i;
const fractionForm = /^\.\d+(?:_\d+)*(?:e[-+]?\d+(?:_\d+)*)?$/i;

/** What unquoted text means. Every integer is a `bigint` here, and every float a `number`. */
export function readPlain(text: string): ScalarValue {
  const word = words.get(text);
  if (word !== undefined) return word;
  if (!/^[-+\d]/.test(text) && !fractionForm.test(text)) return text;
  const digits = text.replaceAll('_', '');
  return readInteger(digits.replace(/^0b([-+])(?=[01])/, '$10b')) ?? readFloat(digits) ?? text;
}

function readInteger(text: string): bigint | undefined {
  const [, sign, body] = integerForm.exec(text) ?? [];
  if (body === undefined || body.replace(/^0[xob]?0*/i, '').length > 64) return undefined;
  const size = BigInt(/^0\d/.test(body) ? `0o${body}` : body);
  if (sign === '-') return size <= 2n ** 63n ? -size : undefined;
  return size < 2n ** (sign ? 63n : 64n) ? size : undefined;
}

function readFloat(text: string): number | undefined {
  return floatForm.test(text) && Number.isFinite(Number(text)) ? Number(text) : undefined;
}

/** The value as it arrives after the trip through JSON, or `undefined` if JSON cannot hold it. */
export function toJsonValue(value: ScalarValue): unknown {
  if (typeof value === 'number' && !Number.isFinite(value)) return undefined;
  return typeof value === 'number' || typeof value === 'bigint' ? parseJson(String(value)) : value;
}

/** The field name that a key becomes. */
export function toFieldName(key: NonNullable<ScalarValue>): string {
  if (typeof key !== 'number') return String(key);
  // kubectl prints a float key with the fewest digits that identify it in single precision.
  const single = Math.fround(key);
  if (Number.isNaN(single)) return '.nan';
  if (!Number.isFinite(single)) return single > 0 ? '.inf' : '-.inf';
  if (Object.is(single, -0)) return '-0';
  let digits = 0;
  while (Math.fround(Number(single.toExponential(digits))) !== single) digits++;
  const text = single.toExponential(digits);
  const exponent = Number(text.split('e')[1]);
  return exponent < -4 || exponent >= 6
    ? text.replace(/(e[-+])(\d)$/, '$10$2')
    : String(Number(text));
}

// Control characters, and what kubectl takes for a line break or a byte order mark.
const unprintable = /(?![\n\t])[\p{Cc}\p{Cs}\u2028\u2029\ufeff\ufffe\uffff]/gu;
// What other readers of YAML 1.1 take for a time, a date or a number.
const otherForms = /^(?:[-+]?[\d_]+:[\d:._]+$|\d{4}-\d\d?-\d\d?(?:$|[Tt ])|=$|<<$)/;

/** Whether a string would change, or be refused, if it were written bare or as a block. */
export function needsQuotes(text: string): boolean {
  if (readPlain(text) !== text || otherForms.test(text)) return true;
  return (
    /^\s|^---|^\.\.\.|[ \t]$/.test(text) || /^[ \t]+$/m.test(text) || text.search(unprintable) >= 0
  );
}

export function quote(text: string): string {
  // Half of a surrogate pair has no spelling in YAML; a server would store U+FFFD too.
  return JSON.stringify(text.replace(/\p{Cs}/gu, '\ufffd')).replace(
    unprintable,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}
