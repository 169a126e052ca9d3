import type {
  CustomResourceDefinition,
  CustomResourceDefinitionVersion as Version,
  JSONSchemaProps,
} from '../api/apiextensions/v1.js';
import { jsonEqual } from '../objects/json.js';
import { mayLoseData, narrowingsOf, type Narrowing } from './narrowing.js';

/** A CRD from a cluster or a file, or as the code gives it. Only a cluster's has a status. */
export type Crd = Pick<CustomResourceDefinition, 'spec' | 'status'>;

/** Objects that are read in one version of the old CRD, and must fit a version of the new one. */
export interface SchemaChange {
  readonly from: Version;
  readonly to: Version;
  readonly narrowings: readonly Narrowing[];
}

export interface CrdChanges {
  /** What loses data or breaks clients, beside the changes of schemas. */
  readonly breaks: readonly string[];
  readonly schemas: readonly SchemaChange[];
}

/** The changes from one CRD to another of the same name that lose data or break clients. */
export function crdChangesOf(before: Crd, after: Crd): CrdChanges {
  const kept = before.spec.versions.flatMap((from) => {
    const to = versionIn(after, from.name);
    const isUsed = (from.served && to?.served) || storedVersionsOf(before).includes(from.name);
    return to && isUsed ? [schemaChange(from, to)] : [];
  });
  const schemas = [...kept, ...unconverted(before, after)];
  return {
    breaks: [...changedNames(before, after), ...changedVersions(before, after)],
    schemas: schemas.filter(({ narrowings }) => narrowings.length > 0),
  };
}

export function storageOf({ spec }: Crd): Version {
  return spec.versions.find(({ storage }) => storage) ?? spec.versions[0]!;
}

export function versionIn({ spec }: Crd, name: string): Version | undefined {
  return spec.versions.find((it) => it.name === name);
}

/** The versions in which objects may be stored. A file does not rule out any. */
export function storedVersionsOf(crd: Crd): readonly string[] {
  return crd.status?.storedVersions?.length
    ? crd.status.storedVersions
    : crd.spec.versions.map(({ name }) => name);
}

export function hasConversion({ spec }: Crd): boolean {
  return spec.conversion?.strategy === 'Webhook';
}

export function schemaOf(version: Version): JSONSchemaProps {
  return version.schema?.openAPIV3Schema ?? { 'x-kubernetes-preserve-unknown-fields': true };
}

export function schemaChange(from: Version, to: Version): SchemaChange {
  return { from, to, narrowings: narrowingsOf(schemaOf(from), schemaOf(to)) };
}

/**
 * Without a conversion webhook a server only relabels an object, and then prunes it by the other
 * version's schema. This gives the pairs of versions to which that is new.
 */
function unconverted(before: Crd, after: Crd): SchemaChange[] {
  if (hasConversion(after)) return [];
  const storage = storageOf(after);
  const wasSo = (name: string): boolean =>
    !hasConversion(before) &&
    storageOf(before).name === storage.name &&
    versionIn(before, name) !== undefined;
  const stored = storedVersionsOf(before)
    .filter((name) => name !== storage.name && !wasSo(name))
    .flatMap((name) => versionIn(before, name) ?? [])
    .map((it) => schemaChange(it, storage));
  const idsOf = ({ from, to, narrowings }: SchemaChange): string[] =>
    narrowings.map(({ path }) => `${from.name} ${to.name} ${path}`);
  const known = new Set([...lossesIn(before), ...stored].flatMap(idsOf));
  const losses = lossesIn(after).map((change) => {
    const ids = idsOf(change);
    return { ...change, narrowings: change.narrowings.filter((_it, at) => !known.has(ids[at]!)) };
  });
  return [...stored, ...losses];
}

/** A write in another version than the stored one keeps only the fields that both have. */
function lossesIn(crd: Crd): SchemaChange[] {
  if (hasConversion(crd)) return [];
  const storage = storageOf(crd);
  return crd.spec.versions
    .filter((it) => it.served && it !== storage)
    .flatMap((it) => [schemaChange(it, storage), schemaChange(storage, it)])
    .map((it) => ({ ...it, narrowings: it.narrowings.filter(mayLoseData) }));
}

function* changedNames({ spec: before }: Crd, { spec: after }: Crd): Generator<string> {
  if (before.scope !== after.scope)
    yield `the scope is now ${after.scope}, and was ${before.scope}; a server refuses that, so define another kind`;
  if (before.names.kind !== after.names.kind)
    yield `the kind is now ${after.names.kind}, and was ${before.names.kind}; a server refuses that, so define another kind`;
  const aliasesOf = ({ names }: Crd['spec']): string[] => [
    names.singular ?? names.kind.toLowerCase(),
    ...(names.shortNames ?? []),
    ...(names.categories ?? []),
  ];
  for (const name of aliasesOf(before).filter((it) => !aliasesOf(after).includes(it)))
    yield `kubectl no longer knows it as "${name}"`;
}

function* changedVersions(before: Crd, after: Crd): Generator<string> {
  for (const was of before.spec.versions) {
    const { name } = was;
    const is = versionIn(after, name);
    if (!is && storedVersionsOf(before).includes(name))
      yield `${name} is removed, and objects may be stored in it; keep it until kubeloop migrate has run`;
    else if (was.served && !is?.served)
      yield `${name} is ${is ? 'no longer served' : 'removed'}, so its clients fail`;
    if (!is?.served || !was.served) continue;
    const [had, has] = [was.subresources, is.subresources];
    const { properties, 'x-kubernetes-preserve-unknown-fields': keepsAll } = schemaOf(was);
    if ((properties?.status ?? keepsAll) && Boolean(had?.status) !== Boolean(has?.status))
      yield `${name} ${has?.status ? 'gains' : 'loses'} the status subresource, so clients must write its status in another way`;
    const isKept = ([path, value]: [string, unknown]): boolean =>
      jsonEqual(value, (has?.scale as Record<string, unknown> | undefined)?.[path]);
    if (had?.scale && !Object.entries(had.scale).every(isKept))
      yield `${name} ${has?.scale ? 'changes' : 'loses'} the scale subresource`;
    for (const { jsonPath } of was.selectableFields ?? [])
      if (!is.selectableFields?.some((it) => it.jsonPath === jsonPath))
        yield `${name} can no longer be selected by ${jsonPath}`;
  }
}
