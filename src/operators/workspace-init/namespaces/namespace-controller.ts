import { Namespace } from '../../../api/core/v1.js';
import {
  defineController,
  defineState,
  isNotFound,
  type BaseContext,
  type Controller,
  type DiscoveredResource,
  type Patch,
} from '../../../index.js';
import { tolerateConflict } from '../../shared.js';
import { engineSettings, initialize, type PassOutcome } from '../engine/initialize.js';
import { terminalFailure } from '../engine/sources.js';
import { NamespaceInitTarget } from './kinds.js';
import { relinkOwnObjects, reportLeftBehind } from './own-objects.js';
import {
  isDue,
  isFollowing,
  progressPatch,
  releasePatch,
  selectorProblemOf,
  tenantOf,
} from './progress.js';
import { noteReached } from './reached.js';
import { claimedRecordOf, recordOf } from './record.js';
import { assignmentOf, isCanary } from './rollout.js';
import { isStamped } from './take-over.js';

const name = 'namespace-init';

/** All namespaces are in one cluster, so a kind that one of them needed is known for the next. */
const knownKinds = defineState('controller', () => new Map<string, DiscoveredResource>());

/** The namespace as it was last seen, for when it is gone. */
const lastSeen = defineState<{ namespace?: Namespace }>('object', () => ({}));
/** The UIDs of the targets whose objects have been linked again, after a restore. */
const relinked = defineState('object', () => new Set<string>());

/** All of a target that decides what its namespaces get. */
function ordersOf(target: NamespaceInitTarget): string {
  const { synced, rollout } = target.status ?? {};
  const stage = [synced?.revision, rollout?.revision, rollout?.canaries];
  return JSON.stringify([target.metadata.generation, isStamped(target), stage]);
}

/** `progress` gets the event `change` when a synced namespace reaches another revision. */
export function namespaceController(progress: EventTarget): Controller {
  return defineController({
    name,
    for: Namespace,
    uses: [
      { kind: NamespaceInitTarget, readOnly: true, wakeOn: (a, b) => ordersOf(a) !== ordersOf(b) },
      ...engineSettings.uses,
    ],
    backoff: engineSettings.backoff,
    prune: true,
    async reconcile(namespace, ctx) {
      const seen = ctx.state(lastSeen);
      seen.namespace = namespace;
      const all = await ctx.list(NamespaceInitTarget);
      // Its label may yet be believed.
      if (claimedRecordOf(namespace) && !all.every(isStamped)) return ctx.spare();
      await relinkIfRestored(ctx, namespace, all);

      const applies = (target: NamespaceInitTarget): boolean => isDue(target, namespace);
      const targets = all.filter(applies);
      const following = all.filter((it) => isFollowing(it, namespace));
      const write = async (
        patch: Patch | undefined,
        { done }: PassOutcome<NamespaceInitTarget>,
      ): Promise<boolean> => {
        const revisions = [...targets, ...following]
          .filter(({ spec }) => spec.sync)
          .map((target) => {
            const revision = done.find((it) => it.target === target)?.synced?.revision;
            return [target.metadata.name, revision] as const;
          });
        const reached = Object.fromEntries(revisions);
        if (noteReached(ctx, namespace.metadata.uid, reached))
          progress.dispatchEvent(new Event('change'));
        try {
          if (patch)
            seen.namespace = await ctx.live.patch(Namespace, namespace, patch, {
              subresource: 'status',
            });
          for (const target of all)
            await reportAsCanary(ctx, namespace, target, reached[target.metadata.name]);
          return true;
        } catch (error) {
          if (!isNotFound(error)) tolerateConflict(ctx, error, namespace);
          return false;
        }
      };
      await initialize(ctx, {
        component: name,
        tenant: tenantOf(namespace),
        targets,
        following,
        assignmentOf: (target, current) => assignmentOf(target, namespace, current),
        listTargets: (hub) => hub.list(NamespaceInitTarget),
        applies,
        kinds: ctx.state(knownKinds),
        matchBlockerOf(target) {
          const problem = selectorProblemOf(target);
          return problem === undefined ? undefined : terminalFailure(problem);
        },
        release(outcome) {
          const keepsUid =
            targets.some(({ spec }) => spec.sync) || outcome.steps.some((it) => it.isNamedByTenant);
          return write(releasePatch(namespace, { ...outcome, targets }, keepsUid), outcome);
        },
        async record(outcome) {
          await write(progressPatch(namespace, { ...outcome, targets }), outcome);
        },
      });
    },
    async gone(_key, ctx) {
      const { namespace } = ctx.state(lastSeen);
      if (!namespace || !recordOf(namespace)) return;
      for (const target of await ctx.list(NamespaceInitTarget))
        await reportLeftBehind(ctx, namespace, target);
    },
  });
}

async function relinkIfRestored(
  ctx: BaseContext,
  namespace: Namespace,
  targets: readonly NamespaceInitTarget[],
): Promise<void> {
  const { uid } = namespace.metadata;
  if ((recordOf(namespace)?.firstUid ?? uid) === uid) return;
  const done = ctx.state(relinked);
  for (const target of targets) {
    if (!done.has(target.metadata.uid)) await relinkOwnObjects(ctx, namespace, target);
    done.add(target.metadata.uid);
  }
}

/** The report is stored, since the target's own run may be in another replica. */
async function reportAsCanary(
  ctx: BaseContext,
  namespace: Namespace,
  target: NamespaceInitTarget,
  revision: string | undefined,
): Promise<void> {
  const { name } = namespace.metadata;
  const rollout = target.status?.rollout;
  if (
    !isCanary(target, namespace) ||
    rollout!.revision !== revision ||
    rollout!.passed?.[name] === revision
  )
    return;
  const status = { rollout: { passed: { [name]: revision } } };
  await ctx.live.patch(NamespaceInitTarget, target, { status }, { subresource: 'status' });
}
