import {
  isAlreadyExists,
  KubeloopError,
  TerminalError,
  type BaseContext,
  type DiscoveredResource,
  type KubernetesObject,
} from '../../../index.js';
import { describeObject, hasCondition, isBinding, type Plan, type Step } from './plan.js';

/** Why a source is not done. With no `error`, it only waits. */
export interface Holdup {
  readonly source: string;
  readonly message: string;
  readonly error?: Error;
}

interface Placed {
  readonly step: Step;
  readonly kind: DiscoveredResource;
}

/** For what no watch announces. */
const pollInterval = 1000;

/**
 * Creates what is missing, in order, and checks what must be ready. A holdup skips the rest of its
 * source alone, since another source may bring what it lacks.
 */
export async function carryOut(ctx: BaseContext, { steps, duplicates }: Plan): Promise<Holdup[]> {
  const holdups = new Map<string, Holdup>();
  const attempt = async (step: Step, work: () => Promise<string | undefined>): Promise<void> => {
    const { source } = step;
    if (holdups.has(source)) return;
    try {
      const awaited = await work();
      if (awaited) holdups.set(source, { source, message: `${describeObject(step)} ${awaited}` });
    } catch (error) {
      if (ctx.signal.aborted || !(error instanceof KubeloopError)) throw error;
      holdups.set(source, { source, message: error.message, error });
    }
  };

  const placed: Placed[] = [];
  let lacksKind = false;
  for (const step of steps) {
    await attempt(step, async () => {
      // Only a missing kind is worth a subscription, which watches the cluster's CRDs.
      const kind = (await ctx.live.kind(step.kind)) ?? (await ctx.kind(step.kind));
      lacksKind ||= !kind;
      if (!kind) return `waits for its kind to be served in ${step.manifest.apiVersion}`;
      placed.push({ step, kind });
      return duplicates.has(step) ? undefined : create(ctx, { step, kind });
    });
  }
  // A kind that comes through a binding has no CRD whose arrival would wake this run.
  for (const it of placed) if (lacksKind && isBinding(it.step)) await follow(ctx, it);
  for (const it of placed) {
    const { awaits } = it.step;
    if (!awaits) continue;
    await attempt(it.step, async () =>
      hasCondition(await follow(ctx, it), awaits) ? undefined : `waits for condition ${awaits}`,
    );
  }
  return [...holdups.values()];
}

function keyOf({ step, kind }: Placed): { name: string; namespace?: string } {
  const { name, namespace } = step;
  if (kind.scope === 'Cluster') return { name };
  if (namespace) return { name, namespace };
  throw new TerminalError(`${describeObject(step)} has no namespace; set metadata.namespace`);
}

/** Resolves to what the object waits for, if anything. */
async function create(ctx: BaseContext, placed: Placed): Promise<string | undefined> {
  const { kind, step } = placed;
  const key = keyOf(placed);
  const metadata = { ...step.manifest.metadata, namespace: key.namespace };
  let leaving: boolean;
  try {
    await ctx.create(kind, { ...step.manifest, metadata }, { owner: false });
    return undefined;
  } catch (error) {
    if (isAlreadyExists(error)) leaving = /object is being deleted/.test((error as Error).message);
    else {
      // Quotas and allocators refuse an object before the server notices that it has it already.
      const existing = await ctx.live.get(kind, key).catch(() => undefined);
      if (!existing) throw error;
      leaving = existing.metadata.deletionTimestamp !== undefined;
    }
  }
  if (!leaving) return undefined;
  if (!(await follow(ctx, placed))?.metadata.deletionTimestamp) ctx.requeueAfter(pollInterval);
  return 'waits for an earlier object of that name to be deleted';
}

/** Reads an object, and runs again when it changes. Without the right to watch it, polls. */
async function follow(ctx: BaseContext, placed: Placed): Promise<KubernetesObject | undefined> {
  try {
    return await ctx.get(placed.kind, keyOf(placed));
  } catch {
    ctx.requeueAfter(pollInterval);
    return ctx.live.get(placed.kind, keyOf(placed));
  }
}
