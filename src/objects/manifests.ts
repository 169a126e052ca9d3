import { isRecord } from './json.js';
import type { ObjectMeta } from './types.js';

/** A Kubernetes object as it stands in a file. Only `apiVersion` and `kind` are sure to be set. */
export interface Manifest {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: ObjectMeta;
  readonly [field: string]: unknown;
}

/** The objects that a document stands for: itself, or the items of a list. */
export function objectsOf(
  document: unknown,
  refuse: (cause: string) => never,
  subject = 'the document',
): Manifest[] {
  if (!isRecord(document)) {
    return refuse(`${subject} is ${describe(document)}, not a Kubernetes object`);
  }
  const { apiVersion, kind, metadata, items } = document;
  if (typeof kind !== 'string' || kind === '') return refuse(`${subject} has no kind`);
  // A custom kind may be named like a list, but then it has a name and its items are its own.
  const named = isRecord(metadata) && Boolean(metadata.name ?? metadata.generateName);
  if (kind === 'List' || (kind.endsWith('List') && items !== undefined && !named)) {
    const list = items ?? [];
    if (!Array.isArray(list)) return refuse(`the items of ${subject} are not a list`);
    const implied = kind === 'List' ? {} : { apiVersion, kind: kind.slice(0, -'List'.length) };
    return list.flatMap((item: unknown, index) =>
      objectsOf(
        isRecord(item) ? { ...implied, ...item } : item,
        refuse,
        `item ${index + 1} of ${subject}`,
      ),
    );
  }
  if (typeof apiVersion !== 'string' || apiVersion === '') {
    return refuse(`${subject} has no apiVersion`);
  }
  const meta = metadata ?? {};
  if (!isRecord(meta))
    return refuse(`the metadata of ${subject} is ${describe(meta)}, not a mapping`);
  for (const name of ['name', 'generateName', 'namespace']) {
    if (typeof (meta[name] ?? '') === 'string') continue;
    refuse(`metadata.${name} of ${subject} is ${describe(meta[name])}; write it as quoted text`);
  }
  return [{ ...document, apiVersion, kind, metadata: meta }];
}

function describe(value: unknown): string {
  if (value === null) return 'empty';
  if (typeof value === 'object') return Array.isArray(value) ? 'a list' : 'a mapping';
  if (typeof value === 'string') return 'text';
  return typeof value === 'boolean' ? 'a boolean' : 'a number';
}
