import { isDeepStrictEqual } from 'node:util';
import {
  KubeloopError,
  TerminalError,
  type BaseContext,
  type Client,
  type KubernetesObject,
} from '../../../index.js';
import { executePlan, recheckMs, type Hints, type SourceBlocker } from './execute-plan.js';
import { History } from './history.js';
import { InitTemplate, type Target } from './kinds.js';
import { planOf, revisionOf, stepsOf, type Step, type Tenant } from './plan.js';
import { Report, type TargetBlocker } from './report.js';
import { SharedRead } from './shared-read.js';

/** What differs between workspaces and namespaces. */
interface Initialization<T extends Target> {
  readonly tenant: Tenant;
  /** The targets that apply, or may apply, by name. */
  readonly targets: readonly T[];
  /** The test that chose them. */
  applies(this: void, target: T): boolean;
  /** What is known of the kinds in the tenant's cluster, if it has other tenants. */
  readonly kinds?: Hints['kinds'];
  /** Why it cannot be told whether the target applies, if so. */
  matchObstacleOf(target: T): Omit<TargetBlocker, 'target'> | undefined;
  /** Hands the tenant over. False if it has changed meanwhile, which brings another run. */
  release(): Promise<boolean>;
  /** Hears of the failures of a run that does not release, even if there are none. */
  recordFailures?(failures: readonly TargetBlocker[]): Promise<void>;
}

/** What the engine needs of a controller's definition. */
export const engineSettings = {
  uses: [
    { kind: InitTemplate, clusters: 'hub', readOnly: true, wakeOn: 'generation' },
    { kind: 'dynamic', syncTimeout: 10_000 },
  ],
  // The cause of a refusal, such as a quota or a webhook, is not something that a run has read.
  backoff: { first: 250, max: 30_000 },
} as const;

interface EngineOptions<T extends Target> {
  /** The source that Events name. */
  readonly component: string;
  listTargets(hub: Client): Promise<readonly T[]>;
}

/** Initializes the tenants of one controller. Only the servers hold state that matters. */
export class Engine<T extends Target> {
  readonly #options: EngineOptions<T>;
  readonly #history = new History();
  readonly #configuration = new SharedRead<[readonly T[], readonly KubernetesObject[]]>();

  constructor(options: EngineOptions<T>) {
    this.#options = options;
  }

  /** One pass over a tenant. */
  async initialize(ctx: BaseContext, initialization: Initialization<T>): Promise<void> {
    const { tenant, targets } = initialization;
    if (targets.length === 0) {
      this.#history.forget(tenant);
      return initialization.recordFailures?.([]);
    }
    const visit = this.#history.visit(tenant, Date.now());
    const report = new Report(ctx, this.#options.component, tenant, visit);
    const sources = sourcesOf(targets);
    const obstaclesOf = ({ source, message, error }: SourceBlocker): TargetBlocker[] =>
      sources.get(source)!.targets.map((target) => ({ target, message, error }));
    const hub = ctx.cluster('');
    const names = [...sources.values()].map(({ name }) => name);

    const templates = await Promise.all(names.map((name) => hub.get(InitTemplate, name)));
    const rendered = [...sources.keys()].map((source, at) => render(source, templates[at], tenant));
    const obstacles = [
      ...targets.flatMap((target) => {
        const obstacle = initialization.matchObstacleOf(target) ?? emptySourceOf(target);
        return obstacle ? { ...obstacle, target } : [];
      }),
      ...rendered.flatMap((result) => (Array.isArray(result) ? [] : obstaclesOf(result))),
    ];

    // Nothing is ever changed or deleted, so nothing is created until the whole plan is known.
    if (obstacles.length === 0) {
      const plan = planOf(rendered.flatMap((result) => (Array.isArray(result) ? result : [])));
      for (const [step, first] of plan.duplicates) {
        if (isDeepStrictEqual(step.manifest, first.manifest)) continue;
        for (const target of sources.get(step.source)!.targets) report.leftOut(target, step, first);
      }
      const hints = { kinds: initialization.kinds ?? new Map(), isRepeat: visit.isRepeat };
      for (const blocker of await this.#configuration.prepare(() =>
        executePlan(ctx, plan, hints),
      )) {
        obstacles.push(
          ...obstaclesOf({ ...blocker, message: `${blocker.source}: ${blocker.message}` }),
        );
      }
    }

    if (obstacles.length === 0) {
      try {
        // What differs may be undone before the cache sees it, and then nothing wakes the tenant.
        if (!(await this.#isCurrent(hub.live, initialization, templates)))
          return ctx.requeueAfter(recheckMs);
        if (!(await initialization.release())) return;
        this.#history.forget(tenant);
        return report.released(targets);
      } catch (error) {
        if (ctx.signal.aborted || !(error instanceof KubeloopError)) throw error;
        const message = `filled, but not released: ${error.message}`;
        obstacles.push(...targets.map((target) => ({ target, message, error })));
      }
    }

    for (const obstacle of obstacles) report.blocked(obstacle);
    const failures = obstacles.filter(({ error }) => error);
    await initialization.recordFailures?.(failures);
    if (failures.length > 0) throw failureOf(tenant, failures);
  }

  /** Whether the server still has what was applied, since the cache may be behind. */
  async #isCurrent(
    hub: Client,
    { targets, applies }: Initialization<T>,
    templates: readonly (InitTemplate | undefined)[],
  ): Promise<boolean> {
    const [allTargets, allTemplates] = await this.#configuration.ask(() =>
      Promise.all([this.#options.listTargets(hub), hub.list(InitTemplate, { metadataOnly: true })]),
    );
    const names = new Set(templates.map((template) => template?.metadata.name));
    const used = allTemplates.filter(({ metadata }) => names.has(metadata.name));
    const current = [...allTargets.filter(applies), ...used];
    return revisionOf(current) === revisionOf([...targets, ...templates]);
  }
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
