import { canonicalJson, field, isRecord, jsonEqual } from '../objects/json.js';
import {
  intOrString,
  listOf,
  mapValues,
  noteKeywords,
  passingNull,
  pick,
  preserveUnknown,
  propertiesOf,
  refuse,
  valueKeywords,
  type SchemaNode,
} from './node.js';

/** Kubernetes calls these keywords logical junctors. */
export type Junctor = 'anyOf' | 'oneOf';

/**
 * One structural schema for several alternatives. A CRD allows one type and one set of fields at
 * each path, so the alternatives share those (the skeleton), and the checks that tell them apart go
 * under `anyOf` or `oneOf`.
 */
export function unionOf(all: readonly SchemaNode[], junctor: Junctor, path: string): SchemaNode {
  const branches = junctor === 'anyOf' ? distinct(all) : all;
  if (branches.length === 0) return { [preserveUnknown]: true, not: {} };
  if (branches.length === 1) return branches[0]!;
  const skeleton = skeletonOf(branches, path);
  const checks = branches.map((branch) => checksOf(branch, skeleton));
  if (skeleton[intOrString]) return { ...skeleton, ...intOrStringChecks(branches, checks) };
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
  return branch.nullable ? passingNull(checks) : checks;
}

/** Numeric bounds ignore strings, and string checks ignore numbers, so one schema can hold both. */
function intOrStringChecks(
  branches: readonly SchemaNode[],
  checks: readonly SchemaNode[],
): SchemaNode {
  if (checks.every((check) => Object.keys(check).join() === 'enum')) {
    return { enum: distinct(checks.flatMap((check) => listOf<unknown>(check.enum))) };
  }
  const ofType = (type: string): SchemaNode => {
    const own = checks
      .filter((_, at) => typesOf(branches[at]!).includes(type))
      .map((check) => onlyFor(type, check));
    if (own.some(isEmpty)) return {};
    return own.length === 1 ? own[0]! : { anyOf: own };
  };
  return both(ofType('integer'), ofType('string'));
}

/** The part of a check that judges integers, or strings, written so that it passes the other. */
function onlyFor(type: string, check: SchemaNode): SchemaNode {
  const foreign =
    type === 'string'
      ? /^(minimum|maximum|exclusive.*|multipleOf)$/
      : /^(pattern|format|m..Length)$/;
  const own = pick(check, (keyword) => keyword !== 'enum' && !foreign.test(keyword));
  for (const junctor of ['anyOf', 'allOf']) {
    if (own[junctor]) own[junctor] = listOf(own[junctor]).map((inner) => onlyFor(type, inner));
  }
  if (!check.enum) return own;
  // `enum` judges values of every type.
  const values = listOf<unknown>(check.enum);
  if (type === 'integer') {
    const anyOf = values.filter(Number.isInteger).map((one) => ({ minimum: one, maximum: one }));
    return both(own, { anyOf });
  }
  const words = values.filter((one) => typeof one === 'string');
  const escaped = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  return both(own, { pattern: `^(${escaped.join('|')})$` });
}

function both(a: SchemaNode, b: SchemaNode): SchemaNode {
  return Object.keys(a).some((keyword) => keyword in b) ? { allOf: [a, b] } : { ...a, ...b };
}

function isEmpty(node: SchemaNode): boolean {
  return Object.keys(node).length === 0;
}

function distinct<T>(values: readonly T[]): T[] {
  return [...new Map(values.map((value) => [canonicalJson(value), value])).values()];
}
