/*
 * One pass over a tenant, which is a workspace or a namespace.
 *
 * Steps: render the templates of every target that applies; put the objects in place, in order; check
 * those that must be ready; confirm with the server that the targets and templates are still the same;
 * release the tenant. After its release, only targets with `spec.sync` make further passes.
 *
 * Guarantees:
 *   - No target that is due creates anything until the templates of all of them have rendered.
 *   - A tenant is released only when all objects of all its targets are as stated, and ready if they must be.
 *   - Only a target whose sources all succeeded in this pass has its former objects pruned.
 *   - Progress is stored on the servers alone, so a pass can be repeated or cut off at any point.
 *
 * What can go wrong: a blocker with no error only waits, and a watch or `requeueAfter` wakes the
 * tenant. One with an error fails the pass. That is retried, unless only an edit can end it.
 */
import { isDeepStrictEqual } from 'node:util';
import {
  defineState,
  HUB,
  KubeloopError,
  TerminalError,
  type BaseContext,
  type Client,
  type KubernetesObject,
} from '../../../index.js';
import { forgetAccepted, recheckMs } from './create-once.js';
import { executePlan, type Hints } from './execute-plan.js';
import { beginPass, forgetPasses } from './history.js';
import { syncingTargetOf } from './keep-in-step.js';
import { InitTemplate, type Revision, type Target } from './kinds.js';
import { planOf, revisionOf, type Step, type Tenant } from './plan.js';
import { Report, type TargetBlocker } from './report.js';
import { SharedRead } from './shared-read.js';
import {
  currentRevisionOf,
  loadSources,
  sourceProblemOf,
  terminalFailure,
  type Assignment,
  type SourceBlocker,
} from './sources.js';

/** What differs between workspaces and namespaces. */
interface Initialization<T extends Target> {
  /** The source that Events name. */
  readonly component: string;
  readonly tenant: Tenant;
  /** The targets that are due, or may be, by name. The release waits for these. */
  readonly targets: readonly T[];
  /** Targets that have finished with the tenant, and keep it in step. */
  readonly following?: readonly T[];
  /** What the tenant gets of a target now, if anything. Default: the current revision, created once. */
  assignmentOf?(target: T, current: Revision): Assignment<T> | undefined;
  /** Lists all targets from the server, for the last check before the release. */
  listTargets(this: void, hub: Client): Promise<readonly T[]>;
  /** The test that chose `targets`. */
  applies(this: void, target: T): boolean;
  /** What is known of the kinds in the tenant's cluster, if it has other tenants. */
  readonly kinds?: Hints['kinds'];
  /** Why it cannot be told whether the target applies, if so. */
  matchBlockerOf(target: T): Omit<TargetBlocker, 'target'> | undefined;
  /** Hands the tenant over. False if it has changed meanwhile, which brings another run. */
  release(outcome: PassOutcome<T>): Promise<boolean>;
  /** Called by each pass that does not release, also with no blockers, which clears earlier failures. */
  record(outcome: PassOutcome<T>): Promise<void>;
}

export interface PassOutcome<T extends Target> {
  /** The targets whose objects are all in place. */
  readonly done: readonly Assignment<T>[];
  readonly failures: readonly TargetBlocker[];
  readonly steps: readonly Step[];
}

/** What the engine needs of a controller's definition. */
export const engineSettings = {
  uses: [
    { kind: InitTemplate, clusters: 'hub', readOnly: true, wakeOn: 'generation' },
    { kind: 'dynamic', syncTimeout: 10_000 },
  ],
  // No watch reports that a quota or a webhook has stopped refusing an object, so retries stay frequent.
  backoff: { first: 250, max: 30_000 },
} as const;

/** Tenants that finish together share one list of the targets and templates. */
const configurationRead = defineState(
  'controller',
  () => new SharedRead<[targets: readonly Target[], templates: readonly KubernetesObject[]]>(),
);

/** One pass over a tenant. */
export async function initialize<T extends Target>(
  ctx: BaseContext,
  initialization: Initialization<T>,
): Promise<void> {
  const { tenant, targets, following = [] } = initialization;
  if (targets.length + following.length === 0) {
    ctx.spare();
    forgetPasses(ctx);
    return initialization.record({ done: [], failures: [], steps: [] });
  }
  const history = beginPass(ctx, tenant, Date.now());
  const report = new Report(ctx, initialization.component, tenant, history);
  const { assignments, templates } = await assign(ctx, initialization);
  const hints = { kinds: initialization.kinds ?? new Map(), isRepeat: history.isRepeat };
  const { blockers, ...filled } = await fill(ctx, initialization, assignments, { hints, report });
  const outcome = (): PassOutcome<T> => ({
    ...filled,
    failures: blockers.filter((it) => it.error),
  });
  const pruning = new Set(filled.done.flatMap(({ synced }) => synced?.target ?? []));
  ctx.spare((child) => !pruning.has(syncingTargetOf(child) ?? ''));

  let isReleased = false;
  if (
    targets.length > 0 &&
    targets.every((it) => filled.done.some(({ target }) => target === it))
  ) {
    try {
      // The edit may be undone before the cache sees it, and then no watch would wake the tenant.
      if (!(await isCurrent(ctx, initialization, templates))) return ctx.requeueAfter(recheckMs);
      if (!(isReleased = await initialization.release(outcome()))) return;
      forgetPasses(ctx);
      forgetAccepted(ctx);
      report.released(targets);
    } catch (error) {
      if (ctx.signal.aborted || !(error instanceof KubeloopError)) throw error;
      const message = `filled, but not released: ${error.message}`;
      blockers.push(...targets.map((target) => ({ target, message, error })));
    }
  }

  for (const blocker of blockers) report.blocked(blocker);
  if (!isReleased) await initialization.record(outcome());
  const { failures } = outcome();
  if (failures.length > 0) throw failureOf(tenant, failures, targets.length > 0);
}

/** Each target's revision for this tenant, and the templates that the release must confirm. */
async function assign<T extends Target>(
  ctx: BaseContext,
  initialization: Initialization<T>,
): Promise<{ assignments: Assignment<T>[]; templates: InitTemplate[] }> {
  const { targets, following = [] } = initialization;
  const all = [...targets, ...following].sort((a, b) =>
    a.metadata.name < b.metadata.name ? -1 : 1,
  );
  const assignments: Assignment<T>[] = [];
  const templates = new Map<string, InitTemplate>();
  for (const target of all) {
    const current = await currentRevisionOf(ctx, target);
    const assignment = initialization.assignmentOf
      ? initialization.assignmentOf(target, current)
      : { target, revision: current };
    if (assignment) assignments.push(assignment);
    if (targets.includes(target))
      for (const it of current.objects) templates.set(it.metadata.name, it);
  }
  return { assignments, templates: [...templates.values()] };
}

/** Puts in place the objects of the targets that can go ahead. */
async function fill<T extends Target>(
  ctx: BaseContext,
  initialization: Initialization<T>,
  assignments: readonly Assignment<T>[],
  { hints, report }: { hints: Hints; report: Report },
): Promise<Omit<PassOutcome<T>, 'failures'> & { blockers: TargetBlocker[] }> {
  const { tenant } = initialization;
  const due: readonly Target[] = initialization.targets;
  const sources = await loadSources(ctx, assignments, tenant);
  const targetsOf = (source: string): readonly Target[] =>
    sources.find(({ label }) => label === source)!.targets;
  const blockersOf = ({ source, message, error }: SourceBlocker): TargetBlocker[] =>
    targetsOf(source).map((target) => ({ target, message, error }));
  const blockers = [
    ...assignments.flatMap(({ target, revision }) => {
      const problem = sourceProblemOf(revision);
      const blocker =
        initialization.matchBlockerOf(target) ?? (problem && terminalFailure(problem));
      return blocker ? { ...blocker, target } : [];
    }),
    ...sources.flatMap(({ blocker }) => (blocker ? blockersOf(blocker) : [])),
  ];
  const isBlocked = (target: Target): boolean => blockers.some((it) => it.target === target);
  // What is created once is never corrected, so nothing is created until the whole plan is known.
  const held = new Set([
    ...blockers.map(({ target }) => target),
    ...(due.some(isBlocked) ? due : []),
  ]);
  const plan = planOf(
    sources.filter(({ targets }) => targets.some((it) => !held.has(it))).flatMap((it) => it.steps),
  );
  for (const [step, first] of plan.duplicates) {
    if (isDeepStrictEqual(step.manifest, first.manifest)) continue;
    for (const target of targetsOf(step.source)) report.leftOut(target, step, first);
  }
  const execute = (): Promise<SourceBlocker[]> => executePlan(ctx, tenant, plan, hints);
  for (const it of await (due.length > 0
    ? ctx.state(configurationRead).prepare(execute)
    : execute()))
    blockers.push(...blockersOf({ ...it, message: `${it.source}: ${it.message}` }));
  const done = assignments.filter(({ target }) => !held.has(target) && !isBlocked(target));
  return { blockers, done, steps: plan.steps };
}

/** Whether the server still has what was applied, since the cache may be behind. */
async function isCurrent<T extends Target>(
  ctx: BaseContext,
  { targets, applies, listTargets }: Initialization<T>,
  templates: readonly InitTemplate[],
): Promise<boolean> {
  const hub = ctx.cluster(HUB).live;
  const [allTargets, allTemplates] = await ctx
    .state(configurationRead)
    .ask(() => Promise.all([listTargets(hub), hub.list(InitTemplate, { metadataOnly: true })]));
  const names = new Set(templates.map((template) => template.metadata.name));
  const used = allTemplates.filter(({ metadata }) => names.has(metadata.name));
  const current = [...(allTargets as readonly T[]).filter(applies), ...used];
  return revisionOf(current) === revisionOf([...targets, ...templates]);
}

function failureOf(tenant: Tenant, failures: readonly TargetBlocker[], isDue: boolean): Error {
  const causes = failures.map(
    ({ target, message }) => `${target.kind} ${target.metadata.name}: ${message}`,
  );
  const final = failures.every(({ error }) => error instanceof TerminalError);
  const message = `cannot ${isDue ? 'initialize' : 'sync'} ${tenant.label}: ${causes.join('; ')}`;
  return final ? new TerminalError(message) : new KubeloopError(message);
}
