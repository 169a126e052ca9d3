import { defineState, isConflict, isTooLarge, type Context } from '../../index.js';
import { findCondition, type Condition } from '../../status.js';
import { tolerateConflict } from '../shared.js';
import { groupConditions, stalled } from './conditions.js';
import { itemsOf } from './members.js';
import type { MemberStatus, ResourceGroup, SubgroupStatus } from './resource.js';

type GroupContext = Context<ResourceGroup>;
type Update = Parameters<GroupContext['status']>[0];

interface Report {
  readonly members: readonly MemberStatus[];
  readonly subgroups: readonly SubgroupStatus[];
  readonly stalled: Condition;
  readonly ready: Condition | undefined;
}

/** The smallest status that the server refused as too large, while the spec had this generation. */
interface Refusal {
  readonly generation: number | undefined;
  readonly size: number;
  readonly expires: number;
}

/** A refused size is tried again after this long: the limit may be raised, or the metadata may shrink. */
const refusalTtlMs = 10 * 60_000;
/** A report that is only a few bytes smaller than a refused one is not sent. */
const maxSizeRatio = 0.99;
const tooLarge = 'StatusTooLarge';
const nothingFits = stalled(
  tooLarge,
  'The group is too large for the server to store any status; split it',
);

/** Writes the status of one group, and remembers what the server refused. */
class StatusWriter {
  #refusal: Refusal | undefined;
  /** The group's resourceVersion at the last write that failed. */
  #failedVersion: string | undefined;

  /** False if nothing was stored, and another run follows. */
  async write(ctx: GroupContext, group: ResourceGroup, update: Update): Promise<boolean> {
    try {
      await ctx.status(update, { conditions: 'replace', retryConflicts: false });
      return true;
    } catch (error) {
      // Someone wrote the group first, and their write must stand.
      if (isConflict(error)) {
        tolerateConflict(ctx, error, group);
        return false;
      }
      const { resourceVersion } = group.metadata;
      if (isTooLarge(error) || this.#failedVersion === resourceVersion) throw error;
      // A run that throws keeps its old subscriptions. So the first failure returns, which stops the
      // watches that the group no longer needs, and the second one throws.
      this.#failedVersion = resourceVersion;
      ctx.requeueAfter(0);
      return false;
    }
  }

  async clear(ctx: GroupContext, group: ResourceGroup): Promise<void> {
    if (!Object.values(group.status ?? {}).some(Boolean)) return;
    const lists = { resourceStatuses: null, subgroupStatuses: null, conditions: null };
    await this.write(ctx, group, { observedGeneration: 0, ...lists });
  }

  /** Writes as much of the report as the server will store. Resolves to the Stalled condition that it wrote. */
  async report(
    ctx: GroupContext,
    group: ResourceGroup,
    report: Report,
    now: Date,
  ): Promise<Condition> {
    const { generation } = group.metadata;
    const known = this.#refusal;
    const stillHolds = known && known.generation === generation && known.expires > now.getTime();
    const earlier = stillHolds ? known.size : Infinity;
    let refused = earlier;
    for (const { members, subgroups, stalled } of versionsOf(group, report)) {
      const update = {
        observedGeneration: generation,
        resourceStatuses: members.length > 0 ? members : null,
        subgroupStatuses: subgroups.length > 0 ? subgroups : null,
        conditions: groupConditions(group, { stalled, ready: report.ready }, now),
      };
      if (refused < Infinity && sizeOf(update) > refused * maxSizeRatio) continue;
      try {
        const written = await this.write(ctx, group, update);
        const isNews = findCondition(group, 'Stalled')?.message !== stalled.message;
        if (written && isNews && stalled.reason === tooLarge)
          ctx.event('Warning', tooLarge, stalled.message!);
        return stalled;
      } catch (error) {
        if (!isTooLarge(error)) throw error;
        refused = sizeOf(update);
        const expires = now.getTime() + refusalTtlMs;
        this.#refusal = { generation, size: refused, expires };
      }
    }
    if (refused < earlier) {
      ctx.event('Warning', tooLarge, nothingFits.message!);
      ctx.log.error(nothingFits.message!);
    }
    return nothingFits;
  }
}

export const statusWriter = defineState('object', () => new StatusWriter());

const sizeOf = (update: Update): number => Buffer.byteLength(JSON.stringify(update));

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
  // An applier's records exist nowhere else, so those entries stay even in the smallest version.
  const applied = itemsOf(status?.resourceStatuses).filter(({ actuation }) => actuation);
  yield {
    members: applied.map((entry) => ({ ...bare(entry), status: 'Unknown' })),
    subgroups: [],
    stalled: because("the members' statuses are left out"),
  };
}
