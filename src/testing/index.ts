export type { ClusterAccess, TestCluster } from './cluster.js';
export { ControlPlaneUnavailableError } from './control-plane/errors.js';
export { startCluster, type ClusterOptions, type RealCluster } from './control-plane/start.js';
export { wireWebhooks, type WiringOptions } from './webhooks.js';
export type { AccountOptions, UserOptions } from './control-plane/users.js';
export { installCrds, type CrdSource } from './install-crds.js';
