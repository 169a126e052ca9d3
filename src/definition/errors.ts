import { UnavailableError } from '../cache/unavailable.js';
import { findCause, KubeloopError } from '../support/errors.js';

/** Thrown to stop retrying until something that was read changes. */
export class TerminalError extends KubeloopError {
  override name = 'TerminalError';
}

export function isTerminal(error: unknown): boolean {
  const terminal = (it: Error): boolean =>
    it instanceof TerminalError || it.name === 'TerminalError';
  return findCause(error, terminal) !== undefined;
}

/**
 * Thrown when a service asks to be called again later. The run counts as failed, and is retried after
 * that delay, or after a day if that is sooner, in place of its backoff. Only a change runs it earlier.
 *
 * @example
 * ```ts
 * import { TemporaryError } from 'kubeloop';
 *
 * const response = await fetch('https://api.example.com/buckets');
 * if (response.status === 429)
 *   throw new TemporaryError('the service is busy', { retryAfter: response.headers.get('retry-after') });
 * ```
 */
export class TemporaryError extends KubeloopError {
  override name = 'TemporaryError';
  /** Milliseconds. Absent if no usable delay was given, and the backoff then applies. */
  readonly retryAfter: number | undefined;

  /** `retryAfter` is a number of milliseconds, or the text of a `Retry-After` header: seconds, or a date. */
  constructor(
    message: string,
    options: { readonly retryAfter?: number | string | null; readonly cause?: unknown } = {},
  ) {
    super(message, options);
    this.retryAfter = delayOf(options.retryAfter);
  }
}

function delayOf(given: unknown): number | undefined {
  const ms = typeof given === 'string' ? parseRetryAfter(given.trim()) : given;
  return typeof ms === 'number' && Number.isFinite(ms) && ms > 0 ? ms : undefined;
}

function parseRetryAfter(header: string): number {
  if (/^\d+(\.\d+)?$/.test(header)) return Number(header) * 1000;
  // `Date.parse` finds a date in almost any text, and takes one that names no zone as local time.
  if (!/ \d\d:\d\d:\d\d /.test(header)) return NaN;
  return Date.parse(/ \d{4}$/.test(header) ? `${header} GMT` : header) - Date.now();
}

/** The delay that the error, or one of its causes, asks for. */
export function retryAfterOf(error: unknown): number | undefined {
  const temporary = (it: Error): boolean =>
    it instanceof TemporaryError || it.name === 'TemporaryError';
  // Another library's error can have this name, and anything in `retryAfter`.
  return delayOf((findCause(error, temporary) as TemporaryError | undefined)?.retryAfter);
}

/**
 * The reconciled object was deleted or replaced during its run. That is no fault, and another run
 * follows.
 */
export class SupersededError extends KubeloopError {
  override name = 'SupersededError';
}

/**
 * A read stopped waiting for a cache that is still syncing. The reader is woken when it has synced.
 */
export class StillSyncingError extends UnavailableError {
  override name = 'StillSyncingError';
  /** For how many milliseconds the cache has been syncing. */
  readonly elapsed: number;

  constructor(message: string, elapsed: number) {
    super(message);
    this.elapsed = elapsed;
  }
}

export class TimeoutError extends KubeloopError {
  override name = 'TimeoutError';
}
