import type { KubernetesObject } from '../objects/types.js';
import { MultiMap } from '../support/multimap.js';

/** The whole objects behind a metadata watch, each kept for as long as it has a reader. */
export class Bodies {
  readonly #objects = new Map<string, KubernetesObject>();
  readonly #readersOfKey = new MultiMap<string, object>();
  readonly #keysOfReader = new MultiMap<object, string>();

  get(key: string): KubernetesObject | undefined {
    return this.#objects.get(key);
  }

  /** Replaces the set of keys that a reader reads. A body with no reader left is dropped. */
  hold(reader: object, keys: readonly string[]): void {
    const unread = new Set(this.#keysOfReader.get(reader));
    for (const key of keys) {
      unread.delete(key);
      this.#readersOfKey.add(key, reader);
      this.#keysOfReader.add(reader, key);
    }
    for (const key of unread) {
      this.#keysOfReader.delete(reader, key);
      this.#readersOfKey.delete(key, reader);
      if (this.#readersOfKey.get(key).size === 0) this.#objects.delete(key);
    }
  }

  /** Keeps the body if it has a reader. It must have the version that the watch has. */
  offer(key: string, body: KubernetesObject): void {
    if (this.#readersOfKey.get(key).size > 0) this.#objects.set(key, body);
  }

  /** Called for every change, so that a body is never older than its metadata. */
  drop(key: string): void {
    this.#objects.delete(key);
  }
}
