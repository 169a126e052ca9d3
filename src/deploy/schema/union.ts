import { canonicalJson, field, isRecord, jsonEqual } from '../../objects/json.js';
import {
  intOrString,
  listOf,
  mapValues,
  noteKeywords,
  pick,
  preserveUnknown,
  propertiesOf,
  refuse,
  valueKeywords,
  without,
  type SchemaNode,
} from './node.js';

export type Junctor = 'anyOf' | 'oneOf';

/**
 * One structural schema for several. A CRD has a single type and a single set of fields at each
 * place, so the alternatives share a skeleton, and what tells them apart goes under the junctor.
 */
export function unionOf(all: readonly SchemaNode[], junctor: Junctor, path: string): SchemaNode {
  const branches = junctor === 'anyOf' ? distinct(all) : all;
  if (branches.length === 0) return { [preserveUnknown]: true, not: {} };
  if (branches.length === 1) return branches[0]!;
  const skeleton = skeletonOf(branches, path);
  const checks = branches.map((branch) => checksOf(branch, skeleton));
  if (skeleton[intOrString]) return { ...skeleton, ...intOrStringChecks(branches, checks, path) };
  const values = checks.flatMap((check) => listOf<unknown>(check.enum));
  const onlyValues = checks.every((check) => Object.keys(check).join() === 'enum');
  if (onlyValues && (junctor === 'anyOf' || distinct(values).length === values.length)) {
    return { ...skeleton, enum: distinct(values) };
  }
  if (junctor === 'anyOf' && checks.some(isEmpty)) return skeleton;
  return { ...skeleton, [junctor]: checks };
}

const structure = new Set(['type', 'nullable', 'properties', 'items', 'additionalProperties']);

function skeletonOf(branches: readonly SchemaNode[], path: string): SchemaNode {
  const skeleton: SchemaNode = typeOf(branches, path);
  for (const keyword of new Set(branches.flatMap(Object.keys))) {
    if (structure.has(keyword) || valueKeywords.has(keyword) || keyword === intOrString) continue;
    const values = distinct(branches.map((branch) => branch[keyword]));
    if (values.length === 1) skeleton[keyword] = values[0];
    else if (keyword === preserveUnknown) skeleton[keyword] = true;
    else if (!noteKeywords.has(keyword)) {
      refuse(path, `the alternatives of a union differ in ${keyword}; set it on the whole union`);
    }
  }
  if (branches.some(({ nullable }) => nullable)) skeleton.nullable = true;
  if (skeleton.type === 'array') {
    const items = branches.map((branch) => branch.items as SchemaNode);
    skeleton.items = unionOf(items, 'anyOf', `${path}[*]`);
  }
  if (skeleton.type === 'object') Object.assign(skeleton, fieldsOf(branches, path));
  return skeleton;
}

function typeOf(branches: readonly SchemaNode[], path: string): SchemaNode {
  const types = distinct(branches.flatMap(typesOf)).sort();
  if (types.includes('any')) return {};
  if (types.length === 1) return { type: types[0] };
  if (types.join() === 'integer,number') return { type: 'number' };
  if (types.join() === 'integer,string') return { [intOrString]: true };
  return refuse(
    path,
    `a field of a CRD has one type, or is an integer or a string, and this may be ${types.join(' or ')}; use one field for each, or leave its type open (z.unknown())`,
  );
}

function typesOf(node: SchemaNode): string[] {
  return node[intOrString] ? ['integer', 'string'] : [(node.type as string | undefined) ?? 'any'];
}

function fieldsOf(branches: readonly SchemaNode[], path: string): SchemaNode {
  const maps = branches.map((branch) => branch.additionalProperties).filter(isRecord);
  if (maps.length > 0) {
    if (maps.length < branches.length || distinct(maps).length > 1) {
      refuse(path, 'a union cannot mix a map with another object; use one field for each');
    }
    return { additionalProperties: maps[0] };
  }
  const names = new Set(branches.flatMap((branch) => Object.keys(propertiesOf(branch))));
  const properties = [...names].map((name) => {
    const uses = branches.map((branch) => field(branch.properties, name)).filter(isRecord);
    if (uses.length < branches.length && uses.some((use) => 'default' in use)) {
      refuse(
        `${path}.${name}`,
        'a default in one alternative of a union would be set for them all; make the field optional',
      );
    }
    return [name, unionOf(uses, 'anyOf', `${path}.${name}`)];
  });
  return { properties: Object.fromEntries(properties) };
}

/** What a branch demands beyond the skeleton. */
function checksOf(branch: SchemaNode, skeleton: SchemaNode): SchemaNode {
  if (jsonEqual(branch, skeleton)) return {};
  const checks = pick(branch, (keyword) => valueKeywords.has(keyword));
  if (branch.type === 'integer' && skeleton.type === 'number') checks.multipleOf ??= 1;
  const shared = propertiesOf(skeleton);
  const own = propertiesOf(branch);
  const nested = mapValues(own, (property, name) => checksOf(property, shared[name] ?? {}));
  const properties = pick(nested, (name) => !isEmpty(nested[name]!));
  if (!isEmpty(properties)) checks.properties = properties;
  if (isRecord(branch.items) && isRecord(skeleton.items)) {
    const items = checksOf(branch.items, skeleton.items);
    if (!isEmpty(items)) checks.items = items;
  }
  const foreign = Object.keys(shared).filter((name) => !Object.hasOwn(own, name));
  if (branch.additionalProperties === false && foreign.length > 0) {
    const closed = { not: { anyOf: foreign.map((name) => ({ required: [name] })) } };
    checks.allOf = [...listOf(checks.allOf), closed];
  }
  return checks;
}

/** A bound on numbers passes every string and the other way round, so both kinds can stand side by side. */
function intOrStringChecks(
  branches: readonly SchemaNode[],
  checks: readonly SchemaNode[],
  path: string,
): SchemaNode {
  if (checks.every((check) => check.enum)) {
    return { enum: distinct(checks.flatMap((check) => listOf<unknown>(check.enum))) };
  }
  const ofType = (type: string): SchemaNode => {
    const own = checks
      .filter((_, at) => typesOf(branches[at]!).includes(type))
      .map((check) => withoutEnum(check, type, path));
    if (own.some(isEmpty)) return {};
    return own.length === 1 ? own[0]! : { anyOf: own };
  };
  const [integer, string] = [ofType('integer'), ofType('string')];
  const clash = Object.keys(integer).some((keyword) => keyword in string);
  return clash ? { allOf: [integer, string] } : { ...integer, ...string };
}

// `enum` is the one keyword that judges values of every type.
function withoutEnum(check: SchemaNode, type: string, path: string): SchemaNode {
  if (!check.enum) return check;
  const values = listOf<string | number>(check.enum);
  if (Object.keys(check).length > 1) refuse(path, 'list the allowed values with no other check');
  if (type === 'integer') {
    return { anyOf: values.map((value) => ({ minimum: value, maximum: value })) };
  }
  const escaped = values.map((value) => String(value).replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  return { ...without(check, 'enum'), pattern: `^(${escaped.join('|')})$` };
}

function isEmpty(node: SchemaNode): boolean {
  return Object.keys(node).length === 0;
}

function distinct<T>(values: readonly T[]): T[] {
  return [...new Map(values.map((value) => [canonicalJson(value), value])).values()];
}
