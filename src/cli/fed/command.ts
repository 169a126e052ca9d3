import { defaultNamespace } from '../../operators/federation/api/names.js';
import { createLogger, printable, type LogFields, type Logger } from '../../support/log.js';
import { klogFlags } from '../bundled/klog-flags.js';
import { UsageError } from '../errors.js';
import type { Flags, FlagValues } from '../go-flags.js';
import type { Host } from './host.js';

export const commonFlags = {
  kubeconfig: {
    type: 'string',
    help: 'The kubeconfig file. Without it: KUBECONFIG, ~/.kube/config',
  },
  'host-cluster-context': {
    type: 'string',
    help: "The host's context. Without it, the current one",
  },
  'kubefed-namespace': { type: 'string', default: defaultNamespace, help: 'The system namespace' },
  'dry-run': {
    type: 'boolean',
    default: false,
    help: 'Say what would be done, and change nothing',
  },
  ...klogFlags,
  v: { ...klogFlags.v, help: 'Accepted, with no effect' },
  help: { type: 'boolean', default: false, aliases: ['h'], help: 'Show this text' },
} as const satisfies Flags;

export const namespaceFlag = {
  type: 'string',
  aliases: ['n'],
  help: "The object's namespace. Without it, the context's",
} as const;

export const outputFlag = {
  type: 'string',
  aliases: ['o'],
  choices: ['yaml'],
  help: 'Print the objects, in place of creating them',
} as const;

/** One subcommand of `kubeloop fed`. */
export interface FedCommand<F extends Flags = Flags> {
  readonly summary: string;
  /** What follows the subcommand's name, for the help. */
  readonly usage: string;
  readonly example: string;
  readonly flags: F;
  run(host: Host, words: readonly string[], flags: FlagValues<F>): Promise<void>;
}

export function defineCommand<const F extends Flags>(command: FedCommand<F>): FedCommand {
  return command as FedCommand;
}

/** The arguments, if they are exactly the named ones. */
export function expectWords<const Names extends readonly string[]>(
  words: readonly string[],
  ...names: Names
): { [I in keyof Names]: string } {
  if (words.length > names.length)
    throw new UsageError(`unexpected argument "${words[names.length]}"`);
  const missing = names.find((_name, index) => !words[index]);
  if (missing) throw new UsageError(`${missing} is missing; --help shows the usage`);
  return words as { [I in keyof Names]: string };
}

/** A result. */
export function print(...lines: string[]): void {
  for (const line of lines) process.stdout.write(`${printable(line)}\n`);
}

/** Progress, or a warning. */
export function note(line: string): void {
  process.stderr.write(`${printable(line)}\n`);
}

/** Shows what a server warns of as kubectl does, and not as a line of a log. */
export const warnings: Logger = {
  ...createLogger({ level: 'silent' }),
  warn: (first: LogFields | string, message?: string) =>
    note(`warning: ${typeof first === 'string' ? first : message}`),
  child: () => warnings,
};
