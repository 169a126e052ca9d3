/*
 * One run of an operator: the order in which its parts start and stop.
 *
 * Start:
 *   1. The probes, first of all, so that the kubelet gets an answer while the rest starts.
 *   2. The connection to the hub, the inspector and the metrics server.
 *   3. The webhooks. They come before the caches, since listing a kind may need its conversion webhook.
 *   4. The caches and the cluster providers.
 *   5. The controllers. With leader election or sharding, a replica first waits up to 10 s for its
 *      caches, so that it can work as soon as it is given something.
 *
 * A stop takes the same steps in reverse. No new run starts, and those under way get the grace period
 * to finish, while the Lease is still renewed. Then Events are flushed and the Lease is released.
 *
 * What can go wrong:
 *   - The API server is down or refuses: the start goes on, and `/readyz` says why it is not ready.
 *   - A part cannot start, or leadership is lost: it stops with no grace period, and `run` rejects.
 *   - Runs outlast the grace period: they are aborted, the Lease is left to expire, and `run` rejects.
 *   - A part fails to stop: that is logged, and the others still stop.
 */
import { CallbackLog } from '../cache/callback-log.js';
import { resolveConnection } from '../client/client.js';
import type { Connection } from '../client/connection.js';
import { SharedParts } from '../client/shared-parts.js';
import { BoundedLabel } from '../cluster/bounded-label.js';
import { Cluster, type ClusterEnv } from '../cluster/cluster.js';
import { EndpointPool } from '../cluster/endpoint-pool.js';
import type { RuntimeEnv } from '../cluster/runtime-env.js';
import { WriteLimiter } from '../cluster/write-limiter.js';
import { fullAssignment, type Assignment } from '../controller/assignment.js';
import { ControllerManager, type Unfinished } from '../controller/controller-manager.js';
import type { Observe } from '../controller/reconcile/observer.js';
import { HUB } from '../definition/entries.js';
import { flagsReaderOf } from '../definition/flags.js';
import { checkedNamespaces } from '../definition/kind-entry.js';
import { dropValues } from '../definition/state.js';
import { defaultConcurrency } from '../definition/types.js';
import type { Membership } from '../diagnostics/inspect/server.js';
import { LoopDetector } from '../diagnostics/loop-detector.js';
import type { FleetEnv } from '../fleet/fleet-env.js';
import { Fleet } from '../fleet/fleet.js';
import { hasSchema } from '../objects/resource.js';
import { SecretRedactor } from '../objects/secret-redactor.js';
import { formatKey } from '../objects/types.js';
import { abortable, AbortScope, whenAborted } from '../support/abort.js';
import { systemClock } from '../support/clock.js';
import { formatDuration } from '../support/duration.js';
import { KubeloopError } from '../support/errors.js';
import { createLogger, errorFields, type Logger } from '../support/log.js';
import { noMetrics } from '../support/metrics.js';
import { Teardown } from '../support/teardown.js';
import { TimeSlicer } from '../support/time-slicer.js';
import { createCoordination, type Coordination } from './coordinate.js';
import { reportFleets } from './metrics/fleet.js';
import { defineOperator, providersOf, type Operator, type WebhookServer } from './operator.js';
import type { RunOptions } from './options.js';
import {
  checkCaches,
  checkServer,
  declaredCaches,
  followCaches,
  unsyncedCaches,
} from './readiness.js';
import { createTracer } from './tracing.js';

/** The parts that do the work, once they exist. */
export interface Core {
  readonly fleet: Fleet;
  readonly manager: ControllerManager;
}

const eventFlushTimeoutMs = 2000;

/** One run of an operator: starts its parts in order, and stops them in reverse. */
export class Runtime {
  core: Core | undefined;
  /** Whether it has been given work to do. */
  isActive = false;
  /** A warning for each installed CRD that is older than the code's kind. */
  outdatedCrds: Promise<string[]> | undefined;
  readonly redactor = new SecretRedactor();
  readonly #operator: Operator;
  readonly #options: RunOptions;
  readonly #settings: Pick<RuntimeEnv, 'flags' | 'watchNamespaces' | 'state'>;
  readonly #intercept: ClusterEnv['intercept'];
  readonly #log: Logger;
  readonly #stopping: AbortScope;
  /** Aborts when a stop has finished waiting for runs. */
  readonly #drained = new AbortScope();
  /** Each step gets a signal that aborts at the end of the grace period. */
  readonly #teardown = new Teardown<[deadline: AbortSignal]>((error) =>
    this.#log.error(errorFields(error), 'a part failed to stop'),
  );
  #webhooks: WebhookServer | undefined;
  #coordination: Coordination | undefined;
  #failure: Error | undefined;
  #unfinished: Unfinished[] | undefined;

  constructor(operator: Operator, options: RunOptions, intercept?: ClusterEnv['intercept']) {
    if (options.shard && options.leaderElection) {
      throw new KubeloopError('sharding and leader election exclude each other; choose one');
    }
    this.#operator = defineOperator(operator);
    this.#options = options;
    this.#settings = {
      flags: flagsReaderOf(this.#operator, options.flags),
      watchNamespaces: checkedNamespaces(options.watchNamespaces),
      state: new Map(),
    };
    this.#intercept = intercept;
    this.#log = this.redactor.logger(options.log ?? createLogger());
    this.#stopping = new AbortScope(options.signal);
  }

  /** For what the process says beside the runtime, which may quote a Secret that a run has read. */
  get log(): Logger {
    return this.#log;
  }

  get memberViews(): NonNullable<Operator['memberViews']> {
    return this.#operator.memberViews ?? [];
  }

  get isStopping(): boolean {
    return this.#stopping.aborted;
  }

  async run(): Promise<void> {
    const { signal } = this.#stopping;
    try {
      if (!signal.aborted) await this.#start(signal);
      await whenAborted(signal);
    } catch (error) {
      if (!signal.aborted) this.#fail(error as Error);
    }
    await this.#stop();
    if (this.#failure) throw this.#failure;
  }

  /** Stops with no grace period. `run` rejects with the reason. */
  kill(reason: Error): void {
    this.#fail(reason);
  }

  #fail(error: Error): void {
    this.#failure ??= error;
    this.#stopping.abort();
  }

  async #start(signal: AbortSignal): Promise<void> {
    this.#teardown.add(() => dropValues(this.#settings.state, this.#log));
    await this.#serveProbes();
    const connection = await abortable(resolveConnection(this.#options), signal);
    const registry =
      this.#options.metrics && (await import('./metrics/registry.js')).createMetrics();
    this.#teardown.add(() => registry?.close());
    const env = await this.#createEnv(registry);
    // Here as well, since an `onDrop` may use the metrics, which close before the probes do.
    this.#teardown.add(() => dropValues(env.state, this.#log));
    const { recorderOf, onEvent } = (await this.#joinInspector()) ?? {};
    env.onEvent = onEvent;
    const hub = new Cluster({ name: HUB, role: 'hub', connection }, env);
    this.#teardown.add(() => hub.close(new KubeloopError('the operator has stopped')));
    this.#log.info({ operator: this.#operator.name, server: hub.channel.label }, 'starting');
    hub.channel.start();
    this.#coordination = await createCoordination(this.#options, connection, env, {
      assign: (assignment) => this.#assign(assignment),
      abort: (reason) => this.core?.manager.abort(reason),
      runningKeys: () => this.core?.manager.ownRunners.flatMap((it) => it.runningKeys) ?? [],
      isDrained: () => this.#unfinished?.length === 0,
    });
    this.#teardown.add(() => this.#coordination?.close());

    if (registry && this.#options.metrics) {
      const { serveMetrics } = await import('./metrics/server.js');
      const server = await serveMetrics({
        options: this.#options.metrics,
        registry,
        client: hub.client,
        log: this.#log,
      });
      this.#teardown.add((deadline) => server.close(deadline));
    }
    await this.#serveWebhooks(hub, connection, env);
    signal.throwIfAborted();
    const fleetEnv = { ...env, hub, connection, endpoints: new EndpointPool(env) };
    const observe: Observe =
      this.#options.dryRun?.observe ?? ((run) => new LoopDetector(run, recorderOf));
    const core = this.#startCaches(fleetEnv, observe);
    this.outdatedCrds = this.#reportOutdatedCrds(core, signal);
    await this.#startControllers(core, signal);
  }

  async #reportOutdatedCrds({ fleet, manager }: Core, signal: AbortSignal): Promise<string[]> {
    const { hub } = fleet.env;
    const warnings: Promise<string | undefined>[] = [];
    const kinds = new Set(declaredCaches(manager, hub).map(({ spec }) => spec.kind));
    for (const kind of [...kinds].filter(hasSchema)) {
      const { reportOutdatedCrd } = await import('./outdated-crds.js');
      const isStandard = manager.ownRunners.some(
        ({ spec }) => spec.kind === kind && spec.controller.conditions,
      );
      warnings.push(reportOutdatedCrd(hub, kind, { isStandard, signal }));
    }
    return (await Promise.all(warnings)).flatMap((it) => it ?? []);
  }

  async #createEnv(metrics = noMetrics): Promise<ClusterEnv> {
    const { clock = systemClock, rateLimit, timeouts } = this.#options;
    return {
      operator: this.#operator.name,
      formerNames: this.#operator.formerNames,
      log: this.#log,
      redactor: this.redactor,
      metrics,
      tracer: await createTracer((error) => this.redactor.redact(error)),
      clock,
      requests: { rateLimit, timeouts },
      parts: new SharedParts(),
      clusterLabel: new BoundedLabel(),
      hostLabel: new BoundedLabel(),
      mayWrite: () => this.#coordination?.holds() ?? true,
      intercept: this.#intercept,
      dryRun: this.#options.dryRun,
      writeLimiter: new WriteLimiter(),
      timeSlicer: new TimeSlicer(),
      callbackLog: new CallbackLog(this.redactor),
      ...this.#settings,
    };
  }

  async #joinInspector(): Promise<Membership | undefined> {
    const inspector = this.#options.inspector ?? (await this.#serveInspector());
    const inspected = inspector?.join(this.#operator.name, this);
    if (inspected) this.#teardown.add(inspected.leave);
    return inspected;
  }

  async #serveInspector(): Promise<RunOptions['inspector']> {
    const { inspect } = this.#options;
    if (!inspect) return undefined;
    const { startInspector } = await import('../diagnostics/inspect/server.js');
    const inspector = await startInspector({ ...(inspect !== true && inspect), log: this.#log });
    this.#teardown.add(() => inspector.close());
    return inspector;
  }

  async #serveProbes(): Promise<void> {
    const { probes } = this.#options;
    if (!probes) return;
    const core = (): Core => {
      if (this.core) return this.core;
      throw new KubeloopError('still starting');
    };
    const webhooks = (): void => {
      const problem = this.#webhooks ? this.#webhooks.problem() : 'not listening yet';
      if (problem) throw new KubeloopError(problem);
    };
    const { operatorChecks, serveProbes } = await import('./probes.js');
    const own = operatorChecks(this.#operator, { ...this.#settings, redactor: this.redactor });
    const server = await serveProbes({
      address: probes.address,
      log: this.#log,
      liveness: { ping: () => {}, ...own.liveness, ...probes.liveness },
      readiness: {
        'api-server': () => checkServer(core().fleet.env.hub),
        caches: () =>
          checkCaches(core().manager, core().fleet, this.#webhooks && this.#operator.webhooks),
        ...(this.#operator.webhooks?.length && this.#options.webhooks && { webhooks }),
        ...own.readiness,
        ...probes.readiness,
      },
    });
    this.#teardown.add((deadline) => server.close(deadline));
  }

  async #serveWebhooks(
    { client }: Cluster,
    connection: Connection,
    { log, metrics, redactor, flags }: RuntimeEnv,
  ): Promise<void> {
    const [first] = this.#operator.webhooks ?? [];
    const options = this.#options.webhooks;
    if (!first) return;
    if (!options) return log.warn('the webhooks are not served, since they have no address');
    const namespace = connection.namespace ?? 'default';
    const host = { options, client, namespace, log, metrics, redactor, flags };
    const server = await first.serve(this.#operator, host);
    this.#webhooks = server;
    this.#teardown.add((deadline) => server.close(deadline));
  }

  #startCaches(env: FleetEnv, observe: Observe): Core {
    this.#log.info('starting caches');
    const fleet = new Fleet(env, providersOf(this.#operator));
    this.#teardown.add(() => fleet.close(new KubeloopError('the operator has stopped')));
    const manager = new ControllerManager(this.#operator.controllers, fleet, {
      sharded: Boolean(this.#options.shard),
      observe,
    });
    this.#teardown.add(reportFleets(env, () => [fleet, ...manager.runners.map((it) => it.fleet)]));
    void manager.assign(this.#coordination?.standby ?? { watches: () => true });
    return (this.core = { fleet, manager });
  }

  async #startControllers(core: Core, signal: AbortSignal): Promise<void> {
    const coordination = this.#coordination;
    let coordinating: Promise<void> | undefined;
    this.#teardown.add(async (deadline) => {
      // The Lease is renewed for as long as runs are finishing.
      await this.#drain(core, deadline);
      this.#drained.abort();
      await coordinating;
    });
    const tried = followCaches(
      () => unsyncedCaches(core.manager, core.fleet.env.hub),
      this.#log,
      signal,
    );
    if (!coordination) return this.#assign(fullAssignment);
    await tried;
    signal.throwIfAborted();
    this.#log.info(this.#options.shard ? 'starting sharding' : 'starting leader election');
    coordinating = coordination
      .run(this.#drained.signal)
      .catch((error: Error) => this.#fail(error));
  }

  async #assign(assignment: Assignment): Promise<void> {
    const { fleet, manager } = this.core!;
    if (assignment.owns && !this.isActive && !this.#stopping.signal.aborted) {
      this.isActive = true;
      for (const { name, concurrency = defaultConcurrency } of this.#operator.controllers) {
        this.#log.info({ controller: name, workers: concurrency }, 'starting the controller');
      }
      // A standby writes no Events, so its providers list again to record what they found wrong.
      if (this.#coordination) for (const provider of fleet.providers) provider.wake();
    }
    await manager.assign(assignment);
    // A manager that is stopping resolves at once, but another replica must not get its keys until
    // their runs have ended.
    if (this.#stopping.signal.aborted) await whenAborted(this.#drained.signal);
  }

  async #drain({ fleet, manager }: Core, deadline: AbortSignal): Promise<void> {
    const running = manager.runners
      .flatMap((runner) => runner.report())
      .filter(({ state }) => state === 'running');
    if (running.length > 0) this.#log.info({ runs: running.length }, 'waiting for runs to finish');
    this.#unfinished = await manager.stop(deadline);
    const flush = new AbortScope(deadline).abortAfter(eventFlushTimeoutMs, () => new Error('late'));
    await Promise.all(fleet.clusters.map((cluster) => cluster.flushEvents(flush.signal)));
    flush.release();
  }

  async #stop(): Promise<void> {
    const { gracePeriod = 30_000 } = this.#options;
    const deadline = new AbortScope().abortAfter(gracePeriod, () => new Error('late'));
    if (this.#failure) deadline.abort();
    else this.#log.info('stopping');
    await this.#teardown.run(deadline.signal);
    deadline.release();
    if (this.#unfinished?.length) this.#failure ??= overdue(this.#unfinished, gracePeriod);
    if (!this.#failure) this.#log.info('stopped');
  }
}

function overdue(runs: readonly Unfinished[], gracePeriod: number): Error {
  const names = runs
    .slice(0, 5)
    .map(
      ({ controller, key }) =>
        `${controller} ${formatKey(key)}${key.cluster === HUB ? '' : ` in cluster "${key.cluster}"`}`,
    );
  return new KubeloopError(
    `${runs.length} of the runs did not finish within the grace period of ${formatDuration(gracePeriod)}, and were aborted: ${names.join(', ')}`,
  );
}
