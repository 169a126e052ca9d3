// Values that a schema allows. They are proposed freely, and then checked as a server would. No I/O.
import { canonicalJson, isRecord, jsonEqual } from '../../objects/json.js';
import type { JsonSchema } from '../fake/schema/structural.js';
import { validateValue } from '../fake/schema/validate.js';

/** A schema takes it, and most that an operator makes of it does not: a name, a label, an image. */
const awkwardText = 'Not Valid!';
/** One of these fits most patterns and formats. */
const commonTexts = [
  'edited',
  '1Gi',
  '1',
  'Edited',
  '1h',
  '1.2.3',
  'https://example.com',
  'example.com',
  '10.0.0.0/8',
  '10.0.0.1',
  '2030-01-01T00:00:00Z',
];
const maxInventedItems = 10;

/** Other values for a field, the most ordinary first. The fields of an object that is present are left to the caller. */
export function otherValues(schema: JsonSchema, present: unknown): unknown[] {
  const effective = present ?? schema.default;
  const proposed = proposals(schema, effective).filter(
    (it) => !jsonEqual(it, effective) && validateValue(schema, it, '').length === 0,
  );
  return [...new Map(proposed.map((it) => [canonicalJson(it), it])).values()];
}

function proposals(schema: JsonSchema, present: unknown): unknown[] {
  if (schema.enum) return schema.enum.filter((it) => it !== '');
  if (schema.type === 'boolean') return [true, false];
  if (schema.type === 'array') return lists(schema, Array.isArray(present) ? present : []);
  if (schema.type === 'object') return objects(schema, isRecord(present) ? present : undefined);
  if (schema.type === 'string' || typeof present === 'string') return texts(schema, present);
  const isNumber = schema.type !== undefined || schema['x-kubernetes-int-or-string'];
  return isNumber || typeof present === 'number' ? numbers(schema, present) : [];
}

/** Small steps only, since a number may be a count of children. */
function numbers(
  { minimum, maximum, multipleOf: step = 1 }: JsonSchema,
  present: unknown,
): number[] {
  if (typeof present === 'number')
    return [present + step, present - step]
      .filter((it) => it >= 0 || present < 0)
      .concat(present < 10 ? 0 : []);
  const least = Math.min(Math.max(Math.ceil((minimum ?? 0) / step) * step, 0), maximum ?? Infinity);
  return [least + step, least];
}

function texts(schema: JsonSchema, present: unknown): unknown[] {
  const isValid = (it: string): boolean =>
    it !== present && validateValue(schema, it, '').length === 0;
  const similar =
    typeof present === 'string'
      ? [
          present.replace(/\d+/, (digits) => `${BigInt(digits) + 1n}`),
          `${present}-2`,
          `${present}x`,
        ]
      : [];
  const ordinary = [...similar, ...commonTexts].find(isValid);
  return ordinary === undefined ? [] : [ordinary, awkwardText];
}

function lists(schema: JsonSchema, present: readonly unknown[]): unknown[] {
  const item = schema.items ?? {};
  const keys = schema['x-kubernetes-list-map-keys'] ?? ['name'];
  const longer = [...present];
  do {
    const next = nextItem(item, longer, keys);
    if (next !== undefined) longer.push(next);
    else break;
  } while (longer.length < Math.min(schema.minItems ?? 0, maxInventedItems));
  const others = present.length > 0 ? [present.slice(1), present.toReversed()] : [];
  return longer.length > present.length ? [longer, ...others] : others;
}

/** An item like the last one, with another key. */
function nextItem(schema: JsonSchema, items: readonly unknown[], keys: readonly string[]): unknown {
  const last = items.at(-1);
  if (!isRecord(last))
    return otherValues(schema, last).find((it) => !items.some((old) => jsonEqual(old, it)));
  const key = keys.find((it) => it in last) ?? Object.keys(last)[0];
  if (key === undefined) return undefined;
  const taken = items.map((it) => (isRecord(it) ? it[key] : undefined));
  const value = nextItem(schema.properties?.[key] ?? {}, taken, []);
  return value === undefined ? undefined : { ...last, [key]: value };
}

function objects(schema: JsonSchema, present: Record<string, unknown> | undefined): unknown[] {
  const { properties = {}, additionalProperties: values, required = [] } = schema;
  const first = (it: JsonSchema | undefined): unknown =>
    it && (it.default ?? otherValues(it, undefined)[0]);
  if (isRecord(values)) {
    const value = Object.values(present ?? {})[0] ?? first(values);
    return value === undefined ? [] : [{ ...present, edited: value }];
  }
  if (present) return [];
  const least = Object.fromEntries(required.map((name) => [name, first(properties[name])]));
  if (Object.values(least).includes(undefined)) return [];
  const fuller = Object.keys(properties)
    .filter((name) => !required.includes(name))
    .flatMap((name) => {
      const value = otherValues(properties[name]!, undefined)[0];
      return value === undefined ? [] : { ...least, [name]: value };
    });
  return required.length > 0 ? [least, ...fuller] : [...fuller, least];
}
