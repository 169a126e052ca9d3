import { UsageError } from '../errors.js';
import type { Flags, FlagValues } from '../go-flags.js';
import type { Connections } from './connections.js';

/** One subcommand of `kubeloop fed`. */
export interface FedCommand<F extends Flags = Flags> {
  readonly summary: string;
  /** What follows the subcommand's name, for the help. */
  readonly usage: string;
  readonly example: string;
  readonly flags: F;
  run(connections: Connections, words: readonly string[], flags: FlagValues<F>): Promise<void>;
}

export function defineCommand<const F extends Flags>(command: FedCommand<F>): FedCommand {
  return command as FedCommand;
}

/** Returns the positional arguments. Throws a usage error unless there is exactly one for each name. */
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
