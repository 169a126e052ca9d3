/*
 * One reconcile, from the queue to its result.
 *
 * Guarantees: the queue holds keys, never events. A key never runs twice at once, even after a timeout.
 * Any number of wake-ups during a run cause exactly one more run. So does a run's own write that adds
 * to or removes from one of its lists, but the writes of that extra run do not.
 *
 * A key is in one of these states (`KeyReport.state`):
 *   idle     It has an object or its last run waits (`ctx.ready`), and it has nothing to do until `wake`.
 *   due      It is in the queue, and waits for a worker, or for its turn under `rateLimit`.
 *   waiting  Its turn came while the cache of its kind could not answer. It is due when the cache can.
 *   running  `reconcile/execute.ts` reads the object and calls the user's function. `#finish` follows.
 *   delayed  It waits for a retry, `requeueAfter` or resync (`next-run.ts`). A wake-up makes it due at once.
 * A key with no object is forgotten after a successful run, with its subscriptions and state.
 *
 * What can go wrong:
 *   - The function throws, or a call to a cluster fails: the key is retried with backoff. After a
 *     `TerminalError` it waits for a change instead.
 *   - It times out: its signal aborts and its worker is freed, but the key is busy until it settles.
 *   - The cluster leaves: its runs are aborted and its keys forgotten. No `gone` runs.
 *   - The key passes to another replica: its run may finish, and `assign` resolves only after that.
 */
import type { Informer } from '../cache/informer.js';
import { isPathSegment } from '../client/paths.js';
import type { Cluster } from '../cluster/cluster.js';
import { HUB, type Key, type WakeKey } from '../definition/entries.js';
import { coversCluster } from '../definition/kind-entry.js';
import { dropValues } from '../definition/state.js';
import { defaultConcurrency, type Controller } from '../definition/types.js';
import type { Fleet, MembershipListener } from '../fleet/fleet.js';
import { formatKey } from '../objects/types.js';
import { AbortScope, Notifier } from '../support/abort.js';
import { KubeloopError } from '../support/errors.js';
import { byTrigger, type WakeReason } from '../tracking/wake-reason.js';
import type { Assignment } from './assignment.js';
import { Inventories } from './children/inventory.js';
import { ClusterWatches, type WakeOptions } from './cluster-watches.js';
import { ControllerMetrics } from './controller-metrics.js';
import { isRetried, nextRun } from './next-run.js';
import type { Pacer } from './pacer.js';
import type { Priority, Ticket } from './queue/queue.js';
import type { ControllerEnv } from './reconcile/controller-env.js';
import { controllerSpecOf, type ControllerSpec } from './reconcile/controller-spec.js';
import { execute } from './reconcile/execute.js';
import { KeyState } from './reconcile/key-state.js';
import type { Observe } from './reconcile/observer.js';
import { DeletionPolicies } from './reconcile/deletion-policies.js';
import { wentWell, type ReconcileResult, type StartRequest } from './reconcile/result.js';
import { keepTriggering } from './triggers.js';
import { Workers } from './workers.js';

/** Runs the controllers that `ctx.start` asks for. */
export interface Starter {
  check(controller: Controller): void;
  /** Whether any running controller would remove this finalizer of the runtime. */
  isHandled(finalizer: string): boolean;
  /** Replaces the controllers that this key asks for. */
  ask(keyState: KeyState, requests: ReadonlyMap<string, StartRequest>): void;
}

export interface RunnerOptions {
  readonly fleet: Fleet;
  readonly starter: Starter;
  readonly observe: Observe;
}

export interface KeyReport {
  readonly keyState: KeyState;
  readonly key: Key;
  /** `waiting`: for its object's cache. `delayed`: for a backoff, `requeueAfter` or resync. */
  readonly state: 'running' | 'due' | 'delayed' | 'waiting' | 'idle';
  readonly failures: number;
  readonly isRetrying: boolean;
  readonly error: string | undefined;
}

const noStarts = new Map<string, StartRequest>();

/** One running controller: its keys in every cluster, its queue and its workers. */
export class ControllerRunner {
  readonly spec: ControllerSpec;
  readonly fleet: Fleet;
  readonly #env: ControllerEnv;
  readonly #starter: Starter;
  readonly #workers: Workers;
  readonly #metrics: ControllerMetrics;
  readonly #clusterWatches = new Map<string, ClusterWatches>();
  /** By cluster, then by key. */
  readonly #keyStates = new Map<string, Map<string, KeyState>>();
  /** Those whose functions have not settled. */
  readonly #busy = new Set<KeyState>();
  readonly #settled = new Notifier();
  readonly #membership: MembershipListener = {
    joined: (cluster) => this.#startWatches(cluster),
    left: (cluster) => {
      this.#stopWatches(cluster.name, cluster.signal.reason as Error);
      this.spec.declaredKinds.unpin(cluster);
    },
  };
  #assignment: Assignment = { watches: () => false };
  #triggers: AbortScope | undefined;

  #hasWarnedOfBadKey = false;

  constructor(controller: Controller, { fleet, starter, observe }: RunnerOptions) {
    const { env } = fleet;
    const { concurrency = defaultConcurrency, fairness } = controller;
    this.spec = controllerSpecOf(controller, env);
    this.fleet = fleet;
    this.#starter = starter;
    this.#env = {
      runtime: env,
      spec: this.spec,
      fleet,
      observe,
      deletions: new DeletionPolicies(),
      inventories: new Inventories(this.spec),
      isHandled: (finalizer) => starter.isHandled(finalizer),
      state: new Map(),
      lastStatusCalls: new Map(),
      checkStart: (it) => starter.check(it),
    };
    this.#workers = new Workers({
      concurrency,
      fairness,
      debounce: env.dryRun ? undefined : controller.debounce,
      rateLimit: env.dryRun ? undefined : controller.rateLimit,
      clock: env.clock,
      timeSlicer: env.timeSlicer,
      isShared: () =>
        ({ hub: 1, members: fleet.size, all: fleet.size + 1 })[this.spec.primary.clusters] > 1,
      work: (ticket) => this.#work(ticket),
      added: () => this.#metrics.added(),
    });
    this.#metrics = new ControllerMetrics(env, controller.name, concurrency, () => ({
      depth: this.#workers.queue.depth,
      runningSince: [...this.#workers.running.values()],
    }));
    fleet.listeners.add(this.#membership);
  }

  get clusterWatches(): Iterable<ClusterWatches> {
    return this.#clusterWatches.values();
  }

  get pacer(): Pacer | undefined {
    return this.#workers.pacer;
  }

  /** The watch that has the key's object. */
  primaryOf(key: Key): Informer | undefined {
    return this.#clusterWatches.get(key.cluster)?.primaryOf(key);
  }

  report(): KeyReport[] {
    const parked = new Set([...this.clusterWatches].flatMap((it) => it.parked));
    return this.#allKeyStates().map((keyState) => {
      const queued = this.#workers.queue.stateOf(keyState);
      const state =
        queued === 'busy' ? 'running' : (queued ?? (parked.has(keyState) ? 'waiting' : 'idle'));
      const { key, failures, isRetrying, error } = keyState;
      return { keyState, key, state, failures, isRetrying, error };
    });
  }

  /** Sets this replica's part of the work. Resolves when the runs of keys outside it have ended. */
  async assign(assignment: Assignment, signal?: AbortSignal): Promise<void> {
    this.#assignment = assignment;
    this.#env.inventories.reset();
    const lost = this.#allKeyStates().filter(({ key }) => !this.#owns(key));
    for (const keyState of lost) this.#drop(keyState);
    for (const cluster of this.fleet.clusters) this.#startWatches(cluster);
    for (const watches of assignment.owns ? this.clusterWatches : [])
      watches.replay({ onlyNewKeys: true });
    this.#setTriggers(assignment.owns !== undefined && !this.fleet.env.dryRun);
    // Watches stop only after these runs, which still read from them.
    while ([...this.#busy].some((keyState) => !keyState.cluster)) await this.#settled.next(signal);
    for (const name of this.#clusterWatches.keys()) {
      if (!this.#shouldWatch(name))
        this.#stopWatches(name, new KubeloopError('its watches have stopped'));
    }
  }

  /** Whether the key's function has not settled. It can outlive a stop. */
  isRunning(key: Key): boolean {
    const keyState = this.#keyStates.get(key.cluster)?.get(formatKey(key));
    return keyState !== undefined && this.#busy.has(keyState);
  }

  /** The keys whose functions have not settled. */
  get runningKeys(): { key: Key; controller: string }[] {
    return [...this.#busy].map(({ key }) => ({ key, controller: this.spec.controller.name }));
  }

  /** Calls back each time that a function settles, until none is left. */
  async followRuns(settled: () => void): Promise<void> {
    while (this.#busy.size > 0) await this.#settled.next().then(settled);
  }

  abort(reason: Error): void {
    for (const { callScopes } of this.#busy)
      for (const callScope of callScopes) callScope.abort(reason);
  }

  /** Lets the runs under way finish, until the signal aborts them. Resolves to the keys that did not. */
  async stop(signal: AbortSignal): Promise<Key[]> {
    this.fleet.listeners.delete(this.#membership);
    await this.assign({ watches: () => false }, signal).catch(() => {});
    const unfinished = [...this.#busy];
    for (const callScope of unfinished.flatMap(({ callScopes }) => callScopes)) callScope.abandon();
    const reason = new KubeloopError('the controller has stopped');
    this.abort(reason);
    for (const keyState of unfinished) keyState.dependencies.clear();
    for (const name of this.#clusterWatches.keys()) this.#stopWatches(name, reason);
    this.spec.declaredKinds.unpin();
    this.#workers.stop();
    this.#metrics.close();
    dropValues(this.#env.state, this.spec.log);
    return unfinished.map(({ key }) => key);
  }

  /** Queues the key, if it is within `for` and this replica's. */
  wake(given: WakeKey, { priority, reason, writer, onlyNewKeys }: WakeOptions): void {
    const { cluster = HUB, name } = given;
    const namespace = (this.spec.kind.scope === 'Namespaced' && given.namespace) || undefined;
    const id = formatKey({ namespace, name });
    let keyState = this.#keyStates.get(cluster)?.get(id);
    if (keyState?.cluster) {
      if (writer !== keyState.dependencies && !onlyNewKeys)
        this.#enqueue(keyState, priority, reason);
      return;
    }
    const key = Object.freeze({ cluster, namespace, name });
    const watches = this.#clusterWatches.get(cluster);
    if (!this.#isValid(key)) return this.#warnOfBadKey(key);
    if (!watches?.primaryOf(key) || !this.#owns(key)) return;
    // A dropped key whose function is still running keeps its state, so that it never runs twice at once.
    keyState ??= new KeyState(key, this.#wakeKey);
    keyState.cluster = watches.cluster;
    this.#keyStates.set(
      cluster,
      (this.#keyStates.get(cluster) ?? new Map<string, KeyState>()).set(id, keyState),
    );
    this.#enqueue(keyState, priority, reason);
  }

  readonly #wakeKey = (keyState: KeyState, reason: WakeReason): void => {
    if (keyState.cluster) this.#enqueue(keyState, 'high', reason);
  };

  #enqueue(keyState: KeyState, priority: Priority, reason: WakeReason | undefined): void {
    if (reason) keyState.woken(reason);
    this.#workers.queue.add(keyState, priority);
  }

  #owns(key: Key): boolean {
    const { kind, controller } = this.spec;
    if (this.fleet.env.dryRun?.includes(key, kind, controller.name) === false) return false;
    return this.#assignment.owns?.(key, controller.name) ?? false;
  }

  #isValid({ namespace, name }: Key): boolean {
    const isName = (text: unknown): boolean =>
      typeof text === 'string' && text !== '' && isPathSegment(text);
    return isName(name) && (this.spec.kind.scope === 'Cluster' || isName(namespace));
  }

  #warnOfBadKey(key: Key): void {
    const { log, kind } = this.spec;
    const needs = kind.scope === 'Cluster' ? 'a name' : 'a namespace and a name';
    log[this.#hasWarnedOfBadKey ? 'debug' : 'warn'](
      { ...key },
      `a key was not woken, since a ${kind.kind} needs ${needs}; check watches and triggers`,
    );
    this.#hasWarnedOfBadKey = true;
  }

  #allKeyStates(): KeyState[] {
    return [...this.#keyStates.values()].flatMap((keyStates) => [...keyStates.values()]);
  }

  /** With `watches` on members, a change in any member may wake one of our keys in the hub, so all are watched. */
  #shouldWatch(cluster: string): boolean {
    if (this.#assignment.watches(cluster)) return true;
    const { primary, watches } = this.spec;
    const watchesMembers = watches.some(({ entry }) => coversCluster(entry, false));
    return this.#assignment.owns !== undefined && primary.clusters === 'hub' && watchesMembers;
  }

  #startWatches(cluster: Cluster): void {
    if (this.#clusterWatches.has(cluster.name) || !this.#shouldWatch(cluster.name)) return;
    const watches = new ClusterWatches(this.#env, cluster, this);
    this.#clusterWatches.set(cluster.name, watches);
    watches.start();
  }

  #stopWatches(name: string, reason: Error): void {
    for (const keyState of this.#keyStates.get(name)?.values() ?? []) {
      for (const callScope of keyState.callScopes) callScope.abort(reason);
      this.#drop(keyState);
    }
    this.#clusterWatches.get(name)?.stop();
    this.#clusterWatches.delete(name);
    this.#metrics.forgetCluster(name);
  }

  #setTriggers(on: boolean): void {
    if (on === (this.#triggers !== undefined)) return;
    this.#triggers?.abort();
    this.#triggers = on ? new AbortScope() : undefined;
    if (!this.#triggers) return;
    const { controller, log } = this.spec;
    const source = {
      wake: (key: WakeKey) => this.wake(key, { priority: 'high', reason: byTrigger }),
      wakeAll: () => this.#allKeyStates().forEach((keyState) => this.#wakeKey(keyState, byTrigger)),
      signal: this.#triggers.signal,
      log,
    };
    for (const trigger of controller.triggers ?? []) void keepTriggering(trigger, source);
  }

  /** Forgets a key. One that is running is forgotten when its function settles. */
  #drop(keyState: KeyState): void {
    keyState.cluster = undefined;
    keyState.endFailureEvent();
    this.#workers.queue.remove(keyState);
    if (this.#busy.has(keyState)) return;
    keyState.dependencies.clear();
    dropValues(keyState.object.values, this.spec.log);
    this.#starter.ask(keyState, noStarts);
    const keyStates = this.#keyStates.get(keyState.key.cluster);
    keyStates?.delete(formatKey(keyState.key));
    if (keyStates?.size === 0) this.#keyStates.delete(keyState.key.cluster);
  }

  #work({ item: keyState, priority, since }: Ticket<KeyState>): Promise<void> | undefined {
    const watches = this.#clusterWatches.get(keyState.key.cluster)!;
    const informer = watches.primaryOf(keyState.key)!;
    const { name: state } = informer.state;
    // If the kind was uninstalled, a key that had an object runs `gone`. Any other waits for the cache.
    if (state !== 'ready' && !(state === 'missing' && keyState.object.uid)) {
      watches.park(keyState, priority, informer);
      this.#workers.queue.done(keyState);
      return undefined;
    }
    this.#busy.add(keyState);
    const started = performance.now();
    this.#metrics.waited(started - since);
    return execute(this.#env, keyState, watches.cluster).then((result) => {
      this.#metrics.ran(result, keyState.cluster?.name, performance.now() - started);
      // After a timeout the worker is free at once, but the key stays busy until its function settles.
      if (result.lingering) void result.lingering.then(() => this.#finish(keyState, result));
      else this.#finish(keyState, result);
    });
  }

  /** Ends the key's turn, and schedules its next run if it needs one. */
  #finish(keyState: KeyState, result: ReconcileResult): void {
    const { queue } = this.#workers;
    this.#busy.delete(keyState);
    this.#settled.notify();
    if (!keyState.cluster) {
      queue.done(keyState);
      return this.#drop(keyState);
    }
    if (result.starts) {
      // A waiting run has not come to all its calls of `ctx.start`, so it stops no controller.
      const earlier = result.waiting && keyState.starts;
      const starts = earlier ? new Map([...earlier, ...result.starts]) : result.starts;
      keyState.starts = starts.size > 0 ? starts : undefined;
      this.#starter.ask(keyState, starts);
    }
    keyState.failures = wentWell(result.outcome) ? 0 : keyState.failures + 1;
    keyState.isRetrying = isRetried(result.outcome);
    const { clock, dryRun } = this.fleet.env;
    const next = (keyState.timer = dryRun
      ? undefined
      : nextRun(this.spec.controller, result, keyState.failures, clock.now()));
    if (next) this.#metrics.delayed();
    const repeat = wentWell(result.outcome) && keyState.takeRepeat();
    if (repeat) this.#enqueue(keyState, 'high', repeat);
    queue.done(keyState, next);
    if (!keyState.object.uid && result.outcome === 'success' && !queue.stateOf(keyState))
      this.#drop(keyState);
  }
}
