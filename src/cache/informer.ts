/*
 * The cache of one watch, and everyone who depends on it.
 *
 * A feed (usually a `Reflector`) fills it from the server, and replies to this process's writes reach it
 * through `beginWrite` and `endWrite`. `MutationCache` merges the two. Each resulting change goes to the
 * listeners, which wake keys for `for` and `watches`, and to the subscriptions of the reads that it concerns.
 *
 * Guarantees: objects are frozen. A change is matched against subscriptions both as the object was and as
 * it is. A reader that was refused an answer is notified when there is one.
 *
 * States (`FeedState`):
 *   syncing  The objects may have gaps. Readers wait.
 *   ready    Readers are answered from the store.
 *   failed   The list or watch fails. Readers get the error; the objects are kept for the next list.
 *   missing  The kind is not installed. The store is emptied, and readers get the error.
 *
 * What can go wrong: after a write whose result is unknown (a lost reply, a 5xx, a conflict), the key is
 * stale, and its next read goes to the server (`reads.ts`). If the write has no name, or too many keys
 * are stale, the informer lists again.
 */
import { isUnreachable } from '../client/errors.js';
import type { Write } from '../client/resource-client.js';
import type { WatchEvent } from '../client/types.js';
import { meetsFields } from '../objects/field-selectors.js';
import { isOrderedVersion } from '../objects/lifecycle.js';
import { meetsLabels } from '../objects/selectors.js';
import { formatKey, type KubernetesObject, type ObjectKey } from '../objects/types.js';
import { Notifier } from '../support/abort.js';
import type { ReportFailure } from './callback-log.js';
import {
  isSameVersion,
  versionOf,
  type Feed,
  type FeedState,
  type Listing,
  type Sink,
  type WatchSpec,
} from './feed.js';
import { HeldEvents } from './held-events.js';
import { MutationCache } from './mutation-cache.js';
import { isOwnChange } from './own-change.js';
import type { Store } from './store.js';
import { Subscriptions, type Change, type Subscription } from './subscriptions.js';
import { differsOnlyInVersion, transformed, type Transform } from './transform.js';
import { metadataOf, nextVersionOf } from './trim.js';
import { isUnavailable, UnavailableError } from './unavailable.js';
import { isEventOf, type WriteOutcome } from './write-outcome.js';

export interface InformerSpec extends WatchSpec {
  readonly transform?: Transform;
}

export interface InformerOptions {
  /** Names an object's key, where its namespace and name are not enough. */
  keyOf?(this: void, object: KubernetesObject): string;
  feed(sink: Sink): Feed;
  /** Whether this process has ever sent a write of the kind to the cluster. */
  wasWritten?(): boolean;
  stateChanged(state: FeedState): void;
  readonly callbackFailed: ReportFailure;
}

/** With more stale keys than this, one list is cheaper than a request for each. */
const maxStaleKeys = 1000;

/**
 * Bodies from before a relist. After a restore or a new schema, equal metadata does not prove an equal
 * body. They stay in `bodies` until they are read again, since they are still what their readers saw.
 */
const doubtedBodies = new WeakSet<KubernetesObject>();

/** One watch's objects, with everyone who depends on them. */
export class Informer {
  readonly spec: InformerSpec;
  /** For a metadata watch: the whole objects, each kept while some subscription selects it and it has not changed. */
  readonly bodies: Map<string, KubernetesObject> | undefined;
  /** Keys whose cached state may be outdated by a write. */
  readonly staleKeys = new Map<string, { readonly key: ObjectKey; readonly since: number }>();
  readonly keyOf: (object: KubernetesObject) => string;
  /** Reports a user's callback that threw for one of these objects. */
  readonly callbackFailed: ReportFailure;
  /** When the server last sent anything, by `performance.now()`. */
  heardAt = performance.now();
  /** When it entered its present state, by `performance.now()`. */
  stateSince = performance.now();
  /** When it last stopped being ready, by `performance.now()`. */
  unreadySince = performance.now();
  /** Whether it has ever been ready. */
  hasSynced = false;
  readonly #options: InformerOptions;
  readonly #mutations: MutationCache;
  readonly #held: HeldEvents;
  readonly #feed: Feed;
  readonly #subscriptions = new Subscriptions();
  /** Readers whose read threw. They are woken when the cache is ready. */
  readonly #refused = new Set<Subscription>();
  /**
   * Readers that are waiting in `whenReady`. They learn of the next state there, and need no
   * wake-up.
   */
  readonly #waiting = new Set<Subscription>();
  readonly #listeners = new Set<(change: Change) => void>();
  readonly #stateListeners = new Set<() => void>();
  readonly #stateChanges = new Notifier();
  #state: FeedState = { name: 'syncing' };
  #hasListed = false;

  constructor(spec: InformerSpec, options: InformerOptions) {
    const { transform, metadataOnly } = spec;
    this.spec = spec;
    this.bodies = metadataOnly ? new Map() : undefined;
    this.keyOf = options.keyOf ?? (({ metadata }) => formatKey(metadata));
    this.callbackFailed = options.callbackFailed;
    this.#options = options;
    const reduce =
      transform &&
      ((object: KubernetesObject) => transformed(object, transform, options.callbackFailed));
    this.#mutations = new MutationCache({
      keyOf: this.keyOf,
      reduce: reduce ?? ((object, before) => (before ? nextVersionOf(before, object) : object)),
      changed: (key, change) => this.#publish(key, change),
      invalidate: ({ metadata }) => this.invalidate(metadata),
    });
    this.#held = new HeldEvents((event) => this.#mutations.apply(event));
    this.#feed = options.feed({
      reduce,
      unchanged: (object) => {
        const stored = this.store.objects.get(this.keyOf(object));
        return stored && isSameVersion(stored, object) ? stored : undefined;
      },
      objects: () => this.store.objects.values(),
      acceptsLag: () => !this.#hasListed && options.wasWritten?.() === false,
      setState: (state) => this.#setState(state),
      replace: (listing) => this.#replace(listing),
      apply: (event) => this.#apply(event),
    });
  }

  get state(): FeedState {
    return this.#state;
  }

  get store(): Store {
    return this.#mutations.store;
  }

  subscribe(subscription: Subscription): void {
    this.#subscriptions.add(subscription);
    if (typeof subscription.target !== 'string') this.store.retain(subscription.target);
  }

  unsubscribe(subscription: Subscription): void {
    this.#subscriptions.delete(subscription);
    if (typeof subscription.target !== 'string') this.store.release(subscription.target);
    this.#refused.delete(subscription);
    if (!this.bodies?.size) return;
    const { target } = subscription;
    for (const key of typeof target === 'string' ? [target] : this.bodies.keys())
      if (!this.#isRead(key)) this.bodies.delete(key);
  }

  /** The whole object, if the cache can answer with it. */
  wholeAt(key: string): KubernetesObject | undefined {
    if (!this.bodies) return this.store.objects.get(key);
    const body = this.bodies.get(key);
    return body && !doubtedBodies.has(body) ? body : undefined;
  }

  #isRead(key: string): boolean {
    const object = this.store.objects.get(key);
    return object !== undefined && this.#subscriptions.anySelects(key, object);
  }

  /**
   * Calls the listener for every cached object, and then for every change. Returns a function that
   * removes it.
   */
  listen(listener: (change: Change) => void): () => void {
    this.#listeners.add(listener);
    this.replay(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Calls the listener for every cached object, as if the watch had just begun. */
  replay(listener: (change: Change) => void): void {
    for (const after of this.store.objects.values())
      listener({ before: undefined, after, initial: true });
  }

  /** Calls the listener at every change of state. Returns a function that removes it. */
  onState(listener: () => void): () => void {
    this.#stateListeners.add(listener);
    return () => this.#stateListeners.delete(listener);
  }

  /** Waits while the cache syncs, and throws while it cannot. A reader who gets no answer is woken when it can. */
  async whenReady(signal: AbortSignal | undefined, reader?: Subscription): Promise<void> {
    if (reader) this.#waiting.add(reader);
    try {
      while (this.#state.name === 'syncing') await this.#stateChanges.next(signal);
      if (this.#state.name === 'ready') return;
      throw new UnavailableError(this.#state.error.message, { cause: this.#state.error });
    } catch (error) {
      if (reader) this.#refused.add(reader);
      throw error;
    } finally {
      if (reader) this.#waiting.delete(reader);
    }
  }

  /** Called before a write is sent. `endWrite` must follow. */
  beginWrite(write: Write): void {
    this.#held.begin(write);
  }

  /** Makes the write visible to the next read. `began` is false if the write is older than this informer. */
  endWrite(write: Write, outcome: WriteOutcome, writer: object | undefined, began: boolean): void {
    const writerIfOwn = (): object | undefined =>
      this.#isOwn(write, outcome) ? writer : undefined;
    let watched = false;
    for (const event of began ? this.#held.end(write) : []) {
      const matches = isEventOf(outcome, event);
      watched ||= matches;
      this.#mutations.apply(event, matches ? writerIfOwn() : undefined);
    }
    if (watched && !this.bodies) return;
    const { namespace, name = '' } = write.key;
    switch (outcome.type) {
      case 'stored':
        if (this.#state.name === 'missing') this.retryNow();
        return outcome.object.apiVersion === this.spec.kind.apiVersion
          ? this.observe(outcome.object, writerIfOwn())
          : this.invalidate(outcome.object.metadata);
      case 'gone':
        return watched ? undefined : this.observeDeletion({ namespace, name }, outcome.uid, writer);
      case 'absent':
        return this.store.objects.has(formatKey({ namespace, name }))
          ? this.invalidate(write.key)
          : undefined;
      case 'unknown':
        return this.invalidate(write.key);
      case 'refused':
        return;
    }
  }

  /** Stores a whole object from a reply, unless something later is known. */
  observe(object: KubernetesObject, writer?: object): void {
    const { resourceVersion: version } = object.metadata;
    const key = this.keyOf(object);
    const isStored = (): boolean =>
      this.store.objects.has(key) &&
      this.store.objects.get(key)!.metadata.resourceVersion === version;
    if (isOrderedVersion(version)) {
      const kept = this.bodies ? metadataOf(object) : object;
      this.#mutations.observe(
        key,
        { version, object: this.selects(object) ? kept : undefined },
        writer,
      );
    } else if (this.selects(object) && !isStored()) {
      // Without an order, only a list can tell whether the watch has passed this version.
      this.#feed.relist();
    }
    if (this.bodies && isStored() && this.#isRead(key)) this.bodies.set(key, object);
  }

  /** Removes the object with this UID, which a reply has shown to be deleted. */
  observeDeletion(key: ObjectKey, goneUid: string | undefined, writer?: object): void {
    const id = formatKey(key);
    if (goneUid) this.#mutations.observe(id, { goneUid }, writer);
    if (!goneUid || this.store.objects.has(id)) this.invalidate(key);
  }

  /** Sends the next read of a key to the server. With no name, all reads wait for a new list. */
  invalidate({ namespace, name }: Partial<ObjectKey>): void {
    if (!name || this.staleKeys.size >= maxStaleKeys) {
      this.staleKeys.clear();
      return this.#feed.relist();
    }
    const key = { namespace, name };
    this.staleKeys.set(formatKey(key), { key, since: performance.now() });
  }

  /** Whether the watch's selectors cover the object. */
  selects(object: KubernetesObject): boolean {
    const { labels, fields } = this.spec;
    return meetsLabels(labels, object.metadata.labels) && meetsFields(fields, object);
  }

  /**
   * Called when the cluster answers again. If its outage had failed this cache, readers now wait
   * for a new list.
   */
  recover(): void {
    const state = this.#state;
    const wasOutage =
      state.name === 'failed' && (isUnreachable(state.error) || isUnavailable(state.error));
    if (wasOutage) this.#feed.relist();
    else this.retryNow();
  }

  retryNow(): void {
    this.#feed.retryNow();
  }

  stop(reason: Error): void {
    this.#feed.stop();
    this.#held.discard();
    this.#state = { name: 'failed', error: reason };
    this.#stateChanges.notify();
  }

  /** Whether the reply holds nothing but what the write sent, so that the writer need not be woken. */
  #isOwn(write: Write, outcome: WriteOutcome): boolean {
    if (outcome.type !== 'stored') return outcome.type === 'gone';
    if (outcome.created) return true;
    const before = (this.bodies ?? this.store.objects).get(this.keyOf(outcome.object));
    return (
      before !== undefined && !this.spec.transform && isOwnChange(write, before, outcome.object)
    );
  }

  #setState(state: FeedState): void {
    const isNew = state.name !== this.#state.name;
    const lostKind = isNew && state.name === 'missing';
    if (isNew) this.stateSince = performance.now();
    if (this.#state.name === 'ready') this.unreadySince = performance.now();
    this.#state = state;
    this.#stateChanges.notify();
    if (lostKind) {
      this.#held.discard();
      this.#mutations.clear();
      for (const reader of this.#subscriptions.all())
        if (!this.#waiting.has(reader)) reader.notify();
    } else if (state.name === 'ready') {
      this.hasSynced = true;
      for (const subscription of this.#refused) subscription.notify();
      this.#refused.clear();
    } else if (isNew) {
      for (const reader of this.#subscriptions.all()) if (reader.wakesOnOutage) reader.notify();
    }
    this.#options.stateChanged(state);
    for (const listener of this.#stateListeners) listener();
  }

  #replace(listing: Listing): void {
    this.heardAt = performance.now();
    this.#hasListed = true;
    this.#held.discard();
    for (const [id, { since }] of this.staleKeys)
      if (since < listing.askedAt) this.staleKeys.delete(id);
    for (const body of this.bodies?.values() ?? []) doubtedBodies.add(body);
    this.#mutations.replace(listing);
    if (listing.isSchemaNew) this.#wakeAll();
  }

  /** A run may have failed, or written less than it meant to, only because of the old schema. */
  #wakeAll(): void {
    for (const reader of this.#subscriptions.all()) this.#refused.add(reader);
    for (const listener of this.#listeners) this.replay(listener);
  }

  #apply(event: WatchEvent<KubernetesObject>): void {
    this.heardAt = performance.now();
    this.#mutations.advance(versionOf(event));
    if (event.type === 'BOOKMARK' || this.#held.offer(event, this.#isNew)) return;
    this.#mutations.apply(event);
  }

  readonly #isNew = (object: KubernetesObject): boolean =>
    !this.store.objects.has(this.keyOf(object));

  #publish(key: string, change: Change): void {
    const { before, after } = change;
    this.bodies?.delete(key);
    if (this.spec.transform && before && after && differsOnlyInVersion(before, after)) return;
    for (const listener of this.#listeners) listener(change);
    // Before the first sync no reader has had an answer: each is still waiting, or is woken by the
    // sync.
    if (!this.hasSynced) return;
    for (const subscription of this.#subscriptions.concerning(key, change))
      subscription.notify(change);
  }
}
