import {
  defineState,
  type BaseContext,
  type KubernetesObject,
  type ObjectMeta,
} from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { kubeloopAnnotations } from '../api/names.js';
import {
  fateOfMissingJob,
  formatJobRuns,
  jobIdOf,
  jobRunsIn,
  stateOfJob,
  type JobRun,
  type JobState,
} from '../rules/jobs.js';
import type { Setup } from '../rules/setup.js';
import { isUsable, type MemberState } from './host-state.js';
import type { Source } from './source.js';

interface Outcome {
  readonly member: MemberState;
  readonly code?: string;
  readonly done: readonly string[];
}

const maxEndings = 10_000;

/**
 * How Jobs ended, by UID, as their watch events showed. With a short TTL, a Job finishes and is
 * deleted before a run can read it.
 */
export class JobEndings {
  readonly #states = new Map<string, JobState>();

  note(job: KubernetesObject): void {
    const state = stateOfJob(job);
    if (state !== 'Started') this.#states.set(job.metadata.uid, state);
    if (this.#states.size > maxEndings) this.#states.delete(this.#states.keys().next().value!);
  }

  of(uid: string): JobState {
    return this.#states.get(uid) ?? 'Started';
  }
}

/** By member, the UID of a Job that has been watched without a break. */
const watchedJobs = defineState('object', () => new Map<string, string>());

/** What one run knows and learns of a FederatedJob's copies. */
export class JobRuns {
  readonly #object: { readonly metadata: ObjectMeta };
  readonly #endings: JobEndings;
  readonly #runs: Map<string, JobRun>;
  readonly #watched: Map<string, string>;

  constructor(object: { readonly metadata: ObjectMeta }, ctx: BaseContext, endings: JobEndings) {
    this.#object = object;
    this.#endings = endings;
    this.#runs = jobRunsIn(object.metadata);
    this.#watched = ctx.state(watchedJobs);
  }

  /** Notes a copy that was made from `built`. */
  saw(member: MemberState, built: Manifest, copy: KubernetesObject): void {
    this.#runs.set(member.name, runOf(member, built, stateOfJob(copy)));
    if (!member.isPulled) this.#watched.set(member.name, copy.metadata.uid);
  }

  /**
   * What became of a missing copy, or `undefined` if it is to be created. `wasGiven` stands in for
   * the annotation, which KubeFed did not write.
   */
  fateOf(member: MemberState, built: Manifest, wasGiven: boolean): JobState | undefined {
    const started = runOf(member, built, 'Started');
    const run = this.#runOf(member, built, wasGiven);
    if (run?.cluster && started.cluster && run.cluster !== started.cluster) return undefined;
    const uid = this.#watched.get(member.name);
    const state = fateOfMissingJob(built, run, uid ? this.#endings.of(uid) : undefined);
    if (state) this.#runs.set(member.name, { ...run!, state });
    return state;
  }

  /** What is known of one member's run, for its agent. */
  textFor(member: MemberState, built: Manifest, wasGiven: boolean): string {
    const run = this.#runOf(member, built, wasGiven);
    return run ? formatJobRuns(new Map([[member.name, run]])) : '';
  }

  #runOf(member: MemberState, built: Manifest, wasGiven: boolean): JobRun | undefined {
    const isStarted = wasGiven && member.isRecorded;
    return this.#runs.get(member.name) ?? (isStarted ? runOf(member, built, 'Started') : undefined);
  }

  /** The record of the runs, after these outcomes. */
  textAfter(outcomes: readonly Outcome[]): string {
    for (const { member, code, done } of outcomes) {
      // A Job may finish and be removed while its member cannot be read.
      if (!isUsable(member) || code === 'CachedRetrievalFailed') this.#watched.delete(member.name);
      // One that is taken out of its member before it has finished runs if it is placed there again.
      if (done.includes('delete') && this.#runs.get(member.name)?.state === 'Started')
        this.#runs.delete(member.name);
    }
    return formatJobRuns(this.#runs);
  }

  async store(
    { setup, source, ctx }: { setup: Setup; source: Source; ctx: BaseContext },
    outcomes: readonly Outcome[],
  ): Promise<void> {
    const text = this.textAfter(outcomes);
    if (text === formatJobRuns(jobRunsIn(this.#object.metadata))) return;
    const annotations = { [kubeloopAnnotations.jobRuns]: text || null };
    const { uid } = source.holder.metadata;
    await ctx.patch(setup.type.federated, source.holder, { metadata: { uid, annotations } });
  }
}

function runOf({ identity = '' }: MemberState, built: Manifest, state: JobState): JobRun {
  return { id: jobIdOf(built), cluster: identity.slice(0, 8), state };
}
