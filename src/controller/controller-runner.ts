import type { Informer } from '../cache/informer.js';
import { isPathSegment } from '../client/paths.js';
import { formatKey } from '../objects/types.js';
import { Notifier, AbortScope } from '../support/abort.js';
import { KubeloopError } from '../support/errors.js';
import { defaultConcurrency, type Controller, type Key, type WakeKey } from '../definition/types.js';
import { byTrigger, type WakeReason } from '../tracking/wake-reason.js';
import { LoopDetector } from '../diagnostics/loop-detector.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Fleet, MembershipListener } from '../fleet/fleet.js';
import type { Priority, Ticket } from './queue/queue.js';
import { controllerSpecOf, type ControllerSpec } from './reconcile/controller-spec.js';
import { execute, type ReconcileResult } from './reconcile/execute.js';
import type { ControllerEnv, StartRequest } from './reconcile/reconciliation.js';
import { KeyState } from './reconcile/key-state.js';
import { coversCluster } from '../definition/kind-entry.js';
import { ClusterWatches } from './cluster-watches.js';
import { ControllerMetrics } from './controller-metrics.js';
import { isRetried, nextRun } from './next-run.js';
import { keepTriggering } from './triggers.js';
import { Workers } from './workers.js';

/** The part of the work that is this replica's. */
export interface Assignment {
  watches(cluster: string): boolean;
  /** Absent on a standby. */
  owns?(key: Key): boolean;
}

export const fullAssignment: Assignment = { watches: () => true, owns: () => true };

/** Runs the controllers that `ctx.start` asks for. */
export interface Starter {
  check(controller: Controller): void;
  /** Replaces what the task asks for. */
  ask(task: KeyState, requests: ReadonlyMap<string, StartRequest>): void;
}

export interface KeyReport {
  readonly task: KeyState;
  readonly key: Key;
  /** `waiting`: for its object's cache. `delayed`: for a backoff, `requeueAfter` or resync. */
  readonly state: 'running' | 'due' | 'delayed' | 'waiting' | 'idle';
  readonly failures: number;
  readonly isRetrying: boolean;
  readonly error: string | undefined;
}

const noStarts = new Map<string, StartRequest>();

/** One running controller: its keys in every cluster, and their turns. */
export class ControllerRunner {
  readonly blueprint: ControllerSpec;
  readonly fleet: Fleet;
  readonly #stage: ControllerEnv;
  readonly #starter: Starter;
  readonly #workers: Workers;
  readonly #metrics: ControllerMetrics;
  readonly #engagements = new Map<string, ClusterWatches>();
  /** By cluster, then by key. */
  readonly #tasks = new Map<string, Map<string, KeyState>>();
  /** Those whose functions have not settled. */
  readonly #busy = new Set<KeyState>();
  readonly #settled = new Notifier();
  readonly #membership: MembershipListener = {
    joined: (cluster) => this.#engage(cluster),
    left: (cluster) => {
      this.#disengage(cluster.name, cluster.signal.reason as Error);
      this.blueprint.catalog.unpin(cluster);
    },
  };
  #share: Assignment = { watches: () => false };
  #triggers: AbortScope | undefined;
  #onlyNewKeys = false;
  #hasRefusedKey = false;

  constructor(controller: Controller, fleet: Fleet, starter: Starter) {
    const { services } = fleet.base;
    const { concurrency = defaultConcurrency, fairness } = controller;
    this.blueprint = controllerSpecOf(controller, services);
    this.fleet = fleet;
    this.#starter = starter;
    this.#stage = { blueprint: this.blueprint, fleet, checkStart: (it) => starter.check(it) };
    this.#workers = new Workers({
      concurrency,
      fairness,
      debounce: controller.debounce,
      clock: services.clock,
      isShared: () =>
        ({ hub: 1, members: fleet.size, all: fleet.size + 1 })[this.blueprint.primary.clusters] > 1,
      work: (ticket) => this.#work(ticket),
      added: () => this.#metrics.added(),
    });
    this.#metrics = new ControllerMetrics(services, controller.name, concurrency, () => ({
      depth: this.#workers.queue.depth,
      runningSince: [...this.#workers.running.values()],
    }));
    fleet.listeners.add(this.#membership);
  }

  get engagements(): Iterable<ClusterWatches> {
    return this.#engagements.values();
  }

  /** The watch that has the key's object. */
  primaryOf(key: Key): Informer | undefined {
    return this.#engagements.get(key.cluster)?.primaryOf(key);
  }

  report(): KeyReport[] {
    const parked = new Set([...this.engagements].flatMap((it) => it.parked));
    return this.#allTasks().map((task) => {
      const queued = this.#workers.queue.stateOf(task);
      const state =
        queued === 'busy' ? 'running' : (queued ?? (parked.has(task) ? 'waiting' : 'idle'));
      const { key, failures, isRetrying, error } = task;
      return { task, key, state, failures, isRetrying, error };
    });
  }

  /** Takes on a share of the work. Resolves when the runs of keys outside it have ended. */
  async assign(share: Assignment, signal?: AbortSignal): Promise<void> {
    this.#share = share;
    const lost = this.#allTasks().filter(({ key }) => !share.owns?.(key));
    for (const task of lost) this.#drop(task);
    for (const cluster of this.fleet.clusters) this.#engage(cluster);
    this.#onlyNewKeys = true;
    for (const engagement of share.owns ? this.engagements : []) engagement.replay();
    this.#onlyNewKeys = false;
    this.#setTriggers(share.owns !== undefined);
    // Only now, since a run that is finishing still needs its watches.
    while ([...this.#busy].some((task) => !task.cluster)) await this.#settled.next(signal);
    for (const name of this.#engagements.keys()) {
      if (!this.#watches(name))
        this.#disengage(name, new KubeloopError('its watches have stopped'));
    }
  }

  /** Whether the key's function has not settled. It can outlive a stop. */
  isRunning(key: Key): boolean {
    const task = this.#tasks.get(key.cluster)?.get(formatKey(key));
    return task !== undefined && this.#busy.has(task);
  }

  /** Calls back each time that a function settles, until none is left. */
  async followRuns(settled: () => void): Promise<void> {
    while (this.#busy.size > 0) await this.#settled.next().then(settled);
  }

  abort(reason: Error): void {
    for (const { runs } of this.#busy) for (const run of runs) run.abort(reason);
  }

  /** Lets the runs under way finish, until the signal aborts them. Resolves to the keys that did not. */
  async stop(signal: AbortSignal): Promise<Key[]> {
    this.fleet.listeners.delete(this.#membership);
    await this.assign({ watches: () => false }, signal).catch(() => {});
    const unfinished = [...this.#busy];
    for (const run of unfinished.flatMap(({ runs }) => runs)) run.abandon();
    const reason = new KubeloopError('the controller has stopped');
    this.abort(reason);
    for (const task of unfinished) task.dependencies.clear();
    for (const name of this.#engagements.keys()) this.#disengage(name, reason);
    this.blueprint.catalog.unpin();
    this.#workers.stop();
    this.#metrics.close();
    return unfinished.map(({ key }) => key);
  }

  wake(given: WakeKey, priority: Priority, cause?: WakeReason, writer?: object): void {
    const { cluster = '', name } = given;
    const namespace = (this.blueprint.kind.scope === 'Namespaced' && given.namespace) || undefined;
    const id = formatKey({ namespace, name });
    let task = this.#tasks.get(cluster)?.get(id);
    if (task?.cluster) {
      if (writer !== task.dependencies && !this.#onlyNewKeys) this.#enqueue(task, priority, cause);
      return;
    }
    const key = Object.freeze({ cluster, namespace, name });
    const engagement = this.#engagements.get(cluster);
    if (!this.#isPossible(key)) return this.#refuseKey(key);
    if (!engagement?.primaryOf(key) || !this.#share.owns?.(key)) return;
    // One that is still finishing is taken up again, so that the identity never runs twice at once.
    task ??= new KeyState(key, this.#wakeTask);
    task.cluster = engagement.cluster;
    this.#tasks.set(cluster, (this.#tasks.get(cluster) ?? new Map<string, KeyState>()).set(id, task));
    this.#enqueue(task, priority, cause);
  }

  readonly #wakeTask = (task: KeyState, cause: WakeReason): void => {
    if (task.cluster) this.#enqueue(task, 'high', cause);
  };

  #enqueue(task: KeyState, priority: Priority, cause: WakeReason | undefined): void {
    if (cause) task.note(cause);
    this.#workers.queue.add(task, priority);
  }

  #isPossible({ namespace, name }: Key): boolean {
    const isName = (text: unknown): boolean =>
      typeof text === 'string' && text !== '' && isPathSegment(text);
    return isName(name) && (this.blueprint.kind.scope === 'Cluster' || isName(namespace));
  }

  #refuseKey(key: Key): void {
    const { log, kind } = this.blueprint;
    const needs = kind.scope === 'Cluster' ? 'a name' : 'a namespace and a name';
    log[this.#hasRefusedKey ? 'debug' : 'warn'](
      { ...key },
      `a key was not woken, since a ${kind.kind} needs ${needs}; check watches and triggers`,
    );
    this.#hasRefusedKey = true;
  }

  #allTasks(): KeyState[] {
    return [...this.#tasks.values()].flatMap((tasks) => [...tasks.values()]);
  }

  /** A change in any member may wake a key of the hub that is ours, whoever has that member. */
  #watches(cluster: string): boolean {
    if (this.#share.watches(cluster)) return true;
    const { primary, watches } = this.blueprint;
    const hearsMembers = watches.some(({ usage }) => coversCluster(usage, false));
    return this.#share.owns !== undefined && primary.clusters === 'hub' && hearsMembers;
  }

  #engage(cluster: Cluster): void {
    if (this.#engagements.has(cluster.name) || !this.#watches(cluster.name)) return;
    const engagement = new ClusterWatches(this.blueprint, cluster, this);
    this.#engagements.set(cluster.name, engagement);
    engagement.start();
  }

  #disengage(name: string, reason: Error): void {
    for (const task of this.#tasks.get(name)?.values() ?? []) {
      for (const run of task.runs) run.abort(reason);
      this.#drop(task);
    }
    this.#engagements.get(name)?.stop();
    this.#engagements.delete(name);
    this.#metrics.forgetCluster(name);
  }

  #setTriggers(on: boolean): void {
    if (on === (this.#triggers !== undefined)) return;
    this.#triggers?.abort();
    this.#triggers = on ? new AbortScope() : undefined;
    if (!this.#triggers) return;
    const { controller, log } = this.blueprint;
    const source = {
      wake: (key: WakeKey) => this.wake(key, 'high', byTrigger),
      wakeAll: () => this.#allTasks().forEach((task) => this.#wakeTask(task, byTrigger)),
      signal: this.#triggers.signal,
      log,
    };
    for (const trigger of controller.triggers ?? []) void keepTriggering(trigger, source);
  }

  /** Forgets a task. One that is running is forgotten when its function settles. */
  #drop(task: KeyState): void {
    task.cluster = undefined;
    this.#workers.queue.remove(task);
    if (this.#busy.has(task)) return;
    task.dependencies.clear();
    this.#starter.ask(task, noStarts);
    const tasks = this.#tasks.get(task.key.cluster);
    tasks?.delete(formatKey(task.key));
    if (tasks?.size === 0) this.#tasks.delete(task.key.cluster);
  }

  #work({ item: task, priority, since }: Ticket<KeyState>): Promise<void> | undefined {
    const engagement = this.#engagements.get(task.key.cluster)!;
    const informer = engagement.primaryOf(task.key)!;
    const { name: state } = informer.state;
    // When a kind goes, so do the objects that it had; of any other key it says nothing.
    if (state !== 'ready' && !(state === 'missing' && task.memory.uid)) {
      engagement.park(task, priority, informer);
      this.#workers.queue.done(task);
      return undefined;
    }
    this.#busy.add(task);
    const started = performance.now();
    this.#metrics.waited(started - since);
    const trace = new LoopDetector(this.blueprint, task, this.fleet.base.services.witnessOf);
    return execute(this.#stage, task, engagement.cluster, trace).then((outcome) => {
      trace.end(outcome);
      this.#metrics.ran(outcome, task.cluster?.name, performance.now() - started);
      if (outcome.lingering) void outcome.lingering.then(() => this.#conclude(task, outcome));
      else this.#conclude(task, outcome);
    });
  }

  #conclude(task: KeyState, outcome: ReconcileResult): void {
    const { queue } = this.#workers;
    this.#busy.delete(task);
    this.#settled.notify();
    if (!task.cluster) {
      queue.done(task);
      return this.#drop(task);
    }
    if (outcome.starts) this.#starter.ask(task, outcome.starts);
    task.failures = outcome.result === 'success' ? 0 : task.failures + 1;
    task.isRetrying = isRetried(outcome.result);
    const now = this.fleet.base.services.clock.now();
    const next = (task.timer = nextRun(this.blueprint.controller, outcome, task.failures, now));
    if (next) this.#metrics.delayed();
    queue.done(task, next);
    if (!task.memory.uid && outcome.result === 'success' && !queue.stateOf(task)) this.#drop(task);
  }
}
