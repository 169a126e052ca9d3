/** The source of time for delays and schedules. Tests replace it to skip delays. */
export interface Clock {
  /** Milliseconds on a clock that never goes back. */
  now(): number;
  /** The date and time of day. */
  date(): Date;
  /** Calls `action` after any finite delay. Returns a function that cancels it. */
  after(ms: number, action: () => void): () => void;
}

// Node fires a timer with a longer delay at once.
const maxTimerMs = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.now(),
  date: () => new Date(),
  after(ms, action) {
    let timer: NodeJS.Timeout;
    const arm = (left: number): void => {
      timer =
        left > maxTimerMs
          ? setTimeout(() => arm(left - maxTimerMs), maxTimerMs)
          : setTimeout(action, Math.max(0, left));
    };
    arm(ms);
    return () => clearTimeout(timer);
  },
};

const stepsOfWait = 20;

/**
 * Like `systemClock.after`, for a wait on a server. It takes at least 20 turns of the event loop, so a
 * process that is too busy to connect, or to read an answer, does not take the server for silent.
 */
export function afterSilence(ms: number, action: () => void): () => void {
  let steps = 0;
  const timer = setInterval(
    () => {
      if (++steps < stepsOfWait) return;
      clearInterval(timer);
      action();
    },
    Math.ceil(ms / stepsOfWait),
  );
  return () => clearInterval(timer);
}

/**
 * The delay after `failures` failures in a row. It doubles from `firstMs` up to `maxMs`, and jitter
 * takes off up to a quarter.
 */
export function backoff(failures: number, firstMs: number, maxMs: number): number {
  return Math.min(maxMs, firstMs * 2 ** Math.max(0, failures - 1)) * (1 - Math.random() / 4);
}
