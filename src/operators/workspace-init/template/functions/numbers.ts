import { fail } from '../fault.js';
import type { Budget } from '../limits.js';
import * as decimal from '../values/decimal.js';
import { show } from '../values/format.js';
import { fitsInt64, parseFloat, parseInteger } from '../values/numerals.js';
import { Int, type Value } from '../values/value.js';
import { fixed, variadic, type Functions } from './signature.js';

const lowest = -(2n ** 63n);
const highest = 2n ** 63n - 1n;
const int64 = (value: bigint): Int => new Int(value, 'int64');
const orZero = (value: bigint | undefined): bigint => (value && fitsInt64(value) ? value : 0n);

/** Sprig's coercion: what is not a number counts as zero. */
export function toInteger(value: Value): bigint {
  if (value instanceof Int) return BigInt.asIntN(64, value.value);
  if (typeof value === 'string') return orZero(parseInteger(value.replace(/\.0+$/, '')));
  if (typeof value !== 'number') return value === true ? 1n : 0n;
  return Math.abs(value) < 2 ** 63 ? BigInt(Math.trunc(value)) : lowest;
}

function toFloat(value: Value): number {
  if (typeof value === 'number') return value;
  if (typeof value !== 'string')
    return value instanceof Int ? Number(value.value) : Number(value === true);
  if (/^[+-]?inf(inity)?$/i.test(value)) return value.startsWith('-') ? -Infinity : Infinity;
  return /^nan$/i.test(value) ? NaN : (parseFloat(value) ?? 0);
}

function inBase(prefix: string, digits: RegExp, text: string): bigint | undefined {
  const match = digits.exec(text);
  return match ? BigInt(prefix + match[2]) * (match[1] === '-' ? -1n : 1n) : undefined;
}

const larger = (a: bigint, b: bigint): bigint => (a > b ? a : b);
const smaller = (a: bigint, b: bigint): bigint => (a < b ? a : b);
const divisor = (value: Value): bigint => toInteger(value) || fail('division by zero');

const fold = (combine: (a: bigint, b: bigint) => bigint) =>
  variadic(['any'], 'any', (first, rest) =>
    int64(rest.map(toInteger).reduce((a, b) => int64(combine(a, b)).value, toInteger(first))),
  );

type Operation = (a: decimal.Decimal, b: decimal.Decimal) => decimal.Decimal;

/** Sprig computes on decimals, so `addf 0.1 0.2` is 0.3. */
function compute(operation: Operation, operands: readonly Value[], budget: Budget): number {
  budget.spend(operands.length ** 3);
  const floats = operands.map(toFloat);
  if (!floats.every(Number.isFinite)) fail('an operand is not a finite number');
  return decimal.toFloat(floats.map(decimal.shortest).reduce(operation));
}

const foldDecimals = (operation: Operation) =>
  variadic(['any'], 'any', (first, rest, budget) => compute(operation, [first, ...rest], budget));

const foldFloats = (choose: (a: number, b: number) => number) =>
  variadic(['any'], 'any', (first, rest) =>
    rest.map(toFloat).reduce((a, b) => choose(a, b), toFloat(first)),
  );

export const numbers: Functions = {
  add: variadic([], 'any', (all) => int64(all.map(toInteger).reduce((a, b) => a + b, 0n))),
  add1: fixed(['any'], (value) => int64(toInteger(value) + 1n)),
  sub: fixed(['any', 'any'], (a, b) => int64(toInteger(a) - toInteger(b))),
  mul: fold((a, b) => a * b),
  div: fixed(['any', 'any'], (a, b) => int64(toInteger(a) / divisor(b))),
  mod: fixed(['any', 'any'], (a, b) => int64(toInteger(a) % divisor(b))),
  max: fold(larger),
  biggest: fold(larger),
  min: fold(smaller),
  addf: variadic([], 'any', (all, budget) => compute(decimal.add, [0, ...all], budget)),
  add1f: fixed(['any'], (value, budget) => compute(decimal.add, [value, 1], budget)),
  subf: foldDecimals(decimal.subtract),
  mulf: foldDecimals(decimal.multiply),
  divf: foldDecimals((a, b) => (b.units === 0n ? fail('division by zero') : decimal.divide(a, b))),
  maxf: foldFloats(Math.max),
  minf: foldFloats(Math.min),
  floor: fixed(['any'], (value) => Math.floor(toFloat(value))),
  ceil: fixed(['any'], (value) => Math.ceil(toFloat(value))),
  round: variadic(['any', 'int'], 'float64', (value, places, [threshold = 0.5]) => {
    const factor = places < 0 ? 1 / Number(`1e${-places}`) : Number(`1e${places}`);
    const scaled = toFloat(value) * factor;
    return (scaled % 1 >= threshold ? Math.ceil(scaled) : Math.floor(scaled)) / factor;
  }),
  atoi: fixed(['string'], (text) => {
    const value = inBase('', /^([+-]?)(\d{1,1000})$/, text) ?? 0n;
    return new Int(larger(lowest, smaller(value, highest)));
  }),
  int: fixed(['any'], (value) => new Int(toInteger(value))),
  int64: fixed(['any'], (value) => int64(toInteger(value))),
  float64: fixed(['any'], toFloat),
  toDecimal: fixed(['any'], (value, budget) => {
    const text = show(value);
    budget.spendBytes(text.length);
    return int64(orZero(inBase('0o', /^([+-]?)([0-7]{1,1000})$/, text)));
  }),
};
