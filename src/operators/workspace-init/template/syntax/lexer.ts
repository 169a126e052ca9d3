import { fail } from '../fault.js';
import { maxTokens } from '../limits.js';

export interface Token {
  readonly type:
    | 'text'
    | 'open'
    | 'close'
    | 'word'
    | 'field'
    | 'variable'
    | 'string'
    | 'character'
    | 'number'
    | 'symbol'
    | 'eof';
  readonly text: string;
  readonly line: number;
  /** Whether white space comes before it. */
  readonly spaced: boolean;
}

const space = /[ \t\r\n]*/y;
const leftTrim = /-[ \t\r\n]/y;
const close = /[ \t\r\n]*[ \t\r\n]-\}\}|\}\}/y;
const afterName = /[ \t\r\n.,|:()]|\}\}|$/y;
const patterns: readonly (readonly [Token['type'], RegExp])[] = [
  ['number', /(?:[+-]|(?=\.?\d))(?:[ep][+-]|[\p{L}\p{Nd}_.])*/iuy],
  ['field', /\.[\p{L}\p{Nd}_]*/uy],
  ['variable', /\$[\p{L}\p{Nd}_]*/uy],
  ['word', /[\p{L}\p{Nd}_]+/uy],
  ['string', /"[^"\\\n]*(?:\\[^\n][^"\\\n]*)*"|`[^`]*`/y],
  ['character', /'[^'\\\n]*(?:\\[^\n][^'\\\n]*)*'/y],
  ['symbol', /:=|[=|(),]/y],
];

/** The tokens of a template, with comments dropped and white space trimmed where it asks. */
export function tokenize(source: string): Token[] {
  const tokens: Token[] = [];
  let at = 0;
  let line = 1;

  const peek = (pattern: RegExp): string | undefined => {
    pattern.lastIndex = at;
    return pattern.exec(source)?.[0];
  };
  const advance = (to: number): void => {
    for (; at < to; at++) if (source[at] === '\n') line++;
  };
  const skip = (pattern: RegExp): string => {
    const text = peek(pattern) ?? '';
    advance(at + text.length);
    return text;
  };
  const emit = (type: Token['type'], text: string, spaced = false): void => {
    if (tokens.length >= maxTokens)
      fail(`the template has more than ${maxTokens} tokens; split it`, line);
    tokens.push({ type, text, line, spaced });
  };
  const skipClose = (): boolean => {
    const text = skip(close);
    if (text.length > 2) skip(space);
    return text !== '';
  };

  const comment = (): void => {
    const end = source.indexOf('*/', at + 2);
    if (end < 0) fail('a comment is not closed', line);
    advance(end + 2);
    if (!peek(/[ \t\r\n]-\}\}|\}\}/y)) fail('}} must follow the end of a comment directly', line);
    skipClose();
  };

  const token = (spaced: boolean): void => {
    for (const [type, pattern] of patterns) {
      const text = peek(pattern);
      if (!text) continue;
      emit(type, text, spaced);
      advance(at + text.length);
      const isName = type === 'field' || type === 'variable' || type === 'word';
      if (!isName || peek(afterName) !== undefined) return;
      const hint = source[at] === '-' ? '; for a key with a dash, write index .map "a-b"' : '';
      fail(`unexpected ${JSON.stringify(source[at])} after ${text}${hint}`, line);
    }
    if (peek(/["'`]/y)) fail('a string is not closed', line);
    fail(`unexpected ${JSON.stringify(source[at])} in an action`, line);
  };

  const action = (): void => {
    const opened = line;
    emit('open', '{{');
    while (!skipClose()) {
      const spaced = skip(space) !== '';
      if (at === source.length) fail('an action is not closed with }}', opened);
      if (!source.startsWith('}}', at)) token(spaced);
    }
    tokens.push({ type: 'close', text: '}}', line: tokens.at(-1)!.line, spaced: false });
  };

  for (let open; (open = source.indexOf('{{', at)) >= 0;) {
    let end = open;
    leftTrim.lastIndex = open + 2;
    const trims = leftTrim.test(source);
    if (trims) while (end > at && ' \t\r\n'.includes(source[end - 1]!)) end--;
    if (end > at) emit('text', source.slice(at, end));
    advance(open + (trims ? 4 : 2));
    if (source.startsWith('/*', at)) comment();
    else action();
  }
  if (at < source.length) emit('text', source.slice(at));
  advance(source.length);
  emit('eof', '');
  return tokens;
}
