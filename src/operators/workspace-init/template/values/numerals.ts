const integer =
  /^([+-]?)(?:(0x(?:_?[\da-f])+|0o(?:_?[0-7])+|0b(?:_?[01])+|[1-9](?:_?\d)*)|(0(?:_?[0-7])*))$/i;
const run = '\\d(?:_?\\d)*';
const hexRun = '[\\da-f](?:_?[\\da-f])*';
const decimalFloat = new RegExp(
  `^[+-]?(?:${run}(?:\\.(?:${run})?)?|\\.${run})(?:e[+-]?${run})?$`,
  'i',
);
const hexFloat = new RegExp(
  `^([+-]?)0x(?!\\.?p)((?:_?[\\da-f])*)(?:\\.(${hexRun})?)?p([+-]?${run})$`,
  'i',
);
const maxNumeralLength = 1000;

export const fitsInt64 = (value: bigint): boolean => BigInt.asIntN(64, value) === value;

/** An integer in Go's spelling: `0x1f`, `0644`, `1_000`. */
export function parseInteger(text: string): bigint | undefined {
  const match = text.length <= maxNumeralLength && integer.exec(text);
  if (!match) return undefined;
  const magnitude = BigInt((match[2] ?? `0o${match[3]}`).replaceAll('_', ''));
  return match[1] === '-' ? -magnitude : magnitude;
}

/** A finite float in Go's spelling. */
export function parseFloat(text: string): number | undefined {
  if (text.length > maxNumeralLength) return undefined;
  const bare = (part = '') => part.replaceAll('_', '');
  let value = decimalFloat.test(text) ? Number(bare(text)) : NaN;
  const match = hexFloat.exec(text);
  if (match) {
    const [, sign, whole, fraction, exponent] = Array.from(match, bare);
    const scale = 2 ** (Number(exponent) - 4 * fraction!.length);
    value = Number(`0x${whole}${fraction}`) * scale * (sign === '-' ? -1 : 1);
  }
  return Number.isFinite(value) ? value : undefined;
}
