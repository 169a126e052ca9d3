import type { Connection } from '../client/connection.js';
import type { Services } from '../cluster/runtime-env.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Endpoints } from '../cluster/endpoint-pool.js';

/** What all of a runtime's fleets have in common. */
export interface FleetBase {
  readonly services: Services;
  readonly hub: Cluster;
  readonly connection: Connection;
  readonly endpoints: Endpoints;
}
