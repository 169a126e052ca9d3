import { setField } from '../../../objects/json.js';
import { recordOf } from '../model/document.js';

/** The fields of a message, by number. A map or a nested message has a layout of its own. */
type Layout = Readonly<Record<number, readonly [name: string, type: Part]>>;
type Part = 'string' | 'bytes' | '{}string' | '{}bytes' | Layout;

const metadata = [
  'metadata',
  {
    1: ['name', 'string'],
    3: ['namespace', 'string'],
    11: ['labels', '{}string'],
    12: ['annotations', '{}string'],
  },
] as const;

const envelope: Layout = {
  1: ['type', { 1: ['apiVersion', 'string'], 2: ['kind', 'string'] }],
  2: ['raw', 'bytes'],
};

/** What `kubectl create` sends in protobuf, whatever the server says that it accepts. */
const layouts = new Map<unknown, Layout>([
  ['ConfigMap', { 1: metadata, 2: ['data', '{}string'], 3: ['binaryData', '{}bytes'] }],
  ['Namespace', { 1: metadata, 3: ['status', {}] }],
  ['Secret', { 1: metadata, 2: ['data', '{}bytes'], 3: ['type', 'string'] }],
  ['ServiceAccount', { 1: metadata }],
]);

/** The object in a protobuf body, or `undefined` if it has anything that is not described above. */
export function readProtobuf(body: Buffer): Record<string, unknown> | undefined {
  try {
    const { type, raw } = readMessage(body.subarray('k8s\0'.length), envelope);
    const layout = layouts.get(recordOf(type).kind);
    return (
      layout && { ...recordOf(type), ...readMessage(Buffer.from(raw as string, 'base64'), layout) }
    );
  } catch {
    return undefined;
  }
}

function readMessage(bytes: Buffer, layout: Layout): Record<string, unknown> {
  const message: Record<string, unknown> = {};
  let at = 0;
  const readNumber = (): number => {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = bytes.readUInt8(at++);
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  };
  while (at < bytes.length) {
    const [tag, size] = [readNumber(), readNumber()];
    // Go writes the zero value of every field that is not a pointer.
    if (size === 0) continue;
    const entry = layout[tag >> 3];
    if (!entry || (tag & 7) !== 2 || at + size > bytes.length)
      throw new RangeError('unknown field');
    const [name, part] = entry;
    message[name] = readPart(bytes.subarray(at, (at += size)), part, message[name]);
  }
  return message;
}

function readPart(bytes: Buffer, part: Part, earlier: unknown): unknown {
  if (typeof part === 'object') return readMessage(bytes, part);
  if (part === 'string' || part === 'bytes')
    return bytes.toString(part === 'bytes' ? 'base64' : 'utf8');
  const type = part === '{}bytes' ? 'bytes' : 'string';
  const { key = '', value = '' } = readMessage(bytes, { 1: ['key', 'string'], 2: ['value', type] });
  const map = recordOf(earlier);
  setField(map, key as string, value);
  return map;
}
