import type { IncomingMessage, ServerResponse } from 'node:http';
import type { AddressInfo, Server, Socket } from 'node:net';
import { onAbort } from './abort.js';
import { codeOf, KubeloopError, messageOf } from './errors.js';

interface Traffic {
  readonly sockets: Set<Socket>;
  readonly responses: Set<ServerResponse>;
  onQuiet?: () => void;
}

const traffic = new WeakMap<Server, Traffic>();

const causes: Readonly<Record<string, string>> = {
  EADDRINUSE: 'the port is in use; stop what holds it or choose another',
  EACCES: 'permission denied; choose a port above 1023',
  EADDRNOTAVAIL: 'this machine has no such address; use ":PORT" for all of its addresses',
  ENOTFOUND: 'the host name is unknown; use ":PORT" for all addresses',
};

/**
 * Listens on an address such as `:8080`, `127.0.0.1:0` or `[::1]:80`, and resolves to the bound
 * `host:port`. `purpose` completes "cannot serve ...", such as `metrics`.
 */
export async function listen(server: Server, address: string, purpose: string): Promise<string> {
  const refusal = (cause: string, options?: ErrorOptions): KubeloopError =>
    new KubeloopError(`cannot serve ${purpose} on ${JSON.stringify(address)}: ${cause}`, options);
  const [, ipv6, name, port] = /^(?:\[([^\]\s]+)\]|([^:[\]/\s]*)):(\d{1,5})$/.exec(address) ?? [];
  if (port === undefined || Number(port) > 65_535) {
    throw refusal('write the address like :8080, 127.0.0.1:8080 or [::1]:8080');
  }
  if (!traffic.has(server)) traffic.set(server, observe(server));
  await new Promise<void>((resolve, reject) => {
    // It stays attached: a later failure to accept one connection must not end the process.
    server.on('error', (error) => {
      reject(refusal(causes[codeOf(error) ?? ''] ?? messageOf(error), { cause: error }));
    });
    server.listen({ host: ipv6 ?? (name || undefined), port: Number(port) }, resolve);
  });
  const bound = server.address() as AddressInfo;
  return `${bound.family === 'IPv6' ? `[${bound.address}]` : bound.address}:${bound.port}`;
}

/**
 * Closes a server that {@link listen} started. HTTP requests in flight may finish until the signal
 * aborts; no socket is left.
 */
export async function closeServer(server: Server, signal: AbortSignal): Promise<void> {
  const open = traffic.get(server);
  if (!open) return;
  const closed = new Promise((resolve) => server.close(resolve));
  const hangUp = (): void => open.sockets.forEach((socket) => socket.destroy());
  open.responses.forEach(endKeepAlive);
  open.onQuiet = hangUp;
  if (open.responses.size === 0) hangUp();
  const stopListening = onAbort(signal, hangUp);
  await closed;
  stopListening();
}

// Node's own bookkeeping misses connections that are silent or still in their TLS handshake.
function observe(server: Server): Traffic {
  const open: Traffic = { sockets: new Set(), responses: new Set() };
  server.on('connection', (socket) => {
    open.sockets.add(socket);
    socket.once('close', () => open.sockets.delete(socket));
  });
  server.prependListener('request', (_request: IncomingMessage, response: ServerResponse) => {
    open.responses.add(response);
    if (open.onQuiet) endKeepAlive(response);
    response.once('close', () => {
      open.responses.delete(response);
      if (open.responses.size === 0) open.onQuiet?.();
    });
  });
  return open;
}

function endKeepAlive(response: ServerResponse): void {
  response.shouldKeepAlive = false;
}
