import { Cursor, Undecodable } from './protobuf/wire.js';

/** Far above the server's own limit of 3 MiB for one object. */
const longestFrame = 64 * 2 ** 20;
/** A protobuf frame starts with its length, in this many bytes. */
export const lengthBytes = 4;
/** Holds the length, the event's type and the length of its object. */
const headBytes = 24;

/**
 * Cuts a watch's bytes into events: lines of JSON, or protobuf frames. They are split before they
 * are decoded, since a character can span two chunks.
 */
export class Frames {
  /** Known from the first byte, as no line starts like a frame's length. */
  isProtobuf: boolean | undefined;
  /** The bytes of an event that is not complete yet. */
  held = 0;
  #pieces: Buffer[] = [];
  #needed = headBytes;

  /** The events that the chunk completes, each with its length or its newline. */
  *push(chunk: Buffer): Iterable<Buffer> {
    if (chunk.length === 0) return;
    this.isProtobuf ??= chunk[0]! < 0x09;
    const rest = yield* this.isProtobuf ? this.#frames(chunk) : this.#lines(chunk);
    if (rest.length > 0) this.#pieces.push(rest);
    this.held += rest.length;
    if (this.held > longestFrame) throw new Undecodable('an event is over 64 MiB');
  }

  *#lines(chunk: Buffer): Generator<Buffer, Buffer> {
    for (let end = chunk.indexOf(0x0a) + 1; end > 0; end = chunk.indexOf(0x0a) + 1) {
      yield this.#joined(chunk.subarray(0, end));
      chunk = chunk.subarray(end);
    }
    return chunk;
  }

  *#frames(chunk: Buffer): Generator<Buffer, Buffer> {
    while (this.held + chunk.length >= this.#needed) {
      if (this.#needed === headBytes) {
        chunk = this.#joined(chunk);
        this.#needed = sizeOfFrame(chunk);
      } else {
        const missing = this.#needed - this.held;
        this.#needed = headBytes;
        yield this.#joined(chunk.subarray(0, missing));
        chunk = chunk.subarray(missing);
      }
    }
    return chunk;
  }

  #joined(last: Buffer): Buffer {
    if (this.held === 0) return last;
    const whole = Buffer.concat([...this.#pieces, last]);
    this.#pieces = [];
    this.held = 0;
    return whole;
  }
}

/** The frame's own parts must confirm its length, or a wrong one would swallow the events after it. */
function sizeOfFrame(head: Buffer): number {
  const size = lengthBytes + head.readUInt32BE(0);
  if (size > longestFrame) throw new Undecodable('an event is over 64 MiB');
  const cursor = new Cursor(head);
  cursor.at = lengthBytes;
  cursor.skip(cursor.count(headBytes), headBytes);
  cursor.count(headBytes);
  if (cursor.count(headBytes) + cursor.at !== size || size <= headBytes)
    throw new Undecodable("a frame's length does not fit its content");
  return size;
}
