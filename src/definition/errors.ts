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

/** The reconciled object was deleted or replaced under its run. Nothing is wrong, and another run follows. */
export class SupersededError extends KubeloopError {
  override name = 'SupersededError';
}

/** A read gave up on a cache that has not failed, but has yet to get its list. The list wakes the reader. */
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
