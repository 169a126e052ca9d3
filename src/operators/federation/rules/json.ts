import { parseJson, stringifyJson } from '../../../index.js';
import { isRecord } from '../../shared.js';

export type Json = Record<string, unknown>;

/** The value under a path of own fields. Keys such as `constructor` are ordinary in user data. */
export function at(value: unknown, ...path: readonly string[]): unknown {
  for (const name of path) {
    value = isRecord(value) && Object.hasOwn(value, name) ? value[name] : undefined;
  }
  return value;
}

/** The list under a path, or an empty one. */
export function itemsAt(value: unknown, ...path: readonly string[]): unknown[] {
  const list = at(value, ...path);
  return Array.isArray(list) ? list : [];
}

/** Sets an own field, even one named `__proto__`. */
export function put(record: Json, name: string, value: unknown): void {
  Object.defineProperty(record, name, {
    value,
    enumerable: true,
    writable: true,
    configurable: true,
  });
}

/** Sets the value under a path of fields, and makes the mappings that are missing. */
export function putAt(record: Json, [name = '', ...rest]: readonly string[], value: unknown): void {
  if (rest.length === 0) return put(record, name, value);
  if (!isRecord(at(record, name))) put(record, name, {});
  putAt(record[name] as Json, rest, value);
}

/** A writable copy with no `undefined` and, unlike a structured clone, no shared parts. */
export function copyOf<T>(value: T): T {
  return parseJson(stringifyJson(value)) as T;
}

export function without<T>(
  record: Readonly<Record<string, T>> | undefined,
  names: readonly string[],
): Record<string, T> {
  return Object.fromEntries(Object.entries(record ?? {}).filter(([name]) => !names.includes(name)));
}

/** The steps of a JSON pointer. Text before the first slash is dropped, as KubeFed drops it. */
export function stepsOf(pointer: string): string[] {
  return pointer
    .split('/')
    .slice(1)
    .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
}

export function pointerOf(steps: readonly string[]): string {
  return steps.map((step) => `/${step.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');
}

/** Whether `whole` has every value of `part`. Lists must have the same items in the same order. */
export function contains(whole: unknown, part: unknown): boolean {
  if (isRecord(part))
    return Object.entries(part).every(([name, value]) => contains(at(whole, name), value));
  if (!Array.isArray(part)) return (whole ?? null) === (part ?? null);
  const items: unknown[] = Array.isArray(whole) ? whole : [];
  return items.length === part.length && part.every((it, index) => contains(items[index], it));
}

/** Orders by UTF-16 code units, so that the order does not depend on the locale. */
export function byText(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}
