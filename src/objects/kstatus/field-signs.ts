// What the fields of a status say about health: phases, flags, errors and counts of replicas.
import { field, isRecord, type Fields } from '../json.js';
import { textOf } from './declared-rule.js';
import { current, failed, inProgress, type Verdict } from './result.js';
import { integerOf, type Subject } from './subject.js';
import { meaningOfPhase, wordsOf } from './vocabulary.js';

/** Fields about what is wanted, what is past or what is optional, and not about the present state. */
export const isAside = (name: string): boolean =>
  /^(desired|target|expected|requested|last|latest|prev|next|old|initial|recent)|histor|backup|spec$/i.test(
    name,
  );

const mainPhase = /^(current|overall)?_?(phase|state|status|health)$|^health_?stat(us|e)$/i;
const otherPhase = /(phase|state|status|health|result|compliant)$/i;
const flags = ['ready', 'isReady', 'readyToUse', 'available', 'healthy', 'synced', 'success'];
const causes = ['message', 'errorMessage', 'error', 'failureMessage', 'description', 'reason'];

interface PhaseOptions {
  /** `main` is a field such as `phase`, and `other` one such as `connectorState`. */
  readonly which: 'main' | 'other';
  /** Whether the object is work that ends, so that "Running" is not yet success. */
  readonly isTask: boolean;
}

export function phaseSigns(fields: Fields, path: string, options: PhaseOptions): Verdict[] {
  return Object.entries(fields).flatMap(([name, value]) => {
    const which = mainPhase.test(name) ? 'main' : otherPhase.test(name) ? 'other' : undefined;
    if (which !== options.which || isAside(name)) return [];
    // Such as `health: {status: Degraded}`.
    if (isRecord(value) && which === 'main' && path === 'status')
      return phaseSigns(value, `${path}.${name}`, options);
    if (typeof value !== 'string') return [];
    return phaseSign(value, `${path}.${name}`, causeIn(fields), options.isTask) ?? [];
  });
}

export function phaseSign(
  phase: string,
  path: string,
  cause: string | undefined,
  isTask: boolean,
): Verdict | undefined {
  const isUnderWay = isTask && /^(running|active|started|scheduled|accepted|created)$/i.test(phase);
  const meaning = isUnderWay ? 'pending' : meaningOfPhase(phase);
  const fact = `${path} is ${phase}`;
  if (!meaning) return undefined;
  if (meaning === 'good') return current(fact);
  const words = wordsOf(phase).slice(0, 5);
  const reason = words.map((word) => word[0]!.toUpperCase() + word.slice(1)).join('');
  return (meaning === 'failed' ? failed : inProgress)(reason, cause ? `${fact}: ${cause}` : fact);
}

function causeIn(fields: Fields): string | undefined {
  return causes.map((name) => messageIn(field(fields, name))).find(Boolean);
}

function messageIn(value: unknown): string | undefined {
  const first: unknown = Array.isArray(value) ? value[0] : value;
  const text = isRecord(first) ? field(first, 'message') : first;
  return typeof text === 'string' && text ? text : undefined;
}

export function flagSigns(fields: Fields, path: string): Verdict[] {
  return flags.flatMap((name) => {
    const value = textOf(field(fields, name))?.toLowerCase();
    const fact = `${path}.${name} is ${value}`;
    if (value !== 'false') return value === 'true' ? current(fact) : [];
    const cause = causeIn(fields);
    return inProgress('NotReady', cause ? `${fact}: ${cause}` : fact);
  });
}

/** `failureReason` and `failureMessage` are final by Cluster API's convention. An error may be retried. */
export function errorSigns(status: Fields): Verdict[] {
  const names = [
    'failureMessage',
    'failureReason',
    'error',
    'errors',
    'errorMessage',
    'validationErrors',
  ];
  return names.flatMap((name) => {
    const message = messageIn(field(status, name));
    const verdict = name.startsWith('error') ? inProgress : failed;
    return message ? verdict('Error', `status.${name}: ${message}`) : [];
  });
}

const readyCounts = ['readyReplicas', 'availableReplicas', 'numberReady', 'readyInstances'];
const wantedCounts = [
  'status.desiredReplicas',
  'status.desiredNumberScheduled',
  'spec.replicas',
  'spec.instances',
  'status.replicas',
];

export function replicaSigns(subject: Subject, { onlyUpdated = false } = {}): Verdict[] {
  const wanted = wantedCounts
    .map((path) => integerOf(subject.value(path)))
    .find((it) => it !== undefined);
  // With a partition, some replicas are meant to stay as they are.
  const strategy = subject.value('spec.updateStrategy');
  const partition =
    field(strategy, 'partition') ?? field(field(strategy, 'rollingUpdate'), 'partition');
  const unavailable = integerOf(subject.value('status.unavailableReplicas'));
  if (unavailable && !onlyUpdated)
    return [inProgress('LessReady', `status.unavailableReplicas is ${unavailable}`)];
  const counts = [...(onlyUpdated ? [] : readyCounts), ...(partition ? [] : ['updatedReplicas'])];
  return counts.flatMap((name) => {
    // A ReplicationController leaves out a count of 0.
    const isZero = name === 'readyReplicas' && subject.kind === 'ReplicationController';
    const count = integerOf(subject.value(`status.${name}`) ?? (isZero ? 0 : undefined));
    if (count === undefined || wanted === undefined) return [];
    const fact = `status.${name} is ${count} of ${wanted}`;
    return count < wanted ? inProgress('LessReady', fact) : current(fact);
  });
}

/** Counts that are meant for a printer column, such as `ready: 1/3`. */
export function fractionSigns(fields: Fields, path: string): Verdict[] {
  return Object.entries(fields).flatMap(([name, value]) => {
    const counts = typeof value === 'string' && /^(\d{1,9})\/(\d{1,9})$/.exec(value);
    if (!counts || !/ready|replicas|available/i.test(name)) return [];
    const fact = `${path}.${name} is ${counts[0]}`;
    return Number(counts[1]) < Number(counts[2]) ? inProgress('LessReady', fact) : current(fact);
  });
}
