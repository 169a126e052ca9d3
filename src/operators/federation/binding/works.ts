import type { BaseContext, ObjectKey } from '../../../index.js';
import { PolicyBinding } from '../api/binding.js';
import { PulledCopy, unlessUnanswered } from '../pull/pulled-copy.js';
import { deleteWork } from '../pull/works.js';
import { isPolicyWork, isPulled } from '../rules/work.js';
import { readMembers } from '../sync/host-state.js';
import { recheckDelayMs } from '../sync/sync-member.js';
import { bindingKeyOf } from './record.js';
import type { BindingSetup } from './setup.js';

/**
 * Ends the Works that have outlived their binding, so that no agent goes on repairing those copies. One
 * that releases its copy is first carried out. No copy is deleted.
 */
export async function settleWorks(
  setup: BindingSetup,
  key: ObjectKey,
  ctx: BaseContext,
): Promise<void> {
  if (await ctx.get(PolicyBinding, bindingKeyOf(setup.type.target, key, setup.namespace))) return;
  for (const { name, cluster } of await readMembers(setup, ctx)) {
    if (!isPulled(cluster)) continue;
    const copy = new PulledCopy(setup, key, ctx, name);
    const work = await copy.work();
    if (!work || !isPolicyWork(work.spec)) continue;
    // This keeps the key, so that the agent's report wakes it.
    ctx.requeueAfter(recheckDelayMs);
    if (work.spec.order !== 'Release') await deleteWork(ctx, work);
    else await copy.release(undefined, work.spec.annotations).catch(unlessUnanswered);
  }
}
