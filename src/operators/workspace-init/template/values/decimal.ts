/** `units` times ten to the power of `scale`, exactly. */
export interface Decimal {
  readonly units: bigint;
  readonly scale: number;
}

const power = (exponent: number): bigint => 10n ** BigInt(exponent);
const abs = (n: bigint): bigint => (n < 0n ? -n : n);

/** The shortest decimal that reads back as this finite float. */
export function shortest(value: number): Decimal {
  const [mantissa = '', exponent] = value.toExponential().split('e');
  const [whole = '', fraction = ''] = mantissa.split('.');
  return { units: BigInt(whole + fraction), scale: Number(exponent) - fraction.length };
}

/** A finite float's magnitude as `mantissa` times two to the power of `exponent`. */
export function binaryParts(value: number): { mantissa: bigint; exponent: number } {
  const bits = new BigUint64Array(new Float64Array([Math.abs(value)]).buffer)[0]!;
  const biased = Number(bits >> 52n);
  const fraction = BigInt.asUintN(52, bits);
  return biased === 0
    ? { mantissa: fraction, exponent: -1074 }
    : { mantissa: fraction | (1n << 52n), exponent: biased - 1075 };
}

/** Every digit of a finite float's magnitude. */
export function exact(value: number): Decimal {
  if (value === 0) return { units: 0n, scale: 0 };
  const { mantissa, exponent } = binaryParts(value);
  return exponent >= 0
    ? { units: mantissa << BigInt(exponent), scale: 0 }
    : { units: mantissa * 5n ** BigInt(-exponent), scale: exponent };
}

/** The quotient of two positive integers, with ties to even. */
export function divideToEven(dividend: bigint, divisor: bigint): bigint {
  const quotient = dividend / divisor;
  const excess = 2n * (dividend % divisor) - divisor;
  return excess > 0n || (excess === 0n && quotient % 2n === 1n) ? quotient + 1n : quotient;
}

/** Drops the digits of a positive decimal that lie below `scale`. */
export function roundAt(value: Decimal, scale: number): Decimal {
  if (scale <= value.scale) return value;
  return { units: divideToEven(value.units, power(scale - value.scale)), scale };
}

export function add(a: Decimal, b: Decimal): Decimal {
  const scale = Math.min(a.scale, b.scale);
  return { units: a.units * power(a.scale - scale) + b.units * power(b.scale - scale), scale };
}

export const subtract = (a: Decimal, b: Decimal): Decimal => add(a, { ...b, units: -b.units });

export function multiply(a: Decimal, b: Decimal): Decimal {
  return { units: a.units * b.units, scale: a.scale + b.scale };
}

/** To 16 decimal places, with ties away from zero, as Sprig divides. */
export function divide(a: Decimal, b: Decimal): Decimal {
  const shift = a.scale - b.scale + 16;
  const dividend = abs(a.units) * power(Math.max(shift, 0));
  const divisor = abs(b.units) * power(Math.max(-shift, 0));
  const units = (2n * dividend + divisor) / (2n * divisor);
  return { units: a.units < 0n === b.units < 0n ? units : -units, scale: -16 };
}

export const toFloat = ({ units, scale }: Decimal): number => Number(`${units}e${scale}`);
