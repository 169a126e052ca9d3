import { field, stringifyJson, type Fields } from '../../../objects/json.js';
import type { PrinterColumn } from '../../../objects/resource.js';
import { listOf, type Doc } from '../model/document.js';
import type { Kind } from '../model/kind.js';

const name: PrinterColumn = {
  name: 'Name',
  type: 'string',
  format: 'name',
  jsonPath: '.metadata.name',
};
const age: PrinterColumn = { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' };

/** The columns and rows that `kubectl get` prints. `embed` gives what a row holds of its object. */
export function tableOf(
  kind: Kind,
  objects: readonly Doc[],
  embed: (object: Doc) => unknown,
): Fields {
  const columns = [name, ...(kind.custom?.columns ?? [age])];
  return {
    columnDefinitions: columns.map(
      ({ name, type, format = '', description = '', priority = 0 }) => ({
        name,
        type,
        format,
        description,
        priority,
      }),
    ),
    rows: objects.map((object) => ({
      cells: columns.map(({ type, jsonPath }) => cellOf(type, select(object, jsonPath)[0])),
      object: embed(object),
    })),
  };
}

function cellOf(type: PrinterColumn['type'], value: unknown): unknown {
  if (value === undefined || value === null) return null;
  if (type === 'date') return formatAge((Date.now() - Date.parse(value as string)) / 1000);
  if (type === 'string') return typeof value === 'string' ? value : stringifyJson(value);
  const fits = type === 'boolean' ? ['boolean'] : ['number', 'bigint'];
  return fits.includes(typeof value) ? value : null;
}

function formatAge(seconds: number): string {
  if (Number.isNaN(seconds) || seconds < -1) return '<invalid>';
  const units = [
    ['d', 86_400],
    ['h', 3600],
    ['m', 60],
  ] as const;
  const [unit, size] = units.find(([, length]) => seconds >= 2 * length) ?? ['s', 1];
  return `${Math.max(0, Math.floor(seconds / size))}${unit}`;
}

const step =
  /\.((?:\\.|[^.[\\])+)|\[(?:(-?\d+|\*)|['"]([^'"]*)['"]|\?\(@([^\s=!]+)\s*([=!])=\s*['"]?([^'")]*)['"]?\))]/g;

/** The values at a JSONPath of names, positions, `*` and filters for equality. */
function select(root: unknown, path: string): unknown[] {
  let values = [root];
  for (const [, plain, position, quoted, filter, sign, wanted] of path.matchAll(step)) {
    const key = quoted ?? plain?.replace(/\\(.)/g, '$1');
    values = values.flatMap((value) => {
      if (key !== undefined) return [field(value, key)];
      const items = listOf<unknown>(value);
      if (!filter) return position === '*' ? items : [items.at(Number(position))];
      return items.filter(
        (item) => (String(select(item, filter)[0]) === wanted) === (sign === '='),
      );
    });
  }
  return values.filter((value) => value !== undefined);
}
