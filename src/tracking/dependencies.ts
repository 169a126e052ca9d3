import type { Author, WakeReason, Topic } from './wake-reason.js';

export interface Dependency {
  /** What it depends on. Absent if it depends on objects. */
  readonly topic?: Topic;
  release(): void;
}

interface Entry {
  readonly dependency: Dependency;
  /** The last run that used it. */
  round: number;
}

/**
 * The subscriptions of one key or provider. Each run adds to them, between `begin` and `commit`.
 * Only a run that returns commits, which drops those that it did not use.
 */
export class Dependencies {
  readonly wake: (reason: WakeReason) => void;
  /**
   * The run that is writing now. A change names this object as its `writer`, so diagnostics find
   * the run here.
   */
  author: Author | undefined;
  /** Set if this run's own write has changed which objects one of its earlier lists has. */
  outdatedBy: WakeReason | undefined;
  /** Those behind this run's calls of `ctx.list`. */
  #lists: Set<Dependency> | undefined;
  readonly #bySource = new Map<object, Map<string, Entry>>();
  #round = 0;

  constructor(wake: (reason: WakeReason) => void) {
    this.wake = wake;
  }

  begin(): void {
    this.#round++;
    this.outdatedBy = this.#lists = undefined;
    // Drops clusters that have left. A reader that keeps failing never commits, and would keep them
    // in memory.
    for (const [source, entries] of this.#bySource) {
      if (!(source as { signal?: AbortSignal }).signal?.aborted) continue;
      this.#bySource.delete(source);
      for (const { dependency } of entries.values()) dependency.release();
    }
  }

  /**
   * Marks a dependency as used by this run, and creates it if it is new. `source` is a cluster or a
   * fleet.
   */
  use<D extends Dependency>(source: object, id: string, create: () => D): D {
    let entries = this.#bySource.get(source);
    let entry = entries?.get(id);
    if (!entry) {
      entry = { dependency: create(), round: this.#round };
      if (!entries) this.#bySource.set(source, (entries = new Map()));
      entries.set(id, entry);
    }
    entry.round = this.#round;
    return entry.dependency as D;
  }

  /** Like `use`, for a topic. `subscribe` gets the function that wakes the reader. */
  follow<D extends Dependency>(
    source: object,
    id: string,
    topic: Topic,
    subscribe: (wake: () => void) => D,
  ): D {
    return this.use(source, id, () => ({ ...subscribe(() => this.wake(topic)), topic }));
  }

  noteList(dependency: Dependency): void {
    (this.#lists ??= new Set()).add(dependency);
  }

  hasListed(dependency: Dependency): boolean {
    return this.#lists?.has(dependency) ?? false;
  }

  /** All of them, or those that the run since `begin` has used. */
  list(which: 'all' | 'used'): Dependency[] {
    const found: Dependency[] = [];
    for (const entries of this.#bySource.values()) {
      for (const { dependency, round } of entries.values())
        if (which === 'all' || round === this.#round) found.push(dependency);
    }
    return found;
  }

  /** Drops what the run since `begin` did not use. */
  commit(): void {
    this.#lists = undefined;
    for (const [source, entries] of this.#bySource) {
      for (const [id, { dependency, round }] of entries) {
        if (round === this.#round) continue;
        entries.delete(id);
        dependency.release();
      }
      if (entries.size === 0) this.#bySource.delete(source);
    }
  }

  clear(): void {
    this.begin();
    this.commit();
  }
}
