import type { Connection } from '../../client/connection.js';
import type { Services } from '../services.js';
import type { Cluster } from './cluster.js';
import type { Endpoints } from './endpoints.js';

/** What all of a runtime's fleets have in common. */
export interface FleetBase {
  readonly services: Services;
  readonly hub: Cluster;
  readonly connection: Connection;
  readonly endpoints: Endpoints;
}
