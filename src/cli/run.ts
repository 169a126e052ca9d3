import { errorFields } from '../support/log.js';
import { bundled } from './bundled/index.js';
import { UsageError } from './errors.js';
import { describeFlags } from './flag-help.js';
import { parseFlags } from './go-flags.js';
import { findRunnable, whatIn } from './load.js';
import { runFlags, runOptionsOf } from './run-flags.js';
import { stopSignal } from './stop-signal.js';

const help = { type: 'boolean', default: false, aliases: ['h'], help: 'Show this text' } as const;

/** `kubeloop run`. It reads its own flags, since Go's spellings are not commander's. */
export async function runCommand(args: readonly string[]): Promise<void> {
  const signal = stopSignal();
  const named = whatIn(args);
  const found = named === undefined ? undefined : await findRunnable(named);
  const flags = { ...runFlags, ...found?.flags, help };
  const { values, words } = parseFlags(flags, args);
  if (values.help) return void process.stdout.write(usage(describeFlags(flags)));
  const [what, extra] = words;
  if (what === undefined)
    throw new UsageError('say what to run, such as: kubeloop run ./operator.ts');
  if (extra !== undefined) {
    throw new UsageError(
      `unexpected argument "${extra}"; a flag that is true or false takes its value as --flag=false`,
    );
  }

  const runnable = found && what === named ? found : await findRunnable(what);
  const { operator, options } = await runnable.prepare(values, { ...runOptionsOf(values), signal });
  const { Runtime } = await import('../runtime/runtime.js');
  const runtime = new Runtime(operator, options);
  // A promise that one reconcile forgot must not end the others.
  process.on('unhandledRejection', (error) => {
    runtime.log.error(errorFields(error), 'a promise was rejected and nothing awaited it');
  });
  await runtime.run();
}

function usage(flags: string): string {
  const names = bundled.size > 0 ? `,\nor one of: ${[...bundled.keys()].join(', ')}` : '';
  return `Usage: kubeloop run WHAT [flags]

Runs an operator until SIGTERM or Ctrl-C.
WHAT is a .js or .ts module whose default export is an operator${names}.

Flags:
${flags}

Example:
  kubeloop run ./greeter.ts --leader-elect --metrics-bind-address=:8080
`;
}
