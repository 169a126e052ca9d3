import { isRecord } from '../objects/json.js';
import {
  celRules,
  intOrString,
  listOf,
  mapValues,
  noteKeywords,
  preserveUnknown,
  refuse,
  valueKeywords,
  type SchemaNode,
} from './node.js';
import { restateNumbers } from './numbers.js';
import { serverPattern } from './pattern.js';

/** Keywords that a CRD takes as they are. */
const kept = new Set([
  ...noteKeywords,
  'type',
  'default',
  'nullable',
  celRules,
  intOrString,
  preserveUnknown,
  'x-kubernetes-embedded-resource',
  'x-kubernetes-list-type',
  'x-kubernetes-list-map-keys',
  'x-kubernetes-map-type',
]);

/** Keywords that say nothing about which values are valid, and that a CRD has no place for. */
const remarks =
  /^(\$(schema|id|comment|defs|anchor)|id|definitions|readOnly|writeOnly|deprecated|content(Encoding|MediaType)|discriminator|x-kubernetes-patch-.*|~.*)$/;

const serverFormats =
  /^(bsonobjectid|uri|email|hostname|ipv[46]|cidr|mac|uuid[345]?|isbn(10|13)?|creditcard|ssn|(hex|rgb)color|byte|password|date(-?time)?|duration|k8s-(short|long)-name)$/;

/** Translates keywords that hold no nested structure. `whole` is the node that they belong to. */
export function translateKeywords(node: SchemaNode, path: string, whole = node): SchemaNode {
  const result: SchemaNode = {};
  for (const [keyword, value] of Object.entries(node)) {
    if (value === undefined || remarks.test(keyword)) continue;
    if (keyword === 'const') result.enum = [value];
    else if (keyword === 'examples') result.example ??= listOf<unknown>(value)[0];
    else if (keyword === 'pattern') result.pattern = serverPattern(String(value as string), path);
    else if (keyword === 'not') result.not = translateCheck(value, whole, path);
    else if (/^(any|one|all)Of$/.test(keyword)) {
      result[keyword] = listOf(value).map((check) => translateCheck(check, whole, path));
    } else if (kept.has(keyword) || valueKeywords.has(keyword)) result[keyword] = value;
    else {
      refuse(path, `a CRD has no keyword "${keyword}"; for a check, use a CEL rule in ${celRules}`);
    }
  }
  // The server warns of a format that it does not know, and the pattern says the same.
  const patterned = [node, ...listOf(node.allOf)].some(({ pattern }) => pattern);
  if (patterned && !serverFormats.test(String(result.format))) delete result.format;
  restateNumbers(result, whole, path);
  return result;
}

/** Translates a schema under `anyOf`, `oneOf`, `allOf` or `not`, where it may only judge values. */
function translateCheck(check: unknown, outer: SchemaNode, path: string): SchemaNode {
  if (!isRecord(check)) return check === false ? { not: {} } : {};
  const { properties, items, type, ...rest } = check;
  const result = translateKeywords(rest, path, outer);
  for (const keyword of Object.keys(result)) {
    if (noteKeywords.has(keyword)) delete result[keyword];
    else if (!valueKeywords.has(keyword)) {
      refuse(path, `a CRD does not allow ${keyword} under anyOf, oneOf, allOf or not`);
    }
  }
  if (type !== undefined && outer[intOrString]) result.type = type;
  else if (type !== undefined && type !== outer.type) {
    refuse(path, 'a CRD does not allow a type of its own under anyOf, oneOf, allOf or not');
  }
  const inner = (value: unknown): SchemaNode => (isRecord(value) ? value : {});
  if (isRecord(properties)) {
    result.properties = mapValues(properties, (property, name) =>
      translateCheck(property, inner(inner(outer.properties)[name]), `${path}.${name}`),
    );
  }
  if (items) result.items = translateCheck(items, inner(outer.items), `${path}[*]`);
  return result;
}
