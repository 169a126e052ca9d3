import type { GroupKind } from '../../objects/types.js';
import { AbortScope } from '../../support/abort.js';
import { KubeloopError } from '../../support/errors.js';
import type { Fault } from '../faults/faults.js';
import type { RequestEffect } from '../faults/injector.js';
import { formatRequest, isEvent, isWrite, type OperatorRequest } from '../faults/requests.js';
import { Rig } from '../operator/rig.js';
import { NotSettledError, type Settling } from '../operator/settle.js';
import type { Exemptions } from './exemptions.js';
import type { Course, Plan } from './plans.js';
import { findObjects, plainOf, type Snapshot } from './snapshot.js';
import { distinctKinds, Trace } from './trace.js';
import type { World } from './types.js';
import { Site, type Options } from './world.js';

const mostRetries = 3;
const mostTimerRounds = 20;
const mostRepeats = 200;

/** One run of a scenario under one plan. */
export class Trial {
  readonly trace = new Trace();
  /** Whether the scenario is going on from a step that the operator was kept from seeing. */
  isBlind = false;
  readonly #options: Options;
  readonly #plan: Plan;
  readonly #exemptions: Exemptions;
  readonly #site: Site;
  readonly #life: AbortScope;
  #world: World<unknown> | undefined;
  #rig: Rig | undefined;
  #stall: Fault | undefined;
  #steps = 0;
  #writes = 0;

  constructor(options: Options, plan: Plan, exemptions: Exemptions) {
    this.#options = options;
    this.#plan = plan;
    this.#exemptions = exemptions;
    this.#site = new Site(options);
    this.#life = new AbortScope(options.signal);
  }

  get name(): string | undefined {
    return this.#rig?.name;
  }

  get course(): Course {
    const watched = distinctKinds(this.#requests.filter(({ verb }) => verb === 'watch'));
    return { writes: this.#writes, steps: this.#steps, watched };
  }

  /** The kinds that were read or written. */
  get kinds(): GroupKind[] {
    return distinctKinds([...this.#requests, ...this.trace.written]);
  }

  /** `atRest` is called before the operator starts, and after each step. */
  async play(atRest: () => Promise<void> = async () => {}): Promise<void> {
    const { setup, scenario } = this.#options;
    this.#life.signal.throwIfAborted();
    const world = (this.#world = await this.#site.open(() => this.#endStep().then(atRest)));
    await setup?.(world);
    await atRest();
    await this.#startOperator(world);
    await scenario(world);
    await this.#endStep({ isLast: true });
    await atRest();
  }

  /** What is compared of the state outside Kubernetes, as plain JSON. */
  async outside(): Promise<unknown> {
    const { observe = ({ outside }) => outside } = this.#options;
    return plainOf(await observe(this.#world!));
  }

  /** Restarts the operator with nothing changed, and gives the writes that follow. */
  async restart(): Promise<OperatorRequest[]> {
    const rig = this.#rig!;
    this.trace.beginStep('the operator is restarted, with nothing changed');
    rig.journal.takeWrites();
    rig.restart(false);
    await rig.wait({ signal: this.#life.signal }, (settling) => this.#catchUp(settling));
    return rig.journal.takeWrites();
  }

  /** With no kinds, all. */
  async snapshot(kinds?: readonly GroupKind[]): Promise<Snapshot> {
    const { clusters } = this.#site;
    // Reversed, so that of clusters with one host the first gives its name.
    const hosts = [...clusters]
      .map(([name, { connection }]) => [new URL(connection.server).host, name] as const)
      .reverse();
    return {
      objects: await findObjects(clusters, kinds, this.#options.signal),
      outside: await this.outside(),
      hosts: new Map(hosts),
      generated: this.trace.generated,
    };
  }

  async close(): Promise<void> {
    this.#life.release();
    await this.#site.close();
  }

  get #requests(): OperatorRequest[] {
    return this.#rig?.journal.requests ?? [];
  }

  async #startOperator(world: World<unknown>): Promise<void> {
    const { operator, standIns, members, timeout, printLogs } = this.#options;
    const started = Object.entries(members ?? {}).map(
      ([name, { labels }]) =>
        [name, { connection: world.cluster(name).connection, labels }] as const,
    );
    const source = typeof operator === 'function' ? () => operator(world) : operator;
    const rig = (this.#rig = new Rig(source, world.hub, {
      members: members && Object.fromEntries(started),
      standIns: typeof standIns === 'function' ? standIns(world) : standIns,
      timeout,
      printLogs,
      signal: this.#life.signal,
    }));
    rig.injector.improvise = (request) => this.#improvise(request);
    rig.onWrite = (write, isOperators) => {
      if (this.trace.wrote(write, isOperators) < mostRepeats) return;
      const cause = `one step has ${mostRepeats} times the write "${formatRequest(write)}"`;
      this.#life.abort(new NotSettledError(`operator "${rig.name}" did not settle: ${cause}`));
    };
    this.#stallWatches();
    await rig.start();
    this.#site.defer(() => rig.stop('kill'));
  }

  #improvise(request: OperatorRequest): RequestEffect | undefined {
    if (isEvent(request) || this.#exemptions.coversWhole(request)) return undefined;
    if (isWrite(request)) this.#writes++;
    const mishap = this.#plan.mishap?.(request);
    if (!mishap) return undefined;
    this.trace.met(mishap, request);
    if (mishap.type !== 'dropWatches' && mishap.type !== 'expireWatches')
      return mishap as RequestEffect;
    this.#rig!.injector[mishap.type]();
    return undefined;
  }

  async #endStep({ isLast = false } = {}): Promise<void> {
    const rig = this.#rig;
    if (!rig) throw new KubeloopError('settled() is for the scenario: in setup, nothing runs yet');
    this.isBlind = ++this.#steps === this.#plan.unseenStep && !isLast;
    const what = isLast ? 'the scenario ends' : `the scenario ends step ${this.#steps}`;
    this.trace.beginStep(this.isBlind ? `${what}, and the operator is not told` : what);
    await rig.wait({ signal: this.#life.signal }, async (settling) => {
      if (this.isBlind) return settling.calm();
      await this.#catchUp(settling);
      await this.#fireTimers(settling);
      if (!isLast || this.#options.allowFailures) return;
      const left = await settling.recover(0);
      if (left.length > 0) throw settling.failing(left);
    });
  }

  /** An operator may answer a fault with `requeueAfter`, so time passes until that changes nothing. */
  async #fireTimers(settling: Settling): Promise<void> {
    const rig = this.#rig!;
    for (let round = 0; round < mostTimerRounds; round++) {
      const [last, before] = [rig.clock!.dueTimes.at(-1), rig.counts];
      if (last === undefined) return;
      const written = this.trace.written.length;
      rig.clock!.moveTo(last);
      await this.#catchUp(settling);
      if (this.trace.written.length === written && rig.counts.strikes === before.strikes) return;
    }
  }

  async #catchUp(settling: Settling): Promise<void> {
    const { stall } = this.#plan;
    const { watches } = this.#rig!.injector;
    while (stall) {
      await settling.calm();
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
    // Without the stall, the caches are proved to be current.
    this.#stall?.remove();
    await settling.recover(mostRetries);
    this.#stallWatches();
  }

  #stallWatches(): void {
    const { stall } = this.#plan;
    this.#stall = stall && this.#rig!.injector.stallWatches({ kind: stall.kind });
  }
}
