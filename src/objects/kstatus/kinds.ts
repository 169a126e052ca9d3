import { field, valueAt } from '../json.js';
import type { ComputeOptions } from './options.js';
import { current, failed, inProgress, type Verdict } from './result.js';
import type { Subject } from './subject.js';
import {
  daemonSetStatus,
  deploymentStatus,
  replicaSetStatus,
  statefulSetStatus,
} from './workloads.js';

type KindStatus = (subject: Subject, options: ComputeOptions) => Verdict;

const schedulingGrace = 15_000;

function podStatus(subject: Subject, { now = new Date() }: ComputeOptions): Verdict {
  switch (subject.text('status.phase')) {
    case 'Succeeded':
      return current('Pod has completed successfully');
    case 'Failed':
      return current('Pod has completed, but not successfully');
    case 'Running':
      return runningPodStatus(subject);
    case 'Pending':
      return pendingPodStatus(subject, now);
    case '':
      return inProgress('PodNotObserved', 'Pod phase not available');
    default:
      return subject.refuse(`its phase is ${subject.text('status.phase')}`);
  }
}

function runningPodStatus(subject: Subject): Verdict {
  if (subject.condition('Ready')) return current('Pod is Ready');
  const crashing = subject
    .strictList('status.containerStatuses')
    .filter(
      (container) => valueAt(container, ['state', 'waiting', 'reason']) === 'CrashLoopBackOff',
    )
    .map((container) => field(container, 'name'))
    .filter((name) => typeof name === 'string');
  return crashing.length > 0
    ? failed('ContainerCrashLooping', `Containers in CrashLoop state: ${crashing.join(',')}`)
    : inProgress('PodRunningNotReady', 'Pod is running but is not Ready');
}

function pendingPodStatus(subject: Subject, now: Date): Verdict {
  if (subject.condition('PodScheduled', 'False')?.reason !== 'Unschedulable') {
    return inProgress('PodPending', 'Pod is in the Pending phase');
  }
  const changesAt = Date.parse(subject.text('metadata.creationTimestamp')) + schedulingGrace;
  return now.getTime() < changesAt
    ? { ...inProgress('PodNotScheduled', 'Pod has not been scheduled'), changesAt }
    : failed('PodUnschedulable', 'Pod could not be scheduled');
}

function jobStatus(subject: Subject, { waitForJobs }: ComputeOptions): Verdict {
  const wanted = subject.count('spec.completions', subject.count('spec.parallelism', 1n));
  const successes = subject.count('status.succeeded');
  const failures = subject.count('status.failed');
  const unfinished = (reason: string, message: string): Verdict =>
    waitForJobs ? inProgress(reason, message) : current(message);

  for (const { type, status } of subject.conditions) {
    if (status !== 'True') continue;
    if (type === 'Complete') return current(`Job Completed. succeeded: ${successes}/${wanted}`);
    if (type === 'Failed') return failed('JobFailed', `Job Failed. failed: ${failures}/${wanted}`);
    if (type === 'Suspended' && subject.value('spec.suspend') === true) {
      return unfinished('JobSuspended', 'Job is suspended');
    }
  }
  if (!subject.text('status.startTime')) return inProgress('JobNotStarted', 'Job not started');
  const active = subject.count('status.active');
  return unfinished(
    'JobInProgress',
    `Job in progress. success:${successes}, active: ${active}, failed: ${failures}`,
  );
}

function claimStatus(subject: Subject): Verdict {
  const phase = subject.text('status.phase', 'unknown');
  return phase === 'Bound'
    ? current('PVC is Bound')
    : inProgress('NotBound', `PVC is not Bound. phase: ${phase}`);
}

function serviceStatus(subject: Subject): Verdict {
  return subject.text('spec.type') === 'LoadBalancer' && !subject.text('spec.clusterIP')
    ? inProgress('NoIPAssigned', 'ClusterIP not set. Service type: LoadBalancer')
    : current('Service is ready');
}

function crdStatus(subject: Subject): Verdict {
  for (const { type, status, reason, message } of subject.conditions) {
    if (type === 'Established' && status === 'True') return current('CRD is established');
    const refused = type === 'NamesAccepted' || (type === 'Established' && reason !== 'Installing');
    if (refused && status === 'False') return failed(reason, message);
  }
  return inProgress('Installing', 'Install in progress');
}

const alwaysReady: KindStatus = () => current('Resource is always ready');

/** The kinds that have a rule of their own, by `group/kind`. */
export const kindStatuses: ReadonlyMap<string, KindStatus> = new Map<string, KindStatus>([
  ['/ConfigMap', alwaysReady],
  ['/PersistentVolumeClaim', claimStatus],
  ['/Pod', podStatus],
  ['/Secret', alwaysReady],
  ['/Service', serviceStatus],
  ['apiextensions.k8s.io/CustomResourceDefinition', crdStatus],
  ['apps/DaemonSet', daemonSetStatus],
  ['apps/Deployment', deploymentStatus],
  ['apps/ReplicaSet', replicaSetStatus],
  ['apps/StatefulSet', statefulSetStatus],
  ['batch/CronJob', alwaysReady],
  ['batch/Job', jobStatus],
  ['extensions/DaemonSet', daemonSetStatus],
  ['extensions/Deployment', deploymentStatus],
  ['extensions/ReplicaSet', replicaSetStatus],
  ['policy/PodDisruptionBudget', () => current('AllowedDisruptions has been computed.')],
]);
