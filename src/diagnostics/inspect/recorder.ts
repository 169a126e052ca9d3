import { isNotFound } from '../../client/errors.js';
import type { Write } from '../../client/resource-client.js';
import type { Selection } from '../../client/types.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { KeyState } from '../../controller/reconcile/key-state.js';
import type { ObservedRun } from '../../controller/reconcile/observer.js';
import type { ReconcileResult } from '../../controller/reconcile/result.js';
import { formatFields, parseFields } from '../../objects/field-selectors.js';
import { isReleased } from '../../objects/lifecycle.js';
import type { Resource } from '../../objects/resource.js';
import { formatLabels, parseLabels } from '../../objects/selectors.js';
import { formatKey, type KubernetesObject, type ObjectKey } from '../../objects/types.js';
import { errorTextOf } from '../../support/error-text.js';
import type { Recreation } from '../../tracking/observer.js';
import type { RunRecorder, WriteResult } from '../run-recorder.js';
import { describeFields } from '../words.js';
import { cachedIn, informerOf, redactStatus } from './cached.js';
import {
  firstOf,
  maxMessageLength,
  mentionDependency,
  mentionObject,
  mentionSelection,
  shownOf,
  triggerOf,
} from './mentions.js';
import type { Mention, ReadReport, RunReport, TriggerReport, WriteReport } from './reports.js';

/** The most reads, and the most writes, that are listed for one run. The rest are only counted. */
const maxListed = 500;

const endedOnce = new WeakSet<KeyState>();
const overdue = new WeakSet<KeyState>();

export function hasEndedRun(keyState: KeyState): boolean {
  return endedOnce.has(keyState);
}

/** Whether the key's run has timed out, and its function has not returned yet. */
export function isOverdue(keyState: KeyState): boolean {
  return overdue.has(keyState);
}

/** Turns one run into its report, which keeps names and no object. */
export class Recorder implements RunRecorder {
  readonly #run: ObservedRun;
  readonly #done: (run: RunReport) => void;
  readonly #triggers: readonly TriggerReport[];
  readonly #startedAt = new Date();
  readonly #started = performance.now();
  readonly #liveReads: ReadReport[] = [];
  #writes: WriteReport[] = [];
  /** The applies that have sent nothing, by their group and text. */
  readonly #unsent = new Map<string, Mention>();

  constructor(run: ObservedRun, done: (report: RunReport) => void) {
    this.#run = run;
    this.#done = done;
    this.#triggers = run.reasons.map(triggerOf);
  }

  applying(cluster: string, kind: Resource, key: ObjectKey): (error: unknown) => void {
    const mention = mentionObject(cluster, kind, key);
    const id = `${kind.group} ${mention.text}`;
    this.#unsent.set(id, mention);
    return (error) => {
      // A request that failed is listed already.
      if (this.#unsent.delete(id))
        this.#writes.push({
          ...mention,
          verb: 'apply',
          result: 'failed',
          error: errorTextOf(error),
        });
    };
  }

  writing(cluster: Cluster, write: Write): (result: WriteResult) => void {
    const { kind, key, verb, patchType, subresource } = write;
    const informer = informerOf([cluster], kind, key);
    const id = formatKey({ name: '', ...key });
    const before = informer && cachedIn(informer, id);
    const isWhole =
      informer?.spec.kind.apiVersion === kind.apiVersion &&
      !informer.spec.transform &&
      (!informer.bodies || informer.bodies.get(id) !== undefined);
    return (result) => {
      const stored = 'body' in result ? (result.body as Partial<KubernetesObject>) : undefined;
      const name = key.name || stored?.metadata?.name;
      const mention = name
        ? mentionObject(cluster.name, kind, { ...key, name })
        : verb === 'create'
          ? { text: `a new ${kind.kind}` }
          : mentionSelection(cluster.name, kind, key.namespace, []);
      // At once, since the page may ask before the run ends.
      if (informer) redactStatus(informer, id, (text) => this.#run.redactor.scrub(text));
      this.#unsent.delete(`${kind.group} ${mention.text}`);
      this.#writes.push({
        ...mention,
        verb: subresource ?? (patchType === 'apply' ? 'apply' : verb),
        ...effectOf(write, result, before, isWhole),
      });
    };
  }

  /** The refused apply that led to it is no failure, and the deletion says why it was sent. */
  recreating({ cluster, kind, key, fields }: Recreation): void {
    const { text } = mentionObject(cluster, kind, key);
    const others = this.#writes.filter((it) => it.text !== text);
    const deletion = this.#writes.findLast((it) => it.text === text)!;
    this.#writes = [...others, { ...deletion, verb: 'recreate', fields }];
  }

  liveRead(cluster: string, kind: Resource, target: ObjectKey | Selection): void {
    const mention =
      'name' in target
        ? mentionObject(cluster, kind, target)
        : mentionSelection(cluster, kind, target.namespace, [
            formatLabels(parseLabels(target.labels)),
            formatFields(parseFields(target.fields)),
          ]);
    this.#liveReads.push({ ...mention, live: true });
  }

  ended({ outcome: result, error, lingering, waiting }: ReconcileResult): void {
    const {
      spec: { kind },
      keyState,
      redactor,
    } = this.#run;
    endedOnce.add(keyState);
    if (lingering) {
      overdue.add(keyState);
      void lingering.then(() => overdue.delete(keyState));
    }
    const scrub = (text: string | undefined): string | undefined =>
      text && redactor.scrub(text, maxMessageLength);
    const informer = informerOf([keyState.cluster], kind, keyState.key);
    if (informer) redactStatus(informer, formatKey(keyState.key), (text) => redactor.scrub(text));
    const tracked = firstOf(
      shownOf(keyState.dependencies.list('used')),
      maxListed,
      mentionDependency,
    );
    const unsent = [...this.#unsent.values()].map((it): WriteReport => ({
      ...it,
      verb: 'apply',
      result: 'unchanged',
    }));
    const writes = [...this.#writes, ...unsent];
    if (writes.length > maxListed) writes.sort(byInterest);
    this.#done({
      startedAt: this.#startedAt.toISOString(),
      duration: Math.round((performance.now() - this.#started) * 10) / 10,
      result,
      error:
        result === 'aborted'
          ? undefined
          : scrub(error === undefined ? keyState.error : errorTextOf(error)),
      waiting: scrub(waiting?.message),
      triggers: this.#triggers,
      reads: {
        items: [...tracked.items, ...this.#liveReads].slice(0, maxListed),
        total: tracked.total + this.#liveReads.length,
      },
      writes: firstOf(writes, maxListed, (it) => ({
        ...it,
        error: scrub(it.error),
      })),
    });
  }
}

/** For a list that is cut: failed writes first, and unchanged ones last. */
export function byInterest(a: WriteReport, b: WriteReport): number {
  const rank = ({ result }: WriteReport): number =>
    Number(result === 'unchanged') - Number(result === 'failed');
  return rank(a) - rank(b);
}

function effectOf(
  { verb, subresource }: Write,
  result: WriteResult,
  before: KubernetesObject | undefined,
  isWhole: boolean,
): Pick<WriteReport, 'result' | 'fields' | 'error'> {
  const isDeletion = verb.startsWith('delete');
  if ('error' in result) {
    if (isDeletion && isNotFound(result.error)) return { result: 'unchanged' };
    return { result: 'failed', error: errorTextOf(result.error) };
  }
  if (isDeletion) return { result: 'deleted' };
  if (result.status === 201) return { result: 'created' };
  const stored = result.body as Partial<KubernetesObject> | undefined;
  if (!stored?.metadata?.resourceVersion) return { result: 'accepted' };
  // Its last finalizer came off, and the reply keeps the old version.
  if (isReleased(stored as KubernetesObject)) return { result: 'deleted' };
  if (!before) return { result: 'accepted' };
  if (stored.metadata.resourceVersion === before.metadata.resourceVersion)
    return { result: 'unchanged' };
  const isComparable = isWhole && (!subresource || subresource === 'status');
  return {
    result: 'changed',
    fields: isComparable ? describeFields(before, stored, Infinity) : undefined,
  };
}
