import { canonicalJson, field, formatPointer, isRecord, jsonEqual } from '../../objects/json.js';
import type { State } from './normalize.js';

const maxValueLength = 120;

/** How a state differs from the one that was expected, a line for each object or field. */
export function differences(expected: State, actual: State): string[] {
  return [...new Set([...expected.keys(), ...actual.keys()])].sort().flatMap((name) => {
    if (!actual.has(name)) return `${name} is missing`;
    if (!expected.has(name)) return `${name} is extra`;
    const isSecret = /^\w*Secret /.test(name);
    const changes = changesIn(expected.get(name), actual.get(name), '');
    const telling = changes.filter(({ path }) => path !== '/version' || changes.length === 1);
    return telling.map(({ path, was, is }) => {
      const where = path ? `${name}: ${path}` : name;
      const isHidden = isSecret && !/^\/(metadata|status)\/(?!annotations)/.test(path);
      return isHidden ? `${where} differs` : `${where} is ${shown(is)}, not ${shown(was)}`;
    });
  });
}

function changesIn(
  was: unknown,
  is: unknown,
  path: string,
): { path: string; was: unknown; is: unknown }[] {
  if (jsonEqual(was, is)) return [];
  if (Array.isArray(was) && Array.isArray(is) && was.length === is.length)
    return was.flatMap((item, at) => changesIn(item, is[at], `${path}/${at}`));
  const keys = [...new Set([was, is].filter(isRecord).flatMap(Object.keys))];
  const areMaps = [was, is].every((it) => it === undefined || isRecord(it));
  if (!areMaps || keys.length === 0) return [{ path, was, is }];
  return keys.flatMap((key) =>
    changesIn(field(was, key), field(is, key), path + formatPointer([key])),
  );
}

function shown(value: unknown): string {
  const text = value === undefined ? 'absent' : canonicalJson(value);
  return text.length > maxValueLength ? `${text.slice(0, maxValueLength)}...` : text;
}
