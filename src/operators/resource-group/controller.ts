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
import { KptPause } from './kpt-pause.js';
import { membersOf, subgroupsOf } from './members.js';
import { GroupMetrics } from './metrics.js';
import { ResourceGroup } from './resource.js';
import { changesEntry, keepSummary } from './summary.js';
import { firstChange, survey, surveyTree, type Survey, type Tree } from './tree.js';
import { StatusWriter } from './status-writer.js';

export interface ResourceGroupOptions extends Omit<ComputeOptions, 'now'> {
  /** Adds the condition `Ready`: true when all members, at any depth, are Current. */
  readonly readyCondition?: boolean;
}

const maxBudgetMs = 5 * 60_000;
const timedOut = stalled(
  'ExceedTimeout',
  'Exceed timeout, the .status.observedGeneration and .status.resourceStatuses fields are old.',
);

export function resourceGroupController(options: ResourceGroupOptions): Controller<ResourceGroup> {
  const metrics = new GroupMetrics();
  const writer = new StatusWriter();
  const kptPause = new KptPause();
  return defineController({
    name: 'resource-group',
    // A terminating group thus counts as gone.
    for: { kind: ResourceGroup, where: ({ metadata }) => !metadata.deletionTimestamp },
    uses: [
      { kind: 'dynamic', transform: keepSummary(options), wakeOn: changesEntry, syncTimeout: 5000 },
    ],
    fieldManager: 'configsync.gke.io/resource-group-controller',
    debounce: 100,
    timeout: maxBudgetMs + 60_000,

    async reconcile(group, ctx) {
      if (isStatusDisabled(group)) {
        metrics.forget(ctx.metrics, group.metadata);
        return writer.clear(ctx, group);
      }
      const started = performance.now();
      // Also while an applier is at work, or each of its rounds would restart the watches.
      const found = await within(budgetOf(group), look(ctx, group, options));
      if (awaitsApplier(group)) return;

      const now = new Date();
      const pause = kptPause.before(group, now.getTime());
      if (pause > 0) return ctx.requeueAfter(pause);

      let outcome = timedOut;
      if (found) {
        const { own, tree } = found;
        const changesAt = tree?.changesAt ?? firstChange(own.members);
        if (changesAt < Infinity) ctx.requeueAfter(changesAt - now.getTime());
        const members = memberEntries(own, now);
        metrics.record(ctx.metrics, group.metadata, own.members, members);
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
      kptPause.end(group);
      metrics.ran(ctx.metrics, outcome.reason!, performance.now() - started);
    },

    gone(key, ctx) {
      metrics.forget(ctx.metrics, key);
      writer.forget(key);
    },
  });
}

async function look(
  ctx: Context<ResourceGroup>,
  group: ResourceGroup,
  options: ResourceGroupOptions,
): Promise<{ own: Survey; tree: Tree | undefined }> {
  const own = await survey(ctx, group, options);
  return { own, tree: options.readyCondition ? await surveyTree(ctx, own, options) : undefined };
}

function budgetOf(group: ResourceGroup): number {
  const size = membersOf(group).length + subgroupsOf(group).length;
  return Math.min(30_000 * (Math.floor(size / 500) + 1), maxBudgetMs);
}

/** The work's result, or `undefined` once the time is up. */
function within<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => resolve(undefined), ms);
    void work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
