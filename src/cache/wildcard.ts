import type { Channel } from '../client/channel.js';
import type { WatchEvent } from '../client/types.js';
import { isIdentityField, meetsFields } from '../objects/field-selectors.js';
import { formatKey, type KubernetesObject } from '../objects/types.js';
import { MultiMap } from '../support/multimap.js';
import {
  isSameVersion,
  versionOf,
  type Feed,
  type FeedState,
  type Listing,
  type Sink,
  type WatchSpec,
} from './feed.js';
import { Reflector } from './reflector.js';

/** Stands for every logical cluster behind a kcp endpoint. */
export const everyCluster = '*';

export function logicalClusterOf({ metadata }: KubernetesObject): string {
  return metadata.annotations?.['kcp.io/cluster'] ?? '';
}

/**
 * The part of a watch that kcp can serve across logical clusters. There it answers a namespace, or a
 * selector of a name or a namespace, with nothing. `isWithin` applies those instead.
 */
export function wildcardSpecOf(spec: WatchSpec): WatchSpec {
  return {
    ...spec,
    namespace: undefined,
    fields: spec.fields.filter((it) => !isIdentityField(it)),
  };
}

export function isWithin({ namespace, fields }: WatchSpec, object: KubernetesObject): boolean {
  return (
    (!namespace || object.metadata.namespace === namespace) &&
    meetsFields(fields.filter(isIdentityField), object)
  );
}

interface Attachment {
  readonly sink: Sink;
  readonly spec: WatchSpec;
}

/**
 * One watch across kcp's logical clusters, which passes each object to the sinks of its cluster.
 */
export class WildcardWatch {
  readonly #feed: Feed;
  readonly #unused: () => void;
  readonly #attachments = new MultiMap<string, Attachment>();
  #objects = new Map<string, Map<string, KubernetesObject>>();
  #state: FeedState = { name: 'syncing' };
  #listed: Omit<Listing, 'items'> | undefined;

  constructor(channel: Channel, spec: WatchSpec, unused: () => void) {
    this.#unused = unused;
    const sink: Sink = {
      unchanged: (object) => {
        const kept = this.#objects.get(logicalClusterOf(object))?.get(formatKey(object.metadata));
        return kept && isSameVersion(kept, object) ? kept : undefined;
      },
      setState: (state) => this.#setState(state),
      replace: (listing) => this.#replace(listing),
      apply: (event) => this.#apply(event),
    };
    this.#feed = new Reflector(channel, spec, sink, { isWildcard: true });
  }

  attach(cluster: string, spec: WatchSpec, sink: Sink): Feed {
    const attachment = { sink, spec };
    this.#attachments.add(cluster, attachment);
    // Later, since the informer that attaches is still in its constructor.
    queueMicrotask(() => {
      if (!this.#attachments.has(cluster, attachment)) return;
      this.#catchUp(cluster, attachment);
      sink.setState(this.#state);
    });
    return {
      relist: () => this.#feed.relist(),
      retryNow: () => this.#feed.retryNow(),
      stop: () => {
        if (!this.#attachments.has(cluster, attachment)) return;
        this.#attachments.delete(cluster, attachment);
        if (this.#attachments.size > 0) return;
        this.#feed.stop();
        this.#unused();
      },
    };
  }

  retryNow(): void {
    this.#feed.retryNow();
  }

  #setState(state: FeedState): void {
    this.#state = state;
    if (state.name === 'missing') this.#objects.clear();
    for (const { sink } of this.#attachments.values()) sink.setState(state);
  }

  #replace({ items, ...listed }: Listing): void {
    this.#objects = new Map();
    this.#listed = listed;
    for (const object of items) this.#keep(object);
    for (const [cluster, attachment] of this.#attachments.entries())
      this.#catchUp(cluster, attachment);
  }

  #apply(event: WatchEvent<KubernetesObject>): void {
    this.#listed &&= { ...this.#listed, resourceVersion: versionOf(event) };
    if (event.type === 'BOOKMARK') return;
    const { object } = event;
    const cluster = logicalClusterOf(object);
    if (event.type === 'DELETED') {
      this.#objects.get(cluster)?.delete(formatKey(object.metadata));
      if (this.#objects.get(cluster)?.size === 0) this.#objects.delete(cluster);
    } else this.#keep(object);
    for (const attachment of [
      ...this.#attachments.get(cluster),
      ...this.#attachments.get(everyCluster),
    ]) {
      if (isWithin(attachment.spec, object)) attachment.sink.apply(event);
    }
  }

  #keep(object: KubernetesObject): void {
    const cluster = logicalClusterOf(object);
    const objects = this.#objects.get(cluster) ?? new Map<string, KubernetesObject>();
    this.#objects.set(cluster, objects.set(formatKey(object.metadata), object));
  }

  #catchUp(cluster: string, attachment: Attachment): void {
    if (!this.#listed) return;
    const parts =
      cluster === everyCluster ? [...this.#objects.values()] : [this.#objects.get(cluster)];
    const items = parts.flatMap((objects) => [...(objects?.values() ?? [])]);
    attachment.sink.replace({
      ...this.#listed,
      items: items.filter((it) => isWithin(attachment.spec, it)),
    });
  }
}
