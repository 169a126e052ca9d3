import { binaryParts, divideToEven, exact, roundAt, shortest, type Decimal } from './decimal.js';

/** Significant digits, and the power of ten of the first. */
interface Digits {
  readonly digits: string;
  readonly exponent: number;
}

function digitsOf({ units, scale }: Decimal): Digits {
  if (units === 0n) return { digits: '0', exponent: 0 };
  const all = String(units);
  let end = all.length;
  while (all[end - 1] === '0') end--;
  return { digits: all.slice(0, end), exponent: all.length - 1 + scale };
}

function significant(value: number, count: number | undefined): Digits {
  if (count === undefined) return digitsOf(shortest(value));
  const all = exact(value);
  return digitsOf(roundAt(all, digitsOf(all).exponent + 1 - count));
}

const signed = (exponent: number, width: number): string =>
  (exponent < 0 ? '-' : '+') + String(Math.abs(exponent)).padStart(width, '0');

function withPoint(whole: string, fraction: string, places: number, always: boolean): string {
  const padded = fraction.padEnd(places, '0');
  return padded || always ? `${whole}.${padded}` : whole;
}

function scientific({ digits, exponent }: Digits, places: number, point: boolean): string {
  return `${withPoint(digits[0]!, digits.slice(1), places, point)}e${signed(exponent, 2)}`;
}

function plain({ digits, exponent }: Digits, places: number, point: boolean): string {
  if (exponent < 0) return withPoint('0', '0'.repeat(-exponent - 1) + digits, places, point);
  const whole = digits.slice(0, exponent + 1).padEnd(exponent + 1, '0');
  return withPoint(whole, digits.slice(exponent + 1), places, point);
}

function hexadecimal(value: number, places: number | undefined, point: boolean): string {
  const least = places ?? (point ? 4 : 0);
  const { mantissa, exponent } = binaryParts(value);
  if (value === 0) return `0x${withPoint('0', '', least, point)}p+00`;
  const bits = mantissa.toString(2).length - 1;
  const kept = Math.min(places ?? 13, 13) * 4;
  const rounded = divideToEven(mantissa << BigInt(kept), 1n << BigInt(bits)).toString(16);
  const carry = rounded.startsWith('2') ? 1 : 0;
  const fraction = rounded.slice(1).replace(/0+$/, '');
  return `0x${withPoint('1', fraction, least, point)}p${signed(exponent + bits + carry, 2)}`;
}

/** A finite float that is not negative, for one of the verbs `b e f g x`. `point` is the `#` flag. */
export function formatFloat(
  value: number,
  verb: string,
  precision?: number,
  point = false,
): string {
  const places = precision ?? 6;
  if (verb === 'e') return scientific(significant(value, places + 1), places, point);
  if (verb === 'f') return plain(digitsOf(roundAt(exact(value), -places)), places, point);
  if (verb === 'x') return hexadecimal(value, precision, point);
  if (verb === 'b') {
    const { mantissa, exponent } = binaryParts(value);
    return `${mantissa}p${signed(exponent, 1)}`;
  }
  const count = precision === 0 ? 1 : precision;
  const number = significant(value, count);
  const padTo = point ? (count ?? 6) - 1 : undefined;
  return number.exponent < -4 || number.exponent >= (count ?? 6)
    ? scientific(number, padTo ?? 0, point)
    : plain(number, padTo === undefined ? 0 : padTo - number.exponent, point);
}
