import { defineOperator, type Operator } from '../../../index.js';
import { InitTemplate } from '../engine/kinds.js';
import { namespaceController } from './namespace-controller.js';
import { targetController } from './target-controller.js';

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
  // Only wakes status controllers, so two runtimes of this operator lose nothing by sharing it.
  const progress = new EventTarget();
  return defineOperator({
    name: 'namespace-init',
    controllers: [namespaceController(progress), targetController(progress)],
    resources: [InitTemplate],
    // Templates may hold any kind, and roles that grant anything.
    rules: [
      {
        apiGroups: ['*'],
        resources: ['*'],
        verbs: ['get', 'list', 'watch', 'create', 'patch', 'delete'],
      },
      {
        apiGroups: ['rbac.authorization.k8s.io'],
        resources: ['roles', 'clusterroles'],
        verbs: ['bind', 'escalate'],
      },
    ],
  });
}
