import { formatDuration } from '../support/duration.js';
import type { Flag, Flags } from './go-flags.js';

/** The flags as `--help` shows them. */
export function describeFlags(flags: Flags): string {
  return Object.entries(flags)
    .filter(([, flag]) => !flag.refusal)
    .map(([name, flag]) => `  ${spellings(name, flag)}\n      ${flag.help}${defaultOf(flag)}`)
    .join('\n');
}

function spellings(name: string, { type, choices, aliases = [] }: Flag): string {
  const value = type === 'boolean' ? '' : ` ${choices?.join('|') ?? type}`;
  return `${[name, ...aliases].map((it) => `--${it}`).join(', ')}${value}`;
}

function defaultOf(flag: Flag): string {
  if (flag.default === undefined || flag.default === false || flag.default === '') return '';
  return ` (default ${flag.type === 'duration' ? formatDuration(flag.default) : flag.default})`;
}
