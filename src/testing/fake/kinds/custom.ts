import { valueAt } from '../../../objects/json.js';
import { apiVersionOf, formatPlural } from '../../../objects/resource.js';
import { recordOf, storedForm, type Doc, type Metadata } from '../model/document.js';
import { invalidValue, type FieldError } from '../model/field-errors.js';
import type { Kind, KindRules, ScalePaths, Subresource } from '../model/kind.js';
import { decodeValue } from '../schema/decode.js';
import type { Shape } from '../model/shape.js';
import { coerce, objectMeta, shapeOfSchema, type JsonSchema } from '../schema/structural.js';
import { validateValue } from '../schema/validate.js';
import type { DefinitionSpec, DefinitionVersion } from './definitions.js';
import { isUnqualified } from './metadata.js';

const verbs = ['delete', 'deletecollection', 'get', 'list', 'patch', 'create', 'update', 'watch'];
const collections = ['annotations', 'finalizers', 'labels', 'ownerReferences'];
const subresourceVerbs = ['get', 'patch', 'update'];

/** The steps of a path such as `.spec.replicas`. */
export function stepsOfPath(path: string): string[] {
  return path.split('.').slice(1);
}

/** The served versions of a custom resource. */
export function customKinds(spec: DefinitionSpec, terminating = false): Kind[] {
  const versions = new Map<string, Kind>();
  const served: Kind[] = [];
  for (const version of spec.versions ?? []) {
    const kind = customKind(spec, version, versions, terminating);
    versions.set(kind.apiVersion, kind);
    if (version.served) served.push(kind);
  }
  return served;
}

function customKind(
  spec: DefinitionSpec,
  version: DefinitionVersion,
  versions: ReadonlyMap<string, Kind>,
  terminating: boolean,
): Kind {
  const { group, names, conversion } = spec;
  const { kind, plural } = names;
  const { status, scale } = version.subresources ?? {};
  const schema = version.schema?.openAPIV3Schema ?? {};
  const apiVersion = apiVersionOf({ group, version: version.name });
  const subresources: Subresource[] = [];
  if (status) subresources.push({ name: 'status', kind, verbs: subresourceVerbs });
  if (scale) {
    subresources.push({
      name: 'scale',
      group: 'autoscaling',
      version: 'v1',
      kind: 'Scale',
      verbs: subresourceVerbs,
    });
  }
  let shape: Shape | undefined;
  return {
    group,
    version: version.name,
    apiVersion,
    kind,
    plural,
    singular: names.singular ?? kind.toLowerCase(),
    listKind: names.listKind ?? `${kind}List`,
    namespaced: spec.scope === 'Namespaced',
    verbs,
    shortNames: names.shortNames ?? [],
    categories: names.categories ?? [],
    subresources,
    collection: formatPlural({ group, plural }),
    storageVersion: apiVersionOf({ group, version: spec.versions!.find((v) => v.storage)!.name }),
    rules: customRules(version, schema, kind, apiVersion),
    scale,
    custom: {
      schema,
      columns: version.additionalPrinterColumns,
      converter: conversion?.strategy === 'Webhook' ? conversion.webhook?.clientConfig : undefined,
      warning: version.deprecated
        ? (version.deprecationWarning ?? `${apiVersion} ${kind} is deprecated`)
        : undefined,
      terminating,
      versions,
      refresh: (object) => coerce(schema, object, '', {}) as Doc,
    },
    get shape() {
      return (shape ??= shapeOfSchema({ ...schema, type: 'object' }, true));
    },
    decode(value, { unknown, applied } = {}) {
      const how = { unknown, defaults: false };
      const metadata = decodeValue(objectMeta(), value.metadata ?? {}, 'metadata', how) as Metadata;
      const object = coerce(schema, { ...value, metadata }, '', {
        unknown,
        keepNulls: applied,
      }) as Doc;
      const empty = Object.entries(applied ? recordOf(value.metadata) : {}).filter(
        ([name, part]) => part !== undefined && collections.includes(name) && !(name in metadata),
      );
      if (empty.length > 0) object[storedForm] = Object.fromEntries(empty);
      return object;
    },
  };
}

function customRules(
  { subresources, selectableFields = [] }: DefinitionVersion,
  schema: JsonSchema,
  kind: string,
  apiVersion: string,
): KindRules {
  return {
    versionRequired: true,
    generation: (object) => ({ ...object, metadata: undefined }),
    selectable: selectableFields.map(({ jsonPath }) => jsonPath.slice(1)),
    validate(object, old, { subresource, warnings }) {
      if (object.kind !== kind) return [invalidValue('kind', object.kind, `must be ${kind}`)];
      if (object.apiVersion !== apiVersion) {
        return [invalidValue('apiVersion', object.apiVersion, `must be ${apiVersion}`)];
      }
      for (const name of object.metadata.finalizers?.filter(isUnqualified) ?? []) {
        if (old?.metadata.finalizers?.includes(name)) continue;
        warnings.push(`metadata.finalizers: "${name}": prefer a name with a domain and a path`);
      }
      const checked: JsonSchema =
        subresource === 'status'
          ? { properties: { status: schema.properties?.status ?? {} } }
          : schema;
      return [
        ...validateValue(checked, object, '', old),
        ...validateReplicas(object, subresources?.scale, subresource),
      ];
    },
  };
}

function validateReplicas(
  object: Doc,
  scale: ScalePaths | undefined,
  subresource: string,
): FieldError[] {
  if (!scale) return [];
  const paths = [
    ...(subresource === 'status' ? [] : [scale.specReplicasPath]),
    scale.statusReplicasPath,
  ];
  return paths.flatMap((path) => {
    const value = valueAt(object, stepsOfPath(path));
    const fits =
      value === undefined || (typeof value === 'number' && value >= 0 && (value | 0) === value);
    return fits ? [] : [invalidValue(path, value, 'should be a non-negative 32-bit integer')];
  });
}
