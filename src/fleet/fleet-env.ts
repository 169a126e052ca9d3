import type { Connection } from '../client/connection.js';
import type { RuntimeEnv } from '../cluster/runtime-env.js';
import type { Cluster } from '../cluster/cluster.js';
import type { EndpointPool } from '../cluster/endpoint-pool.js';

/** What all of a runtime's fleets have in common. */
export interface FleetEnv {
  readonly services: RuntimeEnv;
  readonly hub: Cluster;
  readonly connection: Connection;
  readonly endpoints: EndpointPool;
}
