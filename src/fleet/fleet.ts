import { UnavailableError } from '../cache/unavailable.js';
import type { Cluster } from '../cluster/cluster.js';
import { ListPacer } from '../cluster/list-pacer.js';
import type { ClusterInfo } from '../definition/cluster-context.js';
import { HUB } from '../definition/entries.js';
import type { ClusterProvider, ClusterSpec } from '../definition/provider.js';
import { AbortScope, Notifier, type Signal } from '../support/abort.js';
import { KubeloopError } from '../support/errors.js';
import { MultiMap } from '../support/multimap.js';
import type { FleetEnv } from './fleet-env.js';
import { Member } from './member.js';
import { ProviderLoop } from './provider-loop.js';

export interface MembershipListener {
  joined(cluster: Cluster): void;
  left(cluster: Cluster): void;
}

/** A topic for any change in the list of members. Other topics are members' names. */
export const anyMember = Symbol('any member');

/** Long enough for a healthy member's first probe, so that a start does not show it as connecting. */
const firstProbeWaitMs = 300;
/** Long enough for a provider's healthy sources to sync, so that a start does not show too few members. */
const firstListWaitMs = 1000;

/** The hub, and the members that providers list. */
export class Fleet {
  readonly env: FleetEnv;
  readonly providers: readonly ProviderLoop[];
  readonly listeners = new Set<MembershipListener>();
  readonly #members = new Map<string, Member>();
  readonly #readers = new MultiMap<string | typeof anyMember, () => void>();
  readonly #changes = new Notifier();
  readonly #pacer = new ListPacer();
  readonly #unprobed = new Set<Member>();
  #firstLists: Promise<void> | undefined;
  #firstProbes: Promise<void> | undefined;
  #clashes = new Set<string>();
  #infos: readonly ClusterInfo[] | undefined;

  constructor(env: FleetEnv, providers: readonly ClusterProvider[]) {
    this.env = env;
    this.providers = providers.map((it) => new ProviderLoop(it, env, (news) => this.#update(news)));
  }

  /** The hub and every member that is not disabled. */
  get clusters(): Cluster[] {
    return [this.env.hub, ...[...this.#members.values()].flatMap(({ cluster }) => cluster ?? [])];
  }

  /** How many members there are. */
  get size(): number {
    return this.#members.size;
  }

  get infos(): readonly ClusterInfo[] {
    return (this.#infos ??= [...this.#members.keys()]
      .sort()
      .map((name) => Object.freeze(this.#members.get(name)!.info)));
  }

  find(name: string): Cluster | undefined {
    return name === HUB ? this.env.hub : this.#members.get(name)?.cluster;
  }

  infoOf(name: string): ClusterInfo | undefined {
    return this.#members.get(name)?.info;
  }

  /** Whether it is certain that no provider has this member. */
  hasLeft(name: string): boolean {
    return name !== HUB && !this.#members.has(name) && this.providers.every((it) => it.isCurrent);
  }

  /**
   * Calls back when the named member joins, leaves or is replaced; for `anyMember`, at any change
   * of labels or state too. Returns a function that unsubscribes.
   */
  subscribe(topic: string | typeof anyMember, changed: () => void): () => void {
    this.#readers.add(topic, changed);
    return () => this.#readers.delete(topic, changed);
  }

  /**
   * Waits until every provider has given its first list, or until `enough` is true. Throws if the
   * missing ones have all failed.
   */
  async whenListed(signal: Signal, enough: () => boolean = () => false): Promise<void> {
    while (!enough()) {
      const unlisted = this.providers.filter(({ specs }) => !specs);
      if (unlisted.length === 0) {
        const isFilling = (): boolean => this.providers.some((it) => it.isFilling);
        if (isFilling()) await (this.#firstLists ??= this.#waitWhile(isFilling, firstListWaitMs));
        return;
      }
      const cause = unlisted.every(({ error }) => error) && unlisted[0]!.error;
      if (cause)
        throw new UnavailableError(`the member clusters are not known: ${cause.message}`, {
          cause,
        });
      await this.#changes.next(signal);
    }
  }

  /** Probes the members that nobody has used yet, and gives them a moment to answer. */
  async probeNewMembers(): Promise<void> {
    const channels = [...this.#unprobed].flatMap(({ cluster }) => cluster?.channel ?? []);
    this.#unprobed.clear();
    for (const channel of channels) channel.start();
    const isOpen = (): boolean => channels.some(({ state }) => state.name === 'connecting');
    if (isOpen()) this.#firstProbes = this.#waitWhile(isOpen, firstProbeWaitMs);
    await this.#firstProbes;
  }

  close(reason: Error): void {
    for (const provider of this.providers) provider.stop(reason);
    for (const name of this.#members.keys()) this.#remove(name, reason);
  }

  async #waitWhile(isOpen: () => boolean, max: number): Promise<void> {
    const scope = new AbortScope(this.env.hub.signal).abortAfter(max, () => new Error('late'));
    while (isOpen() && !scope.signal.aborted)
      await this.#changes.next(scope.signal).catch(() => {});
    scope.release();
  }

  #update({ recovered }: { recovered: boolean }): void {
    const { log } = this.env;
    const listed = this.#listedSpecs();
    for (const name of this.#members.keys()) {
      if (listed.has(name)) continue;
      this.#remove(name, new KubeloopError(`cluster "${name}" has left`));
      log.info({ cluster: name }, 'the cluster has left');
    }
    for (const spec of listed.values()) {
      const member = this.#members.get(spec.name);
      if (!member?.isSameAs(spec)) this.#add(spec);
      else if (member.update(spec)) this.#notify(anyMember);
    }
    // Wakes the readers that failed because a provider could not list.
    if (recovered) for (const changed of this.#readers.values()) changed();
    this.#changes.notify();
  }

  #listedSpecs(): Map<string, ClusterSpec> {
    const listed = new Map<string, ClusterSpec>();
    const clashes = new Set<string>();
    for (const spec of this.providers.flatMap(({ specs = [] }) => specs)) {
      if (listed.has(spec.name)) clashes.add(spec.name);
      else listed.set(spec.name, spec);
    }
    for (const cluster of clashes) {
      if (this.#clashes.has(cluster)) continue;
      this.env.log.error(
        { cluster },
        'two members have this name, and the first is used; rename one',
      );
    }
    this.#clashes = clashes;
    return listed;
  }

  #add(spec: ClusterSpec): void {
    const { name } = spec;
    const { env } = this;
    // Made before the old one goes, so that an endpoint which they share stays open.
    const member = new Member(spec, env, this.#pacer, () => this.#notify(anyMember));
    this.#remove(name, new KubeloopError(`cluster "${name}" has been replaced`));
    this.#members.set(name, member);
    this.#unprobed.add(member);
    if (member.cluster) {
      member.cluster.log.info('the cluster has joined');
      for (const listener of this.listeners) listener.joined(member.cluster);
    } else env.log.warn({ cluster: name }, `the cluster is disabled: ${member.info.reason}`);
    this.#notify(name, anyMember);
  }

  #remove(name: string, reason: Error): void {
    const member = this.#members.get(name);
    if (!member) return;
    this.#members.delete(name);
    this.#unprobed.delete(member);
    member.close(reason);
    if (member.cluster) for (const listener of this.listeners) listener.left(member.cluster);
    this.env.clusterLabel.forget(name);
    this.#notify(name, anyMember);
  }

  #notify(...topics: (string | typeof anyMember)[]): void {
    this.#infos = undefined;
    this.#changes.notify();
    for (const topic of topics) for (const changed of this.#readers.get(topic)) changed();
  }
}
