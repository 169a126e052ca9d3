import { endOfString, parseJson } from './json.js';
import { causes, maxDepth, maxValues, type Refuse } from './yaml-limits.js';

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
  refuse: Refuse,
): { documents: Located[]; end: number } {
  const documents: Located[] = [];
  const opening = /\s*\{/y;
  let end = 0;
  let values = 0;
  while (opening.test(text)) {
    const offset = opening.lastIndex - 1;
    const { next, count } = measureObject(text, offset);
    values += count;
    if (values > maxValues) refuse(offset, causes.values);
    try {
      documents.push({ value: parseJson(text.slice(offset, next)), offset });
    } catch {
      break;
    }
    opening.lastIndex = end = next;
  }
  return { documents, end };
}

/** The offset after the object that starts at `from`, and about how many values it has. */
function measureObject(text: string, from: number): { next: number; count: number } {
  let count = 0;
  for (let at = from, depth = 0; at < text.length && depth <= maxDepth; at++) {
    const character = text[at];
    if (character === '"') at = endOfString(text, at + 1) - 1;
    else if (character === ',') count++;
    else if (character === '{' || character === '[') [depth, count] = [depth + 1, count + 1];
    else if ((character === '}' || character === ']') && --depth === 0)
      return { next: at + 1, count };
  }
  return { next: from, count: 0 };
}
