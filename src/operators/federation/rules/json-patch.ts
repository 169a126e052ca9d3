import { KubeloopError } from '../../../index.js';
import { isRecord } from '../../shared.js';
import type { Override } from '../api/federated.js';
import { at, copyOf, put, stepsOf, type Json } from './json.js';

/**
 * Applies overrides in place, as loosely as KubeFed does, since existing objects rely on it:
 * `replace` adds a missing key, and a negative index counts from the end. Errors quote no value.
 */
export function applyPatch(document: Json, overrides: readonly Override[]): Json {
  return overrides.reduce(applyOne, document);
}

function applyOne(document: Json, { op, path, value: given = null }: Override): Json {
  const verb = op || 'replace';
  const value = copyOf(given);
  const refuse = (cause: string): never => {
    throw new KubeloopError(`cannot ${verb} ${JSON.stringify(path)}: ${cause}`);
  };
  if (!['add', 'remove', 'replace'].includes(verb)) refuse('op must be add, remove or replace');
  if (path === '' && verb === 'replace' && isRecord(value)) return value;
  const steps = stepsOf(path);
  const last = steps.pop() ?? refuse('a path starts with "/"');
  const parent = steps.reduce<unknown>(childOf, document);

  if (Array.isArray(parent)) {
    const places = parent.length + Number(verb === 'add');
    const index =
      (last === '-' && verb === 'add' ? parent.length : indexOf(last, places)) ??
      refuse(`the list has ${parent.length} items`);
    parent.splice(index, Number(verb !== 'add'), ...(verb === 'remove' ? [] : [value]));
  } else if (!isRecord(parent)) refuse('its parent is not there; add that first');
  else if (verb !== 'remove') put(parent, last, value);
  else if (Object.hasOwn(parent, last)) delete parent[last];
  else refuse('there is no such field');
  return document;
}

/** The value that a JSON pointer names, if there is one. */
export function valueAt(document: unknown, pointer: string): unknown {
  return stepsOf(pointer).reduce(childOf, document);
}

function childOf(parent: unknown, step: string): unknown {
  if (!Array.isArray(parent)) return at(parent, step);
  const index = indexOf(step, parent.length);
  return index === undefined ? undefined : parent[index];
}

function indexOf(step: string, places: number): number | undefined {
  if (!/^[+-]?\d+$/.test(step)) return undefined;
  const index = Number(step) < 0 ? places + Number(step) : Number(step);
  return index >= 0 && index < places ? index : undefined;
}
