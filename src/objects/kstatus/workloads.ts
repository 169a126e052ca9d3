import { current, failed, inProgress, type Verdict } from './result.js';
import type { Subject } from './subject.js';

const noDeadline = 2n ** 31n - 1n;

/** InProgress if a count in the status is below what is wanted. */
function shortfall(
  subject: Subject,
  name: string,
  wanted: bigint,
  reason: string,
  label: string,
): Verdict | undefined {
  const count = subject.count(`status.${name}`);
  return count < wanted ? inProgress(reason, `${label}: ${count}/${wanted}`) : undefined;
}

function surplus(subject: Subject, wanted: bigint): Verdict | undefined {
  const extra = subject.count('status.replicas') - wanted;
  return extra > 0 ? inProgress('ExtraPods', `Pending termination: ${extra}`) : undefined;
}

export function deploymentStatus(subject: Subject): Verdict {
  const progress = subject.conditions.filter(({ type }) => type === 'Progressing');
  const overdue = progress.find(({ reason }) => reason === 'ProgressDeadlineExceeded');
  if (overdue) return failed(overdue.reason, 'Progress deadline exceeded', overdue.message);

  const wanted = subject.count('spec.replicas', 1n);
  const updated = subject.count('status.updatedReplicas');
  const unfinished =
    shortfall(subject, 'replicas', wanted, 'LessReplicas', 'Replicas') ??
    shortfall(subject, 'updatedReplicas', wanted, 'LessUpdated', 'Updated') ??
    surplus(subject, wanted) ??
    shortfall(subject, 'availableReplicas', updated, 'LessAvailable', 'Available') ??
    shortfall(subject, 'readyReplicas', wanted, 'LessReady', 'Ready');
  if (unfinished) return unfinished;

  // A Deployment with no deadline never gets a Progressing condition.
  const rolledOut =
    subject.count('spec.progressDeadlineSeconds', noDeadline) === noDeadline ||
    progress.some(({ status, reason }) => status === 'True' && reason === 'NewReplicaSetAvailable');
  if (!rolledOut) return inProgress('ReplicaSetNotAvailable', 'ReplicaSet not Available');
  return subject.condition('Available')
    ? current(`Deployment is available. Replicas: ${wanted}`)
    : inProgress('DeploymentNotAvailable', 'Deployment not Available');
}

export function statefulSetStatus(subject: Subject): Verdict {
  if (subject.text('spec.updateStrategy.type') === 'OnDelete') {
    return current('StatefulSet is using the ondelete update strategy');
  }
  const wanted = subject.count('spec.replicas', 1n);
  const unfinished =
    shortfall(subject, 'replicas', wanted, 'LessReplicas', 'Replicas') ??
    shortfall(subject, 'readyReplicas', wanted, 'LessReady', 'Ready') ??
    surplus(subject, wanted);
  if (unfinished) return unfinished;

  const partition = subject.count('spec.updateStrategy.rollingUpdate.partition', -1n);
  if (partition !== -1n) {
    return (
      shortfall(subject, 'updatedReplicas', wanted - partition, 'PartitionRollout', 'updated') ??
      current(`Partition rollout complete. updated: ${subject.count('status.updatedReplicas')}`)
    );
  }
  return (
    shortfall(subject, 'currentReplicas', wanted, 'LessCurrent', 'current') ??
    (subject.text('status.currentRevision') === subject.text('status.updateRevision')
      ? current(`All replicas scheduled as expected. Replicas: ${wanted}`)
      : inProgress('RevisionMismatch', 'Waiting for updated revision to match current'))
  );
}

export function daemonSetStatus(subject: Subject): Verdict {
  if (subject.strictInteger('metadata.generation') === undefined) {
    return inProgress('NoGeneration', 'DaemonSet metadata.generation not found');
  }
  if (subject.strictInteger('status.observedGeneration') === undefined) {
    return inProgress('NoObservedGeneration', 'DaemonSet status.observedGeneration not found');
  }
  const wanted = subject.count('status.desiredNumberScheduled', -1n);
  if (wanted === -1n)
    return inProgress('NoDesiredNumber', 'Missing .status.desiredNumberScheduled');
  return (
    shortfall(subject, 'currentNumberScheduled', wanted, 'LessCurrent', 'Current') ??
    shortfall(subject, 'updatedNumberScheduled', wanted, 'LessUpdated', 'Updated') ??
    shortfall(subject, 'numberAvailable', wanted, 'LessAvailable', 'Available') ??
    shortfall(subject, 'numberReady', wanted, 'LessReady', 'Ready') ??
    current(`All replicas scheduled as expected. Replicas: ${wanted}`)
  );
}

export function replicaSetStatus(subject: Subject): Verdict {
  if (subject.condition('ReplicaFailure')) {
    return inProgress('ReplicaFailure', 'Replica Failure condition. Check Pods');
  }
  const wanted = subject.count('spec.replicas', 1n);
  return (
    shortfall(subject, 'fullyLabeledReplicas', wanted, 'LessLabelled', 'Labelled') ??
    shortfall(subject, 'availableReplicas', wanted, 'LessAvailable', 'Available') ??
    shortfall(subject, 'readyReplicas', wanted, 'LessReady', 'Ready') ??
    surplus(subject, wanted) ??
    current(`ReplicaSet is available. Replicas: ${subject.count('status.replicas')}`)
  );
}
