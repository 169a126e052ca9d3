import { AsyncLocalStorage } from 'node:async_hooks';
import type { ApiReply } from '../../client/channel.js';
import { apiErrorOf, isNotInstalled } from '../../client/errors.js';
import type { Write } from '../../client/resource-client.js';
import type { Client } from '../../client/types.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { KeyState } from '../../controller/reconcile/key-state.js';
import type { ObservedRun, ReconcileObserver } from '../../controller/reconcile/observer.js';
import type { ReconcileResult } from '../../controller/reconcile/result.js';
import type { Key } from '../../definition/entries.js';
import { formatGroupKind, type Resource } from '../../objects/resource.js';
import type { SecretRedactor } from '../../objects/secret-redactor.js';
import { formatKey, type GroupKind, type KubernetesObject } from '../../objects/types.js';
import { formatDuration } from '../../support/duration.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import type { PlannedObject } from './planned-state.js';
import { changeOf, type Change, type Gap, type ObjectName, type Plan } from './report.js';
import { isInScope, type Scope } from './scope.js';

/** What is known of one controller's key. */
export interface KeyRecord {
  readonly controller: string;
  readonly kind: Resource;
  readonly key: Key;
  retries: number;
  /** How many of its runs changed something. */
  writingRuns: number;
  hadObject: boolean;
  /** Whether its last run would soon be followed by another. */
  goesOn: boolean;
  /** If its last run failed: how many planned writes that run knew of. */
  failedAfter?: number;
  /** Of its last run. */
  gap?: Pick<Gap, 'type' | 'cause'>;
  /** Of a run that the plan stopped. A later run may skip that step, which stays unknown all the same. */
  stop?: Pick<Gap, 'type' | 'cause'>;
}

interface Run extends ObservedRun {
  readonly record: KeyRecord;
  /** The plan's limit, in milliseconds. */
  readonly timeout: number;
  hasWritten: boolean;
  /** The writes that were planned before it began, and its own. */
  knownWrites: number;
  /** Why the plan stopped it. */
  stopped?: Error;
  /** Dry runs that failed, by object. The run may have caught the errors. */
  readonly refusals: Map<string, unknown>;
}

const maxWritingRuns = 20;
const maxRetries = 5;
/** A `requeueAfter` up to this long is taken for a next step, and a longer one for a later check. */
const nextStepMs = 1000;

/** Follows the runs of a plan, and collects what they would change and what stays unknown. */
export class Recorder {
  /** Runs that have not ended. */
  running = 0;
  /** Controllers that run outside the scope too, with nothing reported, since they may start others. */
  readonly background = new Set<string>();
  readonly #context = new AsyncLocalStorage<Run>();
  readonly #records = new Map<string, KeyRecord>();
  /** Each with the object as the operator would find it. */
  readonly #changes = new Map<
    PlannedObject,
    { before?: KubernetesObject; change?: Change; isWritten?: boolean }
  >();
  /** The objects that runs within the scope have written. They are within it too. */
  readonly #reached = new Set<string>();
  readonly #starters = new Set<string>();
  readonly #gaps = new Map<string, Gap>();
  #writes = 0;
  scope: Scope = {};

  get records(): KeyRecord[] {
    return [...this.#records.values()];
  }

  /** Whether the calling code belongs to a run that is not reported. */
  get isInBackground(): boolean {
    const run = this.#context.getStore();
    return run !== undefined && !this.isReported(run.record);
  }

  isReported({ key, kind }: Pick<KeyRecord, 'key' | 'kind'>): boolean {
    return isInScope(this.scope, key, kind) || this.#reached.has(idOf(kind, key));
  }

  observe(observed: ObservedRun, timeout: number): ReconcileObserver {
    const { spec, keyState } = observed;
    const record = this.#recordOf(spec.controller.name, spec.kind, keyState);
    const run: Run = {
      ...observed,
      record,
      timeout,
      hasWritten: false,
      knownWrites: this.#writes,
      refusals: new Map(),
    };
    this.running++;
    return {
      around: (work) => this.#context.run(run, work),
      write: (cluster: Cluster, write: Write, _live: Client, send) =>
        this.#write(run, cluster, write, send),
      applying: () => undefined,
      recreating() {},
      liveRead() {},
      ended: (result) => this.#ended(run, result),
    };
  }

  /** Ends the calling run, even if its code catches the error. What it would do next is not known. */
  stop(error: Error): void {
    const run = this.#context.getStore();
    if (!run) return this.addGap('notPreviewed', `outside a reconcile, ${error.message}`);
    run.stopped ??= error;
    run.record.stop ??= { type: 'notPreviewed', cause: run.redactor.scrub(run.stopped.message) };
    // Later, since a `fetch` that is aborted while it connects never settles. `#write` refuses until then.
    for (const callScope of run.keyState.callScopes) setImmediate(() => callScope.abort(error));
  }

  /** The keys that would soon run again. One that failed may have lacked what others have written since. */
  takeDue(): KeyRecord[] {
    const isRetried = ({ failedAfter = Infinity, retries }: KeyRecord): boolean =>
      failedAfter < this.#writes && retries < maxRetries;
    const due = this.records.filter((it) => it.goesOn || isRetried(it));
    for (const record of due) {
      record.retries += Number(isRetried(record));
      record.goesOn = false;
      record.failedAfter = undefined;
    }
    return due;
  }

  addGap(type: Gap['type'], cause: string): void {
    this.#gaps.set(cause, { type, cause });
  }

  /** An object of `-f` is where the operator starts from, and no change of its own. */
  substituted(entry: PlannedObject): void {
    this.#changes.set(entry, { before: entry.planned });
  }

  /** Whether a write of the object is part of the plan. */
  hasChange(entry: PlannedObject): boolean {
    return this.#changes.get(entry)?.isWritten ?? false;
  }

  planned(
    cluster: string,
    entry: PlannedObject,
    fallback: SecretRedactor,
    deletedWith?: string,
  ): void {
    const run = this.#context.getStore();
    this.#writes++;
    if (run) {
      run.hasWritten = true;
      run.knownWrites++;
    }
    const { before } = this.#changes.get(entry) ?? { before: entry.stored };
    const { kind, metadata } = entry.planned ?? before ?? {};
    const id = kind && idOf({ group: entry.group, kind }, { cluster, ...metadata! });
    if (id && !this.isInBackground) this.#reached.add(id);
    if (id && !this.#reached.has(id)) return;
    // Now, while the run still knows the Secrets that it has read.
    const redactor = run?.redactor ?? fallback;
    redactor.addFrom(before);
    const change = changeOf(cluster, before, entry.planned);
    const shown = change && redacted({ ...change, deletedWith }, redactor);
    this.#changes.set(entry, { before, change: shown, isWritten: true });
  }

  result(redactor: SecretRedactor): Plan {
    const reported = this.records.filter((it) => this.isReported(it));
    const matters = (record: KeyRecord): boolean =>
      this.isReported(record) || this.#starters.has(record.controller) || reported.length === 0;
    const ofRuns = this.records.filter(matters).flatMap((record) => {
      const { controller, kind, key, stop: gap = record.gap } = record;
      const { apiVersion } = kind;
      const object = { ...key, cluster: key.cluster || undefined, apiVersion, kind: kind.kind };
      return gap ? { ...gap, cause: redactor.scrub(gap.cause), controller, object } : [];
    });
    const others = [...this.#gaps.values()].map((it) => ({
      ...it,
      cause: redactor.scrub(it.cause),
    }));
    const objects = reported.filter((it) => it.hadObject).map(({ kind, key }) => idOf(kind, key));
    return {
      objects: new Set(objects).size,
      // Again, since a value may have been written elsewhere before its Secret was seen.
      changes: [...this.#changes.values()]
        .flatMap(({ change }) => (change ? redacted(change, redactor) : []))
        .sort(byName),
      gaps: [...others, ...ofRuns.sort((a, b) => byName(a.object, b.object))],
    };
  }

  #recordOf(controller: string, kind: Resource, { key }: KeyState): KeyRecord {
    const id = `${controller} ${idOf(kind, key)}`;
    const fresh = {
      controller,
      kind,
      key,
      retries: 0,
      writingRuns: 0,
      hadObject: false,
      goesOn: false,
    };
    if (!this.#records.has(id)) this.#records.set(id, fresh);
    return this.#records.get(id)!;
  }

  async #write(
    run: Run,
    cluster: Cluster,
    write: Write,
    send: () => Promise<ApiReply>,
  ): Promise<ApiReply> {
    if (run.stopped) throw run.stopped;
    if (run.record.writingRuns >= maxWritingRuns) {
      const error = new KubeloopError(
        `it still writes after ${maxWritingRuns} runs, and may never settle`,
      );
      this.stop(error);
      throw error;
    }
    const id = idOf(write.kind, { cluster: cluster.name, name: '', ...write.key });
    try {
      const reply = await send();
      run.refusals.delete(id);
      return reply;
    } catch (error) {
      const isRoutine = [404, 409].includes(apiErrorOf(error)?.code ?? 0) && !isNotInstalled(error);
      if (!isRoutine) run.refusals.set(id, error);
      throw error;
    }
  }

  #ended(run: Run, result: ReconcileResult): void {
    const { record, hasWritten, redactor } = run;
    const { outcome, requeueDelay = Infinity } = result;
    this.running--;
    record.writingRuns += Number(hasWritten);
    record.hadObject ||= result.hadObject;
    if (result.starts?.size) this.#starters.add(record.controller);
    const gap = this.#gapOf(run, result);
    record.gap = gap && { ...gap, cause: redactor.scrub(gap.cause) };
    const hasFailed = (outcome === 'error' || outcome === 'partial') && !run.stopped;
    record.failedAfter = hasFailed ? run.knownWrites : undefined;
    record.goesOn = hasWritten && requeueDelay <= nextStepMs && !run.stopped;
  }

  #gapOf(
    { stopped, refusals, spec, timeout }: Run,
    { outcome, error, waiting }: ReconcileResult,
  ): KeyRecord['gap'] {
    if (outcome === 'timeout' && !stopped && spec.timeout >= timeout) {
      const cause = `it did not end within ${formatDuration(timeout)}; --timeout allows more`;
      return { type: 'notPreviewed', cause };
    }
    const failure = stopped ?? error ?? refusals.values().next().value;
    if (failure !== undefined)
      return {
        type: isNotInstalled(failure) ? 'unknown' : 'notPreviewed',
        cause: messageOf(failure),
      };
    if (waiting) return { type: 'unknown', cause: `${waiting.message}; what follows is not known` };
    return outcome === 'success'
      ? undefined
      : { type: 'notPreviewed', cause: `its run ended as ${outcome}` };
  }
}

function redacted(change: Change, redactor: SecretRedactor): Change {
  const fields = change.fields.map(({ path, before, after }) => ({
    path: redactor.scrub(path),
    before: redactor.redact(before),
    after: redactor.redact(after),
  }));
  return { ...change, fields };
}

function idOf(kind: GroupKind, key: Key): string {
  return `${key.cluster} ${formatGroupKind(kind)} ${formatKey(key)}`;
}

function byName(a: ObjectName, b: ObjectName): number {
  const text = (it: ObjectName): string => `${it.kind} ${it.cluster ?? ''} ${formatKey(it)}`;
  return text(a) < text(b) ? -1 : 1;
}
