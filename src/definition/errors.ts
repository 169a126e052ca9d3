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
