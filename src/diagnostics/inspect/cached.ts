import type { Informer } from '../../cache/informer.js';
import type { Cluster } from '../../cluster/cluster.js';
import { field, isRecord } from '../../objects/json.js';
import { computeStatus } from '../../objects/kstatus/compute.js';
import { failedPod } from '../../objects/kstatus/failed-pod.js';
import { isSecret, sameKind } from '../../objects/resource.js';
import {
  formatKey,
  type GroupKind,
  type KubernetesObject,
  type ObjectKey,
} from '../../objects/types.js';
import { messageOf } from '../../support/errors.js';
import type { ConditionReport, Health, Verdict } from './reports.js';

const maxConditions = 100;

const worstFirst: readonly (Health | undefined)[] = [
  'Failed',
  'Unknown',
  'NotFound',
  'Terminating',
  'InProgress',
  undefined,
  'Current',
];

export function byHealth(a: Partial<Verdict>, b: Partial<Verdict>): number {
  return worstFirst.indexOf(a.health) - worstFirst.indexOf(b.health);
}

/** The cached object: whole, or only its metadata. */
export function cachedIn({ bodies, store }: Informer, id: string): KubernetesObject | undefined {
  return bodies?.get(id) ?? store.objects.get(id);
}

/** The watch that has the object, whole if any has it so, or else one that would have it. */
export function informerOf(
  clusters: readonly (Cluster | undefined)[],
  kind: GroupKind,
  key: Partial<ObjectKey>,
): Informer | undefined {
  const id = formatKey({ name: '', ...key });
  const informers = clusters
    .flatMap((cluster) => [...(cluster?.cache.informers() ?? [])])
    .filter(
      ({ spec }) =>
        sameKind(spec.kind, kind) && (!spec.namespace || spec.namespace === key.namespace),
    );
  const holders = informers.filter(({ store }) => store.objects.has(id));
  return holders.find((it) => hasWhole(it, id)) ?? holders[0] ?? informers[0];
}

export function wholeIn(informer: Informer, id: string): KubernetesObject | undefined {
  return hasWhole(informer, id) ? cachedIn(informer, id) : undefined;
}

function hasWhole({ spec, bodies }: Informer, id: string): boolean {
  return !spec.transform && (!bodies || bodies.get(id) !== undefined);
}

/** Why nothing can be said of the informer's objects now. */
export function cacheProblemOf({ state }: Informer): Verdict | undefined {
  if (state.name === 'ready') return undefined;
  if (state.name === 'syncing') return { health: 'Unknown', message: 'its cache is syncing' };
  return {
    health: state.name === 'missing' ? 'NotFound' : 'Unknown',
    message: state.error.message,
  };
}

/** What `computeStatus` says, where the cache has enough of the object for that. */
export function verdictOf(informer: Informer, id: string): Partial<Verdict> {
  const { spec } = informer;
  const problem = cacheProblemOf(informer);
  const object = cachedIn(informer, id);
  if (problem) return problem;
  if (!object) return spec.labels.length + spec.fields.length > 0 ? {} : { health: 'NotFound' };
  if (!hasWhole(informer, id) && (spec.transform || !isSecret(spec.kind))) return {};
  const verdict = verdicts.get(object) ?? judge(object);
  return verdict.message ? { ...verdict, message: shownText(object, verdict.message) } : verdict;
}

/** The object's own conditions, as far as they have the usual form. */
export function conditionsOf(object: KubernetesObject): ConditionReport[] {
  return statedConditionsOf(object).map(({ reason, message, ...rest }) => ({
    ...rest,
    reason: reason && shownText(object, reason),
    message: message && shownText(object, message),
  }));
}

function statedConditionsOf(object: KubernetesObject): ConditionReport[] {
  const conditions = field(field(object, 'status'), 'conditions');
  return (Array.isArray(conditions) ? conditions.slice(0, maxConditions) : []).flatMap((it) => {
    const [type, status = '', reason, message] = ['type', 'status', 'reason', 'message']
      .map((name) => field(it, name))
      .map((value) =>
        typeof value === 'string' || typeof value === 'boolean' ? String(value) : undefined,
      );
    return type ? [{ type, status, reason, message }] : [];
  });
}

/**
 * Remembers how a run redacts the texts of the object's status. Only the run knows all the Secrets
 * that they may quote, and every later view must hide the same.
 */
export function redactStatus(
  informer: Informer,
  id: string,
  scrub: (text: string) => string,
): void {
  const object = cachedIn(informer, id);
  const status = field(object, 'status');
  if (!object || !isRecord(status)) return;
  const texts = [
    (verdicts.get(object) ?? judge(object)).message,
    ...statedConditionsOf(object).flatMap(({ reason, message }) => [reason, message]),
  ];
  for (const text of texts) {
    const shown = text && scrub(shownText(object, text));
    if (text && shown !== text)
      redactions.set(
        status,
        (redactions.get(status) ?? new Map<string, string>()).set(text, shown!),
      );
  }
}

function shownText(object: KubernetesObject, text: string): string {
  return redactions.get(field(object, 'status') as object)?.get(text) ?? text;
}

/** Keyed by the status object, which stays the same when the rest of the object is edited. */
const redactions = new WeakMap<object, Map<string, string>>();
// The page asks about every object every second, and objects are frozen.
const verdicts = new WeakMap<KubernetesObject, Verdict>();

function judge(object: KubernetesObject): Verdict {
  try {
    const { status, message, changesAt, decidedBy } = computeStatus(object, { rules: [failedPod] });
    const verdict = {
      health: status,
      decidedBy,
      message: status === 'Current' ? undefined : message,
    };
    if (changesAt === undefined) verdicts.set(object, verdict);
    return verdict;
  } catch (error) {
    return { health: 'Unknown', message: messageOf(error) };
  }
}
