import type { KubernetesObject } from '../objects/types.js';
import { MultiMap } from '../support/multimap.js';
import { everything, type Indexer, type IndexTerm, type Query } from './query.js';
import { Selections, type Selected } from './selections.js';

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
  readonly #selections = new Selections(this.#objects);

  get objects(): ReadonlyMap<string, KubernetesObject> {
    return this.#objects;
  }

  /** Stores the object, or removes the key's. */
  set(key: string, object: KubernetesObject | undefined): void {
    const before = this.#objects.get(key);
    if (object) this.#objects.set(key, object);
    else this.#objects.delete(key);
    this.#selections.change(key);
    for (const { indexer, keys } of this.#indexes.values()) {
      if (!keys) continue;
      if (before) for (const value of indexer.values(before)) keys.delete(value, key);
      if (object) for (const value of indexer.values(object)) keys.add(value, key);
    }
  }

  /** Keeps the query's index up to date, until as many calls of `release`. */
  retain(query: Query): void {
    const { indexer } = query.term();
    const index = this.#indexes.get(indexer.id) ?? { indexer, readers: 0 };
    this.#indexes.set(indexer.id, index);
    index.readers++;
  }

  release(query: Query): void {
    const { indexer } = query.term();
    this.#selections.forget(query);
    const index = this.#indexes.get(indexer.id);
    if (index && --index.readers === 0) this.#indexes.delete(indexer.id);
  }

  /** The objects that match, in the order of their keys. A query that is not retained scans them all. */
  select(query: Query): KubernetesObject[] {
    return this.#selections.of(query, () => this.#search(query));
  }

  #search(query: Query): Selected {
    const term = query.term();
    const index = term === everything ? undefined : this.#indexes.get(term.indexer.id);
    const candidates = index ? this.#lookUp(index, term) : this.#objects.keys();
    const found: Selected = { keys: [], objects: [] };
    for (const key of [...candidates].sort()) {
      const object = this.#objects.get(key);
      // An index function that gave another value the second time has left a key behind.
      if (!object || !query.matches(object)) continue;
      found.keys.push(key);
      found.objects.push(object);
    }
    return found;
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
