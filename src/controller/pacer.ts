import { createRateLimiter, type RateLimiter } from '../client/rate-limit.js';
import type { RateLimit } from '../client/settings.js';
import { AbortScope } from '../support/abort.js';
import type { Clock } from '../support/clock.js';

/**
 * A controller's `rateLimit`. Keys wait for their turn in the queue, so that they hold no worker, use
 * none of their `timeout`, and keep their order of priority.
 */
export class Pacer {
  readonly #limiter: RateLimiter;
  readonly #turnCame: () => void;
  #waiting: AbortScope | undefined;
  #hasTurn = false;
  #isLifted = false;

  constructor(limit: RateLimit, clock: Clock, turnCame: () => void) {
    this.#limiter = createRateLimiter(limit, clock);
    this.#turnCame = turnCame;
  }

  /** Whether due keys wait for the next turn. */
  get isHolding(): boolean {
    return this.#waiting !== undefined;
  }

  /** Whether a run may start now. If not, `turnCame` is called when one may. */
  mayStart(): boolean {
    if (this.#hasTurn || this.#isLifted) return true;
    if (!this.#waiting) void this.#wait();
    return false;
  }

  /** A run has started, or none is left to start: a turn that was saved up would exceed the burst. */
  endTurn(): void {
    this.#hasTurn = false;
  }

  /** For the testing kit: while lifted, no run waits. */
  lift(isLifted: boolean): void {
    this.#isLifted = isLifted;
    if (!isLifted) return;
    this.cancel();
    this.#turnCame();
  }

  cancel(): void {
    this.#waiting?.abort();
    this.#waiting = undefined;
  }

  async #wait(): Promise<void> {
    const { signal } = (this.#waiting = new AbortScope());
    // It rejects only when it is cancelled.
    await this.#limiter.wait(signal).catch(() => {});
    if (signal.aborted) return;
    this.#waiting = undefined;
    this.#hasTurn = true;
    this.#turnCame();
  }
}
