import { findCondition } from '../conditions.js';
import { valueAt } from '../json.js';
import { isSecret } from '../resource.js';
import { generationOf, outdated, unobservedInAnyForm } from './generations.js';
import type { ComputeOptions, StatusRule, StatusVerdict } from './options.js';
import { Subject } from './subject.js';

export interface FieldPath {
  readonly text: string;
  readonly steps: readonly string[];
}

export type Test =
  | { test: 'condition'; type: string; status: string; reasons: readonly string[] }
  | { test: 'equals'; path: FieldPath; values: readonly string[] }
  | { test: 'equalsField'; path: FieldPath; other: FieldPath }
  | { test: 'exists'; path: FieldPath; exists: boolean };

interface Declaration {
  readonly when: readonly Test[];
  readonly failed: readonly Test[];
  readonly inProgress: readonly Test[];
  readonly current: readonly Test[];
  readonly message: FieldPath | undefined;
}

/** Scalars are compared as text, since some controllers write numbers as strings. */
export function textOf(value: unknown): string | undefined {
  if (typeof value === 'string') return value;
  const scalar =
    typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean';
  return scalar ? String(value) : undefined;
}

/** The function that a rule of a rule file stands for. */
export function declaredRule(rule: Declaration): StatusRule['compute'] {
  return (object, options) => {
    if (!rule.when.every((test) => holds(test, object))) return undefined;
    const subject = new Subject(object);
    if (subject.text('metadata.deletionTimestamp')) return undefined;
    const stale = staleness(rule, object, subject, options);
    if (stale) return stale;

    const own =
      rule.message && !isSecret(subject) ? textOf(valueAt(object, rule.message.steps)) : undefined;
    const verdict = (status: StatusVerdict['status'], test: Test, text: string): StatusVerdict => {
      const condition = test.test === 'condition' ? findCondition(object, test.type) : undefined;
      const message = own || textOf(condition?.message) || text;
      return { status, message, reason: textOf(condition?.reason) };
    };
    const failure = rule.failed.find((test) => holds(test, object));
    if (failure) return verdict('Failed', failure, describe(failure, object));
    const progress = rule.inProgress.find((test) => holds(test, object));
    if (progress?.test === 'exists' && !progress.exists)
      return verdict('InProgress', progress, `Waiting until ${progress.path.text} is set`);
    if (progress) return verdict('InProgress', progress, describe(progress, object));
    const awaited = rule.current.find((test) => !holds(test, object));
    if (awaited)
      return verdict(
        'InProgress',
        awaited,
        `Waiting until ${describe(awaited)}${found(awaited, object)}`,
      );
    const [first] = rule.current;
    return first && verdict('Current', first, describe(first, object));
  };
}

/** A status about an earlier spec must neither pass nor fail the present one. */
function staleness(
  { failed, inProgress, current }: Declaration,
  object: object,
  subject: Subject,
  { checkConditionGeneration }: ComputeOptions,
): StatusVerdict | undefined {
  let result = unobservedInAnyForm(subject);
  for (const test of checkConditionGeneration ? [...failed, ...inProgress, ...current] : []) {
    if (test.test !== 'condition' || !holds(test, object)) continue;
    const observedGeneration = generationOf(findCondition(object, test.type)?.observedGeneration);
    result ??= outdated(subject, { type: test.type, observedGeneration });
  }
  const reason = result?.conditions[0]?.reason;
  return result && { status: 'InProgress', message: result.message, reason };
}

function holds(test: Test, object: object): boolean {
  if (test.test === 'condition') {
    const condition = findCondition(object, test.type);
    if (test.reasons.length > 0 && !test.reasons.includes(condition?.reason ?? '')) return false;
    return textOf(condition?.status)?.toLowerCase() === test.status.toLowerCase();
  }
  const value = valueAt(object, test.path.steps);
  if (test.test === 'exists') return test.exists === (value !== undefined && value !== null);
  const text = textOf(value);
  if (text === undefined) return false;
  return test.test === 'equals'
    ? test.values.includes(text)
    : text === textOf(valueAt(object, test.other.steps));
}

/** What the field that is waited for holds now. Only a status is quoted, so never a Secret's data. */
function found(test: Test, object: object): string {
  if (test.test !== 'equals' || test.path.steps[0] !== 'status') return '';
  const text = textOf(valueAt(object, test.path.steps));
  return text ? `; it is ${text}` : '';
}

/** With an object for which the test holds, it names only the value that matched. */
function describe(test: Test, object?: object): string {
  switch (test.test) {
    case 'condition':
      return `${test.type} is ${test.status}${test.reasons.length > 0 ? ` (${test.reasons.join(' or ')})` : ''}`;
    case 'equals':
      return `${test.path.text} is ${object ? textOf(valueAt(object, test.path.steps)) : test.values.join(' or ')}`;
    case 'equalsField':
      return `${test.path.text} equals ${test.other.text}`;
    case 'exists':
      return `${test.path.text} is ${test.exists ? 'set' : 'not set'}`;
  }
}
