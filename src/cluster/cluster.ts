import { SchemaVersions } from '../client/openapi.js';
import { shortHash } from '../objects/names.js';
import { Cache } from '../cache/cache.js';
import type { Feed, Sink, WatchSpec } from '../cache/feed.js';
import { KindTracker } from '../cache/kind-tracker.js';
import { Reflector } from '../cache/reflector.js';
import { maxMessageBytes } from '../cache/size-guard.js';
import type { ApiReply, Channel } from '../client/channel.js';
import type { Connection } from '../client/connection.js';
import { Discovery } from '../client/discovery.js';
import { isForbidden } from '../client/errors.js';
import { Formats } from '../client/formats.js';
import { Requester } from '../client/requester.js';
import { ResourceClient, type Write } from '../client/resource-client.js';
import type { Client } from '../client/types.js';
import type { ClusterInfo } from '../definition/cluster-context.js';
import { formatGroupKind } from '../objects/resource.js';
import type { GroupKind, KubernetesObject } from '../objects/types.js';
import { AbortScope, type Signal } from '../support/abort.js';
import type { Logger } from '../support/log.js';
import type { TimeSlicer } from '../support/time-slicer.js';
import { CircuitBreaker, type HealthState, type HealthTimeouts } from './circuit-breaker.js';
import type { Series } from './event-correlator.js';
import { EventRecorder } from './event-recorder.js';
import type { ListPacer } from './list-pacer.js';
import type { RuntimeEnv } from './runtime-env.js';
import type { WriteLimiter } from './write-limiter.js';

/** An `endpoint` is an address that a provider reads from. */
export type Role = 'hub' | 'member' | 'endpoint';

/** Fills a cluster's caches from watches that it shares with other clusters, in place of its own. */
export interface SharedFeed {
  /**
   * The address that holds those watches, if it is another path of the same server, with the same
   * credentials. The cluster shares its connections, and is down while the upstream is.
   */
  readonly upstream?: Cluster;
  /** Which of the upstream's objects are this cluster's. */
  holds?(this: void, object: KubernetesObject): boolean;
  /** Other kinds get a watch of their own. */
  serves(kind: GroupKind): boolean;
  open(spec: WatchSpec, sink: Sink): Feed;
  /** An object's key in the cache, where its namespace and name are not unique. */
  keyOf?(this: void, object: KubernetesObject): string;
}

export interface ClusterEnv extends RuntimeEnv {
  /**
   * Wraps the channel to a cluster's server, for the testing kit. It is called from the cluster's
   * constructor.
   */
  intercept?(this: void, channel: Channel, cluster: Cluster): Channel;
  /** Is told of each Event that is recorded, for the inspector. */
  onEvent?(this: void, cluster: string, series: Series): void;
}

export interface ClusterOptions {
  readonly name: string;
  readonly role: Role;
  readonly connection: Connection;
  readonly sizeLimit?: number;
  /** Limits the lists under way, together with those of the other members. */
  readonly pacer?: ListPacer;
  readonly feed?: SharedFeed;
  /** Called when its `status` may have changed. */
  changed?(this: void): void;
}

// Nothing works without the hub, so it gets long timeouts. A member must not hold up the others.
const hubTimeouts: HealthTimeouts = { silence: 10_000, probe: 10_000, retry: 5000 };
const memberTimeouts: HealthTimeouts = { silence: 1000, probe: 3000, retry: 10_000 };
const memberRequestTimeoutMs = 15_000;
const defaultSizeLimit = 256 * 2 ** 20;

/** One API server, with its connection, caches, discovery and Events. `close` ends them all. */
export class Cluster {
  readonly name: string;
  readonly role: Role;
  readonly log: Logger;
  readonly channel: CircuitBreaker;
  readonly discovery = new Discovery();
  readonly cache: Cache;
  readonly kinds: KindTracker;
  /** For the runtime's own calls. The cache does not learn of its writes. */
  readonly client: Client;
  /** Called when it can be used again. */
  readonly recoveryListeners = new Set<() => void>();
  readonly timeSlicer: TimeSlicer;
  readonly #options: ClusterOptions;
  readonly #requester: Requester;
  readonly #schemaVersions: SchemaVersions;
  /** Only members have one. */
  readonly #sizeLimit: number | undefined;
  readonly #life = new AbortScope();
  readonly #writeLimiter: WriteLimiter;
  /** The clusters that have this one as their `upstream`. */
  readonly #downstream = new Set<Cluster>();
  readonly #onEvent: ClusterEnv['onEvent'];
  #events: EventRecorder | undefined;
  #serverId: string | undefined;
  /** The server's words, while it refuses every watch. */
  #refusal: string | undefined;

  constructor(options: ClusterOptions, env: ClusterEnv) {
    const { name, role, connection, feed } = options;
    const { operator, metrics, tracer, requests } = env;
    const isHub = role === 'hub';
    this.name = name;
    this.role = role;
    this.#options = options;
    this.timeSlicer = env.timeSlicer;
    this.#writeLimiter = env.writeLimiter;
    this.#onEvent = env.onEvent;
    this.log = role === 'member' ? env.log.child({ cluster: name }) : env.log;
    this.#sizeLimit = role === 'member' ? (options.sizeLimit ?? defaultSizeLimit) : undefined;
    const deadline = requests.timeouts?.request ?? memberRequestTimeoutMs;
    const formats = new Formats(this.log, env.parts);
    // kcp's virtual workspaces are not known to end a streamed list.
    formats.pagesOnly = role === 'endpoint' || feed !== undefined;
    this.#requester = new Requester(connection, {
      ...requests,
      formats,
      timeouts: isHub ? requests.timeouts : { ...requests.timeouts, request: deadline },
      maxReplyBytes: maxMessageBytes(this.#sizeLimit),
      log: this.log,
      userAgent: `${operator} (kubeloop)`,
      cluster: role === 'member' ? name : undefined,
      metrics,
      metricsHost: (host) => env.hostLabel.of(host),
      tracer,
      sharesWith: feed?.upstream && feed.upstream.#requester,
    });
    this.channel = new CircuitBreaker(this.#requester, {
      timeouts: isHub
        ? hubTimeouts
        : { ...memberTimeouts, call: role === 'member' ? deadline : undefined },
      through: env.intercept?.(this.#requester, this),
      presumeReady: feed?.upstream !== undefined,
      changed: (previous) => this.#healthChanged(previous),
      slownessChanged: () => this.#slownessChanged(),
    });

    this.#schemaVersions = new SchemaVersions(this.channel);
    this.cache = new Cache({
      log: this.log,
      share: env.parts.share,
      announce: isHub ? 'info' : 'debug',
      feed: (spec, sink) => this.#openFeed(spec, sink),
      keyOf: feed?.keyOf,
      callbackFailed: (failure) => env.callbackLog.report(failure, this.log, this.channel.label),
      changed: () => this.#informersChanged(),
    });
    if (feed?.upstream) feed.upstream.#downstream.add(this);
    this.kinds = new KindTracker(this.channel, this.discovery, this.cache);
    this.client = new ResourceClient({
      channel: this.channel,
      discovery: this.discovery,
      namespace: () => connection.namespace ?? 'default',
      fieldManager: operator,
    });
  }

  /** Aborts when the cluster leaves. */
  get signal(): AbortSignal {
    return this.#life.signal;
  }

  /** A short hash of the server's address. Two members with the same one are one cluster. */
  get serverId(): string {
    return (this.#serverId ??= shortHash(this.#options.connection.server, 8));
  }

  get sharedFeed(): SharedFeed | undefined {
    return this.#options.feed;
  }

  get status(): Pick<ClusterInfo, 'state' | 'reason'> {
    const upstream = this.sharedFeed?.upstream?.channel.state;
    const health = upstream && 'reason' in upstream ? upstream : this.channel.state;
    if ('reason' in health) return { state: health.name, reason: health.reason };
    if (this.#refusal) return { state: 'forbidden', reason: this.#refusal };
    const { slowness } = this.channel;
    return slowness ? { state: 'slow', reason: slowness } : { state: health.name };
  }

  get events(): EventRecorder {
    if (!this.#events) {
      this.#events = new EventRecorder(this.client, this.log, (it) =>
        this.#onEvent?.(this.name, it),
      );
      if (this.signal.aborted) this.#events.close();
    }
    return this.#events;
  }

  /** Sends a write, and makes its result what the next read sees. To a member, it first waits for its turn. */
  write(
    write: Write,
    send: () => Promise<ApiReply>,
    writer: object,
    signals: readonly (Signal | undefined)[],
  ): Promise<ApiReply> {
    const observed = (): Promise<ApiReply> => this.cache.observe(write, send, writer);
    if (this.role !== 'member') return observed();
    const lane = `${this.name} ${formatGroupKind(write.kind)}`;
    const scope = new AbortScope(...signals);
    return this.#writeLimiter.inTurn(lane, scope, observed, writer).finally(() => scope.release());
  }

  async flushEvents(signal: AbortSignal): Promise<void> {
    await this.#events?.flush(signal);
  }

  setCredentials(credentials: Connection['credentials']): void {
    this.#requester.setCredentials(credentials);
    if (this.channel.state.name !== 'ready') this.channel.probe();
    this.cache.retryNow();
  }

  close(reason: Error): void {
    this.#life.abort(reason);
    const upstream = this.sharedFeed?.upstream;
    if (upstream) upstream.#downstream.delete(this);
    this.kinds.close();
    this.cache.close(reason);
    this.#events?.close();
    this.channel.close();
    this.#requester.close();
  }

  #openFeed(spec: WatchSpec, sink: Sink): Feed {
    const { feed, pacer, role } = this.#options;
    if (feed?.serves(spec.kind)) return feed.open(spec, sink);
    const isMember = role === 'member';
    return new Reflector(this.channel, spec, sink, {
      log: this.log,
      schemaVersion: spec.kind.builtIn ? undefined : () => this.#schemaVersions.of(spec.kind),
      sizeLimit: this.#sizeLimit,
      pacer,
      // A member's address may lead to another cluster after a disconnect.
      relistAfterDisconnect: isMember,
      // A list from the server's own cache is not paged, and a member's replies have a size limit.
      mayLag: !isMember,
    });
  }

  #healthChanged(previous: HealthState): void {
    const { state, label } = this.channel;
    const upstream = this.sharedFeed?.upstream?.channel;
    // The connection may be dead, and only the upstream replaces it. One that is down probes by itself.
    if (state.name === 'unreachable' && upstream && !('reason' in upstream.state)) upstream.probe();
    if ('reason' in state) this.log.error(`cannot use ${label}: ${state.reason}`);
    else if ('reason' in previous) {
      this.log.info(`${label} answers again`);
      for (const informer of this.cache.informers()) informer.recover();

      this.kinds.pollSoon();
      for (const listener of this.recoveryListeners) listener();
    }
    for (const cluster of this.#downstream) cluster.#options.changed?.();
    this.#options.changed?.();
  }

  #slownessChanged(): void {
    const { slowness, label } = this.channel;
    if (slowness) this.log.warn(`${label} is slow: ${slowness}`);
    else for (const listener of this.recoveryListeners) listener();
    this.#options.changed?.();
  }

  /** A cluster that lets us sign in, and refuses every watch, shows as forbidden. */
  #informersChanged(): void {
    const refusals = this.cache
      .essentialInformers()
      .map(({ state }) =>
        state.name === 'failed' && isForbidden(state.error) ? state.error.message : undefined,
      );
    if (refusals.length === 0 && this.#refusal === undefined) return;
    const refusal = refusals.every(Boolean) ? refusals[0] : undefined;
    if (Boolean(refusal) === Boolean(this.#refusal)) return;
    this.#refusal = refusal;
    this.#options.changed?.();
  }
}
