import { canonicalJson, field, isRecord, stringifyJson, type Fields } from '../../objects/json.js';
import { KubeloopError } from '../../support/errors.js';
import type { Literal } from './syntax.js';

/** What a schema lets a server return, as far as a type can say it. */
export type Shape = { readonly nullable?: boolean } & (
  | { readonly form: 'unknown' }
  | { readonly form: 'scalar'; readonly types: readonly ('string' | 'number' | 'boolean')[] }
  | { readonly form: 'enum'; readonly values: readonly Literal[] }
  | { readonly form: 'list'; readonly item: Shape }
  | ObjectShape
);

export interface ObjectShape {
  readonly form: 'object';
  /** By name, since a server does not keep their order. */
  readonly properties: readonly Property[];
  /** The values of all other fields. Absent where the server drops them. */
  readonly others?: Shape;
  /** It has `apiVersion`, `kind` and `metadata`. */
  readonly embedded?: boolean;
}

export interface Property {
  readonly name: string;
  readonly shape: Shape;
  /** Required, or filled in by a default. */
  readonly present: boolean;
  readonly description: string;
  readonly default?: string;
}

interface SchemaLocation {
  readonly path: string;
  readonly depth: number;
  /** The CRD has `preserveUnknownFields`, so nothing is dropped anywhere. */
  readonly keepsAll: boolean;
}

const maxSchemaDepth = 64;

const unknown: Shape = { form: 'unknown' };
const scalars = {
  string: 'string',
  integer: 'number',
  number: 'number',
  boolean: 'boolean',
} as const;
const preserves = 'x-kubernetes-preserve-unknown-fields';

/** The shape of a version's `openAPIV3Schema`. */
export function rootShape(schema: unknown, keepsAll: boolean): ObjectShape {
  const location = { path: '', depth: 0, keepsAll };
  return objectShape(checked(schema, location), location, false);
}

export function descriptionOf(schema: unknown): string {
  const text = field(schema, 'description') ?? field(field(schema, 'items'), 'description');
  return typeof text === 'string' ? text : '';
}

/** `keeps`: it is an item of a list that preserves unknown fields. */
function shapeOf(value: unknown, location: SchemaLocation, keeps = false): Shape {
  const schema = checked(value, location);
  const shape = formOf(schema, location, keeps);
  return schema.nullable === true ? { ...shape, nullable: true } : shape;
}

function formOf(schema: Fields, location: SchemaLocation, keeps: boolean): Shape {
  const values = enumOf(schema, location);
  if (values?.length) return { form: 'enum', values };
  if (schema['x-kubernetes-int-or-string']) return { form: 'scalar', types: ['number', 'string'] };
  // With no type, a value may be anything, whatever else the schema says.
  const type = schema.type ?? '';
  if (type === '') return unknown;
  if (type === 'object') return objectShape(schema, location, keeps);
  if (type === 'array') {
    const keepsItems = keeps || schema[preserves] === true;
    const item = schema.items ? shapeOf(schema.items, below(location, '[]'), keepsItems) : unknown;
    return { form: 'list', item };
  }
  if (typeof type === 'string' && Object.hasOwn(scalars, type)) {
    return { form: 'scalar', types: [scalars[type as keyof typeof scalars]] };
  }
  const known = ['object', 'array', ...Object.keys(scalars)].join(', ');
  throw refusal(location, `has the type ${stringifyJson(type)}; it must be one of ${known}`);
}

function objectShape(schema: Fields, location: SchemaLocation, keeps: boolean): ObjectShape {
  const required = new Set(
    conjuncts(schema, location).flatMap((it) => listIn(it, 'required', location)),
  );
  const declared = schema.properties ?? {};
  if (!isRecord(declared)) throw refusal(location, 'has properties that are not a mapping');
  const properties = Object.keys(declared)
    .sort()
    .map((name): Property => {
      const own = declared[name];
      const fallback = field(own, 'default') ?? undefined;
      return {
        name,
        shape: shapeOf(own, below(location, `.${name}`)),
        present: required.has(name) || fallback !== undefined,
        description: descriptionOf(own),
        default: fallback === undefined ? undefined : canonicalJson(fallback),
      };
    });
  const more = schema.additionalProperties;
  const open = more === true || keeps || location.keepsAll || schema[preserves] === true;
  return {
    form: 'object',
    properties,
    others: isRecord(more) ? shapeOf(more, below(location, '.*')) : open ? unknown : undefined,
    embedded: schema['x-kubernetes-embedded-resource'] === true,
  };
}

/**
 * The values that a schema allows, if it lists them. In a structural schema, `allOf`, `anyOf` and
 * `oneOf` add no field and no type: they only narrow what is declared beside them.
 */
function enumOf(schema: Fields, location: SchemaLocation): Literal[] | undefined {
  const [first, ...rest] = conjuncts(schema, location)
    .flatMap((it) => [
      literalsOf(listIn(it, 'enum', location)),
      ...['anyOf', 'oneOf'].map((keyword) => {
        const each = branches(it, keyword, location).map((one) => enumOf(one, below(location, '')));
        return each.length > 0 && each.every(Boolean) ? each.flatMap((list) => list!) : undefined;
      }),
    ])
    .flatMap((values) => (values ? [new Set(values)] : []));
  return first && [...first].filter((value) => rest.every((other) => other.has(value)));
}

function literalsOf(values: readonly unknown[]): Literal[] | undefined {
  const stated = values.filter((value) => value !== null);
  const isLiteral = (value: unknown): value is Literal =>
    ['string', 'number', 'boolean'].includes(typeof value);
  return stated.length > 0 && stated.every(isLiteral) ? stated : undefined;
}

/** A schema, and all that its `allOf` holds. */
function conjuncts(schema: Fields, location: SchemaLocation): Fields[] {
  const parts = branches(schema, 'allOf', location);
  return [schema, ...parts.flatMap((part) => conjuncts(part, below(location, '')))];
}

function branches(schema: Fields, keyword: string, location: SchemaLocation): Fields[] {
  return listIn(schema, keyword, location).map((branch) => checked(branch, below(location, '')));
}

function listIn(schema: Fields, keyword: string, location: SchemaLocation): readonly unknown[] {
  const list = schema[keyword] ?? [];
  if (Array.isArray(list)) return list;
  throw refusal(location, `has a "${keyword}" that is not a list`);
}

function checked(schema: unknown, location: SchemaLocation): Fields {
  if (location.depth > maxSchemaDepth) {
    throw refusal(location, `is nested more than ${maxSchemaDepth} levels deep`);
  }
  if (!isRecord(schema)) throw refusal(location, 'is not a mapping');
  if (schema.$ref)
    throw refusal(location, 'has a $ref, which a CRD may not; write its target there');
  return schema;
}

function below(location: SchemaLocation, step: string): SchemaLocation {
  return { ...location, path: location.path + step, depth: location.depth + 1 };
}

function refusal({ path }: SchemaLocation, cause: string): KubeloopError {
  return new KubeloopError(`the schema${path && ` of ${path}`} ${cause}`);
}
