import { setMaxListeners } from 'node:events';
import { systemClock } from './clock.js';

/** Calls `action` when the signal aborts, at once if it has. Returns a function that stops listening. */
export function onAbort(signal: AbortSignal | undefined, action: () => void): () => void {
  if (!signal) return () => {};
  if (signal.aborted) action();
  else signal.addEventListener('abort', action, { once: true });
  return () => signal.removeEventListener('abort', action);
}

/**
 * A signal that follows its parents until it is released. `AbortSignal.any` cannot be released,
 * and leaks under a long-lived parent.
 */
export class Scope {
  readonly #controller = new AbortController();
  readonly #undo: (() => void)[] = [];
  readonly signal: AbortSignal = this.#controller.signal;

  constructor(...parents: readonly (AbortSignal | undefined)[]) {
    setMaxListeners(0, this.signal);
    for (const parent of parents) {
      if (parent) this.#undo.push(onAbort(parent, () => this.abort(parent.reason)));
    }
  }

  abortAfter(ms: number, reason: () => Error): this {
    if (!this.signal.aborted) this.#undo.push(systemClock.after(ms, () => this.abort(reason())));
    return this;
  }

  abort(reason?: unknown): void {
    this.release();
    this.#controller.abort(reason);
  }

  release(): void {
    for (const undo of this.#undo.splice(0)) undo();
  }
}

/** Resolves after the delay, or as soon as the signal aborts. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const finish = (): void => {
      cancel();
      stopListening();
      resolve();
    };
    const cancel = systemClock.after(ms, finish);
    const stopListening = onAbort(signal, finish);
  });
}

/** Stops waiting, with the signal's reason, when it aborts. The work itself goes on. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const stopListening = onAbort(signal, () => reject(signal.reason));
    void work.then(resolve, reject).finally(stopListening);
  });
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => onAbort(signal, resolve));
}

/** Lets any number of waiters know of the next time that something happens. */
export class Notifier {
  #next: Promise<void> | undefined;
  #resolve: (() => void) | undefined;

  next(signal?: AbortSignal): Promise<void> {
    this.#next ??= new Promise((resolve) => (this.#resolve = resolve));
    return abortable(this.#next, signal);
  }

  notify(): void {
    this.#resolve?.();
    this.#next = this.#resolve = undefined;
  }
}
