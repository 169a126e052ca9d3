import type { Connection } from '../client/connection.js';
import type { Client } from '../client/types.js';

/** A way into a test cluster, as one user. */
export interface ClusterAccess {
  /** The path of a kubeconfig that kubectl can use. */
  readonly kubeconfig: string;
  readonly connection: Connection;
  /** Closed when the cluster stops. */
  readonly client: Client;
}

/** A real or an in-memory cluster, with an administrator's access to it. */
export interface TestCluster extends ClusterAccess {
  /** Ends the cluster and removes its files. Calling it again does nothing. */
  stop(): Promise<void>;
}
