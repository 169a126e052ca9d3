import { Sharing } from '../objects/sharing.js';
import { systemClock, type Clock } from '../support/clock.js';
import { Memo } from './protobuf/memo.js';

/** Objects that are alike mostly arrive together. Later, the tables would only keep the deleted alive. */
const longestMemory = 60_000;

/** The bounded tables through which equal parts of objects are held once. A runtime's servers use the same. */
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
    this.#age();
    return (this.#memo ??= new Memo());
  }

  /** An equal value, frozen throughout. */
  readonly share = <T>(fresh: T): T => {
    if (Object.isFrozen(fresh)) return fresh;
    this.#age();
    return (this.#sharing ??= new Sharing()).share(fresh);
  };

  #age(): void {
    const now = this.#clock.now();
    if (now - this.#since < longestMemory) return;
    this.#since = now;
    this.#memo?.forget();
    this.#sharing?.forget();
  }
}
