import { watchId, type Feed, type Sink, type WatchSpec } from '../cache/feed.js';
import {
  everyCluster,
  logicalClusterOf,
  wildcardSpecOf,
  WildcardWatch,
} from '../cache/wildcard.js';
import type { Connection } from '../client/connection.js';
import { formatGroupKind } from '../objects/resource.js';
import { formatKey } from '../objects/types.js';
import type { Cluster, SharedFeed } from './cluster.js';

/**
 * The watches of one kcp wildcard endpoint (`/clusters/*`). One watch of a kind there serves all the
 * logical clusters of a shard, so thousands of members need no watches of their own.
 */
export class WildcardFeeds {
  readonly #endpoint: Cluster;
  readonly #watches = new Map<string, WildcardWatch>();

  constructor(endpoint: Cluster) {
    this.#endpoint = endpoint;
    endpoint.recoveryListeners.add(() => {
      for (const watch of this.#watches.values()) watch.retryNow();
    });
  }

  /** The `feed` option of a member that is a logical cluster behind this endpoint. `kinds` default to all. */
  forMember(logicalCluster: string, kinds: readonly string[] | undefined): SharedFeed {
    return {
      upstream: this.#endpoint,
      holds: (object) => logicalClusterOf(object) === logicalCluster,
      serves: (kind) => kinds?.includes(formatGroupKind(kind)) ?? true,
      open: (spec, sink) => this.open(logicalCluster, spec, sink),
    };
  }

  open(logicalCluster: string, spec: WatchSpec, sink: Sink): Feed {
    const whole = wildcardSpecOf(spec);
    const id = watchId(whole);
    const watch =
      this.#watches.get(id) ??
      new WildcardWatch(this.#endpoint.channel, whole, () => this.#watches.delete(id));
    this.#watches.set(id, watch);
    return watch.attach(logicalCluster, spec, sink);
  }
}

export function isWildcardEndpoint({ server }: Connection): boolean {
  return /\/clusters\/\*\/*$/.test(server);
}

/** The `feed` option of the endpoint itself, whose readers see the objects of every logical cluster. */
export function acrossLogicalClusters(feeds: () => WildcardFeeds): SharedFeed {
  return {
    serves: () => true,
    open: (spec, sink) => feeds().open(everyCluster, spec, sink),
    keyOf: (object) => `${logicalClusterOf(object)}|${formatKey(object.metadata)}`,
  };
}
