/*
 * Reads YAML in which a tenant's text cannot be syntax.
 *
 * The parser never sees that text. It gets a skeleton: the author's bytes, with a placeholder for each
 * stretch of the tenant's. The stretches go back into the parsed strings afterwards. So the documents,
 * mappings and lists are those of the skeleton, whatever the tenant wrote.
 *
 * What can go wrong: a tenant's key may equal another key of its mapping, which would replace a field.
 * That fails, unless the later key is the author's, which then wins. A stretch in a comment is dropped,
 * and one in an anchor or a tag is not resolved. An empty stretch has a placeholder like any other.
 */
import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { parseYaml, type ScalarListener, type ScalarStyle } from '../../../yaml.js';
import { isRecord } from '../../shared.js';
import { fail } from './fault.js';
import { fromCodePoint, shortEscapes, toBytes, toText, type Bytes } from './values/bytes.js';
import { emptyText, marked, origins, runsOf, unmarked, withoutEmptyText } from './values/origin.js';

const maxHoles = 100_000;

interface Hole {
  readonly text: Bytes;
  /** Of its placeholder in the skeleton. */
  readonly column: number;
  /** Of the scalar that holds it. JSON has only double quotes, and reports no styles. */
  style: ScalarStyle;
}

export interface FillOptions {
  /** Gives a string's final form, from bytes that still have their origins. */
  finish(this: void, bytes: Bytes): string;
  /** Gives the final form of a number that the tenant's text spells. */
  finishNumber?(this: void, number: number): unknown;
  /** Whether the value at this path can only be a string. */
  isText?(this: void, path: readonly string[]): boolean;
}

export class Skeleton {
  readonly text: string;
  readonly #holes: Hole[] = [];
  /** Not base64 and not valid after a backslash, so that neither can garble it unnoticed. */
  readonly #prefix = `q${randomUUID().slice(0, 8)}_`;
  readonly #placeholder = new RegExp(`${this.#prefix}(\\d+)_`, 'g');

  constructor(given: Bytes) {
    const output = withoutIdleLines(given);
    let [column, end] = [0, 0];
    this.text = toText(
      output.replace(/[\u0100-\uffff]+/g, (text, at: number) => {
        const before = toText(output.slice(end, at));
        const newline = before.lastIndexOf('\n');
        column = newline < 0 ? column + before.length : before.length - newline - 1;
        const placeholder = `${this.#prefix}${this.#holes.length}_`;
        if (this.#holes.push({ text, column, style: 'double' }) > maxHoles)
          fail(`the output holds more than ${maxHoles} pieces of the tenant's text`);
        column += placeholder.length;
        end = at + text.length;
        return placeholder;
      }),
    );
  }

  /** To be passed to the parser. */
  readonly onScalar: ScalarListener = (text, style) => {
    if (!this.hasHole(text)) return;
    for (const hole of this.#holesIn(text)) hole.style = style;
  };

  hasHole(text: string): boolean {
    return text.includes(this.#prefix);
  }

  /** A parsed part of the skeleton, with the tenant's text put back. */
  fill(value: unknown, options: FillOptions, path: readonly string[] = []): unknown {
    if (Array.isArray(value)) return value.map((it) => this.fill(it, options, [...path, '[]']));
    if (isRecord(value)) return this.#fillMapping(value, options, path);
    if (typeof value !== 'string') return value;
    const bytes = this.#fillText(value);
    const isBare = this.hasHole(value) && this.#holesIn(value)[0]?.style === 'plain';
    const typed = isBare && !options.isText?.(path) ? numberOrBoolean(unmarked(bytes)) : undefined;
    // Some lists give `""` a wide meaning: in `resourceNames` it allows listing every object.
    if (isBare && path.at(-1) === '[]' && unmarked(bytes) === '')
      fail(
        `the tenant's text is empty, and would be an item of ${describe(path.slice(0, -1))}; give it a default, or leave it out with if`,
      );
    if (typed === undefined) return options.finish(bytes);
    return (
      (typeof typed === 'boolean' ? undefined : options.finishNumber?.(Number(typed))) ?? typed
    );
  }

  #fillMapping(mapping: object, options: FillOptions, path: readonly string[]): object {
    const filled = new Map<string, [string, unknown]>();
    for (const [key, item] of Object.entries(mapping)) {
      const bytes = this.#fillText(key);
      const name = toText(unmarked(bytes));
      const value = this.fill(item, options, [...path, name]);
      if (
        filled.has(name) &&
        this.hasHole(key) &&
        !isDeepStrictEqual(filled.get(name)![1], value)
      ) {
        const where = describe(path);
        fail(`the tenant's text repeats the key ${JSON.stringify(name.slice(0, 80))} in ${where}`);
      }
      filled.set(name, [options.finish(bytes), value]);
    }
    return Object.fromEntries(filled.values());
  }

  #holesIn(text: string): Hole[] {
    return Array.from(text.matchAll(this.#placeholder), ([, id]) => this.#holes[Number(id)]!);
  }

  #fillText(text: string): Bytes {
    if (!this.hasHole(text)) return toBytes(text);
    const parts = text.split(this.#placeholder);
    let column = 0;
    const pieces = parts.map((part, at) => {
      if (at % 2 === 0) {
        const newline = part.lastIndexOf('\n');
        column = newline < 0 ? column + part.length : part.length - newline - 1;
        return toBytes(part);
      }
      const hole = this.#holes[Number(part)]!;
      const isLast = at === parts.length - 2 && /^\n?$/.test(parts.at(-1)!);
      const piece = textOf(hole, hole.column - column, isLast);
      column += this.#prefix.length + part.length + 1;
      return piece;
    });
    return pieces.join('');
  }
}

const describe = (path: readonly string[]): string =>
  path.join('.').replaceAll('.[]', '[]') || 'the document';

/** An empty text on a line by itself keeps its place only where the line above asks for a value. */
function withoutIdleLines(output: Bytes): Bytes {
  if (!output.includes(emptyText)) return output;
  let isValueDue = false;
  const lines = output.split('\n').map((line) => {
    const bare = withoutEmptyText(line);
    if (!isValueDue && /^[ \t\r]*$/.test(bare)) return bare;
    if (!/^[ \t\r]*(?:#|$)/.test(line))
      isValueDue = /(?:[:,[{]|(?:^| )-)[ \t\r]*(?:#|$)/.test(line);
    return line;
  });
  return lines.join('\n');
}

/** The tenant's text as its scalar holds it. The template's own escaping and indenting are undone. */
function textOf({ text, style }: Hole, blockIndent: number, isLast: boolean): Bytes {
  const isBlock = style === 'literal' || style === 'folded';
  // The block's header says how it ends, as it would for indented lines of the author's.
  const body = isBlock && isLast ? withoutFinalBlankLines(text) : text;
  const pieces = Array.from(runsOf(body), ({ origin, bytes }) => {
    if (origin === origins.margin)
      return marked(style === 'literal' ? bytes.slice(blockIndent) : '', origins.tenant);
    const isQuoted = origin === origins.escaped && style === 'double';
    return isQuoted ? marked(unescape(bytes), origins.blended) : marked(bytes, origin);
  });
  return pieces.join('');
}

function withoutFinalBlankLines(text: Bytes): Bytes {
  const space = marked(' ', origins.margin);
  let end = text.length;
  while (text[end - 1] === space) {
    while (text[end - 1] === space) end--;
    end--;
  }
  return text.slice(0, Math.max(end, 0));
}

/** Undoes the escapes of `quote` and `toJson`. */
function unescape(bytes: Bytes): Bytes {
  return bytes.replace(/\\(x[\da-f]{2}|u[\da-f]{4}|U[\da-f]{8}|[^]?)/g, (_, escape: string) => {
    if (escape.length > 1) return fromCodePoint(parseInt(escape.slice(1), 16));
    if (escape === '"' || escape === '\\') return escape;
    const character = escape && shortEscapes.characters[shortEscapes.letters.indexOf(escape)];
    return character || fail("the tenant's text was changed after it was quoted; quote it last");
  });
}

/** As in `replicas: {{ .Labels.size }}`. A word that would be null stays text, since null removes a field. */
function numberOrBoolean(bytes: Bytes): unknown {
  if (!/^(?:[-+]?\.?\d[\w.+-]{0,64}|y|n|yes|no|on|off|true|false)$/i.test(bytes)) return undefined;
  const [value] = parseYaml(bytes);
  return typeof value === 'string' ? undefined : value;
}
