export type { ClusterAccess, TestCluster } from './cluster.js';
export { ControlPlaneUnavailableError } from './control-plane/errors.js';
export { startCluster, type ClusterOptions, type RealCluster } from './control-plane/start.js';
export { wireWebhooks, type WiringOptions } from './webhooks.js';
export type { AccountOptions, UserOptions } from './control-plane/users.js';
export { installCrds, type CrdSource } from './install-crds.js';
export { startFakeCluster, type FakeCluster, type FakeClusterOptions } from './fake/start.js';
export type { FakeController } from './fake/controllers/index.js';
export type { FakeFeatureGates } from './fake/model/kind.js';
