// What surrounds objects on the wire: the envelope that names a type, a list, and a watch event.
import { Decoder, type DecodeOptions } from './decoder.js';
import { layoutOf, layoutOfKind, type Layout } from './layouts.js';
import { Undecodable, wireTypes } from './wire.js';

/** `k8s` and a zero. */
const magic = 0x6b387300;

interface Span {
  readonly start: number;
  readonly end: number;
}

export function knowsKind(apiVersion: string, kind: string): boolean {
  return layoutOfKind(apiVersion, kind) !== undefined;
}

export function decodeObject(bytes: Buffer, options: DecodeOptions = {}): unknown {
  return objectIn(new Decoder(bytes, options), { start: 0, end: bytes.length });
}

/** The items are decoded as they are taken. */
export function decodeList(
  bytes: Buffer,
  options: DecodeOptions,
): { metadata: unknown; items: Iterable<unknown> } {
  const decoder = new Decoder(bytes, options);
  const { layout, body } = open(decoder, { start: 0, end: bytes.length }, 'List');
  const [[metadata] = [], items = []] = partsOf(decoder, body, 2);
  return {
    metadata: messageAt(decoder, layoutOf('meta.v1.ListMeta'), metadata),
    items: (function* () {
      for (const item of items) yield messageAt(decoder, layout, item);
    })(),
  };
}

export function decodeEvent(
  bytes: Buffer,
  options: DecodeOptions,
): { type: string; object: unknown } {
  const decoder = new Decoder(bytes, options);
  const [[type] = [], [holder] = []] = partsOf(decoder, { start: 0, end: bytes.length }, 2);
  const [[raw] = []] = partsOf(decoder, holder, 1);
  return { type: nameAt(decoder, type), object: objectIn(decoder, raw) };
}

function objectIn(decoder: Decoder, envelope: Span | undefined): unknown {
  const { layout, body } = open(decoder, envelope, '');
  return messageAt(decoder, layout, body);
}

function open(
  decoder: Decoder,
  envelope: Span | undefined,
  suffix: string,
): { layout: Layout; body: Span | undefined } {
  const { start, end } = present(envelope);
  if (end - start < 4 || decoder.view.getUint32(start) !== magic)
    throw new Undecodable('an object does not start with "k8s"');
  const [[type] = [], [body] = [], [encoding] = []] = partsOf(
    decoder,
    { start: start + 4, end },
    4,
  );
  if (encoding && encoding.end > encoding.start)
    throw new Undecodable('an object is encoded', true);
  const [[apiVersion] = [], [kind] = []] = partsOf(decoder, type, 2);
  const name = nameAt(decoder, kind);
  const layout =
    name.endsWith(suffix) &&
    layoutOfKind(nameAt(decoder, apiVersion), name.slice(0, name.length - suffix.length));
  if (!layout) throw new Undecodable('an object is of an unknown kind', true);
  return { layout, body };
}

/** Where the values of each field lie, in a message whose fields all have a length. */
function partsOf(decoder: Decoder, message: Span | undefined, fields: number): Span[][] {
  const { start, end } = present(message);
  const parts: Span[][] = [];
  for (decoder.at = start; decoder.at < end;) {
    const tag = decoder.count(end);
    if ((tag & 7) !== wireTypes.delimited || tag < 8) throw new Undecodable('a frame is garbled');
    const partEnd = decoder.extent(end);
    if (tag >> 3 > fields) throw new Undecodable(`a frame has an unknown field ${tag >> 3}`, true);
    // Every object has its metadata, so that empty parts cannot pile up.
    if (partEnd === decoder.at && parts[(tag >> 3) - 1]) throw new Undecodable('an item is empty');
    (parts[(tag >> 3) - 1] ??= []).push({ start: decoder.at, end: partEnd });
    decoder.at = partEnd;
  }
  return parts;
}

function messageAt(decoder: Decoder, layout: Layout, message: Span | undefined): unknown {
  const { start, end } = present(message);
  decoder.at = start;
  return decoder.message(layout, end);
}

function nameAt({ bytes }: Decoder, name: Span | undefined): string {
  const { start, end } = present(name);
  return bytes.toString('latin1', start, Math.min(end, start + 256));
}

function present(part: Span | undefined): Span {
  if (!part) throw new Undecodable('a frame lacks a part');
  return part;
}
