import type { Cursor } from './wire.js';

const slots = 2 ** 15;
/** The most bytes that the remembered values were decoded from. */
const budgetBytes = 4 * 2 ** 20;
const maxValueBytes = 16 * 2 ** 10;
/** More than the number of field ids in the tables. */
const maxFieldIds = 2 ** 13;
// A field whose values never repeat, such as a UID, is not worth looking up. After `maxMisses` in a
// row, it is looked up only `triesInRound` times in each `round` of calls, until one hits.
const [maxMisses, round, triesInRound] = [64, 256, 8];

/**
 * Remembers what bytes were decoded to, so that equal bytes give the same frozen value at once. An
 * entry replaces the one in its slot, and all are forgotten when the budget is spent.
 *
 * The bytes are those from a cursor to `end`. `type` tells what they are decoded as, and `fieldId`
 * which field of which message they belong to.
 */
export class Memo {
  /** After a miss: where `keep` should put the value, or -1. */
  slot = -1;
  readonly #bytes = new DataView(new ArrayBuffer(budgetBytes));
  /** For each slot: a type, a length and an offset. */
  readonly #entries = new Int32Array(3 * slots);
  readonly #values: unknown[] = Array.from({ length: slots });
  readonly #lastSlots = new Int32Array(maxFieldIds);
  readonly #misses = new Uint32Array(maxFieldIds);
  #used = 0;

  recall(fieldId: number, type: number, { view, at }: Cursor, end: number): unknown {
    this.slot = -1;
    const misses = this.#misses[fieldId]!++;
    if (end - at > maxValueBytes || (misses > maxMisses && misses % round >= triesInRound)) return;
    // Neighbours in a list are often alike, which spares the hash.
    let value = this.#valueIn(this.#lastSlots[fieldId]!, type, view, at, end);
    if (value === undefined) {
      this.#lastSlots[fieldId] = this.slot = hashOf(type, view, at, end) >>> 17;
      value = this.#valueIn(this.slot, type, view, at, end);
    }
    if (value !== undefined) this.#misses[fieldId] = 0;
    return value;
  }

  /** Stores the value of the bytes from `start` up to the cursor. */
  keep(slot: number, type: number, { view, at: end }: Cursor, start: number, value: unknown): void {
    if (slot < 0) return;
    if (this.#used + end - start > budgetBytes) this.forget();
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
