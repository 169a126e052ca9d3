import { isRecord } from '../../shared.js';
import { at, copyOf, pointerOf, put, stepsOf, type Json } from './json.js';

/**
 * Gives the draft the member's values of the retained fields, and returns the pointers of those that
 * it then has. `*` stands for every position of a list. A pointer to an item retains the whole list.
 */
export function retain(draft: Json, live: unknown, patterns: readonly string[]): string[] {
  const pointers = patterns.flatMap((it) => retainPath(draft, live, stepsOf(it), []));
  return [...new Set(pointers)];
}

function retainPath(draft: unknown, live: unknown, steps: string[], path: string[]): string[] {
  const [step = '', ...rest] = steps;
  if (Array.isArray(draft)) {
    const items: unknown[] = Array.isArray(live) ? live : [];
    return draft.flatMap((item: unknown, index) => {
      if (step !== '*' && step !== String(index)) return [];
      if (rest.length > 0) return retainPath(item, items[index], rest, [...path, String(index)]);
      draft[index] = copyOf(items[index] ?? item);
      return pointerOf(path);
    });
  }
  if (!isRecord(draft)) return [];
  const theirs = at(live, step) ?? undefined;
  if (rest.length === 0) {
    if (theirs !== undefined) put(draft, step, copyOf(theirs));
    return at(draft, step) === undefined ? [] : [pointerOf([...path, step])];
  }
  const part = at(draft, step) ?? {};
  const pointers = retainPath(part, theirs, rest, [...path, step]);
  if (pointers.length > 0) put(draft, step, part);
  return pointers;
}
