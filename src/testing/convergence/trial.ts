import { inspect } from 'node:util';
import { canonicalJson } from '../../objects/json.js';
import { sameKind } from '../../objects/resource.js';
import type { GroupKind } from '../../objects/types.js';
import { AbortScope } from '../../support/abort.js';
import { KubeloopError } from '../../support/errors.js';
import type { Fault } from '../faults/faults.js';
import type { RequestEffect } from '../faults/injector.js';
import { formatRequest, isEvent, isWrite, type OperatorRequest } from '../faults/requests.js';
import { Harness } from '../operator/harness.js';
import { NotSettledError, type Settler } from '../operator/settler.js';
import type { FailingKey } from '../operator/types.js';
import { Authorship } from './authorship.js';
import type { Exemptions } from './exemptions.js';
import { withLeftovers } from './leftovers.js';
import type { RunSummary, Plan, RestorePlan } from './plans.js';
import { replaceParents } from './replace.js';
import { Restore } from './restore.js';
import { findObjects, plainOf, type Snapshot } from './snapshot.js';
import { distinctKinds, Trace } from './trace.js';
import type { World } from './types.js';
import { TrialEnvironment, type Options } from './trial-environment.js';

const maxRetries = 3;
const maxTimerRounds = 20;
const maxRepeatedWrites = 200;
const maxListedNames = 8;
/** Deep enough to find a UID in the records of a mock service. */
const everything = { depth: 6, maxArrayLength: null, maxStringLength: null };

/** One run of a scenario under one plan. */
export class Trial {
  readonly trace = new Trace();
  /** Whether the scenario is going on from a step that the operator was kept from seeing. */
  isStepHidden = false;
  /** False if a restore alone makes the state outside differ, whatever the operator does. */
  isOutsideComparable = true;
  readonly #options: Options;
  readonly #plan: Plan;
  readonly #exemptions: Exemptions;
  readonly #environment: TrialEnvironment;
  readonly #life: AbortScope;
  #world: World<unknown> | undefined;
  #harness: Harness | undefined;
  #stall: Fault | undefined;
  #restore: Restore | undefined;
  #steps = 0;
  #writes = 0;

  constructor(options: Options, plan: Plan, exemptions: Exemptions) {
    this.#options = options;
    this.#plan = plan;
    this.#exemptions = exemptions;
    this.#environment = new TrialEnvironment(options);
    this.#life = new AbortScope(options.signal);
  }

  get name(): string | undefined {
    return this.#harness?.name;
  }

  get summary(): RunSummary {
    const watched = distinctKinds(this.#requests.filter(({ verb }) => verb === 'watch'));
    const { writes } = this.#harness!.recorder;
    const { parentKinds } = this.authorship;
    return {
      writes: this.#writes,
      steps: this.#steps,
      watched,
      writesStatus: writes.some(({ subresource }) => subresource === 'status'),
      writesParents: writes.some(
        (write) => !write.subresource && parentKinds.some((kind) => sameKind(kind, write)),
      ),
    };
  }

  get authorship(): Authorship {
    return new Authorship(this.#harness!);
  }

  get failures(): FailingKey[] {
    return this.#harness!.failures;
  }

  get operatorWrites(): readonly OperatorRequest[] {
    return this.#harness!.recorder.writes;
  }

  get hasRestored(): boolean {
    return this.#restore !== undefined;
  }

  /** The kinds that were read or written. */
  get kinds(): GroupKind[] {
    return distinctKinds([...this.#requests, ...this.trace.written]);
  }

  /** Runs the scenario. `onIdle` is called before the operator starts, and after each step. */
  async play(onIdle: () => Promise<void> = async () => {}): Promise<void> {
    const { setup, scenario } = this.#options;
    this.#life.signal.throwIfAborted();
    const world = (this.#world = await this.#environment.open(() => this.#endStep().then(onIdle)));
    await setup?.(world);
    await onIdle();
    await this.#startOperator(world);
    await scenario(world);
    await this.#endStep({ isLast: true });
    await onIdle();
  }

  /** What is compared of the state outside Kubernetes, as plain JSON. */
  async outside(): Promise<unknown> {
    const { observe = ({ outside }) => outside } = this.#options;
    return plainOf(await observe(this.#world!));
  }

  /** Restarts the operator with nothing changed, and gives the writes that follow. */
  async restart(): Promise<OperatorRequest[]> {
    const harness = this.#harness!;
    this.trace.beginStep('the operator is restarted, with nothing changed');
    harness.recorder.takeWrites();
    harness.restart(false);
    await harness.wait({ signal: this.#life.signal }, (settler) => this.#catchUp(settler));
    return harness.recorder.takeWrites();
  }

  /** Reads the objects of these kinds, or of all kinds, and the state outside Kubernetes. */
  async snapshot(kinds?: readonly GroupKind[]): Promise<Snapshot> {
    const { clusters } = this.#environment;
    // Reversed, so that of clusters with one host the first gives its name.
    const hosts = [...clusters]
      .map(([name, { connection }]) => [new URL(connection.server).host, name] as const)
      .reverse();
    const snapshot = {
      objects: await findObjects(clusters, kinds, this.#options.signal),
      outside: await this.outside(),
      hosts: new Map(hosts),
      generated: this.trace.generated,
    };
    return this.#restore ? withLeftovers(snapshot, this.#restore) : snapshot;
  }

  async close(): Promise<void> {
    this.#life.release();
    await this.#environment.close();
  }

  get #requests(): OperatorRequest[] {
    return this.#harness?.recorder.requests ?? [];
  }

  async #startOperator(world: World<unknown>): Promise<void> {
    const { operator, standIns, members, timeout, printLogs } = this.#options;
    const started = Object.entries(members ?? {}).map(
      ([name, { labels }]) =>
        [name, { connection: world.cluster(name).connection, labels }] as const,
    );
    const source = typeof operator === 'function' ? () => operator(world) : operator;
    const harness = (this.#harness = new Harness(source, world.hub, {
      members: members && Object.fromEntries(started),
      standIns: typeof standIns === 'function' ? standIns(world) : standIns,
      flags: this.#options.flags,
      timeout,
      printLogs,
      signal: this.#life.signal,
    }));
    harness.injector.generateFault = (request) => this.#generateFault(request);
    harness.onWrite = (write, isOperators) => {
      if (this.trace.recordWrite(write, isOperators) < maxRepeatedWrites) return;
      const cause = `one step has ${maxRepeatedWrites} times the write "${formatRequest(write)}"`;
      this.#life.abort(new NotSettledError(`operator "${harness.name}" did not settle: ${cause}`));
    };
    this.#stallWatches();
    await harness.start();
    this.#environment.defer(() => harness.stop('kill'));
  }

  #generateFault(request: OperatorRequest): RequestEffect | undefined {
    if (isEvent(request) || this.#exemptions.coversWhole(request)) return undefined;
    if (isWrite(request)) this.#writes++;
    const fault = this.#plan.fault?.(request);
    if (!fault) return undefined;
    this.trace.recordFault(fault, request);
    if (fault.type !== 'dropWatches' && fault.type !== 'expireWatches')
      return fault as RequestEffect;
    this.#harness!.injector[fault.type]();
    return undefined;
  }

  async #endStep({ isLast = false } = {}): Promise<void> {
    const harness = this.#harness;
    if (!harness)
      throw new KubeloopError('settled() is for the scenario: in setup, nothing runs yet');
    this.isStepHidden = ++this.#steps === this.#plan.unseenStep && !isLast;
    const what = isLast ? 'the scenario ends' : `the scenario ends step ${this.#steps}`;
    this.trace.beginStep(this.isStepHidden ? `${what}, and the operator is not told` : what);
    const { restore, replaceAfter } = this.#plan;
    if (restore?.after === this.#steps) {
      await this.#settle();
      await this.#restoreFromBackup(restore);
    } else if (replaceAfter === this.#steps) {
      await this.#settle();
      const { clusters } = this.#environment;
      await replaceParents(clusters, new Authorship(harness), this.trace, this.#life.signal);
    }
    await this.#settle({ isLast });
  }

  async #restoreFromBackup(plan: RestorePlan): Promise<void> {
    const harness = this.#harness!;
    const { signal } = this.#life;
    const restore = (this.#restore = new Restore({
      plan,
      operator: harness.name,
      clusters: this.#environment.clusters,
      kinds: this.kinds,
      authorship: new Authorship(harness),
      signal,
    }));
    // `observe` may need what the scenario has yet to make.
    const observe = (): Promise<string> => this.outside().then(canonicalJson, () => '');
    const before = await observe();
    const held = before + inspect(this.#world!.outside, everything);
    await harness.whileDown(async () => {
      const { early, late } = await restore.begin();
      this.trace.beginStep(`fault: the operator is down, and a restore brings ${listed(early)}`);
      if (late.length > 0) this.trace.note(`once it has run, the restore brings ${listed(late)}`);
      this.isOutsideComparable = before === (await observe());
    });
    await harness.wait({ signal }, (settler) => settler.waitUntilIdle());
    await restore.finish();
    if ([...restore.uids.keys()].some((uid) => held.includes(uid)))
      this.isOutsideComparable = false;
    if (!this.isOutsideComparable)
      this.trace.note('the state outside is not compared, as it depends on what a restore changes');
  }

  async #settle({ isLast = false } = {}): Promise<void> {
    await this.#harness!.wait({ signal: this.#life.signal }, async (settler) => {
      if (this.isStepHidden) return settler.waitUntilIdle();
      await this.#catchUp(settler);
      await this.#fireTimers(settler);
      if (!isLast || this.#options.allowFailures) return;
      const left = await settler.recover(0);
      if (left.length > 0) throw settler.failing(left);
    });
  }

  /** An operator may answer a fault with `requeueAfter`, so time passes until that changes nothing but exempt fields. */
  async #fireTimers(settler: Settler): Promise<void> {
    const harness = this.#harness!;
    const horizon = harness.clock!.now() + (this.#plan.timerHorizon ?? Infinity);
    let earlier: (string | undefined)[] = [];
    for (let round = 0; round < maxTimerRounds; round++) {
      const last = harness.clock!.dueTimes.findLast((at) => at <= horizon);
      const before = harness.counts;
      if (last === undefined) return;
      const written = this.trace.written.length;
      const outside = inspect(this.#world!.outside, everything);
      harness.clock!.moveTo(last);
      await this.#catchUp(settler);
      const writes = this.trace.written.slice(written).map((it) => this.#exemptions.essenceOf(it));
      const isRepeat =
        writes.length === 0 ||
        (writes.every((it) => it !== undefined && earlier.includes(it)) &&
          outside === inspect(this.#world!.outside, everything));
      if (isRepeat && harness.counts.transientFaults === before.transientFaults) return;
      earlier = writes;
    }
  }

  async #catchUp(settler: Settler): Promise<void> {
    const { stall } = this.#plan;
    const { watches } = this.#harness!.injector;
    while (stall) {
      await settler.waitUntilIdle();
      const holding = [...watches].filter(({ isHolding }) => isHolding);
      if (holding.length === 0) break;
      const kinds = distinctKinds(holding.map(({ request }) => request)).map(({ kind }) => kind);
      const isLate = stall.release === 'oneByOne';
      const what = isLate ? 'a late event arrives' : 'events are lost, and a list follows';
      this.trace.note(`fault: ${what}: ${kinds.join(', ')}`);
      for (const watch of holding) {
        if (isLate) watch.passOne();
        else watch.end('expire');
      }
    }
    // The stall is lifted meanwhile, because settling does not check that stalled caches are
    // current.
    this.#stall?.remove();
    await settler.recover(maxRetries);
    this.#stallWatches();
  }

  #stallWatches(): void {
    const { stall } = this.#plan;
    this.#stall = stall && this.#harness!.injector.stallWatches({ kind: stall.kind });
  }
}

function listed(names: readonly string[]): string {
  const more = names.length > maxListedNames ? ` and ${names.length - maxListedNames} more` : '';
  return (names.slice(0, maxListedNames).join(', ') || 'nothing') + more;
}
