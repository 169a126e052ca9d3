import { isDeepStrictEqual } from 'node:util';
import { KubeloopError, TerminalError, type BaseContext } from '../../../index.js';
import { carryOut, type Holdup } from './create.js';
import { InitTemplate, type Target } from './kinds.js';
import { describeObject, planOf, revisionOf, stepsOf, type Step, type Tenant } from './plan.js';

/** Why a target has not finished with a tenant. With no `error`, it only waits. */
export interface Obstacle {
  readonly target: Target;
  readonly message: string;
  readonly error?: Error;
}

/** What differs between workspaces and namespaces. */
export interface Assignment<T extends Target> {
  readonly tenant: Tenant;
  /** The source that Events name. */
  readonly component: string;
  /** The targets that apply, or may apply, by name. */
  readonly targets: readonly T[];
  /** The same, asked of the server. */
  liveTargets(): Promise<readonly T[]>;
  /** Why it cannot be told whether the target applies, if so. */
  doubtAbout(target: T): Omit<Obstacle, 'target'> | undefined;
  /** Hands the tenant over. False if it has changed meanwhile, which brings another run. */
  release(): Promise<boolean>;
  /** Hears of the failures of a run that does not release, even if there are none. */
  recordFailures?(failures: readonly Obstacle[]): Promise<void>;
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

/** One pass over a tenant. It keeps no state, so a retry and a restart are the same. */
export async function initialize<T extends Target>(
  ctx: BaseContext,
  assignment: Assignment<T>,
): Promise<void> {
  const { tenant, targets, component } = assignment;
  const tell = (target: Target, type: 'Normal' | 'Warning', reason: string, text: string): void => {
    const message = `${tenant.label}: ${text}`;
    ctx.event({ object: target, cluster: '', component, type, reason, message });
  };
  const sources = sourcesOf(targets);
  const blame = ({ source, message, error }: Holdup): Obstacle[] =>
    sources.get(source)!.targets.map((target) => ({ target, message, error }));
  const hub = ctx.cluster('');
  const names = [...sources.values()].map(({ name }) => name);

  const templates = await Promise.all(names.map((name) => hub.get(InitTemplate, name)));
  const rendered = [...sources.keys()].map((source, at) => render(source, templates[at], tenant));
  const obstacles = [
    ...targets.flatMap((target) => {
      const obstacle = assignment.doubtAbout(target) ?? emptySourceOf(target);
      return obstacle ? { ...obstacle, target } : [];
    }),
    ...rendered.flatMap((result) => (Array.isArray(result) ? [] : blame(result))),
  ];

  // Nothing is ever changed or deleted, so nothing is created until the whole plan is known.
  if (obstacles.length === 0) {
    const plan = planOf(rendered.flatMap((result) => (Array.isArray(result) ? result : [])));
    for (const [step, first] of plan.duplicates) {
      if (isDeepStrictEqual(step.manifest, first.manifest)) continue;
      const text = `${step.source}: ${describeObject(step)} is left out, as ${first.source} defines it first`;
      for (const it of sources.get(step.source)!.targets)
        tell(it, 'Warning', 'DuplicateObject', text);
    }
    for (const holdup of await carryOut(ctx, plan)) {
      obstacles.push(...blame({ ...holdup, message: `${holdup.source}: ${holdup.message}` }));
    }
  }

  if (obstacles.length > 0 || targets.length === 0) {
    for (const { target, message, error } of obstacles) {
      if (error) tell(target, 'Warning', 'ReconcilingFailed', message);
      else tell(target, 'Normal', 'Waiting', message);
    }
    const failures = obstacles.filter(({ error }) => error);
    await assignment.recordFailures?.(failures);
    if (failures.length > 0) throw failureOf(tenant, failures);
    return;
  }

  // The cache may be behind. Whatever differs is on its way there, and will wake this tenant.
  const [liveTargets, liveTemplates] = await Promise.all([
    assignment.liveTargets(),
    hub.live.list(InitTemplate, { metadataOnly: true }),
  ]);
  const used = liveTemplates.filter(({ metadata }) => names.includes(metadata.name));
  if (revisionOf([...liveTargets, ...used]) !== revisionOf([...targets, ...templates])) return;
  if (!(await assignment.release())) return;
  ctx.log.info(
    { targets: targets.map(({ metadata }) => metadata.name) },
    `initialized ${tenant.label}`,
  );
  for (const target of targets) tell(target, 'Normal', 'Initialized', 'initialized and released');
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
export function mistake(message: string): { message: string; error: Error } {
  return { message, error: new TerminalError(message) };
}

function emptySourceOf({ spec }: Target): Omit<Obstacle, 'target'> | undefined {
  const at = spec.sources.findIndex(({ template }) => !template?.name);
  return at < 0 ? undefined : mistake(`spec.sources[${at}] is empty; set its template.name`);
}

function render(
  source: string,
  template: InitTemplate | undefined,
  tenant: Tenant,
): Step[] | Holdup {
  if (!template) return { source, ...mistake(`${source} does not exist; create it`) };
  try {
    return stepsOf(source, template.spec.template, tenant);
  } catch (error) {
    if (!(error instanceof KubeloopError)) throw error;
    return { source, ...mistake(error.message) };
  }
}

function failureOf(tenant: Tenant, failures: readonly Obstacle[]): Error {
  const causes = failures.map(
    ({ target, message }) => `${target.kind} ${target.metadata.name}: ${message}`,
  );
  const final = failures.every(({ error }) => error instanceof TerminalError);
  const message = `cannot initialize ${tenant.label}: ${causes.join('; ')}`;
  return final ? new TerminalError(message) : new KubeloopError(message);
}
