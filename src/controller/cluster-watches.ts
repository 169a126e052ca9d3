import type { Informer } from '../cache/informer.js';
import type { Change } from '../cache/subscriptions.js';
import type { Cluster } from '../cluster/cluster.js';
import { HUB, type WakeKey } from '../definition/entries.js';
import { coversCluster, isStatic, type StaticKindEntry } from '../definition/kind-entry.js';
import { isPaused } from '../objects/lifecycle.js';
import type { ObjectKey } from '../objects/types.js';
import { atStart, wakeReasonOf, type WakeReason } from '../tracking/wake-reason.js';
import type { Priority } from './queue/queue.js';
import type { ControllerEnv } from './reconcile/controller-env.js';
import {
  hasLostMarks,
  isSelected,
  type ControllerSpec,
  type ParsedWatch,
} from './reconcile/controller-spec.js';
import type { DeletionPolicies } from './reconcile/deletion-policies.js';
import type { KeyState } from './reconcile/key-state.js';

export interface WakeOptions {
  readonly priority: Priority;
  readonly reason?: WakeReason;
  /** Who made the change. If it is the key's own run, the key is not woken. */
  readonly writer?: object;
  /** Leaves a key alone if the controller has it already. */
  readonly onlyNewKeys?: boolean;
}

export interface Waker {
  wake(key: WakeKey, options: WakeOptions): void;
}

type ReplayOptions = Pick<WakeOptions, 'onlyNewKeys'>;
type Listener = (change: Change, options?: ReplayOptions) => void;

/** One controller's watches of `for` and `watches` in one cluster. They turn changes into keys to wake. */
export class ClusterWatches {
  readonly cluster: Cluster;
  readonly #spec: ControllerSpec;
  readonly #deletions: DeletionPolicies;
  readonly #waker: Waker;
  /** The informers of the reconciled kind, by namespace. One across all namespaces is under `''`. */
  readonly #primaries = new Map<string, Informer>();
  readonly #listeners: { informer: Informer; listener: Listener }[] = [];
  readonly #undo: (() => void)[] = [];
  readonly #parked = new Map<Informer, Map<KeyState, Priority>>();

  constructor({ spec, deletions }: ControllerEnv, cluster: Cluster, waker: Waker) {
    this.cluster = cluster;
    this.#spec = spec;
    this.#deletions = deletions;
    this.#waker = waker;
  }

  start(): void {
    const { primary, watches, uses } = this.#spec;
    const isHub = this.cluster.role === 'hub';
    const isHome = coversCluster(primary, isHub);
    for (const informer of isHome ? this.#open(primary) : []) {
      this.#primaries.set(informer.spec.namespace ?? '', informer);
      this.#undo.push(informer.onState(() => this.#unpark(informer)));
      this.#listen(informer, (change, options) => this.#primaryChanged(informer, change, options));
    }
    for (const watch of watches.filter(({ entry }) => coversCluster(entry, isHub))) {
      for (const informer of this.#open(watch.entry))
        this.#listen(informer, (change, options) =>
          this.#watchedChanged(informer, watch, change, options),
        );
    }
    // Kinds in `uses` are watched from the start in the hub, and where a shared watch makes it free.
    // In other members a watch starts with its first read, so that an unused member costs nothing.
    for (const entry of uses.filter(isStatic).filter((it) => coversCluster(it, isHub))) {
      const shared = this.cluster.sharedFeed?.serves(entry.kind);
      if ((isHub && (isHome || entry.clusters === 'hub')) || (isHome && shared))
        this.#open(entry, false);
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
    return [...this.#parked.values()].flatMap((keyStates) => [...keyStates.keys()]);
  }

  /** Sets a key aside, holding no worker, until its object can be read. */
  park(keyState: KeyState, priority: Priority, informer: Informer): void {
    const keyStates = this.#parked.get(informer) ?? new Map<KeyState, Priority>();
    this.#parked.set(
      informer,
      keyStates.set(keyState, keyStates.get(keyState) === 'high' ? 'high' : priority),
    );
  }

  /** Wakes the keys of all cached objects, as at the start. */
  replay(options: ReplayOptions): void {
    for (const { informer, listener } of this.#listeners)
      informer.replay((change) => listener(change, options));
  }

  stop(): void {
    for (const undo of this.#undo.splice(0)) undo();
    this.#parked.clear();
    this.#spec.declaredKinds.unpin(this.cluster);
  }

  #open(entry: StaticKindEntry, needed = true): Informer[] {
    const { declaredKinds } = this.#spec;
    return declaredKinds
      .sourcesOf(entry)
      .map((source) => declaredKinds.pin(this.cluster, source, needed).informer);
  }

  #listen(informer: Informer, listener: Listener): void {
    this.#listeners.push({ informer, listener });
    this.#undo.push(informer.listen(listener));
  }

  #unpark(informer: Informer): void {
    const keyStates = this.#parked.get(informer);
    if (!keyStates || informer.state.name === 'syncing' || informer.state.name === 'failed') return;
    this.#parked.delete(informer);
    for (const [{ key }, priority] of keyStates) this.#waker.wake(key, { priority });
  }

  #primaryChanged({ callbackFailed }: Informer, change: Change, options?: ReplayOptions): void {
    const { before, after, initial, writer } = change;
    const { selection, kind, controller } = this.#spec;
    this.#deletions.observe(change);
    const [was, is] = [before, after].map(
      (it) => it !== undefined && isSelected(this.#spec, it, callbackFailed),
    );
    if (!was && !is) return;
    // Neither `wakeOn` nor being the key's own write hides that an object came, went, began deletion,
    // or was paused or resumed.
    const isLifecycleChange =
      was !== is ||
      before?.metadata.deletionTimestamp !== after?.metadata.deletionTimestamp ||
      (controller.pausable && isPaused(before) !== isPaused(after));
    if (
      !isLifecycleChange &&
      !selection.shouldWake(change, callbackFailed) &&
      !hasLostMarks(this.#spec, change)
    )
      return;
    const { namespace, name } = (after ?? before)!.metadata;
    const cluster = this.cluster.name;
    this.#waker.wake(
      { cluster, namespace, name },
      {
        priority: initial ? 'low' : 'high',
        reason: initial ? atStart : wakeReasonOf(cluster, kind, change),
        writer: isLifecycleChange ? undefined : writer,
        onlyNewKeys: options?.onlyNewKeys,
      },
    );
  }

  #watchedChanged(
    { callbackFailed }: Informer,
    { given, entry }: ParsedWatch,
    change: Change,
    options?: ReplayOptions,
  ): void {
    if (!entry.shouldWake(change, callbackFailed)) return;
    const { primary, controller } = this.#spec;
    const { name: source, role } = this.cluster;
    const cluster = coversCluster(primary, role === 'hub') ? source : HUB;
    const wake: WakeOptions = {
      priority: change.initial ? 'low' : 'high',
      reason: wakeReasonOf(source, entry.kind, change),
      writer: change.writer,
      onlyNewKeys: options?.onlyNewKeys,
    };
    for (const object of [change.before, change.after]) {
      if (!object) continue;
      try {
        for (const key of given.keys(object, { cluster: source }))
          this.#waker.wake({ ...key, cluster: key.cluster ?? cluster }, wake);
      } catch (cause) {
        const name = `keys() of a watch of controller "${controller.name}"`;
        callbackFailed({ name, callback: given, objects: [object], cause });
      }
    }
  }
}
