import { setMaxListeners } from 'node:events';
import { systemClock } from './clock.js';

/**
 * Functions take either, since an `AbortSignal` is costly to create and to listen to, and a scope
 * makes one only on demand.
 */
export type Signal = AbortSignal | AbortScope;

/** Calls `action` when the signal aborts, at once if it has. Returns a function that stops listening. */
export function onAbort(signal: Signal | undefined, action: () => void): () => void {
  if (signal?.aborted) action();
  if (!signal || signal.aborted) return () => {};
  if (signal instanceof AbortScope) return signal.listen(action);
  signal.addEventListener('abort', action, { once: true });
  return () => signal.removeEventListener('abort', action);
}

/**
 * A signal that follows its parents until it is released. `AbortSignal.any` cannot be released,
 * and leaks under a long-lived parent.
 */
export class AbortScope {
  #controller: AbortController | undefined;
  #listeners: Set<() => void> | undefined;
  readonly #undo: (() => void)[] = [];
  #aborted = false;
  #reason: unknown;

  constructor(...parents: readonly (Signal | undefined)[]) {
    for (const parent of parents) {
      if (parent) this.#undo.push(onAbort(parent, () => this.abort(parent.reason)));
    }
  }

  get aborted(): boolean {
    return this.#aborted;
  }

  get reason(): unknown {
    return this.#reason ?? (this.#aborted ? this.signal.reason : undefined);
  }

  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      setMaxListeners(0, this.#controller.signal);
      if (this.#aborted) this.#controller.abort(this.#reason);
    }
    return this.#controller.signal;
  }

  throwIfAborted(): void {
    if (this.#aborted) throw this.reason;
  }

  /** For `onAbort`. */
  listen(action: () => void): () => void {
    const listeners = (this.#listeners ??= new Set()).add(action);
    return () => void listeners.delete(action);
  }

  abortAfter(ms: number, reason: () => Error): this {
    if (!this.#aborted) this.#undo.push(systemClock.after(ms, () => this.abort(reason())));
    return this;
  }

  abort(reason?: unknown): void {
    this.release();
    if (this.#aborted) return;
    this.#aborted = true;
    this.#reason = reason;
    this.#controller?.abort(reason);
    for (const action of this.#listeners ?? []) action();
    this.#listeners = undefined;
  }

  release(): void {
    while (this.#undo.length > 0) this.#undo.pop()!();
  }
}

/** Resolves after the delay, or as soon as the signal aborts. */
export function pause(ms: number, signal?: Signal): Promise<void> {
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
export function abortable<T>(work: Promise<T>, signal: Signal | undefined): Promise<T> {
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

  next(signal?: Signal): Promise<void> {
    this.#next ??= new Promise((resolve) => (this.#resolve = resolve));
    return abortable(this.#next, signal);
  }

  notify(): void {
    this.#resolve?.();
    this.#next = this.#resolve = undefined;
  }
}
