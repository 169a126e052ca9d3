export type { ClusterReads } from '../definition/cluster-context.js';
export type {
  ClusterProvider,
  ClusterSpec,
  EndpointOptions,
  ProviderContext,
} from '../definition/provider.js';
export { fanOut, type ClusterResult, type FanOutOptions } from './fan-out.js';
export { fixedClusters, type FixedCluster } from './fixed.js';
export { workspaceConnection } from './kcp/addresses.js';
export { initializerOf, LogicalCluster, WorkspaceType } from './kcp/kinds.js';
export { kcp, type KcpOptions, type KcpReference } from './kcp/provider.js';
export { withPrefix } from './prefix.js';
export { clusterApi, type ClusterApiOptions } from './cluster-api.js';
export { clusterProfiles, type ClusterProfilesOptions } from './cluster-profiles.js';
export { kubeconfigContexts, type KubeconfigContextsOptions } from './contexts.js';
export { defineProvider } from './define.js';
export { kubeconfigSecrets, type KubeconfigSecretsOptions } from './secrets.js';
export type { SecretTrust } from './secret-kubeconfig.js';
