import { KubeloopError, quote } from '../support/errors.js';
import { formatSize } from '../support/size.js';
import { field } from './json.js';
import { isLabelValue, isQualifiedName } from './names.js';
import type { StringMap } from './types.js';

/** As much as a server takes in the headers of a request. */
export const maxSelectorLength = 2 ** 20;

/** A label selector as it stands in objects. */
export interface LabelSelector {
  readonly matchLabels?: StringMap;
  readonly matchExpressions?: readonly {
    readonly key: string;
    readonly operator: string;
    readonly values?: readonly string[];
  }[];
}

/** Selects by label: `{app: 'web'}`, `'app=web,tier in (a,b)'`, or `{matchLabels, matchExpressions}`. */
export type LabelQuery = string | StringMap | LabelSelector;

export interface LabelRequirement {
  readonly key: string;
  readonly operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist' | 'Gt' | 'Lt';
  readonly values: readonly string[];
}

/** The checked requirements of a selector. None means that everything matches. */
export function parseLabels(selector: LabelQuery | undefined): LabelRequirement[] {
  if (selector === undefined || selector === null) return [];
  if (typeof selector === 'string') return parseLabelText(selector).map(checked);
  const { matchLabels, matchExpressions } = isStructured(selector)
    ? selector
    : { matchLabels: selector, matchExpressions: [] };
  return [
    ...Object.entries(matchLabels ?? {}).map(([key, value]) => ({
      key,
      operator: 'In',
      values: [value],
    })),
    ...(matchExpressions ?? []),
  ].map(checked);
}

/**
 * Whether a set of labels is selected.
 *
 * @example
 * ```ts
 * import { matchesLabels } from 'kubeloop';
 *
 * matchesLabels('tier in (web,api)', { tier: 'web' }); // true
 * matchesLabels({ tier: 'db' }, { tier: 'web' }); // false
 * ```
 */
export function matchesLabels(selector: LabelQuery, labels: StringMap | undefined): boolean {
  return meetsLabels(parseLabels(selector), labels);
}

export function meetsLabels(
  requirements: readonly LabelRequirement[],
  labels: StringMap | undefined,
): boolean {
  return requirements.every(({ key, operator, values }) => {
    const value = field(labels, key) as string | undefined;
    if (value === undefined) return operator === 'NotIn' || operator === 'DoesNotExist';
    switch (operator) {
      case 'In':
        return values.includes(value);
      case 'NotIn':
        return !values.includes(value);
      case 'Exists':
        return true;
      case 'DoesNotExist':
        return false;
      case 'Gt':
        return isInteger(value) && BigInt(value) > BigInt(values[0]!);
      case 'Lt':
        return isInteger(value) && BigInt(value) < BigInt(values[0]!);
    }
  });
}

function isInteger(text: string): boolean {
  return /^\d+$/.test(text) && BigInt(text) < 2n ** 63n;
}

/** Whether everything that `narrow` selects is certain to be selected by `wide`. */
export function impliesLabels(
  narrow: readonly LabelRequirement[],
  wide: readonly LabelRequirement[],
): boolean {
  return wide.every((needed) => narrow.some((given) => implies(given, needed)));
}

function implies(given: LabelRequirement, needed: LabelRequirement): boolean {
  if (given.key !== needed.key) return false;
  if (given.operator === 'In') {
    return given.values.every((value) => meetsLabels([needed], { [given.key]: value }));
  }
  if (given.operator === 'DoesNotExist') return meetsLabels([needed], {});
  return given.operator === needed.operator && needed.values.every((v) => given.values.includes(v));
}

/** The text for a `labelSelector` parameter, the same whatever the order of the requirements. */
export function formatLabels(requirements: readonly LabelRequirement[]): string {
  const terms = requirements.map(({ key, operator, values }) => {
    const set = `(${values.toSorted().join(',')})`;
    switch (operator) {
      case 'In':
        return values.length === 1 ? `${key}=${values[0]}` : `${key} in ${set}`;
      case 'NotIn':
        return values.length === 1 ? `${key}!=${values[0]}` : `${key} notin ${set}`;
      case 'Exists':
        return key;
      case 'DoesNotExist':
        return `!${key}`;
      case 'Gt':
        return `${key}>${values[0]}`;
      case 'Lt':
        return `${key}<${values[0]}`;
    }
  });
  return terms.sort().join(',');
}

function isStructured(selector: StringMap | LabelSelector): selector is LabelSelector {
  const keys = Object.entries(selector);
  return keys.every(
    ([name, value]) =>
      (name === 'matchLabels' || name === 'matchExpressions') && typeof value !== 'string',
  );
}

const labelTerm =
  /(?:!\s*([^\s!=<>(),]+)|([^\s!=<>(),]+)(?:\s+(in|notin)\s*\(([^()]*)\)|\s*(==|=|!=|>|<)\s*([^\s!=<>(),]*))?)$/y;
const operators = {
  in: 'In',
  notin: 'NotIn',
  '=': 'In',
  '==': 'In',
  '!=': 'NotIn',
  '>': 'Gt',
  '<': 'Lt',
};

interface UncheckedRequirement {
  readonly key: string;
  readonly operator: string;
  readonly values?: readonly string[];
}

function parseLabelText(text: string): UncheckedRequirement[] {
  const refuse = (cause: string): never => {
    throw new KubeloopError(`label selector ${quote(text)}: ${cause}`);
  };
  if (text.length > maxSelectorLength) refuse(`it is longer than ${formatSize(maxSelectorLength)}`);
  if (/[^ -~\t\r\n]/.test(text)) refuse('it holds a character that is not printable ASCII');
  if (text.trim() === '') return [];
  return splitTerms(text).map((term) => {
    labelTerm.lastIndex = 0;
    const match = labelTerm.exec(term.trim());
    if (!match) return refuse(`cannot read ${quote(term.trim())}`);
    const [, absent, key = '', setOperator, set, operator, value = ''] = match;
    if (absent) return { key: absent, operator: 'DoesNotExist' };
    const word = (setOperator ?? operator) as keyof typeof operators | undefined;
    if (!word) return { key, operator: 'Exists' };
    const values = set === undefined ? [value] : set.split(',').map((item) => item.trim());
    return { key, operator: operators[word], values };
  });
}

function splitTerms(text: string): string[] {
  const terms = [''];
  let inSet = false;
  for (const character of text) {
    if (character === '(' || character === ')') inSet = character === '(';
    if (character === ',' && !inSet) terms.push('');
    else terms[terms.length - 1] += character;
  }
  return terms;
}

function checked(requirement: UncheckedRequirement): LabelRequirement {
  const { key, operator } = requirement;
  const values = requirement.values ?? [];
  const refuse = (cause: string): never => {
    throw new KubeloopError(`label selector on ${quote(key)}: ${cause}`);
  };
  if (typeof key !== 'string' || !isQualifiedName(key)) refuse('that is not a valid label key');
  for (const value of values) {
    if (typeof value === 'string' && isLabelValue(value)) continue;
    refuse(`${quote(value)} is not a valid label value`);
  }
  if (operator === 'In' || operator === 'NotIn') {
    if (values.length === 0) refuse(`${operator} needs at least one value`);
  } else if (operator === 'Exists' || operator === 'DoesNotExist') {
    if (values.length > 0) refuse(`${operator} takes no values`);
  } else if (operator === 'Gt' || operator === 'Lt') {
    if (values.length !== 1 || !isInteger(values[0]!)) refuse(`${operator} needs one integer`);
  } else refuse(`the operator ${quote(operator)} is not In, NotIn, Exists or DoesNotExist`);
  // A copy, since a list's subscription outlasts the call.
  return { key, operator: operator as LabelRequirement['operator'], values: [...values] };
}
