import type { Operator } from './operator.js';
import type { RunOptions } from './options.js';

/**
 * Runs an operator until the signal aborts, and resolves after a graceful stop. It rejects if it
 * cannot start, loses leadership, or has to abort runs to stop in time. A server that is down or
 * refuses is reported and waited for.
 *
 * @example
 * ```ts
 * import { run } from 'kubeloop';
 * import resourceGroup from 'kubeloop/resource-group';
 *
 * const stop = new AbortController();
 * process.once('SIGTERM', () => stop.abort());
 *
 * await run(resourceGroup, {
 *   signal: stop.signal,
 *   leaderElection: true,
 *   probes: { address: ':8081' },
 * });
 * ```
 */
export async function run<Flags extends object = object>(
  operator: Operator<Flags>,
  options: RunOptions<NoInfer<Flags>> = {},
): Promise<void> {
  // On demand, so that a script which needs only the client does not load it.
  const { Runtime } = await import('./runtime.js');
  return new Runtime(operator, options).run();
}
