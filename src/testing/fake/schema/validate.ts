import { canonicalJson, field, isRecord, jsonEqual, stringifyJson } from '../../../objects/json.js';
import { listOf } from '../model/document.js';
import {
  fieldError,
  invalidValue,
  unsupportedValue,
  type FieldError,
} from '../model/field-errors.js';
import { unsupported } from '../model/status.js';
import { compilePattern, hasFormat } from './formats.js';
import { schemaOfField, type JsonSchema } from './structural.js';

/**
 * The errors in a custom value. As with validation ratcheting, errors in a part that equals its
 * `old` value are ignored.
 */
export function validateValue(
  schema: JsonSchema,
  value: unknown,
  path: string,
  old?: unknown,
): FieldError[] {
  const errors = [...ownErrors(schema, value, path), ...innerErrors(schema, value, path, old)];
  return errors.length > 0 && jsonEqual(value, old) ? [] : errors;
}

function typeOf(value: unknown): string {
  if (value === null) return 'null';
  if (Array.isArray(value)) return 'array';
  return typeof value === 'bigint' || Number.isSafeInteger(value) ? 'integer' : typeof value;
}

function wrongType(path: string, expected: string, given: string): FieldError {
  const detail = `${path} in body must be of type ${expected}: "${given}"`;
  return fieldError('TypeInvalid', path, `"${given}"`, detail);
}

function* ownErrors(schema: JsonSchema, value: unknown, path: string): Generator<FieldError> {
  if (value === null && schema.nullable) return;
  const given = typeOf(value);
  const types = schema['x-kubernetes-int-or-string'] ? ['integer', 'string'] : [schema.type];
  const fits = types.includes(given) || (given === 'integer' && schema.type === 'number');
  if (types[0] && !fits) yield wrongType(path, types.join(), given);
  if (value !== null) yield* combinedErrors(schema, value, path);
  if (typeof value === 'string') yield* stringErrors(schema, value, path);
  if (given === 'integer' || given === 'number') yield* numberErrors(schema, Number(value), path);
  if (Array.isArray(value)) {
    yield* sizeErrors(value.length, schema.minItems, schema.maxItems, path, 'items');
    yield* duplicates(schema, value, path);
  }
  if (schema.enum && !schema.enum.some((choice) => jsonEqual(choice, value))) {
    yield unsupportedValue(path, value, schema.enum);
  }
  if (isRecord(value)) {
    const { minProperties, maxProperties, required = [] } = schema;
    yield* sizeErrors(Object.keys(value).length, minProperties, maxProperties, path, 'properties');
    const embedded = schema['x-kubernetes-embedded-resource'] ? ['apiVersion', 'kind'] : [];
    for (const name of new Set([...required, ...embedded])) {
      if (field(value, name) === undefined) yield fieldError('Required', join(path, name));
    }
  }
}

function* innerErrors(
  schema: JsonSchema,
  value: unknown,
  path: string,
  old: unknown,
): Generator<FieldError> {
  if (Array.isArray(value) && schema.items) {
    // Only the items of a map list can be matched with their old values.
    const keyed = schema['x-kubernetes-list-type'] === 'map';
    const before = new Map(keyed ? listOf(old).map((item) => [identity(schema, item), item]) : []);
    for (const [i, item] of value.entries()) {
      const was = keyed ? before.get(identity(schema, item)) : undefined;
      yield* validateValue(schema.items, item, `${path}[${i}]`, was);
    }
  } else if (isRecord(value)) {
    for (const name in value) {
      const part = schemaOfField(schema, name);
      if (!part || value[name] === undefined) continue;
      yield* validateValue(part, value[name], join(path, name), field(old, name));
    }
  }
}

function* combinedErrors(schema: JsonSchema, value: unknown, path: string): Generator<FieldError> {
  const check = (branch: JsonSchema): FieldError[] => validateValue(branch, value, path);
  const failed = (rule: string): FieldError => invalidValue('<nil>', '', `"${path}" must ${rule}`);
  for (const rule of ['anyOf', 'oneOf'] as const) {
    const results = schema[rule]?.map(check) ?? [];
    const passed = results.filter((errors) => errors.length === 0).length;
    if (results.length === 0 || passed === 1 || (passed > 1 && rule === 'anyOf')) continue;
    yield failed(`validate ${rule === 'anyOf' ? 'at least' : 'exactly'} one schema (${rule})`);
    if (passed === 0) yield* results[0]!;
  }
  const missed = schema.allOf?.flatMap(check) ?? [];
  if (missed.length > 0) yield* [...missed, failed('validate all the schemas (allOf)')];
  if (schema.not && check(schema.not).length === 0) yield failed('not validate the schema (not)');
}

function* stringErrors(schema: JsonSchema, text: string, path: string): Generator<FieldError> {
  const { minLength = 0, maxLength = Infinity, pattern, format } = schema;
  const length = text.replace(/[\ud800-\udbff]/g, '').length;
  if (length > maxLength)
    yield fieldError('TooLong', path, `may not be more than ${maxLength} bytes`);
  else if (length < minLength) {
    yield invalidValue(path, text, `${path} in body should be at least ${minLength} chars long`);
  } else if (pattern) {
    const compiled = compilePattern(pattern);
    if (!compiled) throw unsupported(`the pattern '${pattern}' of ${path}`);
    if (!compiled.test(text)) {
      yield invalidValue(path, text, `${path} in body should match '${pattern}'`);
    }
  }
  if (format && !hasFormat(text, format)) yield wrongType(path, format, text);
}

function* numberErrors(schema: JsonSchema, value: number, path: string): Generator<FieldError> {
  const { minimum, maximum, exclusiveMinimum, exclusiveMaximum, multipleOf } = schema;
  const should = (rule: string): FieldError =>
    invalidValue(path, value, `${path} in body should be ${rule}`);
  if (multipleOf && Math.abs(value / multipleOf - Math.round(value / multipleOf)) > 1e-9) {
    yield should(`a multiple of ${multipleOf}`);
  }
  if (minimum !== undefined && (exclusiveMinimum ? value <= minimum : value < minimum)) {
    yield should(`greater than ${exclusiveMinimum ? '' : 'or equal to '}${minimum}`);
  }
  if (maximum !== undefined && (exclusiveMaximum ? value >= maximum : value > maximum)) {
    yield should(`less than ${exclusiveMaximum ? '' : 'or equal to '}${maximum}`);
  }
}

function sizeErrors(
  size: number,
  least: number | undefined,
  most: number | undefined,
  path: string,
  parts: string,
): FieldError[] {
  if (size < (least ?? 0)) {
    return [invalidValue(path, size, `${path} in body should have at least ${least} ${parts}`)];
  }
  if (size <= (most ?? Infinity)) return [];
  return [fieldError('TooMany', path, String(size), `must have at most ${most} ${parts}`)];
}

function identity(schema: JsonSchema, item: unknown): string {
  const keys = schema['x-kubernetes-list-map-keys'];
  return canonicalJson(keys ? keys.map((key) => field(item, key)) : item);
}

function* duplicates(schema: JsonSchema, items: unknown[], path: string): Generator<FieldError> {
  if ((schema['x-kubernetes-list-type'] ?? 'atomic') === 'atomic') return;
  const counts = new Map<string, number>();
  for (const [i, item] of items.entries()) {
    const id = identity(schema, item);
    counts.set(id, (counts.get(id) ?? 0) + 1);
    if (counts.get(id) === 2) yield fieldError('Duplicate', `${path}[${i}]`, stringifyJson(item));
  }
}

function join(path: string, name: string): string {
  return path ? `${path}.${name}` : name;
}
