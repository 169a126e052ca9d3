import { randomUUID } from 'node:crypto';
import { UnavailableError } from '../../cache/unavailable.js';
import type { KubernetesObject } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import type { Logger } from '../../support/log.js';
import type { LastApplied } from '../children/apply-plan.js';
import type { ApplyContext } from '../children/apply.js';
import { ChildSet } from '../children/child-set.js';
import { sharedManager, type OwnershipKeys } from '../children/ownership.js';
import type { PruneContext } from '../children/prune-context.js';
import type { ClusterInfo, EventOptions, StartOptions } from '../../definition/context.js';
import type { Controller } from '../../definition/types.js';
import type { LoopDetector } from '../../diagnostics/loop-detector.js';
import type { Cluster } from '../../cluster/cluster.js';
import { anyMember, type Fleet } from '../../fleet/fleet.js';
import { TrackedClient } from '../../tracking/tracked-client.js';
import type { WatchSource } from '../../tracking/declared-kinds.js';
import { CallScope } from '../../tracking/call-scope.js';
import { logFieldsOf, type ControllerSpec } from './controller-spec.js';
import { Parent } from '../children/parent.js';
import type { KeyState } from './key-state.js';

export interface StartRequest extends StartOptions {
  readonly controller: Controller;
}

/** What a loop gives to each of its runs. */
export interface ControllerEnv {
  readonly blueprint: ControllerSpec;
  readonly fleet: Fleet;
  /** Throws if `ctx.start` cannot run this controller. */
  checkStart(controller: Controller): void;
}

/** The state behind one `ctx`. */
export class Reconciliation implements ApplyContext {
  readonly stage: ControllerEnv;
  readonly task: KeyState;
  readonly run: CallScope;
  readonly home: Cluster;
  readonly applies: ApplyContext['applies'] = new Map();
  readonly starts = new Map<string, StartRequest>();
  readonly trace: LoopDetector;
  readonly #accesses = new Map<string, TrackedClient>();
  #family: ChildSet | undefined;
  #toldOf: readonly ClusterInfo[] | undefined;
  #log: Logger | undefined;

  constructor(stage: ControllerEnv, task: KeyState, home: Cluster, trace: LoopDetector) {
    const { mayWrite } = stage.fleet.base.services;
    this.stage = stage;
    this.task = task;
    this.home = home;
    this.trace = trace;
    this.run = new CallScope({ timeout: stage.blueprint.timeout, mayWrite });
  }

  get log(): Logger {
    const { blueprint } = this.stage;
    return (this.#log ??= blueprint.log.child({
      ...logFieldsOf(blueprint, this.task.key),
      reconcileID: randomUUID(),
    }));
  }

  get primarySource(): WatchSource {
    const { catalog, primary, kind } = this.stage.blueprint;
    return catalog.sourceOf(primary, kind, this.task.key.namespace);
  }

  get marks(): OwnershipKeys {
    return this.stage.blueprint.marks;
  }

  get hasObject(): boolean {
    return this.#family !== undefined;
  }

  /** Makes this a run of the object. */
  enter(object: KubernetesObject, cached: () => KubernetesObject | undefined): ChildSet {
    const { kind, marks, controller, selection } = this.stage.blueprint;
    const { name } = this.home;
    this.trace.secrets.addFrom(object);
    const parent = new Parent({
      kind,
      object,
      cached,
      access: this.access(name),
      readOnly: selection.readOnly,
    });
    return (this.#family = new ChildSet(parent, marks, name, controller.prune ?? false));
  }

  family(): ChildSet {
    if (this.#family) return this.#family;
    throw new KubeloopError('gone has no object that could own a child; pass {owner: false}');
  }

  manager(owner: boolean): string {
    const { fieldManager } = this.stage.blueprint.marks;
    return owner ? fieldManager : sharedManager(fieldManager, this.home.name, this.task.key);
  }

  receipts(): Map<string, LastApplied> {
    return (this.task.memory.receipts ??= new Map());
  }

  access(name: string, signal?: AbortSignal): TrackedClient {
    let access = signal ? undefined : this.#accesses.get(name);
    if (!access) {
      const { catalog, marks } = this.stage.blueprint;
      const { dependencies, key } = this.task;
      const isHome = name === this.home.name;
      access = new TrackedClient({
        run: this.run,
        catalog,
        dependencies,
        trace: this.trace,
        fieldManager: marks.fieldManager,
        namespace: key.namespace,
        name,
        isHome,
        signal,
        cluster: () => (isHome ? this.home : this.#findCluster(name)),
      });
      if (!signal) this.#accesses.set(name, access);
    }
    return access;
  }

  clusters(): Promise<ClusterInfo[]> {
    const { fleet } = this.stage;
    return this.run.track(async () => {
      // The wait for the first list must not count as a change, but its failure must be followed.
      await fleet.whenListed(this.run.scope).catch((error: unknown) => {
        this.#follow(anyMember);
        throw error;
      });
      await fleet.meetMembers();
      this.#follow(anyMember);
      return [...(this.#toldOf = fleet.infos)];
    });
  }

  record({
    type = 'Normal',
    reason,
    message,
    object,
    cluster = this.home.name,
    component,
  }: EventOptions): void {
    const { fleet, blueprint } = this.stage;
    const about = object ?? this.#family?.parent.object;
    if (!about || this.run.abortReason || !fleet.base.services.mayWrite()) return;
    const source = component ?? blueprint.controller.name;
    fleet.find(cluster)?.events.record({ object: about, type, reason, message, component: source });
  }

  grounds(): PruneContext {
    const { fleet, blueprint } = this.stage;
    const told = this.#toldOf && new Map(this.#toldOf.map(({ name, state }) => [name, state]));
    return {
      family: this.family(),
      catalog: blueprint.catalog,
      access: (name) => this.access(name),
      hasFullView: (name) => {
        const doubted =
          told && name !== '' && name !== this.home.name && told.get(name) !== 'ready';
        return !doubted && !this.run.failedClusters.has(name);
      },
      hasLeft: (name) => {
        if (name !== '') this.#follow(name);
        return fleet.hasLeft(name);
      },
    };
  }

  async #findCluster(name: string): Promise<Cluster> {
    const { fleet } = this.stage;
    try {
      if (name !== '')
        await fleet.whenListed(this.run.scope, () => fleet.infoOf(name) !== undefined);
    } finally {
      if (name !== '') this.#follow(name);
    }
    const cluster = fleet.find(name);
    if (cluster?.role === 'member' && cluster.channel.state.name === 'connecting') {
      await cluster.channel.whenKnown(this.run.scope).catch((error: unknown) => {
        this.#follow(anyMember);
        throw error;
      });
    }
    if (cluster) return cluster;
    const info = fleet.infoOf(name);
    if (info) throw new UnavailableError(`cluster "${name}" is disabled: ${info.reason}`);
    throw new KubeloopError(
      `there is no member cluster "${name}"; ctx.clusters() lists those that the operator's clusters give`,
    );
  }

  #follow(topic: string | typeof anyMember): void {
    if (this.run.abortReason) return;
    const { fleet } = this.stage;
    const { dependencies } = this.task;
    const cluster = topic === anyMember ? undefined : topic;
    dependencies.follow(fleet, cluster ?? '', { type: 'members', cluster }, (wake) => ({
      release: fleet.subscribe(topic, wake),
    }));
  }
}
