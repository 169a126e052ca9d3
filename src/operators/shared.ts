// Small helpers of the bundled controllers, which may import only the package's public entry points.
import {
  defineState,
  isConflict,
  isForbidden,
  isNotFound,
  TerminalError,
  type BaseContext,
  type Condition,
  type Context,
  type KubernetesObject,
} from '../index.js';
import { findCondition } from '../status.js';

/** The message of whatever was thrown. */
export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Whether the value is a JSON object, and not an array or `null`. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** `namespace/name`. The slash stays when there is no namespace. */
export function keyOf(key: { readonly namespace?: string; readonly name: string }): string {
  return `${key.namespace ?? ''}/${key.name}`;
}

const text = { type: 'string' };

/** The schema of `status.conditions`. */
export const conditionsSchema = {
  type: 'array',
  'x-kubernetes-list-type': 'map',
  'x-kubernetes-list-map-keys': ['type'],
  items: {
    type: 'object',
    required: ['type', 'status'],
    properties: {
      type: text,
      status: { ...text, enum: ['True', 'False', 'Unknown'] },
      reason: text,
      message: text,
      observedGeneration: { type: 'integer', format: 'int64' },
      lastTransitionTime: { ...text, format: 'date-time' },
    },
  },
};

export interface WithConditions extends KubernetesObject {
  readonly status?: { readonly conditions?: readonly Condition[] };
}

export interface Outcome {
  readonly is: 'ready' | 'waiting' | 'failed';
  readonly reason: string;
  readonly message: string;
}

type Reporter = Pick<Context<WithConditions>, 'status' | 'state' | 'log'>;

/** Keeps `Ready` and `Stalled` on the reconciled object. */
export function reportOutcome(ctx: Reporter, { is, reason, message }: Outcome): Promise<void> {
  const hasFailed = is === 'failed';
  return writeConditions(ctx, [
    { type: 'Ready', status: is === 'ready' ? 'True' : 'False', reason, message },
    {
      type: 'Stalled',
      status: hasFailed ? 'True' : 'False',
      reason,
      message: hasFailed ? message : '',
    },
  ]);
}

/** Keeps `Stalled` on the reconciled object while it has a failure, and writes nothing otherwise. */
export async function reportFailure(
  ctx: Reporter,
  object: KubernetesObject,
  failure: Omit<Outcome, 'is'> | undefined,
): Promise<void> {
  if (failure) await writeConditions(ctx, [{ type: 'Stalled', status: 'True', ...failure }]);
  else if (findCondition(object, 'Stalled')) await writeConditions(ctx, null);
}

const conditionWrites = defineState('object', () => ({ areRefused: false }));

/** The Go programs' CRDs and roles have no place for these conditions, and the controllers must work with them. */
async function writeConditions(ctx: Reporter, conditions: Condition[] | null): Promise<void> {
  const writes = ctx.state(conditionWrites);
  if (writes.areRefused) return;
  try {
    await ctx.status({ conditions });
  } catch (error) {
    if (!(error instanceof TerminalError || isForbidden(error) || isNotFound(error))) throw error;
    writes.areRefused = true;
    ctx.log.warn(
      `its conditions cannot be stored (${messageOf(error)}); apply this release's CRDs and roles, and restart the operator`,
    );
  }
}

const lastConflict = defineState<{ version?: string }>('object', () => ({}));

/**
 * Throws the error of a write, unless it is the first conflict at the version that the write was for.
 * The change behind a conflict wakes the key. Admission can answer with one though nothing has changed,
 * so the key also runs again after `retryAfter`, and then fails as for any other refusal.
 */
export function tolerateConflict(
  ctx: Pick<BaseContext, 'requeueAfter' | 'state'>,
  error: unknown,
  { metadata }: KubernetesObject,
  retryAfter = 1000,
): void {
  const last = ctx.state(lastConflict);
  if (!isConflict(error) || last.version === metadata.resourceVersion) throw error;
  last.version = metadata.resourceVersion;
  ctx.requeueAfter(retryAfter);
}
