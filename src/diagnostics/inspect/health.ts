import { withoutHistory } from '../../controller/reconcile/children-health.js';
import { formatKey, type KubernetesObject } from '../../objects/types.js';
import { ReadSubscription } from '../../tracking/read-subscription.js';
import { warningsOf } from '../loop-detector.js';
import { byHealth, verdictOf } from './cached.js';
import { objectIdText } from './history.js';
import { identityFor, isChildOf, pastOf, scrubberOf, type Entry } from './inspected-operator.js';
import { reporterOf, worstOf } from './members.js';
import { mentionObject } from './mentions.js';
import { hasEndedRun, isOverdue } from './recorder.js';
import type { KeySummary, Verdict } from './reports.js';

/** A key with its health, of which the message is not redacted yet. */
export interface Judged extends Partial<Verdict> {
  readonly entry: Entry;
  readonly warnings: readonly string[];
}

export function judged(entry: Entry): Judged {
  return { entry, warnings: warningsOf(entry.keyState), ...healthOf(entry) };
}

export function isFailing({ health, warnings }: Judged): boolean {
  return health === 'Failed' || warnings.length > 0;
}

export function troubledFirst(keys: readonly Judged[]): Judged[] {
  return keys.toSorted((a, b) => b.warnings.length - a.warnings.length || byHealth(a, b));
}

export function keySummaryOf({ entry, warnings, health, message }: Judged): KeySummary {
  return {
    ...identityFor(entry),
    state: entry.state,
    failures: failuresOf(entry),
    warnings,
    health,
    message: message && scrubberOf([entry])(message),
  };
}

/** The runner counts a run that timed out only once its function has settled. */
function failuresOf({ failures, keyState }: Entry): number {
  return failures + Number(isOverdue(keyState));
}

/**
 * Failed while its runs fail, InProgress while they wait, and otherwise what `computeStatus` says of
 * the object. Where that is no more than "not yet" or "no sign", a child that has failed decides.
 */
function healthOf(entry: Entry): Partial<Verdict> {
  const { runner, key, keyState, error } = entry;
  if (failuresOf(entry) > 0 || error !== undefined)
    return { health: 'Failed', message: pastOf(entry)?.runs[0]?.error ?? error };
  if (keyState.waiting !== undefined)
    return failedChildOf(entry) ?? { health: 'InProgress', message: keyState.waiting };
  // The hub's status of a template says nothing of its copies.
  const reporter = reporterOf(entry);
  if (reporter) return worstOf(reporter);
  const informer = runner.primaryOf(key);
  const own = informer ? verdictOf(informer, formatKey(key)) : {};
  const isSilent = own.decidedBy === 'nothing';
  if (isSilent && !hasEndedRun(keyState))
    return { health: 'InProgress', message: 'its first run has not ended' };
  return ((isSilent || own.health === 'InProgress') && failedChildOf(entry)) || own;
}

function failedChildOf(entry: Entry): Verdict | undefined {
  for (const read of entry.keyState.dependencies.list('all')) {
    if (!(read instanceof ReadSubscription)) continue;
    const { cluster, informer, target } = read;
    const mention = ({ metadata }: KubernetesObject): ReturnType<typeof mentionObject> =>
      mentionObject(cluster, informer.spec.kind, metadata);
    const verdict = (child: KubernetesObject): Partial<Verdict> =>
      verdictOf(informer, informer.keyOf(child));
    const { objects } = read;
    if (!objects.some((it) => verdict(it).health === 'Failed')) continue;
    const own = objects.filter((child) => {
      const { object } = mention(child);
      return isChildOf(entry, object, child) || pastOf(entry)?.created.has(objectIdText(object));
    });
    const counted = typeof target === 'string' ? own : withoutHistory(own);
    const failed = counted.find((it) => verdict(it).health === 'Failed');
    if (!failed) continue;
    const { message } = verdict(failed);
    return {
      health: 'Failed',
      message: `${mention(failed).text} has failed${message ? `: ${message}` : ''}`,
    };
  }
  return undefined;
}
