import type { KubernetesObject } from '../objects/types.js';
import { MultiMap } from '../support/multimap.js';
import { everything, type Indexer, type IndexTerm, type Query } from './query.js';

/** Objects by key. An index is built when a query first needs it. */
export class Store {
  readonly #objects = new Map<string, KubernetesObject>();
  readonly #indexes = new Map<string, { indexer: Indexer; keys: MultiMap<string, string> }>();

  get objects(): ReadonlyMap<string, KubernetesObject> {
    return this.#objects;
  }

  /** Stores the object, or removes the key's. */
  set(key: string, object: KubernetesObject | undefined): void {
    const before = this.#objects.get(key);
    if (object) this.#objects.set(key, object);
    else this.#objects.delete(key);
    for (const { indexer, keys } of this.#indexes.values()) {
      if (before) for (const value of indexer.values(before)) keys.delete(value, key);
      if (object) for (const value of indexer.values(object)) keys.add(value, key);
    }
  }

  /** The selected objects, in the order of their keys. */
  select({ term, matches }: Query): KubernetesObject[] {
    const candidates = term === everything ? this.#objects.keys() : this.#lookUp(term);
    return [...candidates]
      .sort()
      .map((key) => this.#objects.get(key)!)
      .filter(matches);
  }

  #lookUp({ indexer, values }: IndexTerm): Iterable<string> {
    let index = this.#indexes.get(indexer.id);
    if (!index) {
      index = { indexer, keys: new MultiMap() };
      for (const [key, object] of this.#objects) {
        for (const value of indexer.values(object)) index.keys.add(value, key);
      }
      this.#indexes.set(indexer.id, index);
    }
    const { keys } = index;
    if (values.length === 1) return keys.get(values[0]!);
    return new Set(values.flatMap((value) => [...keys.get(value)]));
  }
}
