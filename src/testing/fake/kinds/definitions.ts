import { isConditionTrue, mergeConditions, type Condition } from '../../../objects/conditions.js';
import { isRecord, stringifyJson } from '../../../objects/json.js';
import type { PrinterColumn } from '../../../objects/resource.js';
import { addFinalizer, type Doc } from '../model/document.js';
import {
  fieldError,
  invalidValue,
  unsupportedValue,
  type FieldError,
} from '../model/field-errors.js';
import type { KindRules, ScalePaths, WebhookClientConfig } from '../model/kind.js';
import { coerce, type JsonSchema } from '../schema/structural.js';
import { validateValue } from '../schema/validate.js';
import { nameProblems } from './metadata.js';
import { specOnly } from './workloads.js';

export const definitions = 'customresourcedefinitions.apiextensions.k8s.io';
export const cleanupFinalizer = 'customresourcecleanup.apiextensions.k8s.io';

export interface DefinitionNames {
  readonly kind: string;
  readonly plural: string;
  readonly singular?: string;
  readonly listKind?: string;
  readonly shortNames?: readonly string[];
  readonly categories?: readonly string[];
}

export interface DefinitionVersion {
  readonly name: string;
  readonly served: boolean;
  readonly storage: boolean;
  readonly deprecated?: boolean;
  readonly deprecationWarning?: string;
  readonly schema?: { readonly openAPIV3Schema?: JsonSchema };
  readonly subresources?: { readonly status?: object; readonly scale?: ScalePaths };
  readonly additionalPrinterColumns?: readonly PrinterColumn[];
  readonly selectableFields?: readonly { readonly jsonPath: string }[];
}

export interface DefinitionSpec {
  readonly group: string;
  readonly scope: string;
  readonly names: DefinitionNames;
  readonly versions: readonly DefinitionVersion[] | null;
  readonly conversion?: {
    readonly strategy: string;
    readonly webhook?: { readonly clientConfig?: WebhookClientConfig };
  };
}

export interface DefinitionStatus {
  readonly acceptedNames: DefinitionNames;
  readonly conditions: readonly Condition[] | null;
  readonly storedVersions: readonly string[] | null;
}

export const specOf = (crd: Doc): DefinitionSpec => crd.spec as DefinitionSpec;
export const statusOf = (crd: Doc): DefinitionStatus => crd.status as DefinitionStatus;

export function isEstablished(crd: Doc): boolean {
  return isConditionTrue(crd, 'Established');
}

export function withConditions(status: DefinitionStatus, ...next: Condition[]): DefinitionStatus {
  return { ...status, conditions: mergeConditions(status.conditions ?? [], next) };
}

const schemaTypes = ['array', 'boolean', 'integer', 'number', 'object', 'string'];

function* validateSchema(schema: JsonSchema, path: string): Generator<FieldError> {
  const untyped =
    schema['x-kubernetes-int-or-string'] || schema['x-kubernetes-preserve-unknown-fields'];
  if (!schema.type && !untyped) yield fieldError('Required', `${path}.type`, 'must not be empty');
  if (schema.type && !schemaTypes.includes(schema.type)) {
    yield unsupportedValue(`${path}.type`, schema.type, schemaTypes);
  }
  if (schema.$ref) yield fieldError('Forbidden', `${path}.$ref`, '$ref is not supported');
  if (schema.uniqueItems)
    yield fieldError('Forbidden', `${path}.uniqueItems`, 'use a list type instead');
  if (schema.type === 'array' && !schema.items)
    yield fieldError('Required', `${path}.items`, 'must be specified');
  if (
    schema.properties &&
    schema.additionalProperties !== undefined &&
    schema.additionalProperties !== true
  ) {
    yield fieldError('Forbidden', `${path}.additionalProperties`, 'cannot stand beside properties');
  }
  if (schema['x-kubernetes-list-type'] === 'map' && !schema['x-kubernetes-list-map-keys']?.length) {
    yield fieldError('Required', `${path}.x-kubernetes-list-map-keys`, 'a map list needs keys');
  }
  if (schema.default !== undefined) {
    const at = `${path}.default`;
    yield* validateValue(schema, coerce(schema, schema.default, at, {}), at);
  }
  for (const [name, part] of Object.entries(schema.properties ?? {})) {
    yield* validateSchema(part ?? {}, `${path}.properties[${name}]`);
  }
  for (const name of ['items', 'additionalProperties'] as const) {
    const part = schema[name];
    if (isRecord(part)) yield* validateSchema(part, `${path}.${name}`);
  }
}

function* validateVersions(crd: Doc): Generator<FieldError> {
  const versions = specOf(crd).versions ?? [];
  const names = versions.map(({ name }) => name);
  for (const [i, { name, schema }] of versions.entries()) {
    const path = `spec.versions[${i}]`;
    for (const problem of nameProblems(name, 'service'))
      yield invalidValue(`${path}.name`, name, problem);
    const root = schema?.openAPIV3Schema;
    if (!root)
      yield fieldError('Required', `${path}.schema.openAPIV3Schema`, 'schemas are required');
    else yield* validateSchema(root, `${path}.schema.openAPIV3Schema`);
  }
  if (new Set(names).size < names.length) {
    yield invalidValue('spec.versions', names, 'must contain unique version names');
  }
  if (versions.filter(({ storage }) => storage).length !== 1) {
    yield invalidValue(
      'spec.versions',
      names,
      'must have exactly one version marked as storage version',
    );
  }
  for (const [i, stored] of (statusOf(crd).storedVersions ?? []).entries()) {
    if (names.includes(stored)) continue;
    yield invalidValue(`status.storedVersions[${i}]`, stored, 'missing from spec.versions');
  }
}

function* validateDefinition(crd: Doc, old: Doc | undefined): Generator<FieldError> {
  const { group, names, scope, conversion } = specOf(crd);
  if (crd.metadata.name !== `${names.plural}.${group}`) {
    yield invalidValue(
      'metadata.name',
      crd.metadata.name,
      'must be spec.names.plural+"."+spec.group',
    );
  }
  if (!group.includes('.'))
    yield invalidValue('spec.group', group, 'should be a domain with at least one dot');
  const approval = 'api-approved.kubernetes.io';
  if (/(^|\.)(k8s|kubernetes)\.io$/.test(group) && !crd.metadata.annotations?.[approval]) {
    yield fieldError(
      'Required',
      `metadata.annotations[${approval}]`,
      'protected groups must have it',
    );
  }
  if (!scope) yield fieldError('Required', 'spec.scope');
  else if (scope !== 'Cluster' && scope !== 'Namespaced') {
    yield unsupportedValue('spec.scope', scope, ['Cluster', 'Namespaced']);
  }
  for (const part of ['plural', 'kind'] as const)
    if (!names[part]) yield fieldError('Required', `spec.names.${part}`);
  if (conversion?.strategy === 'Webhook' && !conversion.webhook?.clientConfig) {
    yield fieldError(
      'Required',
      'spec.conversion.webhookClientConfig',
      'required when strategy is set to Webhook',
    );
  }
  yield* validateVersions(crd);
  if (!old || !isEstablished(old)) return;
  if (scope !== specOf(old).scope) yield invalidValue('spec.scope', scope, 'field is immutable');
  if (names.kind !== specOf(old).names.kind)
    yield invalidValue('spec.names.kind', names.kind, 'field is immutable');
}

export const definitionRules: KindRules = {
  generation: specOnly,
  versionRequired: true,
  prepare(crd, _old, { subresource, warnings }) {
    if (subresource) return;
    const storage = (specOf(crd).versions ?? []).filter((version) => version.storage).slice(0, 1);
    const stored = [...(statusOf(crd).storedVersions ?? []), ...storage.map(({ name }) => name)];
    crd.status = { ...statusOf(crd), storedVersions: [...new Set(stored)] };
    if (stringifyJson(crd.spec).includes('"x-kubernetes-validations":')) {
      warnings.push(
        `the in-memory cluster does not evaluate the CEL rules of ${crd.metadata.name}`,
      );
    }
  },
  validate: (crd, old) => [...validateDefinition(crd, old)],
  beginDeletion(crd) {
    addFinalizer(crd, cleanupFinalizer);
    crd.status = withConditions(statusOf(crd), {
      type: 'Terminating',
      status: 'True',
      reason: 'InstanceDeletionPending',
      message: 'the objects of this kind are about to be deleted',
    });
  },
};
