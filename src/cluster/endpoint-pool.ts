import type { Connection } from '../client/connection.js';
import { canonicalJson } from '../objects/json.js';
import { KubeloopError } from '../support/errors.js';
import { Cluster, type ClusterEnv } from './cluster.js';
import { acrossLogicalClusters, isWildcardEndpoint, WildcardFeeds } from './wildcard-feeds.js';

export interface EndpointHandle {
  readonly cluster: Cluster;
  readonly wildcardFeeds: WildcardFeeds;
  release(this: void): void;
}

interface Endpoint extends Omit<EndpointHandle, 'release'> {
  readonly holders: Set<EndpointHandle>;
}

/** The addresses that providers read from, each shared by all who need it and closed after the last. */
export class EndpointPool {
  readonly #env: ClusterEnv;
  readonly #open = new Map<string, Endpoint>();

  constructor(env: ClusterEnv) {
    this.#env = env;
  }

  get clusters(): Cluster[] {
    return [...this.#open.values()].map(({ cluster }) => cluster);
  }

  acquire(connection: Connection): EndpointHandle {
    const id = canonicalJson(connection);
    const entry = this.#open.get(id) ?? this.#connect(connection);
    this.#open.set(id, entry);
    const handle: EndpointHandle = {
      cluster: entry.cluster,
      wildcardFeeds: entry.wildcardFeeds,
      release: () => {
        if (!entry.holders.delete(handle) || entry.holders.size > 0) return;
        this.#open.delete(id);
        entry.cluster.close(new KubeloopError(`${entry.cluster.channel.label} is no longer read`));
      },
    };
    entry.holders.add(handle);
    return handle;
  }

  #connect(connection: Connection): Endpoint {
    const feed = isWildcardEndpoint(connection)
      ? acrossLogicalClusters(() => wildcardFeeds)
      : undefined;
    const cluster = new Cluster(
      { name: connection.server, role: 'endpoint', connection, feed },
      this.#env,
    );
    const wildcardFeeds: WildcardFeeds = new WildcardFeeds(cluster);
    return { cluster, wildcardFeeds, holders: new Set() };
  }
}
