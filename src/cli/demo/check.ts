import { abortable, pause, AbortScope } from '../../support/abort.js';
import { formatDuration } from '../../support/duration.js';
import { KubeloopError, messageOf } from '../../support/errors.js';

/** A state that the scenario expects an object to reach. */
export interface Check {
  readonly cluster: string;
  /** The object that is read. */
  readonly subject: string;
  readonly expected: string;
  /** Describes the subject as it is now. */
  read(signal: AbortSignal): Promise<string>;
}

const checkIntervalMs = 100;
const readTimeoutMs = 10_000;

/** Resolves once the subject is as expected. It reads at least once, however short the timeout. */
export async function verify(check: Check, timeout: number, signal: AbortSignal): Promise<void> {
  const deadline = performance.now() + timeout;
  for (;;) {
    const seen = await readOnce(check, signal);
    signal.throwIfAborted();
    if (seen === check.expected) return;
    if (performance.now() >= deadline) {
      throw new KubeloopError(
        `${check.subject} in cluster "${check.cluster}": expected "${check.expected}" within ${formatDuration(timeout)}, but saw "${seen}"`,
      );
    }
    await pause(checkIntervalMs, signal);
  }
}

async function readOnce(check: Check, signal: AbortSignal): Promise<string> {
  const scope = new AbortScope(signal).abortAfter(readTimeoutMs, () => new Error('no answer'));
  try {
    return await abortable(check.read(scope.signal), scope.signal);
  } catch (error) {
    return messageOf(error);
  } finally {
    scope.release();
  }
}
