import { Namespace } from '../../../api/core/v1.js';
import {
  defineController,
  defineOperator,
  defineState,
  isConflict,
  isNotFound,
  type Controller,
  type DiscoveredResource,
  type Operator,
} from '../../../index.js';
import { engineSettings, initialize, terminalFailure } from '../engine/initialize.js';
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

/** All namespaces are in one cluster, so a kind that one of them needed is known for the next. */
const knownKinds = defineState('controller', () => new Map<string, DiscoveredResource>());

function namespaceController(): Controller {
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
      // The labels chose the targets, so the patch must fail if the namespace has changed since.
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
      await initialize(ctx, {
        component: name,
        tenant: namespaceTenant(namespace.metadata),
        targets,
        listTargets: (hub) => hub.list(NamespaceInitTarget),
        applies,
        kinds: ctx.state(knownKinds),
        matchBlockerOf(target) {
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

/** The target's resourceVersion when its count was last put off. The next run then counts. */
const delayedCount = defineState<{ version?: string }>('object', () => ({}));

function statusController(): Controller {
  return defineController({
    name: 'namespace-init-target',
    for: NamespaceInitTarget,
    uses: [{ kind: Namespace, readOnly: true }],
    // Each run counts every namespace, and namespaces come in bursts.
    debounce: 100,
    async reconcile(target, ctx) {
      const { resourceVersion } = target.metadata;
      const delayed = ctx.state(delayedCount);
      if ((target.status?.pending ?? 0) >= backlog.size && delayed.version !== resourceVersion) {
        // This run reads no namespace, so no change to one wakes the target during the delay.
        delayed.version = resourceVersion;
        return ctx.requeueAfter(backlog.interval);
      }
      delayed.version = undefined;
      await ctx.status(statusOf(target, await ctx.list(Namespace)));
    },
  });
}

/**
 * Fills new namespaces from the templates of every NamespaceInitTarget that selects them.
 *
 * @example
 * ```ts
 * import { run } from 'kubeloop';
 * import { namespaceInitOperator } from 'kubeloop/workspace-init';
 *
 * await run(namespaceInitOperator());
 * ```
 */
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
