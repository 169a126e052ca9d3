import { isIP, isIPv4, isIPv6 } from 'node:net';

const matches = (pattern: RegExp) => (text: string) => pattern.test(text);
const uuid = /^[0-9a-f]{8}-?[0-9a-f]{4}-?[0-9a-f]{4}-?[0-9a-f]{4}-?[0-9a-f]{12}$/i;
const timeOfDay = /^([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?(z|[+-]\d\d:\d\d)$/i;

function isDate(text: string): boolean {
  const time = /^\d{4}-\d\d-\d\d$/.test(text) ? Date.parse(text) : NaN;
  return !Number.isNaN(time) && new Date(time).toISOString().startsWith(text);
}

function isCidr(text: string): boolean {
  const [, address = '', bits] = /^([^/]+)\/(\d{1,3})$/.exec(text) ?? [];
  return isIP(address) !== 0 && Number(bits) <= (isIPv4(address) ? 32 : 128);
}

const checks = new Map<string, (text: string) => boolean>([
  ['byte', (text) => text.length % 4 === 0 && /^[A-Za-z0-9+/]+={0,2}$/.test(text)],
  ['cidr', isCidr],
  ['date', isDate],
  [
    'datetime',
    (text) =>
      isDate(text.slice(0, 10)) && /^t$/i.test(text.charAt(10)) && timeOfDay.test(text.slice(11)),
  ],
  ['duration', matches(/^[+-]?0$|\d\s*(ns|us|µs|ms|s|m|h|d|w|nano|micro|milli)/i)],
  ['email', matches(/^([^@<>]*<)?[^\s@<>]+@[^\s@<>]+>?$/)],
  [
    'hostname',
    (text) =>
      text.length <= 255 &&
      text.split('.').every(matches(/^[\p{L}\d]([-\p{L}\d]{0,61}[\p{L}\d])?$/u)),
  ],
  ['ipv4', isIPv4],
  ['ipv6', isIPv6],
  ['mac', matches(/^[0-9a-f]{2}([:-][0-9a-f]{2}){5}(([:-][0-9a-f]{2}){2})?$/i)],
  ['uri', matches(/^(\/|[a-z][a-z0-9+.-]*:)/i)],
  ['uuid', matches(uuid)],
]);

/** Whether a string has a schema's `format`. Formats that are not known here accept anything. */
export function hasFormat(text: string, format: string): boolean {
  return checks.get(format.replaceAll('-', ''))?.(text) ?? true;
}

const posixClasses: Readonly<Record<string, string>> = {
  alnum: 'A-Za-z0-9',
  alpha: 'A-Za-z',
  digit: '0-9',
  lower: 'a-z',
  space: '\\s',
  upper: 'A-Z',
  word: '\\w',
  xdigit: '0-9A-Fa-f',
};

/** A schema's `pattern`, which is in Go's syntax. `undefined` if it cannot be used here. */
export function compilePattern(pattern: string): RegExp | undefined {
  const [, anchor = '', flags = '', rest = pattern] =
    /^(\^?)\(\?([ims]+)\)(.*)$/s.exec(pattern) ?? [];
  const source = (anchor + rest)
    .replace(/\[:(\w+):]/g, (whole, name: string) => posixClasses[name] ?? whole)
    .replace(/\\./gs, (escape) => (escape === '\\A' ? '^' : escape === '\\z' ? '$' : escape))
    .replaceAll('(?P<', '(?<');
  try {
    return new RegExp(source, /\\p\{/i.test(source) ? `${flags}u` : flags);
  } catch {
    return undefined;
  }
}
