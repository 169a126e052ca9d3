import { warnOnce } from '../children/context.js';
import { childrenPrefix } from '../children/ownership.js';
import type { Reconciliation } from './reconciliation.js';

/** How long another operator gets to remove its finalizer, before it is suspected not to exist. */
const graceMs = 30_000;

/**
 * Names the runtime's finalizers on a deleted object that no controller of this operator will remove.
 * One with this operator's or this controller's name in it is most likely from before a rename. Any
 * other may be a running operator's, and is named only if it stays.
 */
export function reportStrandedFinalizers(reconciliation: Reconciliation): void {
  const { env, callScope } = reconciliation;
  const { parent } = reconciliation.childSet();
  const { finalizers = [], deletionTimestamp } = parent.object.metadata;
  for (const finalizer of finalizers) {
    if (!finalizer.startsWith(childrenPrefix) || env.isHandled(finalizer)) continue;
    const id = finalizer.slice(childrenPrefix.length);
    const isLikely =
      id.startsWith(`${env.runtime.operator}.`) || id.endsWith(`.${env.spec.controller.name}`);
    const wait = isLikely ? 0 : Date.parse(deletionTimestamp!) + graceMs - Date.now();
    const message = `the deletion of ${parent.label} waits for the finalizer ${finalizer}, which no controller of this operator removes; if ${id} is an earlier <operator>.<controller> name of this one, add the old name to formerNames; if it no longer runs, delete its children and remove the finalizer by hand`;
    if (wait > 0) callScope.requeueAfter(Math.min(wait, graceMs));
    else warnOnce(reconciliation, 'StrandedFinalizer', message, 'error');
  }
}
