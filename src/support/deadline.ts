import { abortable, AbortScope } from './abort.js';
import { formatDuration } from './duration.js';
import { KubeloopError } from './errors.js';

/** Gives `work` a signal that aborts after a delay or with `parent`, and stops waiting for it then. */
export async function within<T>(
  ms: number,
  parent: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const scope = new AbortScope(parent).abortAfter(
    ms,
    () => new KubeloopError(`no answer within ${formatDuration(ms)}`),
  );
  try {
    scope.signal.throwIfAborted();
    return await abortable(work(scope.signal), scope.signal);
  } finally {
    scope.release();
  }
}
