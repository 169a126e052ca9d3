/** The bytes are not a message, or hold something that the tables do not know. */
export class Undecodable extends Error {
  /** True if the bytes may be valid output of a newer server, and false if they are corrupt. */
  readonly mayBeNewer: boolean;

  constructor(message: string, mayBeNewer = false) {
    super(message);
    this.mayBeNewer = mayBeNewer;
  }
}

/** In bytes. Far above the server's own limit of 3 MiB. */
export const maxObjectBytes = 64 * 2 ** 20;

export const wireTypes = { varint: 0, fixed64: 1, delimited: 2 } as const;

/** A position in protobuf bytes. No read goes past the `end` that it is given. */
export class Cursor {
  readonly bytes: Buffer;
  readonly view: DataView;
  at = 0;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  /** A tag or a length. */
  count(end: number): number {
    const first = this.at < end ? this.bytes[this.at]! : 128;
    if (first >= 128) return this.#longCount(end);
    this.at++;
    return first;
  }

  #longCount(end: number): number {
    let value = 0;
    for (let shift = 0; shift < 35 && this.at < end; shift += 7) {
      const byte = this.bytes[this.at++]!;
      if (shift === 28 && byte > 7) break;
      value |= (byte & 127) << shift;
      if (byte < 128) return value;
    }
    throw new Undecodable('a length is cut short or too large');
  }

  /** Reads a length, and gives the end of that many bytes. */
  extent(end: number): number {
    const length = this.count(end);
    if (length > end - this.at) throw new Undecodable('a field is longer than its message');
    return this.at + length;
  }

  /** As `parseJson` gives it: a `bigint` only where a number would round. */
  integer(end: number): number | bigint {
    const start = this.at;
    let value = 0;
    for (let scale = 1; scale < 2 ** 49 && this.at < end; scale *= 128) {
      const byte = this.bytes[this.at++]!;
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    this.at = start;
    let long = 0n;
    for (let shift = 0n; shift < 70n && this.at < end; shift += 7n) {
      const byte = this.bytes[this.at++]!;
      long |= BigInt(byte & 127) << shift;
      if (byte >= 128) continue;
      long = BigInt.asIntN(64, long);
      return Number.isSafeInteger(Number(long)) ? Number(long) : long;
    }
    throw new Undecodable('a number is cut short or too large');
  }

  float(end: number): number {
    if (end - this.at < 8) throw new Undecodable('a number is cut short');
    this.at += 8;
    return this.view.getFloat64(this.at - 8, true);
  }

  /** Passes over the value that follows a tag. */
  skip(tag: number, end: number): void {
    const wireType = tag & 7;
    if (wireType === wireTypes.delimited) this.at = this.extent(end);
    else if (wireType === wireTypes.varint) this.integer(end);
    else if (wireType === wireTypes.fixed64) this.float(end);
    else throw new Undecodable(`a field has the wire type ${wireType}`);
  }
}
