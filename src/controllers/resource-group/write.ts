import { isConflict, isTooLarge, TerminalError, type Context } from '../../index.js';
import { findCondition, type Condition } from '../../status.js';
import { groupConditions, stalled } from './conditions.js';
import { itemsOf } from './members.js';
import type { MemberStatus, ResourceGroup, SubgroupStatus } from './resource.js';

type GroupContext = Context<ResourceGroup>;
type Update = Parameters<GroupContext['status']>[0];

export interface Report {
  readonly members: readonly MemberStatus[];
  readonly subgroups: readonly SubgroupStatus[];
  readonly stalled: Condition;
  readonly ready: Condition | undefined;
}

/** False if someone wrote the group first: their write must stand, and brings another run. */
export async function write(ctx: GroupContext, update: Update): Promise<boolean> {
  try {
    await ctx.status(update, { conditions: 'replace', retryConflicts: false });
    return true;
  } catch (error) {
    if (isConflict(error)) return false;
    throw error;
  }
}

export async function clearStatus(ctx: GroupContext, { status }: ResourceGroup): Promise<void> {
  if (!Object.values(status ?? {}).some(Boolean)) return;
  const lists = { resourceStatuses: null, subgroupStatuses: null, conditions: null };
  await write(ctx, { observedGeneration: 0, ...lists });
}

/** Writes as much of the report as the server will store. Resolves to the Stalled condition written. */
export async function writeReport(
  ctx: GroupContext,
  group: ResourceGroup,
  report: Report,
  now: Date,
): Promise<Condition> {
  const observedGeneration = group.metadata.generation;
  const before = findCondition(group, 'Stalled');
  let refusal: unknown;
  for (const { members, subgroups, stalled } of versionsOf(group, report)) {
    try {
      const written = await write(ctx, {
        observedGeneration,
        resourceStatuses: members.length > 0 ? members : null,
        subgroupStatuses: subgroups.length > 0 ? subgroups : null,
        conditions: groupConditions(group, { stalled, ready: report.ready }, now),
      });
      if (written && refusal && before?.message !== stalled.message) {
        ctx.event('Warning', tooLarge, stalled.message!);
      }
      return stalled;
    } catch (error) {
      if (!isTooLarge(error)) throw error;
      refusal = error;
    }
  }
  const message = 'The group is too large for the server to store any status; split it';
  ctx.event('Warning', tooLarge, message);
  throw new TerminalError(message, { cause: refusal });
}

const tooLarge = 'StatusTooLarge';

/** The report, and then ever smaller ones. */
function* versionsOf({ status }: ResourceGroup, report: Report): Generator<Omit<Report, 'ready'>> {
  const because = (loss: string): Condition =>
    stalled(tooLarge, `The status is too large for the server, so ${loss}; split the group`);
  const bare = <T extends SubgroupStatus>(entry: T): T => {
    return { ...entry, conditions: undefined, sourceHash: undefined };
  };
  yield report;
  yield {
    members: report.members.map(bare),
    subgroups: report.subgroups.map(bare),
    stalled: because("the members' conditions and source hashes are left out"),
  };
  // What an applier recorded is not ours to drop.
  const applied = itemsOf(status?.resourceStatuses).filter(({ actuation }) => actuation);
  yield {
    members: applied.map((entry) => ({ ...bare(entry), status: 'Unknown' })),
    subgroups: [],
    stalled: because("the members' statuses are left out"),
  };
}
