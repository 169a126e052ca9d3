/** A map that forgets its least recently used entries beyond a size. */
export class LruMap<T> {
  readonly #entries = new Map<string, T>();
  readonly #capacity: number;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  /** The entry, made anew if it is missing or fails `fresh`. */
  obtain(key: string, create: () => T, fresh: (entry: T) => boolean = () => true): T {
    const found = this.#entries.get(key);
    const entry = found !== undefined && fresh(found) ? found : create();
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    if (this.#entries.size > this.#capacity)
      this.#entries.delete(this.#entries.keys().next().value!);
    return entry;
  }
}
