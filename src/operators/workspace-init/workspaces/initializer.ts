import {
  defineController,
  HUB,
  isConflict,
  isInvalid,
  isNotFound,
  type BaseContext,
  type Controller,
  type LabelQuery,
} from '../../../index.js';
import { LogicalCluster } from '../../../providers/index.js';
import { engineSettings, initialize } from '../engine/initialize.js';
import { InitTarget } from './kinds.js';
import { noteWorkspace } from './status.js';
import { workspaceTenant } from './tenant.js';

const component = 'initagent-init';

interface Initializer {
  /** Such as `root:tenant`. */
  readonly name: string;
  readonly typeName: string;
  /** For each path that targets write and that could be looked up: whether it leads to this type. */
  readonly paths: ReadonlyMap<string, boolean>;
  /** Selects the targets. */
  readonly labels: LabelQuery | undefined;
}

/** The one controller of all targets of one WorkspaceType. */
export function initializerController({ name, typeName, paths, labels }: Initializer): Controller {
  const pathOf = ({ spec }: InitTarget): string => spec.workspaceTypeRef.path;
  const mayApply = (target: InitTarget): boolean =>
    target.spec.workspaceTypeRef.name === typeName &&
    paths.get(pathOf(target)) !== false &&
    !target.metadata.deletionTimestamp;

  return defineController({
    name: `${component}:${name}`,
    revision: JSON.stringify([...paths]),
    for: { kind: LogicalCluster, clusters: 'members' },
    uses: [
      { kind: InitTarget, labels, clusters: 'hub', readOnly: true, wakeOn: 'generation' },
      ...engineSettings.uses,
    ],
    backoff: engineSettings.backoff,
    async reconcile(cluster, ctx) {
      if (!cluster.status?.initializers?.includes(name) || cluster.metadata.deletionTimestamp)
        return noteWorkspace(ctx, '', [], []);
      const path = cluster.metadata.annotations?.['kcp.io/path'] ?? ctx.clusterName;
      const created = Date.parse(cluster.metadata.creationTimestamp);
      const tenant = { ...workspaceTenant(ctx.clusterName, path), created };
      const targets = (await ctx.cluster(HUB).list(InitTarget, { labels })).filter(mayApply);
      await initialize(ctx, {
        component,
        tenant,
        targets,
        listTargets: (hub) => hub.list(InitTarget, { labels }),
        applies: mayApply,
        matchBlockerOf: (target) =>
          paths.has(pathOf(target))
            ? undefined
            : {
                message: `waits until it is known whether the path "${pathOf(target)}" leads to its type`,
              },
        async release() {
          const isReleased = await removeInitializer(ctx, cluster, name);
          noteWorkspace(ctx, tenant.label, targets, []);
          return isReleased;
        },
        record: async ({ failures }) => noteWorkspace(ctx, tenant.label, targets, failures),
      });
    },
  });
}

/** A patch of the whole list could put back an initializer that another controller has just removed. */
async function removeInitializer(
  ctx: BaseContext,
  cluster: LogicalCluster,
  name: string,
): Promise<boolean> {
  const positionIn = (it: LogicalCluster | undefined) =>
    it?.status?.initializers?.indexOf(name) ?? -1;
  // Initializers are only ever removed, so each retry has a lower position, and the loop ends.
  for (let at = positionIn(cluster); at >= 0;) {
    const path = `/status/initializers/${at}`;
    const removal = [
      { op: 'test', path, value: name },
      { op: 'remove', path },
    ] as const;
    try {
      await ctx.live.patch(LogicalCluster, cluster, removal, { subresource: 'status' });
      return true;
    } catch (error) {
      if (isNotFound(error)) return false;
      if (!isInvalid(error) && !isConflict(error)) throw error;
      const now = positionIn(await ctx.live.get(LogicalCluster, cluster));
      if (now >= at) throw error;
      at = now;
    }
  }
  return false;
}
