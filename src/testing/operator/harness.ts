import type { ClusterProvider } from '../../definition/provider.js';
import { resourcesOf } from '../../deploy/crds.js';
import { formatGroupKind } from '../../objects/resource.js';
import { defineOperator, type Operator, type Webhook } from '../../runtime/operator.js';
import type { RunOptions } from '../../runtime/options.js';
import { Notifier } from '../../support/abort.js';
import { KubeloopError } from '../../support/errors.js';
import type { ClusterAccess, TestCluster } from '../cluster.js';
import { Injector } from '../faults/injector.js';
import type { OperatorRequest } from '../faults/requests.js';
import { backdate, installCrds } from '../install-crds.js';
import { wireWebhooks } from '../webhooks.js';
import { failingKeys } from './activity.js';
import { FakeClock } from './clock.js';
import { Recorder } from './recorder.js';
import { Replica, type ReplicaHost } from './replica.js';
import { Settler, type SettleTarget } from './settler.js';
import type { FailingKey, OperatorSource, TestOperatorOptions, WaitOptions } from './types.js';

type Hub = ClusterAccess & Pick<TestCluster, 'webhooks'>;

const gracePeriod = 10_000;

/** An operator under test, with its webhooks, its stand-ins, its faults and its clock. */
export class Harness implements SettleTarget {
  readonly name: string;
  readonly injector: Injector;
  readonly clock: FakeClock | undefined;
  readonly recorder: Recorder;
  readonly activity = new Notifier();
  /** Told of every accepted write: the stand-ins' too, and Events. */
  onWrite: ((write: OperatorRequest, isOperators: boolean) => void) | undefined;
  readonly #source: OperatorSource;
  readonly #first: Operator;
  readonly #hub: Hub;
  readonly #options: TestOperatorOptions;
  #webhookServer: Replica | undefined;
  #standIns: Replica[] = [];
  #main: Replica | undefined;
  #activityCount = 0;
  #writes = 0;
  #restarts = 0;
  #lastRestart: Promise<void> = Promise.resolve();
  #stopped: Promise<void> | undefined;
  #failure: unknown;

  constructor(source: OperatorSource, hub: Hub, options: TestOperatorOptions) {
    this.#source = source;
    this.#hub = hub;
    this.#options = options;
    this.injector = new Injector(options.members && Object.keys(options.members));
    this.#first = this.#nextOperator();
    this.name = this.#first.name;
    this.clock = options.clock === 'real' ? undefined : new FakeClock();
    this.recorder = new Recorder(options.logLevel, options.printLogs);
  }

  get replicas(): Replica[] {
    return this.#main ? [this.#main, ...this.#others] : this.#others;
  }

  get #others(): Replica[] {
    return this.#webhookServer ? [this.#webhookServer, ...this.#standIns] : this.#standIns;
  }

  get counts(): SettleTarget['counts'] {
    return {
      activity: this.#activityCount,
      writes: this.#writes,
      transientFaults: this.injector.transientFaultCount,
    };
  }

  get failures(): FailingKey[] {
    return this.#main ? failingKeys(this.#main) : [];
  }

  ownWork(): string[] {
    const failure = this.#failure ?? this.replicas.find((it) => it.failure)?.failure;
    if (failure) throw failure;
    if (this.#stopped) throw new KubeloopError(`operator "${this.name}" has been stopped`);
    if (this.#restarts > 0) return ['it is restarting'];
    return this.clock && this.clock.dueTimes[0]! <= this.clock.now() ? ['a timer is due'] : [];
  }

  async start(): Promise<void> {
    const { standIns = [], faults, signal } = this.#options;
    const operator = this.#first;
    try {
      signal?.throwIfAborted();
      faults?.(this.injector);
      if (this.#options.installCrds !== false) await this.#installCrds([operator, ...standIns]);
      if (operator.webhooks?.length) await this.#serveWebhooks(operator);
      this.#startStandIns(operator);
      this.#startMain(operator);
      await this.wait({ signal }, (settler) => settler.started());
    } catch (error) {
      await Promise.all(this.replicas.map((replica) => replica.kill()));
      throw error;
    }
  }

  async wait<T>(options: WaitOptions, steps: (settler: Settler) => Promise<T>): Promise<T> {
    const { timeout = this.#options.timeout ?? 30_000, signal } = options;
    const settler = new Settler(this, timeout, signal);
    try {
      return await steps(settler);
    } finally {
      settler.release();
    }
  }

  /** Begins a restart. The next wait lasts until it is done, and throws if it failed. */
  restart(crash: boolean): void {
    const old = this.#main!;
    const ending = crash ? old.kill() : old.stop();
    this.#restarts++;
    this.#activityCount++;
    this.#lastRestart = Promise.all([this.#lastRestart, ending])
      .then(() => {
        if (old.failure || this.#stopped || this.#main !== old) return;
        this.#startMain(this.#nextOperator());
      })
      .catch((error: unknown) => void (this.#failure ??= error))
      .finally(() => this.#restarts--);
  }

  /** Kills the operator and the stand-ins, does the work, and starts them again. The webhooks stay up. */
  async whileDown(work: () => Promise<void>): Promise<void> {
    await Promise.all([this.#main!, ...this.#standIns].map((replica) => replica.kill()));
    await work();
    const operator = this.#nextOperator();
    this.#startStandIns(operator);
    this.#startMain(operator);
  }

  /**
   * Stops every replica. The first call throws if runs had to be aborted, or if a fault named a
   * cluster that the operator never had. Later calls do not throw.
   */
  stop(how: 'stop' | 'kill' = 'stop'): Promise<void> {
    if (this.#stopped) return this.#stopped.catch(() => {});
    const end = async (): Promise<void> => {
      this.injector.clear();
      await this.#lastRestart;
      // The operator's last writes may need its webhooks.
      await this.#main?.[how]();
      await Promise.all(this.#others.map((replica) => replica[how]()));
      const failure = this.replicas.find((it) => it.failure)?.failure;
      if (failure) throw failure;
      this.injector.clusters.checkAllJoined();
    };
    return (this.#stopped = end());
  }

  #nextOperator(): Operator {
    const source = this.#source;
    const operator = defineOperator(typeof source === 'function' ? source() : source);
    const { members } = this.#options;
    return members ? { ...operator, clusters: providerOf(members) } : operator;
  }

  async #installCrds(operators: readonly Operator[]): Promise<void> {
    const { client } = this.#hub;
    const call = { signal: this.#options.signal };
    const kinds = operators.flatMap(resourcesOf);
    const served = new Set<string>();
    for (const { group, kind } of kinds)
      if (await client.kind({ group, kind }, call)) served.add(formatGroupKind({ group, kind }));
    const missing = kinds.filter((kind) => !served.has(formatGroupKind(kind)));
    const installed = await installCrds(client, missing, call);
    const isReal = 'kubectl' in this.#hub;
    if (isReal) await Promise.all(installed.map((crd) => backdate(client, crd, call)));
  }

  /** In a replica of their own, so that a test's writes are admitted while the controllers restart. */
  async #serveWebhooks(operator: Operator): Promise<void> {
    const { signal, as = this.#hub } = this.#options;
    const webhooks = this.#hub.webhooks ?? (await wireWebhooks(this.#hub, operator, { signal }));
    // The server still gets the whole operator, since it lets the controllers' finalizers pass.
    const served = operator.webhooks!.map((it): Webhook => ({
      ...it,
      serve: (_, host) => it.serve(operator, host),
    }));
    const alone = { ...operator, controllers: [], clusters: [], webhooks: served };
    this.#webhookServer = this.#startOther(alone, {
      webhooks,
      flags: this.#options.flags,
      connection: as.connection,
      log: this.#logOf(),
    });
    await this.wait({ signal }, (settler) => settler.started());
  }

  #logOf(standIn?: Operator): RunOptions['log'] {
    return this.recorder.log.child(standIn ? { standIn: standIn.name } : { part: 'webhooks' });
  }

  #startMain(operator: Operator): void {
    const { connection } = this.#options.as ?? this.#hub;
    const { flags, watchNamespaces } = this.#options;
    const { log } = this.recorder;
    const options = { connection, log, clock: this.clock, gracePeriod, flags, watchNamespaces };
    this.#main = new Replica({ ...operator, webhooks: [] }, options, {
      ...this.#host(true),
      injector: this.injector,
      onRequest: (request) => this.recorder.requests.push(request),
      onCrash: () => this.restart(true),
    });
  }

  #startStandIns(operator: Operator): void {
    this.#standIns = [];
    for (const standIn of this.#options.standIns ?? []) {
      const clusters = standIn.clusters ?? operator.clusters;
      this.#standIns.push(
        this.#startOther({ ...standIn, clusters }, { log: this.#logOf(standIn) }),
      );
    }
  }

  #startOther(operator: Operator, options: RunOptions): Replica {
    const common = { connection: this.#hub.connection, clock: this.clock, gracePeriod };
    return new Replica(operator, { ...common, ...options }, this.#host(false));
  }

  #host(isOperators: boolean): ReplicaHost {
    return {
      injector: new Injector(),
      onRequest: () => {},
      onCrash: () => {},
      onActivity: () => {
        this.#activityCount++;
        this.activity.notify();
      },
      onWrite: (write) => {
        this.#writes++;
        if (isOperators) this.recorder.recordWrite(write);
        this.onWrite?.(write, isOperators);
      },
    };
  }
}

function providerOf(members: NonNullable<TestOperatorOptions['members']>): ClusterProvider {
  const specs = Object.entries(members).map(([name, member]) => {
    if (member?.connection) return { name, connection: member.connection, labels: member.labels };
    throw new KubeloopError(`members.${name} is not a test cluster; pass one that has started`);
  });
  return { name: 'test', clusters: () => specs };
}
