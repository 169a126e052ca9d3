import type { KubernetesObject } from '../objects/types.js';
import { MultiMap } from '../support/multimap.js';
import { everything, type Indexer, type IndexTerm, type Query } from './query.js';

interface Index {
  readonly indexer: Indexer;
  readers: number;
  /** Object keys by index value. Built at the first lookup. */
  keys?: MultiMap<string, string>;
}

/** Objects by key, with the indexes that their present readers need. */
export class Store {
  readonly #objects = new Map<string, KubernetesObject>();
  readonly #indexes = new Map<string, Index>();

  get objects(): ReadonlyMap<string, KubernetesObject> {
    return this.#objects;
  }

  /** Stores the object, or removes the key's. */
  set(key: string, object: KubernetesObject | undefined): void {
    const before = this.#objects.get(key);
    if (object) this.#objects.set(key, object);
    else this.#objects.delete(key);
    for (const { indexer, keys } of this.#indexes.values()) {
      if (!keys) continue;
      if (before) for (const value of indexer.values(before)) keys.delete(value, key);
      if (object) for (const value of indexer.values(object)) keys.add(value, key);
    }
  }

  /** Keeps the query's index up to date, until as many calls of `release`. */
  retain({ term: { indexer } }: Query): void {
    const index = this.#indexes.get(indexer.id) ?? { indexer, readers: 0 };
    this.#indexes.set(indexer.id, index);
    index.readers++;
  }

  release({ term: { indexer } }: Query): void {
    const index = this.#indexes.get(indexer.id);
    if (index && --index.readers === 0) this.#indexes.delete(indexer.id);
  }

  /** The objects that match, in the order of their keys. A query that is not retained scans them all. */
  select({ term, matches }: Query): KubernetesObject[] {
    const index = term === everything ? undefined : this.#indexes.get(term.indexer.id);
    const candidates = index ? this.#lookUp(index, term) : this.#objects.keys();
    return (
      [...candidates]
        .sort()
        .map((key) => this.#objects.get(key))
        // An index function that gave another value the second time has left a key behind.
        .filter((object): object is KubernetesObject => object !== undefined && matches(object))
    );
  }

  #lookUp(index: Index, { values }: IndexTerm): Iterable<string> {
    if (!index.keys) {
      index.keys = new MultiMap();
      for (const [key, object] of this.#objects) {
        for (const value of index.indexer.values(object)) index.keys.add(value, key);
      }
    }
    const { keys } = index;
    if (values.length === 1) return keys.get(values[0]!);
    return new Set(values.flatMap((value) => [...keys.get(value)]));
  }
}
