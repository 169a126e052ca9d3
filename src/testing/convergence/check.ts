import { canonicalJson } from '../../objects/json.js';
import { sameKind } from '../../objects/resource.js';
import type { GroupKind } from '../../objects/types.js';
import { pause } from '../../support/abort.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import type { TestCluster } from '../cluster.js';
import { NotSettledError } from '../operator/settler.js';
import { differences } from './diff.js';
import { Exemptions } from './exemptions.js';
import { stateOf, type Rules } from './normalize.js';
import {
  cleanPlan,
  findPlan,
  isSkipped,
  planFamilies,
  plansFor,
  type Budget,
  type RunSummary,
  type Plan,
} from './plans.js';
import { ConvergenceError, hasFailed } from './report.js';
import type { Found, Snapshot } from './snapshot.js';
import { distinctKinds } from './trace.js';
import { Trial } from './trial.js';
import type { ConvergenceOptions, ConvergenceReport, ConvergenceRun } from './types.js';
import type { Options } from './trial-environment.js';

/** The result of the run without faults, which every other run is compared with. */
interface Baseline {
  readonly summary: RunSummary;
  readonly snapshot: Snapshot;
  readonly kinds: readonly GroupKind[];
  readonly written: readonly GroupKind[];
}

type Verdict = Pick<ConvergenceRun, 'outcome' | 'problems'>;

/** The check ends after this many failed runs, since one bug tends to fail most of them. */
const maxFailedRuns = 3;

/**
 * Runs a scenario once cleanly, and then with a crash after each write, with lagging caches, with
 * states never seen, with seeded faults, with a restore from backup and with replaced objects. Throws
 * if a run ends in another state or never goes quiet.
 *
 * @example
 * ```ts
 * import type { Operator } from 'kubeloop';
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 * import { checkConvergence } from 'kubeloop/testing';
 *
 * declare const operator: Operator;
 *
 * await checkConvergence({
 *   operator,
 *   async scenario({ client, settled }) {
 *     await client.create(ConfigMap, { metadata: { name: 'a' }, data: { size: '1' } });
 *     await settled();
 *     await client.patch(ConfigMap, 'a', { data: { size: '2' } });
 *   },
 * });
 * ```
 */
export async function checkConvergence<Outside = undefined, Hub extends TestCluster = TestCluster>(
  options: ConvergenceOptions<Outside, Hub>,
): Promise<ConvergenceReport> {
  return new Check(options as unknown as Options).run();
}

class Check {
  readonly #options: Options;
  readonly #budget: Budget;
  readonly #exemptions: Exemptions;
  readonly #runs: ConvergenceRun[] = [];
  #operator: string | undefined;
  #baseline: Baseline | undefined;

  constructor(options: Options) {
    if (!options?.operator || typeof options.scenario !== 'function')
      throw new KubeloopError('checkConvergence takes {operator, scenario}');
    const { seed = 1, faultRuns = 5, maxCrashes = Number.MAX_SAFE_INTEGER } = options;
    this.#options = options;
    this.#budget = { seed, faultRuns, maxCrashes: Math.min(maxCrashes, Number.MAX_SAFE_INTEGER) };
    this.#exemptions = new Exemptions(options.exempt);
    for (const [name, value] of Object.entries(this.#budget)) {
      if (!Number.isSafeInteger(value) || value < 0)
        throw new KubeloopError(`checkConvergence: ${name} must be a whole number, not ${value}`);
    }
    const { skip = [] } = options;
    if (
      !Array.isArray(skip) ||
      !skip.every((it) => planFamilies.includes(String(it).split('-')[0]!))
    )
      throw new KubeloopError(
        `checkConvergence: skip must list ids of runs, or some of ${planFamilies.join(', ')}`,
      );
  }

  async run(): Promise<ConvergenceReport> {
    const runs = this.#runs;
    await this.#try(cleanPlan, (trial) => this.#judgeClean(trial));
    for (const plan of runs.some(hasFailed) ? [] : await this.#plans(this.#baseline!.summary)) {
      await this.#try(plan, (trial) => this.#judge(trial, this.#baseline!));
      if (runs.filter(hasFailed).length >= maxFailedRuns) break;
    }
    const report = { seed: this.#budget.seed, runs };
    if (runs.some(hasFailed)) throw new ConvergenceError(this.#operator, report);
    return report;
  }

  async #plans(summary: RunSummary): Promise<Plan[]> {
    const { only, skip = [] } = this.#options;
    if (summary.writes === 0 && !(await this.#changesOutside())) {
      throw new KubeloopError(
        `operator "${this.#operator}" wrote nothing that is not exempt and changed nothing outside, so there is nothing to compare; give it work in the scenario`,
      );
    }
    if (only === undefined)
      return plansFor(summary, this.#budget).filter((plan) => !isSkipped(plan, skip));
    if (only === cleanPlan.id) return [];
    const plan = findPlan(only, summary, this.#budget);
    if (plan) return [plan];
    const ids = plansFor(summary, this.#budget).map(({ id }) => id);
    throw new KubeloopError(`no run is called "${only}"; this scenario has ${ids.join(', ')}`);
  }

  /**
   * Whether the scenario changes the state outside Kubernetes. That takes an extra run with early
   * calls of `observe`, so it is asked only about an operator that wrote nothing.
   */
  async #changesOutside(): Promise<boolean> {
    const trial = new Trial(this.#options, cleanPlan, this.#exemptions);
    const states = new Set<string | undefined>();
    try {
      // `observe` may need what the scenario has yet to make.
      await trial.play(async () => {
        states.add(await trial.outside().then(canonicalJson, () => undefined));
      });
    } finally {
      await trial.close();
    }
    return states.size > 1;
  }

  async #try(plan: Plan, judge: (trial: Trial) => Promise<Verdict>): Promise<void> {
    const trial = new Trial(this.#options, plan, this.#exemptions);
    let verdict: Verdict;
    try {
      await trial.play();
      verdict = await judge(trial);
    } catch (error) {
      this.#options.signal?.throwIfAborted();
      const isRestless = error instanceof NotSettledError;
      // An error in the run without faults is a mistake in the test, so it is thrown as it is.
      if (plan === cleanPlan && !isRestless) throw error;
      const outcome = isRestless
        ? 'restless'
        : trial.isStepHidden || trial.hasRestored
          ? 'inconclusive'
          : 'threw';
      verdict = { outcome, problems: [messageOf(error)] };
    } finally {
      await trial.close();
    }
    const { id, description } = plan;
    this.#operator ??= trial.name;
    this.#runs.push({ id, description, ...verdict, steps: trial.trace.steps });
  }

  /** An operator's own writes do not wake it, so one that writes in every run shows only when it is run again. */
  async #judgeClean(trial: Trial): Promise<Verdict> {
    const { summary, kinds, trace } = trial;
    const snapshot = await trial.snapshot();
    this.#baseline = { summary, kinds, snapshot, written: distinctKinds(trace.written) };
    // Kubernetes counts time in seconds, so a timestamp changes only with the second.
    const nextSecond = (Math.floor(trace.lastWriteAt / 1000) + 1) * 1000;
    while (Date.now() < nextSecond) await pause(nextSecond - Date.now());
    const writes = await trial.restart();
    if (writes.length === 0) return { outcome: 'converged', problems: [] };
    const isCompared = (found: Found): boolean =>
      writes.some(
        (it) => sameKind(it, found) && (!it.name || it.name === found.object.metadata.name),
      );
    const after = { ...(await trial.snapshot()), outside: snapshot.outside };
    const problems = this.#compare(snapshot, after, { isCompared, isExact: true });
    return {
      outcome: problems.length > 0 ? 'restless' : 'converged',
      problems: problems.map((problem) => `after a restart with nothing changed, ${problem}`),
    };
  }

  /**
   * Compares only the kinds that either run wrote. Other kinds can differ only as a result of
   * those.
   */
  async #judge(trial: Trial, baseline: Baseline): Promise<Verdict> {
    const kinds = distinctKinds([...baseline.kinds, ...trial.kinds]);
    const written = distinctKinds([...baseline.written, ...trial.trace.written]);
    const isAmong = (some: readonly GroupKind[]) => (found: Found) =>
      some.some((kind) => sameKind(kind, found));
    const objects = baseline.snapshot.objects.filter(isAmong(kinds));
    const actual = await trial.snapshot(kinds);
    const outside = trial.isOutsideComparable ? baseline.snapshot.outside : undefined;
    const problems = this.#compare(
      { ...baseline.snapshot, objects, outside },
      trial.isOutsideComparable ? actual : { ...actual, outside },
      { isCompared: isAmong(written) },
    );
    return { outcome: problems.length > 0 ? 'differs' : 'converged', problems };
  }

  #compare(
    expected: Snapshot,
    actual: Snapshot,
    how: Pick<Rules, 'isCompared' | 'isExact'>,
  ): string[] {
    const rules = { ...how, exemptions: this.#exemptions, rewrite: this.#options.normalize };
    const state = stateOf(expected, rules);
    return differences(state, stateOf(actual, rules, state));
  }
}
