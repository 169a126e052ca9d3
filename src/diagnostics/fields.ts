import { appliedPrefix } from '../cache/trim.js';
import { field, isRecord, jsonEqual } from '../objects/json.js';

/** A field's name, a position in a list, or the item of a list that has this name or type. */
export type Step = string | number | { readonly key: string; readonly value: string };
export type FieldPath = readonly Step[];

const itemKeys = ['name', 'type'];
/** Below this, a change counts for the whole subtree. */
const maxDepth = 16;
const maxNameLength = 400;

/** The first fields in which two states of an object differ, without those that every write moves. */
export function changedFields(before: unknown, after: unknown, max: number): FieldPath[] {
  const paths: FieldPath[] = [];
  const visit = (a: unknown, b: unknown, path: FieldPath): void => {
    if (a === b || paths.length >= max || isBookkeeping(path)) return;
    const parts = path.length < maxDepth ? partsOf(a, b) : undefined;
    if (parts) for (const [step, x, y] of parts) visit(x, y, [...path, step]);
    else if (!jsonEqual(a, b)) paths.push(path);
  };
  visit(before, after, []);
  return paths;
}

/** The value at a path, with the positions at which this object has the path's items. */
export function findField(object: unknown, path: FieldPath): { value: unknown; steps: string[] } {
  const steps: string[] = [];
  let value = object;
  for (const step of path) {
    const items: unknown[] = Array.isArray(value) ? value : [];
    const at =
      typeof step === 'object' ? items.findIndex((it) => field(it, step.key) === step.value) : step;
    value = typeof at === 'number' ? items[at] : field(value, at);
    steps.push(String(at));
  }
  return { value, steps };
}

/** Such as `spec.containers[name=web].image`. */
export function formatField(path: FieldPath): string {
  const spell = (step: Step, at: number): string => {
    if (typeof step === 'object') return `[${step.key}=${step.value}]`;
    if (typeof step === 'number' || !/^[\w-]+$/.test(step)) return `[${JSON.stringify(step)}]`;
    return at === 0 ? step : `.${step}`;
  };
  const text = path.map(spell).join('');
  // `join` copies the text. A slice would keep all of the original in memory.
  return text.length > maxNameLength ? [text.slice(0, maxNameLength), '…'].join('') : text;
}

function isBookkeeping([first, second, third]: FieldPath): boolean {
  if (first !== 'metadata' || typeof second !== 'string') return false;
  if (second !== 'annotations')
    return ['resourceVersion', 'generation', 'managedFields'].includes(second);
  return (
    typeof third === 'string' &&
    (third.startsWith(appliedPrefix) ||
      third === 'kubectl.kubernetes.io/last-applied-configuration')
  );
}

type Part = readonly [step: Step, before: unknown, after: unknown];

/** What the two values hold, paired up, unless they can only be compared whole. */
function partsOf(a: unknown, b: unknown): Part[] | undefined {
  const [x, y] = [a ?? {}, b ?? {}];
  if (isRecord(x) && isRecord(y)) {
    const names = Object.keys({ ...x, ...y });
    return names.length > 0 ? names.map((it) => [it, field(x, it), field(y, it)]) : undefined;
  }
  if (!Array.isArray(a) || !Array.isArray(b)) return undefined;
  return (
    namedItems(a, b) ?? (a.length === b.length ? a.map((it, at) => [at, it, b[at]]) : undefined)
  );
}

function namedItems(a: readonly unknown[], b: readonly unknown[]): Part[] | undefined {
  for (const key of itemKeys) {
    const [x, y] = [itemsBy(key, a), itemsBy(key, b)];
    if (!x || !y) continue;
    // Items that came, went or moved are a change of the list.
    if (!jsonEqual([...x.keys()], [...y.keys()])) return undefined;
    return [...x].map(([value, item]) => [{ key, value }, item, y.get(value)]);
  }
  return undefined;
}

function itemsBy(key: string, items: readonly unknown[]): Map<string, unknown> | undefined {
  const named = new Map<string, unknown>();
  for (const item of items) {
    const value = field(item, key);
    if (typeof value !== 'string' || named.has(value)) return undefined;
    named.set(value, item);
  }
  return named;
}
