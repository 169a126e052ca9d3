import type { Fields } from '../../../objects/json.js';
import { presentOne } from '../admission/conversion.js';
import { admitDeletion } from '../admission/lifecycle.js';
import { askValidators, mutate } from '../admission/webhooks.js';
import type { Call } from '../kinds/call.js';
import {
  draftOf,
  isStoredAlike,
  nonEmpty,
  storedForm,
  timestamp,
  type Doc,
} from '../model/document.js';
import type { Kind } from '../model/kind.js';
import { conflict, detailsOf, notFound } from '../model/status.js';

export interface Deletion {
  readonly propagationPolicy?: string;
  readonly orphanDependents?: boolean;
  readonly gracePeriodSeconds?: number;
  readonly preconditions?: { readonly uid?: string; readonly resourceVersion?: string };
}

export interface Deleted {
  /** The deleted object or a Status, depending on the kind. */
  readonly reply: Fields;
  /** False while something delays the removal. */
  readonly gone: boolean;
}

export async function deleteObject(call: Call, options: Deletion): Promise<Deleted> {
  const { cluster, kind, namespace, name, dryRun } = call;
  const collection = cluster.store.collection(kind.collection);
  admitDeletion(call);
  for (;;) {
    cluster.signal.throwIfAborted();
    const stored = collection.get(namespace, name);
    if (!stored) throw notFound(kind, name);
    checkPreconditions(kind, stored, options);
    const old = await presentOne(cluster, kind, stored);
    const attempt = { operation: 'DELETE', object: undefined, old } as const;
    await mutate(call, kind, attempt);
    await askValidators(call, attempt);
    if (collection.get(namespace, name) !== stored) continue;

    const marked = markForDeletion(kind, stored, options);
    if (marked) {
      if (!dryRun && !isStoredAlike(marked, stored))
        cluster.store.write(collection, stored, marked);
      return { reply: await presentOne(cluster, kind, marked), gone: false };
    }
    const resourceVersion = dryRun
      ? stored.metadata.resourceVersion
      : cluster.store.write(collection, stored, undefined);
    // A reply that still showed a grace period would say that the object is there.
    const ended = stored.metadata.deletionGracePeriodSeconds
      ? { deletionGracePeriodSeconds: 0 }
      : {};
    if (kind.rules.returnsDeleted)
      return { reply: draftOf(old, { resourceVersion, ...ended }), gone: true };
    const details = { ...detailsOf(kind, name), uid: stored.metadata.uid };
    return {
      reply: { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Success', details },
      gone: true,
    };
  }
}

function checkPreconditions({ group, kind }: Kind, { metadata }: Doc, options: Deletion): void {
  const checks = [
    ['uid', 'UID', 'deleted and then recreated'],
    ['resourceVersion', 'ResourceVersion', 'modified'],
  ] as const;
  for (const [part, label, guess] of checks) {
    const expected = options.preconditions?.[part] ?? metadata[part];
    if (expected === metadata[part]) continue;
    const cause = `the ${label} in the precondition (${expected}) does not match the ${label} in record (${metadata[part]}). The object might have been ${guess}`;
    throw conflict({ group, plural: kind }, metadata.name!, cause);
  }
}

/** The object as it stays while its deletion waits, or `undefined` if it can go at once. */
function markForDeletion(kind: Kind, stored: Doc, options: Deletion): Doc | undefined {
  const { rules } = kind;
  const begun = stored.metadata.deletionTimestamp;
  if (begun && rules.isHeld?.(stored)) return stored;
  const object = draftOf(stored, { finalizers: nonEmpty(finalizersFor(kind, stored, options)) });
  const { metadata } = object;
  delete object[storedForm];
  if (!begun && rules.beginDeletion) {
    metadata.deletionTimestamp = timestamp();
    rules.beginDeletion(object);
    return object;
  }
  const longest = metadata.deletionGracePeriodSeconds ?? Infinity;
  const asked = options.gracePeriodSeconds ?? metadata.deletionGracePeriodSeconds;
  const grace = Math.min(longest, rules.gracePeriod?.(stored, asked) ?? 0);
  if (grace <= 0 && !metadata.finalizers) return undefined;
  if (!begun && metadata.generation) metadata.generation++;
  if (!begun || grace < longest) metadata.deletionTimestamp = timestamp(Date.now() + grace * 1000);
  metadata.deletionGracePeriodSeconds = grace;
  return object;
}

/** The finalizers, with the one that tells the garbage collector what to do with dependents. */
function finalizersFor(kind: Kind, { metadata }: Doc, options: Deletion): readonly string[] {
  const { finalizers = [] } = metadata;
  const { orphanDependents, propagationPolicy } = options;
  if (kind.collection === 'events') return finalizers;
  const byPolicy: Record<string, string> = { Orphan: 'orphan', Foreground: 'foregroundDeletion' };
  const isOurs = (name: string): boolean => Object.values(byPolicy).includes(name);
  const policy =
    orphanDependents === undefined ? propagationPolicy : orphanDependents ? 'Orphan' : 'Background';
  const rankedOldItems =
    finalizers.find(isOurs) ?? (kind.rules.orphansByDefault ? 'orphan' : undefined);
  const wanted = policy ? byPolicy[policy] : rankedOldItems;
  if (wanted === finalizers.find(isOurs)) return finalizers;
  return [...finalizers.filter((name) => !isOurs(name)), ...(wanted ? [wanted] : [])];
}
