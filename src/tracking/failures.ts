import { CallbackError } from '../cache/callback-log.js';
import { isUnavailable } from '../cache/unavailable.js';
import {
  apiErrorOf,
  isAlreadyExists,
  isNotInstalled,
  isTimedOut,
  isTooLarge,
  isUnreachable,
  lacksRights,
} from '../client/errors.js';
import { isWaiting } from './waiting.js';

/**
 * Whether the cluster could not serve the call, as opposed to refusing it for a reason in the
 * request. That includes `isUnreachable` (a request got no answer) and `isUnavailable` (none was
 * sent, since the cache or the circuit breaker had failed already).
 */
export function isOutage(error: unknown): boolean {
  const { code = 0, message = '', causes = [] } = apiErrorOf(error) ?? {};
  // An apply that does not fit the schema is refused with a 500.
  const isMisfit =
    code === 500 &&
    (message.includes('failed to create typed') ||
      causes.some((it) => it.reason === 'UnknownField'));
  if (isNotInstalled(error) || isTooLarge(error) || isMisfit) return false;
  return (
    isUnavailable(error) ||
    isUnreachable(error) ||
    code >= 500 ||
    [401, 429].includes(code) ||
    lacksRights(error)
  );
}

/**
 * Like `isOutage`, for a subresource that `isRelayed`. There a 429, a 5xx or a timeout is the answer
 * about one object, such as a Pod whose node is down.
 */
export function isOutageOfRelay(error: unknown): boolean {
  return isUnavailable(error) || lacksRights(error) || (isUnreachable(error) && !isTimedOut(error));
}

/**
 * Whether an error counts against its cluster even if the user's code catches it. Nothing is then
 * pruned there, and the key is retried. In the object's own cluster only an outage counts, since
 * code may well handle a refusal. In other clusters nearly every error counts, since `fanOut`
 * catches them all.
 */
export function countsAsFailure(error: unknown, isHome: boolean): boolean {
  if (isWaiting(error)) return false;
  // A read that a callback failed has not shown the run what it should keep.
  if (isHome) return isOutage(error) || error instanceof CallbackError;
  return !isAlreadyExists(error) && !(isNotInstalled(error) && isUnavailable(error));
}
