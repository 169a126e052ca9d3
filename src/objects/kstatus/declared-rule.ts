import { findCondition } from '../conditions.js';
import { valueAt } from '../json.js';
import { isSecret } from '../resource.js';
import { outdated, unobserved } from './generations.js';
import type { ComputeOptions, StatusRule, StatusVerdict } from './options.js';
import { integerOf, Subject } from './subject.js';

export interface FieldPath {
  readonly text: string;
  readonly steps: readonly string[];
}

export type Test =
  | { test: 'condition'; type: string; status: string; reason: string | undefined }
  | { test: 'equals'; path: FieldPath; values: readonly string[] }
  | { test: 'equalsField'; path: FieldPath; other: FieldPath }
  | { test: 'exists'; path: FieldPath; exists: boolean };

interface Declaration {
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
    if (failure) return verdict('Failed', failure, describe(failure));
    const progress = rule.inProgress.find((test) => holds(test, object));
    if (progress) return verdict('InProgress', progress, describe(progress));
    const awaited = rule.current.find((test) => !holds(test, object));
    if (awaited) return verdict('InProgress', awaited, `Waiting until ${describe(awaited)}`);
    const [first] = rule.current;
    return first && verdict('Current', first, describe(first));
  };
}

/** A status about an earlier spec must neither pass nor fail the present one. */
function staleness(
  { failed, inProgress, current }: Declaration,
  object: object,
  subject: Subject,
  { checkConditionGeneration }: ComputeOptions,
): StatusVerdict | undefined {
  const observed = textOf(subject.value('status.observedGeneration')) ?? '';
  let result = unobserved(
    subject,
    integerOf(subject.value('metadata.generation')),
    /^-?\d{1,19}$/.test(observed) ? BigInt(observed) : undefined,
  );
  for (const test of checkConditionGeneration ? [...failed, ...inProgress, ...current] : []) {
    if (test.test !== 'condition' || !holds(test, object)) continue;
    const observedGeneration = integerOf(findCondition(object, test.type)?.observedGeneration);
    result ??= outdated(subject, { type: test.type, observedGeneration });
  }
  const reason = result?.conditions[0]?.reason;
  return result && { status: 'InProgress', message: result.message, reason };
}

function holds(test: Test, object: object): boolean {
  if (test.test === 'condition') {
    const condition = findCondition(object, test.type);
    if (test.reason !== undefined && condition?.reason !== test.reason) return false;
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

function describe(test: Test): string {
  switch (test.test) {
    case 'condition':
      return `${test.type} is ${test.status}${test.reason ? ` (${test.reason})` : ''}`;
    case 'equals':
      return `${test.path.text} is ${test.values.join(' or ')}`;
    case 'equalsField':
      return `${test.path.text} equals ${test.other.text}`;
    case 'exists':
      return `${test.path.text} is ${test.exists ? 'set' : 'not set'}`;
  }
}
