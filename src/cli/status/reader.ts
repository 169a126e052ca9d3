import { Cache } from '../../cache/cache.js';
import { CallbackLog } from '../../cache/callback-log.js';
import type { Informer } from '../../cache/informer.js';
import { KindTracker, type KindSubscription } from '../../cache/kind-tracker.js';
import { Reflector } from '../../cache/reflector.js';
import { transformed, type Transform } from '../../cache/transform.js';
import type { Connection } from '../../client/connection.js';
import { Discovery } from '../../client/discovery.js';
import { isForbidden } from '../../client/errors.js';
import { isPathSegment } from '../../client/paths.js';
import { getObject } from '../../client/reads.js';
import { Requester } from '../../client/requester.js';
import { formatGroupKind, type Resource } from '../../objects/resource.js';
import { formatKey, type KubernetesObject, type ObjectKey } from '../../objects/types.js';
import { readerTransforms, type Reader } from '../../operators/resource-group/tools.js';
import type { ComputeOptions } from '../../status.js';
import { AbortScope, Notifier } from '../../support/abort.js';
import { KubeloopError } from '../../support/errors.js';
import { createLogger } from '../../support/log.js';

/** An object that is not watched is asked for at most this often. */
const minGetIntervalMs = 1000;

interface Fetch {
  readonly object: Promise<KubernetesObject | undefined>;
  readonly at: number;
}

/** Reads with a watch for each kind and namespace, since a CI job may have rights in only some namespaces. */
export class WatchingReader implements Reader {
  readonly #channel: Requester;
  readonly #cache: Cache;
  readonly #tracker: KindTracker;
  readonly #transformOf: (kind: Resource) => Transform | undefined;
  readonly #syncTimeout: number;
  readonly #discovery = new Discovery();
  readonly #changes = new Notifier();
  readonly #kinds = new Map<string, KindSubscription>();
  readonly #informers = new Map<string, Informer>();
  readonly #fetches = new Map<string, Fetch>();

  constructor(connection: Connection, options: ComputeOptions, syncTimeout: number) {
    // Failures show in the rows that they concern.
    const log = createLogger({ level: 'silent' });
    this.#channel = new Requester(connection, { log, userAgent: 'kubeloop' });
    const callbackLog = new CallbackLog();
    this.#cache = new Cache({
      log,
      announce: 'debug',
      feed: (spec, sink) => new Reflector(this.#channel, spec, sink, { mayLag: true }),
      callbackFailed: (failure) => callbackLog.report(failure, log, this.label),
      changed: this.#changed,
    });
    this.#tracker = new KindTracker(this.#channel, this.#discovery, this.#cache);
    this.#transformOf = readerTransforms(options);
    this.#syncTimeout = syncTimeout;
  }

  get label(): string {
    return this.#channel.label;
  }

  readonly live: Reader['live'] = {
    kind: (query) => this.#discovery.kind(this.#channel, query),
    get: (kind, key) => this.#fetch(kind, key),
  };

  readonly kind: Reader['kind'] = (query) => {
    const id = formatGroupKind(query);
    const known = this.#kinds.get(id) ?? this.#tracker.subscribe(query, false, this.#changed);
    this.#kinds.set(id, known);
    return known.read();
  };

  readonly get: Reader['get'] = async (kind, { namespace, name }) => {
    if (!isPathSegment(name) || !isPathSegment(namespace ?? '')) return undefined;
    const key = { namespace: namespace || undefined, name };
    const informer = this.#informerOf(kind, key.namespace);
    try {
      if (informer.state.name !== 'ready') await this.#whenReady(informer);
      return informer.store.objects.get(formatKey(key));
    } catch (error) {
      if (!isForbidden(error)) throw error;
      // Whoever may apply an object may get it, but perhaps not list its kind.
      const object = await this.#fetch(kind, key);
      const { transform } = informer.spec;
      return object && transform ? transformed(object, transform, informer.callbackFailed) : object;
    }
  };

  /** Throws if the server cannot be reached, or refuses the credentials. */
  async checkAccess(): Promise<void> {
    await this.live.kind({ group: '', kind: 'Namespace' });
  }

  nextChange(): Promise<void> {
    return this.#changes.next();
  }

  close(): void {
    this.#tracker.close();
    this.#cache.close(new KubeloopError('the command has ended'));
    this.#channel.close();
  }

  #changed = (): void => this.#changes.notify();

  #fetch(kind: Resource, { namespace, name }: ObjectKey): Fetch['object'] {
    const key = { namespace: namespace || undefined, name };
    const id = `${kind.apiVersion} ${kind.plural} ${formatKey(key)}`;
    const at = performance.now();
    const last = this.#fetches.get(id);
    if (last && at - last.at < minGetIntervalMs) return last.object;
    const object = getObject(this.#channel, kind, key);
    this.#fetches.set(id, { object, at });
    return object;
  }

  #informerOf(kind: Resource, namespace: string | undefined): Informer {
    const id = `${kind.apiVersion} ${kind.plural} ${namespace ?? ''}`;
    let informer = this.#informers.get(id);
    if (!informer) {
      const transform = this.#transformOf(kind);
      const spec = { kind, namespace, labels: [], fields: [], metadataOnly: false, transform };
      ({ informer } = this.#cache.acquire(spec));
      informer.listen(this.#changed);
      this.#informers.set(id, informer);
    }
    return informer;
  }

  async #whenReady(informer: Informer): Promise<void> {
    const left = informer.stateSince + this.#syncTimeout - performance.now();
    const late = (): Error =>
      new KubeloopError(`${this.label} has not listed ${informer.spec.kind.plural} yet`);
    const scope = new AbortScope();
    if (left > 0) scope.abortAfter(left, late);
    else scope.abort(late());
    await informer.whenReady(scope.signal).finally(() => scope.release());
  }
}
