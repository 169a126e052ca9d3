import { KubeloopError, type LabelQuery, type ObjectMeta } from '../../../index.js';
import { parseYaml } from '../../../yaml.js';
import { isRecord, messageOf } from '../../shared.js';
import type { Json } from './json.js';
import { checkSelector } from './placement.js';

/** An annotation that is `true` or `false`. */
export function flagIn({ annotations }: ObjectMeta, name: string): boolean | undefined {
  const text = annotations?.[name]?.trim();
  if (text === undefined) return undefined;
  if (text === 'true' || text === 'false') return text === 'true';
  throw new KubeloopError(`annotation ${name} must be "true" or "false"`);
}

/** An annotation that holds a YAML or JSON list. */
export function listIn<T>(
  { annotations }: ObjectMeta,
  name: string,
  read: (item: unknown, index: number) => T,
): T[] {
  const text = annotations?.[name];
  if (text === undefined) return [];
  const [list = [], more] = parseYaml(text, `annotation ${name}`);
  if (!Array.isArray(list) || more !== undefined)
    throw new KubeloopError(`annotation ${name} must be one YAML or JSON list`);
  return list.map((item: unknown, index) => {
    try {
      return read(item, index);
    } catch (error) {
      throw new KubeloopError(`annotation ${name}, item ${index + 1}: ${messageOf(error)}`);
    }
  });
}

/**
 * Returns the item if it has only these fields. No schema checks an annotation, so a misspelled
 * field would otherwise be ignored.
 */
export function fieldsOf(item: unknown, ...names: string[]): Json {
  const expected = `a mapping of ${names.join(', ')}`;
  if (!isRecord(item)) throw new KubeloopError(`expected ${expected}`);
  const unknown = Object.keys(item).find((name) => !names.includes(name));
  if (unknown === undefined) return item;
  throw new KubeloopError(`unknown field ${JSON.stringify(unknown)}; expected ${expected}`);
}

export function selectorOf(value: unknown): LabelQuery {
  if (typeof value !== 'string' && !isRecord(value))
    throw new KubeloopError('clusterSelector must be a label selector, such as "region=eu"');
  checkSelector(value as LabelQuery);
  return value as LabelQuery;
}
