import { once } from 'node:events';
import {
  createServer,
  request as plainRequest,
  type IncomingMessage,
  type ServerResponse,
} from 'node:http';
import { createSecureServer } from 'node:http2';
import { Agent, request } from 'node:https';
import { connect, createServer as createTcpServer, type AddressInfo, type Socket } from 'node:net';
import type { Connection } from 'kubeloop';
import { createAuthority, issueCertificate } from '../../src/support/certificates.js';

/** A TCP proxy in front of a server, which can break the network in three ways. */
export async function tcpProxy(connection: Connection) {
  const target = new URL(connection.server);
  const sockets = new Set<Socket>();
  let stalled = false;
  let accepted = 0;
  const keep = (socket: Socket) => {
    sockets.add(socket);
    return socket.on('error', () => {}).on('close', () => sockets.delete(socket));
  };
  const server = createTcpServer((client) => {
    accepted++;
    keep(client);
    if (stalled) return;
    const upstream = keep(connect(Number(target.port), target.hostname));
    client.pipe(upstream).pipe(client);
    client.on('close', () => upstream.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  const reset = () =>
    sockets.forEach((it) => (it.connecting ? it.destroy() : it.resetAndDestroy()));
  return {
    connection: { ...connection, server: `${target.protocol}//127.0.0.1:${port}` },
    accepted: () => accepted,
    open: () => sockets.size,
    reset,
    refuse() {
      server.close();
      reset();
    },
    /** Open connections never carry another byte, even after `heal`. */
    stall() {
      stalled = true;
      for (const socket of sockets) socket.unpipe().pause();
    },
    async heal() {
      stalled = false;
      if (!server.listening) await once(server.listen(port, '127.0.0.1'), 'listening');
    },
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

export interface Exchange {
  method: string;
  url: URL;
  /** A streamed list does not count. */
  isWatch: boolean;
  request: IncomingMessage;
  response: ServerResponse;
  /** Sends the request on, and gives the server's reply. */
  forward: () => Promise<IncomingMessage>;
}

/** A plain HTTP/1.1 proxy that signs in for its clients. `intercept` returns true when it has answered. */
export async function httpProxy({ server: target, tls, credentials }: Connection) {
  const agent = new Agent({
    keepAlive: true,
    ca: tls?.ca,
    cert: credentials?.certificate,
    key: credentials?.key,
  });
  const proxy = {
    connection: { server: '' } as Connection,
    seen: [] as Exchange[],
    intercept: undefined as
      ((exchange: Exchange) => boolean | undefined | Promise<boolean | undefined>) | undefined,
    close() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  };
  const handle = async (incoming: IncomingMessage, response: ServerResponse) => {
    const { method = '', headers } = incoming;
    const url = new URL(incoming.url!, target);
    const forward = () =>
      new Promise<IncomingMessage>((resolve, reject) => {
        const { host: _host, ...rest } = headers;
        const outgoing = request(url, { method, headers: rest, agent }, resolve).on(
          'error',
          reject,
        );
        response.on('close', () => response.writableFinished || outgoing.destroy());
        incoming.pipe(outgoing);
      });
    const exchange = {
      method,
      url,
      isWatch: url.searchParams.has('watch') && !url.searchParams.has('sendInitialEvents'),
      request: incoming,
      response,
      forward,
    };
    proxy.seen.push(exchange);
    if (await proxy.intercept?.(exchange)) return;
    const reply = await forward();
    response.writeHead(reply.statusCode!, reply.headers).flushHeaders();
    reply.on('error', () => response.destroy()).pipe(response);
  };
  const server = createServer(
    (incoming, response) => void handle(incoming, response).catch(() => response.destroy()),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  proxy.connection = { server: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
  return proxy;
}

/** Serves an in-memory server over TLS and HTTP/2, as a real one is served. */
export async function http2Proxy({ server: target }: Connection) {
  const authority = await createAuthority({ commonName: 'authority' });
  const { certificate: cert, key } = await issueCertificate(authority, {
    commonName: 'proxy',
    hosts: ['127.0.0.1'],
    usage: 'server',
  });
  const sockets = new Set<Socket>();
  const server = createSecureServer({ cert, key }, (incoming, response) => {
    const headers = Object.entries(incoming.headers).filter(([name]) => !name.startsWith(':'));
    const options = { method: incoming.method, headers: Object.fromEntries(headers) };
    const outgoing = plainRequest(new URL(incoming.url, target), options, (reply) => {
      response.writeHead(reply.statusCode!, { 'content-type': reply.headers['content-type'] });
      reply.on('error', () => response.destroy()).pipe(response);
    });
    response.on('close', () => outgoing.destroy());
    incoming.pipe(outgoing.on('error', () => response.destroy()));
  });
  server.on('connection', (socket) => {
    sockets.add(socket.on('close', () => sockets.delete(socket)));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const origin = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    connection: { server: origin + new URL(target).pathname, tls: { ca: authority.certificate } },
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
