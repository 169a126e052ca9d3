import type { Key } from '../definition/entries.js';
import { forEntryOf } from '../definition/kind-entry.js';
import type { Controller } from '../definition/types.js';
import { Fleet } from '../fleet/fleet.js';
import { AbortScope, onAbort } from '../support/abort.js';
import { KubeloopError } from '../support/errors.js';
import { MultiMap } from '../support/multimap.js';
import { fullAssignment, type Assignment } from './assignment.js';
import { ControllerRunner, type Starter } from './controller-runner.js';
import type { KeyState } from './reconcile/key-state.js';
import type { Observe } from './reconcile/observer.js';
import type { StartRequest } from './reconcile/result.js';

/** One name that `ctx.start` has been called with. */
interface Started {
  /** Each asking key's request, the most recent last. That one is what should run. */
  readonly requests: Map<KeyState, StartRequest>;
  /** The last of `requests`. */
  wanted: StartRequest | undefined;
  running?: { readonly runner: ControllerRunner; readonly signature: string };
  /** Set while the previous runner finishes its runs. */
  stopping?: Promise<void>;
}

export interface Unfinished {
  readonly controller: string;
  readonly key: Key;
}

/** How long the runs of a controller that is no longer wanted get to finish. */
const restartGraceMs = 30_000;

/** All of a runtime's controllers: the operator's own, and those that `ctx.start` keeps running. */
export class ControllerManager implements Starter {
  readonly #fleet: Fleet;
  readonly #sharded: boolean;
  readonly #observe: Observe;
  readonly #own: readonly ControllerRunner[];
  readonly #started = new Map<string, Started>();
  /** Stopped runners with functions that ignored their signal and are still running, by name. */
  readonly #lingering = new MultiMap<string, ControllerRunner>();
  /** The names that each key asks for. */
  readonly #asked = new Map<KeyState, readonly string[]>();
  /** Aborts when a stop of the whole runtime has run out of time. */
  readonly #deadline = new AbortScope();
  readonly #unfinished: Unfinished[] = [];
  #stopping = false;

  constructor(
    controllers: readonly Controller[],
    fleet: Fleet,
    { sharded, observe }: { sharded: boolean; observe: Observe },
  ) {
    this.#observe = observe;
    this.#fleet = fleet;
    this.#sharded = sharded;
    this.#own = controllers.map(
      (controller) => new ControllerRunner(controller, { fleet, starter: this, observe }),
    );
  }

  get ownRunners(): readonly ControllerRunner[] {
    return this.#own;
  }

  get runners(): ControllerRunner[] {
    return [
      ...this.#own,
      ...[...this.#started.values()].flatMap(({ running }) => running?.runner ?? []),
    ];
  }

  /** Whether a started controller is being stopped or replaced. */
  get isChanging(): boolean {
    return [...this.#started.values()].some(({ stopping }) => stopping !== undefined);
  }

  async assign(assignment: Assignment): Promise<void> {
    if (this.#stopping) return;
    const draining = this.#own.map((runner) => runner.assign(assignment, this.#deadline.signal));
    await Promise.allSettled(draining);
  }

  abort(reason: Error): void {
    for (const runner of this.runners) runner.abort(reason);
  }

  /** Starts nothing more, and lets runs finish until the signal aborts. Resolves to those that did not. */
  async stop(signal: AbortSignal): Promise<Unfinished[]> {
    this.#stopping = true;
    const stopListening = onAbort(signal, () => this.#deadline.abort());
    for (const [name, started] of this.#started) {
      started.wanted = undefined;
      this.#update(name, started);
    }
    const started = [...this.#started.values()].map(async ({ stopping }) => stopping);
    await Promise.all([...this.#own.map((runner) => this.#stopRunner(runner, signal)), ...started]);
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
    const names = [name, ...(controller.formerNames ?? [])];
    const hasName = ({ name: own, formerNames = [] }: Controller): boolean =>
      [own, ...formerNames].some((it) => names.includes(it));
    if (this.#own.some(({ spec }) => hasName(spec.controller))) {
      refuse('the operator has one of that name; choose another');
    }
  }

  isHandled(finalizer: string): boolean {
    return this.runners.some(({ spec }) =>
      spec.ownership.all.some(({ children }) => children === finalizer),
    );
  }

  ask(keyState: KeyState, requests: ReadonlyMap<string, StartRequest>): void {
    const before = this.#asked.get(keyState) ?? [];
    if (requests.size > 0) this.#asked.set(keyState, [...requests.keys()]);
    else this.#asked.delete(keyState);
    if (this.#stopping) return;
    for (const name of before.filter((it) => !requests.has(it))) {
      const started = this.#started.get(name)!;
      const wasWanted = started.requests.get(keyState) === started.wanted;
      started.requests.delete(keyState);
      // If another key's request is the wanted one, it stays so.
      if (wasWanted) started.wanted = [...started.requests.values()].at(-1);
      this.#update(name, started);
    }
    for (const [name, request] of requests) {
      const started = this.#started.get(name) ?? { requests: new Map(), wanted: request };
      this.#started.set(name, started);
      started.requests.delete(keyState);
      started.requests.set(keyState, request);
      started.wanted = request;
      this.#update(name, started);
    }
  }

  /** Brings what runs in line with what is wanted. The old runner ends before the new one starts. */
  #update(name: string, started: Started): void {
    const { wanted, running, stopping } = started;
    if (stopping || (wanted && running?.signature === signatureOf(wanted))) return;
    if (running) {
      const grace = new AbortScope(this.#deadline.signal);
      const cancel = this.#stopping
        ? undefined
        : this.#fleet.env.clock.after(restartGraceMs, () => grace.abort());
      started.stopping = this.#stopRunner(running.runner, grace.signal).then(() => {
        grace.release();
        cancel?.();
        started.running = started.stopping = undefined;
        this.#update(name, started);
      });
    } else if (wanted) {
      const fleet = wanted.clusters ? new Fleet(this.#fleet.env, [wanted.clusters]) : this.#fleet;
      const runner = new ControllerRunner(wanted.controller, {
        fleet,
        starter: this,
        observe: this.#observe,
      });
      started.running = { runner, signature: signatureOf(wanted) };
      runner.spec.log.info('starting the controller');
      this.#assignStarted(name);
    } else this.#started.delete(name);
  }

  /** A started controller runs every key, except those whose functions an earlier runner of that name still runs. */
  #assignStarted(name: string): void {
    const { running, stopping } = this.#started.get(name) ?? {};
    const former = [...this.#lingering.get(name)];
    if (!running || stopping) return;
    void running.runner.assign({
      ...fullAssignment,
      owns: (key) => !former.some((it) => it.isRunning(key)),
    });
  }

  async #stopRunner(runner: ControllerRunner, signal: AbortSignal): Promise<void> {
    const { controller, log } = runner.spec;
    const keys = await runner.stop(signal);
    if (keys.length > 0) {
      const { name } = controller;
      this.#lingering.add(name, runner);
      void runner
        .followRuns(() => this.#assignStarted(name))
        .then(() => this.#lingering.delete(name, runner));
    }
    if (runner.fleet !== this.#fleet)
      runner.fleet.close(new KubeloopError('its controller has stopped'));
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
