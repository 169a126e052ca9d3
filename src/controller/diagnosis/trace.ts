import type { ApiReply } from '../../client/channel.js';
import type { Write } from '../../client/resource-client.js';
import type { Client } from '../../client/types.js';
import type { KubernetesObject, ObjectKey } from '../../objects/types.js';
import { formatDuration } from '../../support/duration.js';
import type { Cluster } from '../fleet/cluster.js';
import { logFieldsOf, type Blueprint } from '../run/blueprint.js';
import type { Outcome } from '../run/execute.js';
import type { Task } from '../run/task.js';
import type { Author, Cause, ChangeCause } from './cause.js';
import { formatField } from './fields.js';
import { fightRounds, managersOf, nextRound, overwrittenFields, type Fight } from './fights.js';
import { depthOf, heated, isHot, isSpin } from './heat.js';
import type { Witness, WitnessOf } from './witness.js';
import { describeAuthor, describeCause, describeFields, describeObject } from './words.js';

/** For one key. */
const mostWritten = 32;
const mostFights = 16;

/** Follows one run from its causes to its writes, and warns of a hot loop and of a fight over a field. */
export class Trace {
  /** Absent unless the inspector is on. */
  readonly witness: Witness | undefined;
  readonly #blueprint: Blueprint;
  readonly #task: Task;
  readonly #causes: readonly Cause[];
  readonly #depth: number;
  readonly #startedAt = performance.now();
  #written: string[] | undefined;

  constructor(blueprint: Blueprint, task: Task, witnessOf: WitnessOf | undefined) {
    this.#blueprint = blueprint;
    this.#task = task;
    this.#causes = task.takeCauses();
    this.#depth = depthOf(this.#causes, task.heat, task.memory.uid);
    this.witness = witnessOf?.(blueprint, task, this.#causes);
  }

  /** Sends a write. `live` is asked once in a fight, for who the other side is. */
  async write(
    cluster: Cluster,
    write: Write,
    live: Client,
    send: () => Promise<ApiReply>,
  ): Promise<ApiReply> {
    const task = this.#task;
    task.dependencies.author ??= this.#author();
    const change = this.#changeTo(cluster.name, write);
    const fight = change && task.fights?.get(change.after!.metadata.uid);
    // Before the write, which takes the field and so wipes out who had it.
    const isDeciding = fight?.rounds === fightRounds - 1;
    const rival = isDeciding ? await rivalOf(change!, fight, write, live) : undefined;
    const settled = this.witness?.writing(cluster, write);
    try {
      const reply = await send();
      settled?.(reply);
      const stored = reply.body as Partial<KubernetesObject> | undefined;
      const written = (this.#written ??= []);
      if (stored?.metadata?.uid && written.length < mostWritten) written.push(stored.metadata.uid);
      if (change && stored?.metadata?.uid === change.after!.metadata.uid)
        this.#countRound(change, write, stored as KubernetesObject, rival);
      return reply;
    } catch (error) {
      settled?.(error as Error);
      throw error;
    }
  }

  end(outcome: Outcome): void {
    const task = this.#task;
    task.dependencies.author = undefined;
    if (this.#written || isSpin(outcome.requeueDelay)) {
      const heat = (task.heat = heated(task.heat, {
        startedAt: this.#startedAt,
        endedAt: performance.now(),
        depth: this.#depth,
        written: this.#written?.slice() ?? [],
      }));
      if (!heat.warning && isHot(heat)) {
        const pace = `${heat.runs} times in ${formatDuration(heat.endedAt - heat.since)}`;
        const warning = `hot loop: ${this.#subject()} has run ${pace} without settling; ${adviceFor(this.#causes)}`;
        task.heat = { ...heat, warning };
        this.#warn(warning);
      }
    }
    this.witness?.ended(outcome);
  }

  #author(): Author {
    const { controller, kind } = this.#blueprint;
    return { controller: controller.name, kind, key: this.#task.key, depth: this.#depth };
  }

  #subject(): string {
    const { key } = this.#task;
    return describeObject(key.cluster, this.#blueprint.kind, key);
  }

  /** The edit of the written object that this run answers, if any. */
  #changeTo(cluster: string, { kind, key }: Write): ChangeCause | undefined {
    return this.#causes.findLast(
      (it): it is ChangeCause =>
        it.type === 'change' &&
        it.before !== undefined &&
        it.after?.metadata.name === key.name &&
        it.after?.metadata.namespace === key.namespace &&
        it.cluster === cluster &&
        it.kind.kind === kind.kind,
    );
  }

  #countRound(change: ChangeCause, write: Write, stored: KubernetesObject, rival?: string): void {
    const paths = overwrittenFields(change, write, stored);
    if (paths.length === 0) return;
    const { uid } = stored.metadata;
    const fights = (this.#task.fights ??= new Map<string, Fight>());
    let fight = nextRound(fights.get(uid), paths, performance.now());
    if (fight.rounds === fightRounds && rival) {
      const part = fight.path.length > 0 ? formatField(fight.path) : 'the contents';
      const object = describeObject(change.cluster, change.kind, stored.metadata);
      const warning = `field fight: ${describeAuthor(this.#author())} and ${rival} keep overwriting each other in ${part} of ${object}; leave the field to one of them, for example with the initial option of apply`;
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

/** Who else writes the field, in words. Nobody, where a key was woken by a write of its own. */
async function rivalOf(
  { author }: ChangeCause,
  { path }: Fight,
  { kind, key, fieldManager }: Write,
  live: Client,
): Promise<string | undefined> {
  if (author) return describeAuthor(author);
  const object = await live.get(kind, key as ObjectKey).catch(() => undefined);
  const managers = object ? managersOf(object, path, fieldManager) : [];
  const others = managers.filter((it) => it !== fieldManager);
  if (others.length > 0) return `the field manager "${others[0]}"`;
  return managers.length > 0 ? undefined : 'another writer';
}

function adviceFor(causes: readonly Cause[]): string {
  const cause = causes.find((it) => it.type === 'change') ?? causes[0];
  if (!cause) return 'make a run write nothing when nothing has changed';
  const edited = cause.type === 'change' && cause.before && cause.after;
  const fields = edited ? describeFields(cause.before, cause.after).join(', ') : '';
  const fix =
    cause.type === 'requeue'
      ? 'wait longer, or read what it waits for'
      : 'write only what follows from the inputs, never the time or a counter';
  return `the last cause: ${describeCause(cause)}${fields && ` (${fields})`}; ${fix}`;
}
