import type { BaseContext, Client } from '../../../index.js';
import { computeStatus, type ComputeOptions, type StatusResult } from '../../../status.js';
import { judgeCopy } from '../reads.js';
import type { Setup } from '../rules/setup.js';
import { codes, healthOf, type Health } from '../rules/status.js';
import type { MemberSyncResult } from './sync-member.js';

/**
 * The health of the copies in the placed members, whichever revision they run. Returns `undefined`
 * while a member is connecting, so that a restart changes no status.
 */
export async function judgeCopies(
  setup: Setup,
  outcomes: readonly MemberSyncResult[],
  ctx: BaseContext,
): Promise<Health | undefined> {
  if (outcomes.some(({ member }) => member.isPlaced && member.state === 'connecting'))
    return undefined;
  return healthOf([...(await judgeEachCopy(setup, outcomes, ctx)).values()]);
}

/** The status of the copy in each placed member. `Unknown` stands for one that is missing or unread. */
export async function judgeEachCopy(
  setup: Setup,
  outcomes: readonly MemberSyncResult[],
  ctx: BaseContext,
): Promise<Map<string, string>> {
  const placed = outcomes.filter(({ member }) => member.isPlaced);
  const statuses = placed.map(async (outcome): Promise<[string, string]> => {
    const { member, code, copy } = outcome;
    // The last report is on an earlier order.
    if (code === codes.pulling) return [member.name, 'InProgress'];
    if (!copy) return [member.name, 'Unknown'];
    const options = { rules: setup.statusRules };
    const result = await judgeOutcome(ctx, setup, outcome, options).catch(() => undefined);
    // No watch reports that time has passed.
    if (result?.changesAt !== undefined)
      ctx.requeueAfter(Math.max(result.changesAt - Date.now(), 0));
    return [member.name, result?.status ?? 'Unknown'];
  });
  return new Map(await Promise.all(statuses));
}

/** The health of the copy that an outcome has. */
export async function judgeOutcome(
  ctx: BaseContext,
  { type }: Setup,
  { member, copy, kindHasStatus }: MemberSyncResult,
  options: ComputeOptions,
): Promise<StatusResult> {
  if (member.isPulled) return computeStatus(copy!, { ...options, kindHasStatus });
  // Most copies are judged without asking the member, so its client is made only when needed.
  const live: Pick<Client, 'kind'> = { kind: (query) => ctx.cluster(member.name).live.kind(query) };
  return judgeCopy(live, type.target, copy!, options);
}
