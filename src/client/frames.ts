import { formatSize } from '../support/size.js';
import { ByteQueue } from './byte-queue.js';
import { isProtobufType } from './formats.js';
import { Cursor, maxObjectBytes, Undecodable } from './protobuf/wire.js';

/** A protobuf frame starts with its length, in this many bytes. */
export const lengthBytes = 4;
/** Holds the length, the event's type and the length of its object. */
const headBytes = 24;

/**
 * Cuts a watch's bytes into events: lines of JSON, or protobuf frames. They are split before they
 * are decoded, since a character can span two chunks.
 */
export class Frames {
  readonly isProtobuf: boolean;
  readonly #queue = new ByteQueue();
  readonly #maxBytes: number;

  constructor(contentType: string | undefined, maxBytes = maxObjectBytes) {
    this.isProtobuf = isProtobufType(contentType);
    this.#maxBytes = Math.min(maxBytes, maxObjectBytes);
  }

  /** The bytes of an event that is not complete yet. */
  get held(): number {
    return this.#queue.size;
  }

  /** The events that the chunk completes, each with its length or its newline. */
  *push(chunk: Buffer): Iterable<Buffer> {
    if (chunk.length === 0) return;
    const queue = this.#queue;
    queue.push(chunk);
    if (this.isProtobuf) {
      while (queue.size >= headBytes) {
        const size = this.#allowed(sizeOfFrame(queue.peek(headBytes)));
        if (queue.size < size) return;
        yield queue.take(size);
      }
      return;
    }
    for (let end = chunk.indexOf(0x0a) + 1; end > 0; end = chunk.indexOf(0x0a, end) + 1)
      yield queue.take(this.#allowed(queue.size - chunk.length + end));
    this.#allowed(queue.size);
  }

  #allowed(size: number): number {
    if (size <= this.#maxBytes) return size;
    throw new Undecodable(`an event is over ${formatSize(this.#maxBytes)}`);
  }
}

/** The frame's own parts must confirm its length, or a wrong one would swallow the events after it. */
function sizeOfFrame(head: Buffer): number {
  const size = lengthBytes + head.readUInt32BE(0);
  const cursor = new Cursor(head);
  cursor.at = lengthBytes;
  cursor.skip(cursor.count(headBytes), headBytes);
  cursor.count(headBytes);
  if (cursor.count(headBytes) + cursor.at !== size || size <= headBytes)
    throw new Undecodable("a frame's length does not fit its content");
  return size;
}
