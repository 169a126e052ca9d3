import { Fifo } from './fifo.js';

/** After this long in one turn of the event loop, further tasks wait for the next turn. */
const sliceMs = 10;
/** A turn this long was a stall. It is followed by a rest of a tenth of its length. */
const stallMs = 1000;

/**
 * Lets tasks go on one at a time, and gives the event loop a turn whenever they have used up a slice.
 * So however many runs are ready to compute, timers and I/O wait for one of them at most. That keeps
 * the Lease renewed and the probes answered.
 */
export class TimeSlicer {
  readonly #waiting = new Fifo<() => void>();
  #sliceEndsAt: number | undefined;
  #isReleasing = false;
  #restEndsAt = 0;

  /**
   * Adds a task that starts new work, in a later turn. Runs that wait for something else than us, such as
   * a timer, can all go on in one turn. New work then rests, so that an overdue renewal gets its reply.
   */
  addLater(task: () => void): void {
    const askedAt = performance.now();
    setImmediate(() => {
      const now = performance.now();
      if (now - askedAt > stallMs) this.#restEndsAt = now + (now - askedAt) / 10;
      if (now < this.#restEndsAt) setTimeout(() => this.add(task), this.#restEndsAt - now);
      else this.add(task);
    });
  }

  /** Calls the task when those before it have run as far as they can without I/O. */
  add(task: () => void): void {
    this.#waiting.push(task);
    if (this.#isReleasing) return;
    this.#isReleasing = true;
    this.#release();
  }

  /** Resolves to the value when it is the caller's turn. */
  readonly inTurn = <T>(value: T): Promise<T> =>
    new Promise((resolve) => this.add(() => resolve(value)));

  readonly #release = (): void => {
    if (this.#waiting.size === 0) return void (this.#isReleasing = false);
    if (this.#sliceEndsAt === undefined) {
      this.#sliceEndsAt = performance.now() + sliceMs;
      setImmediate(() => (this.#sliceEndsAt = undefined));
    } else if (performance.now() > this.#sliceEndsAt) return void setImmediate(this.#release);
    // A tick that a microtask asks for comes after all microtasks, and so after the task's promises.
    queueMicrotask(() => process.nextTick(this.#release));
    this.#waiting.take()!();
  };
}
