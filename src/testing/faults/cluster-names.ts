import { HUB } from '../../definition/entries.js';
import { KubeloopError } from '../../support/errors.js';

const maxNamedClusters = 8;

/** Finds the faults that name a cluster which the operator never has, and so test nothing. */
export class ClusterNames {
  readonly #known: Set<string>;
  readonly #named = new Set<string>();
  readonly #areFixed: boolean;

  /** With no `members`, providers find them, and a fault may come before its cluster. */
  constructor(members?: readonly string[]) {
    this.#known = new Set([HUB, ...(members ?? [])]);
    this.#areFixed = members !== undefined;
  }

  joined(cluster: string): void {
    this.#known.add(cluster);
  }

  named(cluster: string | undefined): void {
    if (cluster === undefined || this.#known.has(cluster)) return;
    if (this.#areFixed) throw this.#refusal(cluster);
    this.#named.add(cluster);
  }

  /** Throws if a fault named a cluster that never joined. Called when the operator has stopped. */
  checkAllJoined(): void {
    for (const cluster of this.#named) if (!this.#known.has(cluster)) throw this.#refusal(cluster);
  }

  #refusal(cluster: string): Error {
    const members = [...this.#known].slice(1).map((name) => `"${name}"`);
    const shown =
      members.length > maxNamedClusters ? [...members.slice(0, maxNamedClusters), '...'] : members;
    return new KubeloopError(
      `a fault names the cluster "${cluster}", which the operator has never had; it has had ${['"" (the hub)', ...shown].join(', ')}`,
    );
  }
}
