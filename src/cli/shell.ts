import { printable } from '../support/log.js';

/** These words as a line to paste into a POSIX shell. */
export function shellLine(...words: readonly string[]): string {
  const quoted = words.map((word) =>
    /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`,
  );
  return printable(quoted.join(' '));
}
