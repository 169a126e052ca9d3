import { createHash } from 'node:crypto';
import { bufferOf, type Bytes } from '../values/bytes.js';
import { fixed, type Functions } from './signature.js';

const base32Digits = 'ABCDEFGHIJKLMNOPQRSTUVWXYZ234567';

/** Regroups numbers of `from` bits into numbers of `to` bits. Bits left over come last, padded. */
function* regroup(numbers: Iterable<number>, from: number, to: number): Generator<number> {
  let [held, bits] = [0, 0];
  for (const number of numbers) {
    held = (held << from) | number;
    for (bits += from; bits >= to; bits -= to) yield (held >> (bits - to)) & ((1 << to) - 1);
  }
  if (bits > 0) yield (held << (to - bits)) & ((1 << to) - 1);
}

function encodeBase32(data: Bytes): Bytes {
  const digits = Array.from(regroup(bufferOf(data), 8, 5), (digit) => base32Digits[digit]).join('');
  return digits.padEnd(Math.ceil(digits.length / 8) * 8, '=');
}

// Sprig's decoders give Go's error message as their result.
const illegal = (base: number, at: number): Bytes => `illegal base${base} data at input byte ${at}`;

function decodeBase32(input: Bytes): Bytes {
  const text = input.replace(/[\r\n]/g, '');
  const count = text.search(/[^A-Z2-7]|$/);
  const partial = count % 8;
  if (count === text.length) {
    if (partial > 0) return illegal(32, count - partial);
  } else {
    if (text[count] !== '=' || partial < 2 || text.length - count > 8) return illegal(32, count);
    if (text.length - count < 8 - partial) return illegal(32, text.length);
    const stray = text.slice(count, count + 8 - partial).search(/[^=]/);
    if (stray >= 0) return illegal(32, count + stray - 1);
    if (partial === 3 || partial === 6) return illegal(32, count);
  }
  const digits = Array.from(text.slice(0, count), (digit) => base32Digits.indexOf(digit));
  return Buffer.from([...regroup(digits, 5, 8)]).toString('latin1', 0, Math.floor((count * 5) / 8));
}

function decodeBase64(text: Bytes): Bytes {
  const end = text.search(/[^A-Za-z\d+/\r\n]|$/);
  const partial = text.slice(0, end).replace(/[\r\n]/g, '').length % 4;
  const afterBreaks = (at: number) => at + text.slice(at).search(/[^\r\n]|$/);
  if (end === text.length) {
    if (partial > 0) return illegal(64, end - partial);
  } else {
    if (text[end] !== '=' || partial < 2) return illegal(64, end);
    let next = afterBreaks(end + 1);
    if (partial === 2) {
      if (text[next] !== '=') return illegal(64, next === text.length ? next : next - 1);
      next = afterBreaks(next + 1);
    }
    if (next < text.length) return illegal(64, next);
  }
  return Buffer.from(text, 'base64').toString('latin1');
}

function adler32(data: Bytes): Bytes {
  let [low, high] = [1, 0];
  for (const byte of bufferOf(data)) {
    low = (low + byte) % 65521;
    high = (high + low) % 65521;
  }
  return String(high * 65536 + low);
}

const digest = (algorithm: string) =>
  fixed(['string'], (data, budget) => {
    budget.spend(10);
    return createHash(algorithm).update(data, 'latin1').digest('hex');
  });

export const encoding: Functions = {
  b64enc: fixed(['string'], (data) => bufferOf(data).toString('base64')),
  b64dec: fixed(['string'], decodeBase64),
  b32enc: fixed(['string'], encodeBase32),
  b32dec: fixed(['string'], decodeBase32),
  sha1sum: digest('sha1'),
  sha256sum: digest('sha256'),
  sha512sum: digest('sha512'),
  adler32sum: fixed(['string'], adler32),
};
