import { isUnavailable } from '../cache/unavailable.js';
import {
  apiErrorOf,
  isAlreadyExists,
  isNotInstalled,
  isTooLarge,
  isUnreachable,
  lacksRights,
} from '../client/errors.js';

/** Whether the cluster could not do its part, as opposed to answering with a no. */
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
 * Whether a call's error, even if it is caught, keeps its cluster from being pruned and has the key
 * retried. In the object's own cluster a refusal is an answer that code may well handle. A fan-out
 * catches everything, so in other clusters nearly every error counts.
 */
export function countsAsFailure(error: unknown, isHome: boolean): boolean {
  if (isHome) return isOutage(error);
  return !isAlreadyExists(error) && !(isNotInstalled(error) && isUnavailable(error));
}
