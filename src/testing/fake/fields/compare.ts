import { isRecord, jsonEqual } from '../../../objects/json.js';
import type { Shape } from '../model/shape.js';
import { isMember, leaf, nodeOf, stepsOf, type FieldSet } from './field-set.js';
import { isDeclared, partsOf, shapeOfPart } from './parts.js';

export interface Comparison {
  /** Added or modified. */
  readonly changed?: FieldSet;
  readonly removed?: FieldSet;
}

/** The paths at which two values differ. */
export function compare(shape: Shape, before: unknown, after: unknown): Comparison {
  if (jsonEqual(before, after)) return {};
  const [old, next] = [partsOf(shape, before), partsOf(shape, after)];
  if (!old?.size && !next?.size) return after === undefined ? { removed: leaf } : { changed: leaf };
  const results = new Map<string, Comparison>();
  for (const step of new Set([...(old?.keys() ?? []), ...(next?.keys() ?? [])])) {
    results.set(step, compare(shapeOfPart(shape, step), old?.get(step), next?.get(step)));
  }
  const isWhole = (value: unknown, parts: unknown): boolean =>
    !parts && value !== undefined && value !== null;
  const retyped = after !== undefined && (isWhole(before, old) || isWhole(after, next));
  const steps = [...results.keys()];
  return {
    changed: nodeOf(before === undefined || retyped, steps, (step) => results.get(step)!.changed),
    removed: nodeOf(after === undefined, steps, (step) => results.get(step)!.removed),
  };
}

/** The paths that a manager owns by applying a value. */
export function fieldsOf(shape: Shape, value: unknown, member = false): FieldSet | undefined {
  const parts = partsOf(shape, value);
  if (!parts) return leaf;
  const isEmptyObject = isRecord(value) && parts.size === 0;
  return nodeOf(member || isEmptyObject, parts.keys(), (step) =>
    fieldsOf(shapeOfPart(shape, step), parts.get(step), !isDeclared(shape, step)),
  );
}

/** The set, with every declared field that leads to a member made a member too. */
export function withParents(
  shape: Shape,
  set: FieldSet | undefined,
  member = false,
): FieldSet | undefined {
  if (!set) return undefined;
  return nodeOf(member || isMember(set), stepsOf(set), (step) =>
    withParents(shapeOfPart(shape, step), set[step], isDeclared(shape, step)),
  );
}
