import { fail } from '../fault.js';
import { deeper, type Budget } from '../limits.js';
import { toBytes, type Bytes } from './bytes.js';
import { compareBytes, KeyMap, unmarked, withoutEmptyText } from './origin.js';

/**
 * A Go value. `undefined` is no value, such as a missing key; `null` is a nil held by a list or a
 * map; a number is a `float64`. No JavaScript object is reachable from one.
 */
export type Value =
  undefined | null | boolean | number | TenantFloat | Bytes | Int | List | Dict | Struct;

type IntType = 'int' | 'int64' | 'uint8' | 'uint64';

export class Int {
  readonly value: bigint;
  readonly type: IntType;
  /** It was computed from a tenant's text. */
  readonly isTenants: boolean;

  constructor(value: bigint | number, type: IntType = 'int', isTenants = false) {
    this.isTenants = isTenants;
    this.value = type.startsWith('u') ? BigInt(value) : BigInt.asIntN(64, BigInt(value));
    this.type = type;
  }
}

/** A `float64` that was computed from a tenant's text. */
export class TenantFloat {
  readonly type = 'float64';
  readonly float: number;

  constructor(float: number) {
    this.float = float;
  }
}

export const unwrapped = (value: Value): Exclude<Value, TenantFloat> =>
  value instanceof TenantFloat ? value.float : value;

export const anyType = 'interface {}';

export class List {
  readonly items: Value[];
  readonly element: string;
  /** A nil slice: empty, but `null` in JSON. */
  readonly isNil: boolean;
  /** The tenant's text, and not the template, made this value a list. */
  isTenants = false;

  constructor(items: Value[] | null, element = anyType) {
    this.items = items ?? [];
    this.element = element;
    this.isNil = items === null;
  }
}

export class Dict {
  readonly entries: KeyMap<Value>;
  readonly element: string;
  /** A nil map, which is what a function gets for a missing one: empty, but `null` in JSON. */
  readonly isNil: boolean;

  constructor(entries: Iterable<readonly [Bytes, Value]> | null = [], element = anyType) {
    this.isNil = entries === null;
    this.entries = new KeyMap(entries ?? []);
    this.element = element;
  }

  sorted(): [Bytes, Value][] {
    return [...this.entries].sort(([a], [b]) => compareBytes(a, b));
  }
}

/** A value with fixed members: naming another one is an error. */
export abstract class Struct {
  abstract readonly type: string;
  abstract readonly fields: ReadonlyMap<string, Value>;
  /** How it prints, if not as its fields. */
  readonly text: Bytes | undefined;

  constructor(text?: Bytes) {
    this.text = text;
  }

  method(_name: string): ((args: readonly Value[]) => Value) | undefined {
    return undefined;
  }
}

export const isNothing = (value: Value): value is null | undefined =>
  value === undefined || value === null;

export function typeOf(value: Value): string {
  if (isNothing(value)) return '<nil>';
  if (typeof value === 'boolean') return 'bool';
  if (typeof value === 'number') return 'float64';
  if (typeof value === 'string') return 'string';
  if (value instanceof List) return `[]${value.element}`;
  return value instanceof Dict ? `map[string]${value.element}` : value.type;
}

export function kindOf(value: Value): string {
  if (isNothing(value)) return 'invalid';
  if (value instanceof List) return 'slice';
  if (value instanceof Dict) return 'map';
  if (value instanceof Struct) return value.type.startsWith('*') ? 'ptr' : 'struct';
  return typeOf(value);
}

/** The bytes of a string, or the entries of a list or a map. */
export function lengthOf(value: Value): number | undefined {
  if (typeof value === 'string') return withoutEmptyText(value).length;
  if (value instanceof List) return value.items.length;
  return value instanceof Dict ? value.entries.size : undefined;
}

export function isTrue(value: Value): boolean {
  if (isNothing(value) || value === false || unwrapped(value) === 0) return false;
  return value instanceof Int ? value.value !== 0n : lengthOf(value) !== 0;
}

type Entries = KeyMap<Value> | ReadonlyMap<string, Value>;

export function deepEqual(a: Value, b: Value, budget: Budget, depth = 0): boolean {
  budget.spend(1 / 4);
  if (typeof a === 'string') budget.spendBytes(a.length);
  if (typeof a === 'string' && typeof b === 'string') return unmarked(a) === unmarked(b);
  if ((unwrapped(a) ?? null) === (unwrapped(b) ?? null)) return true;
  if (typeOf(a) !== typeOf(b) || lengthOf(a) !== lengthOf(b)) return false;
  const same = (x: Value, y: Value) => deepEqual(x, y, budget, deeper(depth));
  const sameEntries = (x: Entries, y: Entries) =>
    [...x].every(([key, item]) => y.has(key) && same(item, y.get(key)));
  if (a instanceof Int && b instanceof Int) return a.value === b.value;
  if (a instanceof Dict && b instanceof Dict) return sameEntries(a.entries, b.entries);
  if (a instanceof Struct && b instanceof Struct) return sameEntries(a.fields, b.fields);
  if (a instanceof List && b instanceof List) {
    return a.isNil === b.isNil && a.items.every((item, at) => same(item, b.items[at]));
  }
  return false;
}

/** A copy of JSON data. Whole numbers become `int64`, unless all are to be floats. */
export function fromData(
  data: unknown,
  numbers: 'exact' | 'float' = 'exact',
  encode: (text: string) => Bytes = toBytes,
  depth = 0,
): Value {
  const convert = (item: unknown) => fromData(item, numbers, encode, deeper(depth));
  if (data === null || data === undefined) return null;
  if (typeof data === 'boolean' || data instanceof TenantFloat) return data;
  if (typeof data === 'string') return encode(data);
  if (typeof data === 'number' || typeof data === 'bigint') {
    const whole = Number.isInteger(Number(data)) && data >= -(2 ** 63) && data < 2 ** 63;
    return whole && numbers === 'exact' ? new Int(data, 'int64') : Number(data);
  }
  if (Array.isArray(data)) return new List(Array.from(data, convert));
  if (typeof data !== 'object') return fail(`the context holds a ${typeof data}; give JSON data`);
  const present = Object.entries(data).filter(([, item]) => item !== undefined);
  return new Dict(present.map(([key, item]) => [encode(key), convert(item)]));
}
