import { isRecord } from '../json.js';
import type { GroupKind, UnknownObject } from '../types.js';
import { builtInRulesOf } from './built-in-rules.js';
import { conventionalStatus, explicitStatus } from './conventions.js';
import { awaitedFirstStatus } from './first-status.js';
import { unobservedInAnyForm } from './generations.js';
import { kindStatuses } from './kinds.js';
import { kstatusOf, terminating } from './kstatus.js';
import type { ComputeOptions, StatusRule, StatusVerdict } from './options.js';
import { ownKindStatus } from './own-kinds.js';
import { current, failed, inProgress, type StatusResult, type Verdict } from './result.js';
import { Subject } from './subject.js';

/**
 * Whether an object has reached the state that its spec asks for. A built-in kind that
 * kstatus checks gets kstatus's verdict, and any other is judged by rules and conventions.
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
  const byRules = (rules: readonly StatusRule[], given: ComputeOptions): Verdict | undefined => {
    for (const rule of rules) {
      const verdict = covers(rule, subject) && rule.compute(object as UnknownObject, given);
      if (verdict) return resultOf(verdict, subject);
    }
    return undefined;
  };
  const byUser = by('rule', byRules(options.rules ?? [], options));
  if (byUser) return byUser;

  if (options.kstatusOnly || kindStatuses.has(`${subject.group}/${subject.kind}`)) {
    return (
      by('kstatus', kstatusOf(subject, options)) ??
      by(
        'convention',
        options.waitForFirstStatus ? awaitedFirstStatus(subject, options) : undefined,
      ) ?? { ...current('Resource is current'), decidedBy: 'nothing' }
    );
  }
  const builtIn = (): Verdict | undefined =>
    options.builtInRules === false
      ? undefined
      : (ownKindStatus(subject, options) ??
        byRules(builtInRulesOf(subject.group), { checkConditionGeneration: true }));
  return (
    by('kstatus', terminating(subject)) ??
    by(
      typeof subject.value('status.observedGeneration') === 'string' ? 'convention' : 'kstatus',
      unobservedInAnyForm(subject),
    ) ??
    by('convention', explicitStatus(subject)) ??
    by('builtInRule', builtIn()) ??
    by(
      'convention',
      conventionalStatus(subject, options) ?? awaitedFirstStatus(subject, options),
    ) ?? { ...current('It shows no sign of health'), decidedBy: 'nothing' }
  );
}

/** A verdict that names its own source keeps it. */
function by(
  decidedBy: StatusResult['decidedBy'],
  verdict: Verdict | undefined,
): StatusResult | undefined {
  return verdict && { decidedBy, ...verdict };
}

function covers(rule: GroupKind, { group, kind }: GroupKind): boolean {
  if (rule.kind !== '*' && rule.kind !== kind) return false;
  return rule.group.startsWith('*') ? group.endsWith(rule.group.slice(1)) : rule.group === group;
}

function resultOf(verdict: StatusVerdict, subject: Subject): Verdict {
  const { status, reason = status, message = '' } = verdict;
  if (status === 'Current') return current(message);
  if (status === 'InProgress') return inProgress(reason, message);
  if (status === 'Failed') return failed(reason, message);
  return subject.refuse('a rule gave a status other than Current, InProgress or Failed');
}
