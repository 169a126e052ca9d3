import type { Connection } from '../client/connection.js';
import type { Cluster, ClusterEnv } from '../cluster/cluster.js';
import type { EndpointPool } from '../cluster/endpoint-pool.js';

/** What a runtime's fleets share. A controller from `ctx.start` can have a fleet of its own. */
export interface FleetEnv extends ClusterEnv {
  readonly hub: Cluster;
  /** How the hub is reached. */
  readonly connection: Connection;
  readonly endpoints: EndpointPool;
}
