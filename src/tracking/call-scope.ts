import { setImmediate } from 'node:timers/promises';
import { Notifier, AbortScope } from '../support/abort.js';
import { systemClock } from '../support/clock.js';
import { formatDuration } from '../support/duration.js';
import { KubeloopError } from '../support/errors.js';
import { TimeoutError } from '../definition/errors.js';
import { Call } from './call.js';

export interface CallScopeOptions {
  readonly timeout: number;
  mayWrite(this: void): boolean;
}

/** The lifetime of one `ctx`: its signal, its deadline, and the calls that it has started. */
export class CallScope {
  /** Clusters with a failed call, by name, each with its first error. */
  readonly failedClusters = new Map<string, unknown>();
  requeueDelay: number | undefined;
  readonly #options: CallScopeOptions;
  /** Aborts with the run. Its `AbortSignal` costs more than most runs that only read a cache. */
  readonly scope = new AbortScope();
  readonly #quiet = new Notifier();
  #calls = 0;
  #ended = false;
  #cancelTimeout: (() => void) | undefined;
  readonly #failedCalls: { call: { isHeeded: boolean }; error: unknown }[] = [];

  constructor(options: CallScopeOptions) {
    this.#options = options;
  }

  get abortReason(): Error | undefined {
    return this.scope.reason as Error | undefined;
  }

  requeueAfter(ms: number): void {
    if (!Number.isFinite(ms)) {
      throw new KubeloopError(`requeueAfter needs a finite number of milliseconds, not ${ms}`);
    }
    this.requeueDelay = Math.min(this.requeueDelay ?? Infinity, Math.max(ms, 0));
  }

  /** Runs a user's function, and waits for the calls that it started too. */
  async perform<T>(work: () => T | Promise<T>): Promise<T> {
    let result: T;
    try {
      result = await work();
    } catch (error) {
      // The siblings of a rejected `Promise.all` may be between two calls.
      await setImmediate();
      await this.#drain();
      throw error;
    }
    if (this.#calls > 0) await this.#drain();
    // A forgotten `await` must not hide a failure.
    const unheeded = this.#failedCalls.find(({ call }) => !call.isHeeded);
    if (unheeded) throw unheeded.error;
    this.scope.throwIfAborted();
    return result;
  }

  /** Rejects at the deadline, and aborts the run. The work itself goes on until it notices. */
  withinTimeout<T>(work: Promise<T>): Promise<T> {
    const { timeout } = this.#options;
    return new Promise((resolve, reject) => {
      const cancel = systemClock.after(timeout, () => {
        const error = new TimeoutError(
          `the run timed out after ${formatDuration(timeout)}; pass ctx.signal to what it waits for, or raise timeout`,
        );
        this.abort(error);
        reject(error);
      });
      this.#cancelTimeout = cancel;
      work.then(cancel, cancel);
      work.then(resolve, reject);
    });
  }

  /** Counts a call as part of this run, or refuses it. */
  track<T>(call: () => Promise<T>): Promise<T> {
    this.#calls++;
    return Call.of(this.#call(call), (made, failure) => {
      if (failure && !this.#ended) this.#failedCalls.push({ call: made, ...failure });
      if (--this.#calls === 0) this.#quiet.notify();
    });
  }

  checkActive(): void {
    this.scope.throwIfAborted();
    if (this.#ended) {
      throw new KubeloopError('ctx was used after its run ended; await the call before returning');
    }
  }

  checkMayWrite(): void {
    if (this.#options.mayWrite()) return;
    throw new KubeloopError('this replica no longer holds its Lease, so it does not write');
  }

  abort(reason: Error): void {
    this.scope.abort(reason);
  }

  /** Stops the deadline's timer, for a function that will not be waited for. */
  abandon(): void {
    this.#cancelTimeout?.();
  }

  end(): void {
    this.#ended = true;
  }

  /** Not `async`, which would add two promises to each call. */
  #call<T>(call: () => Promise<T>): Promise<T> {
    try {
      this.checkActive();
      return call();
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async #drain(): Promise<void> {
    while (this.#calls > 0) {
      await this.#quiet.next();
      await setImmediate();
    }
  }
}
