import type { Change } from '../cache/subscriptions.js';
import type { Key } from '../definition/entries.js';
import type { Resource } from '../objects/resource.js';
import type { GroupKind } from '../objects/types.js';

/**
 * The chain of keys whose writes led to a run, its own key first. `laps` counts how many times in a
 * row the chain has returned to that key.
 */
export type Lineage = readonly { readonly key: Key; readonly laps: number }[];

/** The run that made a write. */
export interface Author {
  readonly controller: string;
  readonly kind: Resource;
  readonly key: Key;
  readonly lineage: Lineage;
}

export interface ChangeReason extends Pick<Change, 'before' | 'after'> {
  readonly type: 'change';
  readonly cluster: string;
  readonly kind: Resource;
  /** Known where a run of this operator made the change. */
  readonly author: Author | undefined;
  /** Whether `before` and `after` are what a `transform` made of the object. */
  readonly isTransformed: boolean;
}

/** Something other than objects that a run can depend on. */
export type Topic =
  | { readonly type: 'recovery'; readonly cluster: string }
  | { readonly type: 'kind'; readonly cluster: string; readonly kind: GroupKind }
  /** With no cluster: the whole list. */
  | { readonly type: 'members'; readonly cluster?: string };

export interface Timer {
  readonly type: 'retry' | 'requeue' | 'resync';
  readonly delay: number;
  /** By the runtime's clock. */
  readonly at: number;
}

/** Why a key was woken. */
export type WakeReason =
  | ChangeReason
  | Topic
  | Timer
  | { readonly type: 'cache'; readonly cluster: string; readonly kind: GroupKind }
  /** `more` stands for all reasons past the limit. */
  | { readonly type: 'start' | 'trigger' | 'more' };

export const byTrigger: WakeReason = { type: 'trigger' };
export const atStart: WakeReason = { type: 'start' };
const more: WakeReason = { type: 'more' };
const maxReasons = 8;

export function wakeReasonOf(
  cluster: string,
  kind: Resource,
  change: Change,
  isTransformed = false,
): WakeReason {
  // An object in a cache's first list has not changed, so the reason is that the cache has synced.
  if (change.initial) return { type: 'cache', cluster, kind };
  const { before, after, writer } = change;
  const author = (writer as { readonly author?: Author } | undefined)?.author;
  return { type: 'change', cluster, kind, before, after, author, isTransformed };
}

/** Adds a reason for a key's next run. Successive edits of one object are merged into one. */
export function withReason(
  reasons: readonly WakeReason[] | undefined,
  reason: WakeReason,
): readonly WakeReason[] {
  if (!reasons) return [reason];
  if (reasons.some((it) => isRepeat(it, reason))) return reasons;
  if (reason.type === 'change') {
    const at = reasons.findIndex((it) => it.type === 'change' && isNextEdit(it, reason));
    if (at >= 0)
      return reasons.with(at, { ...reason, before: (reasons[at] as ChangeReason).before });
  }
  if (reasons.length > maxReasons) return reasons;
  return [...reasons, reasons.length < maxReasons ? reason : more];
}

/** One change reaches a key once for each way in which it depends on the object. */
function isRepeat(known: WakeReason, reason: WakeReason): boolean {
  if (known.type === 'cache' && reason.type === 'cache')
    return known.cluster === reason.cluster && known.kind === reason.kind;
  if (known.type !== 'change' || reason.type !== 'change') return known === reason;
  const [a, b] = [known.after ?? known.before, reason.after ?? reason.before];
  return (
    known.cluster === reason.cluster &&
    a?.metadata.uid === b?.metadata.uid &&
    known.after?.metadata.resourceVersion === reason.after?.metadata.resourceVersion
  );
}

function isNextEdit(known: ChangeReason, reason: ChangeReason): boolean {
  const isEdit = reason.before !== undefined && reason.after !== undefined;
  return isEdit && known.after === reason.before && known.author === reason.author;
}
