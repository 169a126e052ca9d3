import { fail } from './fault.js';

export const maxBytes = 4 * 2 ** 20;
export const maxSteps = 1_000_000;
/** Of blocks, parentheses and template calls together. */
export const maxDepth = 500;
export const maxValueDepth = 100;

const bytesPerStep = 32;
const maxSearchMicroseconds = 1_000_000;

export function checkSize(bytes: number, what = 'a string'): void {
  if (bytes > maxBytes) fail(`${what} is larger than ${maxBytes / 2 ** 20} MiB`);
}

/** The depth one level further into a value. */
export function deeper(depth: number): number {
  if (depth >= maxValueDepth) {
    fail(`a value contains itself or is nested more than ${maxValueDepth} deep`);
  }
  return depth + 1;
}

/** The work that one rendering may still do. */
export class Budget {
  #steps = 0;
  #searchTime = 0;

  spend(steps: number): void {
    this.#steps += steps;
    if (this.#steps > maxSteps) {
      fail(`the template takes more than ${maxSteps} steps; look for a runaway loop`);
    }
  }

  spendBytes(bytes: number): void {
    this.spend(bytes / bytesPerStep);
  }

  /** Runs one search. How far a search reads cannot be counted, so it is timed. */
  search<T>(find: () => T): T {
    const before = process.cpuUsage();
    const result = find();
    const { user, system } = process.cpuUsage(before);
    this.#searchTime += user + system;
    if (this.#searchTime > maxSearchMicroseconds) {
      fail('the regular expressions take more than a second of processor time');
    }
    return result;
  }
}

/** Joins pieces, and stops as soon as they are too large. */
export function joinBounded<T>(
  items: Iterable<T>,
  separator: string,
  piece: (item: T) => string,
): string {
  let joined: string | undefined;
  for (const item of items) {
    joined = joined === undefined ? piece(item) : joined + separator + piece(item);
    checkSize(joined.length);
  }
  return joined ?? '';
}
