import {
  canonicalJson,
  field,
  formatPointer,
  isRecord,
  valueAt,
  type Fields,
} from '../../objects/json.js';

/** Sets one field of an object, or with `undefined` removes it. */
export interface Edit {
  readonly path: readonly string[];
  readonly value: unknown;
}

const maxValueLength = 120;

export function describeEdit({ path, value }: Edit): string {
  if (value === undefined) return `remove ${formatPointer(path)}`;
  const text = canonicalJson(value);
  const shown = text.length > maxValueLength ? `${text.slice(0, maxValueLength)}...` : text;
  return `set ${formatPointer(path)} to ${shown}`;
}

export function edited(object: Fields, { path, value }: Edit): Fields {
  return withValue(object, path, value) as Fields;
}

function withValue(whole: unknown, [step, ...rest]: readonly string[], value: unknown): unknown {
  if (step === undefined) return value;
  if (Array.isArray(whole)) {
    const item = withValue(whole[Number(step)], rest, value);
    return whole.toSpliced(Number(step), 1, ...(item === undefined ? [] : [item]));
  }
  const fields = {
    ...(isRecord(whole) && whole),
    [step]: withValue(field(whole, step), rest, value),
  };
  return Object.fromEntries(Object.entries(fields).filter(([, it]) => it !== undefined));
}

/** Whether `path` is `outer`, or lies within it. */
export function isWithin(path: readonly string[], outer: readonly string[]): boolean {
  return outer.every((step, at) => step === path[at]);
}

/** What takes an edit back. That may have made the fields above its own, or taken an item from a list. */
export function undoOf(object: Fields, { path, value }: Edit): Edit {
  const absent = path.findIndex((_, at) => valueAt(object, path.slice(0, at + 1)) === undefined);
  const isItemRemoved = value === undefined && Array.isArray(valueAt(object, path.slice(0, -1)));
  const changed = path.slice(0, isItemRemoved ? -1 : absent < 0 ? undefined : absent + 1);
  return { path: changed, value: valueAt(object, changed) };
}
