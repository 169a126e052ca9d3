import type { ScalarType, Shape } from '../model/shape.js';
import { typeTable } from './tables.generated.js';

// Shapes never change, so all clusters share them; each is parsed when it is first needed.
const parsed = new Map<string, Shape>();

/**
 * The shape of a type of the generated table. An entry lists fields as `name type marks`, split by
 * `;`, after a `!` if the type is atomic. `[]` before a type makes an array, and `{}` a map.
 */
export function builtInShape(type: string): Shape {
  let shape = parsed.get(type);
  if (!shape) parsed.set(type, (shape = parseType(type)));
  return shape;
}

function parseType(type: string): Shape {
  if (type.startsWith('[]')) return { type: 'array', items: builtInShape(type.slice(2)) };
  if (type.startsWith('{}')) return { type: 'object', values: builtInShape(type.slice(2)) };
  if (type === 'any') return { type, atomic: true };
  const entry = typeTable[type];
  if (entry === undefined) return { type: type as ScalarType };
  const fields = entry.replace(/^!/, '').split(';').filter(Boolean).map(parseField);
  return { type: 'object', name: type, atomic: entry.startsWith('!'), fields: new Map(fields) };
}

function parseField(text: string): [string, Shape] {
  const [name, type, ...marks] = text.split(' ');
  return [name!, Object.assign({}, builtInShape(type!), ...marks.map(parseMark)) as Shape];
}

function parseMark(mark: string): Partial<Shape> {
  const [name, value = ''] = mark.split('=');
  switch (name) {
    case 'set':
      return { keys: [] };
    case 'keys':
      return { keys: value.split(',') };
    case 'atomic':
    case 'granular':
      return { atomic: name === 'atomic' };
    case 'merge':
      return { mergeKey: value };
    case 'retain':
      return { patchStrategy: 'retainKeys' };
    case 'replace':
      return { patchStrategy: 'replace' };
    case 'default':
      return { default: value };
    default:
      return { zero: name as Shape['zero'] };
  }
}
