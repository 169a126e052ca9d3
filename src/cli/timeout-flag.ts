import { parseDuration } from '../support/duration.js';
import { UsageError } from './errors.js';
import { readFlag } from './flag-value.js';

/** Milliseconds from the value of `--timeout`. */
export function parseTimeout(text: string): number {
  const ms = readFlag('--timeout', () => parseDuration(text));
  if (ms < 0) throw new UsageError('--timeout must not be negative');
  return ms;
}
