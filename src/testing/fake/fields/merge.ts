import { field, isRecord, setField } from '../../../objects/json.js';
import { isGranular, shapeOfField, type Shape } from '../model/shape.js';
import { formatStep, isMember, type FieldSet } from './field-set.js';
import { partsOf, Repeated, stepOfItem } from './parts.js';

/** The live value with an applied one laid over it. */
export function merge(shape: Shape, live: unknown, applied: unknown): unknown {
  if (applied === null) return partsOf(shape, live)?.size ? live : null;
  if (Array.isArray(applied) && Array.isArray(live) && shape.keys) {
    return mergeItems(shape, live, applied);
  }
  if (!isRecord(applied) || !isRecord(live) || !isGranular(shape)) return applied;
  const result = { ...live };
  for (const name in applied) {
    setField(result, name, merge(shapeOfField(shape, name), field(live, name), applied[name]));
  }
  return result;
}

/** Applied items come in their own order; the others stay ahead of the item that they preceded. */
function mergeItems(shape: Shape, live: unknown[], applied: unknown[]): unknown[] {
  const liveSteps = live.map((item) => stepOfItem(shape, item));
  const [existing, wanted] = [partsOf(shape, live)!, partsOf(shape, applied)!];
  const shared = [...wanted.keys()].filter((step) => existing.has(step)).reverse();
  const result: unknown[] = [];
  let cursor = 0;
  const keepOthersUntil = (stop: string | undefined): void => {
    for (; cursor < live.length && liveSteps[cursor] !== stop; cursor++) {
      if (!wanted.has(liveSteps[cursor]!)) result.push(live[cursor]);
    }
  };
  for (const [step, item] of wanted) {
    keepOthersUntil(shared.at(-1));
    const old = existing.get(step);
    result.push(old instanceof Repeated ? item : merge(shape.items!, old, item));
    if (step === shared.at(-1)) shared.pop();
  }
  keepOthersUntil(undefined);
  return result;
}

/** The value without the members of a set. As on a real server, what is emptied becomes null. */
export function remove(shape: Shape, value: unknown, set: FieldSet | undefined): unknown {
  if (!set) return value;
  if (Array.isArray(value) && shape.keys) {
    const items = value.flatMap((item) => {
      const below = set[stepOfItem(shape, item)];
      return isMember(below) ? [] : [remove(shape.items!, item, below)];
    });
    return items.length > 0 ? items : null;
  }
  if (!isRecord(value) || !isGranular(shape)) return value;
  let result: Record<string, unknown> | null = null;
  for (const name in value) {
    const below = set[`f:${name}`];
    if (isMember(below)) continue;
    setField((result ??= {}), name, remove(shapeOfField(shape, name), value[name], below));
  }
  return result;
}

const jsonTypes: Partial<Record<Shape['type'], readonly string[]>> = {
  boolean: ['boolean'],
  number: ['number', 'bigint'],
  int32: ['number', 'bigint'],
  int64: ['number', 'bigint'],
  string: ['string'],
  byte: ['string'],
  array: ['array'],
  object: ['object'],
};

/** Why a value cannot be applied to a shape: unknown fields, wrong types, missing or equal keys. */
export function* shapeErrors(shape: Shape, value: unknown, path = ''): Generator<string> {
  if (value === null || shape.type === 'any') return;
  const given = Array.isArray(value) ? 'array' : typeof value;
  const accepted = jsonTypes[shape.type] ?? ['string', 'number', 'bigint', 'boolean'];
  if (!accepted.includes(given)) yield `${path}: expected ${shape.type}, got ${given}`;
  else if (Array.isArray(value)) yield* itemMisfits(shape, value, path);
  else if (isRecord(value)) {
    for (const name in value) {
      const part = shape.fields?.get(name) ?? shape.values;
      if (part) yield* shapeErrors(part, value[name], `${path}.${name}`);
      else yield `${path}.${name}: field not declared in schema`;
    }
  }
}

function* itemMisfits(shape: Shape, items: unknown[], path: string): Generator<string> {
  const seen = new Set<string>();
  for (const [i, item] of items.entries()) {
    const step = shape.keys ? stepOfItem(shape, item) : `i:${i}`;
    if (step === 'k:{}' || (shape.keys && item === null)) {
      yield `${path}: element ${i} omits its key fields (${shape.keys!.join(', ')})`;
    } else if (seen.has(step)) yield `${path}: duplicate entries for key ${formatStep(step)}`;
    else yield* shapeErrors(shape.items!, item, path + formatStep(step));
    seen.add(step);
  }
}
