import type { KubernetesObject } from '../objects/types.js';
import { MultiMap } from '../support/multimap.js';
import type { Indexer, Query } from './query.js';

/** One object's step from one state to the next. A new UID is a removal and then an addition. */
export interface Change {
  readonly before: KubernetesObject | undefined;
  readonly after: KubernetesObject | undefined;
  /** The object was there before the watch began. */
  readonly initial?: boolean;
  /** Set if one write made exactly this change. That writer is not woken by it. */
  readonly writer?: object;
}

/** One reader's subscription to a key, or to the objects of a query. */
export interface Subscription {
  readonly target: string | Query;
  /** Whether it is told when the cache stops answering. */
  readonly wakesOnOutage?: boolean;
  /** Called with no change if the state of the cache itself has changed. */
  notify(change?: Change): void;
}

/** Finds the subscriptions that a change concerns without visiting the others. */
export class Subscriptions {
  readonly #byKey = new MultiMap<string, Subscription>();
  readonly #byTerm = new Map<
    string,
    { indexer: Indexer; byValue: MultiMap<string, Subscription> }
  >();

  add(subscription: Subscription): void {
    const { target } = subscription;
    if (typeof target === 'string') return this.#byKey.add(target, subscription);
    const { indexer, values } = target.term();
    let entry = this.#byTerm.get(indexer.id);
    if (!entry) this.#byTerm.set(indexer.id, (entry = { indexer, byValue: new MultiMap() }));
    for (const value of values) entry.byValue.add(value, subscription);
  }

  delete(subscription: Subscription): void {
    const { target } = subscription;
    if (typeof target === 'string') return this.#byKey.delete(target, subscription);
    const { indexer, values } = target.term();
    const entry = this.#byTerm.get(indexer.id);
    for (const value of values) entry?.byValue.delete(value, subscription);
    if (entry?.byValue.size === 0) this.#byTerm.delete(indexer.id);
  }

  /** Those that select the object as it was, or as it is. */
  concerning(key: string, { before, after }: Change): Iterable<Subscription> {
    if (this.#byTerm.size === 0) return this.#byKey.get(key);
    const found = new Set(this.#byKey.get(key));
    for (const object of [before, after]) {
      if (!object) continue;
      for (const { indexer, byValue } of this.#byTerm.values()) {
        for (const value of indexer.values(object)) {
          for (const subscription of byValue.get(value)) {
            if ((subscription.target as Query).matches(object)) found.add(subscription);
          }
        }
      }
    }
    return found;
  }

  /** Whether any selects the object. It stops at the first. */
  anySelects(key: string, object: KubernetesObject): boolean {
    if (this.#byKey.countOf(key) > 0) return true;
    for (const { indexer, byValue } of this.#byTerm.values()) {
      for (const value of indexer.values(object)) {
        for (const { target } of byValue.get(value))
          if ((target as Query).matches(object)) return true;
      }
    }
    return false;
  }

  all(): Set<Subscription> {
    const byTerm = [...this.#byTerm.values()].flatMap(({ byValue }) => [...byValue.values()]);
    return new Set([...this.#byKey.values(), ...byTerm]);
  }
}
