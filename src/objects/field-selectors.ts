// Field selectors: their text, and the one evaluator that the caches and the in-memory server share.
import { KubeloopError, quote } from '../support/errors.js';
import { formatSize } from '../support/size.js';
import { field, isRecord, valueAt } from './json.js';
import { maxSelectorLength } from './selectors.js';
import type { StringMap } from './types.js';

/** Selects by field: `{'spec.nodeName': 'a'}`, or `'status.phase!=Failed'`. */
export type FieldQuery = string | StringMap;

export interface FieldRequirement {
  readonly path: string;
  readonly equal: boolean;
  readonly value: string;
}

export function parseFields(selector: FieldQuery | undefined): FieldRequirement[] {
  if (isRecord(selector)) {
    return Object.entries(selector).map(([path, value]) => {
      if (typeof value === 'string') return { path, equal: true, value };
      throw new KubeloopError(
        `field selector on ${JSON.stringify(path)}: the value must be a string, not ${typeof value}`,
      );
    });
  }
  if (selector && selector.length > maxSelectorLength) {
    const cause = `it is longer than ${formatSize(maxSelectorLength)}`;
    throw new KubeloopError(`field selector ${quote(selector)}: ${cause}`);
  }
  return (selector?.match(/(?:\\.?|[^,\\])+/gs) ?? []).map((term) => {
    const [, path, operator, value] = /^([^!=]+)(!=|==|=)((?:\\[\\,=]|[^\\=])*)$/s.exec(term) ?? [];
    if (path === undefined || value === undefined) {
      throw new KubeloopError(`field selector ${quote(selector)}: cannot read ${quote(term)}`);
    }
    return { path: path.trim(), equal: operator !== '!=', value: value.replace(/\\(.)/g, '$1') };
  });
}

/** The text for a `fieldSelector` parameter. */
export function formatFields(requirements: readonly FieldRequirement[]): string {
  return requirements
    .map(
      ({ path, equal, value }) => `${path}${equal ? '=' : '!='}${value.replace(/[\\,=]/g, '\\$&')}`,
    )
    .sort()
    .join(',');
}

/** Whether it selects by name or namespace, which every copy of an object has, however reduced. */
export function isIdentityField({ path }: Pick<FieldRequirement, 'path'>): boolean {
  return path === 'metadata.name' || path === 'metadata.namespace';
}

type Reader = (object: unknown) => string;

const textAt =
  (path: string, absent = ''): Reader =>
  (object) => {
    const value = valueAt(object, path.split('.'));
    return value === undefined || typeof value === 'object' ? absent : String(value as string);
  };

/**
 * The selectable fields that the server does not read as "the text at that path, or nothing": aliases,
 * and numbers and booleans, which JSON leaves out when they are 0 or false.
 */
const specialFields = new Map<string, Readonly<Record<string, Reader>>>([
  ['spec.host', { 'v1 Pod': textAt('spec.nodeName') }],
  ['spec.hostNetwork', { 'v1 Pod': textAt('spec.hostNetwork', 'false') }],
  ['spec.unschedulable', { 'v1 Node': textAt('spec.unschedulable', 'false') }],
  ['status.successful', { 'batch/v1 Job': textAt('status.succeeded', '0') }],
  ['status.replicas', { 'v1 ReplicationController': textAt('status.replicas', '0') }],
  [
    'source',
    { 'v1 Event': (it) => textAt('source.component')(it) || textAt('reportingComponent')(it) },
  ],
]);

/** A field as the server's selectors compare it. The object's `apiVersion` and `kind` say how. */
export function fieldText(object: unknown, path: string): string {
  const readers = specialFields.get(path);
  const type = readers && [field(object, 'apiVersion'), field(object, 'kind')].join(' ');
  return (readers?.[type!] ?? textAt(path))(object);
}

export function meetsFields(requirements: readonly FieldRequirement[], object: unknown): boolean {
  return requirements.every(
    ({ path, equal, value }) => (fieldText(object, path) === value) === equal,
  );
}
