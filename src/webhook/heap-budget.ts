import { Notifier } from '../support/abort.js';
import { maxParsedBytes, maxParsedValues } from './body.js';
import type { Size } from './json-outline.js';

/** A review with a smaller share never waits, so that large ones cannot hold up ordinary ones. */
const smallShare = 1 / 50;

/** Makes large reviews take turns, since several that each fit in the heap may not fit together. */
export class HeapBudget {
  readonly #released = new Notifier();
  readonly #shares = new Set<{ readonly share: number }>();

  /** Waits until there is room to parse this much. Returns a function that gives the room back. */
  async take({ bytes, values }: Size, signal: AbortSignal): Promise<() => void> {
    // A byte of text takes far less of the heap than a value does.
    const held = { share: Math.max(values / maxParsedValues, bytes / maxParsedBytes / 2) };
    if (held.share < smallShare) return () => {};
    const isFull = (): boolean =>
      [...this.#shares].reduce((sum, it) => sum + it.share, held.share) > 1;
    while (this.#shares.size > 0 && isFull()) await this.#released.next(signal);
    this.#shares.add(held);
    return () => {
      this.#shares.delete(held);
      this.#released.notify();
    };
  }
}
