import { retryAfterOf } from '../definition/errors.js';
import type { Controller } from '../definition/types.js';
import { backoff } from '../support/clock.js';
import type { Timer } from '../tracking/wake-reason.js';
import type { Priority } from './queue/queue.js';
import { wentWell, type ReconcileResult } from './reconcile/result.js';

/** A service that sends a Unix time as its Retry-After would otherwise stop an object for decades. */
const maxAskedMs = 24 * 3_600_000;
/** A shorter delay, such as seconds that were passed as a number, grows with the backoff up to this. */
const shortDelayMs = 1000;

export function isRetried(outcome: ReconcileResult['outcome']): boolean {
  return !wentWell(outcome) && outcome !== 'terminal';
}

/** The earliest of the retry, `requeueAfter` and the resync, unless a `TemporaryError` names the time. */
export function nextRun(
  { backoff: limits, resync }: Controller,
  { outcome, error, requeueDelay, hadObject }: ReconcileResult,
  failures: number,
  now: number,
): (Timer & { readonly priority: Priority }) | undefined {
  const { first = 50, max = 5 * 60_000 } = limits ?? {};
  const asked = isRetried(outcome) ? retryAfterOf(error) : undefined;
  const retry = isRetried(outcome) ? backoff(failures, first, max) : Infinity;
  if (asked !== undefined) {
    const delay = Math.min(Math.max(asked, Math.min(retry, shortDelayMs)), maxAskedMs);
    return { type: 'retry', delay, at: now + delay, priority: 'high' };
  }
  const delay = Math.min(retry, requeueDelay ?? Infinity);
  // Up to a tenth of jitter, so that objects which ran together do not keep doing so.
  const routine = resync !== undefined && hadObject ? resync * (1 - Math.random() / 10) : Infinity;
  if (routine < delay)
    return { type: 'resync', delay: routine, at: now + routine, priority: 'low' };
  if (delay === Infinity) return undefined;
  return { type: delay === retry ? 'retry' : 'requeue', delay, at: now + delay, priority: 'high' };
}
