import type { Connection } from '../client/connection.js';
import { canonicalJson } from '../objects/json.js';
import { KubeloopError } from '../support/errors.js';
import type { RuntimeEnv } from './runtime-env.js';
import { Cluster } from './cluster.js';

export interface EndpointHandle {
  readonly cluster: Cluster;
  release(this: void): void;
}

/** The addresses that providers read from, each shared by all who need it and closed after the last. */
export class EndpointPool {
  readonly #services: RuntimeEnv;
  readonly #open = new Map<string, { cluster: Cluster; holders: Set<object> }>();

  constructor(services: RuntimeEnv) {
    this.#services = services;
  }

  get clusters(): Cluster[] {
    return [...this.#open.values()].map(({ cluster }) => cluster);
  }

  acquire(connection: Connection): EndpointHandle {
    const id = canonicalJson(connection);
    const entry = this.#open.get(id) ?? {
      cluster: new Cluster(
        { name: connection.server, role: 'endpoint', connection },
        this.#services,
      ),
      holders: new Set(),
    };
    this.#open.set(id, entry);
    const lease: EndpointHandle = {
      cluster: entry.cluster,
      release: () => {
        if (!entry.holders.delete(lease) || entry.holders.size > 0) return;
        this.#open.delete(id);
        entry.cluster.close(new KubeloopError(`${entry.cluster.channel.label} is no longer read`));
      },
    };
    entry.holders.add(lease);
    return lease;
  }
}
