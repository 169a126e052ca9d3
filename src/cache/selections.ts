import type { KubernetesObject } from '../objects/types.js';
import type { Query } from './query.js';

/** What a query selects, in the order of the keys. */
export interface Selected {
  readonly keys: string[];
  readonly objects: KubernetesObject[];
}

/** Selecting fewer objects than this again costs less than keeping them. */
const minObjects = 32;
/** After this many changes all selections are forgotten, so that one which nobody reads does not stay. */
const maxChanges = 4096;
/** All results together list the store this many times at most, so that overlapping queries take linear memory. */
const maxCopies = 8;

/** Keeps the results of large queries, so that the next read looks only at the objects that have changed. */
export class Selections {
  readonly #objects: ReadonlyMap<string, KubernetesObject>;
  /** By the query's id. `position` says how many of the changes it has taken in. */
  readonly #kept = new Map<string, Selected & { position: number }>();
  readonly #changedKeys: string[] = [];
  /** The sum of the kept results' lengths. */
  #size = 0;

  constructor(objects: ReadonlyMap<string, KubernetesObject>) {
    this.#objects = objects;
  }

  /** Must be called for every key that is set or removed. */
  change(key: string): void {
    if (this.#kept.size > 0 && this.#changedKeys.push(key) < maxChanges) return;
    if (this.#changedKeys.length === 0) return;
    this.#kept.clear();
    this.#size = 0;
    this.#changedKeys.length = 0;
  }

  forget({ id }: Query): void {
    this.#size -= this.#kept.get(id)?.keys.length ?? 0;
    this.#kept.delete(id);
  }

  /** The query's objects, in an array of the caller's own. `search` finds them the plain way. */
  of(query: Query, search: () => Selected): KubernetesObject[] {
    const kept = this.#kept.get(query.id);
    const position = this.#changedKeys.length;
    if (kept && position - kept.position <= kept.keys.length) {
      this.#size -= kept.keys.length;
      for (; kept.position < position; kept.position++)
        this.#update(kept, query, this.#changedKeys[kept.position]!);
      this.#size += kept.keys.length;
      if (!this.#hasRoomFor(0)) this.forget(query);
      return kept.objects.slice();
    }
    this.forget(query);
    const { keys, objects } = search();
    // A user's index function must be called for each read, since a read fails if that throws.
    if (keys.length >= minObjects && !query.parts.terms?.length && this.#hasRoomFor(keys.length)) {
      this.#kept.set(query.id, { keys, objects: objects.slice(), position });
      this.#size += keys.length;
    }
    return objects;
  }

  #hasRoomFor(length: number): boolean {
    return this.#size + length <= maxCopies * this.#objects.size;
  }

  #update({ keys, objects }: Selected, query: Query, key: string): void {
    const object = this.#objects.get(key);
    const at = positionOf(key, keys);
    const removed = Number(keys[at] === key);
    if (object && query.matches(object)) {
      keys.splice(at, removed, key);
      objects.splice(at, removed, object);
    } else if (removed) {
      keys.splice(at, 1);
      objects.splice(at, 1);
    }
  }
}

/** Where the key is, or belongs. */
function positionOf(key: string, sorted: readonly string[]): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle]! < key) low = middle + 1;
    else high = middle;
  }
  return low;
}
