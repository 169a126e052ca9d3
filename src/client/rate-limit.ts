import { onAbort, type Signal } from '../support/abort.js';
import { systemClock, type Clock } from '../support/clock.js';
import { KubeloopError } from '../support/errors.js';
import type { RateLimit } from './settings.js';

export interface RateLimiter {
  /** Resolves in the order of the calls. A wait that is aborted rejects, and uses no token. */
  wait(signal?: Signal): Promise<void>;
}

export function createRateLimiter(
  { qps, burst }: RateLimit,
  clock: Clock = systemClock,
): RateLimiter {
  if (!(Number.isFinite(qps) && qps > 0 && burst >= 1)) {
    throw new KubeloopError(
      `a rate limit needs a qps above 0 and a burst of 1 or more, not qps ${qps} and burst ${burst}; leave it out for no limit`,
    );
  }
  const waiting = new Set<() => void>();
  let tokens = burst;
  let countedAt = clock.now();
  let cancelTimer: (() => void) | undefined;

  const admit = (): void => {
    cancelTimer?.();
    const now = clock.now();
    tokens += ((now - countedAt) * qps) / 1000;
    countedAt = now;
    for (const start of waiting) {
      if (tokens < 1) break;
      tokens--;
      waiting.delete(start);
      start();
    }
    cancelTimer = waiting.size
      ? clock.after(Math.ceil(((1 - tokens) * 1000) / qps), admit)
      : undefined;
  };

  return {
    wait: (signal) =>
      new Promise((resolve, reject) => {
        signal?.throwIfAborted();
        const start = (): void => {
          stopListening();
          resolve();
        };
        const stopListening = onAbort(signal, () => {
          waiting.delete(start);
          if (waiting.size === 0) admit();
          reject(signal?.reason);
        });
        waiting.add(start);
        if (cancelTimer) return;
        // Only idle time is capped: a timer that fires late must not lower the rate.
        const now = clock.now();
        tokens = Math.min(burst, tokens + ((now - countedAt) * qps) / 1000);
        countedAt = now;
        admit();
      }),
  };
}
