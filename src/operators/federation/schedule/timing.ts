import { parseDuration } from '../../../index.js';
import type { Settings } from '../rules/config.js';

/** On a propagation policy: a duration, or `never`. */
export const failbackAnnotation = 'kubeloop.dev/failback-after';

const defaultFailbackMs = 2 * 60_000;

/**
 * `unavailableDelay` counts from the last probe that succeeded, and the failed ones have used up a part
 * of it. What remains lets every other member be probed once more.
 */
export function failoverAfterOf({ unavailableDelay, health }: Settings): number {
  const { period, failureThreshold } = health;
  return Math.max(unavailableDelay - period * failureThreshold, period);
}

/** `undefined` if the annotation cannot be read. */
export function failbackAfterOf(annotation: string | undefined): number | undefined {
  if (annotation === undefined) return defaultFailbackMs;
  if (annotation === 'never') return Infinity;
  try {
    return parseDuration(annotation);
  } catch {
    return undefined;
  }
}
