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

/** A time as Kubernetes writes it: UTC, to the second. */
export function formatTime(time: Date): string {
  return time.toISOString().replace(/\.\d+Z$/, 'Z');
}

/** The condition of a type in an object's status. */
export function findCondition(object: unknown, type: string): Condition | undefined {
  const conditions = valueAt(object, ['status', 'conditions']);
  if (!Array.isArray(conditions)) return undefined;
  return (conditions as (Condition | null)[]).find((item) => item?.type === type) ?? undefined;
}

export function isConditionTrue(object: unknown, type: string): boolean {
  return findCondition(object, type)?.status === 'True';
}

/**
 * Sets conditions by type and keeps the others, in their order. `lastTransitionTime` moves only
 * when `status` changes.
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
