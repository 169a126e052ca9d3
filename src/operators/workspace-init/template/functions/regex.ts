import { createRequire } from 'node:module';
import type * as Re2 from 're2js';
import { fail, Fault } from '../fault.js';
import { checkSize, joinBounded, type Budget } from '../limits.js';
import { bufferOf, runesOf, toBytes, toText, type Bytes } from '../values/bytes.js';
import { List } from '../values/value.js';
import { fixed, withMust, type Functions } from './signature.js';

const maxPatternBytes = 10_000;

class SyntaxFault extends Fault {}

/** JavaScript's own expressions can take exponential time, so a template never gets them. */
function compile(pattern: Bytes, budget: Budget): Re2.RE2JS {
  if (pattern.length > maxPatternBytes)
    fail(`the expression is longer than ${maxPatternBytes} bytes`);
  let expression = budget.compiledPatterns.get(pattern);
  if (expression) return expression;
  const { RE2JS, RE2JSSyntaxException } = createRequire(import.meta.url)('re2js') as typeof Re2;
  try {
    expression = RE2JS.compile(toText(pattern));
  } catch (error) {
    if (!(error instanceof RE2JSSyntaxException)) throw error;
    throw new SyntaxFault(`the expression is not valid RE2: ${error.getDescription()}`);
  }
  budget.spend(100 + expression.programSize());
  budget.compiledPatterns.set(pattern, expression);
  return expression;
}

/** Yields one matcher at each match. As in Go, an empty match directly after another is skipped. */
function* matches(pattern: Bytes, text: Bytes, budget: Budget): Generator<Re2.Matcher> {
  const expression = compile(pattern, budget);
  budget.spendBytes(text.length * expression.programSize());
  const matcher = expression.matcher(bufferOf(text));
  let previousEnd = -1;
  for (let at = 0; at <= text.length && matcher.find(at);) {
    budget.checkTime();
    budget.spend(1);
    const end = matcher.end();
    const empty = matcher.start() === end;
    if (!empty || end !== previousEnd) yield matcher;
    previousEnd = end;
    at = empty ? end + (runesOf(text.slice(end, end + 4))[0]?.length ?? 1) : end;
  }
}

function findAll(pattern: Bytes, text: Bytes, limit: number, budget: Budget): Bytes[] {
  const found: Bytes[] = [];
  for (const match of matches(pattern, text, budget)) {
    if (limit === 0 || found.push(text.slice(match.start(), match.end())) === limit) break;
  }
  return found;
}

const isMatch = (pattern: Bytes, text: Bytes, budget: Budget): boolean =>
  findAll(pattern, text, 1, budget).length > 0;

const replacer = (expand: (replacement: Bytes, match: Re2.Matcher, text: Bytes) => Bytes) =>
  fixed(['string', 'string', 'string'], (pattern, text, replacement, budget) => {
    let result = '';
    let at = 0;
    for (const match of matches(pattern, text, budget)) {
      budget.spendBytes(replacement.length);
      result += text.slice(at, match.start()) + expand(replacement, match, text);
      checkSize(result.length);
      at = match.end();
    }
    return result + text.slice(at);
  });

const references = /\$(?:(\$)|([\p{L}\p{Nd}_]+)|\{([\p{L}\p{Nd}_]+)\})|[^][^$]*/gu;

function expandGroups(replacement: Bytes, match: Re2.Matcher, text: Bytes): Bytes {
  const pieces = toText(replacement).matchAll(references);
  return joinBounded(pieces, '', ([piece, dollar, bare, braced]) => {
    const name = bare ?? braced;
    if (name === undefined) return dollar ?? toBytes(piece);
    const named = Object.hasOwn(match.namedGroups, name) ? match.namedGroups[name]! : NaN;
    const group = /^(0|[1-9]\d*)$/.test(name) ? Number(name) : named;
    if (!(group <= match.groupCount()) || match.start(group) < 0) return '';
    return text.slice(match.start(group), match.end(group));
  });
}

function split(pattern: Bytes, text: Bytes, limit: number, budget: Budget): Bytes[] | null {
  compile(pattern, budget);
  if (limit === 0) return null;
  if (pattern && !text) return [''];
  const parts: Bytes[] = [];
  let [from, lastStart] = [0, 0];
  for (const match of matches(pattern, text, budget)) {
    if (parts.length === limit - 1) break;
    lastStart = match.start();
    if (match.end() > 0) parts.push(text.slice(from, lastStart));
    from = match.end();
  }
  return lastStart === text.length ? parts : [...parts, text.slice(from)];
}

export const regex: Functions = {
  ...withMust({
    regexFind: fixed(
      ['string', 'string'],
      (by, text, budget) => findAll(by, text, 1, budget)[0] ?? '',
    ),
    regexFindAll: fixed(['string', 'string', 'int'], (...args) => {
      const found = findAll(...args);
      return new List(found.length > 0 ? found : null, 'string');
    }),
    regexReplaceAll: replacer(expandGroups),
    regexReplaceAllLiteral: replacer((replacement) => replacement),
    regexSplit: fixed(['string', 'string', 'int'], (...args) => new List(split(...args), 'string')),
  }),
  mustRegexMatch: fixed(['string', 'string'], isMatch),
  regexMatch: fixed(['string', 'string'], (...args) => {
    try {
      return isMatch(...args);
    } catch (error) {
      if (error instanceof SyntaxFault) return false;
      throw error;
    }
  }),
  regexQuoteMeta: fixed(['string'], (text) => text.replace(/[\\.+*?()|[\]{}^$]/g, '\\$&')),
};
