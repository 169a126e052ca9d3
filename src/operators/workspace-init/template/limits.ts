import type { RE2JS } from 're2js';
import { fail } from './fault.js';

const maxBytes = 4 * 2 ** 20;
export const maxTokens = 250_000;
const maxSteps = 1_000_000;
/** Of blocks, parentheses and template calls together. */
export const maxDepth = 500;
const maxValueDepth = 100;

const bytesPerStep = 32;
const maxSeconds = 2;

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
  /** A regular expression is compiled, and charged for, once in each rendering. */
  readonly compiledPatterns = new Map<string, RE2JS>();
  #steps = 0;
  readonly #usageBefore = process.cpuUsage();
  readonly #startedAt = performance.now();

  spend(steps: number): void {
    this.#steps += steps;
    if (this.#steps > maxSteps) {
      fail(`the template takes more than ${maxSteps} steps; look for a runaway loop`);
    }
  }

  spendBytes(bytes: number): void {
    this.spend(bytes / bytesPerStep);
  }

  /** For work that cannot be counted, such as how far a regular expression reads. */
  checkTime(): void {
    // The limit is on processor time. Wall time is cheaper to read, so it is checked first.
    if (performance.now() - this.#startedAt < maxSeconds * 1000) return;
    const { user, system } = process.cpuUsage(this.#usageBefore);
    if (user + system > maxSeconds * 1e6) {
      fail(`the template takes more than ${maxSeconds} seconds of processor time`);
    }
  }

  /** Charges for a search by `indexOf` and the like, which may compare a long text at every position. */
  spendSearch(wanted: string, within: string): void {
    if (wanted.length > 256) this.spendBytes((wanted.length * within.length) / 32);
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
