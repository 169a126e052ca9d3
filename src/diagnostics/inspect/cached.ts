import type { Informer } from '../../cache/informer.js';
import type { Cluster } from '../../cluster/cluster.js';
import { field, isRecord } from '../../objects/json.js';
import { computeStatus } from '../../objects/kstatus/compute.js';
import { isSecret, sameKind } from '../../objects/resource.js';
import {
  formatKey,
  type GroupKind,
  type KubernetesObject,
  type ObjectKey,
} from '../../objects/types.js';
import { messageOf } from '../../support/errors.js';
import type { Health, Verdict } from './reports.js';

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

/** The watch that has the object, or else one that would have it. */
export function informerOf(
  cluster: Cluster | undefined,
  kind: GroupKind,
  key: Partial<ObjectKey>,
): Informer | undefined {
  const id = formatKey({ name: '', ...key });
  const informers = [...(cluster?.cache.informers() ?? [])].filter(
    ({ spec }) =>
      sameKind(spec.kind, kind) && (!spec.namespace || spec.namespace === key.namespace),
  );
  return informers.find(({ store }) => store.objects.has(id)) ?? informers[0];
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

/** kstatus's verdict, where the cache has enough of the object for one. */
export function verdictOf(informer: Informer, id: string): Partial<Verdict> {
  const { spec, bodies } = informer;
  const problem = cacheProblemOf(informer);
  const object = cachedIn(informer, id);
  if (problem) return problem;
  if (!object) return spec.labels.length + spec.fields.length > 0 ? {} : { health: 'NotFound' };
  if (spec.transform || (bodies && !bodies.get(id) && !isSecret(spec.kind))) return {};
  const verdict = verdicts.get(object) ?? judge(object);
  const known = verdict.message && redactions.get(field(object, 'status') as object);
  return known && known.message === verdict.message
    ? { ...verdict, message: known.shown }
    : verdict;
}

/**
 * Remembers how a run redacts the object's status message. Only the run knows all the Secrets that
 * the message may quote, and every later view must hide the same.
 */
export function redactStatus(
  informer: Informer,
  id: string,
  scrub: (text: string) => string,
): void {
  const object = cachedIn(informer, id);
  const status = field(object, 'status');
  if (!object || !isRecord(status)) return;
  const { message } = verdicts.get(object) ?? judge(object);
  if (!message) return;
  const known = redactions.get(status);
  const shown = scrub(known?.message === message ? known.shown : message);
  if (shown !== message) redactions.set(status, { message, shown });
}

/** Keyed by the status object, which stays the same when the rest of the object is edited. */
const redactions = new WeakMap<object, { readonly message: string; readonly shown: string }>();
// The page asks about every object every second, and objects are frozen.
const verdicts = new WeakMap<KubernetesObject, Verdict>();
const current: Verdict = { health: 'Current' };

function judge(object: KubernetesObject): Verdict {
  try {
    const { status, message, changesAt } = computeStatus(object);
    const verdict = status === 'Current' ? current : { health: status, message };
    if (changesAt === undefined) verdicts.set(object, verdict);
    return verdict;
  } catch (error) {
    return { health: 'Unknown', message: messageOf(error) };
  }
}
