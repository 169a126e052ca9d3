import { Sharing } from '../objects/sharing.js';
import { systemClock, type Clock } from '../support/clock.js';
import { Memo } from './protobuf/memo.js';

/**
 * The tables are emptied after this long. Similar objects mostly arrive together, and later the
 * tables would only keep parts of deleted objects in memory.
 */
const maxAgeMs = 60_000;

/**
 * Bounded tables that let equal parts of different objects share one value in memory. All the
 * clusters of a runtime use the same ones.
 */
export class SharedParts {
  readonly #clock: Clock;
  #memo: Memo | undefined;
  #sharing: Sharing | undefined;
  #since: number;

  constructor(clock = systemClock) {
    this.#clock = clock;
    this.#since = clock.now();
  }

  get memo(): Memo {
    this.#expire();
    return (this.#memo ??= new Memo());
  }

  /** An equal value, frozen throughout. */
  readonly share = <T>(fresh: T): T => {
    if (Object.isFrozen(fresh)) return fresh;
    this.#expire();
    return (this.#sharing ??= new Sharing()).share(fresh);
  };

  #expire(): void {
    const now = this.#clock.now();
    if (now - this.#since < maxAgeMs) return;
    this.#since = now;
    this.#memo?.forget();
    this.#sharing?.forget();
  }
}
