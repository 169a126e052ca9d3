import type { Controller } from '../definition/types.js';
import type { Clock } from '../support/clock.js';
import { Queue, type Ticket } from './queue/queue.js';
import type { KeyState } from './reconcile/key-state.js';

export interface WorkersOptions {
  readonly concurrency: number;
  readonly fairness: Controller['fairness'];
  readonly debounce?: number;
  readonly clock: Clock;
  /** Whether more than one cluster has keys here. */
  isShared(): boolean;
  /**
   * Runs the key, and resolves when the worker is free again. Returns `undefined` if the key did
   * not run.
   */
  work(ticket: Ticket<KeyState>): Promise<void> | undefined;
  added(): void;
}

/**
 * Once this many runs are under way, only one more starts in each turn of the event loop. In an
 * idle process that costs nothing. In a busy one it keeps turns short enough for probes and the
 * Lease.
 */
const maxRunsPerTurn = 16;

/** Hands due keys to a fixed number of workers. */
export class Workers {
  readonly queue: Queue<KeyState>;
  /** When each run under way began. */
  readonly running = new Map<KeyState, number>();
  readonly #options: WorkersOptions;
  readonly #runsInCluster = new Map<string, number>();
  #dispatch: NodeJS.Immediate | undefined;

  constructor(options: WorkersOptions) {
    this.#options = options;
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
    clearImmediate(this.#dispatch);
    this.#dispatch = undefined;
  }

  /**
   * Dispatches in a later turn of the event loop. So changes that arrive together cause one run,
   * and runs that need no I/O cannot block the loop.
   */
  #dispatchSoon(): void {
    if (this.queue.depth.high + this.queue.depth.low === 0) return;
    this.#dispatch ??= setImmediate(() => {
      this.#dispatch = undefined;
      while (this.running.size < this.#options.concurrency) {
        const ticket = this.queue.take(this.#admits);
        if (!ticket) return;
        this.#start(ticket);
        if (this.running.size >= maxRunsPerTurn) return this.#dispatchSoon();
      }
    });
  }

  #start(ticket: Ticket<KeyState>): void {
    const working = this.#options.work(ticket);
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
