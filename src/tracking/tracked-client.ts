/*
 * A read is a subscription. This file is where a call of `ctx` becomes one.
 *
 * Guarantees:
 *   - A read subscribes first and reads second, so no change can fall between the two. It subscribes
 *     whether or not it finds anything, and also if it throws.
 *   - A read answers only from a cache that is `ready`. It waits while the cache syncs, and throws
 *     while the cache has failed. It never reports an object as absent because it could not look.
 *   - A `get` of an object outside its entry's selectors goes to the server, and wakes its reader all
 *     the same (`outside-read.ts`).
 *   - A run's own writes do not wake it, unless they change which objects one of its lists has.
 *   - Only declared kinds can be read or written (`DeclaredKinds`), except through `ctx.live`.
 *   - Every write goes through the cluster's cache, so the next read sees it (`cache/mutation-cache.ts`).
 *   - Every call belongs to its run (`CallScope`): it ends with the run's signal, and a write is refused
 *     once this replica has lost its Lease.
 *
 * Subscriptions live in the key's `Dependencies`. A run that returns drops those that it did not use.
 *
 * What can go wrong: a call that fails because of its cluster is noted in `failedClusters`, even if the
 * user's code catches the error. Nothing is then pruned in that cluster, the key is retried, and the
 * cluster's recovery wakes it. `failures.ts` says which errors count.
 */
import type { Informer } from '../cache/informer.js';
import { createQuery, type IndexTerm, type Query } from '../cache/query.js';
import { readCached, readObject, readObjects, type Read } from '../cache/reads.js';
import { UnavailableError } from '../cache/unavailable.js';
import type { ApiReply, ApiStream, Channel } from '../client/channel.js';
import { isPathSegment, keyOf } from '../client/paths.js';
import { ResourceClient } from '../client/resource-client.js';
import type { Client, DiscoveredResource, KindQuery } from '../client/types.js';
import type { Cluster } from '../cluster/cluster.js';
import type { CachedListOptions, ClusterReads } from '../definition/cluster-context.js';
import { StillSyncingError } from '../definition/errors.js';
import { formatFields, meetsFields, parseFields } from '../objects/field-selectors.js';
import { merged } from '../objects/json.js';
import { formatGroupKind, type Resource } from '../objects/resource.js';
import type { SecretRedactor } from '../objects/secret-redactor.js';
import { formatLabels, meetsLabels, parseLabels } from '../objects/selectors.js';
import {
  formatKey,
  type KubernetesObject,
  type ObjectKey,
  type ObjectRef,
} from '../objects/types.js';
import { abortable, AbortScope, type Signal } from '../support/abort.js';
import { KubeloopError } from '../support/errors.js';
import { lazyProperty } from '../support/lazy.js';
import type { CallScope } from './call-scope.js';
import type { DeclaredKinds, WatchSource } from './declared-kinds.js';
import type { Dependencies } from './dependencies.js';
import { countsAsFailure, isOutage } from './failures.js';
import { createLiveClient } from './live-client.js';
import type { CallObserver } from './observer.js';
import { mayLeaveOut, OutsideRead } from './outside-read.js';
import { ReadSubscription } from './read-subscription.js';

export interface TrackedClientOptions {
  readonly callScope: CallScope;
  readonly declaredKinds: DeclaredKinds;
  readonly dependencies: Dependencies;
  readonly observer?: CallObserver;
  /** Is given every Secret that a call sends or returns. */
  readonly redactor?: SecretRedactor;
  readonly fieldManager: string;
  /** The namespace of a bare name. */
  readonly namespace: string | undefined;
  /** The cluster's name. */
  readonly name: string;
  /** Whether it is the cluster of the reconciled object. */
  readonly isHome: boolean;
  /** If false, a read throws while its cache syncs, and the reader is woken when it has. */
  readonly waits?: boolean;
  /** Cancels this client's calls before the run ends. */
  readonly signal?: Signal;
  /** Finds the cluster, or throws why it cannot be used. */
  cluster(): Cluster | Promise<Cluster>;
}

/** Outside the hub, reads stop waiting for a cache that has been syncing for this long. */
const memberSyncTimeoutMs = 10_000;

const withLive = lazyProperty<'live', Client>('live');

/** One run's reads and writes in one cluster. */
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
    return this.withLive(this.cachedReads());
  }

  withLive<T extends object>(context: T): T & Pick<ClusterReads, 'live'> {
    return withLive(context, () => (this.#live ??= createLiveClient(this)));
  }

  cachedReads(): Omit<ClusterReads, 'live'> {
    return {
      get: (kind, ref) => this.call((cluster) => this.get(cluster, kind, ref)),
      list: (kind, options) => this.call((cluster) => this.#list(cluster, kind, options)),
      kind: (query) => this.call((cluster) => this.#kind(cluster, query)),
    };
  }

  /** Uncached, and for use within `call` only. The cache learns of its writes. */
  get client(): Client {
    return (this.#client ??= this.#createClient(this.#cluster!));
  }

  /** Runs one call of `ctx` as part of the run. `isFailure` says which errors count against the cluster. */
  call<T>(
    work: (cluster: Cluster) => Promise<T>,
    isFailure: (error: unknown, isHome: boolean) => boolean = countsAsFailure,
  ): Promise<T> {
    const { callScope, redactor, signal } = this.options;
    return callScope.track(async () => {
      try {
        this.#cluster ??= await (signal
          ? abortable(Promise.resolve(this.options.cluster()), signal)
          : this.options.cluster());
        this.#checkPresent(this.#cluster);
        const result = await work(this.#cluster);
        redactor?.addFrom(result);
        return result;
      } catch (error) {
        this.noteError(error, isFailure);
        throw error;
      }
    });
  }

  /** Has the key retried if the error is a failure, and woken when the cluster recovers from an outage. */
  noteError(error: unknown, isFailure: (error: unknown, isHome: boolean) => boolean): void {
    const { callScope, name, isHome, signal } = this.options;
    if (isOutage(error)) this.#awaitRecovery();
    // After a cancelled call the run has not seen or written all that it meant to.
    const counts = signal?.aborted || isFailure(error, isHome);
    if (counts && !callScope.failedClusters.has(name)) callScope.failedClusters.set(name, error);
  }

  keyOf(kind: Resource, ref: ObjectRef): ObjectKey {
    return keyOf(kind, ref, this.options.namespace);
  }

  get<T extends KubernetesObject>(
    cluster: Cluster,
    kind: Resource<T>,
    ref: ObjectRef,
  ): Promise<T | undefined> {
    const key = this.keyOf(kind, ref);
    const source = this.options.declaredKinds.resolve(cluster, { kind, namespace: key.namespace });
    // No object can have such a name, and it must not be taken for another's key.
    if (!isPathSegment(key.name) || !isPathSegment(key.namespace ?? ''))
      return Promise.resolve(undefined);
    return this.getFrom(cluster, source, key) as Promise<T | undefined>;
  }

  async getFrom(
    cluster: Cluster,
    source: WatchSource,
    key: ObjectKey,
  ): Promise<KubernetesObject | undefined> {
    const { dependencies, callScope } = this.options;
    const id = formatKey(key);
    const read = this.subscribe(cluster, source, id);
    const object = await readObject(read, key, { confirmMiss: true });
    const { informer } = read;
    if (!mayLeaveOut(informer, key)) return object;
    const outside = (): OutsideRead =>
      dependencies.use(
        cluster,
        `${source.id} outside ${id}`,
        () => new OutsideRead(cluster, informer, source.entry, key, dependencies),
      );
    callScope.checkActive();
    if (!informer.store.objects.has(id)) outside().saw(object);
    // Only then is it known: the run may yet create the object within the selectors, or take it out.
    callScope.onEnd(() => {
      if (!informer.store.objects.has(id) && !callScope.abortReason) outside().open();
    });
    return object;
  }

  /** The objects under an index term, as they are cached. */
  indexed(cluster: Cluster, source: WatchSource, term: IndexTerm): Promise<KubernetesObject[]> {
    const query = createQuery({ terms: [term] });
    return readCached(this.subscribe(cluster, source, query), query);
  }

  /** Registers the reader before anything is read. With `quiet`, only the cache's recovery wakes it. */
  subscribe(
    cluster: Cluster,
    source: WatchSource,
    target: string | Query,
    { quiet = false, isList = false, ignoresWakeOn = false } = {},
  ): Read {
    const { dependencies, declaredKinds, callScope } = this.options;
    callScope.checkActive();
    // `join` gives a flat string. A template literal would keep each of its parts in memory.
    const id = [source.id, Number(quiet), typeof target === 'string' ? target : target.id].join(
      ' ',
    );
    const subscription = dependencies.use(
      cluster,
      id,
      () =>
        new ReadSubscription(
          cluster.name,
          declaredKinds.acquire(cluster, source),
          source.entry,
          target,
          dependencies,
          quiet,
        ),
    );
    subscription.ignoresWakeOn ||= ignoresWakeOn;
    if (isList) dependencies.noteList(subscription);
    const { informer } = subscription;
    const ready = async (): Promise<void> => {
      const scope = new AbortScope(callScope.abortScope, this.options.signal);
      const syncTimeout = Math.min(
        source.entry.syncTimeout ?? Infinity,
        cluster.role === 'hub' ? Infinity : memberSyncTimeoutMs,
      );
      const remaining = informer.stateSince + syncTimeout - performance.now();
      const late = (): Error => stillSyncing(cluster, informer);
      if (this.options.waits === false || remaining <= 0) scope.abort(late());
      else if (remaining < Infinity) scope.abortAfter(remaining, late);
      await informer.whenReady(scope.signal, subscription).finally(() => scope.release());
      await cluster.timeSlicer.inTurn(undefined);
    };
    return { informer, channel: this.#runChannel(cluster), ready };
  }

  /** Wakes the reader when the cluster can be used again. */
  #awaitRecovery(): void {
    const cluster = this.#cluster;
    const { dependencies, callScope } = this.options;
    if (!cluster || callScope.abortScope.aborted) return;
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
    const source = this.options.declaredKinds.resolve(cluster, { kind, namespace, selection });
    const { entry, spec } = source;
    const terms = Object.entries(options.index ?? {}).map(([name, value]) => {
      const indexer = entry.indexes.get(name);
      if (indexer) return { indexer, values: typeof value === 'string' ? [value] : value.slice() };
      throw new KubeloopError(
        `${kind.kind} has no index "${name}"; add it to the indexes of its entry in uses`,
      );
    });
    // The watch has applied its own field selectors already.
    const fields = selection.fields.filter(
      (it) => !entry.fields.some((own) => formatFields([own]) === formatFields([it])),
    );
    if (spec.metadataOnly && fields.some(({ path }) => !path.startsWith('metadata.'))) {
      throw new KubeloopError(
        `only the metadata of ${kind.kind} is cached, so a list cannot select by other fields; put the fields, or cache: 'full', in its entry in uses`,
      );
    }
    const name = fields.find(({ path, equal }) => equal && path === 'metadata.name')?.value;
    const isOneKey = name && terms.length === 0 && (namespace || kind.scope === 'Cluster');
    if (isOneKey && isPathSegment(name) && isPathSegment(namespace ?? '')) {
      // A read by key needs no index, and does not refresh the stale keys of other objects.
      const key = { namespace, name };
      const object = await readObject(
        this.subscribe(cluster, source, formatKey(key), { isList: true }),
        key,
      );
      const isSelected =
        object &&
        meetsLabels(selection.labels, object.metadata.labels) &&
        meetsFields(fields, object);
      return isSelected ? [object as T] : [];
    }
    const query = createQuery({ namespace, labels: selection.labels, fields, terms });
    const remote = { namespace, labels: formatLabels(selection.labels) };
    const read = this.subscribe(cluster, source, query, { isList: true });
    return readObjects(read, query, remote) as Promise<T[]>;
  }

  #kind(
    cluster: Cluster,
    { group, kind, version }: KindQuery,
  ): Promise<DiscoveredResource | undefined> {
    const { dependencies, declaredKinds, callScope } = this.options;
    const query = { group, kind, version };
    callScope.checkActive();
    const subscription = dependencies.follow(
      cluster,
      `kind ${formatGroupKind(query)} ${version}`,
      { type: 'kind', cluster: cluster.name, kind: query },
      (wake) => cluster.kinds.subscribe(query, declaredKinds.isDynamic, wake),
    );
    return abortable(abortable(subscription.read(), callScope.abortScope), this.options.signal);
  }

  #checkPresent({ signal }: Cluster): void {
    if (signal.aborted) throw new UnavailableError((signal.reason as Error).message);
  }

  #createClient(cluster: Cluster): Client {
    const { namespace, fieldManager, dependencies, observer, redactor, callScope, signal } =
      this.options;
    return new ResourceClient({
      channel: this.#runChannel(cluster),
      discovery: cluster.discovery,
      namespace: () => namespace,
      fieldManager,
      log: cluster.log,
      lifetime: () => callScope.untilEnd(signal),
      observe: (write, send, callSignal) => {
        redactor?.addWrite(write);
        const sendInTurn = (): Promise<ApiReply> =>
          cluster.write(write, send, dependencies, [callScope.abortScope, signal, callSignal]);
        return observer ? observer.write(cluster, write, this.client, sendInTurn) : sendInTurn();
      },
    });
  }

  /** The cluster's channel, ended by the run's signal and closed to a replica that lost its Lease. */
  #runChannel({ channel, timeSlicer }: Cluster): Channel {
    const { callScope, signal } = this.options;
    return (this.#channel ??= {
      label: channel.label,
      formats: channel.formats,
      async send(given) {
        callScope.checkActive();
        // Again at each try, since a rate limit or a `Retry-After` can outlast the Lease.
        const request =
          given.method === 'GET'
            ? given
            : merged(given, { check: () => callScope.checkMayWrite() });
        request.check?.();
        if (!request.signal && !signal)
          return channel
            .send(merged(request, { signal: callScope.abortScope }))
            .then(timeSlicer.inTurn);
        const scope = new AbortScope(callScope.abortScope, signal, request.signal);
        return channel
          .send(merged(request, { signal: scope }))
          .finally(() => scope.release())
          .then(timeSlicer.inTurn);
      },
      async watch(request) {
        const scope = new AbortScope(callScope.abortScope, signal, request.signal);
        return releasing(scope, channel.watch({ ...request, signal: scope }));
      },
    });
  }
}

function stillSyncing({ channel }: Cluster, { spec, stateSince }: Informer): Error {
  return new StillSyncingError(
    `the cache of ${spec.kind.kind} in ${channel.label} has not synced yet`,
    performance.now() - stateSince,
  );
}

async function releasing(scope: AbortScope, opening: Promise<ApiStream>): Promise<ApiStream> {
  const stream = await opening.catch((error: unknown) => {
    scope.release();
    throw error;
  });
  const chunks = (async function* () {
    try {
      yield* stream.chunks;
    } finally {
      scope.release();
    }
  })();
  return { contentType: stream.contentType, chunks };
}
