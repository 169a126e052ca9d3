/*
 * The conditions of an InitTarget. What they tell is found by other controllers: the target's own
 * finds whether its type is usable, and each type's finds the workspaces that fail. Those note it in
 * the operator's `Findings`, which wakes the one controller that writes the conditions.
 *
 * Findings start empty, at a restart and at each edit of a target. So a failure that is stored stays
 * until every waiting workspace of the type has had a pass with this very target.
 */
import {
  defineController,
  defineState,
  type BaseContext,
  type Context,
  type Controller,
  type LabelQuery,
} from '../../../index.js';
import type { ClusterProvider } from '../../../providers/index.js';
import { findCondition } from '../../../status.js';
import { reportOutcome, type Outcome } from '../../shared.js';
import { revisionOf } from '../engine/plan.js';
import type { TargetBlocker } from '../engine/report.js';
import { InitTarget } from './kinds.js';

type TargetOutcome = Outcome & { readonly initializer?: string };

interface Finding {
  /** The target's UID and generation. */
  readonly revision: string;
  readonly outcome?: TargetOutcome;
  /** The logical cluster that has had a pass. */
  readonly workspace?: string;
}

class Findings {
  /** By the object whose run found them. */
  readonly #byFinder = new Map<object, readonly Finding[]>();
  /** The logical clusters that wait for each initializer, once all shards have been read. */
  readonly #waiting = new Map<string, readonly string[]>();
  onChange: (() => void) | undefined;

  set(finder: object, findings: readonly Finding[]): void {
    if (JSON.stringify(findings) === JSON.stringify(this.#byFinder.get(finder) ?? [])) return;
    if (findings.length > 0) this.#byFinder.set(finder, findings);
    else this.#byFinder.delete(finder);
    this.onChange?.();
  }

  setWaiting(initializer: string, workspaces: readonly string[]): void {
    this.#waiting.set(initializer, workspaces);
    this.onChange?.();
  }

  /** Whether each waiting workspace has had a pass with the target. */
  hasTriedAll(target: InitTarget, initializer: string): boolean {
    const tried = new Set(this.#of(target).map(({ workspace }) => workspace));
    return this.#waiting.get(initializer)?.every((it) => tried.has(it)) ?? false;
  }

  #of(target: InitTarget): Finding[] {
    const revision = revisionOf([target]);
    return [...this.#byFinder.values()].flat().filter((it) => it.revision === revision);
  }

  /** The failure that sorts first, so that the message holds still. Otherwise what else was found. */
  outcomeOf(target: InitTarget): TargetOutcome | undefined {
    const found = this.#of(target).flatMap((it) => it.outcome ?? []);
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
  outcome: TargetOutcome | undefined,
  labels: LabelQuery | undefined,
): void {
  note(ctx, outcome ? [{ revision: revisionOf([target]), outcome }] : []);
  ctx.start(statusController(ctx.state(findings), labels));
}

/** Notes the failures of a pass over a workspace, in place of its earlier ones. */
export function noteWorkspace(
  ctx: BaseContext,
  label: string,
  targets: readonly InitTarget[],
  failures: readonly TargetBlocker[],
): void {
  note(ctx, [
    ...targets.map((it) => ({ revision: revisionOf([it]), workspace: ctx.clusterName })),
    ...failures.map(({ target, message }): Finding => ({
      revision: revisionOf([target]),
      outcome: { is: 'failed', reason: 'ReconcilingFailed', message: `${label}: ${message}` },
    })),
  ]);
}

/** The provider, with the workspaces that it lists noted. */
export function notingWorkspaces(
  ctx: BaseContext,
  initializer: string,
  provider: ClusterProvider,
): ClusterProvider {
  const all = ctx.state(findings);
  return {
    ...provider,
    async clusters(listing) {
      // The provider leaves out a shard that cannot be read yet, which must not pass for an empty one.
      let isWhole = true;
      const connect: typeof listing.connect = (...args) => {
        const reads = listing.connect(...args);
        const list: typeof reads.list = (kind, options) =>
          reads.list(kind, options).catch((error: unknown) => {
            isWhole = false;
            throw error;
          });
        return { ...reads, list };
      };
      const members = await provider.clusters({ ...listing, connect });
      if (isWhole)
        all.setWaiting(
          initializer,
          members.map(({ name }) => name),
        );
      return members;
    },
  };
}

/** The target's revision for which the findings are known to be whole. */
const verified = defineState<{ revision?: string }>('object', () => ({}));

/** Whether a stored failure may still hold, though nothing has found it again yet. */
function mayStillFail(
  ctx: BaseContext,
  all: Findings,
  target: InitTarget,
  initializer: string,
): boolean {
  const [state, revision] = [ctx.state(verified), revisionOf([target])];
  if (all.hasTriedAll(target, initializer)) state.revision = revision;
  return (
    state.revision !== revision && findCondition(target, 'Ready')?.reason === 'ReconcilingFailed'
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
      if (outcome?.initializer && mayStillFail(ctx, all, target, outcome.initializer)) return;
      if (outcome) await reportOutcome(ctx, outcome);
    },
  });
}
