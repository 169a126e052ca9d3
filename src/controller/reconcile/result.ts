import type { Controller, StartOptions } from '../../definition/types.js';
import type { Recreation } from '../../tracking/observer.js';
import type { Wait } from '../../tracking/waiting.js';

/** One call of `ctx.start`. */
export interface StartRequest extends StartOptions {
  readonly controller: Controller;
}

/** How one run ended. The runner decides from this when the key runs next. */
export interface ReconcileResult {
  /**
   * - `waiting`: it ended early, as at a `ctx.ready`, and nothing failed.
   * - `partial`: the function returned, but a call to some cluster had failed.
   * - `terminal`: it threw a `TerminalError`, which is not retried.
   * - `aborted`: it was ended from outside, by a stop, a lost Lease or a cluster that left.
   */
  readonly outcome:
    'success' | 'waiting' | 'partial' | 'error' | 'terminal' | 'timeout' | 'aborted';
  /** What the function threw, or else the first call that failed. */
  readonly error: unknown;
  /** What it ended to wait for, if it did, also with the outcome `partial`. `message` is redacted. */
  readonly waiting: { readonly waits: readonly Wait[]; readonly message: string } | undefined;
  /** The objects that its applies deleted in order to create them anew. */
  readonly recreations: readonly Recreation[];
  readonly hadObject: boolean;
  readonly requeueDelay: number | undefined;
  /** The controllers that the run asked for with `ctx.start`. Absent unless its function returned or waits. */
  readonly starts: ReadonlyMap<string, StartRequest> | undefined;
  /** After a timeout the function may still be running. This resolves when it has settled. */
  readonly lingering: Promise<unknown> | undefined;
}

/** Whether nothing went wrong in the run. */
export function wentWell(outcome: ReconcileResult['outcome']): boolean {
  return outcome === 'success' || outcome === 'waiting';
}
