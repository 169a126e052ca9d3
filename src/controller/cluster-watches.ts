import type { Informer } from '../cache/informer.js';
import type { Change } from '../cache/subscriptions.js';
import { isTerminating } from '../objects/lifecycle.js';
import { formatKey, type ObjectKey } from '../objects/types.js';
import { errorFields } from '../support/log.js';
import type { WakeKey } from '../definition/types.js';
import { atStart, wakeReasonOf, type WakeReason } from '../tracking/wake-reason.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Priority } from './queue/queue.js';
import type { ControllerSpec } from './reconcile/controller-spec.js';
import { isOurs } from './reconcile/steps.js';
import type { KeyState } from './reconcile/key-state.js';
import { coversCluster, isStatic, type StaticKindEntry } from '../definition/kind-entry.js';

export interface Waker {
  /** `writer` made the change; if it is the key's own run, the key is left alone. */
  wake(key: WakeKey, priority: Priority, cause?: WakeReason, writer?: object): void;
}

/** One controller's standing watches in one cluster, which wake keys that no read has to. */
export class ClusterWatches {
  readonly cluster: Cluster;
  readonly #blueprint: ControllerSpec;
  readonly #waker: Waker;
  /** By namespace, or under the empty text for all. */
  readonly #primaries = new Map<string, Informer>();
  readonly #listeners: { informer: Informer; listener: (change: Change) => void }[] = [];
  readonly #undo: (() => void)[] = [];
  readonly #parked = new Map<Informer, Map<KeyState, Priority>>();

  constructor(blueprint: ControllerSpec, cluster: Cluster, waker: Waker) {
    this.cluster = cluster;
    this.#blueprint = blueprint;
    this.#waker = waker;
  }

  start(): void {
    const { primary, watches, uses } = this.#blueprint;
    const isHub = this.cluster.role === 'hub';
    const isHome = coversCluster(primary, isHub);
    for (const informer of isHome ? this.#open(primary) : []) {
      this.#primaries.set(informer.spec.namespace ?? '', informer);
      this.#undo.push(informer.onState(() => this.#unpark(informer)));
      this.#listen(informer, (change) => this.#primaryChanged(change));
    }
    for (const watch of watches.filter(({ usage }) => coversCluster(usage, isHub))) {
      for (const informer of this.#open(watch.usage))
        this.#listen(informer, (change) => this.#watchedChanged(watch, change));
    }
    // Elsewhere a used kind's watch starts with its first read, so that unused members cost nothing.
    for (const usage of uses.filter(isStatic).filter((it) => coversCluster(it, isHub))) {
      const shared = this.cluster.sharesWatchOf(usage.kind);
      if ((isHub && (isHome || usage.clusters === 'hub')) || (isHome && shared))
        this.#open(usage, false);
    }
  }

  /** The watch that has the key's object, if the key is within `for`. */
  primaryOf({ namespace }: ObjectKey): Informer | undefined {
    return this.#primaries.get('') ?? this.#primaries.get(namespace ?? '');
  }

  get primaries(): Iterable<Informer> {
    return this.#primaries.values();
  }

  get parked(): KeyState[] {
    return [...this.#parked.values()].flatMap((tasks) => [...tasks.keys()]);
  }

  /** Sets a task aside, holding no worker, until its object can be read. */
  park(task: KeyState, priority: Priority, informer: Informer): void {
    const tasks = this.#parked.get(informer) ?? new Map<KeyState, Priority>();
    this.#parked.set(informer, tasks.set(task, tasks.get(task) === 'high' ? 'high' : priority));
  }

  /** Tells of every object again, as at the start. */
  replay(): void {
    for (const { informer, listener } of this.#listeners) {
      for (const after of informer.store.objects.values())
        listener({ before: undefined, after, initial: true });
    }
  }

  stop(): void {
    for (const undo of this.#undo.splice(0)) undo();
    this.#parked.clear();
    this.#blueprint.catalog.unpin(this.cluster);
  }

  #open(usage: StaticKindEntry, needed = true): Informer[] {
    const { catalog } = this.#blueprint;
    return catalog
      .sourcesOf(usage)
      .map((source) => catalog.pin(this.cluster, source, needed).informer);
  }

  #listen(informer: Informer, listener: (change: Change) => void): void {
    this.#listeners.push({ informer, listener });
    this.#undo.push(informer.listen(listener));
  }

  #unpark(informer: Informer): void {
    const tasks = this.#parked.get(informer);
    if (!tasks || informer.state.name === 'syncing' || informer.state.name === 'failed') return;
    this.#parked.delete(informer);
    for (const [{ key }, priority] of tasks) this.#waker.wake(key, priority);
  }

  #primaryChanged(change: Change): void {
    const { before, after, initial, writer } = change;
    this.#noteOrphaning(change);
    const [was, is] = [before, after].map((it) => it !== undefined && isOurs(this.#blueprint, it));
    if (!was && !is) return;
    // Not even its own run's write hides a creation or a deletion from a key.
    const turns =
      was !== is || before?.metadata.deletionTimestamp !== after?.metadata.deletionTimestamp;
    if (!turns && !this.#blueprint.selection.counts(change)) return;
    const { namespace, name } = (after ?? before)!.metadata;
    const key = { cluster: this.cluster.name, namespace, name };
    const cause = initial ? atStart : wakeReasonOf(key.cluster, this.#blueprint.kind, change);
    this.#waker.wake(key, initial ? 'low' : 'high', cause, turns ? undefined : writer);
  }

  #noteOrphaning({ before, after }: Change): void {
    const { orphaning } = this.#blueprint;
    if (before && before.metadata.uid !== after?.metadata.uid)
      orphaning.delete(before.metadata.uid);
    if (after && isTerminating(after) && after.metadata.finalizers?.includes('orphan'))
      orphaning.add(after.metadata.uid);
  }

  #watchedChanged({ entry, usage }: ControllerSpec['watches'][number], change: Change): void {
    if (!usage.counts(change)) return;
    const { primary, log } = this.#blueprint;
    const { name: source, role } = this.cluster;
    const cluster = coversCluster(primary, role === 'hub') ? source : '';
    for (const object of [change.before, change.after]) {
      if (!object) continue;
      try {
        for (const key of entry.keys(object, { cluster: source })) {
          this.#waker.wake(
            { ...key, cluster: key.cluster ?? cluster },
            change.initial ? 'low' : 'high',
            wakeReasonOf(source, usage.kind, change),
            change.writer,
          );
        }
      } catch (error) {
        const about = `${object.kind} ${formatKey(object.metadata)}`;
        log.error(
          { cluster: source || undefined, ...errorFields(error) },
          `keys() of a watch failed for ${about}`,
        );
      }
    }
  }
}
