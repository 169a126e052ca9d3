import { canonicalJson, field, isRecord } from '../../../objects/json.js';
import { isGranular, shapeOfField, type Shape } from '../model/shape.js';

/** The step that identifies an item of a list with keys. */
export function stepOfItem({ keys, items }: Shape, item: unknown): string {
  if (!keys?.length) return `v:${canonicalJson(item)}`;
  const pairs = keys.map((key) => [key, field(item, key) ?? items?.fields?.get(key)?.default]);
  return `k:${canonicalJson(Object.fromEntries(pairs))}`;
}

/** The items of a list that share their keys. They are owned and compared as one value. */
export class Repeated {
  readonly items: unknown[];

  constructor(items: unknown[]) {
    this.items = items;
  }
}

/** The parts of a value that can be owned separately, by step; `undefined` if it is one whole. */
export function partsOf(shape: Shape, value: unknown): Map<string, unknown> | undefined {
  if (value instanceof Repeated) return undefined;
  const parts = new Map<string, unknown>();
  if (isRecord(value) && isGranular(shape)) {
    for (const name in value) if (value[name] !== undefined) parts.set(`f:${name}`, value[name]);
    return parts;
  }
  if (!Array.isArray(value) || !shape.keys) return undefined;
  for (const item of value) {
    const step = stepOfItem(shape, item);
    const earlier = parts.get(step);
    if (earlier instanceof Repeated) earlier.items.push(item);
    else parts.set(step, parts.has(step) ? new Repeated([earlier, item]) : item);
  }
  return parts;
}

export function shapeOfPart(shape: Shape, step: string): Shape {
  return step.startsWith('f:') ? shapeOfField(shape, step.slice(2)) : (shape.items ?? shape);
}

/** Whether a step leads to a field that the schema names, as opposed to a map's key or an item. */
export function isDeclared(shape: Shape, step: string): boolean {
  return step.startsWith('f:') && shape.fields?.has(step.slice(2)) === true;
}
