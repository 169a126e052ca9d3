import { isRecord } from '../json.js';
import type { GroupKind, UnknownObject } from '../types.js';
import { outdated, unobserved } from './generations.js';
import { kindStatuses } from './kinds.js';
import type { ComputeOptions, StatusVerdict } from './options.js';
import { current, failed, inProgress, type StatusResult } from './result.js';
import { Subject } from './subject.js';

/**
 * Whether an object has reached the state that its spec asks for, as kstatus judges it.
 * Throws a `KubeloopError` where a field that decides has the wrong type.
 *
 * @example
 * ```ts
 * import { createClient } from 'kubeloop';
 * import { Deployment } from 'kubeloop/api/apps/v1';
 * import { computeStatus } from 'kubeloop/status';
 *
 * for (const deployment of await createClient().list(Deployment, { namespace: 'shop' })) {
 *   const { status, message } = computeStatus(deployment);
 *   console.log(deployment.metadata.name, status, message);
 * }
 * ```
 */
export function computeStatus(object: object, options: ComputeOptions = {}): StatusResult {
  const subject = new Subject(object);
  if (!isRecord(object)) subject.refuse('it is not a mapping');
  for (const rule of options.rules ?? []) {
    const verdict = covers(rule, subject) && rule.compute(object as UnknownObject, options);
    if (verdict) return resultOf(verdict, subject);
  }
  return (
    lifecycleStatus(subject) ??
    progressStatus(subject, options) ??
    kindStatuses.get(`${subject.group}/${subject.kind}`)?.(subject, options) ??
    readyStatus(subject, options) ??
    (options.waitForFirstStatus && lacksFirstStatus(subject)
      ? inProgress('AwaitingFirstStatus', `${subject.kind} has no status yet`)
      : current('Resource is current'))
  );
}

function covers(rule: GroupKind, { group, kind }: GroupKind): boolean {
  if (rule.kind !== '*' && rule.kind !== kind) return false;
  return rule.group.startsWith('*') ? group.endsWith(rule.group.slice(1)) : rule.group === group;
}

function resultOf(verdict: StatusVerdict, subject: Subject): StatusResult {
  const { status, reason = status, message = '' } = verdict;
  if (status === 'Current') return current(message);
  if (status === 'InProgress') return inProgress(reason, message);
  if (status === 'Failed') return failed(reason, message);
  return subject.refuse('a rule gave a status other than Current, InProgress or Failed');
}

function lifecycleStatus(subject: Subject): StatusResult | undefined {
  if (subject.strictText('metadata.deletionTimestamp')) {
    return { status: 'Terminating', message: 'Resource scheduled for deletion', conditions: [] };
  }
  const generation = subject.strictInteger('metadata.generation');
  if (generation === undefined) return undefined;
  return unobserved(subject, generation, subject.strictInteger('status.observedGeneration'));
}

function progressStatus(subject: Subject, options: ComputeOptions): StatusResult | undefined {
  const condition = subject.conditions.find(
    ({ type, status }) => status === 'True' && (type === 'Reconciling' || type === 'Stalled'),
  );
  if (!condition) return undefined;
  const stale = options.checkConditionGeneration ? outdated(subject, condition) : undefined;
  const result = condition.type === 'Stalled' ? failed : inProgress;
  return stale ?? result(condition.reason, condition.message);
}

function readyStatus(subject: Subject, options: ComputeOptions): StatusResult | undefined {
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

// Other groups under k8s.io, such as the Gateway API's, hold custom resources.
const builtInGroup =
  /^([^.]*|(admissionregistration|apiextensions|apiregistration|certificates|coordination|discovery|events|(flowcontrol|internal)\.apiserver|metrics|networking|node|rbac\.authorization|resource|scheduling|storage|storagemigration)\.k8s\.io)$/;

function lacksFirstStatus(subject: Subject): boolean {
  return (
    !builtInGroup.test(subject.group) && Object.keys(subject.value('status') ?? {}).length === 0
  );
}
