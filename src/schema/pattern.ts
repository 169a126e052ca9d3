import { refuse } from './node.js';

// The longest counted repetition that Go's regular expressions allow.
const maxRepeats = 1000;

const token =
  /\\u[dD][89abAB][\da-fA-F]{2}\\u[\da-fA-F]{4}|\\u[\da-fA-F]{4}|\\[upP]\{[^}]*\}|\\c[A-Za-z]|\\[^]|\[:\^?[a-z]+:\]|\[\^?\]?|\(\?<?[=!]|\{\d+(?:,\d*)?\}|[^]/gu;

/** A JavaScript pattern in the syntax of the API server (RE2). One in that syntax stays as it is. */
export function serverPattern(pattern: string, path: string): string {
  const lacks = (what: string): never =>
    refuse(
      path,
      `the pattern /${pattern}/ has ${what}, which the API server's regular expressions (RE2) lack; rewrite it, or use a CEL rule`,
    );
  let inClass = false;
  return pattern.replace(token, (part) => {
    if (part.startsWith('\\')) return serverEscape(part, inClass, lacks);
    if (inClass) {
      if (part.endsWith(']') && !part.startsWith('[:')) inClass = false;
      return part;
    }
    if (part === '[^]') return '[\\s\\S]';
    if (part === '[]') return '[^\\s\\S]';
    if (part === '[' || part === '[^') inClass = true;
    if (part.startsWith('(?')) lacks('a lookahead or lookbehind');
    if (part.startsWith('{') && part.match(/\d+/g)?.some((count) => Number(count) > maxRepeats)) {
      lacks(`a count above ${maxRepeats}`);
    }
    return part;
  });
}

function serverEscape(escape: string, inClass: boolean, lacks: (what: string) => never): string {
  const byCode = (code: number): string => `\\x{${code.toString(16)}}`;
  const letter = escape[1]!;
  if (/[1-9k]/.test(letter) && !inClass) lacks('a backreference');
  if (escape.startsWith('\\u{')) return `\\x${escape.slice(2)}`;
  if (letter === 'u' && escape.length > 2) {
    return byCode((JSON.parse(`"${escape}"`) as string).codePointAt(0)!);
  }
  if (letter === 'c' && escape.length > 2) return byCode(escape.charCodeAt(2) % 32);
  if (letter === 'b' && inClass) return byCode(8);
  if (/^\\[pP]\{/.test(escape)) {
    const name = escape.slice(3, -1).replace(/^(Script|sc|General_Category|gc)=/, '');
    if (!/^([A-Z][a-z]?|Any)$/.test(name) && !isScript(name)) lacks(`the property ${escape}`);
    return `\\${letter}{${name}}`;
  }
  // RE2 refuses a backslash before a character outside ASCII.
  return letter > '\x7f' ? escape.slice(1) : escape;
}

function isScript(name: string): boolean {
  try {
    return Boolean(new RegExp(`\\p{Script=${name}}`, 'u'));
  } catch {
    return false;
  }
}
