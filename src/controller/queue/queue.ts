import { systemClock, type Clock } from '../../support/clock.js';
import { Fifo } from '../../support/fifo.js';
import { Debouncer } from './debouncer.js';
import { RoundRobin } from './round-robin.js';

/** `low` is for the initial list and resyncs. */
export type Priority = 'high' | 'low';

export interface QueueOptions<T> {
  readonly clock: Clock;
  /**
   * Items are taken from the lanes in round-robin order, and likewise from the groups within a
   * lane.
   */
  laneOf(this: void, item: T): string;
  groupOf?(this: void, item: T): string;
  /** An item that is added again within this many milliseconds waits for a pause of that length. */
  readonly debounce?: number;
  /** An item has become due. */
  added(): void;
}

export interface Ticket<T> {
  readonly item: T;
  readonly priority: Priority;
  /** When it became due, by `performance.now()`. */
  readonly since: number;
}

interface Entry<T> {
  /**
   * Set while it is due. A ticket that has been replaced stays in its line, and is skipped when it
   * comes up.
   */
  ticket?: Ticket<T>;
  /** Taken, and not yet done. */
  busy?: boolean;
  /** Set if it was added while busy. */
  again?: Priority;
  /** Set while it waits for the debounce. */
  held?: Priority;
  cancelDelay?: () => void;
}

/** After this many high items in a row, a low one gets a turn. */
const maxHighInARow = 9;

/** Holds each item at most once, and never hands out one that is busy. */
export class Queue<T> {
  /** How many items are due. */
  readonly depth: Record<Priority, number> = { high: 0, low: 0 };
  readonly #options: QueueOptions<T>;
  readonly #entries = new Map<T, Entry<T>>();
  readonly #lines: Record<Priority, RoundRobin<Ticket<T>>>;
  readonly #debouncer: Debouncer<T> | undefined;
  #highsInARow = 0;

  constructor(options: QueueOptions<T>) {
    const { laneOf, groupOf } = options;
    const fifo = (): Fifo<Ticket<T>> => new Fifo();
    const lane = groupOf
      ? () => new RoundRobin(({ item }: Ticket<T>) => groupOf(item), fifo)
      : fifo;
    const lanes = (): RoundRobin<Ticket<T>> =>
      new RoundRobin<Ticket<T>>(({ item }) => laneOf(item), lane);
    this.#options = options;
    this.#debouncer = options.debounce ? new Debouncer(options.debounce) : undefined;
    this.#lines = { high: lanes(), low: lanes() };
  }

  stateOf(item: T): 'busy' | 'due' | 'delayed' | undefined {
    const entry = this.#entries.get(item);
    return entry && (entry.busy ? 'busy' : entry.ticket || entry.held ? 'due' : 'delayed');
  }

  /** Makes the item due now, whatever its delay. A busy one is due when it is done. */
  add(item: T, priority: Priority): void {
    this.#debouncer?.asked(item, performance.now());
    this.#makeDue(item, priority);
  }

  #makeDue(item: T, asked: Priority): void {
    const entry = this.#entryOf(item);
    const priority = entry.held === 'high' ? 'high' : asked;
    if (entry.busy) {
      if (entry.again !== 'high') entry.again = priority;
      return;
    }
    if (entry.ticket && (entry.ticket.priority === 'high' || priority === 'low')) return;
    const since = entry.ticket?.since ?? performance.now();
    const wait = entry.ticket ? 0 : (this.#debouncer?.waitOf(item, performance.now()) ?? 0);
    this.#withdraw(entry);
    if (wait > 0) {
      entry.held = priority;
      // The system clock, since changes arrive in real time even when a test has replaced the other
      // clock.
      entry.cancelDelay = systemClock.after(wait, () => this.#makeDue(item, priority));
      return;
    }
    entry.ticket = { item, priority, since };
    this.#lines[priority].push(entry.ticket);
    this.depth[priority]++;
    this.#options.added();
  }

  /** The next item, which is then busy until `done`. */
  take(admits?: (lane: string) => boolean): Ticket<T> | undefined {
    const lowsTurn = this.#highsInARow >= maxHighInARow;
    const ticket =
      this.#takeFrom(lowsTurn ? 'low' : 'high', admits) ??
      this.#takeFrom(lowsTurn ? 'high' : 'low', admits);
    if (!ticket) return undefined;
    const lowWaits = ticket.priority === 'high' && this.depth.low > 0;
    this.#highsInARow = lowWaits ? this.#highsInARow + 1 : 0;
    return ticket;
  }

  /** Ends an item's turn. It is due again at once if it was added meanwhile, or else after `next`. */
  done(item: T, next?: { readonly delay: number; readonly priority: Priority }): void {
    const { again } = this.#entries.get(item) ?? {};
    this.#entries.delete(item);
    if (again) return this.#makeDue(item, again);
    if (!next) return;
    const { clock } = this.#options;
    this.#entryOf(item).cancelDelay = clock.after(next.delay, () =>
      this.#makeDue(item, next.priority),
    );
  }

  /** Forgets that the item is due, or will be. A busy one stays busy. */
  remove(item: T): void {
    this.#debouncer?.forget(item);
    const entry = this.#entries.get(item);
    if (!entry) return;
    this.#withdraw(entry);
    entry.again = undefined;
    if (!entry.busy) this.#entries.delete(item);
  }

  #entryOf(item: T): Entry<T> {
    let entry = this.#entries.get(item);
    if (!entry) this.#entries.set(item, (entry = {}));
    return entry;
  }

  #withdraw(entry: Entry<T>): void {
    if (entry.ticket) this.depth[entry.ticket.priority]--;
    entry.cancelDelay?.();
    entry.ticket = entry.held = entry.cancelDelay = undefined;
  }

  #takeFrom(priority: Priority, admits?: (lane: string) => boolean): Ticket<T> | undefined {
    for (;;) {
      const ticket = this.#lines[priority].take(admits);
      if (!ticket) return undefined;
      const entry = this.#entries.get(ticket.item);
      if (entry?.ticket !== ticket) continue;
      this.#withdraw(entry);
      this.#debouncer?.taken(ticket.item);
      entry.busy = true;
      return ticket;
    }
  }
}
