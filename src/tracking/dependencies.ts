import type { Author, WakeReason, Topic } from './wake-reason.js';

export interface Dependency {
  /** What it depends on. Absent if it depends on objects. */
  readonly topic?: Topic;
  release(): void;
}

/** Up to this many dependencies are searched one by one. An index takes more memory than they do. */
const maxUnindexed = 24;

interface Entry {
  /** A cluster or a fleet. */
  readonly source: object;
  readonly id: string;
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
  #entries: Entry[] = [];
  /** By source, then by id. Present only while there are many entries. */
  #index: Map<object, Map<string, Entry>> | undefined;
  #round = 0;

  constructor(wake: (reason: WakeReason) => void) {
    this.wake = wake;
  }

  begin(): void {
    this.#round++;
    this.outdatedBy = this.#lists = undefined;
    // Drops clusters that have left. A reader that keeps failing never commits, and would keep them
    // in memory.
    this.#keep(({ source }) => !(source as { signal?: AbortSignal }).signal?.aborted);
  }

  /**
   * Marks a dependency as used by this run, and creates it if it is new. `source` is a cluster or a
   * fleet.
   */
  use<D extends Dependency>(source: object, id: string, create: () => D): D {
    let entry = this.#index
      ? this.#index.get(source)?.get(id)
      : this.#entries.find((it) => it.source === source && it.id === id);
    if (!entry) this.#add((entry = { source, id, dependency: create(), round: this.#round }));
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
    return this.use(source, id, () =>
      Object.assign(subscribe(this.wake.bind(undefined, topic)), { topic }),
    );
  }

  noteList(dependency: Dependency): void {
    (this.#lists ??= new Set()).add(dependency);
  }

  hasListed(dependency: Dependency): boolean {
    return this.#lists?.has(dependency) ?? false;
  }

  /** All of them, or those that the run since `begin` has used. */
  list(which: 'all' | 'used'): Dependency[] {
    return this.#entries
      .filter(({ round }) => which === 'all' || round === this.#round)
      .map(({ dependency }) => dependency);
  }

  /** Drops what the run since `begin` did not use. */
  commit(): void {
    this.#lists = undefined;
    this.#keep(({ round }) => round === this.#round);
  }

  clear(): void {
    this.begin();
    this.commit();
  }

  #add(entry: Entry): void {
    if (this.#index) {
      this.#entries.push(entry);
      addTo(this.#index, entry);
    } else {
      // `push` would make room for 16 more.
      this.#set(this.#entries.concat(entry));
    }
  }

  /** Releases the others. */
  #keep(isKept: (entry: Entry) => boolean): void {
    const entries = this.#entries;
    if (entries.every(isKept)) return;
    const dropped = entries.filter((it) => !isKept(it));
    this.#set(entries.filter(isKept));
    for (const { dependency } of dropped) dependency.release();
  }

  #set(entries: Entry[]): void {
    this.#entries = entries;
    this.#index = entries.length > maxUnindexed ? new Map() : undefined;
    if (this.#index) for (const entry of entries) addTo(this.#index, entry);
  }
}

function addTo(index: Map<object, Map<string, Entry>>, entry: Entry): void {
  const { source, id } = entry;
  index.set(source, (index.get(source) ?? new Map<string, Entry>()).set(id, entry));
}
