import { fail } from '../fault.js';
import type { Bytes } from '../values/bytes.js';
import { Int, Struct, type Value } from '../values/value.js';
import { fixed, type Functions } from './signature.js';

const maxBytes = 1000;
const identifiers = '[\\da-zA-Z-]+(?:\\.[\\da-zA-Z-]+)*';
const shape = (part: string): string =>
  `v?(${part})(?:\\.(${part}))?(?:\\.(${part}))?(?:-(${identifiers}))?(?:\\+(${identifiers}))?`;
const versionPattern = new RegExp(`^${shape('\\d+')}$`);
const suffixPattern = new RegExp(`^(?=[^]{0,${maxBytes}}$)(?:${identifiers})?$`);
const partial = shape('\\d+|[xX*]');
const conditionPattern = new RegExp(`^(!=|>=|=>|<=|=<|~>|[=<>~^]?)${partial}$`);

const order = <T>(a: T, b: T): number => (a < b ? -1 : a > b ? 1 : 0);
const isNumeric = (identifier: string): boolean => /^\d+$/.test(identifier);

function comparePrereleases(a: string, b: string): number {
  if (!a || !b) return order(!a, !b);
  const [left, right] = [a.split('.'), b.split('.')];
  for (const [at, x] of left.slice(0, right.length).entries()) {
    const y = right[at]!;
    if (x === y) continue;
    if (isNumeric(x) && isNumeric(y)) return order(BigInt(x), BigInt(y));
    return order(isNumeric(y), isNumeric(x)) || order(x, y);
  }
  return order(left.length, right.length);
}

class Version extends Struct {
  readonly type = '*semver.Version';
  readonly fields: ReadonlyMap<string, Value>;
  readonly numbers: readonly bigint[];
  readonly prerelease: string;
  readonly metadata: string;

  constructor(numbers: readonly bigint[], prerelease = '', metadata = '', original?: string) {
    const text =
      numbers.join('.') + (prerelease && `-${prerelease}`) + (metadata && `+${metadata}`);
    super(text);
    if (prerelease.split('.').some((identifier) => /^0\d+$/.test(identifier))) {
      fail('a number in a prerelease starts with 0');
    }
    this.numbers = numbers;
    this.prerelease = prerelease;
    this.metadata = metadata;
    this.fields = new Map<string, Value>([
      ...['Major', 'Minor', 'Patch'].map(
        (name, at) => [name, new Int(numbers[at]!, 'uint64')] as const,
      ),
      ['Prerelease', prerelease],
      ['Metadata', metadata],
      ['Original', original ?? text],
      ['String', text],
    ]);
  }

  /** Compares the first `count` numbers only. */
  compareNumbers(other: Version, count: number): number {
    const orders = this.numbers.slice(0, count).map((n, at) => order(n, other.numbers[at]));
    return orders.find(Boolean) ?? 0;
  }

  compare(other: Version): number {
    return this.compareNumbers(other, 3) || comparePrereleases(this.prerelease, other.prerelease);
  }

  override method(name: string): ((args: readonly Value[]) => Value) | undefined {
    const verdict = comparisons.get(name);
    if (verdict) {
      return ([other, ...more]) =>
        other instanceof Version && more.length === 0
          ? verdict(this.compare(other))
          : fail(`.${name} takes one version`);
    }
    if (name === 'SetPrerelease' || name === 'SetMetadata') {
      return ([text, ...more]) => {
        if (typeof text !== 'string' || more.length > 0 || !suffixPattern.test(text))
          return fail(`.${name} takes one string of identifiers, such as "rc.1"`);
        return name === 'SetPrerelease'
          ? new Version(this.numbers, text, this.metadata)
          : new Version(this.numbers, this.prerelease, text);
      };
    }
    const position = ['IncMajor', 'IncMinor', 'IncPatch'].indexOf(name);
    if (position < 0) return undefined;
    // The next patch after a prerelease is its release.
    const step = position === 2 && this.prerelease ? 0n : 1n;
    const next = this.numbers.map((n, at) => (at < position ? n : at === position ? n + step : 0n));
    return (args) => (args.length > 0 ? fail(`.${name} takes no arguments`) : new Version(next));
  }
}

const comparisons = new Map<string, (order: number) => Value>([
  ['Compare', (sign) => new Int(sign)],
  ['Equal', (sign) => sign === 0],
  ['LessThan', (sign) => sign < 0],
  ['LessThanEqual', (sign) => sign <= 0],
  ['GreaterThan', (sign) => sign > 0],
  ['GreaterThanEqual', (sign) => sign >= 0],
]);

function parseVersion(text: Bytes): Version {
  const match = text.length <= maxBytes && versionPattern.exec(text);
  if (!match) return fail('the text is not a semantic version');
  const numbers = [1, 2, 3].map((at) => BigInt(match[at] ?? 0));
  return new Version(numbers, match[4], match[5], text);
}

/** One condition, such as `>=1.2` or `^1.x`. */
function satisfies(version: Version, condition: string): boolean {
  const match = conditionPattern.exec(condition) ?? fail('the constraint is malformed');
  const operator = match[1];
  /** How many numbers are given before the first wildcard. */
  const given = [2, 3, 4, 0].findIndex((at) => !at || !isNumeric(match[at] ?? ''));
  const numbers = [0, 1, 2].map((at) => (at < given ? BigInt(match[at + 2]!) : 0n));
  const bound = new Version(numbers, match[5]);
  const sign = version.compare(bound);
  if (operator === '!=' && given === 3) return sign !== 0;
  if (version.prerelease && !bound.prerelease) return false;

  const within = (count: number) => sign >= 0 && version.compareNumbers(bound, count) === 0;
  const beyond = given === 1 || given === 2 ? version.compareNumbers(bound, given) : sign;
  switch (operator) {
    case '!=':
      return beyond !== 0 || (given === 2 && version.prerelease !== bound.prerelease);
    case '>':
      return beyond > 0;
    case '<':
      return sign < 0;
    case '>=':
    case '=>':
      return sign >= 0;
    case '<=':
    case '=<':
      return (given === 0 ? version.compareNumbers(bound, 2) : beyond) <= 0;
    case '~':
    case '~>':
      return within(given === 3 && !numbers.some(Boolean) ? 0 : Math.min(given, 2));
    case '^':
      return within(numbers.findIndex((n, at) => n > 0n || at === given - 1) + 1 || 3);
    default:
      return given === 3 ? sign === 0 : within(given);
  }
}

function conditionsOf(alternative: string): string[] {
  return alternative
    .trim()
    .replace(/([^\s,]+)\s+-\s+([^\s,]+)/g, '>=$1 <=$2')
    .replace(/([=<>~^])\s+/g, '$1')
    .split(/\s*,\s*|\s+/);
}

export const semver: Functions = {
  semver: fixed(['string'], parseVersion),
  semverCompare: fixed(['string', 'string'], (constraint, text, budget) => {
    if (constraint.length > maxBytes) fail(`the constraint is longer than ${maxBytes} bytes`);
    budget.spend(constraint.length);
    const version = parseVersion(text);
    // Every condition is judged, so that a malformed one is an error whatever the version.
    const verdicts = constraint
      .split('||')
      .map((alternative) => conditionsOf(alternative).map((each) => satisfies(version, each)));
    return verdicts.some((all) => all.every(Boolean));
  }),
};
