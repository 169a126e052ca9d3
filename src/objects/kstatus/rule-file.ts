import { KubeloopError } from '../../support/errors.js';
import { isRecord, type Fields } from '../json.js';
import { declaredRule, textOf, type FieldPath, type Test } from './declared-rule.js';
import type { StatusRule } from './options.js';

/**
 * The rules in the documents of a rule file, as `parseYaml` gives them.
 * `source` names the file in errors.
 *
 * @example
 * ```ts
 * import { readFile } from 'node:fs/promises';
 * import { computeStatus, readStatusRules } from 'kubeloop/status';
 * import { parseYaml } from 'kubeloop/yaml';
 *
 * const rules = readStatusRules(parseYaml(await readFile('rules.yaml')), 'rules.yaml');
 * export const statusOf = (object: object) => computeStatus(object, { rules }).status;
 * ```
 */
export function readStatusRules(documents: readonly unknown[], source = 'rules'): StatusRule[] {
  const rules = documents.flatMap((document) => {
    const section = new RuleFileSection(source);
    return section.list(section.mapping(document, ['rules']).rules ?? [], 'rules');
  });
  if (rules.length === 0)
    new RuleFileSection(source).refuse('it holds no rules; list them under "rules:"');
  return rules.map((rule, index) =>
    readRule(rule, new RuleFileSection(`${source}, rule ${index + 1}`)),
  );
}

/** Of a group or a field path. */
const maxNameLength = 1000;
const outcomes = ['failed', 'inProgress', 'current'] as const;

function readRule(value: unknown, section: RuleFileSection): StatusRule {
  const fields = section.mapping(value, ['group', 'kind', 'when', ...outcomes, 'messageField']);
  const { group, kind, messageField } = fields;
  if (
    typeof group !== 'string' ||
    group.length > maxNameLength ||
    !/^(\*|(\*\.)?[a-z\d][-a-z\d]*(\.[a-z\d][-a-z\d]*)*|)$/.test(group)
  ) {
    section.refuse(
      'group must be an API group with no version, "" for core, "*" or "*.example.com"',
    );
  }
  if (typeof kind !== 'string' || !/^(\*|[A-Z][-A-Za-z\d]*)$/.test(kind)) {
    section.refuse('kind must be a name such as Deployment, or "*"');
  }
  const [when = [], failed = [], inProgress = [], current = []] = ['when', ...outcomes].map(
    (outcome) =>
      section
        .list(fields[outcome] ?? [], outcome)
        .map((test, index) => readTest(test, section.within(`${outcome} test ${index + 1}`))),
  );
  if (failed.length + inProgress.length + current.length === 0) {
    section.refuse(`it needs a test under one of ${outcomes.join(', ')}`);
  }
  const message = messageField === undefined ? undefined : readPath(messageField, section);
  return { group, kind, compute: declaredRule({ when, failed, inProgress, current, message }) };
}

const comparisons = ['equals', 'equalsField', 'exists'];

function readTest(value: unknown, section: RuleFileSection): Test {
  if (isRecord(value) && 'condition' in value) return readConditionTest(value, section);
  const fields = section.mapping(value, ['condition', 'field', ...comparisons]);
  if (!('field' in fields)) section.refuse('it needs a condition or a field');
  if (Object.keys(fields).length !== 2) {
    section.refuse(`a field needs exactly one of ${comparisons.join(', ')}`);
  }
  const path = readPath(fields.field, section);
  if ('equalsField' in fields) {
    return { test: 'equalsField', path, other: readPath(fields.equalsField, section) };
  }
  if ('exists' in fields) {
    if (typeof fields.exists !== 'boolean') section.refuse('exists must be true or false');
    return { test: 'exists', path, exists: fields.exists };
  }
  const values = [fields.equals].flat().map(textOf);
  if (values.length === 0 || !values.every((item) => item !== undefined)) {
    section.refuse('equals must be text, a number or a boolean, or a list of them');
  }
  return { test: 'equals', path, values };
}

function readConditionTest(value: Fields, section: RuleFileSection): Test {
  const { condition, reason, ...rest } = section.mapping(value, ['condition', 'status', 'reason']);
  if (typeof condition !== 'string' || !condition) section.refuse('condition must name a type');
  // YAML reads an unquoted True as a boolean.
  const given = textOf('status' in rest ? rest.status : true)?.toLowerCase();
  const status = ['True', 'False', 'Unknown'].find((name) => name.toLowerCase() === given);
  if (!status) section.refuse('status must be True, False or Unknown');
  const reasons = reason === undefined ? [] : [reason].flat();
  if ((reason && reasons.length === 0) || !reasons.every((item) => typeof item === 'string'))
    section.refuse('reason must be text, or a list of texts');
  return { test: 'condition', type: condition, status, reasons };
}

function readPath(value: unknown, section: RuleFileSection): FieldPath {
  const text = typeof value === 'string' ? value.replace(/^\./, '') : '';
  if (text.length > maxNameLength)
    section.refuse(`a field path has over ${maxNameLength} characters`);
  const step = /\.([\w/-]+)|\[(?:(\d+)|"([^"]*)"|'([^']*)')\]/gy;
  const matches = [...`.${text}`.matchAll(step)];
  if (matches.map(([whole]) => whole).join('') !== `.${text}`) {
    section.refuse('a field path must look like status.items[0].phase or metadata.labels["a.b/c"]');
  }
  return { text, steps: matches.map((match) => match.slice(1).join('')) };
}

/** A part of the rule file. It checks values, and names itself in its errors. */
class RuleFileSection {
  readonly #name: string;

  constructor(name: string) {
    this.#name = name;
  }

  within(part: string): RuleFileSection {
    return new RuleFileSection(`${this.#name}, ${part}`);
  }

  mapping(value: unknown, known: readonly string[]): Fields {
    if (!isRecord(value)) this.refuse(`expected a mapping with keys among ${known.join(', ')}`);
    const unknown = Object.keys(value).find((name) => !known.includes(name));
    if (unknown === undefined) return value;
    const name = JSON.stringify(unknown.slice(0, 64));
    return this.refuse(`the key ${name} is unknown; use ${known.join(', ')}`);
  }

  list(value: unknown, name: string): unknown[] {
    return Array.isArray(value) ? value : this.refuse(`${name} must be a list`);
  }

  refuse(cause: string): never {
    throw new KubeloopError(`${this.#name}: ${cause}`);
  }
}
