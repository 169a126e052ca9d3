import { outdated, unobserved } from './generations.js';
import { kindStatuses } from './kinds.js';
import type { ComputeOptions } from './options.js';
import { current, failed, inProgress, type Verdict } from './result.js';
import type { Subject } from './subject.js';

/** The verdict of kstatus, or `undefined` where it finds nothing to go by and says Current. */
export function kstatusOf(subject: Subject, options: ComputeOptions): Verdict | undefined {
  return (
    terminating(subject) ??
    generationStatus(subject) ??
    progressStatus(subject, options) ??
    kindStatuses.get(`${subject.group}/${subject.kind}`)?.(subject, options) ??
    readyStatus(subject, options)
  );
}

export function terminating(subject: Subject): Verdict | undefined {
  if (!subject.strictText('metadata.deletionTimestamp')) return undefined;
  return { status: 'Terminating', message: 'Resource scheduled for deletion', conditions: [] };
}

function generationStatus(subject: Subject): Verdict | undefined {
  const generation = subject.strictInteger('metadata.generation');
  if (generation === undefined) return undefined;
  return unobserved(subject, generation, subject.strictInteger('status.observedGeneration'));
}

function progressStatus(subject: Subject, options: ComputeOptions): Verdict | undefined {
  const condition = subject.conditions.find(
    ({ type, status }) => status === 'True' && (type === 'Reconciling' || type === 'Stalled'),
  );
  if (!condition) return undefined;
  const stale = options.checkConditionGeneration ? outdated(subject, condition) : undefined;
  const result = condition.type === 'Stalled' ? failed : inProgress;
  return stale ?? result(condition.reason, condition.message);
}

function readyStatus(subject: Subject, options: ComputeOptions): Verdict | undefined {
  const ready = subject.conditions.find(
    ({ type, status }) => type === 'Ready' && ['True', 'False', 'Unknown'].includes(status),
  );
  if (!ready) return undefined;
  const stale = options.checkConditionGeneration ? outdated(subject, ready) : undefined;
  if (stale) return stale;
  return ready.status === 'True'
    ? current('Resource is Ready')
    : inProgress(ready.reason, ready.message);
}
