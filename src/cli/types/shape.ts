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

interface Place {
  readonly path: string;
  readonly depth: number;
  /** The CRD has `preserveUnknownFields`, so nothing is dropped anywhere. */
  readonly keepsAll: boolean;
}

const deepestSchema = 64;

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
  const place = { path: '', depth: 0, keepsAll };
  return objectShape(checked(schema, place), place, false);
}

export function descriptionOf(schema: unknown): string {
  const text = field(schema, 'description') ?? field(field(schema, 'items'), 'description');
  return typeof text === 'string' ? text : '';
}

/** `keeps`: it is an item of a list that preserves unknown fields. */
function shapeOf(value: unknown, place: Place, keeps = false): Shape {
  const schema = checked(value, place);
  const shape = formOf(schema, place, keeps);
  return schema.nullable === true ? { ...shape, nullable: true } : shape;
}

function formOf(schema: Fields, place: Place, keeps: boolean): Shape {
  const values = enumOf(schema, place);
  if (values?.length) return { form: 'enum', values };
  if (schema['x-kubernetes-int-or-string']) return { form: 'scalar', types: ['number', 'string'] };
  // With no type, a value may be anything, whatever else the schema says.
  const type = schema.type ?? '';
  if (type === '') return unknown;
  if (type === 'object') return objectShape(schema, place, keeps);
  if (type === 'array') {
    const keepsItems = keeps || schema[preserves] === true;
    const item = schema.items ? shapeOf(schema.items, below(place, '[]'), keepsItems) : unknown;
    return { form: 'list', item };
  }
  if (typeof type === 'string' && Object.hasOwn(scalars, type)) {
    return { form: 'scalar', types: [scalars[type as keyof typeof scalars]] };
  }
  const known = ['object', 'array', ...Object.keys(scalars)].join(', ');
  throw refusal(place, `has the type ${stringifyJson(type)}; it must be one of ${known}`);
}

function objectShape(schema: Fields, place: Place, keeps: boolean): ObjectShape {
  const required = new Set(conjuncts(schema, place).flatMap((it) => listIn(it, 'required', place)));
  const declared = schema.properties ?? {};
  if (!isRecord(declared)) throw refusal(place, 'has properties that are not a mapping');
  const properties = Object.keys(declared)
    .sort()
    .map((name): Property => {
      const own = declared[name];
      const fallback = field(own, 'default') ?? undefined;
      return {
        name,
        shape: shapeOf(own, below(place, `.${name}`)),
        present: required.has(name) || fallback !== undefined,
        description: descriptionOf(own),
        default: fallback === undefined ? undefined : canonicalJson(fallback),
      };
    });
  const more = schema.additionalProperties;
  const open = more === true || keeps || place.keepsAll || schema[preserves] === true;
  return {
    form: 'object',
    properties,
    others: isRecord(more) ? shapeOf(more, below(place, '.*')) : open ? unknown : undefined,
    embedded: schema['x-kubernetes-embedded-resource'] === true,
  };
}

/**
 * The values that a schema allows, if it lists them. In a structural schema, `allOf`, `anyOf` and
 * `oneOf` add no field and no type: they only narrow what is declared beside them.
 */
function enumOf(schema: Fields, place: Place): Literal[] | undefined {
  const [first, ...rest] = conjuncts(schema, place)
    .flatMap((it) => [
      literalsOf(listIn(it, 'enum', place)),
      ...['anyOf', 'oneOf'].map((keyword) => {
        const each = branches(it, keyword, place).map((one) => enumOf(one, below(place, '')));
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
function conjuncts(schema: Fields, place: Place): Fields[] {
  const parts = branches(schema, 'allOf', place);
  return [schema, ...parts.flatMap((part) => conjuncts(part, below(place, '')))];
}

function branches(schema: Fields, keyword: string, place: Place): Fields[] {
  return listIn(schema, keyword, place).map((branch) => checked(branch, below(place, '')));
}

function listIn(schema: Fields, keyword: string, place: Place): readonly unknown[] {
  const list = schema[keyword] ?? [];
  if (Array.isArray(list)) return list;
  throw refusal(place, `has a "${keyword}" that is not a list`);
}

function checked(schema: unknown, place: Place): Fields {
  if (place.depth > deepestSchema) {
    throw refusal(place, `is nested more than ${deepestSchema} levels deep`);
  }
  if (!isRecord(schema)) throw refusal(place, 'is not a mapping');
  if (schema.$ref) throw refusal(place, 'has a $ref, which a CRD may not; write its target there');
  return schema;
}

function below(place: Place, step: string): Place {
  return { ...place, path: place.path + step, depth: place.depth + 1 };
}

function refusal({ path }: Place, cause: string): KubeloopError {
  return new KubeloopError(`the schema${path && ` of ${path}`} ${cause}`);
}
