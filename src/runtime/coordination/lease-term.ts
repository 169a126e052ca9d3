import { AbortScope } from '../../support/abort.js';
import { systemClock } from '../../support/clock.js';

/**
 * The time for which a replica holds a Lease, from its first successful write until it misses a
 * renewal or stops. Once the term has ended, no renewal brings it back.
 */
export class LeaseTerm {
  readonly #scope: AbortScope;
  readonly #renewDeadline: number;
  readonly #expiryError: () => Error;
  #deadline: number | undefined;
  #cancelTimer = (): void => {};
  /** Aborts when the term ends, or with the parent. */
  readonly signal: AbortSignal;

  /** `expiryError` gives the abort reason for a term that ends at its deadline. */
  constructor(parent: AbortSignal, renewDeadline: number, expiryError: () => Error) {
    this.#scope = new AbortScope(parent);
    this.#renewDeadline = renewDeadline;
    this.#expiryError = expiryError;
    this.signal = this.#scope.signal;
    this.signal.addEventListener('abort', () => this.#cancelTimer());
  }

  get begun(): boolean {
    return this.#deadline !== undefined;
  }

  holds(): boolean {
    return !this.signal.aborted && systemClock.now() < (this.#deadline ?? -Infinity);
  }

  /**
   * Extends the term. It counts from when the write was sent, since the other replicas cannot have
   * seen it any earlier.
   */
  renewed(sentAt: number): void {
    if (this.signal.aborted) return;
    if (this.begun && !this.holds()) return this.end(this.#expiryError());
    const left = sentAt + this.#renewDeadline - systemClock.now();
    if (left <= 0) return;
    this.#deadline = sentAt + this.#renewDeadline;
    this.#cancelTimer();
    this.#cancelTimer = systemClock.after(left, () => this.end(this.#expiryError()));
  }

  end(reason: Error): void {
    this.#scope.abort(reason);
  }
}
