/** Time as schedules see it. Tests replace it to step over delays. */
export interface Clock {
  /** Milliseconds on a clock that never goes back. */
  now(): number;
  /** Calls `action` after any finite delay. Returns a function that cancels it. */
  after(ms: number, action: () => void): () => void;
}

// Node fires a longer timer at once.
const longestTimer = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.now(),
  after(ms, action) {
    let timer: NodeJS.Timeout;
    const arm = (left: number): void => {
      timer =
        left > longestTimer
          ? setTimeout(() => arm(left - longestTimer), longestTimer)
          : setTimeout(action, Math.max(0, left));
    };
    arm(ms);
    return () => clearTimeout(timer);
  },
};

/** The delay after `failures` failures in a row: doubling from `first` to `most`, less up to a quarter. */
export function backoff(failures: number, first: number, most: number): number {
  return Math.min(most, first * 2 ** Math.max(0, failures - 1)) * (1 - Math.random() / 4);
}
