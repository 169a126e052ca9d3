import { isRecord, jsonEqual, parsePointer, valueAt } from '../../objects/json.js';
import { intersect } from './intersection.js';
import { translateKeywords } from './keywords.js';
import {
  celRules,
  intOrString,
  listOf,
  mapValues,
  needsRule,
  noteKeywords,
  passingNull,
  pick,
  preserveUnknown,
  propertiesOf,
  refuse,
  unsupported,
  without,
  type SchemaNode,
} from './node.js';
import { unionOf, type Junctor } from './union.js';

// The largest CRDs in use have some 20,000 nodes, and etcd stores little more.
const mostNodes = 100_000;
const deepest = 200;

interface Place {
  readonly path: string;
  readonly document: SchemaNode;
  /** The references that were followed to get here. */
  readonly refs: readonly string[];
  readonly depth: number;
  readonly budget: { nodes: number };
}

/** Translates a JSON Schema into the structural schema that a CRD needs, or says where it cannot. */
export function structuralSchema(document: SchemaNode, path: string): SchemaNode {
  const place = { path, document, refs: ['#'], depth: 0, budget: { nodes: mostNodes } };
  return finish(translate(document, place));
}

function translate(schema: unknown, outer: Place, step = ''): SchemaNode {
  const entered = { ...outer, path: outer.path + step, depth: outer.depth + 1 };
  if (entered.depth > deepest || --entered.budget.nodes < 0) {
    refuse(entered.path, `the schema has over ${deepest} levels or ${mostNodes} parts`);
  }
  const { node, place } = flatten(schema, entered);
  if (node[unsupported]) refuse(place.path, node[unsupported] as string);
  if (isAnyJson(node, '#')) return translate(without(node, 'anyOf'), place);
  const union = alternativesOf(node);
  if (union) return translateUnion(node, union, place);
  if (node[needsRule]) demandRule(node, node[needsRule] as string, place);
  return translateSingle(without(node, needsRule), place);
}

function demandRule(node: SchemaNode, check: string, { path }: Place): void {
  if (node[celRules]) return;
  refuse(
    path,
    `the API server cannot run ${check}; state it beside that as CEL, with .meta({'${celRules}': [{rule: '...'}]}), or give that list empty to leave it unchecked`,
  );
}

/** Folds references, and the members of `allOf` that have structure, into one node. */
function flatten(schema: unknown, place: Place): { node: SchemaNode; place: Place } {
  if (typeof schema === 'boolean') return { node: schema ? {} : { not: {} }, place };
  if (!isRecord(schema)) return refuse(place.path, 'this is not a schema');
  const members = listOf<unknown>(schema.allOf);
  const parts = schema[intOrString] ? [] : members.filter(statesStructure);
  if (schema.$ref === undefined && parts.length === 0) return { node: schema, place };
  let node = without(schema, '$ref', 'allOf');
  if (parts.length < members.length) node.allOf = members.filter((one) => !parts.includes(one));
  const refs = [...place.refs];
  const fold = (part: unknown, followed: readonly string[]): void => {
    if (--place.budget.nodes < 0) refuse(place.path, `the schema has over ${mostNodes} parts`);
    const inner = flatten(part, { ...place, refs: followed });
    refs.push(...inner.place.refs);
    node = intersect(node, inner.node, place.path);
  };
  if (schema.$ref !== undefined) {
    const ref = schema.$ref as string;
    const target = resolve(ref, place);
    if (!isAnyJson(target, ref)) fold(target, [...place.refs, ref]);
  }
  for (const part of parts) fold(part, place.refs);
  return { node, place: { ...place, refs: [...new Set(refs)] } };
}

function resolve(ref: string, { document, path, refs }: Place): unknown {
  const local = typeof ref === 'string' && /^#(\/|$)/.test(ref);
  const target = local ? valueAt(document, parsePointer(ref.slice(1))) : undefined;
  if (target === undefined) refuse(path, `$ref ${JSON.stringify(ref)} is not in this schema`);
  if (refs.includes(ref) && !isAnyJson(target, ref)) {
    refuse(path, 'a CRD cannot be recursive; leave the type open here (z.unknown())');
  }
  return target;
}

/** `z.json()` is a recursive union of everything. */
function isAnyJson(schema: unknown, ref: string): boolean {
  const branches = listOf(valueAt(schema, ['anyOf']));
  const types = branches.map((branch) => String(branch?.type as string)).sort();
  const nested = branches.flatMap((branch) => branch?.items ?? branch?.additionalProperties ?? []);
  return (
    types.join() === 'array,boolean,null,number,object,string' &&
    jsonEqual(nested, [{ $ref: ref }, { $ref: ref }])
  );
}

function statesStructure(schema: unknown): boolean {
  if (!isRecord(schema)) return false;
  if (schema.type ?? schema.$ref ?? schema[unsupported] ?? schema[intOrString]) return true;
  const members = [schema.allOf, schema.anyOf, schema.oneOf].flatMap((list) => listOf(list));
  return members.some(statesStructure);
}

interface Alternatives {
  readonly junctor: Junctor;
  /** The keyword that they came from. */
  readonly keyword: string;
  readonly branches: readonly SchemaNode[];
}

function alternativesOf(node: SchemaNode): Alternatives | undefined {
  if (node[intOrString]) return undefined;
  if (Array.isArray(node.type)) {
    return { junctor: 'anyOf', keyword: 'type', branches: node.type.map((type) => ({ type })) };
  }
  for (const junctor of ['anyOf', 'oneOf'] as const) {
    const branches = listOf(node[junctor]);
    const untyped = node.type === undefined && node.properties === undefined;
    if (node[junctor] && (untyped || branches.some(statesStructure))) {
      return { junctor, keyword: junctor, branches };
    }
  }
  if (node.type !== undefined || node[preserveUnknown]) return undefined;
  const values = 'const' in node ? [node.const] : listOf<unknown>(node.enum);
  if (values.length === 0) return undefined;
  const branches = values.map((value) => ({ type: jsonTypeOf(value), enum: [value] }));
  return { junctor: 'anyOf', keyword: 'const' in node ? 'const' : 'enum', branches };
}

function jsonTypeOf(value: unknown): string {
  if (value === null) return 'null';
  if (Array.isArray(value)) return 'array';
  return Number.isInteger(value) ? 'integer' : typeof value;
}

function translateUnion(node: SchemaNode, union: Alternatives, place: Place): SchemaNode {
  const rest = without(node, union.keyword);
  const branches = union.branches.filter((branch) => branch?.type !== 'null');
  const nullable = branches.length < union.branches.length ? { nullable: true } : {};
  const translateBoth = (shared: SchemaNode, branch: SchemaNode): SchemaNode => {
    const inner = flatten(branch, place);
    return translate(intersect(shared, inner.node, place.path), inner.place);
  };
  if (branches.length === 1) return translateBoth({ ...rest, ...nullable }, branches[0]!);
  if (node[needsRule]) demandRule(node, node[needsRule] as string, place);
  const isWhole = (keyword: string): boolean =>
    noteKeywords.has(keyword) || /^(default|examples|nullable|x-kubernetes-.*)$/.test(keyword);
  const common = pick(rest, (keyword) => !isWhole(keyword) && keyword !== needsRule);
  const translated = branches.map((branch) => translateBoth(common, branch));
  const merged = unionOf(translated, union.junctor, place.path);
  const whole = translateKeywords(pick(rest, isWhole), place.path);
  const rules = [...listOf(merged[celRules]), ...listOf(whole[celRules])];
  return { ...merged, ...whole, ...nullable, ...(rules.length > 0 && { [celRules]: rules }) };
}

function translateSingle(node: SchemaNode, place: Place): SchemaNode {
  if (node.type === 'null') return { [preserveUnknown]: true, nullable: true, not: {} };
  const type = node.type ?? impliedType(node);
  if (type === 'object') return translateObject({ type, ...node }, place);
  if (type === 'array') return translateArray({ type, ...node }, place);
  const result = translateKeywords(node, place.path);
  if (type === undefined) {
    const open = node[intOrString] ?? node[preserveUnknown];
    return open ? result : { ...result, [preserveUnknown]: true, nullable: !node.not };
  }
  if (!['string', 'integer', 'number', 'boolean'].includes(type as string)) {
    refuse(place.path, `${JSON.stringify(type)} is not a type of JSON Schema`);
  }
  const whole = type === 'number' && listOf<unknown>(result.enum).every(Number.isInteger);
  return whole && result.enum ? { ...result, type: 'integer' } : result;
}

function impliedType(node: SchemaNode): string | undefined {
  if (node.properties ?? node.additionalProperties) return 'object';
  return node.items ? 'array' : undefined;
}

function translateObject(node: SchemaNode, place: Place): SchemaNode {
  const { propertyNames, patternProperties, additionalProperties, properties, ...rest } = node;
  if (patternProperties) {
    refuse(
      place.path,
      'a CRD has no patternProperties (z.looseRecord); use a plain map (z.record)',
    );
  }
  const names = propertyNames ? flatten(propertyNames, place).node : {};
  if (names[unsupported]) refuse(place.path, `in its keys, ${names[unsupported] as string}`);
  const keys = 'const' in names ? [names.const] : names.enum;
  if (Array.isArray(keys) && !properties) {
    const fields = Object.fromEntries(keys.map((key) => [key, additionalProperties ?? true]));
    return translateObject({ ...rest, properties: fields }, place);
  }
  if (Object.keys(without(names, 'type', ...noteKeywords)).length > 0) {
    demandRule(node, "a check on a map's keys", place);
  }
  const result = translateKeywords(rest, place.path, node);
  const fields = mapValues(propertiesOf(node), (field, name) =>
    translate(field, place, `.${name}`),
  );
  const named = Object.keys(fields).length > 0;
  if (named) result.properties = fields;
  // Kept until `finish`, as it tells the alternatives of a union apart.
  if (additionalProperties === false) return { ...result, additionalProperties };
  if (additionalProperties === undefined && properties) return result;
  const values = translate(additionalProperties ?? true, place, '.*');
  if (jsonEqual(values, { [preserveUnknown]: true, nullable: true })) {
    return { ...result, [preserveUnknown]: true };
  }
  if (named) {
    refuse(
      place.path,
      'an object in a CRD has named fields or is a map, not both; move the map to a field of its own',
    );
  }
  return { ...result, additionalProperties: values };
}

function translateArray(node: SchemaNode, place: Place): SchemaNode {
  const { prefixItems, additionalItems, uniqueItems, items: _items, ...rest } = node;
  const result = translateKeywords(rest, place.path, node);
  const [fixed, others] = Array.isArray(node.items)
    ? [node.items, additionalItems]
    : [listOf<unknown>(prefixItems), node.items];
  const closed =
    others === false || (others === undefined && Number(node.maxItems) <= fixed.length);
  if (closed) result.maxItems ??= fixed.length;
  const [items = translate(true, place), ...more] = [
    ...fixed,
    ...(closed ? [] : [others ?? true]),
  ].map((item) => translate(item, place, '[*]'));
  if (more.some((item) => !jsonEqual(item, items))) {
    refuse(place.path, 'the items of a list in a CRD have one schema; for a tuple, use an object');
  }
  if (uniqueItems) result['x-kubernetes-list-type'] ??= 'set';
  checkListType(result, items, place.path);
  return { ...result, items };
}

function checkListType(list: SchemaNode, items: SchemaNode, path: string): void {
  const type = list['x-kubernetes-list-type'];
  if (type === 'set' && items.type === 'object' && items['x-kubernetes-map-type'] !== 'atomic') {
    refuse(
      path,
      "objects in a set need 'x-kubernetes-map-type': 'atomic'; or use a list of type map",
    );
  }
  if (type !== 'map') return;
  const keys = listOf<string>(list['x-kubernetes-list-map-keys']);
  if (keys.length === 0) refuse(path, 'a list of type map needs x-kubernetes-list-map-keys');
  for (const key of keys) {
    const field = propertiesOf(items)[key];
    if (field && ('default' in field || listOf<string>(items.required).includes(key))) continue;
    refuse(`${path}[*].${key}`, 'the key of a list of type map must be required or have a default');
  }
}

/** Removes what only the translation needed. */
function finish(node: SchemaNode): SchemaNode {
  const result = { ...node };
  if (result.properties) result.properties = mapValues(propertiesOf(result), finish);
  if (isRecord(result.items)) result.items = finish(result.items);
  if (isRecord(result.additionalProperties)) {
    result.additionalProperties = finish(result.additionalProperties);
  } else delete result.additionalProperties;
  for (const keyword of ['required', celRules]) {
    if (listOf(result[keyword]).length === 0) delete result[keyword];
  }
  return result.nullable ? passingNull(result) : without(result, 'nullable');
}
