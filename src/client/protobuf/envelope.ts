// What surrounds objects on the wire: the envelope that names a type, and a watch event.
import { Decoder, type DecodeOptions } from './decoder.js';
import { layoutOfKind, type Layout } from './layouts.js';
import { Undecodable, wireTypes, type Cursor } from './wire.js';

export const magic = 'k8s\0';

interface Span {
  readonly start: number;
  readonly end: number;
}

export function decodeObject(bytes: Buffer, options: DecodeOptions = {}): unknown {
  return objectIn(new Decoder(bytes, options), { start: 0, end: bytes.length });
}

export function decodeEvent(
  bytes: Buffer,
  options: DecodeOptions,
): { type: string; object: unknown } {
  const decoder = new Decoder(bytes, options);
  const [type, holder] = partsOf(decoder, { start: 0, end: bytes.length }, 2);
  const [raw] = partsOf(decoder, holder, 1);
  return { type: nameAt(decoder, type), object: objectIn(decoder, raw) };
}

function objectIn(decoder: Decoder, envelope: Span | undefined): unknown {
  const { start, end } = present(envelope);
  checkMagic(decoder.bytes.subarray(start, end));
  const [type, body, encoding] = partsOf(decoder, { start: start + magic.length, end }, 4);
  if (encoding && encoding.end > encoding.start)
    throw new Undecodable('an object is encoded', true);
  const layout = layoutOfType(decoder, type, '');
  decoder.at = present(body).start;
  return decoder.message(layout, body!.end);
}

export function checkMagic(bytes: Buffer): void {
  if (bytes.toString('latin1', 0, magic.length) !== magic)
    throw new Undecodable('an object does not start with "k8s"');
}

/** The layout that an envelope's first field names, less a suffix such as `List`. */
export function layoutOfType(cursor: Cursor, type: Span | undefined, suffix: string): Layout {
  const [apiVersion, kind] = partsOf(cursor, type, 2);
  const name = nameAt(cursor, kind);
  const layout =
    name.endsWith(suffix) &&
    layoutOfKind(nameAt(cursor, apiVersion), name.slice(0, name.length - suffix.length));
  if (!layout) throw new Undecodable('an object is of an unknown kind', true);
  return layout;
}

/** Where each field lies, in a message whose fields all have a length. */
function partsOf(cursor: Cursor, message: Span | undefined, fields: number): Span[] {
  const { start, end } = present(message);
  const parts: Span[] = [];
  for (cursor.at = start; cursor.at < end;) {
    const number = fieldNumber(cursor.count(end), fields);
    const partEnd = cursor.extent(end);
    parts[number - 1] = { start: cursor.at, end: partEnd };
    cursor.at = partEnd;
  }
  return parts;
}

export function fieldNumber(tag: number, fields: number): number {
  if ((tag & 7) !== wireTypes.delimited || tag < 8) throw new Undecodable('a frame is garbled');
  if (tag >> 3 > fields) throw new Undecodable(`a frame has an unknown field ${tag >> 3}`, true);
  return tag >> 3;
}

function nameAt({ bytes }: Cursor, name: Span | undefined): string {
  const { start, end } = present(name);
  return bytes.toString('latin1', start, Math.min(end, start + 256));
}

function present(part: Span | undefined): Span {
  if (!part) throw new Undecodable('a frame lacks a part');
  return part;
}
