import type { Operator } from '../../index.js';
import { federationOperator, type FederatedObject } from '../../operators/federation/index.js';
import { dataSourceValidatorOperator, populatorOperator } from '../../operators/populator/index.js';
import { resourceGroupOperator } from '../../operators/resource-group/index.js';
import { namespaceInitOperator } from '../../operators/workspace-init/index.js';
import { isConditionTrue, type StatusVerdict } from '../../status.js';
import { FederatedDeployment, FederatedNamespace, images } from './tenant.js';

/** The bundled controllers, as they run on the demo's hub. */
export function bundledOperators(): Operator[] {
  const { group, kind } = FederatedDeployment;
  return [
    namespaceInitOperator(),
    quickFederation(),
    populatorOperator({ image: images.populator }),
    dataSourceValidatorOperator(),
    resourceGroupOperator({
      readyCondition: true,
      rules: [{ group, kind, compute: availableEverywhere }],
    }),
  ];
}

/** It probes members often, and brings only the federated kinds that the templates hold. */
function quickFederation(): Operator {
  const operator = federationOperator({
    policies: true,
    config: {
      scope: 'Cluster',
      clusterHealthCheck: { period: '1s', timeout: '10s', failureThreshold: 2 },
      featureGates: [{ name: 'RawResourceStatusCollection', configuration: 'Enabled' }],
    },
  });
  const others = operator.resources?.filter(({ group }) => group !== FederatedNamespace.group);
  const resources = [...(others ?? []), FederatedNamespace, FederatedDeployment];
  return { ...operator, resources, webhooks: [] };
}

/** A federated object is Current once it is propagated. The demo also waits for its copies. */
function availableEverywhere(object: FederatedObject): StatusVerdict | undefined {
  const { observedGeneration, clusters = [] } = object.status ?? {};
  if (observedGeneration !== object.metadata.generation || !isConditionTrue(object, 'Propagation'))
    return undefined;
  const isAvailable =
    clusters.length > 0 &&
    clusters.every(({ remoteStatus: status }) => isConditionTrue({ status }, 'Available'));
  return isAvailable ? { status: 'Current' } : { status: 'InProgress', reason: 'NotAvailable' };
}
