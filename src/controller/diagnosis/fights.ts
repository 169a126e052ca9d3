import type { Write } from '../../client/resource-client.js';
import { ownsPath } from '../../objects/field-set.js';
import { jsonEqual } from '../../objects/json.js';
import type { KubernetesObject } from '../../objects/types.js';
import type { ChangeCause } from './cause.js';
import { changedFields, findField, type FieldPath } from './fields.js';

/** How often in a row a key has written over what someone else put in one field of one object. */
export interface Fight {
  readonly path: FieldPath;
  readonly rounds: number;
  /** In milliseconds. */
  readonly lastAt: number;
  /** Set once it has been reported. */
  readonly warning?: string;
}

export const fightRounds = 5;
/** Longer than the period at which GitOps tools and autoscalers put their values back. */
export const longestTruce = 15 * 60_000;
const mostFields = 20;

/**
 * The fields of a change that a write has undone or replaced. The empty path stands for a change
 * that the cache cannot see into, as with a Secret's data.
 */
export function overwrittenFields(
  { before, after }: ChangeCause,
  write: Write,
  stored: KubernetesObject,
): FieldPath[] {
  if (!before || !after || stored.metadata.resourceVersion === after.metadata.resourceVersion)
    return [];
  const changed = changedFields(before, after, mostFields);
  if (changed.length === 0) return write.patchType === 'apply' ? [[]] : [];
  return changed.filter((path) => {
    const [was, theirs, sent, now] = [before, after, write.body, stored].map(
      (it) => findField(it, path).value,
    );
    if (jsonEqual(now, theirs)) return false;
    // A reply also holds what others have written since, such as a status that moves on.
    const isInReach = path[0] !== 'status' || write.subresource === 'status';
    return sent === undefined
      ? isInReach && jsonEqual(now, was)
      : jsonEqual(now, sent ?? undefined);
  });
}

/** The fight after a write that has overwritten these fields, of which there is at least one. */
export function nextRound(fight: Fight | undefined, paths: FieldPath[], now: number): Fight {
  const goesOn =
    fight && now - fight.lastAt < longestTruce && paths.some((it) => jsonEqual(it, fight.path));
  return goesOn
    ? { ...fight, rounds: fight.rounds + 1, lastAt: now }
    : { path: paths[0]!, rounds: 1, lastAt: now };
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
