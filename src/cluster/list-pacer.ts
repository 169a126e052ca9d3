import { abortable } from '../support/abort.js';
import { Fifo } from '../support/fifo.js';

const atOnce = 32;
const stuckAfter = 250;

/**
 * Spreads out the lists of many members. A thousand replies at once would each take so long to be
 * read that their servers seemed dead. When none has ended for a while, those under way stop counting.
 */
export class ListPacer {
  readonly #running = new Set<object>();
  readonly #waiting = new Fifo<() => void>();
  #stuck: NodeJS.Timeout | undefined;

  async inTurn<T>(call: () => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
    const place = {};
    const turn = new Promise<void>((resolve) => {
      this.#waiting.push(() => {
        if (!signal?.aborted) this.#running.add(place);
        resolve();
      });
    });
    this.#admit();
    try {
      await abortable(turn, signal);
      return await call();
    } finally {
      if (this.#running.delete(place)) this.#progress();
    }
  }

  #progress(): void {
    clearTimeout(this.#stuck);
    this.#stuck = undefined;
    this.#admit();
  }

  #admit(): void {
    while (this.#running.size < atOnce && this.#waiting.size > 0) this.#waiting.take()!();
    if (this.#waiting.size === 0) return;
    this.#stuck ??= setTimeout(() => {
      this.#running.clear();
      this.#progress();
    }, stuckAfter);
  }
}
