import { parseDuration } from '../support/duration.js';
import { messageOf } from '../support/errors.js';
import { UsageError } from './errors.js';

/** Milliseconds from the value of `--timeout`. */
export function parseTimeout(text: string): number {
  let ms: number;
  try {
    ms = parseDuration(text);
  } catch (error) {
    throw new UsageError(`--timeout: ${messageOf(error)}`);
  }
  if (ms < 0) throw new UsageError('--timeout must not be negative');
  return ms;
}
