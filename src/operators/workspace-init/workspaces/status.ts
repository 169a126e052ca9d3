/*
 * The conditions of an InitTarget. What they tell is found by other controllers: the target's own
 * finds whether its type is usable, and each type's finds the workspaces that fail. Those note it in
 * the operator's `Findings`, which wakes the one controller that writes the conditions.
 */
import {
  defineController,
  defineState,
  type BaseContext,
  type Context,
  type Controller,
  type LabelQuery,
} from '../../../index.js';
import { reportOutcome, type Outcome } from '../../shared.js';
import { revisionOf } from '../engine/plan.js';
import type { TargetBlocker } from '../engine/report.js';
import { InitTarget } from './kinds.js';

interface Finding {
  /** The target's UID and generation. */
  readonly revision: string;
  readonly outcome: Outcome;
}

class Findings {
  /** By the object whose run found them. */
  readonly #byFinder = new Map<object, readonly Finding[]>();
  onChange: (() => void) | undefined;

  set(finder: object, findings: readonly Finding[]): void {
    if (JSON.stringify(findings) === JSON.stringify(this.#byFinder.get(finder) ?? [])) return;
    if (findings.length > 0) this.#byFinder.set(finder, findings);
    else this.#byFinder.delete(finder);
    this.onChange?.();
  }

  /** The failure that sorts first, so that the message holds still. Otherwise what else was found. */
  outcomeOf(target: InitTarget): Outcome | undefined {
    const revision = revisionOf([target]);
    const found = [...this.#byFinder.values()]
      .flat()
      .filter((it) => it.revision === revision)
      .map((it) => it.outcome);
    const failures = found.filter(({ is }) => is === 'failed');
    return failures.sort((a, b) => (a.message < b.message ? -1 : 1))[0] ?? found[0];
  }
}

const findings = defineState('operator', () => new Findings());
/** An object's findings end with it. */
const finder = defineState<{ all?: Findings }>(
  'object',
  () => ({}),
  (own) => own.all?.set(own, []),
);

function note(ctx: BaseContext, found: readonly Finding[]): void {
  const own = ctx.state(finder);
  (own.all = ctx.state(findings)).set(own, found);
}

/** Notes what a run for a target found, and has the conditions kept. */
export function noteTarget(
  ctx: Context<InitTarget>,
  target: InitTarget,
  outcome: Outcome | undefined,
  labels: LabelQuery | undefined,
): void {
  note(ctx, outcome ? [{ revision: revisionOf([target]), outcome }] : []);
  ctx.start(statusController(ctx.state(findings), labels));
}

/** Notes the failures of a pass over a workspace, in place of its earlier ones. */
export function noteWorkspace(
  ctx: BaseContext,
  label: string,
  failures: readonly TargetBlocker[],
): void {
  note(
    ctx,
    failures.map(({ target, message }) => ({
      revision: revisionOf([target]),
      outcome: { is: 'failed', reason: 'ReconcilingFailed', message: `${label}: ${message}` },
    })),
  );
}

function statusController(all: Findings, labels: LabelQuery | undefined): Controller {
  return defineController({
    name: 'init-target-status',
    for: { kind: InitTarget, labels, clusters: 'hub' },
    triggers: [({ wakeAll }) => void (all.onChange = wakeAll)],
    // Workspaces fail in bursts.
    debounce: 100,
    async reconcile(target, ctx) {
      const outcome = all.outcomeOf(target);
      if (outcome) await reportOutcome(ctx, outcome);
    },
  });
}
