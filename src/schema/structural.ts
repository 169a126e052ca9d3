import { isRecord, jsonEqual, parsePointer, valueAt } from '../objects/json.js';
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
const maxNodes = 100_000;
const maxDepth = 200;

/** Where the translation is in the schema, and how much of its limits it has used. */
interface TranslationContext {
  readonly path: string;
  readonly document: SchemaNode;
  /** The references that were followed to get here. */
  readonly refs: readonly string[];
  readonly depth: number;
  readonly budget: { nodes: number };
}

/** Translates a JSON Schema into the structural schema that a CRD needs, or says where it cannot. */
export function structuralSchema(document: SchemaNode, path: string): SchemaNode {
  const context = { path, document, refs: ['#'], depth: 0, budget: { nodes: maxNodes } };
  return finish(translate(document, context));
}

function translate(schema: unknown, outer: TranslationContext, step = ''): SchemaNode {
  const entered = { ...outer, path: outer.path + step, depth: outer.depth + 1 };
  if (entered.depth > maxDepth || --entered.budget.nodes < 0) {
    refuse(entered.path, `the schema has over ${maxDepth} levels or ${maxNodes} parts`);
  }
  const { node, context } = flatten(schema, entered);
  if (node[unsupported]) refuse(context.path, node[unsupported] as string);
  if (isAnyJson(node, '#')) return translate(without(node, 'anyOf'), context);
  const union = alternativesOf(node);
  if (union) return translateUnion(node, union, context);
  if (node[needsRule]) demandRule(node, node[needsRule] as string, context);
  return translateSingle(without(node, needsRule), context);
}

function demandRule(node: SchemaNode, check: string, { path }: TranslationContext): void {
  if (node[celRules]) return;
  refuse(
    path,
    `the API server cannot run ${check}; state it beside that as CEL, with .meta({'${celRules}': [{rule: '...'}]}), or give that list empty to leave it unchecked`,
  );
}

/** Folds references, and the members of `allOf` that have structure, into one node. */
function flatten(
  schema: unknown,
  context: TranslationContext,
): { node: SchemaNode; context: TranslationContext } {
  if (typeof schema === 'boolean') return { node: schema ? {} : { not: {} }, context };
  if (!isRecord(schema)) return refuse(context.path, 'this is not a schema');
  const members = listOf<unknown>(schema.allOf);
  const parts = schema[intOrString] ? [] : members.filter(statesStructure);
  if (schema.$ref === undefined && parts.length === 0) return { node: schema, context };
  let node = without(schema, '$ref', 'allOf');
  if (parts.length < members.length) node.allOf = members.filter((one) => !parts.includes(one));
  const refs = [...context.refs];
  const fold = (part: unknown, followed: readonly string[]): void => {
    if (--context.budget.nodes < 0) refuse(context.path, `the schema has over ${maxNodes} parts`);
    const inner = flatten(part, { ...context, refs: followed });
    refs.push(...inner.context.refs);
    node = intersect(node, inner.node, context.path);
  };
  if (schema.$ref !== undefined) {
    const ref = schema.$ref as string;
    const target = resolve(ref, context);
    if (!isAnyJson(target, ref)) fold(target, [...context.refs, ref]);
  }
  for (const part of parts) fold(part, context.refs);
  return { node, context: { ...context, refs: [...new Set(refs)] } };
}

function resolve(ref: string, { document, path, refs }: TranslationContext): unknown {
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

function translateUnion(
  node: SchemaNode,
  union: Alternatives,
  context: TranslationContext,
): SchemaNode {
  const rest = without(node, union.keyword);
  const branches = union.branches.filter((branch) => branch?.type !== 'null');
  const nullable = branches.length < union.branches.length ? { nullable: true } : {};
  const translateBoth = (shared: SchemaNode, branch: SchemaNode): SchemaNode => {
    const inner = flatten(branch, context);
    return translate(intersect(shared, inner.node, context.path), inner.context);
  };
  if (branches.length === 1) return translateBoth({ ...rest, ...nullable }, branches[0]!);
  if (node[needsRule]) demandRule(node, node[needsRule] as string, context);
  const isWhole = (keyword: string): boolean =>
    noteKeywords.has(keyword) || /^(default|examples|nullable|x-kubernetes-.*)$/.test(keyword);
  const common = pick(rest, (keyword) => !isWhole(keyword) && keyword !== needsRule);
  const translated = branches.map((branch) => translateBoth(common, branch));
  const merged = unionOf(translated, union.junctor, context.path);
  const whole = translateKeywords(pick(rest, isWhole), context.path);
  const rules = [...listOf(merged[celRules]), ...listOf(whole[celRules])];
  return { ...merged, ...whole, ...nullable, ...(rules.length > 0 && { [celRules]: rules }) };
}

function translateSingle(node: SchemaNode, context: TranslationContext): SchemaNode {
  if (node.type === 'null') return { [preserveUnknown]: true, nullable: true, not: {} };
  const type = node.type ?? impliedType(node);
  if (type === 'object') return translateObject({ type, ...node }, context);
  if (type === 'array') return translateArray({ type, ...node }, context);
  const result = translateKeywords(node, context.path);
  if (type === undefined) {
    const open = node[intOrString] ?? node[preserveUnknown];
    return open ? result : { ...result, [preserveUnknown]: true, nullable: !node.not };
  }
  if (!['string', 'integer', 'number', 'boolean'].includes(type as string)) {
    refuse(context.path, `${JSON.stringify(type)} is not a type of JSON Schema`);
  }
  const whole = type === 'number' && listOf<unknown>(result.enum).every(Number.isInteger);
  return whole && result.enum ? { ...result, type: 'integer' } : result;
}

function impliedType(node: SchemaNode): string | undefined {
  if (node.properties ?? node.additionalProperties) return 'object';
  return node.items ? 'array' : undefined;
}

function translateObject(node: SchemaNode, context: TranslationContext): SchemaNode {
  const { propertyNames, patternProperties, additionalProperties, properties, ...rest } = node;
  if (patternProperties) {
    refuse(
      context.path,
      'a CRD has no patternProperties (z.looseRecord); use a plain map (z.record)',
    );
  }
  const names = propertyNames ? flatten(propertyNames, context).node : {};
  if (names[unsupported]) refuse(context.path, `in its keys, ${names[unsupported] as string}`);
  const keys = 'const' in names ? [names.const] : names.enum;
  if (Array.isArray(keys) && !properties) {
    const fields = Object.fromEntries(keys.map((key) => [key, additionalProperties ?? true]));
    return translateObject({ ...rest, properties: fields }, context);
  }
  if (Object.keys(without(names, 'type', ...noteKeywords)).length > 0) {
    demandRule(node, "a check on a map's keys", context);
  }
  const result = translateKeywords(rest, context.path, node);
  const fields = mapValues(propertiesOf(node), (field, name) =>
    translate(field, context, `.${name}`),
  );
  const named = Object.keys(fields).length > 0;
  if (named) result.properties = fields;
  // Kept until `finish`, as it tells the alternatives of a union apart.
  if (additionalProperties === false) return { ...result, additionalProperties };
  if (additionalProperties === undefined && properties) return result;
  const values = translate(additionalProperties ?? true, context, '.*');
  if (jsonEqual(values, { [preserveUnknown]: true, nullable: true })) {
    return { ...result, [preserveUnknown]: true };
  }
  if (named) {
    refuse(
      context.path,
      'an object in a CRD has named fields or is a map, not both; move the map to a field of its own',
    );
  }
  return { ...result, additionalProperties: values };
}

function translateArray(node: SchemaNode, context: TranslationContext): SchemaNode {
  const { prefixItems, additionalItems, uniqueItems, items: _items, ...rest } = node;
  const result = translateKeywords(rest, context.path, node);
  const [fixed, others] = Array.isArray(node.items)
    ? [node.items, additionalItems]
    : [listOf<unknown>(prefixItems), node.items];
  const closed =
    others === false || (others === undefined && Number(node.maxItems) <= fixed.length);
  if (closed) result.maxItems ??= fixed.length;
  const [items = translate(true, context), ...more] = [
    ...fixed,
    ...(closed ? [] : [others ?? true]),
  ].map((item) => translate(item, context, '[*]'));
  if (more.some((item) => !jsonEqual(item, items))) {
    refuse(
      context.path,
      'the items of a list in a CRD have one schema; for a tuple, use an object',
    );
  }
  if (uniqueItems) result['x-kubernetes-list-type'] ??= 'set';
  checkListType(result, items, context.path);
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
