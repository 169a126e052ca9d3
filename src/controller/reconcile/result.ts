import type { Controller, StartOptions } from '../../definition/types.js';

/** One call of `ctx.start`. */
export interface StartRequest extends StartOptions {
  readonly controller: Controller;
}

/** How one run ended. The runner decides from this when the key runs next. */
export interface ReconcileResult {
  /**
   * - `partial`: the function returned, but a call to some cluster had failed.
   * - `terminal`: it threw a `TerminalError`, which is not retried.
   * - `aborted`: it was ended from outside, by a stop, a lost Lease or a cluster that left.
   */
  readonly outcome: 'success' | 'partial' | 'error' | 'terminal' | 'timeout' | 'aborted';
  /** What the function threw, or else the first call that failed. */
  readonly error: unknown;
  readonly hadObject: boolean;
  readonly requeueDelay: number | undefined;
  /** The controllers that the run asked for with `ctx.start`. Absent unless its function returned. */
  readonly starts: ReadonlyMap<string, StartRequest> | undefined;
  /** After a timeout the function may still be running. This resolves when it has settled. */
  readonly lingering: Promise<unknown> | undefined;
}
