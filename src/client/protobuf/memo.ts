const slots = 2 ** 15;
/** The most bytes that the remembered values were decoded from. */
const budget = 4 * 2 ** 20;
const longest = 16 * 2 ** 10;

/**
 * Remembers what bytes were decoded to, so that equal bytes give the same frozen value at once.
 * An entry replaces the one in its slot, and all are forgotten when the budget is spent.
 */
export class Memo {
  readonly #bytes = new DataView(new ArrayBuffer(budget));
  readonly #offsets = new Int32Array(slots);
  readonly #lengths = new Int32Array(slots);
  readonly #types = new Int32Array(slots);
  readonly #values: unknown[] = Array.from({ length: slots });
  #used = 0;

  /** Where bytes of a type belong, or -1 if they are too long to remember. */
  slotOf(type: number, view: DataView, start: number, end: number): number {
    if (end - start > longest) return -1;
    let hash = type;
    let at = start;
    for (; at + 4 <= end; at += 4) {
      hash = Math.imul(hash ^ view.getInt32(at, true), 0x9e3779b1);
      hash ^= hash >>> 15;
    }
    for (; at < end; at++) hash = Math.imul(hash ^ view.getUint8(at), 0x9e3779b1);
    return Math.imul(hash ^ (hash >>> 15), 0x85ebca6b) >>> 17;
  }

  recall(slot: number, type: number, view: DataView, start: number, end: number): unknown {
    if (slot < 0 || this.#types[slot] !== type || this.#lengths[slot] !== end - start) return;
    const kept = this.#bytes;
    const shift = this.#offsets[slot]! - start;
    let at = start;
    for (; at + 4 <= end; at += 4)
      if (view.getInt32(at, true) !== kept.getInt32(at + shift, true)) return;
    for (; at < end; at++) if (view.getUint8(at) !== kept.getUint8(at + shift)) return;
    return this.#values[slot];
  }

  keep(
    slot: number,
    type: number,
    view: DataView,
    start: number,
    end: number,
    value: unknown,
  ): void {
    if (slot < 0) return;
    if (this.#used + end - start > budget) {
      this.#values.fill(undefined);
      this.#used = 0;
    }
    const kept = this.#bytes;
    const shift = this.#used - start;
    let at = start;
    for (; at + 4 <= end; at += 4) kept.setInt32(at + shift, view.getInt32(at, true), true);
    for (; at < end; at++) kept.setUint8(at + shift, view.getUint8(at));
    this.#offsets[slot] = this.#used;
    this.#lengths[slot] = end - start;
    this.#types[slot] = type;
    this.#values[slot] = value;
    this.#used += end - start;
  }
}
