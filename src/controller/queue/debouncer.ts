/** However long a burst of changes lasts, an item waits at most this many debounce periods. */
const maxPeriods = 10;

/** Tells which items are being asked for in quick succession, and how long they should wait. */
export class Debouncer<T> {
  readonly #quiet: number;
  readonly #items = new Map<T, { last: number; heldSince?: number }>();

  constructor(quiet: number) {
    this.#quiet = quiet;
  }

  asked(item: T, now: number): void {
    const { last = -Infinity, heldSince } = this.#items.get(item) ?? {};
    const follows = now - last < this.#quiet;
    this.#items.set(item, { last: now, heldSince: heldSince ?? (follows ? now : undefined) });
  }

  /** The milliseconds that the item must still wait. Zero or less means that it is due. */
  waitOf(item: T, now: number): number {
    const { last = 0, heldSince } = this.#items.get(item) ?? {};
    if (heldSince === undefined) return 0;
    return Math.min(last + this.#quiet, heldSince + maxPeriods * this.#quiet) - now;
  }

  taken(item: T): void {
    const burst = this.#items.get(item);
    if (burst) burst.heldSince = undefined;
  }

  forget(item: T): void {
    this.#items.delete(item);
  }
}
