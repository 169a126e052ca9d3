import { Namespace } from '../../../api/core/v1.js';
import {
  defineController,
  defineOperator,
  isConflict,
  isNotFound,
  type Controller,
  type DiscoveredResource,
  type Operator,
} from '../../../index.js';
import { Engine, engineSettings, terminalFailure } from '../engine/initialize.js';
import { InitTemplate } from '../engine/kinds.js';
import { NamespaceInitTarget } from './kinds.js';
import {
  failureMetadata,
  isDue,
  namespaceTenant,
  releaseMetadata,
  selectorProblemOf,
} from './progress.js';
import { statusOf } from './status.js';

const name = 'namespace-init';

function namespaceController(): Controller {
  const engine = new Engine({
    component: name,
    listTargets: (hub) => hub.list(NamespaceInitTarget),
  });
  const kinds = new Map<string, DiscoveredResource>();
  return defineController({
    name,
    for: Namespace,
    uses: [
      { kind: NamespaceInitTarget, readOnly: true, wakeOn: 'generation' },
      ...engineSettings.uses,
    ],
    backoff: engineSettings.backoff,
    async reconcile(namespace, ctx) {
      const applies = (target: NamespaceInitTarget): boolean => isDue(target, namespace);
      const targets = (await ctx.list(NamespaceInitTarget)).filter(applies);
      // With the version as a precondition, since the labels chose the targets.
      const mark = async (marks: object): Promise<boolean> => {
        const { resourceVersion } = namespace.metadata;
        try {
          await ctx.live.patch(Namespace, namespace, { metadata: { ...marks, resourceVersion } });
          return true;
        } catch (error) {
          if (isConflict(error)) ctx.requeueAfter(1000);
          else if (!isNotFound(error)) throw error;
          return false;
        }
      };
      await engine.initialize(ctx, {
        tenant: namespaceTenant(namespace.metadata),
        targets,
        applies,
        kinds,
        matchObstacleOf(target) {
          const problem = selectorProblemOf(target);
          return problem === undefined ? undefined : terminalFailure(problem);
        },
        release: () => mark(releaseMetadata(namespace, targets)),
        async recordFailures(failures) {
          const marks = failureMetadata(namespace, failures);
          if (marks) await mark(marks);
        },
      });
    },
  });
}

/** From this many pending namespaces on, they are counted at most once in the interval. */
const backlog = { size: 10, interval: 1000 };

function statusController(): Controller {
  const rested = new WeakSet<NamespaceInitTarget>();
  return defineController({
    name: 'namespace-init-target',
    for: NamespaceInitTarget,
    uses: [{ kind: Namespace, readOnly: true }],
    // Each run counts every namespace, and namespaces come in bursts.
    debounce: 100,
    async reconcile(target, ctx) {
      if ((target.status?.pending ?? 0) >= backlog.size && !rested.delete(target)) {
        // A run that reads no namespace is woken by none.
        rested.add(target);
        return ctx.requeueAfter(backlog.interval);
      }
      await ctx.status(statusOf(target, await ctx.list(Namespace)));
    },
  });
}

/** Fills new namespaces from the templates of every NamespaceInitTarget that selects them. */
export function namespaceInitOperator(): Operator {
  return defineOperator({
    name,
    controllers: [namespaceController(), statusController()],
    resources: [InitTemplate],
    // Templates may hold any kind, and roles that grant anything.
    rules: [
      { apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list', 'watch', 'create'] },
      {
        apiGroups: ['rbac.authorization.k8s.io'],
        resources: ['roles', 'clusterroles'],
        verbs: ['bind', 'escalate'],
      },
    ],
  });
}
