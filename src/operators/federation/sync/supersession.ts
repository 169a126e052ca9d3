import { setMaxListeners } from 'node:events';
import { KubeloopError, type BaseContext } from '../../../index.js';
import type { Source } from './source.js';

/**
 * How long members may still answer after a newer change. Without it, quick edits would cancel
 * healthy writes.
 */
const gracePeriodMs = 250;

export interface Supersession {
  /** Aborts when the run stops waiting for members that have not answered. */
  readonly signal: AbortSignal;
  /**
   * The members that the run is waiting for. The work keeps this up to date, for the abort's
   * message.
   */
  readonly pending: Set<string>;
}

/**
 * Runs the work with a signal that aborts shortly after the object, or its namespace's placement,
 * has changed again. One key never runs twice at once, so a member that hangs would otherwise keep
 * the newer change from all the others.
 */
export async function untilSuperseded<T>(
  source: Source,
  ctx: BaseContext,
  work: (supersession: Supersession) => Promise<T>,
): Promise<T> {
  const superseded = new AbortController();
  const pending = new Set<string>();
  // There is one listener for each member.
  setMaxListeners(0, superseded.signal);
  const abort = (): void => {
    const late = [...pending].map((it) => `cluster "${it}"`).join(' and ');
    superseded.abort(new KubeloopError(`${late} had not answered when the object changed again`));
  };

  let timer: NodeJS.Timeout | undefined;
  let isFinished = false;
  // A change in a member wakes the key too, and that is no reason to give up on the others.
  const stopListening = ctx.onWake(async () => {
    if (timer || !(await source.hasChanged().catch(() => false))) return;
    if (!isFinished) timer ??= setTimeout(abort, gracePeriodMs).unref();
  });
  try {
    return await work({ signal: superseded.signal, pending });
  } finally {
    isFinished = true;
    stopListening();
    clearTimeout(timer);
  }
}
