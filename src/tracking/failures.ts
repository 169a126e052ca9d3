import { CallbackError } from '../cache/callback-log.js';
import { isUnavailable } from '../cache/unavailable.js';
import {
  apiErrorOf,
  isAlreadyExists,
  isNotInstalled,
  isTooLarge,
  isUnreachable,
  lacksRights,
} from '../client/errors.js';

/**
 * Whether the cluster could not serve the call, as opposed to refusing it for a reason in the
 * request. That includes `isUnreachable` (a request got no answer) and `isUnavailable` (none was
 * sent, since the cache or the circuit breaker had failed already).
 */
export function isOutage(error: unknown): boolean {
  if (isNotInstalled(error) || isTooLarge(error)) return false;
  const code = apiErrorOf(error)?.code ?? 0;
  return (
    isUnavailable(error) ||
    isUnreachable(error) ||
    code >= 500 ||
    [401, 429].includes(code) ||
    lacksRights(error)
  );
}

/**
 * Whether an error counts against its cluster even if the user's code catches it. Nothing is then
 * pruned there, and the key is retried. In the object's own cluster only an outage counts, since
 * code may well handle a refusal. In other clusters nearly every error counts, since `fanOut`
 * catches them all.
 */
export function countsAsFailure(error: unknown, isHome: boolean): boolean {
  // A read that a callback failed has not shown the run what it should keep.
  if (isHome) return isOutage(error) || error instanceof CallbackError;
  return !isAlreadyExists(error) && !(isNotInstalled(error) && isUnavailable(error));
}
