import { pause } from '../support/abort.js';
import { formatDuration } from '../support/duration.js';
import { KubeloopError } from '../support/errors.js';

const timeout = 60_000;

/** Polls while a cluster is being set up. `what` completes "gave up waiting for". */
export async function waitUntil(
  what: string,
  isDone: () => Promise<boolean>,
  signal?: AbortSignal,
): Promise<void> {
  const deadline = performance.now() + timeout;
  for (let delay = 5; !(await isDone()); delay = Math.min(delay * 2, 100)) {
    if (performance.now() > deadline) {
      throw new KubeloopError(`gave up waiting for ${what} after ${formatDuration(timeout)}`);
    }
    await pause(delay, signal);
    signal?.throwIfAborted();
  }
}
