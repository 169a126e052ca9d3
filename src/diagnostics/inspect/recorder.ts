import { isNotFound } from '../../client/errors.js';
import { keyOf } from '../../client/paths.js';
import type { Write } from '../../client/resource-client.js';
import type { Client } from '../../client/types.js';
import type { WakeReason } from '../../tracking/wake-reason.js';
import type { SecretRedactor } from '../../controller/reconcile/secret-redactor.js';
import type { RunRecorder, WriteResult } from '../run-recorder.js';
import { describeFields } from '../words.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { ReconcileResult } from '../../controller/reconcile/execute.js';
import type { KeyState } from '../../controller/reconcile/key-state.js';
import { isReleased } from '../../objects/lifecycle.js';
import type { Resource } from '../../objects/resource.js';
import { formatFields, formatLabels, parseFields, parseLabels } from '../../objects/selectors.js';
import { formatKey, type KubernetesObject, type ObjectKey } from '../../objects/types.js';
import { messageOf } from '../../support/errors.js';
import { cachedIn, informerOf, redactStatus } from './cached.js';
import {
  firstOf,
  longestMessage,
  mentionDependency,
  mentionObject,
  mentionSelection,
  shownOf,
  triggerOf,
} from './mentions.js';
import type { Mention, ReadReport, RunReport, TriggerReport, WriteReport } from './reports.js';

/** Of one run's reads, and of its writes. The rest are counted. */
const mostListed = 50;

interface Subject {
  readonly kind: Resource;
  readonly task: KeyState;
  readonly causes: readonly WakeReason[];
  readonly secrets: SecretRedactor;
}

/** Turns one run into its report, which keeps names and no object. */
export class Recorder implements RunRecorder {
  readonly #subject: Subject;
  readonly #done: (run: RunReport) => void;
  readonly #triggers: readonly TriggerReport[];
  readonly #startedAt = new Date();
  readonly #started = performance.now();
  readonly #liveReads: ReadReport[] = [];
  readonly #writes: WriteReport[] = [];
  /** The applies that have sent nothing, by their group and text. */
  readonly #unsent = new Map<string, Mention>();

  constructor(subject: Subject, done: (run: RunReport) => void) {
    this.#subject = subject;
    this.#done = done;
    this.#triggers = subject.causes.map(triggerOf);
  }

  applying(cluster: string, kind: Resource, key: ObjectKey): void {
    const mention = mentionObject(cluster, kind, key);
    this.#unsent.set(`${kind.group} ${mention.text}`, mention);
  }

  writing(cluster: Cluster, write: Write): (result: WriteResult) => void {
    const { kind, key, verb, patchType, subresource } = write;
    const informer = informerOf(cluster, kind, key);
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
      this.#unsent.delete(`${kind.group} ${mention.text}`);
      this.#writes.push({
        ...mention,
        verb: subresource ?? (patchType === 'apply' ? 'apply' : verb),
        ...effectOf(write, result, before, isWhole),
      });
    };
  }

  followLive(client: Client, place: { name: string; namespace?: string }): void {
    const [get, list] = [client.get.bind(client), client.list.bind(client)];
    const note = <T>(mention: Mention, result: T): T => {
      this.#liveReads.push({ ...mention, live: true });
      return result;
    };
    client.get = async (kind, ref, options) => {
      const object = await get(kind, ref, options);
      return note(mentionObject(place.name, kind, keyOf(kind, ref, place.namespace)), object);
    };
    client.list = async (kind, options = {}) => {
      const objects = await list(kind, options);
      const { namespace, labels, fields } = options;
      const conditions = [formatLabels(parseLabels(labels)), formatFields(parseFields(fields))];
      return note(mentionSelection(place.name, kind, namespace, conditions), objects);
    };
  }

  ended({ result }: ReconcileResult): void {
    const { kind, task, secrets } = this.#subject;
    const scrub = (text: string | undefined): string | undefined =>
      text && secrets.scrub(text, longestMessage);
    const informer = informerOf(task.cluster, kind, task.key);
    if (informer) redactStatus(informer, formatKey(task.key), (text) => secrets.scrub(text));
    const tracked = firstOf(shownOf(task.dependencies.list('used')), mostListed, mentionDependency);
    const unsent = [...this.#unsent.values()].map((it): WriteReport => ({
      ...it,
      verb: 'apply',
      result: 'unchanged',
    }));
    const writes = [...this.#writes, ...unsent];
    if (writes.length > mostListed)
      writes.sort((a, b) => Number(a.result === 'unchanged') - Number(b.result === 'unchanged'));
    this.#done({
      startedAt: this.#startedAt.toISOString(),
      duration: Math.round((performance.now() - this.#started) * 10) / 10,
      result,
      error: result === 'aborted' ? undefined : scrub(task.error),
      triggers: this.#triggers,
      reads: {
        items: [...tracked.items, ...this.#liveReads].slice(0, mostListed),
        total: tracked.total + this.#liveReads.length,
      },
      writes: firstOf(writes, mostListed, (it) => ({
        ...it,
        error: scrub(it.error),
      })),
    });
  }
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
    return { result: 'failed', error: messageOf(result.error) };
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
  return { result: 'changed', fields: isComparable ? describeFields(before, stored) : undefined };
}
