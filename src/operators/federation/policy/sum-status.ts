// The status of a template, from those of its copies. GitOps tools judge it by their rules for the
// kind, so it must pass those when every copy does, and only then. The API server validates it.

import { DaemonSet, Deployment, ReplicaSet, StatefulSet } from '../../../api/apps/v1.js';
import { HorizontalPodAutoscaler } from '../../../api/autoscaling/v2.js';
import { CronJob, Job } from '../../../api/batch/v1.js';
import { PersistentVolumeClaim, Pod, Service } from '../../../api/core/v1.js';
import { Ingress } from '../../../api/networking/v1.js';
import { PodDisruptionBudget } from '../../../api/policy/v1.js';
import { stringifyJson, type KubernetesObject, type Resource } from '../../../index.js';
import { findCondition, isConditionTrue } from '../../../status.js';
import { at, byText, copyOf, itemsAt, type Json } from '../rules/json.js';

export interface CopyState {
  readonly copy: KubernetesObject | undefined;
  /** Whether it was written from the template as that is now. */
  readonly isInSync: boolean;
  /** Whether its binding shows it as Current. */
  readonly isHealthy: boolean;
  readonly isPaused?: boolean;
}

interface Copies {
  readonly template: KubernetesObject;
  readonly present: readonly KubernetesObject[];
  /** Those in sync, whose status is about their present spec. */
  readonly observed: readonly KubernetesObject[];
  readonly areAllPresent: boolean;
  /** Whether missing copies say little of the members: one is paused, or the hub may be cut off. */
  readonly isInDoubt: boolean;
  readonly areAllObserved: boolean;
  readonly areAllCurrent: boolean;
}

const summers = new Map<Resource, (copies: Copies) => Json | undefined>([
  [Deployment, deployment],
  [StatefulSet, statefulSet],
  [ReplicaSet, replicaSet],
  [DaemonSet, daemonSet],
  [Job, job],
  [CronJob, cronJob],
  [Service, service],
  [Ingress, loadBalancer],
  [PersistentVolumeClaim, claim],
  [Pod, pod],
  [PodDisruptionBudget, budget],
  [HorizontalPodAutoscaler, autoscaler],
]);

export const summedKinds = [...summers.keys()];

export function summedKindOf(type: Pick<Resource, 'apiVersion' | 'kind'>): Resource | undefined {
  return summedKinds.find((it) => it.kind === type.kind && it.apiVersion === type.apiVersion);
}

/**
 * The fields of the template's status, or `undefined` if it is to stay as it is. Unless it
 * `isScheduled`, the members do not have what the template asks for, however healthy they are.
 */
export function sumStatus(
  template: KubernetesObject,
  copies: readonly CopyState[],
  isScheduled: boolean,
): Json | undefined {
  const kind = summedKindOf(template);
  const sum = kind && summers.get(kind);
  if (!sum) return undefined;
  const present = copies.flatMap(({ copy }) => copy ?? []);
  const observed = copies.flatMap(({ copy, isInSync }) =>
    copy && isInSync && hasObserved(copy) ? copy : [],
  );
  const areAllObserved = isScheduled && copies.length > 0 && observed.length === copies.length;
  const status = sum({
    template,
    present,
    observed,
    areAllPresent: present.length === copies.length,
    isInDoubt:
      (!isScheduled && present.length === 0) ||
      present.length < copies.length / 2 ||
      copies.some((it) => it.isPaused),
    areAllObserved,
    areAllCurrent: areAllObserved && copies.every((it) => it.isHealthy),
  });
  return status && copyOf(status);
}

function hasObserved(copy: KubernetesObject): boolean {
  const seen = at(copy, 'status', 'observedGeneration');
  if (seen === undefined) return !copy.apiVersion.startsWith('apps/');
  return Number(seen) >= (copy.metadata.generation ?? 0);
}

function total(objects: readonly KubernetesObject[], ...path: string[]): number {
  return objects.reduce((sum, it) => sum + Number(at(it, ...path) ?? 0), 0);
}

function totals({ present }: Copies, ...names: string[]): Record<string, number> {
  return Object.fromEntries(names.map((name) => [name, total(present, 'status', name)]));
}

/**
 * The sums, in proportion to the template's replicas where the copies ask for another number in all,
 * as duplicated ones do. kstatus would take the surplus for Pods that have yet to terminate.
 */
function replicaCounts(copies: Copies, ...names: string[]): Record<string, number> {
  const wanted = Number(at(copies.template, 'spec', 'replicas') ?? 1);
  const asked = total(copies.present, 'spec', 'replicas');
  const isScaled = asked > wanted || (asked > 0 && copies.areAllObserved);
  const counts = Object.entries(totals(copies, 'replicas', ...names)).map(([name, count]) => {
    // Rounding hides neither a Pod too many nor a Pod too few.
    const round = name === 'replicas' ? Math.ceil : Math.floor;
    return [name, isScaled ? round((count * wanted) / asked) : count] as const;
  });
  return Object.fromEntries(counts);
}

/** Some tools go by the generation and others by conditions, so both say when a member is behind. */
function progress({ template, areAllObserved, areAllCurrent }: Copies, ...others: Json[]): Json {
  const { generation = 1 } = template.metadata;
  const waiting = condition('Reconciling', true, 'MembersNotReady');
  return {
    observedGeneration: areAllObserved ? generation : generation - 1,
    conditions: areAllCurrent ? others : [...others, waiting],
  };
}

function condition(type: string, holds: boolean, reason: string): Json {
  const message = "Summed from the members; the object's PolicyBinding shows each";
  return { type, status: holds ? 'True' : 'False', reason, message };
}

function deployment(copies: Copies): Json {
  const { present, observed, areAllPresent, areAllCurrent } = copies;
  const overdue = 'ProgressDeadlineExceeded';
  const isOverdue = observed.some((it) => findCondition(it, 'Progressing')?.reason === overdue);
  const isAvailable =
    areAllPresent && present.length > 0 && present.every((it) => isConditionTrue(it, 'Available'));
  const step = areAllCurrent ? 'NewReplicaSetAvailable' : 'ReplicaSetUpdated';
  const counts = replicaCounts(copies, 'updatedReplicas', 'readyReplicas', 'availableReplicas');
  const conditions = [
    condition('Available', isAvailable, `MinimumReplicas${isAvailable ? 'A' : 'Una'}vailable`),
    condition('Progressing', !isOverdue, isOverdue ? overdue : step),
  ];
  return {
    ...counts,
    unavailableReplicas: counts.replicas! - counts.availableReplicas!,
    // `Reconciling` would hide the failure from kstatus, and a member that is behind from Argo CD.
    ...progress(
      isOverdue ? { ...copies, areAllObserved: true, areAllCurrent: true } : copies,
      ...conditions,
    ),
  };
}

function statefulSet(copies: Copies): Json {
  const names = ['readyReplicas', 'availableReplicas', 'currentReplicas', 'updatedReplicas'];
  return { ...replicaCounts(copies, ...names), ...progress(copies) };
}

function replicaSet(copies: Copies): Json {
  const names = ['readyReplicas', 'availableReplicas', 'fullyLabeledReplicas'];
  return { ...replicaCounts(copies, ...names), ...progress(copies) };
}

function daemonSet(copies: Copies): Json {
  const scheduled = ['desired', 'current', 'updated'].map((it) => `${it}NumberScheduled`);
  const others = ['Ready', 'Available', 'Unavailable', 'Misscheduled'].map((it) => `number${it}`);
  return { ...totals(copies, ...scheduled, ...others), ...progress(copies) };
}

function times({ present }: Copies, name: string): string[] {
  const found = present.map((it) => at(it, 'status', name));
  return found.filter((it) => typeof it === 'string').sort(byText);
}

/** The server lets no count of a Job fall, its start not move, and nothing change once it has ended. */
function job(copies: Copies): Json | undefined {
  const { template, observed, areAllObserved } = copies;
  if (['Complete', 'Failed'].some((it) => isConditionTrue(template, it))) return undefined;
  const hasFailed = observed.some((it) => isConditionTrue(it, 'Failed'));
  const isComplete = areAllObserved && observed.every((it) => isConditionTrue(it, 'Complete'));
  const ends = hasFailed
    ? ['FailureTarget', 'Failed'].map((it) => condition(it, true, 'FailedInMember'))
    : ['SuccessCriteriaMet', 'Complete'].map((it) => condition(it, true, 'CompletionsReached'));
  const hasEnded = hasFailed || isComplete;
  const count = (name: string): number =>
    Math.max(total([template], 'status', name), total(copies.present, 'status', name));
  // kstatus takes a Job that has started for a good one.
  const started = areAllObserved || hasEnded ? times(copies, 'startTime')[0] : undefined;
  const fallback = hasEnded ? template.metadata.creationTimestamp : undefined;
  const startTime = (at(template, 'status', 'startTime') as string) ?? started ?? fallback;
  const lastTime = [startTime, ...times(copies, 'completionTime')].sort(byText).at(-1);
  return {
    active: hasEnded ? 0 : total(copies.present, 'status', 'active'),
    succeeded: count('succeeded'),
    failed: count('failed'),
    startTime,
    completionTime: isComplete && !hasFailed ? lastTime : undefined,
    conditions: hasEnded ? ends : progress(copies).conditions,
  };
}

function cronJob(copies: Copies): Json {
  return {
    lastScheduleTime: times(copies, 'lastScheduleTime').at(-1),
    lastSuccessfulTime: times(copies, 'lastSuccessfulTime').at(-1),
  };
}

function service(copies: Copies): Json | undefined {
  const { template } = copies;
  if (at(template, 'spec', 'type') === 'LoadBalancer')
    return { ...loadBalancer(copies), conditions: progress(copies).conditions };
  // A change of type clears the addresses, and leaves the conditions.
  return isConditionTrue(template, 'Reconciling') ? { conditions: [] } : undefined;
}

/**
 * Every address that a member has. DNS may be fed from these, so one member's fault removes no
 * other's, and none goes while the hub cannot tell.
 */
function loadBalancer({ template, present, isInDoubt }: Copies): Json {
  const holders = isInDoubt ? [template, ...present] : present;
  const all = holders.flatMap((it) => itemsAt(it, 'status', 'loadBalancer', 'ingress'));
  const byContent = new Map(all.map((it) => [stringifyJson(it), it]));
  const ingress = [...byContent].sort(([a], [b]) => byText(a, b)).map(([, it]) => it);
  return { loadBalancer: { ingress } };
}

/** The first of the phases that any copy is in. A copy that is missing, behind or in another is Pending. */
function worstPhase({ observed, areAllObserved }: Copies, ...phases: string[]): string {
  const found = new Set(
    observed.map((copy) => phases.find((it) => it === at(copy, 'status', 'phase')) ?? 'Pending'),
  );
  if (!areAllObserved) found.add('Pending');
  return phases.find((it) => found.has(it)) ?? 'Pending';
}

function claim(copies: Copies): Json {
  return { phase: worstPhase(copies, 'Lost', 'Pending', 'Bound') };
}

function pod(copies: Copies): Json {
  const phase = worstPhase(copies, 'Failed', 'Pending', 'Running', 'Succeeded');
  const isReady = phase === 'Running' && copies.areAllCurrent;
  return {
    phase,
    conditions: [condition('Ready', isReady, isReady ? 'MembersReady' : 'MembersNotReady')],
  };
}

function budget(copies: Copies): Json {
  const names = ['currentHealthy', 'desiredHealthy', 'expectedPods', 'disruptionsAllowed'];
  return { ...totals(copies, ...names), observedGeneration: progress(copies).observedGeneration };
}

function autoscaler(copies: Copies): Json {
  const faults = (it: KubernetesObject): number =>
    ['AbleToScale', 'ScalingActive'].filter((type) => !isConditionTrue(it, type)).length;
  const [worst] = [...copies.present].sort((a, b) => faults(b) - faults(a));
  return {
    ...totals(copies, 'currentReplicas', 'desiredReplicas'),
    conditions: copies.areAllObserved ? itemsAt(worst, 'status', 'conditions') : [],
  };
}
