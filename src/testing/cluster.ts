import type { Connection } from '../client/connection.js';
import type { Client } from '../client/types.js';
import type { Operator, WebhookOptions } from '../runtime/operator.js';
import type { CrdSource } from './install-crds.js';

/** What a real and an in-memory cluster both take. */
export interface TestClusterOptions {
  /** Installed and served by the time the cluster has started. */
  readonly crds?: readonly CrdSource[];
  /** Its CRDs are installed too, and the server calls its webhooks. It is not started. */
  readonly operator?: Operator;
  /** Gives up starting. It has no effect on a cluster that has started. */
  readonly signal?: AbortSignal;
}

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
  /** If it was started with `operator`: the option of the same name for `run`. */
  readonly webhooks?: WebhookOptions;
  /** Ends the cluster and removes its files. Calling it again does nothing. */
  stop(this: void): Promise<void>;
}
