import { suspendStaleOrders } from './pulled-members.js';
import { rollOut } from './rollout.js';
import type { HostState } from './host-state.js';
import { untilSuperseded, type Supersession } from './supersession.js';
import type { MemberSyncResult, SyncRun } from './sync-member.js';
import { removeUnplaced } from './unplaced.js';

/**
 * The engine that federated kinds and policies share. It writes the placed members' copies, a rollout
 * stage at a time, and removes the others. The caller has recorded the placements by then.
 */
export async function syncCopies(
  run: Omit<SyncRun, keyof Supersession>,
  hostState: HostState,
): Promise<MemberSyncResult[]> {
  const { ctx, source, jobs } = run;
  const outcomes = await untilSuperseded(source, ctx, async (supersession) => {
    const whole = { ...run, ...supersession };
    return (
      await Promise.all([rollOut(whole, hostState), removeUnplaced(whole, hostState)])
    ).flat();
  });
  ctx.signal.throwIfAborted();
  await suspendStaleOrders(run, run.object.metadata, hostState.members);
  await jobs?.store(run, outcomes);
  return outcomes;
}
