import {
  isAlreadyExists,
  KubeloopError,
  TerminalError,
  type BaseContext,
  type DiscoveredResource,
  type KubernetesObject,
} from '../../../index.js';
import { isConditionTrue } from '../../../status.js';
import { describeObject, isBinding, type Plan, type Step } from './plan.js';

/** Why a source is not done. With no `error`, it only waits. */
export interface SourceBlocker {
  readonly source: string;
  readonly message: string;
  readonly error?: Error;
}

interface ResolvedStep {
  readonly step: Step;
  readonly kind: DiscoveredResource;
}

/** What is remembered from earlier passes. It only saves requests, and may be out of date. */
export interface Hints {
  /** The cluster's kinds, by `apiVersion` and `kind`. The pass keeps this up to date. */
  readonly kinds: Map<string, DiscoveredResource>;
  /** Some of the objects may have been created already. */
  readonly isRepeat: boolean;
}

type Presence = 'created' | 'existing' | 'terminating';

/** The `requeueAfter` for a change that no watch will report. */
export const recheckMs = 1000;

/**
 * Creates what is missing, in order, and checks what must be ready. A blocker skips the rest of its
 * source alone, since another source may bring what it lacks.
 */
export async function executePlan(
  ctx: BaseContext,
  { steps, duplicates }: Plan,
  { kinds, isRepeat }: Hints,
): Promise<SourceBlocker[]> {
  const blockers = new Map<string, SourceBlocker>();
  const attempt = async (step: Step, work: () => Promise<string | undefined>): Promise<void> => {
    const { source } = step;
    if (blockers.has(source)) return;
    try {
      const awaited = await work();
      if (awaited) blockers.set(source, { source, message: `${describeObject(step)} ${awaited}` });
    } catch (error) {
      if (ctx.signal.aborted || !(error instanceof KubeloopError)) throw error;
      blockers.set(source, { source, message: error.message, error });
    }
  };

  // A source's objects are created in order, so each is likely to exist if the one before it did.
  const lastExisted = new Map<string, boolean>();
  const resolved: ResolvedStep[] = [];
  let lacksKind = false;
  for (const step of steps) {
    await attempt(step, () =>
      withKind(ctx, kinds, step, async (kind) => {
        lacksKind ||= !kind;
        if (!kind) return `waits for its kind to be served in ${step.manifest.apiVersion}`;
        const it = { step, kind };
        if (!duplicates.has(step)) {
          const presence = await create(ctx, it, lastExisted.get(step.source) ?? isRepeat);
          lastExisted.set(step.source, presence !== 'created');
          if (presence === 'terminating') return awaitDeletion(ctx, it);
        }
        resolved.push(it);
        return undefined;
      }),
    );
  }
  // A kind that comes through a binding has no CRD whose arrival would wake this run.
  for (const it of resolved) if (lacksKind && isBinding(it.step)) await follow(ctx, it);
  for (const it of resolved) {
    const { awaits } = it.step;
    if (!awaits) continue;
    await attempt(it.step, async () =>
      isConditionTrue(await follow(ctx, it), awaits) ? undefined : `waits for condition ${awaits}`,
    );
  }
  return [...blockers.values()];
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

function objectKeyOf({ step, kind }: ResolvedStep): { name: string; namespace?: string } {
  const { name, namespace } = step;
  if (kind.scope === 'Cluster') return { name };
  if (namespace) return { name, namespace };
  throw new TerminalError(`${describeObject(step)} has no namespace; set metadata.namespace`);
}

/** A quota is charged even for a create that finds the object there, so a likely one is looked for first. */
async function create(
  ctx: BaseContext,
  resolved: ResolvedStep,
  isLikely: boolean,
): Promise<Presence> {
  const { kind, step } = resolved;
  const key = objectKeyOf(resolved);
  const look = async (): Promise<Presence | undefined> => {
    const found = await ctx.live.get(kind, key).catch(() => undefined);
    return found && (found.metadata.deletionTimestamp ? 'terminating' : 'existing');
  };
  const before = isLikely ? await look() : undefined;
  if (before) return before;
  try {
    const metadata = { ...step.manifest.metadata, namespace: key.namespace };
    await ctx.create(kind, { ...step.manifest, metadata }, { owner: false });
    return 'created';
  } catch (error) {
    if (isAlreadyExists(error))
      return /object is being deleted/.test((error as Error).message) ? 'terminating' : 'existing';
    // Quotas and allocators refuse an object before the server notices that it has it already.
    const after = isLikely ? undefined : await look();
    if (!after) throw error;
    return after;
  }
}

async function awaitDeletion(ctx: BaseContext, resolved: ResolvedStep): Promise<string> {
  if (!(await follow(ctx, resolved))?.metadata.deletionTimestamp) ctx.requeueAfter(recheckMs);
  return 'waits for an earlier object of that name to be deleted';
}

/** Reads an object, and runs again when it changes. Without the right to watch it, runs again after a delay. */
async function follow(
  ctx: BaseContext,
  resolved: ResolvedStep,
): Promise<KubernetesObject | undefined> {
  try {
    return await ctx.get(resolved.kind, objectKeyOf(resolved));
  } catch {
    ctx.requeueAfter(recheckMs);
    return ctx.live.get(resolved.kind, objectKeyOf(resolved));
  }
}
