import { compareText, type Doc } from './document.js';

/** One write. `before` is absent for a creation, `after` for a deletion. */
export interface Change {
  readonly collection: Collection;
  readonly revision: number;
  readonly before: Doc | undefined;
  readonly after: Doc | undefined;
}

export interface Watcher {
  change(change: Change): void;
  end(): void;
}

/** How many changes of one kind are remembered, at least. */
const historyLength = 50_000;
const rememberedSnapshots = 8;

/** Orders objects as etcd's keys do. */
export function storageKey({ metadata }: Doc): string {
  return `${metadata.namespace ?? ''}/${metadata.name}`;
}

/** The objects of one resource, their recent changes and their watchers. */
export class Collection {
  readonly name: string;
  /** A watch or a page from before this revision has expired. */
  compactedRevision: number;
  readonly #namespaces = new Map<string, Map<string, Doc>>();
  readonly #watchers = new Map<string, Set<Watcher>>();
  #snapshots: Map<string, Doc[]> | undefined;
  #history: Change[] = [];

  constructor(name: string, compactedRevision: number) {
    this.name = name;
    this.compactedRevision = compactedRevision;
  }

  get(namespace: string, name: string): Doc | undefined {
    return this.#namespaces.get(namespace)?.get(name);
  }

  /** An empty namespace means all of them, here and below. */
  isEmpty(namespace = ''): boolean {
    return namespace ? !this.#namespaces.has(namespace) : this.#namespaces.size === 0;
  }

  /** The present objects, in no order. */
  all(namespace = ''): Doc[] {
    if (namespace) return [...(this.#namespaces.get(namespace)?.values() ?? [])];
    return [...this.#namespaces.values()].flatMap((objects) => [...objects.values()]);
  }

  /**
   * The objects as they were at a revision, in order. `remember` caches the result for the next
   * page.
   */
  snapshot(namespace: string, revision: number, remember: boolean): readonly Doc[] {
    const id = `${namespace}@${revision}`;
    const known = this.#snapshots?.get(id);
    if (known) return known;
    const objects = new Map(this.all(namespace).map((object) => [storageKey(object), object]));
    for (const { before, after } of this.since(namespace, revision).reverse()) {
      if (before) objects.set(storageKey(before), before);
      else objects.delete(storageKey(after!));
    }
    const sorted = [...objects.keys()].sort(compareText).map((key) => objects.get(key)!);
    if (remember) {
      const snapshots = (this.#snapshots ??= new Map<string, Doc[]>()).set(id, sorted);
      if (snapshots.size > rememberedSnapshots) snapshots.delete(snapshots.keys().next().value!);
    }
    return sorted;
  }

  since(namespace: string, revision: number): Change[] {
    const first = this.#history.findLastIndex((change) => change.revision <= revision) + 1;
    const changes = this.#history.slice(first);
    if (!namespace) return changes;
    return changes.filter(
      ({ before, after }) => (after ?? before)!.metadata.namespace === namespace,
    );
  }

  /** Returns a function that stops the watching. */
  watch(namespace: string, watcher: Watcher): () => void {
    const watchers = this.#watchers.get(namespace) ?? new Set();
    this.#watchers.set(namespace, watchers.add(watcher));
    return () => {
      if (watchers.delete(watcher) && watchers.size === 0) this.#watchers.delete(namespace);
    };
  }

  endWatches(): void {
    for (const watchers of this.#watchers.values()) for (const watcher of watchers) watcher.end();
  }

  compact(revision: number): void {
    this.#history = this.since('', revision);
    this.#snapshots = undefined;
    this.compactedRevision = revision;
  }

  record(change: Change): void {
    const { namespace = '', name = '' } = (change.after ?? change.before)!.metadata;
    const objects = this.#namespaces.get(namespace) ?? new Map<string, Doc>();
    if (change.after) this.#namespaces.set(namespace, objects.set(name, change.after));
    else if (objects.delete(name) && objects.size === 0) this.#namespaces.delete(namespace);
    if (this.#history.push(change) > 1.5 * historyLength) {
      this.compact(this.#history.at(-historyLength - 1)!.revision);
    }
    for (const scope of namespace ? [namespace, ''] : ['']) {
      for (const watcher of this.#watchers.get(scope) ?? []) watcher.change(change);
    }
  }
}

/** Everything that a cluster stores, under one counter of revisions. */
export class Store {
  // Clients use "1" as a version that no object has.
  revision = 1;
  #horizon = 0;
  readonly #collections = new Map<string, Collection>();
  readonly #observers: ((change: Change) => void)[] = [];

  collection(name: string): Collection {
    let collection = this.#collections.get(name);
    if (!collection)
      this.#collections.set(name, (collection = new Collection(name, this.#horizon)));
    return collection;
  }

  /** The objects of a resource in no order, without making a collection for it. */
  all(name: string, namespace?: string): Doc[] {
    return this.#collections.get(name)?.all(namespace) ?? [];
  }

  collections(): Collection[] {
    return [...this.#collections.values()];
  }

  observe(observer: (change: Change) => void): void {
    this.#observers.push(observer);
  }

  /** Replaces `before` by `after`, which gets the new revision as its resourceVersion. */
  write(collection: Collection, before: Doc | undefined, after: Doc | undefined): string {
    const revision = ++this.revision;
    if (after) after.metadata.resourceVersion = String(revision);
    const change = { collection, revision, before, after };
    collection.record(change);
    for (const observer of this.#observers) observer(change);
    return String(revision);
  }

  compact(): void {
    this.#horizon = this.revision;
    for (const collection of this.#collections.values()) collection.compact(this.revision);
  }
}
