import type { Clock } from '../../support/clock.js';

interface Timer {
  readonly at: number;
  readonly action: () => void;
}

/** A clock that moves only when it is told to. */
export class FakeClock implements Clock {
  readonly #timers = new Set<Timer>();
  #now = 0;

  now(): number {
    return this.#now;
  }

  /** Real time passes too, so that the date is never behind a timestamp that a server has set. */
  date(): Date {
    return new Date(Date.now() + Math.ceil(this.#now));
  }

  after(ms: number, action: () => void): () => void {
    const timer = { at: this.#now + Math.max(ms, 0), action };
    this.#timers.add(timer);
    if (ms <= 0) setImmediate(() => this.#fire(timer));
    return () => void this.#timers.delete(timer);
  }

  /** When the timers are due, earliest first. */
  get dueTimes(): number[] {
    return [...this.#timers].map(({ at }) => at).sort((a, b) => a - b);
  }

  /** Fires the timers that are due by then, in order. */
  moveTo(time: number): void {
    this.#now = Math.max(this.#now, time);
    const due = [...this.#timers].filter(({ at }) => at <= time);
    for (const timer of due.sort((a, b) => a.at - b.at)) this.#fire(timer);
  }

  #fire(timer: Timer): void {
    if (this.#timers.delete(timer)) timer.action();
  }
}
