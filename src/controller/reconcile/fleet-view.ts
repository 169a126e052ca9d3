import { UnavailableError } from '../../cache/unavailable.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { ClusterInfo, ClusterState } from '../../definition/cluster-context.js';
import { HUB } from '../../definition/entries.js';
import { anyMember, type Fleet } from '../../fleet/fleet.js';
import { KubeloopError } from '../../support/errors.js';
import type { CallScope } from '../../tracking/call-scope.js';
import type { Dependencies } from '../../tracking/dependencies.js';

/** One run's tracked reads of the list of members: a change in what it was told wakes its key. */
export class FleetView {
  readonly #fleet: Fleet;
  readonly #callScope: CallScope;
  readonly #dependencies: Dependencies;
  /** The states that `ctx.clusters()` last gave. */
  #reported: ReadonlyMap<string, ClusterState> | undefined;

  constructor(fleet: Fleet, callScope: CallScope, dependencies: Dependencies) {
    this.#fleet = fleet;
    this.#callScope = callScope;
    this.#dependencies = dependencies;
  }

  /** For `ctx.clusters()`. */
  async list(): Promise<ClusterInfo[]> {
    const fleet = this.#fleet;
    // It subscribes after the wait, so that the first list does not wake the run that waited for it.
    try {
      await fleet.whenListed(this.#callScope.abortScope);
      await fleet.probeNewMembers();
    } finally {
      this.#subscribe(anyMember);
    }
    this.#reported = new Map(fleet.infos.map(({ name, state }) => [name, state]));
    return [...fleet.infos];
  }

  /** The cluster of that name. Throws why it cannot be used. */
  async find(name: string): Promise<Cluster> {
    const fleet = this.#fleet;
    const { abortScope } = this.#callScope;
    if (name === HUB) return fleet.env.hub;
    try {
      await fleet.whenListed(abortScope, () => fleet.infoOf(name) !== undefined);
    } finally {
      this.#subscribe(name);
    }
    const cluster = fleet.find(name);
    if (cluster?.channel.state.name === 'connecting') {
      await cluster.channel.whenKnown(abortScope).catch((error: unknown) => {
        this.#subscribe(anyMember);
        throw error;
      });
    }
    if (cluster) return cluster;
    const info = fleet.infoOf(name);
    if (info) throw new UnavailableError(`cluster "${name}" is disabled: ${info.reason}`);
    throw new KubeloopError(
      `there is no member cluster "${name}"; ctx.clusters() lists those that the operator's clusters give`,
    );
  }

  /** Whether `ctx.clusters()` left the member out or showed it as not ready, so that the run may have skipped it. */
  wasReportedUnready(name: string): boolean {
    return name !== HUB && this.#reported !== undefined && this.#reported.get(name) !== 'ready';
  }

  /** Whether it is certain that the cluster is no longer a member. */
  hasLeft(name: string): boolean {
    if (name !== HUB) this.#subscribe(name);
    return this.#fleet.hasLeft(name);
  }

  #subscribe(topic: string | typeof anyMember): void {
    if (this.#callScope.abortReason) return;
    const fleet = this.#fleet;
    const cluster = topic === anyMember ? undefined : topic;
    this.#dependencies.follow(fleet, cluster ?? '', { type: 'members', cluster }, (wake) => ({
      release: fleet.subscribe(topic, wake),
    }));
  }
}
