import { randomUUID } from 'node:crypto';
import { ConnectionError } from '../../client/errors.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { EventOptions } from '../../definition/cluster-context.js';
import type { ClusterCallOptions } from '../../definition/types.js';
import type { SecretRedactor } from '../../objects/secret-redactor.js';
import type { KubernetesObject } from '../../objects/types.js';
import { abortable, type Signal } from '../../support/abort.js';
import { formatDuration } from '../../support/duration.js';
import { KubeloopError } from '../../support/errors.js';
import type { Logger } from '../../support/log.js';
import { CallScope } from '../../tracking/call-scope.js';
import type { CallObserver, Recreation } from '../../tracking/observer.js';
import { TrackedClient } from '../../tracking/tracked-client.js';
import { describeWaits } from '../../tracking/waiting.js';
import type { ApplyContext } from '../children/apply-call.js';
import { ChildRecord } from '../children/child-record.js';
import { ChildSet } from '../children/child-set.js';
import type { ChildMemory, PruneContext } from '../children/context.js';
import { reportUnfinalized } from '../children/deletion.js';
import { fallbackNamespace, type InventorySet } from '../children/inventory.js';
import { sharedManager, type OwnershipKeys, type StoredNames } from '../children/ownership.js';
import { Parent } from '../children/parent.js';
import type { ControllerEnv } from './controller-env.js';
import { logFieldsOf } from './controller-spec.js';
import { FleetView } from './fleet-view.js';
import type { KeyState } from './key-state.js';
import type { ReconcileResult, StartRequest } from './result.js';
import type { StatusCompanion } from './status.js';

/** What a run's main function and its `onError` have in common. */
export interface ReconciliationOptions {
  readonly env: ControllerEnv;
  readonly keyState: KeyState;
  /** The cluster of the reconciled object. */
  readonly home: Cluster;
  readonly observer: CallObserver;
  readonly redactor: SecretRedactor;
  readonly shared: RunNotes;
}

export interface RunNotes {
  /** The messages of the Warning Events that the run has recorded on its own object. */
  readonly warnings: string[];
  /** Present under `conditions: 'standard'`. */
  progress?: StatusCompanion & { returned(): void };
}

/** The state behind one `ctx`. A run has one, and a second for its `onError`. */
export class Reconciliation implements ApplyContext {
  readonly env: ControllerEnv;
  readonly keyState: KeyState;
  readonly home: Cluster;
  readonly redactor: SecretRedactor;
  readonly shared: RunNotes;
  /** The `metadata.generation` of the object as the run found it. */
  generation: number | undefined;
  readonly callScope: CallScope;
  readonly fleetView: FleetView;
  readonly applies: ApplyContext['applies'] = new Map();
  readonly recreations: Recreation[] = [];
  readonly starts = new Map<string, StartRequest>();
  readonly #observer: CallObserver;
  readonly #trackedClients = new Map<string, TrackedClient>();
  #childSet: ChildSet | undefined;
  #log: Logger | undefined;

  constructor({ env, keyState, home, observer, redactor, shared }: ReconciliationOptions) {
    this.shared = shared;
    this.env = env;
    this.keyState = keyState;
    this.home = home;
    this.redactor = redactor;
    const timeout = Math.min(env.spec.timeout, env.runtime.dryRun?.timeout ?? Infinity);
    this.callScope = new CallScope({ timeout, mayWrite: env.runtime.mayWrite });
    this.fleetView = new FleetView(env.fleet, this.callScope, keyState.dependencies);
    this.#observer = observer;
  }

  get log(): Logger {
    const { spec } = this.env;
    return (this.#log ??= this.redactor.logger(
      spec.log.child({ ...logFieldsOf(spec, this.keyState.key), reconcileID: randomUUID() }),
    ));
  }

  get ownership(): OwnershipKeys {
    return this.env.spec.ownership;
  }

  /** What the run waits for so far. */
  get waiting(): ReconcileResult['waiting'] {
    const { waits } = this.callScope;
    return waits && { waits, message: this.redactor.scrub(describeWaits(waits, this.home.name)) };
  }

  get hasObject(): boolean {
    return this.#childSet !== undefined;
  }

  /** Sets the reconciled object. `cached` gives the cache's latest copy of it. */
  setObject(object: KubernetesObject, cached: () => KubernetesObject | undefined): void {
    const { kind, ownership, controller, selection } = this.env.spec;
    const { name } = this.home;
    this.redactor.addFrom(object);
    this.generation = object.metadata.generation;
    const tracked = this.trackedClient(name);
    const parent = new Parent({ kind, object, cached, tracked, readOnly: selection.readOnly });
    const record = new ChildRecord({
      parent,
      ownership,
      tracked,
      inventories: () => this.inventories(),
    });
    this.#childSet = new ChildSet({
      parent,
      record,
      ownership,
      home: this.home,
      prunes: controller.prune ?? false,
      memory: this.memory,
      hasLeft: (cluster) => this.env.fleet.hasLeft(cluster),
    });
  }

  childSet(): ChildSet {
    if (this.#childSet) return this.#childSet;
    throw new KubeloopError('gone has no object that could own a child; pass {owner: false}');
  }

  manager(owner: boolean, { fieldManager }: StoredNames = this.ownership): string {
    return owner ? fieldManager : sharedManager(fieldManager, this.home.name, this.keyState.key);
  }

  get memory(): ChildMemory {
    return this.keyState.object;
  }

  /** The inventories beside this key's. */
  inventories(): Promise<InventorySet> {
    const listing = this.env.inventories.in(this.home, this.#inventoryNamespace());
    return abortable(listing, this.callScope.abortScope);
  }

  get mayHaveInventory(): boolean {
    const { inventories, spec } = this.env;
    return (
      spec.keepsRecords &&
      !inventories.lacks(this.home, this.#inventoryNamespace(), this.keyState.key)
    );
  }

  /** For a key that has no object. */
  async releaseInventory(): Promise<void> {
    const listing = this.env.inventories.listedIn(this.home, this.#inventoryNamespace());
    const inventories = await abortable(listing, this.callScope.abortScope);
    const { key } = this.keyState;
    if (!inventories?.of(key).some(Boolean)) return;
    const tracked = this.trackedClient(this.home.name);
    const unfinalized = await tracked.call(() => inventories.release(tracked.client, key));
    for (const inventory of unfinalized) reportUnfinalized(this.log, inventory);
  }

  /** Inventories are listed as widely as `for` is watched, which is what RBAC allows. */
  #inventoryNamespace(): string | undefined {
    const { namespace } = this.keyState.key;
    if (namespace === undefined) return fallbackNamespace;
    return this.env.spec.primary.namespaces && namespace;
  }

  /** This run's client for a cluster. With a signal or a timeout, it is a new one. */
  trackedClient(name: string, options: ClusterCallOptions = {}): TrackedClient {
    const signal = this.#signalFor(name, options);
    let tracked = signal ? undefined : this.#trackedClients.get(name);
    if (!tracked) {
      const { declaredKinds, ownership } = this.env.spec;
      const { dependencies, key } = this.keyState;
      const isHome = name === this.home.name;
      tracked = new TrackedClient({
        callScope: this.callScope,
        declaredKinds,
        dependencies,
        observer: this.#observer,
        redactor: this.redactor,
        fieldManager: ownership.fieldManager,
        namespace: key.namespace,
        name,
        isHome,
        signal,
        cluster: () => (isHome ? this.home : this.fleetView.find(name)),
      });
      if (!signal) this.#trackedClients.set(name, tracked);
    }
    return tracked;
  }

  recordEvent({
    type = 'Normal',
    reason,
    message,
    object,
    cluster = this.home.name,
    component,
  }: EventOptions): void {
    const { runtime, fleet, spec } = this.env;
    const about = object ?? this.#childSet?.parent.object;
    if (!about || this.callScope.abortReason || !runtime.mayWrite()) return;
    const source = component ?? spec.controller.name;
    const said = this.redactor.redact({ reason, message });
    if (type === 'Warning' && about.metadata.uid === this.keyState.object.uid)
      this.shared.warnings.push(String(said.message));
    fleet.find(cluster)?.events.record({ object: about, type, ...said, component: source });
  }

  pruneContext(): PruneContext {
    const { fleetView, callScope, home, memory } = this;
    const log = (): Logger => this.log;
    return {
      memory,
      get log() {
        return log();
      },
      recordEvent: (event) => this.recordEvent(event),
      byParent: this.env.spec.byParent,
      followsHealth: this.shared.progress !== undefined,
      childSet: this.childSet(),
      declaredKinds: this.env.spec.declaredKinds,
      trackedClient: (name) => this.trackedClient(name),
      hasFullView: (name) =>
        !callScope.failedClusters.has(name) &&
        (name === home.name || !fleetView.wasReportedUnready(name)),
      hasLeft: (name) => fleetView.hasLeft(name),
    };
  }

  #signalFor(name: string, { signal, timeout }: ClusterCallOptions): Signal | undefined {
    if (timeout === undefined) return signal;
    if (!(Number.isFinite(timeout) && timeout > 0))
      throw new KubeloopError(
        `the timeout of ctx.cluster must be a number of milliseconds above 0, not ${timeout}`,
      );
    const label = this.env.fleet.find(name)?.channel.label ?? `cluster "${name}"`;
    const reason = `no answer within the timeout of ${formatDuration(timeout)}`;
    const late = (): Error =>
      new ConnectionError(`cannot use ${label}`, reason, { timedOut: true });
    return this.callScope.childScope(signal).abortAfter(timeout, late);
  }
}
