import { compareVersions } from '../objects/lifecycle.js';
import type { KubernetesObject } from '../objects/types.js';
import type { Listing, ObjectEvent } from './feed.js';
import { Store } from './store.js';
import type { Change } from './subscriptions.js';

/** What a reply showed of one key before the watch did. */
export type ObservedReply =
  /** With no object: at this version the key's object is outside the watch's selectors. */
  | { readonly version: string; readonly object?: KubernetesObject }
  /** A deletion's reply may carry no version, so the UID stands in for one. */
  | { readonly goneUid: string };

interface PendingWrite {
  /** Events up to this version are old news. */
  readonly version?: string;
  /** So are those of these objects. */
  readonly goneUids: readonly string[];
  readonly since: number;
}

type Arrival = Pick<Change, 'initial' | 'writer'> & Pick<Listing, 'isReduced'>;

/** No watch lags this far without being replaced. */
const longestLead = 10 * 60_000;

export interface MutationCacheOptions {
  keyOf(object: KubernetesObject): string;
  /** The form in which an object is kept. */
  reduce(object: KubernetesObject, before: KubernetesObject | undefined): KubernetesObject;
  changed(key: string, change: Change): void;
  /** The object may be one that no longer exists. */
  invalidate(object: KubernetesObject): void;
}

/**
 * A server's objects as two sources tell them: the watch, and replies that run ahead of it.
 * No key ever goes back to an earlier state.
 */
export class MutationCache {
  readonly store = new Store();
  readonly #options: MutationCacheOptions;
  /** Keys that are ahead of the watch, oldest first. */
  readonly #leads = new Map<string, PendingWrite>();
  #watched: string | undefined;

  constructor(options: MutationCacheOptions) {
    this.#options = options;
  }

  replace({ items, resourceVersion, askedAt, isReduced }: Listing): void {
    const initial = this.#watched === undefined;
    this.#watched = resourceVersion;
    this.#forgetLeadsBefore(askedAt);
    const unlisted = new Set(this.store.objects.keys());
    const isAhead = (key: string): boolean => {
      const version = this.#leads.get(key)?.version;
      return version !== undefined && isAfter(version, resourceVersion);
    };
    for (const object of items) {
      const key = this.#options.keyOf(object);
      unlisted.delete(key);
      if (!isAhead(key))
        this.#take(key, this.#isGone(key, object) ? undefined : object, { initial, isReduced });
    }
    for (const key of unlisted) if (!isAhead(key)) this.#set(key, undefined);
  }

  /** Notes how far the watch has come, even if the event itself is applied later. */
  advance(version: string): void {
    this.#watched = version;
  }

  apply({ type, object }: ObjectEvent, writer?: object): void {
    const key = this.#options.keyOf(object);
    const lead = this.#leads.get(key);
    if (lead) {
      const { resourceVersion, uid } = object.metadata;
      // A deletion can have the version of the write that brought it about.
      const isLed =
        lead.version !== undefined &&
        (type === 'DELETED'
          ? isAfter(lead.version, resourceVersion)
          : !isAfter(resourceVersion, lead.version));
      const old = isLed || this.#isGone(key, object);
      const goneUids = lead.goneUids.filter((gone) => type !== 'DELETED' || gone !== uid);
      const reached = !lead.version || !isAfter(lead.version, resourceVersion);
      if (reached && goneUids.length === 0) this.#leads.delete(key);
      else this.#leads.set(key, { ...lead, goneUids });
      if (old) return;
    }
    this.#take(key, type === 'DELETED' ? undefined : object, { writer });
  }

  /** Takes in a reply, unless something later is known. */
  observe(key: string, sighting: ObservedReply, writer?: object): void {
    const since = performance.now();
    this.#forgetLeadsBefore(since - longestLead);
    const stored = this.store.objects.get(key)?.metadata;
    const { version: led, goneUids = [] } = this.#leads.get(key) ?? {};
    if ('goneUid' in sighting) {
      const { goneUid } = sighting;
      this.#lead(key, { version: led, goneUids: [...goneUids, goneUid], since });
      if (stored?.uid === goneUid) this.#set(key, undefined, { writer });
      return;
    }
    const { version, object } = sighting;
    const known = [this.#watched, led, stored?.resourceVersion];
    if (known.some((other) => other !== undefined && !isAfter(version, other))) return;
    if (object && this.#isGone(key, object)) return;
    this.#lead(key, { version, goneUids, since });
    this.#set(key, object, { writer });
  }

  /** The kind itself is gone. */
  clear(): void {
    this.#leads.clear();
    for (const key of this.store.objects.keys()) this.#set(key, undefined);
  }

  /** Sets what the watch says. Until a known deletion has come through, that may be an even older object. */
  #take(key: string, object: KubernetesObject | undefined, how: Arrival): void {
    if (object && this.#leads.get(key)?.goneUids.length) this.#options.invalidate(object);
    this.#set(key, object, how);
  }

  #isGone(key: string, { metadata }: KubernetesObject): boolean {
    return this.#leads.get(key)?.goneUids.includes(metadata.uid) ?? false;
  }

  #lead(key: string, lead: PendingWrite): void {
    this.#leads.delete(key);
    this.#leads.set(key, lead);
  }

  #forgetLeadsBefore(time: number): void {
    for (const [key, { since }] of this.#leads) {
      if (since >= time) return;
      this.#leads.delete(key);
    }
  }

  #set(
    key: string,
    object: KubernetesObject | undefined,
    { initial, writer, isReduced }: Arrival = {},
  ): void {
    let before = this.store.objects.get(key);
    if (before && object && before.metadata.uid !== object.metadata.uid) {
      this.#set(key, undefined);
      before = undefined;
    }
    if (before?.metadata.resourceVersion === object?.metadata.resourceVersion) return;
    const after = object && !isReduced ? this.#options.reduce(object, before) : object;
    this.store.set(key, after);
    this.#options.changed(key, { before, after, initial, writer });
  }
}

function isAfter(a: string, b: string): boolean {
  return (compareVersions(a, b) ?? 1) > 0;
}
