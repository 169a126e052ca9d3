/*
 * One pass over a tenant, which is a new workspace or namespace.
 *
 * Steps: render the templates of every target that applies; create the objects that are missing, in
 * order; check those that must be ready; confirm with the server that the targets and templates are
 * still the same; release the tenant.
 *
 * Guarantees:
 *   - Nothing is created until every template has rendered. Nothing is ever changed or deleted.
 *   - A tenant is released only when all objects of all its targets exist, and are ready if they must be.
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
import { executePlan, recheckMs, type Hints, type SourceBlocker } from './execute-plan.js';
import { beginPass, forgetPasses } from './history.js';
import { InitTemplate, type Target } from './kinds.js';
import { planOf, revisionOf, stepsOf, type Step, type Tenant } from './plan.js';
import { Report, type TargetBlocker } from './report.js';
import { SharedRead } from './shared-read.js';

/** What differs between workspaces and namespaces. */
interface Initialization<T extends Target> {
  /** The source that Events name. */
  readonly component: string;
  readonly tenant: Tenant;
  /** The targets that apply, or may apply, by name. */
  readonly targets: readonly T[];
  /** Lists all targets from the server, for the last check before the release. */
  listTargets(this: void, hub: Client): Promise<readonly T[]>;
  /** The test that chose `targets`. */
  applies(this: void, target: T): boolean;
  /** What is known of the kinds in the tenant's cluster, if it has other tenants. */
  readonly kinds?: Hints['kinds'];
  /** Why it cannot be told whether the target applies, if so. */
  matchBlockerOf(target: T): Omit<TargetBlocker, 'target'> | undefined;
  /** Hands the tenant over. False if it has changed meanwhile, which brings another run. */
  release(): Promise<boolean>;
  /** Called by each pass that does not release, also with no failures, which clears earlier ones. */
  recordFailures?(failures: readonly TargetBlocker[]): Promise<void>;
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
  const { tenant, targets } = initialization;
  if (targets.length === 0) {
    forgetPasses(ctx);
    return initialization.recordFailures?.([]);
  }
  const history = beginPass(ctx, tenant, Date.now());
  const report = new Report(ctx, initialization.component, tenant, history);
  const sources = sourcesOf(targets);
  const blockersOf = ({ source, message, error }: SourceBlocker): TargetBlocker[] =>
    sources.get(source)!.targets.map((target) => ({ target, message, error }));
  const hub = ctx.cluster(HUB);
  const names = [...sources.values()].map(({ name }) => name);

  const templates = await Promise.all(names.map((name) => hub.get(InitTemplate, name)));
  const rendered = [...sources.keys()].map((source, at) => render(source, templates[at], tenant));
  const blockers = [
    ...targets.flatMap((target) => {
      const blocker = initialization.matchBlockerOf(target) ?? emptySourceOf(target);
      return blocker ? { ...blocker, target } : [];
    }),
    ...rendered.flatMap((result) => (Array.isArray(result) ? [] : blockersOf(result))),
  ];

  // Nothing is ever changed or deleted, so nothing is created until the whole plan is known.
  if (blockers.length === 0) {
    const plan = planOf(rendered.flatMap((result) => (Array.isArray(result) ? result : [])));
    for (const [step, first] of plan.duplicates) {
      if (isDeepStrictEqual(step.manifest, first.manifest)) continue;
      for (const target of sources.get(step.source)!.targets) report.leftOut(target, step, first);
    }
    const hints = { kinds: initialization.kinds ?? new Map(), isRepeat: history.isRepeat };
    for (const blocker of await ctx
      .state(configurationRead)
      .prepare(() => executePlan(ctx, plan, hints))) {
      blockers.push(
        ...blockersOf({ ...blocker, message: `${blocker.source}: ${blocker.message}` }),
      );
    }
  }

  if (blockers.length === 0) {
    try {
      // The edit may be undone before the cache sees it, and then no watch would wake the tenant.
      if (!(await isCurrent(ctx, initialization, templates))) return ctx.requeueAfter(recheckMs);
      if (!(await initialization.release())) return;
      forgetPasses(ctx);
      return report.released(targets);
    } catch (error) {
      if (ctx.signal.aborted || !(error instanceof KubeloopError)) throw error;
      const message = `filled, but not released: ${error.message}`;
      blockers.push(...targets.map((target) => ({ target, message, error })));
    }
  }

  for (const blocker of blockers) report.blocked(blocker);
  const failures = blockers.filter(({ error }) => error);
  await initialization.recordFailures?.(failures);
  if (failures.length > 0) throw failureOf(tenant, failures);
}

/** Whether the server still has what was applied, since the cache may be behind. */
async function isCurrent<T extends Target>(
  ctx: BaseContext,
  { targets, applies, listTargets }: Initialization<T>,
  templates: readonly (InitTemplate | undefined)[],
): Promise<boolean> {
  const hub = ctx.cluster(HUB).live;
  const [allTargets, allTemplates] = await ctx
    .state(configurationRead)
    .ask(() => Promise.all([listTargets(hub), hub.list(InitTemplate, { metadataOnly: true })]));
  const names = new Set(templates.map((template) => template?.metadata.name));
  const used = allTemplates.filter(({ metadata }) => names.has(metadata.name));
  const current = [...(allTargets as readonly T[]).filter(applies), ...used];
  return revisionOf(current) === revisionOf([...targets, ...templates]);
}

/** Each template once, where it is first named, with the targets that name it. */
function sourcesOf(targets: readonly Target[]): Map<string, { name: string; targets: Target[] }> {
  const sources = new Map<string, { name: string; targets: Target[] }>();
  for (const target of targets) {
    for (const name of new Set(target.spec.sources.map(({ template }) => template?.name))) {
      if (!name) continue;
      const label = `InitTemplate ${name}`;
      sources.set(label, { name, targets: [...(sources.get(label)?.targets ?? []), target] });
    }
  }
  return sources;
}

/** A failure that only an edit can end. */
export function terminalFailure(message: string): { message: string; error: Error } {
  return { message, error: new TerminalError(message) };
}

function emptySourceOf({ spec }: Target): Omit<TargetBlocker, 'target'> | undefined {
  const at = spec.sources.findIndex(({ template }) => !template?.name);
  return at < 0
    ? undefined
    : terminalFailure(`spec.sources[${at}] is empty; set its template.name`);
}

function render(
  source: string,
  template: InitTemplate | undefined,
  tenant: Tenant,
): Step[] | SourceBlocker {
  if (!template) return { source, ...terminalFailure(`${source} does not exist; create it`) };
  try {
    return stepsOf(source, template.spec.template, tenant);
  } catch (error) {
    if (!(error instanceof KubeloopError)) throw error;
    return { source, ...terminalFailure(error.message) };
  }
}

function failureOf(tenant: Tenant, failures: readonly TargetBlocker[]): Error {
  const causes = failures.map(
    ({ target, message }) => `${target.kind} ${target.metadata.name}: ${message}`,
  );
  const final = failures.every(({ error }) => error instanceof TerminalError);
  const message = `cannot initialize ${tenant.label}: ${causes.join('; ')}`;
  return final ? new TerminalError(message) : new KubeloopError(message);
}
