import { fail } from '../fault.js';
import { fromCodePoint, shortEscapes, toBytes, toText, type Bytes } from '../values/bytes.js';
import { fitsInt64, parseFloat, parseInteger } from '../values/numerals.js';
import type { NumberLiteral } from './tree.js';

const escapes = /\\(?:x[\da-fA-F]{2}|[0-3][0-7]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|[^])/g;

function unescape(literal: string): Bytes {
  return toBytes(literal.slice(1, -1)).replace(escapes, (escape) => {
    const letter = escape[1]!;
    if (escape.length === 2) {
      if (letter === '\\' || letter === literal[0]) return letter;
      return (
        shortEscapes.characters[shortEscapes.letters.indexOf(letter)] ??
        fail('a string has an unknown escape; double the backslash, or use `backticks`')
      );
    }
    if (/\d/.test(letter)) return String.fromCharCode(parseInt(escape.slice(1), 8));
    const code = parseInt(escape.slice(2), 16);
    if (letter === 'x') return String.fromCharCode(code);
    if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) fail(`${escape} is no character`);
    return fromCodePoint(code);
  });
}

export function stringLiteral(literal: string): Bytes {
  if (!literal.startsWith('`')) return unescape(literal);
  return toBytes(literal.slice(1, -1).replaceAll('\r', ''));
}

export function characterLiteral(literal: string): NumberLiteral {
  const bytes = unescape(literal);
  const [character, ...more] = bytes.length === 1 ? bytes : toText(bytes);
  if (character === undefined || more.length > 0) {
    return fail('single quotes hold one character; put a string in double quotes');
  }
  const code = character.codePointAt(0)!;
  return { type: 'number', integer: BigInt(code), float: code, writtenAsFloat: false };
}

export function numberLiteral(literal: string): NumberLiteral {
  if (literal.endsWith('i')) fail('complex numbers are not supported');
  const integer = parseInteger(literal);
  if (integer !== undefined) {
    if (!fitsInt64(integer)) fail('an integer does not fit in 64 bits');
    return { type: 'number', integer, float: Number(integer), writtenAsFloat: false };
  }
  const float = /[.ep]/i.test(literal) ? parseFloat(literal) : undefined;
  if (float === undefined) return fail('a number is malformed');
  const whole = Number.isInteger(float) && fitsInt64(BigInt(float));
  return {
    type: 'number',
    integer: whole ? BigInt(float) : undefined,
    float,
    writtenAsFloat: true,
  };
}
