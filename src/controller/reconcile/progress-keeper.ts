/*
 * `conditions: 'standard'`: when the conditions are written.
 *
 * Guarantees: after each run, they show its result and its children's health. A run that changes nothing
 * writes nothing. A `ctx.status` that has to write carries them along, so that no second write follows
 * unless the run then ends differently.
 *
 * What can go wrong: `ctx.status` writes at once, before the run's result is known, and must not say
 * `Ready` while work is left. So it does only if the status itself shows no work under way, and the call
 * seems to be the run's last act. That is learned from the controller's earlier runs: a call that anything
 * has ever followed is not the last. For a call that is new, it is the last if the run has used every kind
 * that it may write.
 */
import type { Condition } from '../../objects/conditions.js';
import { isStatic, namesKind } from '../../definition/kind-entry.js';
import { jsonEqual, merged, type Fields } from '../../objects/json.js';
import { isTerminating } from '../../objects/lifecycle.js';
import type { KubernetesObject } from '../../objects/types.js';
import { messageOf } from '../../support/errors.js';
import { ReadSubscription } from '../../tracking/read-subscription.js';
import { childrenHealthOf, healthOf } from './children-health.js';
import { isOwnFinalizer } from './controller-spec.js';
import type { Reconciliation } from './reconciliation.js';
import * as standard from './standard-conditions.js';
import type { Progress } from './standard-conditions.js';
import type { StatusCompanion } from './status.js';
import { statusOf } from './status-plan.js';

/** A function that goes on for longer than this after a call has been waiting for something else. */
const maxTailMs = 100;
/** Later calls in a run, as in a loop that reports progress, count as one. */
const maxTurn = 10;

/** One run's standard conditions. */
export class ProgressKeeper implements StatusCompanion {
  /** In how many milliseconds time alone will change a child's health. */
  recheckDelay: number | undefined;
  readonly #run: Reconciliation;
  /** The standard conditions that the run itself gave to `ctx.status`, by type. */
  readonly #reported = new Map<string, Condition>();
  #calls = 0;
  /** Tells this call of `ctx.status` from those elsewhere in the function, by its turn and its fields. */
  #site = '';
  #hasReconciled = false;
  /** When the latest call of `ctx.status` ended, and how many calls of `ctx` had begun by then. */
  #latest: { readonly site: string; readonly at: number; readonly calls: number } | undefined;
  #hasEnded = false;
  #failure: Progress | undefined;

  constructor(run: Reconciliation) {
    this.#run = run;
  }

  take(given: Fields): Fields {
    this.#learn(false);
    this.#site = [Math.min(++this.#calls, maxTurn), ...Object.keys(given)].join();
    const { observedGeneration: _ours, ...rest } = given;
    const conditions = standard.conditionsIn(given);
    for (const it of conditions.filter(standard.isStandard)) this.#reported.set(it.type, it);
    if (!Array.isArray(given.conditions)) return rest;
    return { ...rest, conditions: conditions.filter((it) => !standard.isStandard(it)) };
  }

  keep(current: Fields, next: Fields): Fields {
    const ours = standard.conditionsIn(current).filter(standard.isStandard);
    const theirs = (status: Fields): Condition[] =>
      standard.conditionsIn(status).filter((it) => !standard.isStandard(it));
    const isSame = jsonEqual(theirs(current), theirs(next));
    return merged(next, { conditions: isSame ? current.conditions : [...theirs(next), ...ours] });
  }

  add(next: Fields, rules: Parameters<typeof standard.withProgress>[2]): Fields {
    const progress = this.#failure ?? this.#soFar();
    if (progress.state !== 'ready' || (this.#seemsLast() && this.#seemsDone(next)))
      return standard.withProgress(next, progress, rules);
    const isNew = next.observedGeneration !== rules.generation;
    return isNew ? standard.withProgress(next, standard.underWay, rules) : next;
  }

  written(): void {
    if (this.#hasEnded) return;
    this.#latest = { site: this.#site, at: performance.now(), calls: this.#run.callScope.begun };
  }

  /** Called when `reconcile` has returned. */
  returned(): void {
    this.#hasReconciled = true;
    const latest = this.#latest;
    if (!latest) return;
    const { begun } = this.#run.callScope;
    this.#learn(begun === latest.calls && performance.now() - latest.at < maxTailMs);
  }

  /** Called when the run has ended, and before its `onError`. `failure` is its redacted message. */
  ended(failure: string | undefined, isTerminal: boolean): void {
    this.#learn(false);
    this.#hasEnded = true;
    this.#failure = failure === undefined ? undefined : standard.failureOf(failure, isTerminal);
  }

  /** The status that the ended run must leave, or `undefined` if the object has that already. */
  finalStatus(object: KubernetesObject, generation: number | undefined): Fields | undefined {
    const { finalizers = [] } = object.metadata;
    const { spec, runtime } = this.#run.env;
    if (isTerminating(object) && !finalizers.some((it) => isOwnFinalizer(spec, it)))
      return undefined;
    const current = statusOf(object);
    // A run that was not paused, and did not fail, reconcile or wait, has left a clean-up unfinished.
    const progress =
      this.#failure ??
      standard.pauseOf(this.#run.keyState.object.pause) ??
      (this.#hasReconciled || this.#run.callScope.waits ? this.#soFar() : standard.deleting);
    const next = standard.withProgress(current, progress, {
      now: runtime.clock.date(),
      generation,
    });
    return jsonEqual(current, next) ? undefined : next;
  }

  #soFar(): Progress {
    const { redactor, callScope, waiting } = this.#run;
    if (isTerminating(this.#run.childSet().parent.object))
      return { ...standard.deleting, message: waiting?.message ?? standard.deleting.message };
    const children = childrenHealthOf(this.#run);
    this.recheckDelay =
      children.changesAt < Infinity ? Math.max(children.changesAt - Date.now(), 0) : undefined;
    const [failedCall] = callScope.failedClusters.values();
    const progress = standard.worstOf(
      failedCall === undefined ? undefined : standard.failureOf(messageOf(failedCall), false),
      standard.reportedBy([...this.#reported.values()]),
      waiting && { state: 'progressing', reason: 'Waiting', message: waiting.message },
      children.progress,
    );
    return { ...progress, message: redactor.scrub(progress.message) };
  }

  #seemsLast(): boolean {
    const { env, keyState } = this.#run;
    // Kept children are read only after the function has returned.
    if (!this.#run.childSet().kept.isEmpty) return false;
    const known = env.lastStatusCalls.get(this.#site);
    if (known !== undefined) return known;
    const used = keyState.dependencies.list('used').filter((it) => it instanceof ReadSubscription);
    return env.spec.uses.every(
      (entry) =>
        entry.readOnly ||
        used.some(({ informer }) => !isStatic(entry) || namesKind(entry, informer.spec.kind)),
    );
  }

  /** False for a status such as `{phase: 'Provisioning'}`. */
  #seemsDone(status: Fields): boolean {
    const { apiVersion, kind } = this.#run.env.spec.kind;
    const conditions = standard.conditionsIn(status).filter((it) => !standard.isStandard(it));
    const own = { apiVersion, kind, metadata: {}, status: { ...status, conditions } };
    return healthOf(own, false).status === 'Current';
  }

  #learn(wasLast: boolean): void {
    const { lastStatusCalls } = this.#run.env;
    const site = this.#latest?.site;
    this.#latest = undefined;
    if (site !== undefined)
      lastStatusCalls.set(site, wasLast && lastStatusCalls.get(site) !== false);
  }
}
