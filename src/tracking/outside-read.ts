import type { InformerHandle } from '../cache/cache.js';
import { isSameVersion } from '../cache/feed.js';
import type { Informer } from '../cache/informer.js';
import type { Change, Subscription } from '../cache/subscriptions.js';
import type { Cluster } from '../cluster/cluster.js';
import { isIdentityField, meetsFields } from '../objects/field-selectors.js';
import { formatKey, type KubernetesObject, type ObjectKey } from '../objects/types.js';
import type { Dependencies, Dependency } from './dependencies.js';
import { wakeReasonOf } from './wake-reason.js';

/** With this many watches of a kind in a cluster, further names share one watch of all its metadata. */
const maxWatchesByName = 32;

/** Whether an object with this key could exist, or come to exist, unseen by the informer. */
export function mayBeOutside({ spec, store }: Informer, key: ObjectKey): boolean {
  const { labels, fields } = spec;
  const isCovered =
    labels.length === 0 && fields.every(isIdentityField) && meetsFields(fields, { metadata: key });
  return !isCovered && !store.objects.has(formatKey(key));
}

/**
 * Wakes a reader for an object that it got from the server, or found absent there, because the selectors
 * of its entry in `uses` leave that object out. It watches the object's metadata alone.
 */
export class OutsideRead implements Subscription, Dependency {
  readonly target: string;
  readonly #cluster: Cluster;
  /** The informer of the entry. */
  readonly #inner: Informer;
  readonly #key: ObjectKey;
  readonly #reader: Dependencies;
  #seen: KubernetesObject | undefined;
  #handle: InformerHandle | undefined;
  #isReleased = false;

  constructor(
    cluster: Cluster,
    inner: Informer,
    { namespace, name }: ObjectKey,
    reader: Dependencies,
  ) {
    this.#key = { namespace, name };
    this.target = formatKey(this.#key);
    this.#cluster = cluster;
    this.#inner = inner;
    this.#reader = reader;
  }

  /** Takes what a read returned. The whole object lets the cache recognise the reader's own writes. */
  saw(object: KubernetesObject | undefined): void {
    if (!this.#handle) this.#seen = object;
    else if (object && !this.#inner.spec.transform) this.#handle.informer.observe(object);
  }

  /** Called when the run ends. A run that went on to create the object within the selectors needs no watch. */
  readonly open = (): void => {
    const { cache, signal } = this.#cluster;
    if (this.#handle || this.#isReleased || signal.aborted) return;
    if (!mayBeOutside(this.#inner, this.#key)) return;
    const { kind, namespace } = this.#inner.spec;
    const byName = {
      namespace: this.#key.namespace,
      fields: [{ path: 'metadata.name', equal: true, value: this.#key.name }],
    };
    const scope = cache.countOf(kind) < maxWatchesByName ? byName : { namespace, fields: [] };
    const { informer } = (this.#handle = cache.acquire({
      kind,
      labels: [],
      metadataOnly: true,
      ...scope,
    }));
    informer.subscribe(this);
    // If the watch fails, `notify` is called when it works.
    informer.whenReady(undefined, this).then(
      () => this.#wakeIfChanged(informer),
      () => {},
    );
  };

  notify(change?: Change): void {
    const cluster = this.#cluster.name;
    const { kind } = this.#inner.spec;
    if (!change) this.#reader.wake({ type: 'cache', cluster, kind });
    else if (change.writer !== this.#reader) this.#reader.wake(wakeReasonOf(cluster, kind, change));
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
