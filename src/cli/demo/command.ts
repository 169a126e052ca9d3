import { AbortScope, whenAborted } from '../../support/abort.js';
import { KubeloopError } from '../../support/errors.js';
import { createLogger, printable } from '../../support/log.js';
import { Teardown } from '../../support/teardown.js';
import { stopSignal } from '../stop-signal.js';
import { parseTimeout } from '../timeout-flag.js';
import { describeAccess, describeFleet } from './narration.js';
import { startDemoFleet } from './demo-fleet.js';
import { runScenario } from './scenario.js';

export interface DemoFlags {
  readonly keep?: boolean;
  readonly inMemory?: boolean;
  readonly verbose?: boolean;
  readonly timeout: string;
}

const keptLogLines = 50;

const say = (line: string): void => void process.stdout.write(`${line}\n`);
const tell = (message: string): void =>
  void process.stderr.write(`kubeloop: ${printable(message)}\n`);

/** `kubeloop demo`. */
export async function demoCommand(flags: DemoFlags): Promise<void> {
  const timeout = parseTimeout(flags.timeout);
  const interruption = stopSignal();
  const scope = new AbortScope(interruption);
  const { signal } = scope;
  const hidden: string[] = [];
  const hide = (line: string): unknown => hidden.push(line) > keptLogLines && hidden.shift();
  const log = createLogger({
    format: 'text',
    output: flags.verbose ? process.stderr : { write: hide },
  });
  const teardown = new Teardown();
  try {
    say('Starting a hub and two members, east and west.');
    const fleet = await startDemoFleet({
      inMemory: flags.inMemory ?? false,
      log,
      signal,
      teardown,
      onProgress: tell,
      onFailure: (error) => scope.abort(error),
    });
    describeFleet(fleet).forEach(say);
    await runScenario(fleet, { timeout, signal, say });
    if (!flags.keep)
      return say('\nEvery check passed. With --keep, it all stays up, with the inspector.');
    say('\nEvery check passed. It all stays up until Ctrl-C:');
    describeAccess(fleet).forEach(say);
    await whenAborted(signal);
    if (!interruption.aborted) throw signal.reason;
  } catch (error) {
    if (interruption.aborted) throw new KubeloopError('the demo was interrupted');
    if (hidden.length > 0)
      process.stderr.write(`The operators' log ends with:\n${hidden.join('')}`);
    throw error;
  } finally {
    scope.abort();
    await teardown.run();
  }
}
