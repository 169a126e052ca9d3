import { endOfString, parseJson } from './json.js';

/** One document of a file, and where it starts. */
export interface Located {
  readonly value: unknown;
  readonly offset: number;
}

/**
 * Reads JSON objects that follow each other, as `jq` prints them. It stops before the first
 * thing that is not one, or that nests too deeply, and says where that is.
 */
export function readJsonStream(
  text: string,
  maxDepth: number,
): { documents: Located[]; end: number } {
  const documents: Located[] = [];
  const opening = /\s*\{/y;
  let end = 0;
  while (opening.test(text)) {
    const offset = opening.lastIndex - 1;
    const next = endOfObject(text, offset, maxDepth);
    try {
      documents.push({ value: parseJson(text.slice(offset, next)), offset });
    } catch {
      break;
    }
    opening.lastIndex = end = next;
  }
  return { documents, end };
}

/** The offset after the object that starts at `from`, or `from` if there is none. */
function endOfObject(text: string, from: number, maxDepth: number): number {
  for (let at = from, depth = 0; at < text.length && depth <= maxDepth; at++) {
    const character = text[at];
    if (character === '"') at = endOfString(text, at + 1) - 1;
    else if (character === '{' || character === '[') depth++;
    else if ((character === '}' || character === ']') && --depth === 0) return at + 1;
  }
  return from;
}
