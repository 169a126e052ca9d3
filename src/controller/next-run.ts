import { backoff } from '../support/clock.js';
import type { Controller } from '../definition/types.js';
import type { Timer } from '../tracking/wake-reason.js';
import type { Priority } from './queue/queue.js';
import type { ReconcileResult } from './reconcile/execute.js';

export function isRetried(result: ReconcileResult['result']): boolean {
  return result !== 'success' && result !== 'terminal';
}

/** The earliest of the retry, `requeueAfter` and the resync. */
export function nextRun(
  { backoff: limits, resync }: Controller,
  { result, requeueDelay, hadObject }: ReconcileResult,
  failures: number,
  now: number,
): (Timer & { readonly priority: Priority }) | undefined {
  const retry = isRetried(result)
    ? backoff(failures, limits?.first ?? 50, limits?.max ?? 5 * 60_000)
    : Infinity;
  const delay = Math.min(retry, requeueDelay ?? Infinity);
  // Spread out, so that objects which ran together do not keep doing so.
  const routine = resync !== undefined && hadObject ? resync * (1 - Math.random() / 10) : Infinity;
  if (routine < delay)
    return { type: 'resync', delay: routine, at: now + routine, priority: 'low' };
  if (delay === Infinity) return undefined;
  return { type: delay === retry ? 'retry' : 'requeue', delay, at: now + delay, priority: 'high' };
}
