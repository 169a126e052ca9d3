import type { Channel } from '../client/channel.js';
import type { WatchEvent } from '../client/types.js';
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

interface Attachment {
  readonly sink: Sink;
  readonly namespace: string | undefined;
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
    this.#feed = new Reflector(channel, spec, {
      unchanged: (object) => {
        const kept = this.#objects.get(logicalClusterOf(object))?.get(formatKey(object.metadata));
        return kept && isSameVersion(kept, object) ? kept : undefined;
      },
      setState: (state) => this.#setState(state),
      replace: (listing) => this.#replace(listing),
      apply: (event) => this.#apply(event),
    });
  }

  attach(cluster: string, namespace: string | undefined, sink: Sink): Feed {
    const attachment = { sink, namespace };
    this.#attachments.add(cluster, attachment);
    // Later, since the informer that attaches is still in its constructor.
    queueMicrotask(() => {
      if (!this.#attachments.get(cluster).has(attachment)) return;
      this.#catchUp(cluster, attachment);
      sink.setState(this.#state);
    });
    return {
      relist: () => this.#feed.relist(),
      retryNow: () => this.#feed.retryNow(),
      stop: () => {
        if (!this.#attachments.get(cluster).has(attachment)) return;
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
      if (concerns(attachment, object)) attachment.sink.apply(event);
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
      items: items.filter((it) => concerns(attachment, it)),
    });
  }
}

function concerns({ namespace }: Attachment, { metadata }: KubernetesObject): boolean {
  return !namespace || metadata.namespace === namespace;
}
