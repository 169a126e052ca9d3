import type { QueryParts } from '../../cache/query.js';
import type { ControllerSpec } from '../../controller/reconcile/controller-spec.js';
import type { Key } from '../../definition/entries.js';
import type { KindEntry } from '../../definition/kind-entry.js';
import { formatFields } from '../../objects/field-selectors.js';
import { formatLabels } from '../../objects/selectors.js';
import type { GroupKind, ObjectKey } from '../../objects/types.js';
import type { Dependency } from '../../tracking/dependencies.js';
import { ReadSubscription } from '../../tracking/read-subscription.js';
import type { WakeReason } from '../../tracking/wake-reason.js';
import {
  describeChangedFields,
  describeObject,
  describeTopic,
  describeWakeReason,
  inCluster,
} from '../words.js';
import type { Identity, Mention, ObjectId, Relations, Some, TriggerReport } from './reports.js';

/** The most characters shown of an error, or of an object's message. */
export const maxMessageLength = 4000;

export function firstOf<T, U>(all: readonly T[], max: number, report: (item: T) => U): Some<U> {
  return { items: all.slice(0, max).map(report), total: all.length };
}

/**
 * Shows up to `max` written items and up to `max` others, so that neither sort crowds out the
 * other.
 */
export function relationsOf<T extends { readonly written: boolean }, U>(
  all: readonly T[],
  max: number,
  report: (item: T) => U & { readonly written: boolean },
): Relations<U> {
  const counts = { written: 0, read: 0 };
  const shown = all.filter(({ written }) => counts[written ? 'written' : 'read']++ < max);
  return { items: shown.map(report), total: all.length, totalWritten: counts.written };
}

export function mentionObject(
  cluster: string,
  { group, kind }: GroupKind,
  { namespace, name }: ObjectKey,
): Mention & { readonly object: ObjectId } {
  const object = { cluster, group, kind, namespace: namespace || undefined, name };
  return { text: describeObject(cluster, object, object), object };
}

export function identityOf(
  operator: string,
  { controller, kind }: ControllerSpec,
  key: Key,
): Identity {
  return { operator, controller: controller.name, ...mentionObject(key.cluster, kind, key) };
}

export function mentionSelection(
  cluster: string,
  { kind }: GroupKind,
  namespace: string | undefined,
  conditions: readonly string[],
): Mention {
  const given = conditions.filter(Boolean).join(', ');
  const where = `${namespace ? ` in namespace ${namespace}` : ''}${inCluster(cluster)}`;
  return { text: `every ${kind}${given && ` with ${given}`}${where}` };
}

/** Without the subscription through which a run waits for its own object. */
export function shownOf(dependencies: readonly Dependency[]): Dependency[] {
  return dependencies.filter((it) => (it instanceof ReadSubscription ? !it.quiet : it.topic));
}

export function mentionDependency(dependency: Dependency): Mention {
  if (!(dependency instanceof ReadSubscription)) return { text: describeTopic(dependency.topic!) };
  const { cluster, informer, target, entry } = dependency;
  const { kind } = informer.spec;
  if (typeof target !== 'string') {
    const { parts } = target;
    return mentionSelection(cluster, kind, parts.namespace, conditionsOf(parts, entry));
  }
  return mentionObject(cluster, kind, parseKey(target));
}

/** The reverse of `formatKey`. */
export function parseKey(text: string): ObjectKey {
  const cut = text.indexOf('/');
  return cut < 0 ? { name: text } : { namespace: text.slice(0, cut), name: text.slice(cut + 1) };
}

export function triggerOf(reason: WakeReason): TriggerReport {
  const { type } = reason;
  const text = describeWakeReason(reason);
  if (type !== 'change') return { type, text };
  const { cluster, kind, before, after } = reason;
  const { object } = mentionObject(cluster, kind, (after ?? before)!.metadata);
  return { type, text, object, fields: describeChangedFields(reason, Infinity) };
}

function conditionsOf(
  { labels = [], fields = [], terms = [] }: QueryParts,
  entry: KindEntry,
): string[] {
  const indexed = terms.map(({ indexer, values }) => {
    const [name] = [...entry.indexes].find(([, it]) => it === indexer) ?? [];
    // The one index with no name is that of pruning.
    return name ? `${name} = ${values.join(' or ')}` : 'this object as its parent';
  });
  return [formatLabels(labels), formatFields(fields), ...indexed];
}
