import { federationOperator } from './operator.js';

export { agentOperator, type AgentOptions } from './agent/operator.js';
export {
  ClusterPropagatedVersion,
  FederatedServiceStatus,
  FederatedTypeConfig,
  KubeFedCluster,
  KubeFedConfig,
  PropagatedVersion,
  type KubeFedConfigSpec,
} from './api/core.js';
export { PolicyBinding } from './api/binding.js';
export { defaultTypeConfigs } from './api/default-objects.js';
export {
  federatedKind,
  type FederatedKindOptions,
  type FederatedObject,
  type FederatedSpec,
  type FederatedStatus,
} from './api/federated.js';
export {
  ClusterOverridePolicy,
  ClusterPropagationPolicy,
  OverridePolicy,
  PropagationPolicy,
} from './api/policy.js';
export { ReplicaSchedulingPreference, type ReplicaPreferences } from './api/scheduling.js';
export type { FederationOptions } from './control/installation.js';
export { planReplicas, type ReplicaPlan, type ReplicaPlanInput } from './rules/planner.js';
export { federationOperator };

export default federationOperator();
