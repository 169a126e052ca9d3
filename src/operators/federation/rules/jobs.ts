// A Job that has finished is often removed in its member, by a TTL or by hand. That is not drift.
// What is known of each member's Job is an annotation of the federated object, so that it comes back
// with a restored host, and goes when the object is deleted.

import type { KubernetesObject, ObjectMeta, Resource } from '../../../index.js';
import { isConditionTrue } from '../../../status.js';
import type { Manifest } from '../../../yaml.js';
import { kubeloopAnnotations } from '../api/names.js';
import { hashOf } from './hashes.js';
import { at, byText } from './json.js';

/** `Unknown` is for a Job that was removed while nobody watched, and may have finished. */
export type JobState = 'Started' | 'Complete' | 'Failed' | 'Unknown';

export interface JobRun {
  /** A hash of the name and the Pod template. If either differs it is another Job, and does run. */
  readonly id: string;
  /** The start of the cluster's ID, or empty. A member that is rebuilt has not run the Job. */
  readonly cluster: string;
  readonly state: JobState;
}

export function isJobKind({ group, kind }: Resource): boolean {
  return group === 'batch' && kind === 'Job';
}

export function jobIdOf(job: Manifest): string {
  const { namespace, name } = job.metadata;
  return hashOf([namespace, name, at(job, 'spec', 'template')]).slice(0, 16);
}

export function stateOfJob(job: KubernetesObject): JobState {
  return (['Complete', 'Failed'] as const).find((it) => isConditionTrue(job, it)) ?? 'Started';
}

/**
 * What became of a Job that is missing, or `undefined` if it is to be created. `lastSeen` is its
 * state when it was deleted, if that was seen.
 */
export function fateOfMissingJob(
  job: Manifest,
  run: JobRun | undefined,
  lastSeen: JobState | undefined,
): JobState | undefined {
  if (run?.id !== jobIdOf(job)) return undefined;
  if (run.state !== 'Started') return run.state;
  return lastSeen === 'Started' ? undefined : (lastSeen ?? 'Unknown');
}

/** A removed Job as it ended, for judging health and rollouts. */
export function endedJob(job: Manifest, state: 'Complete' | 'Failed'): KubernetesObject {
  const conditions = [{ type: state, status: 'True', message: 'it has since been removed' }];
  const metadata = { ...job.metadata, generation: 1 };
  return { ...job, metadata, status: { conditions } } as unknown as KubernetesObject;
}

/** The runs by member, from text such as `east=ID@CLUSTER:Complete,west=ID@CLUSTER:Started`. */
export function jobRunsIn({ annotations }: ObjectMeta): Map<string, JobRun> {
  const text = annotations?.[kubeloopAnnotations.jobRuns] ?? '';
  const found = text.matchAll(/([^\s,=]+)=(\w+)@(\w*):(Started|Complete|Failed|Unknown)/g);
  return new Map(
    [...found].map(([, name = '', id = '', cluster = '', state]) => [
      name,
      { id, cluster, state: state as JobState },
    ]),
  );
}

export function formatJobRuns(runs: ReadonlyMap<string, JobRun>): string {
  return [...runs]
    .sort(([a], [b]) => byText(a, b))
    .map(([name, { id, cluster, state }]) => `${name}=${id}@${cluster}:${state}`)
    .join(',');
}
