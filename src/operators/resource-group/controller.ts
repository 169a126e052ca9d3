/*
 * Keeps the status of each ResourceGroup.
 *
 * A run reads the members from caches that hold only a summary of each object (`summary.ts`), turns
 * those into entries and conditions, and writes them in one call (`status-writer.ts`).
 *
 * Guarantees:
 *   - A member that cannot be read is Unknown. It does not hold up the other members.
 *   - An applier's write is never overwritten. A write that conflicts is dropped, and the group runs again.
 *
 * Nothing is written while Config Sync has yet to finish (`applier.ts`), or while kpt seems to be at
 * work (`kpt-pause.ts`). If the reads take too long, the old entries stay, with `ExceedTimeout`.
 */
import { defineController, type Context, type Controller } from '../../index.js';
import type { ComputeOptions } from '../../status.js';
import { awaitsApplier, isStatusDisabled } from './applier.js';
import {
  groupConditions,
  readinessUnknown,
  readyCondition,
  stalled,
  stalledBy,
} from './conditions.js';
import { memberEntries, subgroupEntries } from './entries.js';
import { kptPause } from './kpt-pause.js';
import { membersOf, subgroupsOf } from './members.js';
import { declareTotal, groupMetrics, recordDuration } from './metrics.js';
import { ResourceGroup } from './resource.js';
import { changesEntry, keepSummary } from './summary.js';
import { firstChange, survey, surveyTree, type Survey, type Tree } from './tree.js';
import { statusWriter } from './status-writer.js';

export interface ResourceGroupOptions extends Omit<ComputeOptions, 'now' | 'kindHasStatus'> {
  /** Adds the condition `Ready`: true when all members, at any depth, are Current. */
  readonly readyCondition?: boolean;
}

const maxBudgetMs = 5 * 60_000;
/** A timer may fire a little early. */
const timerSlackMs = 20;
const timedOut = stalled(
  'ExceedTimeout',
  'Exceed timeout, the .status.observedGeneration and .status.resourceStatuses fields are old.',
);

export function resourceGroupController(options: ResourceGroupOptions): Controller<ResourceGroup> {
  return defineController({
    name: 'resource-group',
    // A terminating group is treated as deleted: its watches stop and its metrics go.
    for: { kind: ResourceGroup, where: ({ metadata }) => !metadata.deletionTimestamp },
    uses: [
      { kind: 'dynamic', transform: keepSummary(options), wakeOn: changesEntry, syncTimeout: 5000 },
    ],
    fieldManager: 'configsync.gke.io/resource-group-controller',
    debounce: 100,
    timeout: maxBudgetMs + 60_000,

    async reconcile(group, ctx) {
      const writer = ctx.state(statusWriter);
      if (isStatusDisabled(group)) {
        declareTotal(ctx.metrics);
        ctx.state(groupMetrics).remove();
        return writer.clear(ctx, group);
      }
      const started = performance.now();
      // The members are read even while an applier is at work. A run that skipped the reads would
      // stop their watches, and the next run would start them again.
      const found = await surveyInTime(ctx, group, options);
      if (awaitsApplier(group)) return;

      const now = new Date();
      const pause = ctx.state(kptPause).before(group, now.getTime());
      if (pause > 0) return ctx.requeueAfter(pause);

      let outcome = timedOut;
      if (found) {
        const { own, tree } = found;
        const changesAt = tree?.changesAt ?? firstChange(own.members);
        if (changesAt < Infinity) ctx.requeueAfter(changesAt - now.getTime());
        const members = memberEntries(own, now);
        ctx.state(groupMetrics).record(ctx.metrics, group.metadata, own.members, members);
        const report = {
          members,
          subgroups: subgroupEntries(own, now),
          stalled: stalledBy(members),
          ready: tree && readyCondition(group, tree),
        };
        outcome = await writer.report(ctx, group, report, now);
      } else {
        const ready = options.readyCondition ? readinessUnknown : undefined;
        ctx.requeueAfter(0);
        await writer.write(ctx, group, {
          conditions: groupConditions(group, { stalled: timedOut, ready }, now),
        });
      }
      ctx.state(kptPause).end();
      recordDuration(ctx.metrics, outcome.reason!, performance.now() - started);
    },
  });
}

/** Reads the members. Gives `undefined` if the group's time ran out, which cancels the reads. */
async function surveyInTime(
  ctx: Context<ResourceGroup>,
  group: ResourceGroup,
  options: ResourceGroupOptions,
): Promise<{ own: Survey; tree: Tree | undefined } | undefined> {
  const timeout = budgetOf(group);
  const deadline = performance.now() + timeout - timerSlackMs;
  const reader = ctx.cluster(ctx.clusterName, { timeout });
  const own = await survey(reader, group, options);
  const tree = options.readyCondition ? await surveyTree(reader, own, options) : undefined;
  // A survey reports a cancelled read as an Unknown member, just like one request that timed out.
  // Only the time tells them apart.
  return performance.now() < deadline ? { own, tree } : undefined;
}

/** As in Config Sync: 30 seconds, and 30 more for each 500 members. */
function budgetOf(group: ResourceGroup): number {
  const size = membersOf(group).length + subgroupsOf(group).length;
  return Math.min(30_000 * (Math.floor(size / 500) + 1), maxBudgetMs);
}
