import { createServer, type RequestListener, type Server } from 'node:http';

/** A server that closed idle connections would race with the client's next request. */
export function createListener(handle: RequestListener): Server {
  return createServer({ keepAliveTimeout: 0, connectionsCheckingInterval: 2 ** 31 - 1 }, handle);
}
