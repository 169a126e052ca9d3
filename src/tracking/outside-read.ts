import type { InformerHandle } from '../cache/cache.js';
import { isSameVersion } from '../cache/feed.js';
import type { Informer } from '../cache/informer.js';
import type { Change, Subscription } from '../cache/subscriptions.js';
import type { Cluster } from '../cluster/cluster.js';
import type { KindEntry } from '../definition/kind-entry.js';
import { isIdentityField, meetsFields } from '../objects/field-selectors.js';
import { formatKey, type KubernetesObject, type ObjectKey } from '../objects/types.js';
import type { Dependencies, Dependency } from './dependencies.js';
import { wakeReasonOf } from './wake-reason.js';

/** With this many watches of a kind in a cluster, further names share one watch of all its metadata. */
const maxWatchesByName = 32;

/** Whether the informer's selectors leave out some object that could have this key. */
export function mayLeaveOut({ spec: { labels, fields } }: Informer, key: ObjectKey): boolean {
  if (labels.length + fields.length === 0) return false;
  return (
    labels.length > 0 || !fields.every(isIdentityField) || !meetsFields(fields, { metadata: key })
  );
}

/**
 * Wakes a reader for an object that it got from the server, or found absent there, because the selectors
 * of its entry in `uses` leave that object out. It watches that one object, as the entry would.
 */
export class OutsideRead implements Subscription, Dependency {
  readonly target: string;
  readonly #cluster: Cluster;
  /** The informer of the entry. */
  readonly #inner: Informer;
  readonly #entry: KindEntry;
  readonly #key: ObjectKey;
  readonly #reader: Dependencies;
  #seen: KubernetesObject | undefined;
  #handle: InformerHandle | undefined;
  #isReleased = false;

  constructor(
    cluster: Cluster,
    inner: Informer,
    entry: KindEntry,
    { namespace, name }: ObjectKey,
    reader: Dependencies,
  ) {
    this.#key = { namespace, name };
    this.target = formatKey(this.#key);
    this.#cluster = cluster;
    this.#inner = inner;
    this.#entry = entry;
    this.#reader = reader;
  }

  /** Takes what a read returned. The whole object lets the cache recognise the reader's own writes. */
  saw(object: KubernetesObject | undefined): void {
    if (!this.#handle) this.#seen = object;
    else if (object && !this.#inner.spec.transform) this.#handle.informer.observe(object);
  }

  open(): void {
    const { cache, signal } = this.#cluster;
    if (this.#handle || signal.aborted) return;
    const { spec } = this.#inner;
    const { namespace, name: value } = this.#key;
    const { informer } = (this.#handle = cache.acquire(
      cache.countOf(spec.kind) < maxWatchesByName
        ? {
            ...spec,
            namespace,
            labels: [],
            fields: [{ path: 'metadata.name', equal: true, value }],
          }
        : {
            kind: spec.kind,
            namespace: spec.namespace,
            labels: [],
            fields: [],
            metadataOnly: true,
          },
    ));
    informer.subscribe(this);
    // If the watch fails, `notify` is called when it works.
    informer.whenReady(undefined, this).then(
      () => this.#wakeIfChanged(informer),
      () => {},
    );
  }

  notify(change?: Change): void {
    const cluster = this.#cluster.name;
    const { kind } = this.#inner.spec;
    if (!change) return this.#reader.wake({ type: 'cache', cluster, kind });
    if (change.writer === this.#reader) return;
    // `wakeOn` may need more of the object than the shared watch has.
    const { spec, callbackFailed } = this.#handle!.informer;
    const canFilter = spec.metadataOnly === this.#inner.spec.metadataOnly;
    if (!canFilter || this.#entry.shouldWake(change, callbackFailed))
      this.#reader.wake(wakeReasonOf(cluster, kind, change));
  }

  release(): void {
    this.#isReleased = true;
    this.#handle?.informer.unsubscribe(this);
    this.#handle?.release();
  }

  /** Closes the gap between the read and the start of the watch. */
  #wakeIfChanged({ store }: Informer): void {
    const [seen, now] = [this.#seen, store.objects.get(this.target)];
    this.#seen = undefined;
    const isSame = seen && now ? isSameVersion(seen, now) : seen === now;
    if (!isSame && !this.#isReleased) this.notify();
  }
}
