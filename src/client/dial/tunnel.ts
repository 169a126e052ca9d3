import type { Socket } from 'node:net';
import { unescape } from 'node:querystring';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { http } from '../../support/node-http.js';
import { addressOf, type Address } from './address.js';
import { closedEarly } from './failure.js';

/** Asks the proxy at the other end of the socket to pass all further bytes on to the target. */
export function openTunnel(socket: Socket, proxy: URL, target: Address): Promise<void> {
  return (proxy.protocol.startsWith('socks') ? socksTunnel : httpTunnel)(socket, proxy, target);
}

function httpTunnel(socket: Socket, proxy: URL, { host, port }: Address): Promise<void> {
  const authority = `${host.includes(':') ? `[${host}]` : host}:${port}`;
  const headers: Record<string, string> = { host: authority, connection: 'keep-alive' };
  if (proxy.username || proxy.password) {
    const login = Buffer.from(`${unescape(proxy.username)}:${unescape(proxy.password)}`);
    headers['proxy-authorization'] = `Basic ${login.toString('base64')}`;
  }
  return new Promise((resolve, reject) => {
    http
      .request({ method: 'CONNECT', path: authority, headers, createConnection: () => socket })
      .on('error', reject)
      .on('connect', ({ statusCode = 0 }, _socket, head) => {
        if (statusCode >= 200 && statusCode < 300) {
          if (head.length) socket.unshift(head);
          return resolve();
        }
        const fix =
          statusCode === 407
            ? 'check the user and password in its URL'
            : 'check that it allows and can reach the server, or list the server in NO_PROXY';
        reject(new KubeloopError(`the proxy answered CONNECT with ${statusCode}; ${fix}`));
      })
      .end();
  });
}

async function socksTunnel(socket: Socket, proxy: URL, destination: Address): Promise<void> {
  const { SocksClient } = await import('socks');
  // The library would wait for its own timeout on a socket that has closed already.
  if (socket.destroyed) throw closedEarly();
  try {
    await SocksClient.createConnection({
      command: 'connect',
      existing_socket: socket,
      destination,
      proxy: {
        ...addressOf(proxy),
        type: 5,
        userId: unescape(proxy.username),
        password: unescape(proxy.password),
      },
    });
  } catch (error) {
    // Not kept as the cause: the library's error carries the password.
    throw new KubeloopError(
      `${messageOf(error)}; check the proxy's URL and login, and that it can reach the server`,
    );
  }
}
