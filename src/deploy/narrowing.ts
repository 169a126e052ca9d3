// What a new version of a CRD's schema takes away. A change is reported unless it is certain to keep
// every value that the old schema allowed: two patterns or CEL rules are not compared by meaning.

import type { JSONSchemaProps as Schema } from '../api/apiextensions/v1.js';
import { field, isRecord, jsonEqual, stringifyJson } from '../objects/json.js';
import { preserveUnknown } from '../schema/node.js';

export interface Narrowing {
  /** Such as `spec.ports[*].name`. Empty for the whole object. */
  readonly path: string;
  readonly change: string;
  /** `pruned` drops stored values, `refused` fails them, `retyped` may do either, and `rule` does so by CEL. */
  readonly effect: 'pruned' | 'retyped' | 'refused' | 'rule' | 'behaviour';
}

/** The changes from one schema to another that lose data or refuse what was valid. */
export function narrowingsOf(before: Schema, after: Schema, path = ''): Narrowing[] {
  const own = (effect: Narrowing['effect'], changes: Iterable<string>): Narrowing[] =>
    [...changes].map((change) => ({ path, change, effect }));
  const types = typeChange(before, after);
  if (types) return own('retyped', [types]);
  return [
    ...own('refused', narrowedRules(before, after)),
    ...own('rule', addedRules(before, after)),
    ...own('behaviour', changedBehaviour(before, after)),
    ...newlyRequired(before, after).map((name): Narrowing => ({
      path: join(path, name),
      change: 'is now required',
      effect: 'refused',
    })),
    ...narrowedParts(before, after, path),
  ];
}

export function mayLoseData({ effect }: Narrowing): boolean {
  return effect === 'pruned' || effect === 'retyped';
}

const anything: Schema = { [preserveUnknown]: true, nullable: true };

/** The schema of a field that `properties` does not name, or `undefined` if such a field is pruned. */
function othersOf(schema: Schema): Schema | undefined {
  const { additionalProperties: others } = schema;
  if (isRecord(others)) return others;
  return others || schema[preserveUnknown] ? anything : undefined;
}

function fieldOf(schema: Schema, name: string): Schema | undefined {
  return (field(schema.properties, name) as Schema | undefined) ?? othersOf(schema);
}

function itemsOf(schema: Schema): Schema {
  return isRecord(schema.items) ? schema.items : anything;
}

function narrowedParts(before: Schema, after: Schema, path: string): Narrowing[] {
  if (before === anything && after === anything) return [];
  if (before.type === 'array') return narrowingsOf(itemsOf(before), itemsOf(after), `${path}[*]`);
  if (before.type !== 'object' && !before[preserveUnknown]) return [];
  const compare = (at: string, was?: Schema, is?: Schema, change = 'is removed'): Narrowing[] => {
    if (!was) return [];
    return is ? narrowingsOf(was, is, at) : [{ path: at, change, effect: 'pruned' }];
  };
  // The server handles these itself, whether or not the schema lists them.
  const isResource = path === '' || before['x-kubernetes-embedded-resource'];
  const builtIn = (name: string): Schema => ({ type: name === 'metadata' ? 'object' : 'string' });
  const names = Object.keys({ ...before.properties, ...after.properties });
  return [
    ...names.flatMap((name) => {
      const at = join(path, name);
      if (!isResource || !['apiVersion', 'kind', 'metadata'].includes(name))
        return compare(at, fieldOf(before, name), fieldOf(after, name));
      const [was, is] = [before, after].map((it) => field(it.properties, name) ?? builtIn(name));
      const open = compare(
        at,
        { ...was!, [preserveUnknown]: true },
        { ...is!, [preserveUnknown]: true },
      );
      return open.filter(({ effect }) => effect !== 'retyped');
    }),
    ...compare(join(path, '*'), othersOf(before), othersOf(after), 'is no longer kept'),
  ];
}

function typesOf(schema: Schema): readonly string[] | undefined {
  if (schema['x-kubernetes-int-or-string']) return ['integer', 'string'];
  return schema.type ? [schema.type] : undefined;
}

function typeChange(before: Schema, after: Schema): string | undefined {
  const [was, is] = [typesOf(before), typesOf(after)];
  const fits = (it: string): boolean =>
    is!.includes(it) || (it === 'integer' && is!.includes('number'));
  if (!is || was?.every(fits)) return undefined;
  return `must now be ${is.join(' or ')}, and was ${was?.join(' or ') ?? 'of any type'}`;
}

function hasDefault(schema: Schema, name: string): boolean {
  return field(field(schema.properties, name), 'default') !== undefined;
}

function newlyRequired(before: Schema, after: Schema): string[] {
  // A client may leave out a required field that has a default.
  const mustBeGiven = (schema: Schema, name: string): boolean =>
    Boolean(schema.required?.includes(name)) && !hasDefault(schema, name);
  return (after.required ?? []).filter((it) => mustBeGiven(after, it) && !mustBeGiven(before, it));
}

function narrowedRules(before: Schema, after: Schema): string[] {
  // A value had to meet the schema and each of its `allOf`, so any of them can show a rule to hold.
  const known = [before, ...(before.allOf ?? [])];
  const changes = checks.flatMap((check) =>
    known.some((it) => !check(it, after)) ? [] : check(before, after)!,
  );
  if (before.nullable && !after.nullable && typesOf(after)) changes.push('may no longer be null');
  const holds = (part: Schema): boolean => known.some((it) => implies(it, part));
  for (const part of (after.allOf ?? []).filter((it) => !holds(it)))
    changes.push(`must now also meet ${stringifyJson(part)}`);
  for (const name of new Set(after.oneOf?.flatMap(({ required = [] }) => required))) {
    const isNewlyFilled = hasDefault(after, name) && !hasDefault(before, name);
    if (
      isNewlyFilled &&
      !before.required?.includes(name) &&
      !after.oneOf!.every((it) => it.required?.includes(name))
    )
      changes.push(`has a new default for ${name}, which chooses an alternative of oneOf`);
  }
  for (const keyword of ['anyOf', 'oneOf'] as const) {
    const alternatives = after[keyword];
    if (!alternatives || jsonEqual(alternatives, before[keyword])) continue;
    if (!keepsAlternatives(before, alternatives, keyword === 'oneOf'))
      changes.push(`has other alternatives in ${keyword}`);
  }
  return changes;
}

type Check = (before: Schema, after: Schema) => string | undefined;

const sizedTypes: Readonly<Record<string, string>> = {
  Length: 'string',
  Items: 'array',
  Properties: 'object',
};

const bound =
  (name: keyof Schema, sign: 1 | -1, exclusive?: keyof Schema): Check =>
  (before, after) => {
    const [was, is] = [before[name], after[name]] as (number | undefined)[];
    const applies = exclusive ? ['integer', 'number'] : [sizedTypes[name.slice(3)]];
    const canApply = typesOf(before)?.some((it) => applies.includes(it)) ?? true;
    if (is === undefined || !canApply || (sign === 1 && is === 0 && !exclusive)) return undefined;
    const isStricter = exclusive && after[exclusive] && !before[exclusive];
    if (was !== undefined && (sign * is < sign * was || (is === was && !isStricter)))
      return undefined;
    return `has ${name} ${is}${exclusive && after[exclusive] ? ', exclusive' : ''}, and had ${was ?? 'none'}`;
  };

const setting =
  (
    name: 'pattern' | 'format' | 'multipleOf' | 'not',
    isWider = (_was: unknown, _is: unknown) => false,
  ): Check =>
  (before, after) => {
    const [was, is] = [before[name], after[name]];
    if (is === undefined || jsonEqual(was, is) || isWider(was, is)) return undefined;
    return `has ${name} ${stringifyJson(is)}, and had ${was === undefined ? 'none' : stringifyJson(was)}`;
  };

const checks: readonly Check[] = [
  bound('minimum', 1, 'exclusiveMinimum'),
  bound('maximum', -1, 'exclusiveMaximum'),
  ...(['Length', 'Items', 'Properties'] as const).flatMap((it) => [
    bound(`min${it}`, 1),
    bound(`max${it}`, -1),
  ]),
  setting('pattern'),
  setting('format', (_was, is) => is === 'int64' || is === 'double'),
  setting('multipleOf', (was, is) => Number(was) % Number(is) === 0),
  setting('not'),
  ({ enum: was }, { enum: is }) => {
    if (!is) return undefined;
    if (!was) return `is now one of ${listOf(is)}`;
    const lost = was.filter((value) => !is.some((it) => jsonEqual(it, value)));
    return lost.length > 0 ? `may no longer be ${listOf(lost)}` : undefined;
  },
];

/** Whether every value that meets `known` meets `part`, a schema inside `allOf`, `anyOf` or `oneOf`. */
function implies(known: Schema, part: Schema): boolean {
  return (
    !typeChange(known, part) &&
    narrowedRules({ ...known, nullable: false }, part).length === 0 &&
    (part.required ?? []).every((name) => known.required?.includes(name)) &&
    Object.entries(part.properties ?? {}).every(([name, it]) =>
      implies((field(known.properties, name) as Schema | undefined) ?? {}, it),
    ) &&
    (!isRecord(part.items) || implies(itemsOf(known), part.items))
  );
}

/** Each old alternative must fit a new one and, for `oneOf`, none of the others. */
function keepsAlternatives(
  before: Schema,
  alternatives: readonly Schema[],
  isOne: boolean,
): boolean {
  return (before.oneOf ?? before.anyOf ?? [before]).every((old) => {
    const fitting = alternatives.find((it) => implies(old, it) || implies(before, it));
    const wasApart = (other: Schema): boolean =>
      other !== old && Boolean(before.oneOf?.some((it) => it !== old && jsonEqual(it, other)));
    const isApart = (other: Schema): boolean =>
      other === fitting || wasApart(other) || excludes(other, old, before);
    return fitting !== undefined && (!isOne || alternatives.every(isApart));
  });
}

/** Whether an alternative needs a field that no old value has, or another value of a discriminator. */
function excludes(alternative: Schema, old: Schema, before: Schema): boolean {
  return (alternative.required ?? []).some((name) => {
    const [wanted, had, allowed] = [alternative, old, before].map(
      (it) => (field(it.properties, name) as Schema | undefined)?.enum,
    );
    const isShared = (value: unknown): boolean => wanted!.some((it) => jsonEqual(it, value));
    return !fieldOf(before, name) || Boolean(wanted && (had ?? allowed)?.some(isShared) === false);
  });
}

function addedRules(before: Schema, after: Schema): string[] {
  const rulesOf = (schema: Schema): string[] =>
    (schema['x-kubernetes-validations'] ?? []).map(({ rule }) => rule.trim().replace(/\s+/g, ' '));
  const known = rulesOf(before);
  return rulesOf(after)
    .filter((rule) => !known.includes(rule))
    .map((rule) => `has the new rule ${JSON.stringify(rule)}`);
}

function* changedBehaviour(before: Schema, after: Schema): Generator<string> {
  if (before.default !== undefined && !jsonEqual(before.default, after.default)) {
    const is =
      after.default === undefined ? 'no default' : `the default ${stringifyJson(after.default)}`;
    yield `has ${is}, and had ${stringifyJson(before.default)}`;
  }
  const [was, is] = [before, after].map(mergingOf);
  if (was !== is && before !== anything && after !== anything)
    yield `is now merged as ${is}, and was as ${was}`;
}

function mergingOf(schema: Schema): string {
  const { 'x-kubernetes-list-type': list = 'atomic', 'x-kubernetes-list-map-keys': keys } = schema;
  if (list === 'map') return `a list with the keys ${keys?.toSorted().join(', ')}`;
  if (list === 'set') return 'a set';
  return schema['x-kubernetes-map-type'] === 'atomic' ? 'an atomic map' : 'usual';
}

function listOf(values: readonly unknown[]): string {
  return values.map((it) => stringifyJson(it)).join(', ');
}

function join(path: string, name: string): string {
  return path ? `${path}.${name}` : name;
}
