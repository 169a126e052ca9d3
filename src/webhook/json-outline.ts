// Measures JSON before it is parsed. Parsed, `[{},{},…]` takes twenty times its bytes.
import { setField, type Fields } from '../objects/json.js';

export interface Size {
  readonly bytes: number;
  /** Commas and opening brackets, of which there is about one for each value. */
  readonly values: number;
  readonly depth: number;
}

/** A list or mapping that has not been parsed. */
export class Part implements Size {
  readonly from: number;
  bytes = 0;
  values = 0;
  depth = 0;

  constructor(from: number) {
    this.from = from;
  }

  in(whole: Buffer): Buffer {
    return whole.subarray(this.from, this.from + this.bytes);
  }
}

export interface Outline {
  /** Of the whole text. */
  readonly size: Size;
  /** Of what `parse` would read. */
  readonly kept: Size;
  /** The first levels, with a `Part` for each list or mapping below them. Throws if it is not JSON. */
  parse(this: void): unknown;
}

const [quote, backslash, comma, openList, closeList, openMap, closeMap] = Buffer.from('"\\,[]{}');

/** Finds the parts below the first `levels`. It stops early if those levels have more than `maxValues`. */
export function outlineJson(text: Buffer, levels: number, maxValues: number): Outline {
  const parts: Part[] = [];
  const size = { bytes: text.length, values: 0, depth: 0 };
  const kept = { bytes: text.length, values: 0, depth: 0 };
  for (let at = 0, depth = 0; at < text.length && kept.values <= maxValues; at++) {
    const byte = text[at];
    if (byte === quote) at = closingQuote(text, at);
    else if (byte === comma) kept.values++;
    else if (byte === closeList || byte === closeMap) depth--;
    else if (byte !== openList && byte !== openMap) continue;
    else if (depth < levels) {
      kept.values++;
      size.depth = Math.max(size.depth, ++depth);
    } else {
      const part = measurePart(text, at);
      // Parts with no comma between them are not JSON, and would not be counted.
      if (parts.push(part) > kept.values) break;
      at += part.bytes - 1;
      kept.bytes -= part.bytes;
      size.values += part.values;
      size.depth = Math.max(size.depth, depth + part.depth);
    }
  }
  size.values += kept.values;
  return {
    size,
    kept,
    parse: () => withParts(JSON.parse(without(parts, text, kept)), parts, levels),
  };
}

function measurePart(text: Buffer, from: number): Part {
  let [at, depth, deepest, values] = [from, 0, 0, 0];
  do {
    const byte = text[at];
    if (byte === quote) at = closingQuote(text, at);
    else if (byte === comma) values++;
    else if (byte === closeList || byte === closeMap) depth--;
    else if (byte === openList || byte === openMap) {
      values++;
      if (++depth > deepest) deepest = depth;
    }
  } while (++at < text.length && depth > 0);
  const bytes = Math.min(at, text.length) - from;
  return Object.assign(new Part(from), { bytes, values, depth: deepest });
}

function closingQuote(text: Buffer, opening: number): number {
  let at = opening + 1;
  while (at < text.length && text[at] !== quote) at += text[at] === backslash ? 2 : 1;
  return at;
}

/** The text with `[n]` in place of the nth part. */
function without(parts: readonly Part[], text: Buffer, kept: Size): string {
  const rest = Buffer.allocUnsafe(kept.bytes + parts.length * `[${parts.length}]`.length);
  let [read, written] = [0, 0];
  for (const [index, { from, bytes }] of parts.entries()) {
    written += text.copy(rest, written, read, from);
    written += rest.write(`[${index}]`, written, 'latin1');
    read = from + bytes;
  }
  return rest.toString('utf8', 0, written + text.copy(rest, written, read));
}

function withParts(value: unknown, parts: readonly Part[], levels: number): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (levels === 0) return parts[(value as [number])[0]];
  if (Array.isArray(value)) return value.map((item) => withParts(item, parts, levels - 1));
  for (const [name, item] of Object.entries(value as Fields))
    setField(value as Record<string, unknown>, name, withParts(item, parts, levels - 1));
  return value;
}
