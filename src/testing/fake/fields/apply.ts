import { canonicalJson, field, jsonEqual, parseJson } from '../../../objects/json.js';
import { draftOf, timestamp, withValueAt, type Doc } from '../model/document.js';
import { StatusError } from '../model/status.js';
import { compare, fieldsOf, withParents } from './compare.js';
import { difference, intersection, pathsOf, union, type FieldSet } from './field-set.js';
import { merge, remove } from './merge.js';
import { entriesOf, ownersOf, sameOwner, type Owner } from './owners.js';
import {
  changesByVersion,
  withoutChangedFields,
  ownable,
  ownersAfterUpdate,
  withoutOwners,
  type Writer,
} from './update.js';

const lastApplied = 'kubectl.kubernetes.io/last-applied-configuration';

/** Server-side apply: the merged object, not yet decoded, with its new `managedFields`. */
export async function applyFields(
  writer: Writer,
  live: Doc | undefined,
  applied: Doc,
  force: boolean,
): Promise<Doc> {
  const { manager, subresource, apiVersion } = writer;
  const shape = writer.shapeOf(apiVersion)!;
  const before = withoutOwners(live ?? writer.blank());
  let owners = ownersOf(live?.metadata.managedFields);
  if (live && owners.length === 0) {
    const unknown = { ...writer, manager: 'before-first-apply' };
    owners = await ownersAfterUpdate(unknown, [], writer.blank(), before);
  }
  const fields = ownable(writer, fieldsOf(shape, applied));
  const self: Owner = { manager, operation: 'Apply', apiVersion, subresource, fields };
  const earlier = owners.find((owner) => sameOwner(owner, self));
  const others = owners.filter((owner) => owner !== earlier);

  let after = merge(shape, before, applied) as Doc;
  if (earlier) after = await dropAbandoned(writer, after, earlier, [...others, self]);
  const changes = await changesByVersion(writer, others, before, after);
  if (!force) {
    const inherited = manager === 'kubectl' ? appliedClientSide(writer, before) : undefined;
    refuseConflicts(
      others.map((owner) => {
        const contested = intersection(owner.fields, changes.get(owner.apiVersion)?.changed);
        return { ...owner, fields: difference(contested, inherited) };
      }),
    );
  }
  const time = jsonEqual(before, after) ? earlier?.time : timestamp();
  if (manager === 'kubectl' && field(after.metadata.annotations, lastApplied)) {
    const path = ['metadata', 'annotations', lastApplied];
    const annotated = field(applied.metadata?.annotations, lastApplied) !== undefined;
    const config = annotated ? withValueAt(applied, path, undefined) : applied;
    after = withValueAt(after, path, `${canonicalJson(config)}\n`);
  }
  const managedFields = entriesOf([...withoutChangedFields(others, changes), { ...self, time }]);
  return draftOf(after, { managedFields });
}

/** Removes what the applier stated last time, unless it or another owner states it now. */
async function dropAbandoned(
  writer: Writer,
  merged: Doc,
  earlier: Owner,
  owners: readonly Owner[],
): Promise<Doc> {
  const last = earlier.apiVersion;
  if (!writer.shapeOf(last)) return merged;
  const present = async (object: Doc, version: string): Promise<FieldSet | undefined> => {
    const shape = writer.shapeOf(version)!;
    return withParents(shape, fieldsOf(shape, await writer.convert(object, version)));
  };
  const without = async (version: string, set: FieldSet | undefined): Promise<Doc> =>
    remove(writer.shapeOf(version)!, await writer.convert(merged, version), set) as Doc;
  // Metadata holds the object's name, which nobody owns, so it is never dropped as a whole.
  const stated = ownable(writer, withParents(writer.shapeOf(last)!, earlier.fields));

  let pruned = await without(last, stated);
  for (const version of new Set(owners.map((owner) => owner.apiVersion))) {
    const shape = writer.shapeOf(version);
    if (!shape) continue;
    const owned = owners
      .filter((owner) => owner.apiVersion === version)
      .reduce<FieldSet | undefined>((set, owner) => union(set, owner.fields), undefined);
    const kept = union(await present(pruned, version), withParents(shape, owned));
    pruned = await without(version, difference(await present(merged, version), kept));
  }
  const gone = difference(await present(merged, last), await present(pruned, last));
  return writer.convert(await without(last, intersection(gone, stated)), writer.apiVersion);
}

/** The fields that kubectl set by client-side apply and that nobody has changed since. */
function appliedClientSide(writer: Writer, live: Doc): FieldSet | undefined {
  const shape = writer.shapeOf(writer.apiVersion)!;
  try {
    const config = parseJson(field(live.metadata.annotations, lastApplied) as string);
    const { changed, removed } = compare(shape, config, live);
    return difference(difference(fieldsOf(shape, config), changed), removed);
  } catch {
    return undefined;
  }
}

function refuseConflicts(contested: readonly Owner[]): void {
  const groups = contested
    .filter(({ fields }) => fields)
    .map((owner) => ({ who: describeOwner(owner), paths: pathsOf(owner.fields) }));
  const causes = groups.flatMap(({ who, paths }) =>
    paths.map((path) => ({
      reason: 'FieldManagerConflict',
      message: `conflict with ${who}`,
      field: path,
    })),
  );
  if (causes.length === 0) return;
  const lists = groups.map(({ who, paths }) => [`conflicts with ${who}:`, ...paths].join('\n- '));
  const summary =
    causes.length === 1
      ? `1 conflict: ${causes[0]!.message}: ${causes[0]!.field}`
      : `${causes.length} conflicts: ${lists.join('\n')}`;
  throw new StatusError(409, 'Conflict', `Apply failed with ${summary}`, { causes });
}

function describeOwner({ manager, operation, subresource, apiVersion }: Owner): string {
  const endpoint = subresource && ` with subresource "${subresource}"`;
  return `"${manager}"${endpoint}${operation === 'Update' ? ` using ${apiVersion}` : ''}`;
}
