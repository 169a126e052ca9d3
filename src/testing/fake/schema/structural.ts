import { field, isRecord, setField } from '../../../objects/json.js';
import { builtInShape } from './built-in.js';
import { decodeValue } from './decode.js';
import { anyShape, type Shape } from '../model/shape.js';

/** The schema of a CRD's version. */
export interface JsonSchema {
  readonly type?: string;
  readonly format?: string;
  readonly nullable?: boolean;
  readonly default?: unknown;
  readonly enum?: readonly unknown[];
  readonly properties?: Readonly<Record<string, JsonSchema>>;
  readonly additionalProperties?: JsonSchema | boolean;
  readonly required?: readonly string[];
  readonly items?: JsonSchema;
  readonly pattern?: string;
  readonly minimum?: number;
  readonly maximum?: number;
  readonly exclusiveMinimum?: boolean;
  readonly exclusiveMaximum?: boolean;
  readonly multipleOf?: number;
  readonly minLength?: number;
  readonly maxLength?: number;
  readonly minItems?: number;
  readonly maxItems?: number;
  readonly uniqueItems?: boolean;
  readonly minProperties?: number;
  readonly maxProperties?: number;
  readonly allOf?: readonly JsonSchema[];
  readonly anyOf?: readonly JsonSchema[];
  readonly oneOf?: readonly JsonSchema[];
  readonly not?: JsonSchema;
  readonly $ref?: string;
  readonly 'x-kubernetes-preserve-unknown-fields'?: boolean;
  readonly 'x-kubernetes-embedded-resource'?: boolean;
  readonly 'x-kubernetes-int-or-string'?: boolean;
  readonly 'x-kubernetes-list-type'?: string;
  readonly 'x-kubernetes-list-map-keys'?: readonly string[];
  readonly 'x-kubernetes-map-type'?: string;
}

export const objectMeta = (): Shape => builtInShape('meta.v1.ObjectMeta');

export function schemaOfField(schema: JsonSchema, name: string): JsonSchema | undefined {
  const declared = field(schema.properties, name) ?? schema.additionalProperties;
  return isRecord(declared) ? declared : undefined;
}

/** How server-side apply sees the values of a schema. */
export function shapeOfSchema(schema: JsonSchema, isResource = false): Shape {
  const base = { default: schema.default };
  if (schema['x-kubernetes-int-or-string']) return { ...base, type: 'int-or-string' };
  switch (schema.type) {
    case 'string':
    case 'boolean':
      return { ...base, type: schema.type };
    case 'integer':
    case 'number':
      return { ...base, type: 'number' };
    case 'array': {
      const listType = schema['x-kubernetes-list-type'];
      const keys = listType === 'set' ? [] : schema['x-kubernetes-list-map-keys'];
      return { type: 'array', items: shapeOfSchema(schema.items ?? {}), keys };
    }
    case 'object':
      return shapeOfObject(schema, isResource || schema['x-kubernetes-embedded-resource'] === true);
    default:
      return anyShape;
  }
}

function shapeOfObject(schema: JsonSchema, isResource: boolean): Shape {
  const declared = Object.entries(schema.properties ?? {});
  const fields = new Map(declared.map(([name, part]) => [name, shapeOfSchema(part)]));
  if (isResource) {
    fields.set('apiVersion', { type: 'string' }).set('kind', { type: 'string' });
    fields.set('metadata', objectMeta());
  }
  const { additionalProperties } = schema;
  const open =
    additionalProperties || schema['x-kubernetes-preserve-unknown-fields'] || fields.size === 0;
  const values = isRecord(additionalProperties) ? shapeOfSchema(additionalProperties) : anyShape;
  const atomic = schema['x-kubernetes-map-type'] === 'atomic';
  return { type: 'object', fields, values: open ? values : undefined, atomic };
}

export interface Coercion {
  readonly unknown?: string[];
  readonly keepNulls?: boolean;
}

/** A copy of a custom value with unknown fields pruned, defaults filled in and keys in order. */
export function coerce(schema: JsonSchema, value: unknown, path: string, how: Coercion): unknown {
  const preserves = schema['x-kubernetes-preserve-unknown-fields'];
  if (Array.isArray(value)) {
    if (!schema.items && preserves) return value;
    const items = preserves
      ? { ...schema.items, 'x-kubernetes-preserve-unknown-fields': true }
      : (schema.items ?? {});
    return value.map((item, i) => coerce(items, withDefault(items, item), `${path}[${i}]`, how));
  }
  if (!isRecord(value)) return value;
  const isResource = path === '' || schema['x-kubernetes-embedded-resource'];
  const result = {};
  for (const name of Object.keys({ ...schema.properties, ...value }).sort()) {
    const at = path ? `${path}.${name}` : name;
    const part = schemaOfField(schema, name);
    let next = part ? withDefault(part, field(value, name)) : value[name];
    if (next === undefined) continue;
    if (isResource && name === 'metadata') {
      // The caller decodes the metadata at the root.
      const decoding = { unknown: how.unknown, defaults: false };
      if (path) next = decodeValue(objectMeta(), next ?? {}, at, decoding);
    } else if (part) {
      if (next === null && !part.nullable && !how.keepNulls) continue;
      next = coerce(part, next, at, how);
    } else if (schema.additionalProperties && !preserves) next = coerce({}, next, at, how);
    else if (!preserves && !(isResource && (name === 'apiVersion' || name === 'kind'))) {
      how.unknown?.push(at);
      continue;
    }
    setField(result, name, next);
  }
  return result;
}

function withDefault(schema: JsonSchema, value: unknown): unknown {
  const missing = value === undefined || (value === null && !schema.nullable);
  return missing ? (schema.default ?? value) : value;
}
