import { setImmediate as nextTurn } from 'node:timers/promises';
import { TimeoutError } from '../definition/errors.js';
import { field } from '../objects/json.js';
import { AbortScope, Notifier, type Signal } from '../support/abort.js';
import { systemClock } from '../support/clock.js';
import { formatDuration } from '../support/duration.js';
import { KubeloopError } from '../support/errors.js';
import { Call } from './call.js';
import { describeWaits, isWaiting, WaitingError, type Wait } from './waiting.js';

export interface CallScopeOptions {
  readonly timeout: number;
  mayWrite(this: void): boolean;
}

/**
 * The lifetime of one `ctx`: its signal, its deadline, and the calls that it has started. A run ends
 * only when those calls have, so no write of one run can land during the next.
 */
export class CallScope {
  /** Clusters with a failed call, by name, each with its first error. */
  readonly failedClusters = new Map<string, unknown>();
  requeueDelay: number | undefined;
  /** Set once the run is to end as waiting. */
  waits: Wait[] | undefined;
  /** How many calls have begun. */
  begun = 0;
  readonly #options: CallScopeOptions;
  /** Aborts with the run. It makes an `AbortSignal` only on demand, since that costs more than most runs. */
  readonly abortScope = new AbortScope();
  readonly #idle = new Notifier();
  #calls = 0;
  #ended = false;
  #cancelTimeout: (() => void) | undefined;
  readonly #failedCalls: { call: { isAwaited: boolean }; error: unknown }[] = [];

  #wakeListeners: Set<() => void> | undefined;
  #isPerforming = false;
  /** Whether the key has been woken since a listener was last called. */
  #hasUnheardWake = false;
  #endListeners: (() => void)[] | undefined;

  constructor(options: CallScopeOptions) {
    this.#options = options;
  }

  get abortReason(): Error | undefined {
    return this.abortScope.reason as Error | undefined;
  }

  requeueAfter(ms: number): void {
    if (!Number.isFinite(ms)) {
      throw new KubeloopError(`requeueAfter needs a finite number of milliseconds, not ${ms}`);
    }
    this.requeueDelay = Math.min(this.requeueDelay ?? Infinity, Math.max(ms, 0));
  }

  /** Has the run end as waiting, and gives the error that unwinds its function. */
  wait(waits: readonly Wait[], home: string): Error {
    for (const it of waits) (this.waits ??= []).push(it);
    return new WaitingError(describeWaits(waits, home));
  }

  /** Runs a user's function, and waits for the calls that it started too. */
  async perform<T>(work: () => T | Promise<T>): Promise<T> {
    let result: T;
    this.#isPerforming = true;
    try {
      result = await work();
      this.#requeueAsReturned(result);
      this.#stopListening();
    } catch (error) {
      this.#stopListening();
      // After a rejection in `Promise.all`, its other branches may be about to start their next
      // call.
      await nextTurn();
      await this.#drain();
      throw (isWaiting(error) && this.#forgotten()?.error) || error;
    }
    if (this.#calls > 0) await this.#drain();
    const forgotten = this.#forgotten();
    if (forgotten) throw forgotten.error;
    this.abortScope.throwIfAborted();
    if (this.waits) throw new WaitingError('the function returned, but the run is waiting');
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

  /** Starts a call that this run waits for. It is rejected if the run has ended or was aborted. */
  track<T>(call: () => Promise<T>): Promise<T> {
    this.#calls++;
    this.begun++;
    return Call.of(this.#call(call), (made, failure) => {
      if (failure && !this.#ended) this.#failedCalls.push({ call: made, ...failure });
      if (--this.#calls === 0) this.#idle.notify();
    });
  }

  /** For `ctx.onWake`. Listeners are removed when the user's function settles. */
  onWake(listener: () => unknown): () => void {
    if (typeof listener !== 'function') throw new KubeloopError('ctx.onWake takes a function');
    if (!this.#isPerforming) return () => {};
    const listeners = (this.#wakeListeners ??= new Set());
    let isScheduled = false;
    // In a later turn of the event loop: the cache is in the middle of a change, one change can
    // wake a key many times, and a listener that adds another must not block timers.
    const schedule = (): void => {
      if (isScheduled) return;
      isScheduled = true;
      setImmediate(() => {
        isScheduled = false;
        if (!listeners.has(schedule) || this.abortScope.aborted) return;
        this.#hasUnheardWake = false;
        void this.track(async () => listener());
      });
    };
    listeners.add(schedule);
    if (this.#hasUnheardWake) schedule();
    return () => void listeners.delete(schedule);
  }

  /** The key has been queued again. */
  woken(): void {
    this.#hasUnheardWake = true;
    for (const schedule of this.#wakeListeners ?? []) schedule();
  }

  /** A scope that aborts with this run or with the signal, and whose timer ends with the run. */
  childScope(signal: AbortSignal | undefined): AbortScope {
    const scope = new AbortScope(this.abortScope, signal);
    if (this.#ended) scope.abort(endedError());
    else this.onEnd(() => scope.release());
    return scope;
  }

  /** A scope that aborts with this run or with the signal, and at the run's end. */
  untilEnd(signal: Signal | undefined): AbortScope {
    const scope = new AbortScope(this.abortScope, signal);
    if (this.#ended) scope.abort(endedError());
    else this.onEnd(() => scope.abort(endedError()));
    return scope;
  }

  onEnd(listener: () => void): void {
    (this.#endListeners ??= []).push(listener);
  }

  checkActive(): void {
    this.abortScope.throwIfAborted();
    this.checkNotEnded();
  }

  checkNotEnded(): void {
    if (this.#ended) throw endedError();
  }

  checkMayWrite(): void {
    if (this.#options.mayWrite()) return;
    throw new KubeloopError('this replica no longer holds its Lease, so it does not write');
  }

  abort(reason: Error): void {
    this.abortScope.abort(reason);
  }

  /**
   * Cancels the deadline's timer, so that a function which is no longer waited for cannot keep the
   * process alive.
   */
  abandon(): void {
    this.#cancelTimeout?.();
  }

  end(): void {
    this.#ended = true;
    for (const listener of this.#endListeners ?? []) listener();
  }

  /** Honours the result of a Go reconciler, in either language's spelling. */
  #requeueAsReturned(result: unknown): void {
    const delay = field(result, 'requeueAfter') ?? field(result, 'RequeueAfter') ?? 0;
    const isSoon = (field(result, 'requeue') ?? field(result, 'Requeue')) === true;
    if (delay !== 0) this.requeueAfter(delay as number);
    else if (isSoon) this.requeueAfter(1000);
  }

  /** A forgotten `await` must not hide a failure. */
  #forgotten(): { error: unknown } | undefined {
    return this.#failedCalls.find(({ call, error }) => !call.isAwaited && !isWaiting(error));
  }

  #stopListening(): void {
    this.#isPerforming = false;
    this.#wakeListeners?.clear();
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
      await this.#idle.next();
      await nextTurn();
    }
  }
}

function endedError(): Error {
  return new KubeloopError('ctx was used after its run ended; await the call before returning');
}
