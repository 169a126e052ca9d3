import { defineOperator, type Operator } from '../../index.js';
import { resourceGroupController, type ResourceGroupOptions } from './controller.js';

export type { ResourceGroupOptions } from './controller.js';
export {
  ResourceGroup,
  type MemberRef,
  type MemberStatus,
  type SubgroupRef,
  type SubgroupStatus,
} from './resource.js';

/**
 * The operator that keeps the status of every ResourceGroup.
 *
 * @example
 * ```ts
 * import { run } from 'kubeloop';
 * import { resourceGroupOperator } from 'kubeloop/resource-group';
 *
 * await run(resourceGroupOperator({ readyCondition: true }));
 * ```
 */
export function resourceGroupOperator(options: ResourceGroupOptions = {}): Operator {
  return defineOperator({
    name: 'resource-group',
    controllers: [resourceGroupController(options)],
    // A member may be of any kind.
    rules: [{ apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list', 'watch'] }],
  });
}

export default resourceGroupOperator();
