// Random edits by other writers, in each way that a server takes them.
import type { Client } from 'kubeloop';
import type { Sample } from './samples.js';

export type Pick = <T>(choices: readonly T[]) => T;
type Path = readonly (string | number)[];

/** Sets the value at a path, or removes it if it is `undefined`. */
export interface Edit {
  readonly by: 'merge' | 'strategic' | 'json' | 'put' | 'apply' | 'scale' | 'untracked put';
  readonly path: Path;
  readonly value: unknown;
}

const isMap = (it): boolean => typeof it === 'object' && it !== null && !Array.isArray(it);
const at = (object, path: Path) => path.reduce((node, step) => node?.[step], object);

function pathsOf(node, path: Path = []): Path[] {
  if (typeof node !== 'object' || node === null) return [];
  return Object.keys(node).flatMap((name) => {
    const next = [...path, Array.isArray(node) ? Number(name) : name];
    return [next, ...pathsOf(node[name], next)];
  });
}

function changesOf(value, foreign, pick: Pick): unknown[] {
  const filled = foreign === undefined ? [] : [foreign, foreign];
  if (value === undefined || value === null) return [...filled, ...filled, undefined];
  const common = [undefined, null, ...filled];
  if (Array.isArray(value)) {
    const position = pick([...value.keys(), value.length]);
    const inserted = (item) => [...value.slice(0, position), item, ...value.slice(position)];
    const interleaved = (foreign ?? []).map(inserted);
    const reordered = [[...value].reverse(), [...value.slice(1), ...value.slice(0, 1)]];
    return [...common, [], ...reordered, ...reordered, ...interleaved, ...interleaved];
  }
  if (isMap(value)) return [...common, {}, { ...value, ...foreign }];
  if (typeof value === 'number') return [...common, 0, value + 1];
  return typeof value === 'boolean' ? [...common, !value] : [...common, '', `${value}x`];
}

export function randomEdit({ kind, object, foreign }: Sample, live, pick: Pick): Edit {
  const by = pick([
    ...(['merge', 'json', 'put', 'apply'] as const).flatMap((it) => [it, it, it]),
    ...(kind.group === 'example.com' ? [] : (['strategic', 'strategic'] as const)),
    ...(kind.subresources?.includes('scale') ? (['scale'] as const) : []),
    'untracked put' as const,
  ]);
  if (by === 'scale') return { by, path: ['spec', 'replicas'], value: pick([0, 1, 2, 3]) };
  const stated = pathsOf(object);
  const containers = stated.filter((it) => typeof at(object, it) === 'object');
  const paths = [...stated, ...containers, ...containers, ...pathsOf(foreign)].filter(
    (it) => it.join() !== 'metadata' && at(live, it.slice(0, -1)),
  );
  const path = pick([...paths, ['metadata', 'labels']]);
  return { by, path, value: pick(changesOf(at(live, path), at(foreign, path), pick)) };
}

function edited(object, { path, value }: Edit) {
  const copy = structuredClone(object);
  const [parent, last] = [at(copy, path.slice(0, -1)), path.at(-1)!];
  if (value !== undefined) parent[last] = value;
  else if (Array.isArray(parent)) parent.splice(Number(last), 1);
  else delete parent[last];
  return copy;
}

/** The part of an object that leads to a path. A list on the way is taken whole. */
function branch(node, [step, ...rest]: Path) {
  return step === undefined || !isMap(node) ? (node ?? null) : { [step]: branch(node[step], rest) };
}

export async function sendEdit(client: Client, { kind }: Sample, name: string, edit: Edit) {
  const { by, path, value } = edit;
  if (by === 'scale') {
    const body = { spec: { replicas: value } };
    return client.subresource(kind, name, 'scale', { method: 'PATCH', body });
  }
  const live = await client.get(kind, name);
  const after = edited(live, edit);
  if (by === 'untracked put') after.metadata.managedFields = [{}];
  if (by.endsWith('put')) return client.update(kind, after);
  const part = branch(after, path);
  if (by === 'apply') {
    const object = { ...part, metadata: { ...part.metadata, name } };
    return client.apply(kind, object, { fieldManager: 'other', force: true });
  }
  if (by !== 'json') return client.patch(kind, name, part, { type: by as 'merge' });
  const op = value === undefined ? 'remove' : at(live, path) === undefined ? 'add' : 'replace';
  const pointer = path.map((step) => `/${String(step).replaceAll('/', '~1')}`).join('');
  return client.patch(kind, name, [{ op, path: pointer, value }]);
}
