import type { Pod } from '../../api/core/v1.js';
import { keyOf } from '../../client/paths.js';
import type { Resource } from '../../objects/resource.js';
import { formatKey, type ObjectRef } from '../../objects/types.js';
import { defineOperator, type Operator } from '../../runtime/operator.js';
import { whenAborted } from '../../support/abort.js';
import { KubeloopError, quote } from '../../support/errors.js';
import { kubelet } from '../node/kubelet.js';
import { defaultNode, scheduler } from '../node/scheduler.js';
import type { Simulation } from '../node/simulation.js';
import type { PodAnswers, PodOutcome } from '../node/types.js';
import type { StorageStandIns } from '../storage/stand-ins.js';
import { budgets } from './budgets.js';
import { daemonSets } from './daemon-sets.js';
import { deployments } from './deployments.js';
import { jobs } from './jobs.js';
import { controllerOf } from './pods.js';
import { statefulSets } from './stateful-sets.js';

export interface WorkloadStandInOptions extends PodAnswers {
  /** What becomes of a Pod for which nothing is `set`. Default `ready`. */
  outcome?(this: void, pod: Pod, cluster: string): PodOutcome | undefined;
  /** Pods then wait for their claims, and its images run. Its own `operator` is not needed as well. */
  readonly storage?: StorageStandIns;
  /** False plays only the scheduler and the kubelet, for a cluster that runs Kubernetes' own controllers. */
  readonly controllers?: boolean;
}

export interface WorkloadStandIns {
  /** For the `standIns` of `startOperator`, or for `run`. */
  readonly operator: Operator;
  /**
   * Says what becomes of a Pod, or of the Pods of a workload, now and later and in every cluster. A bare
   * name is in the namespace `default`. A Pod that has ended stays so.
   */
  set(this: void, kind: Resource, ref: ObjectRef, outcome: PodOutcome): void;
}

const kinds = ['Pod', 'Deployment', 'StatefulSet', 'DaemonSet', 'Job'];
const outcomes: readonly PodOutcome[] = ['ready', 'running', 'pending', 'failed'];

/**
 * The controllers of Deployments, StatefulSets, DaemonSets, Jobs and disruption budgets, a scheduler
 * and a kubelet, for a cluster that has no nodes. Pods are made and get a status, and no image runs.
 *
 * @example
 * ```ts
 * import type { Operator } from 'kubeloop';
 * import { Job } from 'kubeloop/api/batch/v1';
 * import { startOperator, workloadStandIns, type TestCluster } from 'kubeloop/testing';
 *
 * declare const operator: Operator;
 * declare const cluster: TestCluster;
 *
 * const workloads = workloadStandIns({ exec: ({ command }) => ({ stdout: command.join(' ') }) });
 * workloads.set(Job, 'migrate', 'failed');
 * const running = await startOperator(operator, cluster, { standIns: [workloads.operator] });
 * await running.settled();
 * await running.stop();
 * ```
 */
export function workloadStandIns(options: WorkloadStandInOptions = {}): WorkloadStandIns {
  const { node = defaultNode, programs, volumes = [] } = options.storage?.parts ?? {};
  const stated = new Map<string, PodOutcome>();
  const wakers = new Set<() => void>();
  const simulation: Simulation = {
    node,
    answers: options,
    outcomeOf: (pod, cluster) =>
      idsOf(pod)
        .map((id) => stated.get(id))
        .find(Boolean) ?? checked(options.outcome?.(pod, cluster) ?? 'ready'),
    async trigger({ wakeAll, signal }) {
      wakers.add(wakeAll);
      await whenAborted(signal);
      wakers.delete(wakeAll);
    },
  };
  const controllers = [
    ...(options.controllers === false
      ? []
      : [deployments, statefulSets, daemonSets, jobs, budgets]),
    ...volumes,
    scheduler(node, { binds: true, hasStorage: options.storage !== undefined }),
    ...kubelet(programs, simulation),
  ];
  return {
    operator: defineOperator({ name: 'workload-stand-ins', controllers }),
    set(kind, ref, outcome) {
      const key = formatKey(keyOf(kind, ref, 'default'));
      if (!kinds.includes(kind.kind))
        throw new KubeloopError(
          `workloadStandIns plays no ${kind.kind}; it has ${kinds.join(', ')}`,
        );
      stated.set(`${kind.kind} ${key}`, checked(outcome));
      for (const wakeAll of wakers) wakeAll();
    },
  };
}

/** The Pod itself, and then its workload. */
function idsOf(pod: Pod): string[] {
  const { namespace } = pod.metadata;
  const { kind, name = '' } = controllerOf(pod) ?? {};
  // Kubernetes names a Deployment's ReplicaSet after it, with a hash at the end.
  const owner =
    kind === 'ReplicaSet'
      ? `Deployment ${formatKey({ namespace, name: name.replace(/-[^-]*$/, '') })}`
      : `${kind} ${formatKey({ namespace, name })}`;
  return [`Pod ${formatKey(pod.metadata)}`, owner];
}

function checked(outcome: PodOutcome): PodOutcome {
  if (outcomes.includes(outcome)) return outcome;
  throw new KubeloopError(
    `a Pod's outcome is one of ${outcomes.join(', ')}, not ${quote(outcome)}`,
  );
}
