import { Cache } from '../cache/cache.js';
import { watchId, type Feed, type Sink, type WatchSpec } from '../cache/feed.js';
import { largestMessage } from '../cache/size-guard.js';
import { KindTracker } from '../cache/kind-tracker.js';
import { Reflector } from '../cache/reflector.js';
import { everyCluster, logicalClusterOf, WildcardWatch } from '../cache/wildcard.js';
import type { Connection } from '../client/connection.js';
import { Discovery } from '../client/discovery.js';
import { isForbidden } from '../client/errors.js';
import { Formats } from '../client/formats.js';
import { Requester } from '../client/requester.js';
import { ResourceClient } from '../client/resource-client.js';
import type { Client } from '../client/types.js';
import { formatGroupKind } from '../objects/resource.js';
import { formatKey, type GroupKind } from '../objects/types.js';
import { AbortScope } from '../support/abort.js';
import type { Logger } from '../support/log.js';
import type { ClusterInfo } from '../definition/context.js';
import { EventRecorder } from './event-recorder.js';
import type { RuntimeEnv } from './runtime-env.js';
import { CircuitBreaker, type HealthState, type HealthTimeouts } from './circuit-breaker.js';
import type { ListPacer } from './list-pacer.js';

/** An `endpoint` is an address that a provider reads from. */
export type Role = 'hub' | 'member' | 'endpoint';

export interface ClusterOptions {
  readonly name: string;
  readonly role: Role;
  readonly connection: Connection;
  readonly sizeLimit?: number;
  /** Shared with the members whose lists take turns with its own. */
  readonly pacer?: ListPacer;
  readonly wildcard?: {
    readonly endpoint: Cluster;
    readonly logicalCluster: string;
    readonly kinds?: readonly string[];
  };
  /** Its state has changed. */
  changed?(): void;
}

// Nothing works without the hub, so it gets time. A member must not hold up the others.
const hubPatience: HealthTimeouts = { silence: 10_000, probe: 10_000, retry: 5000 };
const memberPatience: HealthTimeouts = { silence: 1000, probe: 3000, retry: 10_000 };
const memberRequestTimeout = 15_000;
const defaultSizeLimit = 256 * 2 ** 20;

/** One server, with everything that lives and ends with it. */
export class Cluster {
  readonly name: string;
  readonly role: Role;
  readonly log: Logger;
  readonly channel: CircuitBreaker;
  readonly discovery = new Discovery();
  readonly cache: Cache;
  readonly kinds: KindTracker;
  /** Not tied to any run. */
  readonly client: Client;
  /** Called when it can be used again. */
  readonly recoveryListeners = new Set<() => void>();
  readonly #options: ClusterOptions;
  readonly #requester: Requester;
  /** Only members have one. */
  readonly #sizeLimit: number | undefined;
  readonly #life = new AbortScope();
  readonly #wildcards = new Map<string, WildcardWatch>();
  /** The members whose watches this endpoint serves. */
  readonly #tenants = new Set<Cluster>();
  #events: EventRecorder | undefined;
  #refusal: string | undefined;

  constructor(options: ClusterOptions, services: RuntimeEnv) {
    const { name, role, connection, wildcard } = options;
    const { operator, metrics, tracer, requests } = services;
    const isHub = role === 'hub';
    this.name = name;
    this.role = role;
    this.#options = options;
    this.log = role === 'member' ? services.log.child({ cluster: name }) : services.log;
    this.#sizeLimit = role === 'member' ? (options.sizeLimit ?? defaultSizeLimit) : undefined;
    const deadline = requests.timeouts?.request ?? memberRequestTimeout;
    const formats = new Formats(this.log, services.parts);
    // kcp's virtual workspaces are not known to end a streamed list.
    formats.pagesOnly = role === 'endpoint' || wildcard !== undefined;
    this.#requester = new Requester(connection, {
      ...requests,
      formats,
      timeouts: isHub ? requests.timeouts : { ...requests.timeouts, request: deadline },
      largestReply: largestMessage(this.#sizeLimit),
      log: this.log,
      userAgent: `${operator} (kubeloop)`,
      cluster: role === 'member' ? name : undefined,
      metrics,
      metricsHost: (host) => services.hostLabel.of(host),
      tracer,
    });
    this.channel = new CircuitBreaker(this.#requester, {
      patience: isHub
        ? hubPatience
        : { ...memberPatience, call: role === 'member' ? deadline : undefined },
      through: services.intercept?.(this.#requester, this),
      presumeReady: wildcard !== undefined,
      changed: (previous) => this.#healthChanged(previous),
      slownessChanged: () => this.#slownessChanged(),
    });
    const spansClusters = /\/clusters\/\*\/*$/.test(connection.server);
    this.cache = new Cache({
      log: this.log,
      share: services.parts.share,
      announce: isHub ? 'info' : 'debug',
      feed: (spec, sink) =>
        spansClusters ? this.#share(spec, everyCluster, sink) : this.#feed(spec, sink),
      keyOf: spansClusters
        ? (it) => `${logicalClusterOf(it)}|${formatKey(it.metadata)}`
        : undefined,
      changed: () => this.#informersChanged(),
    });
    if (wildcard) wildcard.endpoint.#tenants.add(this);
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

  get wildcard(): ClusterOptions['wildcard'] {
    return this.#options.wildcard;
  }

  get status(): Pick<ClusterInfo, 'state' | 'reason'> {
    // A logical cluster's watches are its shard's, so it is down when that is.
    const shard = this.#options.wildcard?.endpoint.channel.state;
    const health = shard && 'reason' in shard ? shard : this.channel.state;
    if ('reason' in health) return { state: health.name, reason: health.reason };
    if (this.#refusal) return { state: 'forbidden', reason: this.#refusal };
    const { slowness } = this.channel;
    return slowness ? { state: 'slow', reason: slowness } : { state: health.name };
  }

  get events(): EventRecorder {
    if (!this.#events) {
      this.#events = new EventRecorder(this.client, this.log);
      if (this.signal.aborted) this.#events.close();
    }
    return this.#events;
  }

  /** Whether the kind comes from a watch that spans kcp's logical clusters. */
  sharesWatchOf(kind: GroupKind): boolean {
    const { wildcard } = this.#options;
    return wildcard !== undefined && wildcard.kinds?.includes(formatGroupKind(kind)) !== false;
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
    if (this.#options.wildcard) this.#options.wildcard.endpoint.#tenants.delete(this);
    this.kinds.close();
    this.cache.close(reason);
    this.#events?.close();
    this.channel.close();
    this.#requester.close();
  }

  #feed(spec: WatchSpec, sink: Sink): Feed {
    const { wildcard, pacer } = this.#options;
    if (!wildcard || !this.sharesWatchOf(spec.kind)) {
      return new Reflector(this.channel, spec, sink, { sizeLimit: this.#sizeLimit, pacer });
    }
    return wildcard.endpoint.#share(spec, wildcard.logicalCluster, sink);
  }

  #share(spec: WatchSpec, logicalCluster: string, sink: Sink): Feed {
    // kcp watches across clusters only across namespaces too.
    const whole = { ...spec, namespace: undefined };
    const id = watchId(whole);
    const watch =
      this.#wildcards.get(id) ??
      new WildcardWatch(this.channel, whole, () => this.#wildcards.delete(id));
    this.#wildcards.set(id, watch);
    return watch.attach(logicalCluster, spec.namespace, sink);
  }

  #healthChanged(previous: HealthState): void {
    const { state, label } = this.channel;
    if ('reason' in state) this.log.error(`cannot use ${label}: ${state.reason}`);
    else if ('reason' in previous) {
      this.log.info(`${label} answers again`);
      for (const informer of this.cache.informers()) informer.recover();
      for (const watch of this.#wildcards.values()) watch.retryNow();
      this.kinds.lookSoon();
      for (const listener of this.recoveryListeners) listener();
    }
    for (const tenant of this.#tenants) tenant.#options.changed?.();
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
