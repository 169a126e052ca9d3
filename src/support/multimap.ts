const none: ReadonlySet<never> = new Set();

/** Sets of values by key. A key with no values takes no memory. */
export class MultiMap<K, V> {
  readonly #sets = new Map<K, Set<V>>();

  get size(): number {
    return this.#sets.size;
  }

  get(key: K): ReadonlySet<V> {
    return this.#sets.get(key) ?? none;
  }

  add(key: K, value: V): void {
    const set = this.#sets.get(key);
    if (set) set.add(value);
    else this.#sets.set(key, new Set([value]));
  }

  delete(key: K, value: V): void {
    const set = this.#sets.get(key);
    if (set?.delete(value) && set.size === 0) this.#sets.delete(key);
  }

  *entries(): Iterable<[K, V]> {
    for (const [key, set] of this.#sets) for (const value of set) yield [key, value];
  }

  *values(): Iterable<V> {
    for (const set of this.#sets.values()) yield* set;
  }
}
