/*
 * Where each byte of a string came from.
 *
 * A Go string has one character for each byte, which leaves the character's high bits free. They hold
 * the byte's origin. So slicing, joining and storing a string keep the origins with no further code.
 */

export const origins = {
  /** Written in the template. Only these bytes are ever read as YAML. */
  author: 0,
  /** From the context. */
  tenant: 1,
  /** Computed from the bytes of both, so that they can no longer be told apart. */
  blended: 2,
  /** A tenant's text, as `quote` or `toJson` has escaped it for double quotes. */
  escaped: 3,
  /** The spaces that `indent` put after a tenant's newline. */
  margin: 4,
  /** No byte at all: see `emptyText`. */
  empty: 5,
} as const;

/** Keeps the place of a tenant's text that is empty, so that `[{{ $x }}]` cannot become `[]`. */
export const emptyText = String.fromCharCode(origins.empty << 8);

/** A text with one character for each byte. */
export const withoutEmptyText = (text: string): string => text.replaceAll(emptyText, '');

/** The index after `count` more bytes. With `andEmpty`, also after the empty texts that follow them. */
export function skipBytes(text: string, from: number, count: number, andEmpty = false): number {
  let at = from;
  for (let left = count; left > 0; at++) if (text[at] !== emptyText) left--;
  if (andEmpty) while (text[at] === emptyText) at++;
  return at;
}

export type Origin = (typeof origins)[keyof typeof origins];

export interface Run {
  readonly origin: Origin;
  /** Without origins. */
  readonly bytes: string;
}

/** Whether any byte is not the author's. */
export const isMarked = (text: string): boolean => /[\u0100-\uffff]/.test(text);

export const originAt = (text: string, at: number): Origin => (text.charCodeAt(at) >> 8) as Origin;

export const unmarked = (text: string): string =>
  isMarked(text) ? Buffer.from(withoutEmptyText(text), 'latin1').toString('latin1') : text;

export function marked(text: string, origin: Origin): string {
  const units = Buffer.from(withoutEmptyText(text), 'utf16le');
  if (units.length === 0) return text || origin === origins.empty ? emptyText : '';
  for (let at = 1; at < units.length; at += 2) units[at] = origin;
  return units.toString('utf16le');
}

/** The longest stretches of one origin. */
export function* runsOf(text: string): Generator<Run> {
  for (let start = 0, end = 1; start < text.length; end++) {
    const origin = originAt(text, start);
    if (end < text.length && originAt(text, end) === origin) continue;
    yield { origin, bytes: unmarked(text.slice(start, end)) };
    start = end;
  }
}

/** Escapes a text for double quotes. What a tenant wrote stays the tenant's. */
export function escapeRuns(text: string, escape: (bytes: string) => string): string {
  if (!isMarked(text)) return escape(text);
  let escaped = '';
  for (const { origin, bytes } of runsOf(text))
    escaped +=
      origin === origins.author
        ? escape(bytes)
        : marked(escape(bytes), origins.escaped) || emptyText;
  return escaped;
}

/** The origin of what is computed from this text alone. */
export const originOfResult = (text: string): Origin =>
  /[^\u0100-\u01ff\u0500]/.test(text) ? origins.blended : origins.tenant;

export const compareBytes = (a: string, b: string): number => (unmarked(a) < unmarked(b) ? -1 : 1);

/** A map that finds a key whatever its origins are, and gives it back as it was last set. */
export class KeyMap<V> implements Iterable<[string, V]> {
  readonly #entries = new Map<string, [string, V]>();

  constructor(entries: Iterable<readonly [string, V]>) {
    for (const [key, value] of entries) this.set(key, value);
  }

  get size(): number {
    return this.#entries.size;
  }

  has(key: string): boolean {
    return this.#entries.has(unmarked(key));
  }

  get(key: string): V | undefined {
    return this.#entries.get(unmarked(key))?.[1];
  }

  set(key: string, value: V): void {
    this.#entries.set(unmarked(key), [key, value]);
  }

  delete(key: string): void {
    this.#entries.delete(unmarked(key));
  }

  [Symbol.iterator](): Iterator<[string, V]> {
    return this.#entries.values();
  }
}
