import { findCause, KubeloopError } from '../support/errors.js';

/** A cache or a cluster cannot answer. Its own failure is reported once, and its recovery wakes the reader. */
export class UnavailableError extends KubeloopError {
  override name = 'UnavailableError';
}

export function isUnavailable(error: unknown): boolean {
  return findCause(error, (it) => it instanceof UnavailableError) !== undefined;
}
