import type { Cursor } from './wire.js';

const slots = 2 ** 15;
/** The most bytes that the remembered values were decoded from. */
const budget = 4 * 2 ** 20;
const longest = 16 * 2 ** 10;
/** More than the tables have. */
const places = 2 ** 13;
// A place whose values never repeat, such as a UID, is tried only a few times in each round.
const [patience, round, triesInRound] = [64, 256, 8];

/**
 * Remembers what bytes were decoded to, so that equal bytes give the same frozen value at once.
 * An entry replaces the one in its slot, and all are forgotten when the budget is spent.
 *
 * The bytes are those from a cursor to `end`. `type` tells what they are decoded as, and `place`
 * in which field of which message they stand.
 */
export class Memo {
  /** After a miss: where `keep` should put the value, or -1. */
  slot = -1;
  readonly #bytes = new DataView(new ArrayBuffer(budget));
  /** For each slot: a type, a length and an offset. */
  readonly #entries = new Int32Array(3 * slots);
  readonly #values: unknown[] = Array.from({ length: slots });
  readonly #lastSlots = new Int32Array(places);
  readonly #misses = new Uint32Array(places);
  #used = 0;

  recall(place: number, type: number, { view, at }: Cursor, end: number): unknown {
    this.slot = -1;
    const misses = this.#misses[place]!++;
    if (end - at > longest || (misses > patience && misses % round >= triesInRound)) return;
    // Neighbours in a list are often alike, which spares the hash.
    let value = this.#valueIn(this.#lastSlots[place]!, type, view, at, end);
    if (value === undefined) {
      this.#lastSlots[place] = this.slot = hashOf(type, view, at, end) >>> 17;
      value = this.#valueIn(this.slot, type, view, at, end);
    }
    if (value !== undefined) this.#misses[place] = 0;
    return value;
  }

  /** The cursor has come from `start` to the end of the bytes. */
  keep(slot: number, type: number, { view, at: end }: Cursor, start: number, value: unknown): void {
    if (slot < 0) return;
    if (this.#used + end - start > budget) this.forget();
    const kept = this.#bytes;
    const shift = this.#used - start;
    let at = start;
    for (; at + 4 <= end; at += 4) kept.setInt32(at + shift, view.getInt32(at, true), true);
    for (; at < end; at++) kept.setUint8(at + shift, view.getUint8(at));
    this.#entries[3 * slot] = type;
    this.#entries[3 * slot + 1] = end - start;
    this.#entries[3 * slot + 2] = this.#used;
    this.#values[slot] = value;
    this.#used += end - start;
  }

  forget(): void {
    this.#values.fill(undefined);
    this.#used = 0;
  }

  #valueIn(slot: number, type: number, view: DataView, start: number, end: number): unknown {
    const entries = this.#entries;
    if (entries[3 * slot] !== type || entries[3 * slot + 1] !== end - start) return;
    const kept = this.#bytes;
    const shift = entries[3 * slot + 2]! - start;
    let at = start;
    for (; at + 4 <= end; at += 4)
      if (view.getInt32(at, true) !== kept.getInt32(at + shift, true)) return;
    for (; at < end; at++) if (view.getUint8(at) !== kept.getUint8(at + shift)) return;
    return this.#values[slot];
  }
}

function hashOf(type: number, view: DataView, start: number, end: number): number {
  let hash = type;
  let at = start;
  for (; at + 4 <= end; at += 4) {
    hash = Math.imul(hash ^ view.getInt32(at, true), 0x9e3779b1);
    hash ^= hash >>> 15;
  }
  for (; at < end; at++) hash = Math.imul(hash ^ view.getUint8(at), 0x9e3779b1);
  return Math.imul(hash ^ (hash >>> 15), 0x85ebca6b);
}
