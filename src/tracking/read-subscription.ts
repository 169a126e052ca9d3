import type { InformerHandle } from '../cache/cache.js';
import type { Informer } from '../cache/informer.js';
import type { Query } from '../cache/query.js';
import type { Change, Subscription } from '../cache/subscriptions.js';
import { transformFailureOf } from '../cache/transform.js';
import type { KindEntry } from '../definition/kind-entry.js';
import { isSecret } from '../objects/resource.js';
import type { KubernetesObject } from '../objects/types.js';
import type { Dependencies, Dependency } from './dependencies.js';
import { wakeReasonOf } from './wake-reason.js';

/** One read that wakes its reader. There is one for each thing that each key read, so it is kept small. */
export class ReadSubscription implements Subscription, Dependency {
  readonly cluster: string;
  readonly informer: Informer;
  readonly entry: KindEntry;
  readonly target: string | Query;
  readonly #handle: InformerHandle;
  readonly #reader: Dependencies;
  /**
   * If true, changes of objects do not wake the reader. Only a change in the state of the cache
   * does.
   */
  readonly quiet: boolean;
  /** Set once a run has waited for the object, whose status must then wake it. */
  ignoresWakeOn = false;

  constructor(
    cluster: string,
    handle: InformerHandle,
    entry: KindEntry,
    target: string | Query,
    reader: Dependencies,
    quiet: boolean,
  ) {
    this.cluster = cluster;
    this.informer = handle.informer;
    this.target = target;
    this.#handle = handle;
    this.entry = entry;
    this.#reader = reader;
    this.quiet = quiet;
    this.informer.subscribe(this);
  }

  get wakesOnOutage(): boolean {
    return this.entry.syncTimeout !== undefined;
  }

  /** The cached objects that it selects now. For a metadata watch, some may lack their bodies. */
  get objects(): KubernetesObject[] {
    const { informer, target } = this;
    const ids =
      typeof target === 'string' ? [target] : informer.store.select(target).map(informer.keyOf);
    return ids.flatMap((id) => informer.bodies?.get(id) ?? informer.store.objects.get(id) ?? []);
  }

  /** Those of `objects` that the cache has whole. */
  get wholeObjects(): KubernetesObject[] {
    const { bodies, keyOf, spec } = this.informer;
    return spec.transform ? [] : this.objects.filter((it) => !bodies || bodies.has(keyOf(it)));
  }

  notify(change?: Change): void {
    const { cluster } = this;
    const { kind, transform } = this.informer.spec;
    if (!change) return this.#reader.wake({ type: 'cache', cluster, kind });
    if (this.quiet) return;
    if (change.writer === this.#reader) {
      if (this.#reader.hasListed(this) && this.#changesMembers(change))
        this.#reader.outdatedBy ??= wakeReasonOf(cluster, kind, change, Boolean(transform));
      return;
    }
    if (
      this.ignoresWakeOn ||
      this.entry.shouldWake(change, this.informer.callbackFailed) ||
      this.#changesSelection(change)
    )
      this.#reader.wake(wakeReasonOf(cluster, kind, change, Boolean(transform)));
  }

  release(): void {
    this.informer.unsubscribe(this);
    this.#handle.release();
  }

  /** Whether an object came, went, or began its deletion. */
  #changesMembers(change: Change): boolean {
    const { before, after } = change;
    if (!before || !after) return true;
    return (
      before.metadata.deletionTimestamp !== after.metadata.deletionTimestamp ||
      this.#changesSelection(change)
    );
  }

  /** Whether an edit moved the object into or out of a list, or broke or mended a callback. `wakeOn` cannot hide that. */
  #changesSelection({ before, after }: Change): boolean {
    const { target } = this;
    if (!before || !after) return false;
    if (typeof target === 'string')
      return !transformFailureOf(before) !== !transformFailureOf(after);
    return (
      target.matches(before) !== target.matches(after) ||
      !target.failureOf(before) !== !target.failureOf(after)
    );
  }
}

/** The cached Secrets that a key has read. */
export function secretsReadBy(dependencies: Dependencies): KubernetesObject[] {
  return dependencies
    .list('all')
    .flatMap((it) =>
      it instanceof ReadSubscription && isSecret(it.informer.spec.kind) ? it.objects : [],
    );
}
