import type { ContainerState, Pod, PodStatus } from '../../api/core/v1.js';
import { formatTime } from '../../objects/conditions.js';
import type { PodOutcome } from './types.js';

interface TimedCondition {
  readonly type: string;
  readonly status: 'True' | 'False';
  readonly reason?: string;
  readonly message?: string;
  readonly lastTransitionTime: string;
}

interface StoredCondition {
  readonly type: string;
  readonly status: string;
  readonly lastTransitionTime?: string;
}

interface WithConditions {
  readonly status?: { readonly conditions?: readonly StoredCondition[] };
}

/** A condition that keeps its time from the object's status for as long as it does not change. */
export function conditionOf(
  { status: before }: WithConditions,
  type: string,
  isTrue: boolean,
  details: { readonly reason?: string; readonly message?: string } = {},
): TimedCondition {
  const status = isTrue ? 'True' : 'False';
  const same = before?.conditions?.find((it) => it.type === type && it.status === status);
  const lastTransitionTime = same?.lastTransitionTime ?? formatTime(new Date());
  return { type, status, ...details, lastTransitionTime };
}

/**
 * `own`, and then the conditions that others have set, which a real controller leaves alone.
 * Those of `ownTypes` go unless `own` has them.
 */
export function keepingOthers(
  { status }: WithConditions,
  own: readonly TimedCondition[],
  ownTypes: readonly string[] = own.map(({ type }) => type),
): StoredCondition[] {
  return [...own, ...(status?.conditions ?? []).filter(({ type }) => !ownTypes.includes(type))];
}

export function hasEnded({ status }: Pod): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}

export function isReady({ metadata, status }: Pod): boolean {
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  return ready?.status === 'True' && !metadata.deletionTimestamp;
}

export function isCrashing({ status }: Pod): boolean {
  return status?.containerStatuses?.[0]?.state?.waiting?.reason === 'CrashLoopBackOff';
}

export function hasStarted({ status }: Pod): boolean {
  return (status?.phase ?? 'Pending') !== 'Pending';
}

/** The status that a kubelet would report. `lacking` names an input that keeps the Pod from starting. */
export function statusFor(pod: Pod, wanted: PodOutcome, lacking?: string): PodStatus {
  const outcome = lacking
    ? 'pending'
    : wanted === 'pending' && hasStarted(pod)
      ? 'running'
      : wanted;
  const startTime = pod.status?.startTime ?? formatTime(new Date());
  const { phase, state } = stateFor(pod, outcome, startTime, lacking);
  const ready = outcome === 'ready' && phase === 'Running';
  return {
    phase,
    startTime,
    conditions: keepingOthers(pod, [
      conditionOf(pod, 'PodScheduled', true),
      conditionOf(pod, 'Initialized', true),
      conditionOf(pod, 'ContainersReady', ready),
      conditionOf(pod, 'Ready', ready),
    ]),
    containerStatuses: pod.spec?.containers.map(({ name, image = '' }) => {
      const restartCount = Number(outcome === 'failed' && phase === 'Running');
      return { name, image, imageID: image, ready, restartCount, state };
    }),
  };
}

function stateFor(
  { spec }: Pod,
  outcome: PodOutcome,
  startedAt: string,
  lacking: string | undefined,
): { phase: PodStatus['phase']; state: ContainerState } {
  if (outcome === 'pending') {
    const waiting = lacking
      ? { reason: 'CreateContainerConfigError', message: `${lacking} not found` }
      : { reason: 'ContainerCreating' };
    return { phase: 'Pending', state: { waiting } };
  }
  if (outcome !== 'running' && spec?.restartPolicy !== 'Always') {
    return outcome === 'ready'
      ? { phase: 'Succeeded', state: { terminated: { exitCode: 0, reason: 'Completed' } } }
      : { phase: 'Failed', state: { terminated: { exitCode: 1, reason: 'Error' } } };
  }
  const crashing = { waiting: { reason: 'CrashLoopBackOff' } };
  return { phase: 'Running', state: outcome === 'failed' ? crashing : { running: { startedAt } } };
}
