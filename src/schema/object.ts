import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec';
import { isRecord } from '../objects/json.js';
import type { Resource, Schema } from '../objects/resource.js';
import { messageOf } from '../support/errors.js';
import {
  celRules,
  listOf,
  mapValues,
  preserveUnknown,
  propertiesOf,
  refuse,
  without,
  type SchemaNode,
} from './node.js';
import { withConditionFields } from './standard-conditions.js';
import { structuralSchema } from './structural.js';
import { zodOptions } from './zod.js';

const anyObject = { type: 'object', [preserveUnknown]: true };

/** The `openAPIV3Schema` of one version of a kind. */
export function objectSchema(kind: Resource): SchemaNode {
  const { crd = {}, subresources = [] } = kind;
  const { fields = {}, description, validations = [], verbatim } = crd;
  for (const name of ['apiVersion', 'kind', 'metadata', 'spec', 'status']) {
    if (name in fields) refuse(`fields.${name}`, 'fields is for the other top-level fields');
  }
  const properties: Record<string, SchemaNode> = {
    apiVersion: { type: 'string' },
    kind: { type: 'string' },
    metadata: { type: 'object' },
    ...mapValues(fields, translate),
  };
  const required = Object.keys(fields).filter(
    (name) => verdictOnAbsence(fields[name]!) === 'refused',
  );
  if (crd.spec) {
    const spec = translate(crd.spec, 'spec');
    // The types promise a `spec`, so the server must either demand one or fill it in.
    const promised = !verbatim && verdictOnAbsence(crd.spec) !== 'accepted' && !('default' in spec);
    properties.spec = promised && acceptsEmpty(spec) ? { ...spec, default: {} } : spec;
    if (promised && !acceptsEmpty(spec)) required.push('spec');
  }
  const open = !crd.spec && Object.keys(fields).length === 0;
  if (open) properties.spec = anyObject;
  if (subresources.includes('status')) {
    const declared = crd.status && translate(crd.status, 'status');
    const status = (declared && !verbatim ? statusSchema(declared) : declared) ?? anyObject;
    properties.status = crd.hasStandardConditions
      ? withConditionFields(status, validations)
      : status;
  }
  return {
    type: 'object',
    ...(description && { description }),
    ...(open && { [preserveUnknown]: true }),
    properties,
    ...(required.length > 0 && { required }),
    ...(validations.length > 0 && { [celRules]: validations }),
  };
}

type Standard = Partial<StandardJSONSchemaV1.Props & StandardSchemaV1.Props>;

function standardOf(schema: Schema): Standard | undefined {
  return (schema as { '~standard'?: Standard })['~standard'];
}

function translate(schema: Schema, path: string): SchemaNode {
  return structuralSchema(jsonSchemaOf(schema, path), path);
}

function jsonSchemaOf(schema: Schema, path: string): SchemaNode {
  const standard = standardOf(schema);
  if (!standard) {
    if (!isRecord(schema) || Object.values(schema).some((part) => part && standardOf(part))) {
      refuse(path, 'this is not a schema; give a JSON Schema, or one such as z.object({...})');
    }
    return schema;
  }
  if (!standard.jsonSchema) {
    refuse(
      path,
      `this ${standard.vendor} schema does not implement Standard JSON Schema; use zod 4.2 or later (not zod/mini), or convert it to JSON Schema`,
    );
  }
  try {
    const libraryOptions = standard.vendor === 'zod' ? zodOptions : undefined;
    return standard.jsonSchema.input({ target: 'draft-2020-12', libraryOptions });
  } catch (error) {
    return refuse(path, messageOf(error).replaceAll('\n', ' '));
  }
}

/** Only a validator can tell whether its value may be left out. */
function verdictOnAbsence(schema: Schema): 'accepted' | 'refused' | 'unknown' {
  const result = standardOf(schema)?.validate?.(undefined);
  if (!result || result instanceof Promise) return 'unknown';
  return result.issues ? 'refused' : 'accepted';
}

function acceptsEmpty(node: SchemaNode): boolean {
  const demands = ['required', 'minProperties', 'anyOf', 'oneOf', 'allOf', 'not', 'enum', celRules];
  return node.type === 'object' && !demands.some((keyword) => keyword in node);
}

/**
 * Adapts a status schema to `ctx.status`, which writes only some top-level fields at a time, so
 * none can be required, and which adds two fields to each condition.
 */
function statusSchema(declared: SchemaNode): SchemaNode {
  if (declared.type !== 'object' && !declared[preserveUnknown]) {
    refuse('status', 'it must be an object');
  }
  const status = without(declared, 'required', 'oneOf', 'anyOf');
  const alternatives = [...listOf(declared.oneOf), ...listOf(declared.anyOf)];
  if (alternatives.length > 0) status.anyOf = alternatives.map((one) => without(one, 'required'));
  const { conditions } = propertiesOf(status);
  const item = conditions?.items;
  if (!isRecord(item) || !item.properties) return status;
  const filledIn = {
    observedGeneration: { type: 'integer', format: 'int64' },
    lastTransitionTime: { type: 'string', format: 'date-time' },
  };
  const own = propertiesOf(item);
  const items = { ...item, properties: { ...own, ...without(filledIn, ...Object.keys(own)) } };
  return {
    ...status,
    properties: { ...propertiesOf(status), conditions: { ...conditions, items } },
  };
}
