/*
 * An apply can be refused for a field that it does not state: a defaulted `rollingUpdate` beside our
 * `type: Recreate`, or a `valueFrom` that someone put in place of our `value`. Server-side apply never
 * removes such a field, so every retry would fail.
 *
 * This file finds the smallest set of siblings whose removal makes our values valid. The 422 only says
 * where to look; each removal is tried as a dry run. Metadata is never touched.
 */
import { apiErrorOf, isInvalid } from '../../client/errors.js';
import type { JsonPatchOperation } from '../../client/types.js';
import { fieldIn, itemParts, livePosition, type FieldSet } from '../../objects/field-set.js';
import { field, isRecord, jsonEqual, type Fields } from '../../objects/json.js';

/** How Kubernetes, and the rules of CRDs, word the refusal of fields that exclude each other. */
const exclusion =
  /may not be (specified|set|used) (when|if)|may not (specify|have) more than (1|one)\b|only (allowed|be (set|used|specified)) (for|when|if)|(cannot|can't|must not|may not) (be both|both be|set both|specify both|be (set|specified|used) (when|if|with|together))|cannot set \S+ to \w+ and \S+ to |mutually exclusive|(only|exactly|at most) one (of|and only)|one and only one|\(oneOf\)/i;

/** A CEL rule without a message is quoted. These are the usual ways to write an exclusion in one. */
const exclusiveRule =
  /failed rule: (!\(has\([\w.]+\) && has\([\w.]+\)\)|!has\([\w.]+\) \|\| !has\([\w.]+\)|has\([\w.]+\) != has\([\w.]+\))$/;

const maxDryRuns = 40;

/** A map in the live object in which we change something, beside fields that we do not state. */
interface Conflict {
  readonly pointer: string;
  /** Sets our values in this map. */
  readonly changes: readonly JsonPatchOperation[];
  /** The unstated fields, with those that the server named first. */
  readonly siblings: readonly string[];
  readonly named: readonly string[];
}

export interface Repair {
  readonly patch: readonly JsonPatchOperation[];
  /** The pointers of the fields that it removes. */
  readonly removed: readonly string[];
}

/** The object to apply, the live one, and our manager's fields in that. */
export interface Versions {
  readonly desired: unknown;
  readonly live: unknown;
  readonly owned: FieldSet | undefined;
}

/** The fields that a refusal names, if all its causes are about fields that exclude each other. */
export function exclusiveFieldsIn(error: unknown): string[] | undefined {
  const all = isInvalid(error) ? apiErrorOf(error)!.causes : [];
  const hasBadVolume = all.some((it) => it.field?.includes('.volumes['));
  // Some causes merely follow from another: skipped CEL rules, and the mounts of a refused volume.
  const causes = all.filter(
    ({ message = '' }) =>
      !message.includes('rules were not checked') &&
      !(hasBadVolume && message.startsWith('Not found')),
  );
  const isExclusion = ({ message = '' }): boolean =>
    exclusion.test(message) || exclusiveRule.test(message);
  if (causes.length === 0 || !causes.every(isExclusion)) return undefined;
  // The refusal of a schema's `oneOf` has the field in its message.
  return causes.map(
    ({ field: name = '', message = '' }) => /"([^"]*)" must validate/.exec(message)?.[1] ?? name,
  );
}

/** The one patch that removes the siblings and sets our values, if dry runs find one that the server accepts. */
export async function planRepair(
  fields: readonly string[],
  versions: Versions,
  isValid: (patch: readonly JsonPatchOperation[]) => Promise<boolean>,
): Promise<Repair | undefined> {
  let dryRuns = 0;
  const passes = async (patch: readonly JsonPatchOperation[]): Promise<boolean> =>
    dryRuns++ < maxDryRuns && isValid(patch);
  const patch: JsonPatchOperation[] = [];
  const removed: string[] = [];
  for (const { pointer, changes, siblings, named } of conflictsAt(fields, versions)) {
    // A wider map is looked at only if no map inside it was the cause.
    if (removed.some((it) => it.startsWith(`${pointer}/`))) continue;
    const choices = [[], ...siblings.map((it) => [it]), ...(named.length > 1 ? [named] : [])];
    for (const choice of choices) {
      const paths = choice.map((name) => `${pointer}/${escape(name)}`);
      const steps = [...paths.map((path) => ({ op: 'remove' as const, path })), ...changes];
      if (!(await passes(steps))) continue;
      if (paths.length > 0) patch.push(...steps);
      removed.push(...paths);
      break;
    }
  }
  return removed.length > 0 && (await isValid(patch)) ? { patch, removed } : undefined;
}

/** The maps that the named fields are, hold or are in, the innermost first. */
function conflictsAt(fields: readonly string[], { desired, live, owned }: Versions): Conflict[] {
  // A position in the message is one in the merged list, so every item of that list is looked at.
  const paths = fields.map((it) =>
    it
      .replace(/\[[^\]]*\]/g, '')
      .split('.')
      .filter((name) => name && name !== '<nil>'),
  );
  const conflicts: Conflict[] = [];
  const visit = (
    ours: unknown,
    theirs: unknown,
    set: FieldSet | undefined,
    pointer: string,
    path: readonly string[],
  ): void => {
    if (path.includes('metadata')) return;
    if (Array.isArray(ours) && Array.isArray(theirs)) {
      for (const item of ours) {
        const at = livePosition(set, item, theirs) ?? -1;
        visit(item, theirs[at], itemParts(set, theirs)[at], `${pointer}/${at}`, path);
      }
    }
    if (!isRecord(ours) || !isRecord(theirs)) return;
    const below = paths.filter((it) => path.every((name, at) => (it[at] ?? name) === name));
    if (below.length === 0) return;
    for (const name in ours)
      visit(ours[name], field(theirs, name), fieldIn(set, name), `${pointer}/${escape(name)}`, [
        ...path,
        name,
      ]);
    if (!below.some((it) => it.length <= path.length + 1)) return;
    const unstated = Object.keys(theirs).filter(
      (name) => field(ours, name) === undefined && !['metadata', 'status'].includes(name),
    );
    const named = unstated.filter((name) => below.some((it) => it[path.length] === name));
    const changes = changesIn(ours, theirs, pointer);
    if (unstated.length > 0 && changes.length > 0)
      conflicts.push({ pointer, changes, named, siblings: [...new Set([...named, ...unstated])] });
  };
  visit(desired, live, owned, '', []);
  return conflicts;
}

/** Sets our scalars, and whatever the live map lacks. A list that both have is left to the apply, which can merge it. */
function changesIn(ours: Fields, theirs: Fields, pointer: string): JsonPatchOperation[] {
  return Object.entries(ours).flatMap(([name, value]) => {
    const stored = field(theirs, name);
    if (
      name === 'metadata' ||
      value === null ||
      jsonEqual(value, stored) ||
      (typeof stored === 'object' && stored !== null)
    )
      return [];
    return { op: 'add', path: `${pointer}/${escape(name)}`, value };
  });
}

function escape(name: string): string {
  return name.replaceAll('~', '~0').replaceAll('/', '~1');
}
