// What a YAML or JSON file may hold. Within these limits, reading it fits in a heap of 256 MB.
import { formatSize } from '../support/size.js';

export const maxSize = 32 * 2 ** 20;
export const maxDepth = 200;
export const maxLines = 2_000_000;
export const maxValues = 1_000_000;
/** The library's syntax tree and nodes take about 400 bytes for each token. */
export const maxTokens = 300_000;
/** The library builds a quoted value one character at a time, at 32 bytes or more for each. */
export const maxInlineLength = 2 * 2 ** 20;
export const maxAliasedValues = 250_000;

export const causes = {
  depth: `values nest more than ${maxDepth} levels deep`,
  values: `there are more than ${maxValues} values; split the file`,
  tokens: `one document, or one item of its list, has more than ${maxTokens} tokens; split it, or use JSON`,
  inline: `a value is longer than ${formatSize(maxInlineLength)}; write it as a block (|), or use JSON`,
  aliases: `aliases expand to more than ${maxAliasedValues} values or ${formatSize(maxSize)}`,
};

export type Refuse = (offset: number, cause: string) => never;

export const lineEnd = /\r\n?|\n/g;
/** Every value follows one of these. Counting them also in text is far quicker than parsing. */
export const valueMark = /[,[{]|[-:?]\s/g;

/** The offset of the first match after `limit` of them, if there is one. */
export function offsetPast(limit: number, pattern: RegExp, text: string): number | undefined {
  if (text.length <= limit) return undefined;
  const search = new RegExp(pattern);
  for (let count = 0; count <= limit; count++) if (!search.test(text)) return undefined;
  return search.lastIndex - 1;
}
