import { createServer, type RequestListener, type Server } from 'node:http';
import { passUpgrades } from '../../upgrades.js';

/**
 * An HTTP server that keeps idle connections open, since closing one could race with the client's
 * next request.
 */
export function createListener(handle: RequestListener): Server {
  const options = { keepAliveTimeout: 0, connectionsCheckingInterval: 2 ** 31 - 1 };
  return passUpgrades(createServer(options, handle), handle);
}
