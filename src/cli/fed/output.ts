import { createLogger, printable, type LogFields, type Logger } from '../../support/log.js';

/** Writes a result to standard output. */
export function print(...lines: string[]): void {
  for (const line of lines) process.stdout.write(`${printable(line)}\n`);
}

/** Writes progress or a warning to standard error. */
export function note(line: string): void {
  process.stderr.write(`${printable(line)}\n`);
}

/** A logger for clients. It prints a server's warnings as kubectl does, and nothing else. */
export const warnings: Logger = {
  ...createLogger({ level: 'silent' }),
  warn: (first: LogFields | string, message?: string) =>
    note(`warning: ${typeof first === 'string' ? first : message}`),
  child: () => warnings,
};

/** The rows as lines, with aligned columns. */
export function table(given: readonly (readonly string[])[]): string[] {
  const rows = given.map((cells) => cells.map(printable));
  const widths = rows[0]!.map((_title, at) =>
    rows.reduce((max, cells) => Math.max(max, cells[at]!.length), 0),
  );
  return rows.map((cells) =>
    cells
      .map((it, at) => it.padEnd(widths[at]!))
      .join('  ')
      .trimEnd(),
  );
}
