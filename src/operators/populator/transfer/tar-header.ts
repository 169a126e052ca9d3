/* The fields of tar's headers, in the v7, ustar, pax and GNU formats. */
import { PermanentError } from './request.js';

export const block = 512;

export interface TarHeader {
  /** The type flag, such as `0` for a file. */
  readonly flag: string;
  readonly name: string;
  readonly target: string;
  /** How many bytes of data follow. */
  readonly size: number;
  readonly mode: number;
  readonly mtime: Date | undefined;
}

/** What extended headers say of an entry, by pax's keywords. */
export type Attributes = ReadonlyMap<string, string>;

export function notTar(cause: string): PermanentError {
  return new PermanentError(
    `cannot unpack the archive as tar, plain or in gzip, zstd or xz: ${cause}`,
  );
}

export function parseHeader(header: Buffer): TarHeader {
  // The checksum counts its own field as spaces.
  let sum = 8 * 0x20;
  for (let at = 0; at < block; at++) if (at < 148 || at >= 156) sum += header[at]!;
  if (sum !== numberAt(header, 148, 8)) throw notTar('a header has a wrong checksum');
  const prefix = header.toString('latin1', 257, 263) === 'ustar\0' ? textAt(header, 345, 155) : '';
  return {
    flag: String.fromCharCode(header[156]!),
    name: (prefix && `${prefix}/`) + textAt(header, 0, 100),
    target: textAt(header, 157, 100),
    size: checkedSize(numberAt(header, 124, 12)),
    mode: checkedSize(numberAt(header, 100, 8)),
    mtime: dateOf(numberAt(header, 136, 12)),
  };
}

export function withAttributes(header: TarHeader, attributes: Attributes): TarHeader {
  const [size, mtime] = [attributes.get('size'), attributes.get('mtime')];
  return {
    ...header,
    name: attributes.get('GNU.sparse.name') || attributes.get('path') || header.name,
    target: attributes.get('linkpath') || header.target,
    size: size ? decimal(size) : header.size,
    mtime: mtime ? dateOf(Number(mtime)) : header.mtime,
  };
}

/** The records of a pax header that bear on unpacking. Each is `LENGTH KEYWORD=VALUE\n`. */
export function parseAttributes(data: Buffer): Attributes {
  const attributes = new Map<string, string>();
  const map: string[] = [];
  for (let at = 0; at < data.length && data[at] !== 0;) {
    const space = data.indexOf(' ', at);
    const end = at + decimal(data.toString('latin1', at, space));
    const equals = data.indexOf('=', space);
    if (equals < 0 || equals >= end || data[end - 1] !== 0x0a)
      throw notTar('a pax header is malformed');
    const key = data.toString('utf8', space + 1, equals);
    const value = data.toString('utf8', equals + 1, end - 1);
    // The oldest sparse format repeats these two, where the next has one list.
    if (/^GNU\.sparse\.(offset|numbytes)$/.test(key)) map.push(value);
    else if (/^(path|linkpath|size|mtime|GNU\.sparse\.(name|map|major|(real)?size))$/.test(key))
      attributes.set(key, value);
    at = end;
  }
  if (map.length > 0) attributes.set('GNU.sparse.map', map.join());
  return attributes;
}

export function textAt(data: Buffer, at: number, length: number): string {
  const end = data.indexOf(0, at);
  return data.toString('utf8', at, end < 0 ? at + length : Math.min(end, at + length));
}

/** Octal, or base 256 where that does not fit. `NaN` if it is neither. */
export function numberAt(data: Buffer, at: number, length: number): number {
  if (data[at] === 0x80 || data[at] === 0xff) {
    const digits = data.subarray(at + 1, at + length);
    return digits.reduce((value, digit) => value * 256 + digit, data[at] === 0xff ? -1 : 0);
  }
  const text = textAt(data, at, length).trim();
  return /^[0-7]*$/.test(text) ? parseInt(text || '0', 8) : NaN;
}

export function decimal(text: string): number {
  return checkedSize(/^\d+$/.test(text) ? Number(text) : NaN);
}

export function checkedSize(size: number): number {
  if (Number.isSafeInteger(size) && size >= 0) return size;
  throw notTar('a header has an invalid number');
}

function dateOf(seconds: number): Date | undefined {
  const date = new Date(seconds * 1000);
  return Number.isNaN(date.getTime()) ? undefined : date;
}
