import { field, isRecord, setField } from '../../../objects/json.js';
import { formatQuantity, isQuantity } from '../../../objects/quantity.js';
import { timestamp } from '../model/document.js';
import { defaulters } from './defaults.js';
import type { Shape } from '../model/shape.js';

/** A value that does not fit its type. Each verb reports this with a code of its own. */
export class DecodeError extends Error {
  override name = 'DecodeError';
}

export interface Decoding {
  /** Collects the paths of the fields that were dropped. */
  readonly unknown?: string[];
  readonly defaults: boolean;
}

/**
 * A copy of a value as it comes out of the real server's Go types: without unknown fields and
 * empty collections, with the zero values that Go writes, and with canonical times and quantities.
 */
export function decodeValue(shape: Shape, value: unknown, path: string, how: Decoding): unknown {
  if (shape.type === 'any') return value;
  if (shape.type === 'array') {
    if (!Array.isArray(value)) throw mismatch(shape, value, path);
    const items = shape.items!;
    return value.map((item, i) => decodeValue(items, item ?? zeroOf(items), `${path}[${i}]`, how));
  }
  if (shape.type !== 'object') {
    const scalar = decodeScalar(shape, value);
    if (scalar === undefined) throw mismatch(shape, value, path);
    return scalar;
  }
  if (!isRecord(value)) throw mismatch(shape, value, path);
  if (shape.fields) return decodeStruct(shape, value, path && `${path}.`, how);
  const values = shape.values!;
  const map = {};
  for (const name of Object.keys(value).sort()) {
    setField(map, name, decodeValue(values, value[name] ?? zeroOf(values), `${path}.${name}`, how));
  }
  return map;
}

function decodeStruct(
  shape: Shape,
  value: Record<string, unknown>,
  prefix: string,
  how: Decoding,
): Record<string, unknown> {
  const result: Record<string, unknown> = {};
  for (const [name, part] of shape.fields!) {
    const given = field(value, name) ?? (part.zero === 'always' ? zeroOf(part) : undefined);
    const decoded = given === undefined ? given : decodeValue(part, given, prefix + name, how);
    if (decoded !== undefined && !isOmitted(part, decoded)) result[name] = decoded;
    else if (how.defaults && part.default !== undefined) result[name] = part.default;
    else if (part.zero === 'null') result[name] = null;
  }
  for (const name in value) if (!shape.fields!.has(name)) how.unknown?.push(prefix + name);
  if (how.defaults) defaulters.get(shape.name!)?.(result);
  return result;
}

function isOmitted(shape: Shape, value: unknown): boolean {
  if (shape.type === 'array') return (value as unknown[]).length === 0 && shape.zero !== 'null';
  if (shape.values) return Object.keys(value as object).length === 0;
  return shape.zero === 'omit' && !value;
}

function zeroOf({ type }: Shape): unknown {
  if (type === 'object') return {};
  if (type === 'array') return [];
  if (type === 'boolean') return false;
  return type === 'string' || type === 'byte' ? '' : 0;
}

const base64 = /^[A-Za-z0-9+/]*={0,2}$/;
const dateTime = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/;

function decodeScalar({ type }: Shape, value: unknown): unknown {
  const isInt32 = typeof value === 'number' && (value | 0) === value;
  switch (type) {
    case 'int32':
      return isInt32 ? value : undefined;
    case 'int64':
      return typeof value === 'bigint' || Number.isSafeInteger(value) ? value : undefined;
    case 'int-or-string':
      return isInt32 || typeof value === 'string' ? value : undefined;
    case 'quantity':
      return isQuantity(value) ? formatQuantity(value) : undefined;
    case 'byte': {
      const text = typeof value === 'string' ? value.replace(/[\r\n]/g, '') : '?';
      if (text.length % 4 !== 0 || !base64.test(text)) return undefined;
      return Buffer.from(text, 'base64').toString('base64');
    }
    case 'time':
    case 'micro-time': {
      const match = typeof value === 'string' && dateTime.exec(value);
      if (!match || Number.isNaN(Date.parse(value))) return undefined;
      const seconds = timestamp(Date.parse(value));
      if (type === 'time') return seconds;
      return match[1]?.length === 7 ? seconds.replace('Z', `${match[1]}Z`) : undefined;
    }
    default:
      return typeof value === type ? value : undefined;
  }
}

const expectations: Partial<Record<Shape['type'], string>> = {
  byte: 'base64 text',
  time: 'an RFC 3339 time',
  'micro-time': 'an RFC 3339 time with six decimal places',
};

// The value is left out of the message, since it may be a secret.
function mismatch({ type }: Shape, value: unknown, path: string): DecodeError {
  const given = Array.isArray(value) ? 'array' : typeof value;
  return new DecodeError(`${path}: cannot read this ${given} as ${expectations[type] ?? type}`);
}
