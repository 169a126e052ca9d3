import { toBytes, toText } from '../values/bytes.js';
import { fixed, type Functions } from './signature.js';

const ofText = (change: (text: string) => string) =>
  fixed(['string'], (bytes, budget) => {
    budget.spendBytes(4 * bytes.length);
    return toBytes(change(toText(bytes)));
  });

/** Go maps one character to one, whatever its neighbours: `ß` stays, and `İ` becomes `i`. */
const upper = (text: string): string =>
  text.replace(/[a-z]+|\P{ASCII}/gu, (part) => {
    const changed = part.toUpperCase();
    return changed.length === part.length ? changed : part;
  });
const lower = (text: string): string =>
  text.replace(/[A-Z]+|\P{ASCII}/gu, (part) => part.toLowerCase().slice(0, part.length));

const connector = '[-_\\p{White_Space}]';
const letter = '[^\\P{L}\\p{Lu}\\u3400-\\u4d85\\u4e00-\\u9fcc\\u{20000}-\\u{2b81d}]';
const capitalized = `\\p{Lu}${letter}+|\\p{Lu}+(?!${letter})`;
const other = `(?:(?!${connector}|${letter}|[\\p{Lu}\\p{N}\\p{P}])[^])+`;
/** A number with letters after it, as in `2xx`, is a word. A bare one stays with the word before. */
const words = new RegExp(
  `(?<gap>${connector}+|\\p{P}+)|\\p{N}(?:${letter}|\\p{N})*` +
    `|(?:${capitalized}|${letter}+|${other})(?:\\p{N}+(?!${letter}|\\p{N}))?`,
  'gu',
);

function delimited(text: string, delimiter: string): string {
  let result = '';
  let afterWord = false;
  for (const { 0: part, groups } of text.matchAll(words)) {
    const isWord = groups?.gap === undefined;
    if (isWord) result += (afterWord ? delimiter : '') + lower(part);
    else result += part.replace(/^[-_\p{White_Space}]+/u, (gap) => delimiter.repeat(gap.length));
    afterWord = isWord;
  }
  return result;
}

/** Each word loses one connector before it and gets a capital; more capitals after that are lowered. */
function camel(text: string): string {
  return text.replace(
    /([-_\p{White_Space}]*)(?:(\p{Lu})(\p{Lu}*)|([^])|$)([^-_\p{White_Space}]*)/gu,
    (_, gap: string, capital?: string, more = '', first = '', rest = '', at = 0) => {
      const word = (capital ?? upper(first)) + lower(more) + rest;
      return (at > 0 && word ? gap.slice(0, -1) : gap) + word;
    },
  );
}

const afterSpace = /(?<!\P{White_Space})\P{White_Space}/gu;
const afterSeparator = /(?<=^|[^\w\P{ASCII}]|\p{White_Space})[^]/gu;

export const casing: Functions = {
  upper: ofText(upper),
  lower: ofText(lower),
  title: ofText((text) => text.replace(afterSeparator, upper)),
  untitle: ofText((text) => text.replace(afterSpace, lower)),
  initials: ofText((text) => text.match(afterSpace)?.join('') ?? ''),
  nospace: ofText((text) => text.replace(/\p{White_Space}/gu, '')),
  snakecase: ofText((text) => delimited(text, '_')),
  kebabcase: ofText((text) => delimited(text, '-')),
  camelcase: ofText(camel),
};
