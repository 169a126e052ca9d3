import type { ApiReply } from '../client/channel.js';
import type { Write } from '../client/resource-client.js';
import type { Client } from '../client/types.js';
import { sameKind } from '../objects/resource.js';
import type { KubernetesObject, ObjectKey } from '../objects/types.js';
import { within } from '../support/deadline.js';
import { formatDuration } from '../support/duration.js';
import { errorFields } from '../support/log.js';
import type { Cluster } from '../cluster/cluster.js';
import { logFieldsOf, type ControllerSpec } from '../controller/reconcile/controller-spec.js';
import type { ReconcileResult } from '../controller/reconcile/execute.js';
import type { KeyState } from '../controller/reconcile/key-state.js';
import type { Author, WakeReason, ChangeReason } from '../tracking/wake-reason.js';
import { formatField } from './fields.js';
import {
  decidingDispute,
  fightRounds,
  longestTruce,
  managersOf,
  nextRound,
  overwrittenFields,
  type Dispute,
  type FieldConflict,
} from './field-conflict.js';
import { nextHotLoopState, isSpin, lineageOf, loopIn, type WriteRecord } from './hot-loop.js';
import { SecretRedactor } from '../controller/reconcile/secret-redactor.js';
import type { RunRecorder, RecorderOf } from './run-recorder.js';
import { describeAuthor, describeWakeReason, describeFields, describeObject } from './words.js';

/** For one key. */
const mostMarks = 32;
const mostFights = 16;
/** The longest that a write waits for the name of its rival. */
const rivalTimeout = 10_000;

/** Follows one run from its causes to its writes, and warns of a hot loop and of a fight over a field. */
export class LoopDetector {
  /** Absent unless the inspector is on. */
  readonly witness: RunRecorder | undefined;
  readonly secrets = new SecretRedactor();
  readonly #blueprint: ControllerSpec;
  readonly #task: KeyState;
  readonly #causes: readonly WakeReason[];
  readonly #startedAt = performance.now();
  #marks: WriteRecord[] | undefined;
  #knownAuthor: Author | undefined;

  constructor(blueprint: ControllerSpec, task: KeyState, witnessOf: RecorderOf | undefined) {
    this.#blueprint = blueprint;
    this.#task = task;
    this.#causes = task.takeCauses();
    this.witness =
      witnessOf && this.#safely(() => witnessOf(blueprint, task, this.#causes, this.secrets));
  }

  /** Sends a write. `live` is asked once in a fight, for who the other side is. */
  async write(
    cluster: Cluster,
    write: Write,
    live: Client,
    send: () => Promise<ApiReply>,
  ): Promise<ApiReply> {
    const task = this.#task;
    task.dependencies.author = this.#author;
    this.secrets.addWrite(write);
    const change = this.#changeTo(cluster.name, write);
    const fight = change && task.fights?.get(change.after!.metadata.uid);
    const dispute = fight && this.#safely(() => decidingDispute(fight, change, performance.now()));
    // Before the write, which takes the field and so wipes out who had it.
    const rival = dispute && (await rivalOf(change, dispute, write, live));
    const settled = this.#safely(() => this.witness?.writing(cluster, write));
    let reply: ApiReply;
    try {
      reply = await send();
    } catch (error) {
      this.#safely(() => settled?.({ error }));
      throw error;
    }
    this.#safely(() => {
      settled?.(reply);
      this.#wrote(write, reply, change, rival);
    });
    return reply;
  }

  end(outcome: ReconcileResult): void {
    const task = this.#task;
    task.dependencies.author = undefined;
    if (this.#marks || isSpin(outcome.requeueDelay)) this.#safely(() => this.#addHeat());
    else if (task.heat?.marks.length) task.heat = { ...task.heat, marks: [] };
    if (this.witness) this.#safely(() => this.witness!.ended(outcome));
  }

  get #author(): Author {
    const { controller, kind } = this.#blueprint;
    const { key, heat, memory } = this.#task;
    return (this.#knownAuthor ??= {
      controller: controller.name,
      kind,
      key,
      lineage: lineageOf(key, this.#causes, heat, memory.uid),
    });
  }

  /** A fault in here must cost the user no write and no run. */
  #safely<T>(work: () => T): T | undefined {
    try {
      return work();
    } catch (error) {
      const fields = { ...logFieldsOf(this.#blueprint, this.#task.key), ...errorFields(error) };
      this.#blueprint.log.debug(fields, 'a run could not be diagnosed');
      return undefined;
    }
  }

  #wrote(write: Write, { body }: ApiReply, change?: ChangeReason, rival?: string): void {
    const marks = (this.#marks ??= []);
    const stored = body as KubernetesObject;
    if (!stored?.metadata?.uid) return;
    const { uid, resourceVersion, generation } = stored.metadata;
    const last = this.#task.heat?.marks.findLast((it) => it.uid === uid);
    const provokes = write.subresource === 'status' || generation !== last?.generation;
    const generateName = write.key.name ? undefined : stored.metadata.generateName;
    if (marks.length < mostMarks)
      marks.push({ uid, resourceVersion, generation, provokes, generateName });
    const edited = change?.after!.metadata;
    if (edited?.uid === uid && edited.resourceVersion !== last?.resourceVersion)
      this.#countRound(change!, write, stored, rival);
  }

  #addHeat(): void {
    const task = this.#task;
    const at = performance.now();
    const heat = (task.heat = nextHotLoopState(task.heat, this.#causes, {
      startedAt: this.#startedAt,
      endedAt: at,
      lineage: this.#author.lineage,
      marks: this.#marks?.slice() ?? [],
    }));
    const loop = loopIn(heat);
    if (!loop) return;
    let text = heat.warning && at - heat.warning.at < longestTruce ? heat.warning.text : undefined;
    if (!text) {
      const pace = `${heat.runs} times in ${formatDuration(at - heat.since)}`;
      const isFighting = [...(task.fights?.values() ?? [])].some(
        (it) => it.warning && it.lastAt >= heat.since,
      );
      text = `hot loop: ${this.#subject()} has run ${pace} without settling; ${adviceFor(this.#causes, loop, isFighting)}`;
      this.#warn(text);
    }
    task.heat = { ...heat, warning: { text, at } };
  }

  #subject(): string {
    const { key } = this.#task;
    return describeObject(key.cluster, this.#blueprint.kind, key);
  }

  /** The edit of the written object that this run answers, if any. */
  #changeTo(cluster: string, { kind, key }: Write): ChangeReason | undefined {
    return this.#causes.findLast(
      (it): it is ChangeReason =>
        it.type === 'change' &&
        it.before !== undefined &&
        it.after?.metadata.name === key.name &&
        it.after?.metadata.namespace === key.namespace &&
        it.cluster === cluster &&
        sameKind(it.kind, kind),
    );
  }

  #countRound(change: ChangeReason, write: Write, stored: KubernetesObject, rival?: string): void {
    const overwritten = overwrittenFields(change, write, stored);
    if (overwritten.length === 0) return;
    const { uid } = stored.metadata;
    const fights = (this.#task.fights ??= new Map<string, FieldConflict>());
    let fight = nextRound(fights.get(uid), overwritten, performance.now());
    const { path, rounds } = fight.disputes[0]!;
    if (rounds >= fightRounds && rival) {
      const part = path.length > 0 ? formatField(path) : 'the contents';
      const object = describeObject(change.cluster, change.kind, stored.metadata);
      const warning = `field fight: ${describeAuthor(this.#author)} and ${rival} keep overwriting each other in ${part} of ${object}; leave the field to one of them, for example with the initial option of apply`;
      fight = { ...fight, warning };
      this.#warn(warning);
    }
    fights.delete(uid);
    fights.set(uid, fight);
    if (fights.size > mostFights) fights.delete(fights.keys().next().value!);
  }

  #warn(message: string): void {
    this.#blueprint.log.warn(logFieldsOf(this.#blueprint, this.#task.key), message);
  }
}

/** Who else writes the field, in words. It never throws. */
async function rivalOf(
  { author }: ChangeReason,
  { path }: Dispute,
  { kind, key, fieldManager }: Write,
  live: Client,
): Promise<string> {
  if (author) return describeAuthor(author);
  const managers = await within(rivalTimeout, undefined, async (signal) => {
    const object = await live.get(kind, key as ObjectKey, { signal });
    return object ? managersOf(object, path, fieldManager) : [];
  }).catch(() => []);
  const other = managers.find((it) => it !== fieldManager);
  if (other) return `the field manager "${other}"`;
  return managers.length > 0
    ? `another writer with the same field manager "${fieldManager}", such as a second copy of this operator,`
    : 'another writer';
}

function fixFor(cause: WakeReason, isFighting: boolean): string {
  if (cause.type === 'requeue') return 'wait longer, or read what it waits for';
  if (isFighting) return 'end its field fight';
  return cause.type === 'change' && !cause.after
    ? 'find what deletes it, and let one side decide whether it exists'
    : 'write only what follows from the inputs: no time, no counter, and no new name at each run';
}

function adviceFor(
  causes: readonly WakeReason[],
  loop: 'traced' | 'endless',
  isFighting: boolean,
): string {
  const cause = causes.find((it) => it.type === 'change') ?? causes[0];
  if (!cause) return 'make a run write nothing when nothing has changed';
  const edited = cause.type === 'change' && cause.before && cause.after;
  const fields = edited ? describeFields(cause.before, cause.after).join(', ') : '';
  const fix = fixFor(cause, isFighting);
  const doubt =
    loop === 'endless' ? 'if it is meant to change that often, set debounce; otherwise ' : '';
  return `the last cause: ${describeWakeReason(cause)}${fields && ` (${fields})`}; ${doubt}${fix}`;
}
