import type { Connection } from '../connection.js';
import { connectionOf } from './context.js';
import { listedPaths, loadKubeconfig, type KubeconfigLocation } from './files.js';
import { inClusterConnection } from './in-cluster.js';

export interface LoadOptions extends KubeconfigLocation {
  /** Default: the kubeconfig's current context. */
  readonly context?: string;
}

/** Takes the first of: the given path, `KUBECONFIG`, the Pod's service account, `~/.kube/config`. */
export async function loadConnection(options: LoadOptions = {}): Promise<Connection> {
  const { kubeconfig, context, env = process.env } = options;
  // Whoever names a file or a context must never get the Pod's own cluster in its place.
  if (kubeconfig || context || listedPaths(env).length) {
    return connectionOf(await loadKubeconfig(options), context);
  }
  const inCluster = await inClusterConnection(env);
  if (typeof inCluster !== 'string') return inCluster;
  return connectionOf(await loadKubeconfig(options, `the in-cluster account (${inCluster})`));
}
