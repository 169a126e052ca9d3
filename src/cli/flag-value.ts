import { messageOf } from '../support/errors.js';
import { UsageError } from './errors.js';

/** Reads a flag's value. Whatever `read` throws is wrong usage, and names the flag. */
export function readFlag<T>(flag: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw new UsageError(`${flag}: ${messageOf(error)}`);
  }
}
