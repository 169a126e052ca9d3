import { isUnavailable } from '../cache/unavailable.js';
import type { Connection } from '../client/connection.js';
import type { Cluster } from '../cluster/cluster.js';
import type { ClusterReads } from '../definition/cluster-context.js';
import { HUB } from '../definition/entries.js';
import { namesKind, parseUses } from '../definition/kind-entry.js';
import type { ClusterProvider, ClusterSpec, ProviderContext } from '../definition/provider.js';
import { canonicalJson } from '../objects/json.js';
import type { Resource } from '../objects/resource.js';
import type { SecretRedactor } from '../objects/secret-redactor.js';
import { backoff } from '../support/clock.js';
import { KubeloopError } from '../support/errors.js';
import { errorFields, type Logger } from '../support/log.js';
import { CallScope } from '../tracking/call-scope.js';
import { DeclaredKinds } from '../tracking/declared-kinds.js';
import { Dependencies } from '../tracking/dependencies.js';
import { secretsReadBy } from '../tracking/read-subscription.js';
import { TrackedClient } from '../tracking/tracked-client.js';
import type { FleetEnv } from './fleet-env.js';

const listingTimeoutMs = 60_000;

/** Keeps one provider's list of members current. */
export class ProviderLoop {
  readonly name: string;
  /** The last list that it gave. */
  specs: readonly ClusterSpec[] | undefined;
  /** Why the last try failed. */
  error: Error | undefined;
  readonly #provider: ClusterProvider;
  readonly #env: FleetEnv;
  readonly #redactor: SecretRedactor;
  readonly #log: Logger;
  readonly #declaredKinds: DeclaredKinds;
  readonly #listed: (news: { recovered: boolean }) => void;
  readonly #dependencies = new Dependencies(() => this.wake());
  #callScope: CallScope | undefined;
  #due = false;
  /** The last list was given although a read had failed. */
  #partial = false;
  /** Whether it has ever listed with no failed read. */
  #wasWhole = false;
  #failures = 0;
  #stopped = false;
  #cancelTimer: (() => void) | undefined;

  constructor(
    provider: ClusterProvider,
    env: FleetEnv,
    listed: (news: { recovered: boolean }) => void,
  ) {
    this.name = provider.name;
    this.#provider = provider;
    this.#env = env;
    this.#listed = listed;
    this.#redactor = env.redactor.scope(() => secretsReadBy(this.#dependencies));
    this.#log = this.#redactor.logger(env.log.child({ provider: provider.name }));
    this.#declaredKinds = new DeclaredKinds(`provider "${provider.name}"`, parseUses(provider), {
      pins: false,
    });
    this.wake();
  }

  get isBusy(): boolean {
    return this.#due || this.#callScope !== undefined;
  }

  /** Whether its list can be taken as proof that a cluster has left. */
  get isCurrent(): boolean {
    return this.specs !== undefined && !this.error && !this.#partial;
  }

  /**
   * Whether every list so far was given while one of its reads failed, as happens while its caches
   * first sync.
   */
  get isFilling(): boolean {
    return this.#partial && !this.#wasWhole;
  }

  /** Whether its `uses` names the kind. */
  usesKind(kind: Resource): boolean {
    return this.#declaredKinds.entries.some((entry) => namesKind(entry, kind));
  }

  stop(reason: Error): void {
    this.#stopped = true;
    this.#cancelTimer?.();
    this.#callScope?.abort(reason);
    this.#dependencies.clear();
  }

  wake(): void {
    if (this.#stopped || this.#due) return;
    this.#due = true;
    if (!this.#callScope) this.#schedule(0);
  }

  #schedule(delay: number): void {
    this.#cancelTimer?.();
    const list = (): void => void this.#list();
    if (delay > 0) this.#cancelTimer = this.#env.clock.after(delay, list);
    else {
      const immediate = setImmediate(list);
      this.#cancelTimer = () => clearImmediate(immediate);
    }
  }

  async #list(): Promise<void> {
    this.#due = false;
    const callScope = (this.#callScope = new CallScope({
      mayWrite: this.#env.mayWrite,
      timeout: listingTimeoutMs,
    }));
    const wasCurrent = this.isCurrent;
    this.#dependencies.begin();
    try {
      const listing = callScope.perform(async () =>
        this.#provider.clusters(this.#context(callScope)),
      );
      this.specs = checked(await callScope.withinTimeout(listing));
      this.#dependencies.commit();
      this.error = undefined;
      this.#partial = callScope.failedClusters.size > 0;
      this.#wasWhole ||= !this.#partial;
      if (!this.#partial) this.#failures = 0;
    } catch (thrown) {
      const error = thrown instanceof Error ? thrown : new KubeloopError(String(thrown));
      this.#fail(this.#redactor.redactError(error));
    }
    callScope.end();
    this.#redactor.release();
    this.#callScope = undefined;
    if (this.#stopped) return this.#dependencies.clear();
    this.#listed({ recovered: this.isCurrent && !wasCurrent });
    const retry =
      this.error || callScope.failedClusters.size > 0
        ? backoff(++this.#failures, 200, 30_000)
        : Infinity;
    const delay = this.#due ? 0 : Math.min(retry, callScope.requeueDelay ?? Infinity);
    if (delay < Infinity) this.#schedule(delay);
  }

  #fail(error: Error): void {
    const known = this.#stopped || isUnavailable(error) || error.message === this.error?.message;
    this.#log[known ? 'debug' : 'error'](errorFields(error), 'cannot list the member clusters');
    this.error = error;
  }

  #context(callScope: CallScope): ProviderContext {
    const { hub, connection, operator } = this.#env;
    const readsOf = (cluster: () => Cluster, waits?: boolean): ClusterReads =>
      new TrackedClient({
        callScope,
        declaredKinds: this.#declaredKinds,
        dependencies: this.#dependencies,
        redactor: this.#redactor,
        fieldManager: operator,
        namespace: connection.namespace ?? 'default',
        name: HUB,
        isHome: true,
        waits,
        cluster,
      }).reads();
    return {
      ...readsOf(() => hub),
      connection,
      connect: (address, options) => readsOf(() => this.#endpoint(address), options?.wait),
      event: (event) => this.#record(event),
      previous: this.specs ?? [],
      requeueAfter: (ms) => callScope.requeueAfter(ms),
      log: this.#log,
      signal: callScope.abortScope.signal,
    };
  }

  /**
   * A provider repeats an Event at each listing for as long as the problem lasts. Only the first is
   * written.
   */
  #record({ type = 'Normal', component, ...event }: Parameters<ProviderContext['event']>[0]): void {
    const { hub, operator, mayWrite } = this.#env;
    if (!mayWrite()) return;
    const id = JSON.stringify([event.object.metadata.uid, event.reason, event.message]);
    this.#dependencies.use(this, id, () => {
      const said = this.#redactor.redact({ reason: event.reason, message: event.message });
      hub.events.record({ ...event, ...said, type, component: component ?? operator });
      return { release: () => {} };
    });
  }

  #endpoint(connection: Connection): Cluster {
    const { endpoints } = this.#env;
    return this.#dependencies.use(endpoints, canonicalJson(connection), () =>
      endpoints.acquire(connection),
    ).cluster;
  }
}

function checked(specs: readonly ClusterSpec[]): readonly ClusterSpec[] {
  if (Array.isArray(specs) && specs.every((it) => typeof it?.name === 'string' && it.name !== ''))
    return specs;
  throw new KubeloopError(
    'clusters() must give an array of {name, connection}, with no empty name',
  );
}
