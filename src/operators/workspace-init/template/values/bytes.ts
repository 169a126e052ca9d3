import { escapeRuns } from './origin.js';

/**
 * A Go string: one character for each byte of its UTF-8. Lengths, slices and ordering are then
 * Go's, and binary data survives between `b64dec` and `sha256sum`. A character may also carry
 * its byte's origin (`origin.ts`).
 */
export type Bytes = string;

const notAscii = /[\x80-\uffff]/;
const tail = '[\\x80-\\xbf]';
const wideRune =
  `[\\xc2-\\xdf]${tail}|(?:\\xe0[\\xa0-\\xbf]|[\\xe1-\\xec\\xee\\xef]${tail}|\\xed[\\x80-\\x9f])${tail}` +
  `|(?:\\xf0[\\x90-\\xbf]|[\\xf1-\\xf3]${tail}|\\xf4[\\x80-\\x8f])${tail}{2}`;
const anyRune = new RegExp(`${wideRune}|[^]`, 'g');
const highRune = new RegExp(`${wideRune}|[\\x80-\\xff]`, 'g');

export const bufferOf = (bytes: Bytes): Buffer => Buffer.from(bytes, 'latin1');

export function toBytes(text: string): Bytes {
  return notAscii.test(text) ? Buffer.from(text).toString('latin1') : text;
}

/** As in Go, each byte that is not part of a character becomes U+FFFD. */
export function toText(bytes: Bytes): string {
  if (!notAscii.test(bytes)) return bytes;
  const text = bufferOf(bytes).toString();
  if (!text.includes('\ufffd')) return text;
  return bytes.replace(highRune, (rune) => bufferOf(rune).toString());
}

/** The characters, and the stray bytes between them. */
export function runesOf(bytes: Bytes): Bytes[] {
  return bytes.match(anyRune) ?? [];
}

export const isStrayByte = (rune: Bytes): boolean => rune.length === 1 && rune >= '\x80';

export function fromCodePoint(code: number): Bytes {
  return toBytes(code >= 0 && code <= 0x10ffff ? String.fromCodePoint(code) : '\ufffd');
}

export const isPrintable = (character: string): boolean =>
  /^[\p{L}\p{M}\p{N}\p{P}\p{S} ]$/u.test(character);

export const hex = (code: number, digits: number): string =>
  code.toString(16).padStart(digits, '0');

/** The letters that follow a backslash, and what they stand for. */
export const shortEscapes = { letters: 'abfnrtv', characters: '\x07\b\f\n\r\t\v' };

/** A Go literal. */
export function quote(bytes: Bytes, { mark = '"', asciiOnly = false } = {}): Bytes {
  const escape = (rune: Bytes): Bytes => {
    if (rune === mark || rune === '\\') return `\\${rune}`;
    if (rune >= ' ' && rune <= '~') return rune;
    const short = shortEscapes.letters[shortEscapes.characters.indexOf(rune)];
    if (short) return `\\${short}`;
    if (rune.length === 1) return `\\x${hex(rune.charCodeAt(0), 2)}`;
    const character = toText(rune);
    if (!asciiOnly && isPrintable(character)) return rune;
    const code = character.codePointAt(0)!;
    return code > 0xffff ? `\\U${hex(code, 8)}` : `\\u${hex(code, 4)}`;
  };
  return mark + escapeRuns(bytes, (run) => run.replace(anyRune, escape)) + mark;
}
