import type { Controller } from '../definition/types.js';
import type { Clock } from '../support/clock.js';
import type { TimeSlicer } from '../support/time-slicer.js';
import { Pacer } from './pacer.js';
import { Queue, type Ticket } from './queue/queue.js';
import type { KeyState } from './reconcile/key-state.js';

export interface WorkersOptions {
  readonly concurrency: number;
  readonly fairness: Controller['fairness'];
  readonly debounce?: number;
  readonly rateLimit: Controller['rateLimit'];
  readonly clock: Clock;
  readonly timeSlicer: TimeSlicer;
  /** Whether more than one cluster has keys here. */
  isShared(): boolean;
  /**
   * Runs the key, and resolves when the worker is free again. Returns `undefined` if the key did
   * not run.
   */
  work(ticket: Ticket<KeyState>): Promise<void> | undefined;
  added(): void;
}

/** Hands due keys to a fixed number of workers. */
export class Workers {
  readonly queue: Queue<KeyState>;
  readonly pacer: Pacer | undefined;
  /** When each run under way began. */
  readonly running = new Map<KeyState, number>();
  readonly #options: WorkersOptions;
  readonly #runsInCluster = new Map<string, number>();
  #isDispatching = false;
  #isStopped = false;

  constructor(options: WorkersOptions) {
    this.#options = options;
    const { rateLimit, clock } = options;
    this.pacer = rateLimit && new Pacer(rateLimit, clock, () => this.#turnCame());
    this.queue = new Queue<KeyState>({
      clock: options.clock,
      debounce: options.debounce,
      laneOf: ({ key }) => key.cluster,
      groupOf: options.fairness === 'namespace' ? ({ key }) => key.namespace ?? '' : undefined,
      added: () => {
        options.added();
        this.#dispatchSoon();
      },
    });
  }

  stop(): void {
    this.#isStopped = true;
    this.pacer?.cancel();
  }

  get #hasDueKeys(): boolean {
    return this.queue.depth.high + this.queue.depth.low > 0;
  }

  #turnCame(): void {
    if (this.#hasDueKeys) this.#dispatchSoon();
    else this.pacer?.endTurn();
  }

  /** Dispatches in a later turn of the event loop, so that changes that arrive together cause one run. */
  #dispatchSoon(): void {
    if (this.#isDispatching || !this.#hasDueKeys) return;
    this.#isDispatching = true;
    this.#options.timeSlicer.addLater(this.#dispatch);
  }

  /** Starts one run, and then waits behind whatever else is ready to go on. */
  readonly #dispatch = (): void => {
    const hasRoom = !this.#isStopped && this.running.size < this.#options.concurrency;
    const mayStart = hasRoom && this.#hasDueKeys && (this.pacer?.mayStart() ?? true);
    const ticket = mayStart ? this.queue.take(this.#admits) : undefined;
    this.#isDispatching = ticket !== undefined;
    if (!ticket) return;
    this.#start(ticket);
    this.#options.timeSlicer.add(this.#dispatch);
  };

  #start(ticket: Ticket<KeyState>): void {
    const working = this.#options.work(ticket);
    if (working || !this.#hasDueKeys) this.pacer?.endTurn();
    if (!working) return;
    const { item: keyState } = ticket;
    this.running.set(keyState, performance.now());
    this.#count(keyState.key.cluster, 1);
    void working.finally(() => {
      this.running.delete(keyState);
      this.#count(keyState.key.cluster, -1);
      this.#dispatchSoon();
    });
  }

  #count(cluster: string, change: number): void {
    const runs = (this.#runsInCluster.get(cluster) ?? 0) + change;
    if (runs > 0) this.#runsInCluster.set(cluster, runs);
    else this.#runsInCluster.delete(cluster);
  }

  /** A cluster takes at most three quarters of the workers that the others leave, and never the last one. */
  readonly #admits = (cluster: string): boolean => {
    const runs = this.#runsInCluster.get(cluster) ?? 0;
    if (runs === 0 || !this.#options.isShared()) return true;
    const free = this.#options.concurrency - this.running.size;
    return free > 1 && runs < 3 * free;
  };
}
