import type { BaseContext, ObjectKey } from '../../../index.js';
import { PolicyBinding } from '../api/binding.js';
import { PulledCopy, unlessUnanswered } from '../pull/pulled-copy.js';
import { deleteWork } from '../pull/works.js';
import { isReady } from '../rules/cluster.js';
import { allowedBy } from '../rules/placement.js';
import { isAnswered, isPolicyWork, isPulled } from '../rules/work.js';
import { workloadOf } from '../schedule/workload.js';
import { readMembers } from '../sync/host-state.js';
import { recheckDelayMs } from '../sync/sync-member.js';
import { bindingKeyOf, isDecided } from './record.js';
import type { BindingSetup } from './setup.js';
import type { Plan } from './step.js';

/**
 * A first schedule starts from the copies that exist, and only a report shows one in a pulled member.
 * The hub may have lost the Work too, so the agents are asked for what has claims: it must not start
 * anew, away from its data.
 */
export async function awaitReports(
  setup: BindingSetup,
  { template, policy, stored, members, limit }: Plan,
  ctx: BaseContext,
): Promise<'needless' | 'awaited' | 'complete'> {
  if (!policy || isDecided(stored)) return 'needless';
  const { pinned } = workloadOf(setup.type.target, template, setup.replicasPath, []);
  const source = { kind: PolicyBinding.kind, uid: stored?.metadata.uid ?? '' };
  const asked = allowedBy(limit, members)
    .filter(({ cluster }) => isPulled(cluster) && isReady(cluster))
    .map(async ({ name }) => {
      const copy = new PulledCopy(setup, template.metadata, ctx, name, source);
      const work = await copy.work();
      return work ?? (pinned === 'HasClaims' ? copy.give({ order: 'Keep' }) : undefined);
    });
  const works = (await Promise.all(asked)).filter((it) => it !== undefined);
  if (works.length === 0) return 'needless';
  return works.every(isAnswered) ? 'complete' : 'awaited';
}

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
