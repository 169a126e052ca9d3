import { KubeloopError } from '../support/errors.js';

/** An amount such as `500m`, `1.5Gi` or `2e3`. */
export type Quantity = string | number | bigint;

type Notation = 'decimal' | 'binary' | 'exponent';

interface Amount {
  /** In billionths, the finest step that a server keeps. */
  readonly nanos: bigint;
  readonly notation: Notation;
}

interface QuantityParts {
  readonly negative: boolean;
  /** The digits before the point, without leading zeros. */
  readonly whole: string;
  readonly fraction: string;
  readonly notation: Notation;
  /** Of 1024 in the binary notation, otherwise of 10. */
  readonly power: number;
}

const decimalSuffixes = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'];
const binarySuffixes = ['', 'Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];
const form = /^([-+]?)(\d*)(?:\.(\d*))?(?:([KMGTPE]i)|[eE]([-+]?\d+)|([numkMGTPE]?))$/;
const one = 10n ** 9n;
const maxBinary = (2n ** 63n - 1n) * one;
const maxLength = 1000;
const maxExponent = 1000;

/**
 * Whether a value is a valid Kubernetes quantity. The other quantity functions throw on one that is
 * not.
 *
 * @example
 * ```ts
 * import { isQuantity } from 'kubeloop';
 *
 * isQuantity('1.5Gi'); // true
 * isQuantity('1.5GB'); // false
 * ```
 */
export function isQuantity(value: unknown): value is Quantity {
  const scalar = ['string', 'number', 'bigint'].includes(typeof value);
  return scalar && splitQuantity(textOf(value as Quantity)) !== undefined;
}

/**
 * A quantity as the nearest number. The other quantity functions are exact.
 *
 * @example
 * ```ts
 * import { parseQuantity } from 'kubeloop';
 *
 * parseQuantity('500m'); // 0.5
 * parseQuantity('1Ki'); // 1024
 * ```
 */
export function parseQuantity(quantity: Quantity): number {
  return Number(`${amountOf(quantity).nanos}e-9`);
}

/**
 * The text that an API server stores for a quantity.
 *
 * @example
 * ```ts
 * import { formatQuantity } from 'kubeloop';
 *
 * formatQuantity(0.5); // '500m'
 * formatQuantity('1024Mi'); // '1Gi'
 * ```
 */
export function formatQuantity(quantity: Quantity): string {
  const amount = amountOf(quantity);
  const text = textOf(quantity);
  return isKeptAsWritten(splitQuantity(text)!) ? text : format(amount);
}

/**
 * Compares two quantities by amount: -1, 0 or 1, as for `Array.prototype.sort`.
 *
 * @example
 * ```ts
 * import { compareQuantities } from 'kubeloop';
 *
 * compareQuantities('1G', '1Gi'); // -1
 * ```
 */
export function compareQuantities(a: Quantity, b: Quantity): number {
  return Math.sign(Number(amountOf(a).nanos - amountOf(b).nanos));
}

/**
 * The sum, in the notation of the first term that is not zero.
 *
 * @example
 * ```ts
 * import { addQuantities } from 'kubeloop';
 *
 * addQuantities('1Gi', '512Mi'); // '1536Mi'
 * ```
 */
export function addQuantities(...terms: readonly Quantity[]): string {
  return format(terms.map(amountOf).reduce(add, { nanos: 0n, notation: 'decimal' }));
}

/**
 * `a` minus `b`, in the notation of `a` unless that is zero.
 *
 * @example
 * ```ts
 * import { subtractQuantities } from 'kubeloop';
 *
 * subtractQuantities('2', '250m'); // '1750m'
 * ```
 */
export function subtractQuantities(a: Quantity, b: Quantity): string {
  const { nanos, notation } = amountOf(b);
  return format(add(amountOf(a), { nanos: -nanos, notation }));
}

function add(a: Amount, b: Amount): Amount {
  return { nanos: a.nanos + b.nanos, notation: (a.nanos === 0n ? b : a).notation };
}

function textOf(quantity: Quantity): string {
  return String(quantity).trim();
}

function splitQuantity(text: string): QuantityParts | undefined {
  const match = text.length <= maxLength ? form.exec(text) : null;
  if (!match) return undefined;
  const [, sign, whole = '', fraction = '', binary, exponent, suffix = ''] = match;
  if (whole + fraction === '' || Math.abs(Number(exponent)) > maxExponent) return undefined;
  const digits = { negative: sign === '-', whole: whole.replace(/^0+/, ''), fraction };
  if (binary) return { ...digits, notation: 'binary', power: binarySuffixes.indexOf(binary) };
  if (exponent) return { ...digits, notation: 'exponent', power: Number(exponent) };
  return { ...digits, notation: 'decimal', power: decimalSuffixes.indexOf(suffix) * 3 - 9 };
}

function amountOf(quantity: Quantity): Amount {
  const text = textOf(quantity);
  const parts = splitQuantity(text);
  if (!parts) {
    throw new KubeloopError(
      `${JSON.stringify(text.slice(0, 40))} is not a quantity; write it like 500m, 1.5Gi or 2e3 ` +
        `(at most ${maxLength} characters, and an exponent within ±${maxExponent})`,
    );
  }
  const { negative, whole, fraction, notation, power } = parts;
  const binary = notation === 'binary';
  const digits = BigInt(whole + fraction) * (binary ? 1024n ** BigInt(power) : 1n);
  const shift = 9 - fraction.length + (binary ? 0 : power);
  const step = 10n ** BigInt(Math.abs(shift));
  // Rounded away from zero, as the API server does, so that a tiny amount never becomes 0.
  const exact = shift >= 0 ? digits * step : (digits + step - 1n) / step;
  const size = binary && exact > maxBinary ? maxBinary : exact;
  return {
    nanos: negative ? -size : size,
    notation: binary && size > 0n && size < one ? 'decimal' : notation,
  };
}

/**
 * The API server keeps the text as written if a quick check takes it for canonical, as it does
 * `1.500`. This is that check.
 */
function isKeptAsWritten({ whole, fraction, notation, power }: QuantityParts): boolean {
  if (whole === '') return false;
  const digits = whole + fraction;
  if (notation === 'binary') {
    return fraction === '' && digits.length <= 14 - 3 * power && Number(digits) % 8 !== 0;
  }
  const scale = power - fraction.length;
  return digits.length <= 18 && scale >= -9 && scale % 3 === 0 && !digits.endsWith('000');
}

function format({ nanos, notation }: Amount): string {
  if (nanos === 0n) return '0';
  const size = nanos < 0n ? -nanos : nanos;
  // A larger sum would be capped when it is read again, if it had a binary suffix.
  const binary = notation === 'binary' && size <= maxBinary;
  if (binary && nanos % (1024n * one) === 0n) {
    const [digits, steps] = divideOut(nanos / one, 1024n);
    return `${digits}${binarySuffixes[steps]}`;
  }
  const [digits, steps] = divideOut(nanos, 1000n);
  const exponent = steps === 3 ? '' : `e${steps * 3 - 9}`;
  return `${digits}${notation === 'exponent' ? exponent : (decimalSuffixes[steps] ?? exponent)}`;
}

function divideOut(value: bigint, factor: bigint): [bigint, number] {
  let steps = 0;
  for (; value % factor === 0n; steps++) value /= factor;
  return [value, steps];
}
