import { onAbort, AbortScope } from '../support/abort.js';
import { KubeloopError } from '../support/errors.js';
import { MultiMap } from '../support/multimap.js';
import type { Controller, Key } from '../definition/types.js';
import { Fleet } from '../fleet/fleet.js';
import type { StartRequest } from './reconcile/reconciliation.js';
import type { KeyState } from './reconcile/key-state.js';
import { forEntryOf } from '../definition/kind-entry.js';
import { ControllerRunner, fullAssignment, type Assignment, type Starter } from './controller-runner.js';

interface Started {
  readonly askers: Set<KeyState>;
  /** The latest request. Absent when nobody asks any more. */
  wanted: StartRequest | undefined;
  running?: { readonly loop: ControllerRunner; readonly signature: string };
  /** Set while the previous loop finishes its runs. */
  stopping?: Promise<void>;
}

export interface Unfinished {
  readonly controller: string;
  readonly key: Key;
}

/** How long the runs of a controller that is no longer wanted get to finish. */
const restartGrace = 30_000;

/** All of a runtime's controllers: the operator's own, and those that `ctx.start` keeps running. */
export class ControllerManager implements Starter {
  readonly #fleet: Fleet;
  readonly #sharded: boolean;
  readonly #own: readonly ControllerRunner[];
  readonly #started = new Map<string, Started>();
  /** Stopped loops whose functions have ignored their signal, by name. */
  readonly #lingering = new MultiMap<string, ControllerRunner>();
  readonly #asked = new Map<KeyState, readonly string[]>();
  /** Aborts when a stop of the whole runtime has run out of time. */
  readonly #patience = new AbortScope();
  readonly #unfinished: Unfinished[] = [];
  #stopping = false;

  constructor(controllers: readonly Controller[], fleet: Fleet, { sharded }: { sharded: boolean }) {
    this.#fleet = fleet;
    this.#sharded = sharded;
    this.#own = controllers.map((controller) => new ControllerRunner(controller, fleet, this));
  }

  get ownLoops(): readonly ControllerRunner[] {
    return this.#own;
  }

  get loops(): ControllerRunner[] {
    return [
      ...this.#own,
      ...[...this.#started.values()].flatMap(({ running }) => running?.loop ?? []),
    ];
  }

  /** Whether a started controller is between two lives. */
  get isChanging(): boolean {
    return [...this.#started.values()].some(({ stopping }) => stopping !== undefined);
  }

  async assign(share: Assignment): Promise<void> {
    if (this.#stopping) return;
    const draining = this.#own.map((loop) => loop.assign(share, this.#patience.signal));
    await Promise.allSettled(draining);
  }

  abort(reason: Error): void {
    for (const loop of this.loops) loop.abort(reason);
  }

  /** Starts nothing more, and lets runs finish until the signal aborts. Resolves to those that did not. */
  async stop(signal: AbortSignal): Promise<Unfinished[]> {
    this.#stopping = true;
    const stopListening = onAbort(signal, () => this.#patience.abort());
    for (const [name, started] of this.#started) {
      started.wanted = undefined;
      this.#settle(name, started);
    }
    const started = [...this.#started.values()].map(async ({ stopping }) => stopping);
    await Promise.all([...this.#own.map((loop) => this.#stopLoop(loop, signal)), ...started]);
    stopListening();
    return this.#unfinished;
  }

  check(controller: Controller): void {
    const { name } = controller;
    const refuse = (cause: string): never => {
      throw new KubeloopError(`cannot start controller "${name}": ${cause}`);
    };
    if (typeof controller.reconcile !== 'function') refuse('it must come from defineController');
    if (this.#sharded)
      refuse(
        'with sharding, two replicas could each start it and run the same keys; use leader election',
      );
    if (this.#own.some(({ blueprint }) => blueprint.controller.name === name)) {
      refuse('the operator has one of that name; choose another');
    }
  }

  ask(task: KeyState, requests: ReadonlyMap<string, StartRequest>): void {
    const before = this.#asked.get(task) ?? [];
    if (requests.size > 0) this.#asked.set(task, [...requests.keys()]);
    else this.#asked.delete(task);
    if (this.#stopping) return;
    for (const name of before.filter((it) => !requests.has(it))) {
      const started = this.#started.get(name)!;
      started.askers.delete(task);
      if (started.askers.size === 0) started.wanted = undefined;
      this.#settle(name, started);
    }
    for (const [name, request] of requests) {
      const started = this.#started.get(name) ?? { askers: new Set(), wanted: request };
      this.#started.set(name, started);
      started.askers.add(task);
      started.wanted = request;
      this.#settle(name, started);
    }
  }

  /** Brings what runs in line with what is wanted. The old loop ends before the new one starts. */
  #settle(name: string, started: Started): void {
    const { wanted, running, stopping } = started;
    if (stopping || (wanted && running?.signature === signatureOf(wanted))) return;
    if (running) {
      const grace = new AbortScope(this.#patience.signal);
      const cancel = this.#stopping
        ? undefined
        : this.#fleet.base.services.clock.after(restartGrace, () => grace.abort());
      started.stopping = this.#stopLoop(running.loop, grace.signal).then(() => {
        grace.release();
        cancel?.();
        started.running = started.stopping = undefined;
        this.#settle(name, started);
      });
    } else if (wanted) {
      const fleet = wanted.clusters ? new Fleet(this.#fleet.base, [wanted.clusters]) : this.#fleet;
      const loop = new ControllerRunner(wanted.controller, fleet, this);
      started.running = { loop, signature: signatureOf(wanted) };
      loop.blueprint.log.info('starting the controller');
      this.#assignStarted(name);
    } else this.#started.delete(name);
  }

  /** A started controller has every key, except those that its predecessors' functions still hold. */
  #assignStarted(name: string): void {
    const { running, stopping } = this.#started.get(name) ?? {};
    const former = [...this.#lingering.get(name)];
    if (!running || stopping) return;
    void running.loop.assign({
      ...fullAssignment,
      owns: (key) => !former.some((it) => it.isRunning(key)),
    });
  }

  async #stopLoop(loop: ControllerRunner, signal: AbortSignal): Promise<void> {
    const { controller, log } = loop.blueprint;
    const keys = await loop.stop(signal);
    if (keys.length > 0) {
      const { name } = controller;
      this.#lingering.add(name, loop);
      void loop
        .followRuns(() => this.#assignStarted(name))
        .then(() => this.#lingering.delete(name, loop));
    }
    if (loop.fleet !== this.#fleet)
      loop.fleet.close(new KubeloopError('its controller has stopped'));
    if (this.#stopping)
      this.#unfinished.push(...keys.map((key) => ({ controller: controller.name, key })));
    else log.info({ abandonedRuns: keys.length || undefined }, 'stopped the controller');
  }
}

function signatureOf({ controller, clusters: provider }: StartRequest): string {
  const { kind, namespaces, labels, fields, clusters } = forEntryOf(controller);
  const { apiVersion, plural, scope } = kind;
  return JSON.stringify([
    apiVersion,
    plural,
    scope,
    namespaces,
    labels,
    fields,
    clusters,
    controller.revision,
    provider?.name,
  ]);
}
