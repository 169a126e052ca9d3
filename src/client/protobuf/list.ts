import { ByteQueue } from '../byte-queue.js';
import { Decoder, type DecodeOptions } from './decoder.js';
import { checkMagic, fieldNumber, layoutOfType, magic } from './envelope.js';
import { layoutOf, type Layout } from './layouts.js';
import { Cursor, maxObjectBytes, Undecodable } from './wire.js';

/** A tag and a length of ten bytes. */
const maxHeadBytes = 11;

/** Decodes a list as its bytes arrive, so that they need not be held. */
export class ListReader {
  metadata: unknown;
  readonly #options: DecodeOptions;
  readonly #queue = new ByteQueue();
  #hasMagic = false;
  #layout: Layout | undefined;
  /** The bytes of the envelope's content that are still to be decoded. */
  #left: number | undefined;

  constructor(options: DecodeOptions) {
    this.#options = options;
  }

  /** The items that the chunk completes. After the `isLast` one, the list must be whole. */
  *push(chunk: Buffer, isLast: boolean): Iterable<unknown> {
    const queue = this.#queue;
    queue.push(chunk);
    while (this.#left !== 0 && (queue.size >= maxHeadBytes || (isLast && queue.size > 0))) {
      if (!this.#hasMagic) {
        checkMagic(queue.take(magic.length));
        this.#hasMagic = true;
        continue;
      }
      const head = new Cursor(queue.peek(maxHeadBytes));
      const number = fieldNumber(head.count(head.bytes.length), 2);
      const length = Number(head.integer(head.bytes.length));
      if (this.#left === undefined && number === 2) {
        queue.take(head.at);
        this.#left = length;
        continue;
      }
      const size = head.at + length;
      if (length < 0 || size > Math.min(maxObjectBytes, this.#left ?? Infinity))
        throw new Undecodable('an item is longer than its list, or over 64 MiB');
      if (queue.size < size) break;
      const item = this.#decode(number, queue.take(size), head.at);
      if (item !== undefined) yield item;
    }
    if (isLast && (this.#left !== 0 || !this.metadata))
      throw new Undecodable('a list is cut short');
    // The envelope's fields after the content are not needed.
    if (this.#left === 0) queue.take(queue.size);
  }

  #decode(number: number, bytes: Buffer, start: number): unknown {
    const decoder = new Decoder(bytes, this.#options);
    const end = bytes.length;
    decoder.at = start;
    if (this.#left === undefined) {
      this.#layout = layoutOfType(decoder, { start, end }, 'List');
      return undefined;
    }
    this.#left -= end;
    if (!this.#layout || start === end) throw new Undecodable('a list lacks a part');
    if (number === 2) return decoder.message(this.#layout, end);
    this.metadata = decoder.message(layoutOf('meta.v1.ListMeta'), end);
    return undefined;
  }
}
