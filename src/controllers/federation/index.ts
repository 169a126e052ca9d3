import type { Operator } from '../../index.js';
import { federation } from './operator.js';

export {
  ClusterPropagatedVersion,
  FederatedServiceStatus,
  FederatedTypeConfig,
  KubeFedCluster,
  KubeFedConfig,
  PropagatedVersion,
} from './api/core.js';
export { defaultTypeConfigs } from './api/default-objects.js';
export { federatedKind, type FederatedKindOptions, type FederatedObject } from './api/federated.js';
export { ReplicaSchedulingPreference } from './api/scheduling.js';
export type { FederationOptions } from './control/installation.js';
export { versionHashes } from './rules/hashes.js';
export { planReplicas, type PlanInput, type ReplicaPlan } from './rules/planner.js';
export { federation };

/** The operator, for the namespace `kube-federation-system`. */
const operator: Operator = federation();
export default operator;
