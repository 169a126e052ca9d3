import {
  field,
  isRecord,
  jsonEqual,
  parsePointer,
  setField,
  toPlainJson,
} from '../../../objects/json.js';

/** A patch that does not fit the object. */
export class PatchError extends Error {
  override name = 'PatchError';
}

type Container = Record<string, unknown> | unknown[];

// Each `copy` can double the object.
const maxCopiedValues = 1_000_000;

/**
 * Applies a JSON patch to a copy, as the real server does. Unlike RFC 6902 and its libraries, it
 * takes a missing field for null in `test`, `replace` and `copy`, and counts negative positions
 * from the end.
 */
export function applyJsonPatch(target: unknown, operations: readonly unknown[]): unknown {
  const root = { object: toPlainJson(target) };
  let copied = 0;
  for (const operation of operations) {
    const op = field(operation, 'op');
    const value = structuredClone(field(operation, 'value') ?? null);
    const at = (name: string): [Container, string] => locate(root, field(operation, name));
    if (op === 'add') insert(...at('path'), value);
    else if (op === 'remove') take(...at('path'));
    else if (op === 'replace') replace(...at('path'), value);
    else if (op === 'move') {
      const moved = take(...at('from'));
      insert(...at('path'), moved);
    } else if (op === 'copy') {
      const original = read(...at('from'));
      copied += countValues(original);
      if (copied > maxCopiedValues) throw new PatchError('the patch copies too much');
      insert(...at('path'), structuredClone(original));
    } else if (op !== 'test') throw new PatchError(`unknown operation ${JSON.stringify(op)}`);
    else if (!jsonEqual(read(...at('path')), value)) throw new PatchError('a test failed');
  }
  return root.object;
}

function countValues(value: unknown): number {
  if (typeof value !== 'object' || value === null) return 1;
  return Object.values(value).reduce<number>((sum, part) => sum + countValues(part), 1);
}

function locate(root: Container, pointer: unknown): [Container, string] {
  if (typeof pointer !== 'string' || (pointer !== '' && !pointer.includes('/'))) {
    throw new PatchError('an operation lacks a path');
  }
  let [parent, step] = [root, 'object'];
  for (const next of parsePointer(pointer)) {
    const child = read(parent, step);
    if (!isRecord(child) && !Array.isArray(child)) throw new PatchError(`${pointer} is missing`);
    [parent, step] = [child, next];
  }
  return [parent, step];
}

function position(step: string, length: number): number {
  const index = /^[+-]?\d+$/.test(step) ? Number(step) : NaN;
  if (!(index >= -length && index < length)) throw new PatchError(`no item at position ${step}`);
  return index < 0 ? index + length : index;
}

function read(parent: Container, step: string): unknown {
  return Array.isArray(parent)
    ? parent[position(step, parent.length)]
    : (field(parent, step) ?? null);
}

function insert(parent: Container, step: string, value: unknown): void {
  if (!Array.isArray(parent)) setField(parent, step, value);
  else parent.splice(position(step === '-' ? '-1' : step, parent.length + 1), 0, value);
}

function replace(parent: Container, step: string, value: unknown): void {
  if (Array.isArray(parent)) parent[position(step, parent.length)] = value;
  else setField(parent, step, value);
}

function take(parent: Container, step: string): unknown {
  if (Array.isArray(parent)) return parent.splice(position(step, parent.length), 1)[0];
  if (!Object.hasOwn(parent, step)) throw new PatchError(`no field ${step} to remove`);
  const value = parent[step];
  delete parent[step];
  return value;
}
