import {
  defineController,
  defineOperator,
  type Context,
  type LabelQuery,
  type Operator,
} from '../../../index.js';
import { initializerOf, kcp, WorkspaceType } from '../../../providers/index.js';
import { InitTemplate } from '../engine/kinds.js';
import { initializerController } from './initializer.js';
import { InitTarget } from './kinds.js';
import { noteTarget, notingWorkspaces } from './status.js';
import { leadsTo, lookUpType, typeWorkspaces, type Lookup } from './types.js';

export interface WorkspaceInitOptions {
  /** The InitTargets to serve. Default: all. */
  readonly targetSelector?: LabelQuery;
}

/**
 * Initializes kcp's workspaces. Its hub is the workspace that holds the targets and templates.
 *
 * @example
 * ```ts
 * import { run } from 'kubeloop';
 * import { workspaceInitOperator } from 'kubeloop/workspace-init';
 *
 * const operator = workspaceInitOperator({ targetSelector: 'team=platform' });
 * await run(operator, { kubeconfig: 'config-workspace.kubeconfig' });
 * ```
 */
export function workspaceInitOperator({
  targetSelector: labels,
}: WorkspaceInitOptions = {}): Operator {
  const targets = defineController({
    name: 'initagent-target-controller',
    for: { kind: InitTarget, labels, readOnly: true, wakeOn: ['generation', 'labels'] },
    uses: [
      { kind: InitTarget, labels, clusters: 'hub', readOnly: true, wakeOn: 'generation' },
      // For WorkspaceTypes. If the kind were listed, it would always be watched in the hub, even
      // where no target needs that and the controller has no right to.
      { kind: 'dynamic', readOnly: true, syncTimeout: 10_000 },
    ],
    backoff: { max: 30_000 },
    reconcile: (target, ctx) => serve(target, ctx, labels),
  });
  return defineOperator({
    name: 'workspace-init',
    controllers: [targets],
    clusters: typeWorkspaces(labels),
    resources: [InitTemplate],
    rules: [
      {
        apiGroups: [InitTemplate.group],
        resources: [InitTemplate.plural],
        verbs: ['get', 'list', 'watch'],
      },
      {
        apiGroups: [WorkspaceType.group],
        resources: [WorkspaceType.plural],
        verbs: ['get', 'list', 'watch', 'initialize'],
      },
      {
        apiGroups: [InitTarget.group],
        resources: [`${InitTarget.plural}/status`],
        verbs: ['patch'],
      },
      { nonResourceURLs: ['/'], verbs: ['access'] },
    ],
  });
}

/** Asks for the controller of the target's type. Every target of a type asks for the same one. */
async function serve(
  target: InitTarget,
  ctx: Context<InitTarget>,
  labels: LabelQuery | undefined,
): Promise<void> {
  const { path, name: typeName } = target.spec.workspaceTypeRef;
  const own = await lookUpType(ctx, path, typeName);
  const problem = problemOf(own);
  if (problem) {
    const message = `WorkspaceType ${path ? `${path}:` : ''}${typeName} ${problem}`;
    ctx.log.warn(message);
    ctx.event('Warning', 'WorkspaceTypeUnusable', message);
    noteTarget(ctx, target, { is: 'failed', reason: 'WorkspaceTypeUnusable', message }, labels);
  } else {
    const serving = { is: 'ready', reason: 'Serving', message: 'no workspace is failing' } as const;
    noteTarget(
      ctx,
      target,
      own.state === 'found' ? { ...serving, initializer: initializerOf(own.type) } : undefined,
      labels,
    );
  }
  if (own.state !== 'found') return;

  // One type has many spellings: no path, its path, and its logical cluster's name.
  const name = initializerOf(own.type);
  const references = (await ctx.list(InitTarget, { labels })).map(
    ({ spec }) => spec.workspaceTypeRef,
  );
  const spellings = new Set(references.filter((it) => it.name === typeName).map((it) => it.path));
  const verdicts = await Promise.all(
    [...spellings].sort().map(async (spelling): Promise<[string, boolean][]> => {
      const verdict = await leadsTo(ctx, spelling, typeName, name);
      return verdict === undefined ? [] : [[spelling, verdict]];
    }),
  );
  const workspaceType = { path: name.slice(0, -typeName.length - 1), name: typeName };
  ctx.start(initializerController({ name, typeName, paths: new Map(verdicts.flat()), labels }), {
    clusters: notingWorkspaces(ctx, name, kcp({ workspaceType })),
  });
}

function problemOf(lookup: Lookup): string | undefined {
  if (lookup.state === 'missing')
    return 'does not exist; create it, or correct spec.workspaceTypeRef';
  if (lookup.state === 'unknown') return lookup.error && `cannot be read: ${lookup.error.message}`;
  return lookup.type.spec?.initializer
    ? undefined
    : 'has no initializer; set its spec.initializer to true';
}
