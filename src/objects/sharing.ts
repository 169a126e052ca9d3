// Interning of JSON values: equal frozen values are interchangeable, so only one is kept in memory.
import {
  deepFreeze,
  field,
  isRecord,
  maxRecursion,
  merged,
  setField,
  type Fields,
} from './json.js';

const slots = 2 ** 15;
/** Roughly the most bytes that the remembered values take. */
const budgetBytes = 4 * 2 ** 20;
const maxValueBytes = 16 * 2 ** 10;

/**
 * Replaces the parts of JSON values by equal ones that it has seen before.
 * An entry replaces the one in its slot, and all are forgotten when the budget is spent.
 */
export class Sharing {
  readonly #hashes = new Int32Array(slots);
  readonly #values: unknown[] = Array.from({ length: slots });
  #used = 0;
  // Of the value that `share` returned last.
  #hash = 0;
  #size = 0;

  /**
   * An equal value, frozen throughout. It modifies and freezes `fresh`, except for parts that are
   * frozen already.
   */
  share<T>(fresh: T, depth = 0): T {
    if (depth > maxRecursion) deepFreeze(fresh);
    if (typeof fresh === 'string') return this.#shareText(fresh) as T;
    if (typeof fresh !== 'object' || fresh === null || Object.isFrozen(fresh)) {
      this.#hash = typeof fresh === 'number' ? fresh | 0 : Number(fresh === true);
      // A frozen part's size is not known, so what holds it is not remembered.
      this.#size = typeof fresh === 'object' && fresh !== null ? Infinity : 8;
      return fresh;
    }
    let [hash, size] = [1, 16];
    if (Array.isArray(fresh)) {
      for (let at = 0; at < fresh.length; at++) {
        fresh[at] = this.share(fresh[at], depth + 1);
        hash = mix(hash, this.#hash);
        size += this.#size;
      }
    } else {
      for (const name in fresh) {
        const part = this.share(fresh[name], depth + 1);
        setField(fresh as Record<string, unknown>, name, part);
        hash = mix(mix(hash, name.length + 256 * name.charCodeAt(name.length >> 1)), this.#hash);
        size += name.length + this.#size;
      }
    }
    return Object.freeze(this.#lookUp(fresh, hash, size));
  }

  forget(): void {
    this.#values.fill(undefined);
    this.#used = 0;
  }

  #shareText(text: string): string {
    let hash = 2;
    if (text.length <= maxValueBytes)
      for (let at = 0; at < text.length; at++)
        hash = (Math.imul(hash, 31) + text.charCodeAt(at)) | 0;
    return this.#lookUp(text, mix(hash, text.length), 16 + text.length);
  }

  #lookUp<T>(value: T, hash: number, size: number): T {
    this.#hash = hash;
    this.#size = size;
    if (size > maxValueBytes) return value;
    const slot = hash >>> 17;
    const known = this.#values[slot];
    if (this.#hashes[slot] === hash && hasSameParts(known, value)) return known as T;
    if (this.#used + size > budgetBytes) this.forget();
    this.#used += size;
    this.#hashes[slot] = hash;
    return (this.#values[slot] = value);
  }
}

function mix(hash: number, part: number): number {
  const mixed = Math.imul(hash ^ part, 0x9e3779b1);
  return Math.imul(mixed ^ (mixed >>> 15), 0x85ebca6b);
}

function hasSameParts(a: unknown, b: unknown): boolean {
  if (Array.isArray(a))
    return Array.isArray(b) && a.length === b.length && a.every((it, at) => Object.is(it, b[at]));
  if (!isRecord(a) || !isRecord(b)) return a === b;
  const names = Object.keys(a);
  let at = 0;
  for (const name in b) if (names[at++] !== name || !Object.is(a[name], b[name])) return false;
  return at === names.length;
}

/** A frozen value that equals `after`, made of the parts of `before` that have not changed. */
export function reusing<T>(before: unknown, after: T, depth = 0): T {
  if (before === after) return before as T;
  if (typeof after !== 'object' || after === null || depth > maxRecursion) return after;
  if (typeof before !== 'object' || before === null) return after;
  if (Array.isArray(before) !== Array.isArray(after)) return after;
  // Most parts equal `before`'s, so an object is copied only once it is known to be a mix.
  const names = Array.isArray(after) ? undefined : Object.keys(after);
  const earlier = names && Object.keys(before);
  const length = (names ?? (after as unknown[])).length;
  let isAsBefore = length === (earlier ?? (before as unknown[])).length;
  let parts: unknown[] | undefined;
  for (let at = 0; at < length; at++) {
    const step = names ? names[at]! : at;
    const isInPlace = !earlier || earlier[at] === step;
    const old = isInPlace ? (before as Fields)[step] : field(before, step as string);
    const fresh = (after as Fields)[step];
    const part = reusing(old, fresh, depth + 1);
    isAsBefore &&= isInPlace && Object.is(part, old);
    if (part !== fresh) parts ??= Object.values(after);
    if (parts) parts[at] = part;
  }
  if (isAsBefore) return before as T;
  if (!parts) return after;
  if (!names) return Object.freeze(parts) as T;
  const mixed = merged(after) as Record<string, unknown>;
  for (const [at, name] of names.entries()) setField(mixed, name, parts[at]);
  return Object.freeze(mixed) as T;
}
