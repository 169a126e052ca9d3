import type { Informer } from '../cache/informer.js';
import { createQuery, type IndexTerm, type Query } from '../cache/query.js';
import { readCached, readObject, readObjects, type Read } from '../cache/reads.js';
import { UnavailableError } from '../cache/unavailable.js';
import type { ApiReply, ApiRequest, Channel } from '../client/channel.js';
import { Discovery } from '../client/discovery.js';
import { isPathSegment, keyOf } from '../client/paths.js';
import { ResourceClient } from '../client/resource-client.js';
import type { Client, DiscoveredResource, KindQuery } from '../client/types.js';
import { merged } from '../objects/json.js';
import { formatGroupKind, type Resource } from '../objects/resource.js';
import {
  formatFields,
  formatLabels,
  meetsFields,
  meetsLabels,
  parseFields,
  parseLabels,
} from '../objects/selectors.js';
import {
  formatKey,
  type KubernetesObject,
  type ObjectKey,
  type ObjectRef,
} from '../objects/types.js';
import { abortable, AbortScope } from '../support/abort.js';
import { KubeloopError } from '../support/errors.js';
import { lazyProperty } from '../support/lazy.js';
import type { CachedListOptions, ClusterReads } from '../definition/context.js';
import type { LoopDetector } from '../diagnostics/loop-detector.js';
import { StillSyncingError } from '../definition/errors.js';
import type { Cluster } from '../cluster/cluster.js';
import type { DeclaredKinds, WatchSource } from './declared-kinds.js';
import type { Dependencies } from './dependencies.js';
import { countsAsFailure, isOutage } from './failures.js';
import { ReadSubscription } from './read-subscription.js';
import type { CallScope } from './call-scope.js';

export interface TrackedClientOptions {
  readonly run: CallScope;
  readonly catalog: DeclaredKinds;
  readonly dependencies: Dependencies;
  readonly trace?: LoopDetector;
  readonly fieldManager: string;
  /** The namespace of a bare name. */
  readonly namespace: string | undefined;
  /** The cluster's name. */
  readonly name: string;
  readonly isHome: boolean;
  /** False turns a reader away from a cache that is syncing, to be woken when it has. */
  readonly waits?: boolean;
  /** Gives up the calls through this access before the run ends. */
  readonly signal?: AbortSignal;
  /** Finds the cluster, or throws why it cannot be used. */
  cluster(): Cluster | Promise<Cluster>;
}

/** How long the cache of a cluster other than the hub may sync before its readers are turned away. */
const memberSyncWait = 10_000;

const withLive = lazyProperty<'live', Client>('live');

/** One run's way into one cluster: tracked reads, and a client whose writes the cache learns of. */
export class TrackedClient {
  readonly options: TrackedClientOptions;
  #cluster: Cluster | undefined;
  #channel: Channel | undefined;
  #client: Client | undefined;
  #live: Client | undefined;

  constructor(options: TrackedClientOptions) {
    this.options = options;
  }

  /** The part of `ctx` that reads. */
  reads(): ClusterReads {
    const live = (): Client => (this.#live ??= this.#createLive());
    const tracked: Omit<ClusterReads, 'live'> = {
      get: (kind, ref) => this.call((cluster) => this.get(cluster, kind, ref)),
      list: (kind, options) => this.call((cluster) => this.#list(cluster, kind, options)),
      kind: (query) => this.call((cluster) => this.#kind(cluster, query)),
    };
    return withLive(tracked, live);
  }

  /** For use within `call`. Its failures are the caller's to judge. */
  get client(): Client {
    return (this.#client ??= this.#createClient(this.#runChannel(this.#cluster!)));
  }

  /** One call of `ctx`, as part of the run. */
  call<T>(
    work: (cluster: Cluster) => Promise<T>,
    isFailure: (error: unknown, isHome: boolean) => boolean = countsAsFailure,
  ): Promise<T> {
    const { run, name, isHome, trace } = this.options;
    return run.track(async () => {
      try {
        this.#cluster ??= await this.options.cluster();
        this.#checkPresent(this.#cluster);
        const result = await work(this.#cluster);
        trace?.secrets.addFrom(result);
        return result;
      } catch (error) {
        if (isOutage(error)) this.awaitRecovery(this.#cluster);
        if (isFailure(error, isHome) && !run.failedClusters.has(name))
          run.failedClusters.set(name, error);
        throw error;
      }
    });
  }

  keyOf(kind: Resource, ref: ObjectRef): ObjectKey {
    return keyOf(kind, ref, this.options.namespace);
  }

  async get<T extends KubernetesObject>(
    cluster: Cluster,
    kind: Resource<T>,
    ref: ObjectRef,
  ): Promise<T | undefined> {
    const key = this.keyOf(kind, ref);
    const source = this.options.catalog.resolve(cluster, { kind, namespace: key.namespace });
    // No object can have such a name, and it must not be taken for another's key.
    if (!isPathSegment(key.name) || !isPathSegment(key.namespace ?? '')) return undefined;
    return this.getFrom(cluster, source, key) as Promise<T | undefined>;
  }

  getFrom(cluster: Cluster, source: WatchSource, key: ObjectKey): Promise<KubernetesObject | undefined> {
    return readObject(this.subscribe(cluster, source, formatKey(key)), key, true);
  }

  /** The objects under an index term, as they are cached. */
  indexed(cluster: Cluster, source: WatchSource, term: IndexTerm): Promise<KubernetesObject[]> {
    const query = createQuery({ terms: [term] });
    return readCached(this.subscribe(cluster, source, query), query);
  }

  /** Registers the reader before anything is read. With `quiet`, only the cache's recovery wakes it. */
  subscribe(cluster: Cluster, source: WatchSource, target: string | Query, quiet = false): Read {
    const { dependencies, catalog, run } = this.options;
    run.checkActive();
    // Joined, since a template would keep each of its parts alive.
    const id = [source.id, Number(quiet), typeof target === 'string' ? target : target.id].join(
      ' ',
    );
    const subscription = dependencies.use(
      cluster,
      id,
      () =>
        new ReadSubscription(
          cluster.name,
          catalog.acquire(cluster, source),
          source.usage,
          target,
          dependencies,
          quiet,
        ),
    );
    const { informer } = subscription;
    const ready = async (): Promise<void> => {
      const scope = new AbortScope(run.scope, this.options.signal);
      const longest = Math.min(
        source.usage.syncTimeout ?? Infinity,
        cluster.role === 'hub' ? Infinity : memberSyncWait,
      );
      const patience = informer.stateSince + longest - performance.now();
      const late = (): Error => stillSyncing(cluster, informer);
      if (this.options.waits === false || patience <= 0) scope.abort(late());
      else if (patience < Infinity) scope.abortAfter(patience, late);
      await informer.whenReady(scope.signal, subscription).finally(() => scope.release());
    };
    return { informer, subscription, channel: this.#runChannel(cluster), ready };
  }

  /** Wakes the reader when the cluster can be used again. */
  awaitRecovery(cluster: Cluster | undefined): void {
    const { dependencies, run } = this.options;
    if (!cluster || run.scope.aborted) return;
    const topic = { type: 'recovery', cluster: cluster.name } as const;
    dependencies.follow(cluster, 'recovery', topic, (wake) => {
      cluster.recoveryListeners.add(wake);
      return { release: () => cluster.recoveryListeners.delete(wake) };
    });
  }

  async #list<T extends KubernetesObject>(
    cluster: Cluster,
    kind: Resource<T>,
    options: CachedListOptions = {},
  ): Promise<T[]> {
    const namespace = (kind?.scope === 'Namespaced' && options.namespace) || undefined;
    const selection = { labels: parseLabels(options.labels), fields: parseFields(options.fields) };
    const source = this.options.catalog.resolve(cluster, { kind, namespace, selection });
    const { usage, spec } = source;
    const terms = Object.entries(options.index ?? {}).map(([name, value]) => {
      const indexer = usage.indexes.get(name);
      if (indexer) return { indexer, values: [value] };
      throw new KubeloopError(
        `${kind.kind} has no index "${name}"; add it to the indexes of its entry in uses`,
      );
    });
    // The watch has applied its own field selectors already.
    const fields = selection.fields.filter(
      (it) => !usage.fields.some((own) => formatFields([own]) === formatFields([it])),
    );
    if (spec.metadataOnly && fields.some(({ path }) => !path.startsWith('metadata.'))) {
      throw new KubeloopError(
        `only the metadata of ${kind.kind} is cached, so a list cannot select by other fields; put the fields, or cache: 'full', in its entry in uses`,
      );
    }
    const name = fields.find(({ path, equal }) => equal && path === 'metadata.name')?.value;
    const isOneKey = name && terms.length === 0 && (namespace || kind.scope === 'Cluster');
    if (isOneKey && isPathSegment(name) && isPathSegment(namespace ?? '')) {
      // Read by its key, it needs no index, and waits for no doubt about its neighbours.
      const key = { namespace, name };
      const object = await readObject(this.subscribe(cluster, source, formatKey(key)), key, false);
      const isSelected =
        object &&
        meetsLabels(selection.labels, object.metadata.labels) &&
        meetsFields(fields, object);
      return isSelected ? [object as T] : [];
    }
    const query = createQuery({ namespace, labels: selection.labels, fields, terms });
    const remote = { namespace, labels: formatLabels(selection.labels) };
    return readObjects(this.subscribe(cluster, source, query), query, remote) as Promise<T[]>;
  }

  #kind(
    cluster: Cluster,
    { group, kind, version }: KindQuery,
  ): Promise<DiscoveredResource | undefined> {
    const { dependencies, catalog, run } = this.options;
    const query = { group, kind, version };
    run.checkActive();
    const subscription = dependencies.follow(
      cluster,
      `kind ${formatGroupKind(query)} ${version}`,
      { type: 'kind', cluster: cluster.name, kind: query },
      (wake) => cluster.kinds.subscribe(query, catalog.isDynamic, wake),
    );
    return abortable(abortable(subscription.read(), run.scope), this.options.signal);
  }

  #checkPresent({ signal }: Cluster): void {
    if (signal.aborted) throw new UnavailableError((signal.reason as Error).message);
  }

  #createLive(): Client {
    const client = this.#createClient(this.#liveChannel());
    this.options.trace?.witness?.followLive(client, this.options);
    return client;
  }

  #createClient(channel: Channel): Client {
    const { namespace, fieldManager, dependencies, trace } = this.options;
    return new ResourceClient({
      channel,
      discovery: this.#cluster?.discovery ?? new Discovery(),
      namespace: () => namespace,
      fieldManager,
      observe: async (write, send) => {
        const cluster = (this.#cluster ??= await this.call(async (it) => it));
        const observed = (): Promise<ApiReply> => cluster.cache.observe(write, send, dependencies);
        return trace ? trace.write(cluster, write, this.client, observed) : observed();
      },
    });
  }

  /** The cluster's channel, ended by the run's signal and closed to a replica that lost its Lease. */
  #runChannel({ channel }: Cluster): Channel {
    const { run, signal } = this.options;
    return (this.#channel ??= {
      label: channel.label,
      formats: channel.formats,
      async send(given) {
        run.checkActive();
        // Again at each try, since a rate limit or a `Retry-After` can outlast the Lease.
        const request =
          given.method === 'GET' ? given : merged(given, { check: () => run.checkMayWrite() });
        request.check?.();
        if (!request.signal && !signal) return channel.send(merged(request, { signal: run.scope }));
        const scope = new AbortScope(run.scope, signal, request.signal);
        return channel.send(merged(request, { signal: scope })).finally(() => scope.release());
      },
      async watch(request) {
        const scope = new AbortScope(run.scope, signal, request.signal);
        return releasing(scope, channel.watch({ ...request, signal: scope }));
      },
    });
  }

  #liveChannel(): Channel {
    const label = (): string => this.#cluster?.channel.label ?? `cluster "${this.options.name}"`;
    const formats = (): Channel['formats'] => this.#cluster?.channel.formats;
    const through =
      <T>(call: (channel: Channel, request: ApiRequest) => Promise<T>) =>
      (request: ApiRequest): Promise<T> =>
        this.call((cluster) => call(this.#runChannel(cluster), request), isOutage);
    return {
      get label() {
        return label();
      },
      get formats() {
        return formats();
      },
      send: through((channel, request) => channel.send(request)),
      watch: through((channel, request) => channel.watch(request)),
    };
  }
}

function stillSyncing({ channel }: Cluster, { spec, stateSince }: Informer): Error {
  return new StillSyncingError(
    `the cache of ${spec.kind.kind} in ${channel.label} has not synced yet`,
    performance.now() - stateSince,
  );
}

async function releasing(
  scope: AbortScope,
  opening: Promise<AsyncIterable<Buffer>>,
): Promise<AsyncIterable<Buffer>> {
  const chunks = await opening.catch((error: unknown) => {
    scope.release();
    throw error;
  });
  return (async function* () {
    try {
      yield* chunks;
    } finally {
      scope.release();
    }
  })();
}
