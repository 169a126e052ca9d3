// The revision that each synced namespace has reached. It is kept in memory, so that an edit costs no
// write to the namespaces. Only the count of pending namespaces rests on it.
import { isDeepStrictEqual } from 'node:util';
import { defineState, type BaseContext } from '../../../index.js';

/** By target's name. A target that is not done there has no revision. */
type Reached = Readonly<Record<string, string | undefined>>;

export const reached = defineState('operator', () => ({
  byNamespace: new Map<string, Reached>(),
  changedAt: Date.now(),
}));

const entry = defineState<{ remove?: () => void }>(
  'object',
  () => ({}),
  (own) => own.remove?.(),
);

/** Returns whether that is news. */
export function noteReached(ctx: BaseContext, uid: string, revisions: Reached): boolean {
  const all = ctx.state(reached);
  if (isDeepStrictEqual(all.byNamespace.get(uid) ?? {}, revisions)) return false;
  all.byNamespace.set(uid, revisions);
  all.changedAt = Date.now();
  ctx.state(entry).remove = () => all.byNamespace.delete(uid);
  return true;
}
