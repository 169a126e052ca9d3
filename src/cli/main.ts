#!/usr/bin/env node
import { codeOf, KubeloopError, messageOf } from '../support/errors.js';
import { printable } from '../support/log.js';
import { UsageError } from './errors.js';

async function dispatch(args: string[]): Promise<void> {
  if (args[0] === 'help' && args[1] === 'run') return dispatch(['run', '--help']);
  if (args[0] === 'run') return (await import('./run.js')).runCommand(args.slice(1));
  if (args[0] === 'help' && args[1] === 'plan') return dispatch(['plan', '--help']);
  if (args[0] === 'plan') return (await import('./plan/command.js')).planCommand(args.slice(1));
  if (args[0] === 'help' && args[1] === 'fed') return dispatch([...args.slice(1), '--help']);
  if (args[0] === 'fed') return (await import('./fed/main.js')).fedCommand(args.slice(1));
  await (await import('./program.js')).createProgram().parseAsync(args, { from: 'user' });
}

/** Says what went wrong, and gives the exit code. */
function report(error: unknown): number {
  // Commander has printed its own message.
  if (codeOf(error)?.startsWith('commander.'))
    return (error as { exitCode: number }).exitCode === 0 ? 0 : 2;
  const isBug = error instanceof Error && !(error instanceof KubeloopError);
  process.stderr.write(`kubeloop: ${isBug ? error.stack : printable(messageOf(error))}\n`);
  return error instanceof UsageError ? 2 : 1;
}

// A reader such as `head` may close the pipe early.
process.stdout.on('error', (error) =>
  process.exit(codeOf(error) === 'EPIPE' ? process.exitCode : report(error)),
);

try {
  await dispatch(process.argv.slice(2));
} catch (error) {
  process.exitCode = report(error);
}
// The user's module may have left timers or sockets, which must not keep a finished command alive.
process.stdout.write('', () => process.stderr.write('', () => process.exit()));
