import type { ApiReply } from '../client/channel.js';
import type { Write } from '../client/resource-client.js';
import type { Client, Selection } from '../client/types.js';
import type { Cluster } from '../cluster/cluster.js';
import { logFieldsOf, type ControllerSpec } from '../controller/reconcile/controller-spec.js';
import type { KeyState } from '../controller/reconcile/key-state.js';
import type { ObservedRun, ReconcileObserver } from '../controller/reconcile/observer.js';
import type { ReconcileResult } from '../controller/reconcile/result.js';
import { sameKind, type Resource } from '../objects/resource.js';
import type { KubernetesObject, ObjectKey } from '../objects/types.js';
import { within } from '../support/deadline.js';
import { formatDuration } from '../support/duration.js';
import { errorFields } from '../support/log.js';
import type { Recreation } from '../tracking/observer.js';
import type { Author, ChangeReason, WakeReason } from '../tracking/wake-reason.js';
import {
  disputeAtLimit,
  roundsToReport,
  conflictExpiryMs,
  managersOf,
  nextRound,
  overwrittenFields,
  type Dispute,
  type FieldConflict,
} from './field-conflict.js';
import { formatField } from './fields.js';
import {
  isSpin,
  lineageOf,
  loopIn,
  nextHotLoopState,
  type HotLoopState,
  type WriteRecord,
} from './hot-loop.js';
import type { RecorderOf, RunRecorder } from './run-recorder.js';
import {
  describeAuthor,
  describeChangedFields,
  describeObject,
  describeWakeReason,
} from './words.js';

/** What is remembered of one key between its runs. */
interface KeyDiagnosis {
  hotLoop?: HotLoopState;
  /** By the UID of the object that is written. */
  conflicts?: Map<string, FieldConflict>;
}

/** An entry is made at a key's first write, and goes with the key. */
const diagnoses = new WeakMap<KeyState, KeyDiagnosis>();

const maxWritesPerKey = 32;
const maxConflictsPerKey = 16;
/** The longest that a write waits for the name of the field's other writer. */
const otherWriterTimeoutMs = 10_000;
/** A hot loop that has ended is still shown for this long. */
const hotLoopShownMs = 60_000;

/** The warnings about a key that still hold, for the inspector. */
export function warningsOf(keyState: KeyState): string[] {
  const { hotLoop, conflicts } = diagnoses.get(keyState) ?? {};
  if (!hotLoop?.warning && !conflicts) return [];
  const now = performance.now();
  const recent = [...(conflicts?.values() ?? [])].filter(
    ({ lastAt }) => now - lastAt < conflictExpiryMs,
  );
  const hot =
    hotLoop?.warning && now - hotLoop.warning.at < hotLoopShownMs ? [hotLoop.warning.text] : [];
  return [...recent.flatMap(({ warning }) => warning ?? []), ...hot];
}

/**
 * Follows one run from what woke it to what it wrote. It warns of a key that keeps waking itself (a
 * hot loop), and of two writers that keep overwriting one field.
 */
export class LoopDetector implements ReconcileObserver {
  /** Absent unless the inspector is on. */
  readonly #recorder: RunRecorder | undefined;
  readonly #spec: ControllerSpec;
  readonly #keyState: KeyState;
  readonly #reasons: readonly WakeReason[];
  readonly #startedAt = performance.now();
  #writes: WriteRecord[] | undefined;
  #knownAuthor: Author | undefined;

  constructor(run: ObservedRun, recorderOf: RecorderOf | undefined) {
    this.#spec = run.spec;
    this.#keyState = run.keyState;
    this.#reasons = run.reasons;
    this.#recorder = recorderOf && this.#safely(() => recorderOf(run));
  }

  applying(
    cluster: string,
    kind: Resource,
    key: ObjectKey,
  ): ((error: unknown) => void) | undefined {
    const failed =
      this.#recorder && this.#safely(() => this.#recorder!.applying(cluster, kind, key));
    return failed && ((error) => this.#safely(() => failed(error)));
  }

  recreating(recreation: Recreation): void {
    if (this.#recorder) this.#safely(() => this.#recorder!.recreating(recreation));
  }

  liveRead(cluster: string, kind: Resource, target: ObjectKey | Selection): void {
    if (this.#recorder) this.#safely(() => this.#recorder!.liveRead(cluster, kind, target));
  }

  /** Just before a conflict is reported, `live` is asked once who else manages the field. */
  async write(
    cluster: Cluster,
    write: Write,
    live: Client,
    send: () => Promise<ApiReply>,
  ): Promise<ApiReply> {
    this.#keyState.dependencies.author = this.#author;
    const change = this.#changeTo(cluster.name, write);
    const conflict = change && this.#diagnosis.conflicts?.get(change.after!.metadata.uid);
    const dispute =
      conflict && this.#safely(() => disputeAtLimit(conflict, change, performance.now()));
    // Before the write, since that takes the field over and so erases its previous manager.
    const otherWriter = dispute && (await otherWriterOf(change, dispute, write, live));
    const settled = this.#safely(() => this.#recorder?.writing(cluster, write));
    let reply: ApiReply;
    try {
      reply = await send();
    } catch (error) {
      this.#safely(() => settled?.({ error }));
      throw error;
    }
    this.#safely(() => {
      settled?.(reply);
      this.#wrote(write, reply, change, otherWriter);
    });
    return reply;
  }

  ended(result: ReconcileResult): void {
    this.#keyState.dependencies.author = undefined;
    const diagnosis = diagnoses.get(this.#keyState);
    if (this.#writes || isSpin(result.requeueDelay)) this.#safely(() => this.#updateHotLoop());
    else if (diagnosis?.hotLoop?.writes.length)
      diagnosis.hotLoop = { ...diagnosis.hotLoop, writes: [] };
    if (this.#recorder) this.#safely(() => this.#recorder!.ended(result));
  }

  get #diagnosis(): KeyDiagnosis {
    let diagnosis = diagnoses.get(this.#keyState);
    if (!diagnosis) diagnoses.set(this.#keyState, (diagnosis = {}));
    return diagnosis;
  }

  get #author(): Author {
    const { controller, kind } = this.#spec;
    const { key, object } = this.#keyState;
    return (this.#knownAuthor ??= {
      controller: controller.name,
      kind,
      key,
      lineage: lineageOf(key, this.#reasons, this.#diagnosis.hotLoop, object.uid),
    });
  }

  /** A bug in diagnostics must not fail the user's write or run. */
  #safely<T>(work: () => T): T | undefined {
    try {
      return work();
    } catch (error) {
      const fields = { ...logFieldsOf(this.#spec, this.#keyState.key), ...errorFields(error) };
      this.#spec.log.debug(fields, 'a run could not be diagnosed');
      return undefined;
    }
  }

  #wrote(write: Write, { body }: ApiReply, change?: ChangeReason, otherWriter?: string): void {
    const writes = (this.#writes ??= []);
    const stored = body as KubernetesObject;
    if (!stored?.metadata?.uid) return;
    const { uid, resourceVersion, generation } = stored.metadata;
    const last = this.#diagnosis.hotLoop?.writes.findLast((it) => it.uid === uid);
    const invitesStatusChange = write.subresource === 'status' || generation !== last?.generation;
    const generateName = write.key.name ? undefined : stored.metadata.generateName;
    if (writes.length < maxWritesPerKey)
      writes.push({ uid, resourceVersion, generation, invitesStatusChange, generateName });
    const edited = change?.after!.metadata;
    if (edited?.uid === uid && edited.resourceVersion !== last?.resourceVersion)
      this.#countRound(change!, write, stored, otherWriter);
  }

  #updateHotLoop(): void {
    const diagnosis = this.#diagnosis;
    const at = performance.now();
    const hotLoop = (diagnosis.hotLoop = nextHotLoopState(diagnosis.hotLoop, this.#reasons, {
      startedAt: this.#startedAt,
      endedAt: at,
      lineage: this.#author.lineage,
      writes: this.#writes?.slice() ?? [],
    }));
    const loop = loopIn(hotLoop);
    if (!loop) return;
    let text =
      hotLoop.warning && at - hotLoop.warning.at < conflictExpiryMs
        ? hotLoop.warning.text
        : undefined;
    if (!text) {
      const pace = `${hotLoop.runs} times in ${formatDuration(at - hotLoop.since)}`;
      const isFighting = [...(diagnosis.conflicts?.values() ?? [])].some(
        (it) => it.warning && it.lastAt >= hotLoop.since,
      );
      text = `hot loop: ${this.#subject()} has run ${pace} without settling; ${adviceFor(this.#reasons, loop, isFighting)}`;
      this.#warn(text);
    }
    diagnosis.hotLoop = { ...hotLoop, warning: { text, at } };
  }

  #subject(): string {
    const { key } = this.#keyState;
    return describeObject(key.cluster, this.#spec.kind, key);
  }

  /** The edit of the written object that this run answers, if any. */
  #changeTo(cluster: string, { kind, key }: Write): ChangeReason | undefined {
    return this.#reasons.findLast(
      (it): it is ChangeReason =>
        it.type === 'change' &&
        it.before !== undefined &&
        it.after?.metadata.name === key.name &&
        it.after?.metadata.namespace === key.namespace &&
        it.cluster === cluster &&
        sameKind(it.kind, kind),
    );
  }

  #countRound(
    change: ChangeReason,
    write: Write,
    stored: KubernetesObject,
    otherWriter?: string,
  ): void {
    const overwritten = overwrittenFields(change, write, stored);
    if (overwritten.length === 0) return;
    const { uid } = stored.metadata;
    const conflicts = (this.#diagnosis.conflicts ??= new Map<string, FieldConflict>());
    let conflict = nextRound(conflicts.get(uid), overwritten, performance.now());
    const { path, rounds } = conflict.disputes[0]!;
    if (rounds >= roundsToReport && otherWriter) {
      const part = path.length > 0 ? formatField(path) : 'the contents';
      const object = describeObject(change.cluster, change.kind, stored.metadata);
      const warning = `field fight: ${describeAuthor(this.#author)} and ${otherWriter} keep overwriting each other in ${part} of ${object}; leave the field to one of them, for example with the initial option of apply`;
      conflict = { ...conflict, warning };
      this.#warn(warning);
    }
    conflicts.delete(uid);
    conflicts.set(uid, conflict);
    if (conflicts.size > maxConflictsPerKey) conflicts.delete(conflicts.keys().next().value!);
  }

  #warn(message: string): void {
    this.#spec.log.warn(logFieldsOf(this.#spec, this.#keyState.key), message);
  }
}

/** Who else writes the field, in words. It never throws. */
async function otherWriterOf(
  { author }: ChangeReason,
  { path }: Dispute,
  { kind, key, fieldManager }: Write,
  live: Client,
): Promise<string> {
  if (author) return describeAuthor(author);
  const managers = await within(otherWriterTimeoutMs, undefined, async (signal) => {
    const object = await live.get(kind, key as ObjectKey, { signal });
    return object ? managersOf(object, path, fieldManager) : [];
  }).catch(() => []);
  const other = managers.find((it) => it !== fieldManager);
  if (other) return `the field manager "${other}"`;
  return managers.length > 0
    ? `another writer with the same field manager "${fieldManager}", such as a second copy of this operator,`
    : 'another writer';
}

function fixFor(reason: WakeReason, isFighting: boolean): string {
  if (reason.type === 'requeue') return 'wait longer, or read what it waits for';
  if (isFighting) return 'end its field fight';
  return reason.type === 'change' && !reason.after
    ? 'find what deletes it, and let one side decide whether it exists'
    : 'write only what follows from the inputs: no time, no counter, and no new name at each run';
}

function adviceFor(
  reasons: readonly WakeReason[],
  loop: 'traced' | 'endless',
  isFighting: boolean,
): string {
  const reason = reasons.find((it) => it.type === 'change') ?? reasons[0];
  if (!reason) return 'make a run write nothing when nothing has changed';
  const fields = (reason.type === 'change' && describeChangedFields(reason)?.join(', ')) || '';
  const fix = fixFor(reason, isFighting);
  const hint =
    loop === 'endless' ? 'if it is meant to change that often, set debounce; otherwise ' : '';
  return `the last cause: ${describeWakeReason(reason)}${fields && ` (${fields})`}; ${hint}${fix}`;
}
