/*
 * Reading one's own writes.
 *
 * The reply to a write can arrive long before the watch shows that write. This file stores the reply at
 * once, and then ignores the older events that the watch has yet to deliver.
 *
 * Guarantees: a read after a write sees that write or something later. No key ever goes back to an
 * earlier state. A change that arrives as both a reply and an event is reported once. A new UID under an
 * old name is reported as a removal and then an addition.
 *
 * Each key is in one of two states:
 *   in step  The store has what the watch last sent.
 *   ahead    A reply has shown something newer (`PendingWrite`): a later version, or that a UID is gone.
 *            The key is in step again when the watch reaches that, or after a list that began later.
 *
 * What can go wrong:
 *   - The reply to a deletion may have no version. So the UID is remembered, and until its DELETED event
 *     any other object that the watch shows under that name is marked stale: it may be an even older one.
 *   - A server whose versions are not numbers gives no order. `Informer.observe` then lists again.
 *   - The event can arrive before the reply. `HeldEvents` delays it, so that it is known as our own.
 */
import { jsonEqual } from '../objects/json.js';
import { compareVersions } from '../objects/lifecycle.js';
import type { KubernetesObject } from '../objects/types.js';
import { isSameVersion, type Listing, type ObjectEvent } from './feed.js';
import { Store } from './store.js';
import type { Change } from './subscriptions.js';

/** What a reply showed of one key, perhaps before the watch did. */
export type ObservedReply =
  /** `object` is absent if at this version the object is outside the watch's selectors. */
  | { readonly version: string; readonly object?: KubernetesObject }
  /** A deletion's reply may carry no version, so the UID stands in for one. */
  | { readonly goneUid: string };

interface PendingWrite {
  /** Events up to this version are older than what is stored. */
  readonly version?: string;
  /** Events of these UIDs are outdated too: the objects are known to be deleted. */
  readonly goneUids: readonly string[];
  readonly since: number;
}

interface Arrival extends Pick<Change, 'initial' | 'writer'>, Pick<Listing, 'isReduced'> {
  /** A listed object may differ from the stored one at the same version: after a restore, or a new schema. */
  readonly isListed?: boolean;
}

/**
 * A pending write is forgotten after this long. By then a stuck watch has been replaced by a list.
 */
const maxPendingMs = 10 * 60_000;

export interface MutationCacheOptions {
  keyOf(object: KubernetesObject): string;
  /** The form in which an object is kept. */
  reduce(object: KubernetesObject, before: KubernetesObject | undefined): KubernetesObject;
  changed(key: string, change: Change): void;
  /**
   * Called for an object that may have been deleted already, so that its next read goes to the
   * server.
   */
  invalidate(object: KubernetesObject): void;
}

/** A server's objects, merged from the watch and from the replies that run ahead of it. */
export class MutationCache {
  readonly store = new Store();
  readonly #options: MutationCacheOptions;
  /** Keys that are ahead of the watch, oldest first. */
  readonly #pending = new Map<string, PendingWrite>();
  /** The version that the watch has reached. */
  #watched: string | undefined;

  constructor(options: MutationCacheOptions) {
    this.#options = options;
  }

  replace({ items, resourceVersion, askedAt, isReduced }: Listing): void {
    const initial = this.#watched === undefined;
    this.#watched = resourceVersion;
    this.#forgetPendingBefore(askedAt);
    const unlisted = new Set(this.store.objects.keys());
    const isAhead = (key: string): boolean => {
      const version = this.#pending.get(key)?.version;
      return version !== undefined && isAfter(version, resourceVersion);
    };
    for (const object of items) {
      const key = this.#options.keyOf(object);
      unlisted.delete(key);
      if (!isAhead(key))
        this.#take(key, this.#isGone(key, object) ? undefined : object, {
          initial,
          isReduced,
          isListed: true,
        });
    }
    for (const key of unlisted) if (!isAhead(key)) this.#set(key, undefined);
  }

  /** Notes how far the watch has come, even if the event itself is applied later. */
  advance(version: string): void {
    this.#watched = version ?? '';
  }

  apply({ type, object }: ObjectEvent, writer?: object): void {
    const key = this.#options.keyOf(object);
    const pending = this.#pending.get(key);
    if (pending) {
      const { resourceVersion, uid } = object.metadata;
      // A deletion can have the version of the write that brought it about.
      const isOlder =
        pending.version !== undefined &&
        (type === 'DELETED'
          ? isAfter(pending.version, resourceVersion)
          : !isAfter(resourceVersion, pending.version));
      const old = isOlder || this.#isGone(key, object);
      const goneUids = pending.goneUids.filter((gone) => type !== 'DELETED' || gone !== uid);
      const reached = !pending.version || !isAfter(pending.version, resourceVersion);
      if (reached && goneUids.length === 0) this.#pending.delete(key);
      else this.#pending.set(key, { ...pending, goneUids });
      if (old) return;
    }
    this.#take(key, type === 'DELETED' ? undefined : object, { writer });
  }

  /** Takes in a reply, unless something later is known. */
  observe(key: string, reply: ObservedReply, writer?: object): void {
    const since = performance.now();
    this.#forgetPendingBefore(since - maxPendingMs);
    const stored = this.store.objects.get(key)?.metadata;
    const { version: pendingVersion, goneUids = [] } = this.#pending.get(key) ?? {};
    if ('goneUid' in reply) {
      const { goneUid } = reply;
      this.#setPending(key, { version: pendingVersion, goneUids: [...goneUids, goneUid], since });
      if (stored?.uid === goneUid) this.#set(key, undefined, { writer });
      return;
    }
    const { version, object } = reply;
    const known = [this.#watched, pendingVersion, stored?.resourceVersion];
    if (known.some((other) => other !== undefined && !isAfter(version, other))) return;
    if (object && this.#isGone(key, object)) return;
    this.#setPending(key, { version, goneUids, since });
    this.#set(key, object, { writer });
  }

  /** Empties the store, for when the kind has been uninstalled. */
  clear(): void {
    this.#pending.clear();
    for (const key of this.store.objects.keys()) this.#set(key, undefined);
  }

  /**
   * Stores what the watch says. While a known deletion has not been watched, that may be outdated.
   */
  #take(key: string, object: KubernetesObject | undefined, how: Arrival): void {
    if (object && this.#pending.get(key)?.goneUids.length) this.#options.invalidate(object);
    this.#set(key, object, how);
  }

  #isGone(key: string, { metadata }: KubernetesObject): boolean {
    return this.#pending.get(key)?.goneUids.includes(metadata.uid) ?? false;
  }

  #setPending(key: string, pending: PendingWrite): void {
    this.#pending.delete(key);
    this.#pending.set(key, pending);
  }

  #forgetPendingBefore(time: number): void {
    for (const [key, { since }] of this.#pending) {
      if (since >= time) return;
      this.#pending.delete(key);
    }
  }

  #set(
    key: string,
    object: KubernetesObject | undefined,
    { initial, writer, isReduced, isListed }: Arrival = {},
  ): void {
    let before = this.store.objects.get(key);
    if (before && object && before.metadata.uid !== object.metadata.uid) {
      this.#set(key, undefined);
      before = undefined;
    }
    if (before === object) return;
    if (before && object && !isListed && isSameVersion(before, object)) return;
    const after = object && !isReduced ? this.#options.reduce(object, before) : object;
    // Some aggregated APIs give no versions, and then only the contents can tell a change.
    if (after && (isListed || !after.metadata.resourceVersion) && jsonEqual(before, after)) return;
    this.store.set(key, after);
    this.#options.changed(key, { before, after, initial, writer });
  }
}

function isAfter(a: string, b: string): boolean {
  return (compareVersions(a, b) ?? 1) > 0;
}
