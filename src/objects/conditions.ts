import { valueAt } from './json.js';

export interface Condition {
  readonly type: string;
  /** `True`, `False` or `Unknown`. */
  readonly status: string;
  readonly reason?: string;
  readonly message?: string;
  readonly observedGeneration?: number;
  readonly lastTransitionTime?: string;
}

/**
 * A time as Kubernetes writes it: UTC, to the second.
 *
 * @example
 * ```ts
 * import { formatTime } from 'kubeloop/status';
 *
 * formatTime(new Date(1500)); // '1970-01-01T00:00:01Z'
 * ```
 */
export function formatTime(time: Date): string {
  return time.toISOString().replace(/\.\d+Z$/, 'Z');
}

/**
 * The condition of a type in an object's status.
 *
 * @example
 * ```ts
 * import { findCondition } from 'kubeloop/status';
 *
 * const pod = { status: { conditions: [{ type: 'Ready', status: 'False', reason: 'Starting' }] } };
 * findCondition(pod, 'Ready')?.reason; // 'Starting'
 * ```
 */
export function findCondition(object: unknown, type: string): Condition | undefined {
  const conditions = valueAt(object, ['status', 'conditions']);
  if (!Array.isArray(conditions)) return undefined;
  return (conditions as (Condition | null)[]).find((item) => item?.type === type) ?? undefined;
}

/**
 * Whether an object's status has a condition of this type whose status is `True`.
 *
 * @example
 * ```ts
 * import { isConditionTrue } from 'kubeloop/status';
 *
 * const pod = { status: { conditions: [{ type: 'Ready', status: 'False', reason: 'Starting' }] } };
 * isConditionTrue(pod, 'Ready'); // false
 * ```
 */
export function isConditionTrue(object: unknown, type: string): boolean {
  return findCondition(object, type)?.status === 'True';
}

/**
 * Sets conditions by type and keeps the others, in their order. `lastTransitionTime` moves only
 * when `status` changes.
 *
 * @example
 * ```ts
 * import { mergeConditions } from 'kubeloop/status';
 *
 * const before = [{ type: 'Synced', status: 'True' }];
 * const after = mergeConditions(before, [{ type: 'Ready', status: 'True' }], { generation: 2 });
 * after.map(({ type }) => type); // ['Synced', 'Ready']
 * ```
 */
export function mergeConditions(
  existing: readonly Condition[] | undefined,
  updates: readonly Condition[],
  { now = new Date(), generation }: { readonly now?: Date; readonly generation?: number } = {},
): Condition[] {
  const merged = [...(existing ?? [])];
  for (const update of updates) {
    const at = merged.findIndex(({ type }) => type === update.type);
    const before = existing?.[at];
    const since = before?.status === update.status ? before.lastTransitionTime : undefined;
    const observedGeneration = update.observedGeneration ?? generation;
    merged[at < 0 ? merged.length : at] = {
      ...update,
      ...(observedGeneration === undefined ? {} : { observedGeneration }),
      lastTransitionTime: since ?? update.lastTransitionTime ?? formatTime(now),
    };
  }
  return merged;
}
