/** Parts of the JSON Schemas of the CRDs. */
export const text = { type: 'string' };
export const flag = { type: 'boolean' };
export const time = { type: 'string', format: 'date-time' };
export const int32 = { type: 'integer', format: 'int32' };
export const int64 = { type: 'integer', format: 'int64' };
export const anything = { 'x-kubernetes-preserve-unknown-fields': true };
export const anyObject = { type: 'object', ...anything };

export const listOf = (items: object): object => ({ type: 'array', items });
export const mapOf = (values: object): object => ({ type: 'object', additionalProperties: values });

export function record(properties: Record<string, object>, ...required: string[]): object {
  return { type: 'object', properties, ...(required.length > 0 && { required }) };
}

/** The `jsonPath` of a printer column that shows a field of a condition. */
export const conditionField = (type: string, field: string): string =>
  `.status.conditions[?(@.type=="${type}")].${field}`;
