import { randomUUID } from 'node:crypto';
import { KubeloopError } from '../support/errors.js';

/** A JSON object whose fields are not known. */
export type Fields = Readonly<Record<string, unknown>>;

/**
 * How deep code may recurse into an object from a server, which stores up to 10,000 levels. Past this,
 * it must go on in a loop or stop, or one such object would overflow the stack for its whole cache.
 */
export const maxRecursion = 200;

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** An own field of a record. Keys such as `constructor` are ordinary in user data. */
export function field(value: unknown, name: string): unknown {
  return isRecord(value) && Object.hasOwn(value, name) ? value[name] : undefined;
}

/** Sets an own field, even one named `__proto__`. */
export function setField(record: Record<string, unknown>, name: string, value: unknown): void {
  if (name !== '__proto__') record[name] = value;
  else {
    Object.defineProperty(record, name, {
      value,
      enumerable: true,
      writable: true,
      configurable: true,
    });
  }
}

/**
 * `{...base, ...more}`, for code that runs for every object. In Node 20, a literal that starts
 * with a spread gets a hidden class of its own each time that it gains a field or is frozen. That
 * takes memory, and slows down all the code that then reads it.
 */
export function merged<A extends object | undefined, B extends object | undefined>(
  base: A,
  more?: B,
): A & B {
  return { __proto__: Object.prototype, ...base, ...more } as never;
}

/** The value at a path of field names and array positions, or `undefined`. */
export function valueAt(value: unknown, path: readonly string[]): unknown {
  for (const step of path) {
    value = Array.isArray(value) && /^\d+$/.test(step) ? value[Number(step)] : field(value, step);
  }
  return value;
}

// With `\d` written 16 times, V8 can skip ahead in the text, which is twenty times as fast as
// `\d{16}`.
const manyDigits = new RegExp('\\d'.repeat(16));
const longNumber = /(?:^|[:,[])\s*-?\d{16}/;
const int64Limit = 2n ** 63n;

/**
 * `JSON.parse`, except that a 64-bit integer which a number cannot hold becomes a `bigint`.
 *
 * @example
 * ```ts
 * import { parseJson } from 'kubeloop';
 *
 * parseJson('{"size": 9007199254740993}'); // { size: 9007199254740993n }
 * ```
 */
export function parseJson(text: string): unknown {
  if (!manyDigits.test(text) || !longNumber.test(text)) return JSON.parse(text);
  // The marker is short, and each piece is joined, since a text may have a million such numbers.
  const marker = randomUUID().slice(-12);
  const token = /"|-?\d[\d.eE+-]*/g;
  let marked = '';
  let copied = 0;
  for (let match = token.exec(text); match; match = token.exec(text)) {
    if (match[0] === '"') token.lastIndex = endOfString(text, token.lastIndex);
    else if (needsBigInt(match[0])) {
      marked += [text.slice(copied, match.index), `{"${marker}":"`, match[0], '"}'].join('');
      copied = token.lastIndex;
    }
  }
  if (copied === 0) return JSON.parse(text);
  // Not with a reviver, which recurses.
  const root = { value: JSON.parse(marked + text.slice(copied)) as unknown };
  const holders = [root as Record<string, unknown>];
  for (let holder = holders.pop(); holder; holder = holders.pop()) {
    for (const step of Array.isArray(holder) ? holder.keys() : Object.keys(holder)) {
      const part = holder[step];
      const digits = field(part, marker);
      if (typeof digits === 'string') setField(holder, step as string, BigInt(digits));
      else if (typeof part === 'object' && part !== null) holders.push(part as typeof holder);
    }
  }
  return root.value;
}

function needsBigInt(digits: string): boolean {
  if (!/^-?[1-9]\d{15,18}$/.test(digits) || Number.isSafeInteger(Number(digits))) return false;
  return BigInt(digits) >= -int64Limit && BigInt(digits) < int64Limit;
}

/** The offset after the closing quote of the JSON string whose content starts at `from`. */
export function endOfString(text: string, from: number): number {
  for (let at = from; at < text.length; at++) {
    if (text[at] === '\\') at++;
    else if (text[at] === '"') return at + 1;
  }
  return text.length;
}

/**
 * `JSON.stringify`, except that a `bigint` is written as a number with all its digits.
 *
 * @example
 * ```ts
 * import { stringifyJson } from 'kubeloop';
 *
 * stringifyJson({ size: 9007199254740993n }); // '{"size":9007199254740993}'
 * ```
 */
export function stringifyJson(value: unknown, indent?: number): string {
  try {
    return JSON.stringify(value, undefined, indent);
  } catch {
    return stringifyBigInts(value, indent);
  }
}

function stringifyBigInts(value: unknown, indent: number | undefined): string {
  const marker = randomUUID();
  const mark = (_name: string, part: unknown): unknown =>
    typeof part === 'bigint' ? `${marker}${part}` : part;
  try {
    return JSON.stringify(value, mark, indent).replace(
      new RegExp(`"${marker}(-?\\d+)"`, 'g'),
      '$1',
    );
  } catch (cause) {
    if (!(cause instanceof RangeError)) throw cause;
    throw new KubeloopError('cannot write JSON: the value is nested too deeply, or is too large', {
      cause,
    });
  }
}

/** The value as a server would receive it: a new copy, with no `undefined`, dates or classes. */
export function toPlainJson<T>(value: T): T {
  return parseJson(stringifyJson(value)) as T;
}

/** JSON text that is the same for equal values, whatever the order of their keys. */
export function canonicalJson(value: unknown): string {
  if (typeof value === 'string') return quoted(value);
  if (typeof value !== 'object' || value === null) return stringifyJson(value ?? null);
  if (Array.isArray(value)) return `[${value.map(canonicalJson).join(',')}]`;
  let text = '';
  for (const name of Object.keys(value).sort()) {
    const part = (value as Fields)[name];
    if (part !== undefined) text += `${text && ','}${quoted(name)}:${canonicalJson(part)}`;
  }
  return `{${text}}`;
}

const mayNeedEscape = /[^ -~]|["\\]/;

/**
 * `JSON.stringify` of a string. Most need no escapes, and testing for that is cheaper than the
 * call.
 */
function quoted(text: string): string {
  return mayNeedEscape.test(text) ? JSON.stringify(text) : `"${text}"`;
}

/** Deep equality of JSON values. A field set to `undefined` counts as absent. */
export function jsonEqual(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  const deeper: [unknown, unknown][] = [];
  for (let pair: [unknown, unknown] | undefined = [a, b]; pair; pair = deeper.pop())
    if (!equalToDepth(pair[0], pair[1], maxRecursion, deeper)) return false;
  return true;
}

/** Leaves the pairs that lie more than `levels` down in `deeper`, for the caller to compare. */
function equalToDepth(
  a: unknown,
  b: unknown,
  levels: number,
  deeper: [unknown, unknown][],
): boolean {
  if (a === b) return true;
  if (levels === 0) return deeper.push([a, b]) > 0;
  if (Array.isArray(a)) {
    if (!Array.isArray(b) || a.length !== b.length) return false;
    return a.every((item, at) => equalToDepth(item, b[at], levels - 1, deeper));
  }
  if (!isRecord(a) || !isRecord(b)) return false;
  for (const name in a)
    if (!equalToDepth(a[name], field(b, name), levels - 1, deeper)) return false;
  for (const name in b) if (b[name] !== undefined && !Object.hasOwn(a, name)) return false;
  return true;
}

/** Freezes in place. A part that is frozen already is taken to be frozen throughout. */
export function deepFreeze<T>(value: T): T {
  const parts: unknown[] = [value];
  while (parts.length > 0) {
    const part = parts.pop();
    if (typeof part !== 'object' || part === null || Object.isFrozen(part)) continue;
    if (Array.isArray(part)) for (const item of part) parts.push(item);
    else for (const name in part) parts.push((part as Fields)[name]);
    Object.freeze(part);
  }
  return value;
}

/** Whether a value has more levels of lists and mappings than this. */
export function nestsDeeperThan(levels: number, value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return levels === 0 || Object.values(value).some((part) => nestsDeeperThan(levels - 1, part));
}

/** The steps of a JSON pointer such as `/spec/replicas`. */
export function parsePointer(pointer: string): string[] {
  return pointer
    .split('/')
    .slice(1)
    .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
}

export function formatPointer(steps: readonly string[]): string {
  return steps.map((step) => `/${step.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');
}
