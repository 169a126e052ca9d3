import { once } from 'node:events';
import { Namespace } from '../../../api/core/v1.js';
import { defineController, defineState, type Context, type Controller } from '../../../index.js';
import { tolerateConflict } from '../../shared.js';
import { InitTemplate } from '../engine/kinds.js';
import { currentRevisionOf } from '../engine/sources.js';
import { NamespaceInitTarget } from './kinds.js';
import { isFollowing } from './progress.js';
import { reached } from './reached.js';
import { nextStage } from './rollout.js';
import { statusOf } from './status.js';
import { isStamped, renewStamp, takeOverNamespaces } from './take-over.js';

/** From this many pending namespaces on, they are counted at most once in the interval. */
const backlog = { size: 10, interval: 1000 };

/** After this long with no progress, a namespace that has had no run here is taken to be another replica's. */
const quietMs = 5000;

/** The target's resourceVersion when its count was last put off. The next run then counts. */
const delayedCount = defineState<{ version?: string }>('object', () => ({}));

/** Keeps each target's status, and so its rollout. It runs again at each `change` of `progress`. */
export function targetController(progress: EventTarget): Controller {
  return defineController({
    name: 'namespace-init-target',
    for: NamespaceInitTarget,
    uses: [Namespace, { kind: InitTemplate, readOnly: true, wakeOn: 'generation' }],
    triggers: [
      async ({ wakeAll, signal }) => {
        progress.addEventListener('change', wakeAll);
        await once(signal, 'abort');
        progress.removeEventListener('change', wakeAll);
      },
    ],
    // Each run counts every namespace, and namespaces come in bursts.
    debounce: 100,
    async reconcile(target, ctx) {
      if (!isStamped(target)) await takeOverNamespaces(ctx, target);
      await (target.spec.sync ? keepSyncStatus(target, ctx) : keepStatus(target, ctx));
      await renewStamp(ctx, target);
    },
  });
}

async function keepStatus(
  target: NamespaceInitTarget,
  ctx: Context<NamespaceInitTarget>,
): Promise<void> {
  const { resourceVersion } = target.metadata;
  const delayed = ctx.state(delayedCount);
  if ((target.status?.pending ?? 0) >= backlog.size && delayed.version !== resourceVersion) {
    // This run reads no namespace, so no change to one wakes the target during the delay.
    delayed.version = resourceVersion;
    return ctx.requeueAfter(backlog.interval);
  }
  delayed.version = undefined;
  await ctx.status({ ...statusOf(target, await ctx.list(Namespace)), synced: null, rollout: null });
}

async function keepSyncStatus(
  target: NamespaceInitTarget,
  ctx: Context<NamespaceInitTarget>,
): Promise<void> {
  const namespaces = await ctx.list(Namespace);
  const members = namespaces.filter((it) => isFollowing(target, it));
  const { synced, rollout } = nextStage(target, await currentRevisionOf(ctx, target), members);
  const { byNamespace, changedAt } = ctx.state(reached);
  // After a restart nothing is known at first, so the stored status decides whether work is left.
  const mayBeBehind = target.status?.pending !== 0 && Date.now() - changedAt < quietMs;
  const isBehind = ({ metadata }: Namespace): boolean => {
    if (rollout) return rollout.passed?.[metadata.name] !== rollout.revision;
    const revisions = byNamespace.get(metadata.uid);
    if (revisions) return revisions[target.metadata.name] !== synced!.revision;
    if (mayBeBehind) ctx.requeueAfter(quietMs);
    return mayBeBehind;
  };
  const status = statusOf(target, namespaces, { rollout, isBehind });
  try {
    // A retry would overwrite what a canary has just reported. Before the stamp there are no canaries.
    const options = { retryConflicts: !isStamped(target) };
    await ctx.status({ ...status, synced, rollout: rollout ?? null }, options);
  } catch (error) {
    tolerateConflict(ctx, error, target);
  }
}
