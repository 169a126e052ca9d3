import type { Fields } from '../objects/json.js';
import { parseDuration } from '../support/duration.js';
import { messageOf } from '../support/errors.js';
import { UsageError } from './errors.js';

interface FlagTypes {
  string: string;
  boolean: boolean;
  number: number;
  /** A Go duration string, given as milliseconds. */
  duration: number;
}

export type Flag = {
  [Type in keyof FlagTypes]: {
    readonly type: Type;
    readonly help: string;
    readonly default?: FlagTypes[Type];
    /** In any case; given in the case listed here. */
    readonly choices?: readonly string[];
    /** Other spellings, such as those of a program that this one replaces. */
    readonly aliases?: readonly string[];
    /** Text with commas between its items. Given again, it adds to them. */
    readonly isList?: boolean;
    /** Why this program cannot take a flag that others do. */
    readonly refusal?: string;
    /** The deployed objects depend on it, or it is derived from them. Either way a chart's values cannot set it. */
    readonly deployment?: 'shapes' | 'derived';
    /** For a chart, which checks its values. */
    readonly isRequired?: boolean;
    /** The JSON Schema of a flag that an operator declares. */
    readonly schema?: Fields;
  };
}[keyof FlagTypes];

export type Flags = Readonly<Record<string, Flag>>;

export type FlagValues<F extends Flags> = {
  readonly [Name in keyof F]:
    FlagTypes[F[Name]['type']] | (F[Name] extends { default: unknown } ? never : undefined);
};

const booleans = new Map([
  ...['1', 't', 'T', 'true', 'True', 'TRUE'].map((text) => [text, true] as const),
  ...['0', 'f', 'F', 'false', 'False', 'FALSE'].map((text) => [text, false] as const),
]);

/**
 * Reads flags as Go programs do: one dash or two, `=value` or the next word, and `--flag=false`.
 * `given` has the spelling that was used, by the name of each flag that was.
 */
export function parseFlags<F extends Flags>(
  flags: F,
  args: readonly string[],
): { values: FlagValues<F>; words: string[]; given: Map<string, string> } {
  const entries = Object.entries(flags);
  const values = Object.fromEntries(entries.map(([name, flag]) => [name, flag.default]));
  const words: string[] = [];
  const given = new Map<string, string>();
  for (let at = 0; at < args.length; at++) {
    const arg = args[at]!;
    if (arg === '--') {
      words.push(...args.slice(at + 1));
      break;
    }
    const [, spelled, attached] = /^--?([^=]+)(?:=(.*))?$/s.exec(arg) ?? [];
    if (spelled === undefined) {
      words.push(arg);
      continue;
    }
    const [name, flag] =
      entries.find(([it, { aliases }]) => it === spelled || aliases?.includes(spelled)) ?? [];
    if (name === undefined || !flag)
      throw new UsageError(`unknown flag --${spelled}; --help lists the flags`);
    if (flag.refusal) throw new UsageError(`--${spelled}: ${flag.refusal}`);
    given.set(name, spelled);
    const text = attached ?? (flag.type === 'boolean' ? 'true' : args[++at]);
    if (text === undefined) throw new UsageError(`--${spelled} needs a value`);
    try {
      const earlier = flag.isList && values[name];
      values[name] = readValue(flag, earlier ? `${earlier},${text}` : text);
    } catch (error) {
      throw new UsageError(`--${spelled}: ${messageOf(error)}`);
    }
  }
  return { values: values as FlagValues<F>, words, given };
}

export function readValue({ type, choices }: Flag, text: string): string | number | boolean {
  const refuse = (expected: string): never => {
    throw new Error(`"${text}" is not ${expected}`);
  };
  switch (type) {
    case 'boolean':
      return booleans.get(text) ?? refuse('true or false');
    case 'number':
      return text.trim() !== '' && Number.isFinite(Number(text))
        ? Number(text)
        : refuse('a number');
    case 'duration':
      return parseDuration(text);
    case 'string':
      if (!choices) return text;
      return (
        choices.find((it) => it.toLowerCase() === text.toLowerCase()) ??
        refuse(`one of ${choices.join(', ')}`)
      );
  }
}
