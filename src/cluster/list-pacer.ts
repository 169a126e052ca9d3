import { abortable } from '../support/abort.js';
import { afterSilence } from '../support/clock.js';
import { Fifo } from '../support/fifo.js';

const maxConcurrentLists = 32;
const stuckAfterMs = 250;

/**
 * Limits how many members are listed at once. A thousand replies together would each take so long
 * to read that their servers would seem dead. If no list ends for a while, those under way stop
 * counting, so hung members cannot block the others.
 */
export class ListPacer {
  readonly #running = new Set<object>();
  readonly #waiting = new Fifo<() => void>();
  #cancelStuck: (() => void) | undefined;

  async inTurn<T>(call: () => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
    const slot = {};
    const turn = new Promise<void>((resolve) => {
      this.#waiting.push(() => {
        if (!signal?.aborted) this.#running.add(slot);
        resolve();
      });
    });
    this.#admit();
    try {
      await abortable(turn, signal);
      return await call();
    } finally {
      if (this.#running.delete(slot)) this.#progress();
    }
  }

  #progress(): void {
    this.#cancelStuck?.();
    this.#cancelStuck = undefined;
    this.#admit();
  }

  #admit(): void {
    while (this.#running.size < maxConcurrentLists && this.#waiting.size > 0)
      this.#waiting.take()!();
    if (this.#waiting.size === 0) return;
    this.#cancelStuck ??= afterSilence(stuckAfterMs, () => {
      this.#running.clear();
      this.#progress();
    });
  }
}
