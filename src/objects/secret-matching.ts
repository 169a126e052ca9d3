// Where a message quotes a Secret's value, as opposed to using a word that a Secret also holds.
import { isOrdinary, type SecretValue } from './secret-values.js';

/** The offsets of the first character to hide, and of the one after the last. */
export type Range = readonly [from: number, to: number];

/** A parser's error quotes this many characters of its input. */
export const excerptLength = 10;

/** Whether the whole value, which the text has at this offset, is a quotation of it. */
export function isQuoted(text: string, at: number, value: SecretValue): boolean {
  const { length } = value.text;
  const range = [at, at + length] as const;
  if (!value.isCredential && isOrdinary(value.text)) return !isInName(text, range);
  return length >= excerptLength || !isInWord(text, range);
}

/** As `app` is in `apply`. An escape such as `%3A` or `\n` ends a word. */
function isInWord(text: string, [from, to]: Range): boolean {
  const start = text.slice(Math.max(0, from - 3), from + 1);
  const continues = /[a-z\d]{2}$/i.test(start) && !/(?:%[\dA-F]{2}|\\[nrt]).$/.test(start);
  return continues || /^[a-z\d]{2}/i.test(text.slice(to - 1, to + 1));
}

/** As `app` is in `apply`, `my-app` and `app.kubernetes.io`. */
function isInName(text: string, [from, to]: Range): boolean {
  return (
    isInWord(text, [from, to]) ||
    /[a-z\d][-._/]$/i.test(text.slice(Math.max(0, from - 2), from)) ||
    /^[-._/][a-z\d]/i.test(text.slice(to, to + 2))
  );
}

/** The pieces of its input that an error of `JSON.parse` quotes. */
export function excerptsIn(text: string): Range[] {
  if (!text.includes(' is not valid JSON')) return [];
  return [...text.matchAll(/, (?:\.{3})?"(.{3,40}?)"(?:\.{3})? is not valid JSON/dgs)].map(
    ({ indices }) => indices![1]!,
  );
}

/** Where the text has one of the values, or ten characters in a row of one. */
export function rangesOf(text: string, values: readonly SecretValue[]): Range[] {
  const ranges: Range[] = [];
  const pieces = new Pieces(text);
  for (const value of values) {
    if (value.text.length >= excerptLength) pieces.find(value);
    for (let at = -1; (at = text.indexOf(value.text, at + 1)) >= 0; at += value.text.length - 1) {
      if (isQuoted(text, at, value)) ranges.push([at, at + value.text.length]);
    }
  }
  const excerpts = excerptsIn(text);
  const isPiece = ([from, to]: Range): boolean =>
    !isOrdinary(text.slice(from, to)) || excerpts.some(([start, end]) => from < end && start < to);
  return [
    ...ranges,
    // A file of settings shares words with messages. A single password seldom does.
    ...runsOf(pieces.ofFiles).filter(isPiece),
    ...runsOf(pieces.ofWords).filter((range) => isPiece(range) || !isInName(text, range)),
  ];
}

const probeLength = 4;

/** Marks the characters of a text that are part of an excerpt of some value. */
class Pieces {
  readonly ofFiles: Uint8Array;
  readonly ofWords: Uint8Array;
  readonly #text: string;
  /** The hashes of the text's probes. */
  readonly #hashes: Uint8Array;
  /** The offsets of the text's excerpts. Most messages share no probe with a value, and need none. */
  #offsets: Map<string, number[]> | undefined;

  constructor(text: string) {
    this.#text = text;
    this.ofFiles = new Uint8Array(text.length);
    this.ofWords = new Uint8Array(text.length);
    this.#hashes = new Uint8Array(2 ** Math.min(18, 38 - Math.clz32(text.length)));
    for (let at = 0; at + probeLength <= text.length; at++) this.#hashes[this.#hash(text, at)] = 1;
  }

  find({ text: value, hasParts }: SecretValue): void {
    if (this.#text.length < excerptLength) return;
    const marks = hasParts ? this.ofFiles : this.ofWords;
    // A Secret can be megabytes long, so it is sampled. Every excerpt of it contains one of these
    // short probes, and excerpts are compared only around a probe whose hash occurs in the text.
    for (let at = 0; at + probeLength <= value.length; at += excerptLength - probeLength + 1) {
      if (!this.#hashes[this.#hash(value, at)]) continue;
      for (let from = Math.max(0, at + probeLength - excerptLength); from <= at; from++) {
        for (const offset of this.#offsetsOf(value.slice(from, from + excerptLength))) {
          marks.fill(1, offset, offset + excerptLength);
        }
      }
    }
  }

  #offsetsOf(excerpt: string): readonly number[] {
    if (!this.#offsets) {
      this.#offsets = new Map();
      for (let at = 0; at + excerptLength <= this.#text.length; at++) {
        const own = this.#text.slice(at, at + excerptLength);
        const offsets = this.#offsets.get(own);
        if (offsets) offsets.push(at);
        else this.#offsets.set(own, [at]);
      }
    }
    const offsets = this.#offsets.get(excerpt) ?? [];
    // A repetitive text and value would otherwise be compared at every pair of offsets.
    if (offsets.length > 100) this.#offsets.delete(excerpt);
    return offsets;
  }

  #hash(text: string, at: number): number {
    let hash = 0;
    for (let n = 0; n < probeLength; n++)
      hash = Math.imul(hash ^ text.charCodeAt(at + n), 0x9e3779b1);
    return (hash >>> 14) & (this.#hashes.length - 1);
  }
}

function runsOf(marks: Uint8Array): Range[] {
  const runs: Range[] = [];
  for (let from = marks.indexOf(1); from >= 0;) {
    const end = marks.indexOf(0, from);
    const to = end < 0 ? marks.length : end;
    runs.push([from, to]);
    from = marks.indexOf(1, to);
  }
  return runs;
}
