// What a list of conditions says about health, by the conventions that API groups share.
import { field, isRecord } from '../json.js';
import { textOf } from './declared-rule.js';
import { generationOf, outdated } from './generations.js';
import { asKstatus, current, failed, inProgress, type Verdict } from './result.js';
import type { ReadCondition, Subject } from './subject.js';
import {
  isFailureWord,
  meaningOfPhase,
  namesFailure,
  namesShortfall,
  namesSuccess,
  wordsOf,
} from './vocabulary.js';

export interface LooseCondition extends ReadCondition {
  readonly words: readonly string[];
  /** The words joined, such as `resolvedrefs`. */
  readonly name: string;
  readonly severity: string;
  readonly time: string;
}

/**
 * The conditions in a list, or in a mapping by type. Some controllers append and never replace, so
 * of several with one type the latest counts.
 */
export function readConditions(value: unknown): LooseCondition[] {
  const byType = new Map<string, LooseCondition>();
  for (const [key, item] of typeof value === 'object' && value ? Object.entries(value) : []) {
    const text = (name: string): string => textOf(field(item, name)) ?? '';
    const type = text('type') || (isRecord(value) ? key : '');
    const time = text('lastTransitionTime');
    if (!type || time < (byType.get(type)?.time ?? '')) continue;
    const words = wordsOf(type);
    byType.set(type, {
      type,
      status: text('status')
        .toLowerCase()
        .replace(/^./, (first) => first.toUpperCase()),
      reason: text('reason'),
      message: text('message'),
      observedGeneration: generationOf(field(item, 'observedGeneration')),
      words,
      name: words.join(''),
      severity: text('severity'),
      time,
    });
  }
  return [...byType.values()].filter(({ status }) => status);
}

/** One of these, when True, speaks for the conditions of the object's parts. */
const summaries = ['ready', 'available', 'succeeded', 'successful', 'complete', 'completed'];
/** These are about the whole object, and must be True whatever a summary says. */
const requirements = ['ready', 'available', 'healthy', 'synced', 'reconciled', 'programmed'];
/** As `requirements`, but False means that the spec was refused. */
const admissions = ['accepted', 'admitted', 'valid', 'resolvedrefs'];
/** These are about the whole object, and are True when it has failed. */
const alarms = [
  'failed',
  'failing',
  'failure',
  'degraded',
  'error',
  'invalid',
  'terminal',
  'conflicted',
];
const activity =
  /^(progressing|reconciling|pending|creating|initializing|installing|provisioning|deploying|updating|upgrading|scaling(up|down)|rollingout|restarting)$|(progressing|inprogress)$/;
const firstSteps = /^(pending|creating|initializing|installing|provisioning)$/;
/** Reasons that pass with no edit: the controller has not decided, or waits for another object. */
const undecided = /^(pending|waiting|notreconciled|unsatisfied|InvalidCertificateRef)|NotFound$/i;

/** Whether a condition says that the whole object is ready or done. */
export function hasTrueSummary(conditions: readonly LooseCondition[]): boolean {
  return conditions.some(({ type, name, status }) => status === 'True' && isSummary(type, name));
}

// `example.com/ready` is one writer's opinion, and not the summary.
const isSummary = (type: string, name: string): boolean =>
  summaries.includes(name) && type.length === name.length;

/** The verdict of each condition that bears on health. `place` names a nested list's owner. */
export function conditionSigns(
  subject: Subject,
  conditions: readonly LooseCondition[],
  { isSummarized = hasTrueSummary(conditions), place = '' } = {},
): Verdict[] {
  const isRecent = (it: LooseCondition): boolean =>
    !!it.observedGeneration && !outdated(subject, it);
  const hasRecent = conditions.some(isRecent);
  const readySince =
    conditions.find((it) => it.name === 'ready' && it.status === 'True')?.time ?? '';
  return conditions.flatMap((condition) => {
    const { name, type, time } = condition;
    // Some controllers keep a condition for each step on the way to Ready, and leave it True.
    const isOver = time !== '' && time < readySince && !isRecent(condition);
    if (isOver && firstSteps.test(name)) return [];
    const isWhole = [requirements, admissions, alarms, summaries].some((it) => it.includes(name));
    const meaning = meaningOf(condition, isSummarized);
    if (!meaning) return [];
    const stale = outdated(subject, condition);
    // Many controllers leave a step's condition as it is once the step is over.
    if (stale) return hasRecent && (!isWhole || alarms.includes(name)) ? [] : stale;

    const { status, reason, message } = condition;
    if (type === 'Ready' && !place) {
      return asKstatus(
        status === 'True' ? current('Resource is Ready') : inProgress(reason, message),
      );
    }
    const fact = `${place && `${place}: `}${type} is ${status}`;
    if (meaning === 'good') return current(fact);
    const verdict = meaning === 'failed' ? failed : inProgress;
    return verdict(reason || type, message ? `${fact}: ${message}` : fact);
  });
}

function meaningOf(
  { name, words, status, reason, severity }: LooseCondition,
  isSummarized: boolean,
): ReturnType<typeof meaningOfPhase> {
  const isTrue = status === 'True';
  const hasFailed = status === 'False' && namesFailure(wordsOf(reason));
  if (requirements.includes(name)) return isTrue ? 'good' : 'pending';
  if (admissions.includes(name)) {
    if (isTrue) return 'good';
    return status === 'False' && !undecided.test(reason) ? 'failed' : 'pending';
  }
  if (alarms.includes(name) || (words[0] === 'invalid' && words.length === 2))
    return isTrue ? 'failed' : undefined;
  if (activity.test(name)) {
    // As in a Deployment, Progressing may stay True when all is done, and turn False on giving up.
    if (isTrue) return meaningOfPhase(reason) === 'good' ? undefined : 'pending';
    if (name !== 'progressing') return undefined;
    return hasFailed ? 'failed' : status === 'Unknown' ? 'pending' : undefined;
  }
  if (summaries.includes(name) && isTrue) return 'good';
  // By Knative's and Tekton's convention, Succeeded is Unknown while the work runs.
  if (name === 'succeeded' && status === 'False' && !isSummarized)
    return meaningOfPhase(reason) === 'pending' ? 'pending' : 'failed';

  // The rest are about one part or step.
  if (isSummarized || severity === 'Info') return undefined;
  if (namesFailure(words)) {
    // `SpecError` is an outcome, and `FailedCreate` an attempt that is repeated.
    const isOutcome = isFailureWord(words.at(-1)) || words[0] === 'error';
    return isTrue ? (isOutcome ? 'failed' : 'pending') : undefined;
  }
  if (namesShortfall(words)) return isTrue ? 'pending' : undefined;
  if (namesSuccess(words) && !words.includes('on')) return isTrue ? 'good' : 'pending';
  const lacksSomething =
    status === 'False' && reason.endsWith('NotFound') && /^(active|running)$/.test(name);
  return hasFailed || lacksSomething ? 'pending' : undefined;
}
