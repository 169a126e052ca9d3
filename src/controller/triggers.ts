import type { Trigger } from '../definition/types.js';
import { pause } from '../support/abort.js';
import { backoff } from '../support/clock.js';
import { errorFields } from '../support/log.js';

/** Runs a trigger until it returns or its signal aborts, starting it again after each throw. */
export async function keepTriggering(
  trigger: Trigger,
  source: Parameters<Trigger>[0],
): Promise<void> {
  const { signal, log } = source;
  for (let failures = 1; !signal.aborted; failures++) {
    const started = performance.now();
    try {
      return await trigger(source);
    } catch (error) {
      if (signal.aborted) return;
      if (performance.now() - started > 60_000) failures = 1;
      log.error(errorFields(error), 'a trigger failed, and will be started again');
      await pause(backoff(failures, 500, 60_000), signal);
    }
  }
}
