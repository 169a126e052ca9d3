import { HUB } from '../../definition/entries.js';
import { KubeloopError } from '../../support/errors.js';
import { Teardown } from '../../support/teardown.js';
import type { ClusterAccess, TestCluster } from '../cluster.js';
import { startFakeCluster } from '../fake/start.js';
import { installCrds } from '../install-crds.js';
import type { ConvergenceOptions, World } from './types.js';

export type Options = ConvergenceOptions<unknown>;

/** One run's clusters and outside state, and their clean-up. */
export class TrialEnvironment {
  /** By name. The hub is under `HUB`. */
  readonly clusters = new Map<string, ClusterAccess>();
  readonly #options: Options;
  readonly #teardown = new Teardown();

  constructor(options: Options) {
    this.#options = options;
  }

  async open(settled: () => Promise<void>): Promise<World<unknown>> {
    const hub = await this.#start(HUB);
    for (const name of Object.keys(this.#options.members ?? {})) await this.#add(name);
    return {
      hub,
      client: hub.client,
      outside: await this.#options.outside?.(),
      cluster: (name) => this.#find(name),
      addCluster: (name, cluster) => this.#add(name, cluster),
      settled,
      defer: (cleanup) => this.defer(cleanup),
    };
  }

  defer(cleanup: () => unknown): void {
    this.#teardown.add(cleanup);
  }

  close(): Promise<void> {
    return this.#teardown.run();
  }

  #find(name: string): ClusterAccess {
    const cluster = this.clusters.get(name);
    if (cluster) return cluster;
    throw new KubeloopError(`no cluster is called "${name}"; list it in members, or add it first`);
  }

  async #add(name: string, given?: ClusterAccess): Promise<ClusterAccess> {
    if (this.clusters.has(name)) throw new KubeloopError(`two clusters are called "${name}"`);
    if (given) this.clusters.set(name, given);
    return given ?? this.#start(name);
  }

  async #start(name: string): Promise<TestCluster> {
    const { startCluster = () => startFakeCluster(), crds = [], signal } = this.#options;
    const cluster = await startCluster(name);
    // After the operator has stopped, even if the cluster was started later.
    this.#teardown.atEnd(() => cluster.stop());
    this.clusters.set(name, cluster);
    await installCrds(cluster.client, crds, { signal });
    return cluster;
  }
}
