import { field, isRecord, jsonEqual } from '../objects/json.js';
import {
  celRules,
  listOf,
  mapValues,
  noteKeywords,
  propertiesOf,
  refuse,
  valueKeywords,
  type SchemaNode,
} from './node.js';

/** One JSON Schema that demands what both do. Notes and defaults of `outer` win. */
export function intersect(outer: SchemaNode, inner: SchemaNode, path: string): SchemaNode {
  const result = { ...inner, ...outer };
  const leftOver = [...listOf(outer.allOf), ...listOf(inner.allOf)];
  for (const [keyword, theirs] of Object.entries(inner)) {
    const ours = outer[keyword];
    if (ours === undefined || keyword === 'allOf' || jsonEqual(ours, theirs)) continue;
    if (keyword === 'properties') {
      const [a, b] = [propertiesOf(outer), propertiesOf(inner)];
      result.properties = mapValues({ ...b, ...a }, (property, name) =>
        Object.hasOwn(a, name) && field(b, name) ? { allOf: [property, b[name]] } : property,
      );
    } else if (keyword === 'items' || keyword === 'additionalProperties') {
      const schemas = [ours, theirs].filter(isRecord);
      result[keyword] = schemas.length > 0 ? { allOf: schemas } : true;
    } else if (keyword === 'required' || keyword === celRules) {
      result[keyword] = [...new Set([...listOf(theirs), ...listOf(ours)])];
    } else if (keyword === 'type' && [ours, theirs].every(isNumeric)) result.type = 'integer';
    else if (valueKeywords.has(keyword) || keyword === 'const') {
      leftOver.push({ [keyword]: theirs });
    } else if (
      !noteKeywords.has(keyword) &&
      !/^(default|examples|\$.*|x-kubeloop-.*)$/.test(keyword)
    ) {
      refuse(path, `the parts of an intersection differ in ${keyword}`);
    }
  }
  if (leftOver.length > 0) result.allOf = leftOver;
  return result;
}

function isNumeric(type: unknown): boolean {
  return type === 'integer' || type === 'number';
}
