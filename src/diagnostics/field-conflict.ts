/*
 * Pure rules that recognize a fight over a field: another writer edits it, and this key writes the same
 * value back, five times in a row with less than 15 minutes between them.
 */
import { createHash } from 'node:crypto';
import type { Write } from '../client/resource-client.js';
import { ownsPath } from '../objects/field-set.js';
import { canonicalJson, isRecord, jsonEqual } from '../objects/json.js';
import type { KubernetesObject } from '../objects/types.js';
import type { ChangeReason } from '../tracking/wake-reason.js';
import { changedFields, findField, type FieldPath } from './fields.js';

/** How often in a row a key has put one value back into one field. */
export interface Dispute {
  /** Empty for contents that the cache cannot see into, as with a Secret's data. */
  readonly path: FieldPath;
  /** A hash of the value, which may be secret or large. */
  readonly digest: string;
  readonly rounds: number;
}

/** One key's disputes over one object. */
export interface FieldConflict {
  /** The one with the most rounds is first. */
  readonly disputes: readonly Dispute[];
  /** In milliseconds. */
  readonly lastAt: number;
  /** Set once it has been reported. */
  readonly warning?: string;
}

export const roundsToReport = 5;
/**
 * A conflict is forgotten after this long. It exceeds the period at which GitOps tools and
 * autoscalers put their values back.
 */
export const conflictExpiryMs = 15 * 60_000;
const maxFields = 20;

/** The fields of someone's edit that a write has undone or replaced, each with the value that it left. */
export function overwrittenFields(
  change: ChangeReason,
  write: Write,
  stored: KubernetesObject,
): { path: FieldPath; value: unknown }[] {
  const { before, after } = change;
  const { body, subresource } = write;
  if (stored.metadata.resourceVersion === after?.metadata.resourceVersion) return [];
  const changed = editedFields(change);
  return changed.flatMap((path) => {
    if (path.length === 0) return { path, value: isRecord(body) ? { ...body, metadata: 0 } : body };
    const [was, theirs, sent, now] = [before, after, body, stored].map(
      (it) => findField(it, path).value,
    );
    // A reply also holds what others have written since, such as a status that moves on.
    const isInReach = subresource ? path[0] === subresource : path[0] !== 'status';
    const isOurs =
      sent === undefined ? isInReach && jsonEqual(now, was) : jsonEqual(now, sent ?? undefined);
    // Clearing an annotation is no conflict: setting one is a common way to ask a controller for
    // something.
    const isAnswer = path[1] === 'annotations' && now === undefined;
    return isOurs && !isAnswer && !jsonEqual(now, theirs) ? { path, value: now } : [];
  });
}

function editedFields({ before, after }: ChangeReason): FieldPath[] {
  const changed = changedFields(before, after, maxFields);
  const isOpaque = Object.keys(after!).every((it) =>
    ['apiVersion', 'kind', 'metadata'].includes(it),
  );
  return changed.length === 0 && isOpaque ? [[]] : changed;
}

/** The dispute that needs only one more round to be reported, if this edit touches its field. */
export function disputeAtLimit(
  conflict: FieldConflict | undefined,
  change: ChangeReason,
  now: number,
): Dispute | undefined {
  if (!conflict || conflict.warning || now - conflict.lastAt >= conflictExpiryMs) return undefined;
  const ripe = conflict.disputes.filter(({ rounds }) => rounds >= roundsToReport - 1);
  const edited = ripe.length > 0 ? editedFields(change) : [];
  return ripe.find(({ path }) => edited.some((it) => jsonEqual(it, path)));
}

/**
 * The conflict after one more write. A write of another value than last time starts the count
 * again.
 */
export function nextRound(
  conflict: FieldConflict | undefined,
  overwritten: ReturnType<typeof overwrittenFields>,
  now: number,
): FieldConflict {
  const known = conflict && now - conflict.lastAt < conflictExpiryMs ? conflict : undefined;
  const disputes = overwritten.map(({ path, value }) => {
    const digest = createHash('sha256')
      .update(canonicalJson([value]))
      .digest('base64');
    const last = known?.disputes.find((it) => it.digest === digest && jsonEqual(it.path, path));
    return { path, digest, rounds: (last?.rounds ?? 0) + 1 };
  });
  disputes.sort((a, b) => b.rounds - a.rounds);
  return { disputes, lastAt: now, warning: known?.warning };
}

/** The managers of a field. For the empty path, and a field that was removed, the last to write. */
export function managersOf(object: KubernetesObject, path: FieldPath, own?: string): string[] {
  const entries = object.metadata.managedFields ?? [];
  const { value, steps } = findField(object, path);
  const owners = entries.filter(({ fieldsV1 }) => ownsPath(fieldsV1, object, steps));
  const latest = entries
    .filter(({ manager }) => manager !== own)
    .toSorted((a, b) => (a.time ?? '').localeCompare(b.time ?? ''))
    .slice(-1);
  const isOwned = path.length > 0 && value !== undefined;
  return (isOwned ? owners : latest).flatMap(({ manager }) => manager ?? []);
}
