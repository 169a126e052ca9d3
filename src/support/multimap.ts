const none: readonly never[] = [];

/**
 * Sets of values by key. A key with no values takes no memory. Most keys have one value, which is kept
 * without a set, since a set takes about 200 bytes. So a value must not be a `Set` itself.
 */
export class MultiMap<K, V extends object | string> {
  readonly #held = new Map<K, V | Set<V>>();

  get size(): number {
    return this.#held.size;
  }

  get(key: K): Iterable<V> {
    const held = this.#held.get(key);
    if (held === undefined) return none;
    return held instanceof Set ? held : [held];
  }

  has(key: K, value: V): boolean {
    const held = this.#held.get(key);
    return held instanceof Set ? held.has(value) : held === value;
  }

  countOf(key: K): number {
    const held = this.#held.get(key);
    return held instanceof Set ? held.size : Number(held !== undefined);
  }

  add(key: K, value: V): void {
    const held = this.#held.get(key);
    if (held === undefined) this.#held.set(key, value);
    else if (held instanceof Set) held.add(value);
    else if (held !== value) this.#held.set(key, new Set([held, value]));
  }

  /** A set stays until it is empty, so that a loop over it skips what is deleted meanwhile. */
  delete(key: K, value: V): void {
    const held = this.#held.get(key);
    const wasLast = held instanceof Set ? held.delete(value) && held.size === 0 : held === value;
    if (wasLast) this.#held.delete(key);
  }

  *entries(): Iterable<[K, V]> {
    for (const key of this.#held.keys()) for (const value of this.get(key)) yield [key, value];
  }

  *values(): Iterable<V> {
    for (const key of this.#held.keys()) yield* this.get(key);
  }
}
