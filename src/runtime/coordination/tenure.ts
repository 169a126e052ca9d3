import { AbortScope } from '../../support/abort.js';
import { systemClock } from '../../support/clock.js';

/** One unbroken stretch of the right to work. Once it has ended, no renewal brings it back. */
export class Tenure {
  readonly #scope: AbortScope;
  readonly #renewDeadline: number;
  readonly #lapse: () => Error;
  #deadline: number | undefined;
  #cancelTimer = (): void => {};
  /** Aborts when the tenure ends, or with the parent. */
  readonly signal: AbortSignal;

  /** `lapse` gives the reason for an end at the deadline. */
  constructor(parent: AbortSignal, renewDeadline: number, lapse: () => Error) {
    this.#scope = new AbortScope(parent);
    this.#renewDeadline = renewDeadline;
    this.#lapse = lapse;
    this.signal = this.#scope.signal;
    this.signal.addEventListener('abort', () => this.#cancelTimer());
  }

  get begun(): boolean {
    return this.#deadline !== undefined;
  }

  holds(): boolean {
    return !this.signal.aborted && systemClock.now() < (this.#deadline ?? -Infinity);
  }

  /** Counts from when the write was sent: the others cannot have seen it any earlier. */
  renewed(sentAt: number): void {
    if (this.signal.aborted) return;
    if (this.begun && !this.holds()) return this.end(this.#lapse());
    const left = sentAt + this.#renewDeadline - systemClock.now();
    if (left <= 0) return;
    this.#deadline = sentAt + this.#renewDeadline;
    this.#cancelTimer();
    this.#cancelTimer = systemClock.after(left, () => this.end(this.#lapse()));
  }

  end(reason: Error): void {
    this.#scope.abort(reason);
  }
}
