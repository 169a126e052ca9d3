import { Fifo } from '../../support/fifo.js';

/** Holds items until they are taken. */
export interface Line<T> {
  readonly size: number;
  push(item: T): void;
  take(): T | undefined;
}

/**
 * Takes one item from each lane in each round. A lane that fills during a round is served in that
 * round, unless it was already.
 */
export class RoundRobin<T> implements Line<T> {
  readonly #laneOf: (item: T) => string;
  readonly #newLine: () => Line<T>;
  readonly #lines = new Map<string, Line<T>>();
  readonly #served = new Set<string>();
  #thisRound = new Fifo<string>();
  #nextRound = new Fifo<string>();
  #size = 0;

  constructor(laneOf: (item: T) => string, newLine: () => Line<T>) {
    this.#laneOf = laneOf;
    this.#newLine = newLine;
  }

  get size(): number {
    return this.#size;
  }

  push(item: T): void {
    const lane = this.#laneOf(item);
    let line = this.#lines.get(lane);
    if (!line) {
      this.#lines.set(lane, (line = this.#newLine()));
      (this.#served.has(lane) ? this.#nextRound : this.#thisRound).push(lane);
    }
    line.push(item);
    this.#size++;
  }

  /** A lane that is not admitted keeps its place. */
  take(admits: (lane: string) => boolean = () => true): T | undefined {
    const passedOver: string[] = [];
    let lane = this.#nextLane();
    for (; lane !== undefined && !admits(lane); lane = this.#nextLane()) passedOver.push(lane);
    for (const waiting of passedOver.reverse()) this.#thisRound.putBack(waiting);
    if (lane === undefined) return undefined;

    const line = this.#lines.get(lane)!;
    const item = line.take();
    this.#served.add(lane);
    if (line.size > 0) this.#nextRound.push(lane);
    else this.#lines.delete(lane);
    if (--this.#size === 0) this.#served.clear();
    return item;
  }

  #nextLane(): string | undefined {
    if (this.#thisRound.size === 0) {
      [this.#thisRound, this.#nextRound] = [this.#nextRound, this.#thisRound];
      this.#served.clear();
    }
    return this.#thisRound.take();
  }
}
