// A CRD's text enters generated code only through these functions.
import { printable } from '../../support/log.js';

export type Literal = string | number | boolean;

export function literal(value: Literal): string {
  if (typeof value !== 'string') return String(value);
  const escaped = JSON.stringify(value)
    .slice(1, -1)
    .replace(/\\.|'/g, (part) => (part === '\\"' ? '"' : part === "'" ? "\\'" : part));
  return `'${oneLine(escaped)}'`;
}

export function propertyName(name: string): string {
  return /^[A-Za-z_$][\w$]*$/.test(name) ? name : literal(name);
}

/** `cert-manager.io` gives `CertManagerIo`. Only ASCII letters and digits are kept. */
export function pascalCase(text: string): string {
  const words = text.match(/[A-Za-z0-9]+/g) ?? [];
  return words.map((word) => word[0]!.toUpperCase() + word.slice(1)).join('');
}

/** The lines of a doc comment, or none if it would be empty. */
export function docComment(text: string, tags: Readonly<Record<string, string>> = {}): string[] {
  const lines = [
    ...commentLines(text),
    ...Object.entries(tags).map(([tag, value]) => [`@${tag}`, ...commentLines(value)].join(' ')),
  ];
  if (lines.length < 2) return lines.map((line) => `/** ${line} */`);
  return ['/**', ...lines.map((line) => ` * ${line}`.trimEnd()), ' */'];
}

function commentLines(text: string): string[] {
  const inert = text
    .trim()
    .replaceAll('\t', '  ')
    .replaceAll('*/', '*\\/')
    // It would be a tag, or a directive to the compiler.
    .replace(/(?<!\w)@/g, '\\@');
  return inert ? inert.split(/\r\n?|\n/).map((line) => oneLine(line.trimEnd())) : [];
}

function oneLine(text: string): string {
  return printable(text).replaceAll('\u2028', '\\u2028').replaceAll('\u2029', '\\u2029');
}
