import { jsonEqual } from '../../../objects/json.js';
import { draftOf, storedForm, timestamp, type Doc } from '../model/document.js';
import type { Shape } from '../model/shape.js';
import { compare, type Comparison } from './compare.js';
import { difference, leaf, union, withoutTrees, type FieldSet } from './field-set.js';
import { capUpdaters, entriesOf, ownersOf, parseOwners, sameOwner, type Owner } from './owners.js';

/** Who writes, through which endpoint. */
export interface Writer {
  readonly manager: string;
  readonly subresource: string;
  readonly apiVersion: string;
  /** The trees that this endpoint cannot change. */
  readonly ignored: FieldSet | undefined;
  /** The object before its creation. */
  blank(): Doc;
  /** The shape of a version, or `undefined` if the kind no longer has that version. */
  shapeOf(apiVersion: string): Shape | undefined;
  convert(object: Doc, apiVersion: string): Promise<Doc>;
}

const systemMetadata = [
  'creationTimestamp',
  'generation',
  'managedFields',
  'name',
  'namespace',
  'resourceVersion',
  'selfLink',
  'uid',
];

const neverOwned: FieldSet = {
  'f:apiVersion': leaf,
  'f:kind': leaf,
  'f:metadata': Object.fromEntries(
    ['.', ...systemMetadata.map((name) => `f:${name}`)].map((step) => [step, leaf]),
  ),
};

export function ownable(writer: Writer, fields: FieldSet | undefined): FieldSet | undefined {
  return difference(withoutTrees(fields, writer.ignored), neverOwned);
}

export function withoutOwners(object: Doc): Doc {
  const draft = draftOf(object);
  delete draft.metadata.managedFields;
  return draft;
}

/** What a write changes, in each version that one of the owners uses and the kind still has. */
export async function changesByVersion(
  writer: Writer,
  owners: readonly Owner[],
  before: Doc,
  after: Doc,
): Promise<Map<string, Comparison>> {
  const changes = new Map<string, Comparison>();
  for (const version of new Set([writer.apiVersion, ...owners.map((o) => o.apiVersion)])) {
    const shape = writer.shapeOf(version);
    if (!shape) continue;
    const { changed, removed } = compare(
      shape,
      await writer.convert(withoutOwners(before), version),
      await writer.convert(withoutOwners(after), version),
    );
    changes.set(version, { changed: ownable(writer, changed), removed: ownable(writer, removed) });
  }
  return changes;
}

/** The owners, less the fields that a write changed or removed. */
export function withoutChangedFields(
  owners: readonly Owner[],
  changes: Map<string, Comparison>,
): Owner[] {
  return owners.flatMap((owner) => {
    const change = changes.get(owner.apiVersion);
    if (!change) return [];
    return {
      ...owner,
      fields: difference(difference(owner.fields, change.changed), change.removed),
    };
  });
}

export async function ownersAfterUpdate(
  writer: Writer,
  owners: readonly Owner[],
  before: Doc,
  after: Doc,
): Promise<Owner[]> {
  const changes = await changesByVersion(writer, owners, before, after);
  const others = withoutChangedFields(owners, changes);
  const { manager, subresource, apiVersion } = writer;
  const fields = changes.get(apiVersion)!.changed;
  if (!fields) return capUpdaters(others);
  const self = { manager, operation: 'Update', apiVersion, subresource, time: timestamp(), fields };
  const earlier = others.find((owner) => sameOwner(owner, self));
  return capUpdaters([
    ...others.filter((owner) => owner !== earlier),
    { ...self, fields: union(earlier?.fields, fields) },
  ]);
}

/** Sets the `managedFields` of a draft that is written by any means but apply. */
export async function trackUpdate(
  writer: Writer,
  live: Doc | undefined,
  draft: Doc,
): Promise<void> {
  const owners = startingOwners(writer, live, draft);
  // An object whose entries were cleared is not tracked again until someone applies.
  const tracked = owners.length > 0 || !live;
  draft.metadata.managedFields = tracked
    ? entriesOf(await ownersAfterUpdate(writer, owners, live ?? writer.blank(), draft))
    : undefined;
}

function startingOwners(writer: Writer, live: Doc | undefined, draft: Doc): Owner[] {
  const [stored, sent] = [live?.metadata.managedFields, draft.metadata.managedFields];
  if (writer.subresource || !sent || jsonEqual(stored, sent)) return ownersOf(stored);
  if (sent.length === 0 || jsonEqual(sent, [{}])) return [];
  return parseOwners(sent) ?? ownersOf(stored);
}

/** Whether a draft differs from an object in nothing but the times of their `managedFields`. */
export function equalButForTimes(a: Doc, b: Doc): boolean {
  const timeless = ({ metadata }: Doc): unknown =>
    metadata.managedFields?.map((entry) => ({ ...entry, time: undefined }));
  return (
    !a[storedForm] &&
    jsonEqual(withoutOwners(a), withoutOwners(b)) &&
    jsonEqual(timeless(a), timeless(b))
  );
}
