// What the `kubeloop` command uses of federation, besides `index.ts`. This is no public entry point.
// It imports no controller, so that `kubeloop fed` does not load them.

// The tasks of `kubeloop fed`. Each takes a `Host`, which holds the clients and hears of progress.
export { markMember } from './admin/cordon.js';
export { plainKindsAmong, type Types } from './admin/bound.js';
export type { MemberDiff, ObjectDiff } from './admin/diff-members.js';
export { diffManifests, diffStored } from './admin/diff.js';
export { disableType } from './admin/disable.js';
export {
  hasDrainEnded,
  readFederatedWorkloads,
  readRemaining,
  type Remaining,
} from './admin/drain.js';
export { enableType, planType } from './admin/enable.js';
export { federateObjects, planFederate } from './admin/federate.js';
export { Host } from './admin/host.js';
export { joinCluster } from './admin/join.js';
export { joinPulled } from './admin/join-pulled.js';
export { readOrphaning, setOrphaning } from './admin/orphaning.js';
export { confirmRemovals } from './admin/removals.js';
export { approveStage, readRollout, undoRollout, type RolloutReport } from './admin/rollout.js';
export { readStatus, type ObjectStatus, type StatusReport } from './admin/status.js';
export { unjoinCluster } from './admin/unjoin.js';

// For `kubeloop run federation` and `kubeloop manifests federation`.
export { deploymentOf, leaderElectionOf, readStoredConfig, withScopedName } from './deployment.js';

// Defaults for flags, and objects that are made without a cluster.
export { defaultFederatedApi, typeConfigOf } from './api/federated.js';
export { defaultNamespace } from './api/names.js';
export { defaultTokenSeconds } from './pull/agent-settings.js';
export { scopes } from './rules/config.js';
export { federatedObjectOf } from './rules/federate.js';
export { defaultMaxRemovals } from './rules/removal.js';
export type { FederatedType } from './rules/type-config.js';
