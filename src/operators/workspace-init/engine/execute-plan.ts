import {
  KubeloopError,
  TerminalError,
  type BaseContext,
  type DiscoveredResource,
  type KubernetesObject,
  type ObjectKey,
} from '../../../index.js';
import { isConditionTrue } from '../../../status.js';
import { createOnce, recheckMs } from './create-once.js';
import { keepInStep } from './keep-in-step.js';
import {
  describeObject,
  isBinding,
  type Placement,
  type Plan,
  type Step,
  type Tenant,
} from './plan.js';
import type { SourceBlocker } from './sources.js';

/** What is remembered from earlier passes. It only saves requests, and may be out of date. */
export interface Hints {
  /** The cluster's kinds, by `apiVersion` and `kind`. The pass keeps this up to date. */
  readonly kinds: Map<string, DiscoveredResource>;
  /** Some of the objects may have been created already. */
  readonly isRepeat: boolean;
}

/** Enough to show a refusal beside the one that it causes. */
const maxBlockersPerSource = 3;

/**
 * Puts each object in place, in order, and checks what must be ready. A blocker skips nothing, since
 * a later object may bring what an earlier one lacks.
 */
export async function executePlan(
  ctx: BaseContext,
  tenant: Tenant,
  { steps, duplicates }: Plan,
  { kinds, isRepeat }: Hints,
): Promise<SourceBlocker[]> {
  const blockers: SourceBlocker[] = [];
  const attempt = async (step: Step, work: () => Promise<string | undefined>): Promise<void> => {
    const { source } = step;
    try {
      const awaited = await work();
      if (awaited) blockers.push({ source, message: `${describeObject(step)} ${awaited}` });
    } catch (error) {
      if (ctx.signal.aborted || !(error instanceof KubeloopError)) throw error;
      blockers.push({ source, message: error.message, error });
    }
  };

  // A source's objects are created in order, so each is likely to exist if the one before it did.
  const lastExisted = new Map<string, boolean>();
  const placed: Placement[] = [];
  let lacksKind = false;
  for (const step of steps) {
    await attempt(step, () =>
      withKind(ctx, kinds, step, async (kind) => {
        lacksKind ||= !kind;
        if (!kind) return `waits for its kind to be served in ${step.manifest.apiVersion}`;
        const it = { step, kind, key: objectKeyOf(step, kind), tenant };
        if (!duplicates.has(step)) {
          const presence = step.synced
            ? await keepInStep(ctx, it)
            : await createOnce(ctx, it, lastExisted.get(step.source) ?? isRepeat);
          // An object that was refused last time says nothing of those after it.
          lastExisted.set(step.source, presence !== 'created' || isRepeat);
          if (presence === 'terminating') return awaitDeletion(ctx, it);
        }
        placed.push(it);
        return undefined;
      }),
    );
  }
  // A kind that comes through a binding has no CRD whose arrival would wake this run.
  for (const it of placed) if (lacksKind && isBinding(it.step)) await follow(ctx, it);
  for (const it of placed) {
    const { awaits } = it.step;
    if (!awaits) continue;
    await attempt(it.step, async () =>
      isConditionTrue(await follow(ctx, it), awaits) ? undefined : `waits for condition ${awaits}`,
    );
  }
  const counts = new Map<string, number>();
  return [...blockers.filter((it) => it.error), ...blockers.filter((it) => !it.error)].filter(
    ({ source }) =>
      counts.set(source, (counts.get(source) ?? 0) + 1).get(source)! <= maxBlockersPerSource,
  );
}

/** Works with the kind as it is remembered, and again if that fails because it has changed. */
async function withKind<T>(
  ctx: BaseContext,
  kinds: Hints['kinds'],
  step: Step,
  work: (kind: DiscoveredResource | undefined) => Promise<T>,
): Promise<T> {
  const id = `${step.manifest.apiVersion} ${step.manifest.kind}`;
  const lookUp = async (): Promise<DiscoveredResource | undefined> => {
    // `ctx.kind` starts a watch on the cluster's CRDs, which is worth it only for a missing kind.
    const kind = (await ctx.live.kind(step.kind)) ?? (await ctx.kind(step.kind));
    if (kind) kinds.set(id, kind);
    else kinds.delete(id);
    return kind;
  };
  const remembered = kinds.get(id);
  if (!remembered) return work(await lookUp());
  try {
    return await work(remembered);
  } catch (error) {
    const kind = await lookUp();
    if (kind?.plural === remembered.plural && kind.scope === remembered.scope) throw error;
    return work(kind);
  }
}

function objectKeyOf(step: Step, kind: DiscoveredResource): ObjectKey {
  const { name, namespace } = step;
  if (kind.scope === 'Cluster') return { name };
  if (namespace) return { name, namespace };
  throw new TerminalError(`${describeObject(step)} has no namespace; set metadata.namespace`);
}

async function awaitDeletion(ctx: BaseContext, placement: Placement): Promise<string> {
  if (!(await follow(ctx, placement))?.metadata.deletionTimestamp) ctx.requeueAfter(recheckMs);
  return 'waits for an earlier object of that name to be deleted';
}

/** Reads an object, and runs again when it changes. Without the right to watch it, runs again after a delay. */
async function follow(
  ctx: BaseContext,
  { kind, key }: Placement,
): Promise<KubernetesObject | undefined> {
  try {
    return await ctx.get(kind, key);
  } catch {
    ctx.requeueAfter(recheckMs);
    return ctx.live.get(kind, key);
  }
}
