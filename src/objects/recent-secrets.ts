import { excerptsIn, isQuoted, type Range } from './secret-matching.js';
import { isOrdinary, minValueLength, readValues, type SecretValue } from './secret-values.js';

/** Two generations of this size are kept. */
const maxGenerationBytes = 8 * 2 ** 20;
const bytesPerValue = 120;
const maxValueLength = 16 * 2 ** 10;
/** A shorter value, such as a port, is hidden from other runs only if it is a credential. */
const minDistinctLength = 8;

class Generation {
  readonly secrets = new WeakSet<object>();
  readonly texts = new Set<string>();
  /** By their first characters, so that a search costs as much as the message is long. */
  readonly values = new Map<number, SecretValue[]>();
  bytes = 0;
}

/**
 * The values of the Secrets that one operator has seen lately. Code may keep a value in a variable,
 * and quote it long after the run that read it.
 */
export class RecentSecrets {
  #young = new Generation();
  #old = new Generation();

  get isEmpty(): boolean {
    return this.#young.bytes + this.#old.bytes === 0;
  }

  add(secret: unknown): void {
    if (typeof secret !== 'object' || secret === null || this.#young.secrets.has(secret)) return;
    if (this.#young.bytes > maxGenerationBytes)
      [this.#old, this.#young] = [this.#young, new Generation()];
    const young = this.#young;
    if (Object.isFrozen(secret)) young.secrets.add(secret);
    // Even a Secret with nothing to keep must make the operator's log look for Secrets.
    young.bytes ||= 1;
    for (const value of readValues(secret)) {
      const { text, isCredential } = value;
      const isDistinct = isCredential || (text.length >= minDistinctLength && !isOrdinary(text));
      if (!isDistinct || text.length > maxValueLength || young.texts.has(text)) continue;
      young.texts.add(text);
      young.bytes += text.length + bytesPerValue;
      const alike = young.values.get(prefixAt(text, 0));
      if (alike) alike.push(value);
      else young.values.set(prefixAt(text, 0), [value]);
    }
  }

  /** Where the text has a whole value. */
  rangesIn(text: string): Range[] {
    const ranges: Range[] = [];
    for (const { values } of [this.#young, this.#old]) {
      for (let at = 0; values.size > 0 && at + minValueLength <= text.length; at++) {
        for (const value of values.get(prefixAt(text, at)) ?? none) {
          if (text.startsWith(value.text, at) && isQuoted(text, at, value))
            ranges.push([at, at + value.text.length]);
        }
      }
    }
    return ranges;
  }

  /** Where a parser's error quotes a piece of a value. */
  excerptsIn(text: string): Range[] {
    return excerptsIn(text).filter((range) => {
      const excerpt = text.slice(...range);
      return [...this.#young.texts, ...this.#old.texts].some((it) => it.includes(excerpt));
    });
  }
}

const none: readonly SecretValue[] = [];

function prefixAt(text: string, at: number): number {
  const code = (n: number): number => text.charCodeAt(at + n) & 0x3ff;
  return (code(0) << 20) | (code(1) << 10) | code(2);
}
