import type { Write } from '../client/resource-client.js';
import type { JsonPatchOperation } from '../client/types.js';
import { fieldIn, itemParts, type FieldSet } from '../objects/field-set.js';
import {
  field,
  isRecord,
  jsonEqual,
  maxRecursion,
  merged,
  parsePointer,
  setField,
} from '../objects/json.js';
import type { KubernetesObject } from '../objects/types.js';
import { appliedFields } from './trim.js';

/** Marks a part that the write set, whose value is not compared. */
const anything = Symbol('anything');

/** One field, as the write sent it and as it was before and after. */
interface FieldStates {
  readonly sent: unknown;
  readonly before: unknown;
  readonly after: unknown;
  /** What the writer had applied here, and so removes by leaving it out. */
  readonly owned: FieldSet | undefined;
  /** The write replaces the whole object. */
  readonly replaces: boolean;
  readonly depth: number;
}

/**
 * Whether a write explains every difference between two states of an object. If so, the writer is
 * not woken. A reply can also hold others' changes, which must wake it, so the answer is no unless
 * certain.
 */
export function isOwnChange(
  write: Write,
  before: KubernetesObject,
  after: KubernetesObject,
): boolean {
  if (before.metadata.uid !== after.metadata.uid) return false;
  const { resourceVersion, generation } = after.metadata;
  return isAccountedFor({
    sent: sentBy(write),
    before: merged(before, { metadata: merged(before.metadata, { resourceVersion, generation }) }),
    after,
    owned: write.patchType === 'apply' ? appliedFields(before, write.fieldManager) : undefined,
    replaces: write.verb === 'update',
    depth: 0,
  });
}

function sentBy({ verb, patchType, body }: Write): unknown {
  if (verb === 'delete') {
    return { metadata: { deletionTimestamp: anything, deletionGracePeriodSeconds: anything } };
  }
  if (patchType !== 'json') return body;
  const sent: Record<string, unknown> = {};
  for (const { op, path } of body as JsonPatchOperation[]) {
    if (op === 'test') continue;
    const steps = parsePointer(path);
    let node: unknown = sent;
    for (const [at, step] of steps.entries()) {
      if (!isRecord(node)) break;
      setField(node, step, at === steps.length - 1 ? anything : (field(node, step) ?? {}));
      node = field(node, step);
    }
  }
  return sent;
}

function isAccountedFor(states: FieldStates): boolean {
  const { sent, before, after, owned, replaces } = states;
  // A server before 1.34 has `creationTimestamp: null` in a template's JSON, and not in its protobuf.
  if (sent === anything || jsonEqual(before ?? null, after ?? null)) return true;
  if (states.depth > maxRecursion) return false;
  if (Array.isArray(after)) return jsonEqual(sent, after) || areItemsAccountedFor(states, after);
  if (isRecord(after)) return areFieldsAccountedFor(states);
  if (after !== undefined) return sent !== undefined;
  if (sent === null || replaces || (owned && Object.keys(owned).length === 0)) return true;
  // A map also goes when the last of its fields does.
  if (isRecord(before)) return areFieldsAccountedFor(states);
  return sent !== undefined || owned !== undefined;
}

function areFieldsAccountedFor(states: FieldStates): boolean {
  const { sent, before, after, owned, replaces, depth } = states;
  const names = Object.keys(merged(isRecord(before) ? before : {}, isRecord(after) ? after : {}));
  return names.every((name) =>
    isAccountedFor({
      sent: field(sent, name),
      before: field(before, name),
      after: field(after, name),
      owned: fieldIn(owned, name),
      replaces,
      depth: depth + 1,
    }),
  );
}

function areItemsAccountedFor(
  { sent, before, owned, replaces, depth }: FieldStates,
  after: unknown[],
): boolean {
  const earlier: unknown[] = Array.isArray(before) ? before : [];
  const parts = itemParts(owned, earlier);
  const explains = (part: unknown, at: number): boolean =>
    isAccountedFor({
      sent: part,
      before: earlier[at],
      after: after[at],
      owned: parts[at],
      replaces,
      depth: depth + 1,
    });
  if (Array.isArray(sent) && sent.length === after.length) {
    return after.every((_item, at) => at >= earlier.length || explains(sent[at], at));
  }
  if (earlier.length !== after.length) return false;
  // The list also has others' items, or a JSON patch addressed it by position.
  return after.every((item, at) =>
    explains(
      Array.isArray(sent) ? sent.find((part) => isSameItem(part, item)) : field(sent, String(at)),
      at,
    ),
  );
}

function isSameItem(sent: unknown, stored: unknown): boolean {
  const key = ['name', 'type'].find((name) => field(sent, name) !== undefined);
  return key !== undefined && field(sent, key) === field(stored, key);
}
