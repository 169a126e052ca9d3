import { HUB, KubeloopError, type BaseContext, type LabelQuery } from '../../../index.js';
import {
  initializerOf,
  workspaceConnection,
  WorkspaceType,
  type ClusterProvider,
} from '../../../providers/index.js';
import { InitTarget } from './kinds.js';

const retryMs = 5000;

/** Makes each workspace that a target names a member, so that its WorkspaceTypes can be read. */
export function typeWorkspaces(labels: LabelQuery | undefined): ClusterProvider {
  return {
    name: 'workspaces of WorkspaceTypes',
    uses: [{ kind: InitTarget, labels, readOnly: true }],
    async clusters(ctx) {
      const targets = await ctx.list(InitTarget, { labels });
      const paths = new Set(targets.map(({ spec }) => spec.workspaceTypeRef.path).filter(Boolean));
      return [...paths].map((name) => {
        try {
          return { name, connection: workspaceConnection(ctx.connection, name) };
        } catch (error) {
          return { name, disabled: (error as Error).message };
        }
      });
    },
  };
}

export type Lookup =
  | { readonly state: 'found'; readonly type: WorkspaceType }
  | { readonly state: 'missing' }
  /** With no `error`, the path's workspace is not a member yet. Its joining wakes the reader. */
  | { readonly state: 'unknown'; readonly error?: Error };

/** The type of this name in the workspace at `path`. Tracked. */
export async function lookUpType(ctx: BaseContext, path: string, name: string): Promise<Lookup> {
  if (path && !(await ctx.clusters()).some((member) => member.name === path))
    return { state: 'unknown' };
  try {
    const type = await ctx.cluster(path || HUB).get(WorkspaceType, name);
    return type ? { state: 'found', type } : { state: 'missing' };
  } catch (error) {
    if (ctx.signal.aborted || !(error instanceof KubeloopError)) throw error;
    return { state: 'unknown', error };
  }
}

/** Whether the type of this name at `path` has this initializer, or `undefined` if that is not known. */
export async function leadsTo(
  ctx: BaseContext,
  path: string,
  name: string,
  initializer: string,
): Promise<boolean | undefined> {
  const cached = await lookUpType(ctx, path, name);
  if (cached.state === 'unknown') return undefined;
  if (cached.state === 'found' && initializerOf(cached.type) === initializer) return true;
  // Each path has its own watch, which may lag. A wrong `false` would leave out the path's targets
  // and release workspaces too early, so the server must confirm it.
  try {
    const type = await ctx.cluster(path || HUB).live.get(WorkspaceType, name);
    return type !== undefined && initializerOf(type) === initializer;
  } catch (error) {
    if (ctx.signal.aborted || !(error instanceof KubeloopError)) throw error;
    ctx.requeueAfter(retryMs);
    return undefined;
  }
}
