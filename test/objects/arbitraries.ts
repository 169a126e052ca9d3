import fc from 'fast-check';

export const int64 = fc
  .bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n })
  .map((value) => (Number.isSafeInteger(Number(value)) ? Number(value) : value));

const pieces = [
  Array.from('0189abeEnyxo_.+-:#,[]{}"\'\\|>&*!%@`~=?< \t\n\r\0\x1b\x7f\x85\xa0\u2028\ufeffé😀'),
  ['yes', 'null', 'off', '---', '...', '<<', ': ', '- ', ' #', '\n\n', '\n  ', '.inf'],
  ['__proto__', 'constructor', '9007199254740993', '2001-12-14', 'some ordinary words'],
].flat();

/** Text that is dense in the characters and words that mean something to YAML or JSON. */
export const awkwardText = fc.oneof(
  fc.string({ unit: fc.constantFrom(...pieces), maxLength: 3 }),
  fc.string({ unit: fc.constantFrom(...pieces), maxLength: 20 }),
  fc.string({ unit: 'binary' }),
);

// A double in the range of unsafe integers reads back as a bigint, and -0 as 0.
const fraction = fc
  .double({ noNaN: true, noDefaultInfinity: true })
  .filter((x) => x !== 0 && (Math.abs(x) < 2 ** 53 || Math.abs(x) > 1e19));

function valuesOf(scalar: fc.Arbitrary<unknown>) {
  return fc.letrec<{ value: unknown; record: Record<string, unknown> }>((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      scalar,
      fc.array(tie('value'), { maxLength: 4 }),
      tie('record'),
    ),
    record: fc.array(fc.tuple(awkwardText, tie('value')), { maxLength: 4 }).map(Object.fromEntries),
  }));
}

const scalar = fc.oneof(awkwardText, awkwardText, fc.integer(), int64, fraction, fc.boolean());

export const { value: jsonValue, record: jsonRecord } = valuesOf(
  fc.oneof({ arbitrary: scalar, weight: 8 }, fc.constant(null)),
);
export const { record: recordWithoutNulls } = valuesOf(scalar);

const digits = fc.string({ unit: fc.constantFrom(...'000012589'.split('')), maxLength: 10 });

/** Valid quantities below 10^21, past which a server's decimal notation loses the exponent. */
export const quantity = fc
  .tuple(
    fc.constantFrom('', '', '', '-', '+'),
    fc.oneof(
      digits,
      fc.nat(5000).map(String),
      fc.nat(9).map((n) => String(n * 1024)),
    ),
    fc.oneof(
      fc.constant(''),
      digits.map((text) => `.${text}`),
    ),
    fc.constantFrom(
      '',
      ...'n u m k M G T P E Ki Mi Gi Ti Pi Ei e0 e2 E3 e+7 e-2 e-9 e-12 e30'.split(' '),
    ),
  )
  .filter(([, whole, point]) => /\d/.test(whole + point))
  .filter(([, whole, , suffix]) => Number(whole) < ({ T: 1e9, P: 1e6, E: 1e3 }[suffix] ?? Infinity))
  .map((parts) => parts.join(''));
