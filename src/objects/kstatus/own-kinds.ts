// The kinds of kubeloop's bundled controllers, where their conditions alone do not tell enough.
import { field } from '../json.js';
import { textOf } from './declared-rule.js';
import type { ComputeOptions } from './options.js';
import { current, failed, inProgress, type Verdict } from './result.js';
import type { Subject } from './subject.js';

/** Codes of a member in a federated object's status that pass with no help. */
const passingCodes =
  /^(ClusterNotReady|RemovalPending|WaitingFor\w+|CachedRetrievalFailed|\w+TimedOut)$/;
/** What an object shows for a moment when it is applied together with what places it. */
const earlyCodes = ['CreationFailed', 'NamespaceNotFederated', 'NoClustersSelected'];
const namespaceGraceMs = 10_000;
const maxNamedClusters = 5;

/** A federated kind may have any group, so it is known by its shape. */
function federatedStatus(
  subject: Subject,
  { now = new Date() }: ComputeOptions,
): Verdict | undefined {
  const condition = listAt(subject, 'status.conditions').find(
    (it) => field(it, 'type') === 'Propagation',
  );
  if (!condition) {
    const namespace = subject.text('metadata.namespace');
    if (
      subject.kind === 'FederatedNamespace' &&
      namespace &&
      namespace !== subject.text('metadata.name')
    )
      return failed(
        'InvalidName',
        `It is ignored, as it is not named like its namespace, ${namespace}`,
      );
    const hasShape =
      subject.kind.startsWith('Federated') &&
      listAt(subject, 'status.conditions').length === 0 &&
      (subject.value('spec.placement') ?? subject.value('spec.template'));
    return hasShape || subject.group === 'types.kubefed.io'
      ? inProgress('NotPropagated', 'It has not been propagated yet')
      : undefined;
  }
  const clusters = listAt(subject, 'status.clusters');
  const problems = clusters.flatMap((entry) => {
    const code = textOf(field(entry, 'status'));
    // KubeAdmiral's objects have this shape too, and say OK where KubeFed's say nothing.
    return code && code !== 'OK' ? { code, text: `${textOf(field(entry, 'name'))}: ${code}` } : [];
  });
  if (field(condition, 'status') === 'True' && problems.length === 0)
    return current(`Propagated to ${clusters.length} cluster${clusters.length === 1 ? '' : 's'}`);

  const reason = textOf(field(condition, 'reason')) || 'CheckClusters';
  const failures = problems.filter(({ code }) => !passingCodes.test(code));
  const named = [...new Set([...failures, ...problems])].map(({ text }) => text);
  const rest =
    named.length > maxNamedClusters ? [`and ${named.length - maxNamedClusters} more`] : [];
  const message = `Not propagated: ${[...named.slice(0, maxNamedClusters), ...rest].join(', ') || reason}`;
  const isUnderWay = field(condition, 'status') !== 'False' || reason === 'RolloutInProgress';
  const codes = problems.length > 0 ? failures.map(({ code }) => code) : isUnderWay ? [] : [reason];
  if (codes.length === 0) return inProgress(reason, message);
  const changesAt =
    Date.parse(textOf(field(condition, 'lastTransitionTime')) ?? '') + namespaceGraceMs;
  return codes.every((code) => earlyCodes.includes(code)) && now.getTime() < changesAt
    ? { ...inProgress(reason, message), changesAt }
    : failed(reason, message);
}

/** A binding has a federated object's status, and can be propagated while its policy is not met. */
function bindingStatus(subject: Subject, options: ComputeOptions): Verdict {
  const propagated = federatedStatus(subject, options);
  if (!propagated) return inProgress('NotPropagated', 'It has not been propagated yet');
  const unmet = subject.condition('Scheduled', 'False');
  if (!unmet) return propagated;
  if (propagated.status !== 'Failed')
    return { ...inProgress(unmet.reason, unmet.message), changesAt: propagated.changesAt };
  // Where it stopped before any member, only this condition has the cause and the fix.
  const isStopped = subject.condition('Propagation', 'False')?.reason === unmet.reason;
  return isStopped ? failed(unmet.reason, unmet.message) : propagated;
}

function listAt(subject: Subject, path: string): readonly unknown[] {
  const value = subject.value(path);
  return Array.isArray(value) ? value : [];
}

function namespaceTargetStatus(subject: Subject): Verdict | undefined {
  const [first] = listAt(subject, 'status.failing');
  if (!first) return undefined;
  const [namespace, message] = ['namespace', 'message'].map((name) => textOf(field(first, name)));
  const count = subject.count('status.failed', 1n);
  return failed(
    'Failed',
    `namespace ${namespace}: ${message}${count > 1n ? `; and ${count - 1n} more` : ''}`,
  );
}

/** A group's own status says Reconciling and Stalled, but not whether its members are there yet. */
function resourceGroupStatus(subject: Subject): Verdict | undefined {
  const entries = ['resourceStatuses', 'subgroupStatuses'].flatMap((it) =>
    listAt(subject, `status.${it}`),
  );
  const wanted = ['resources', 'subgroups'].flatMap((it) => listAt(subject, `spec.${it}`)).length;
  if (subject.value('status.observedGeneration') === undefined && wanted > 0)
    return inProgress('NotObserved', 'Its members have not been looked at yet');
  const count = (status: string): number =>
    entries.filter((it) => field(it, 'status') === status).length;
  const message = `${count('Current')} of ${Math.max(wanted, entries.length)} Current`;
  const ready = subject.condition('Ready', 'False') ?? subject.condition('Ready', 'Unknown');
  if (count('Failed') > 0) return failed('MembersFailed', message);
  if (ready) {
    const hasFailed = ['MembersFailed', 'SubgroupCycle'].includes(ready.reason);
    return (hasFailed ? failed : inProgress)(ready.reason, ready.message);
  }
  return count('Current') < entries.length || (entries.length === 0 && wanted > 0)
    ? inProgress('MembersNotCurrent', message)
    : current(message);
}

const data = (): Verdict => current('It only holds data');
// These get a Stalled condition when they fail, which has been looked for by now.
const source = (): Verdict => current('No claim is failing to be filled from it');

const checks = new Map<string, (subject: Subject, options: ComputeOptions) => Verdict | undefined>([
  ['core.kubefed.io/ClusterPropagatedVersion', data],
  ['core.kubefed.io/FederatedServiceStatus', data],
  ['core.kubefed.io/KubeFedConfig', () => current('No fault in it is reported')],
  ['core.kubefed.io/PropagatedVersion', data],
  ['initialization.kcp.io/InitTemplate', data],
  ['kpt.dev/ResourceGroup', resourceGroupStatus],
  ['kubeloop.dev/HttpSource', source],
  ['kubeloop.dev/NamespaceInitTarget', namespaceTargetStatus],
  ['kubeloop.dev/PodSource', source],
  ['kubeloop.dev/PolicyBinding', bindingStatus],
  ['kubeloop.dev/RolloutRevision', data],
  ['kubeloop.dev/S3Source', source],
  ['kubeloop.dev/OciSource', source],
  ['policy.karmada.io/ClusterOverridePolicy', data],
  ['policy.karmada.io/ClusterPropagationPolicy', data],
  ['policy.karmada.io/OverridePolicy', data],
  ['policy.karmada.io/PropagationPolicy', data],
  ['populator.storage.k8s.io/VolumePopulator', data],
]);

export function ownKindStatus(subject: Subject, options: ComputeOptions): Verdict | undefined {
  const check = checks.get(`${subject.group}/${subject.kind}`) ?? federatedStatus;
  return check(subject, options);
}
