import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { connect, createServer } from 'node:net';
import { base64, listen } from './support.js';

// Whatever host is asked for, these proxies connect to loopback, and note the request.

function splice(client, port) {
  const upstream = connect(port, '127.0.0.1');
  upstream.on('error', () => client.destroy());
  client.on('close', () => upstream.destroy());
  client.pipe(upstream).pipe(client);
}

export async function httpProxy(options: { login?: string; tls?: object } = {}) {
  const asked: string[] = [];
  const server = options.tls ? createHttpsServer(options.tls) : createHttpServer();
  server.on('connect', ({ url = '', headers }, client) => {
    client.on('error', () => {});
    if (options.login && headers['proxy-authorization'] !== `Basic ${base64(options.login)}`) {
      client.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
      return;
    }
    asked.push(url);
    client.write('HTTP/1.1 200 Connection established\r\n\r\n');
    splice(client, Number(url.split(':').at(-1)));
  });
  return Object.assign(await listen(server), { asked });
}

export async function socksProxy({ login }: { login?: string } = {}) {
  const asked: string[] = [];
  const serve = async (client) => {
    const exchange = async (...reply) => {
      client.write(Buffer.from(reply));
      return (await once(client, 'data'))[0];
    };
    await once(client, 'data');
    let request = await exchange(5, login ? 2 : 0);
    if (login) {
      const end = 2 + request[1];
      if (`${request.subarray(2, end)}:${request.subarray(end + 1)}` !== login) {
        return client.end(Buffer.from([1, 1]));
      }
      request = await exchange(1, 0);
    }
    const host = request[3] === 3 ? request.subarray(5, -2) : request.subarray(4, -2).join('.');
    const port = request.readUInt16BE(request.length - 2);
    asked.push(`${host}:${port}`);
    client.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
    splice(client, port);
  };
  const server = createServer((client) => void serve(client).catch(() => client.destroy()));
  return Object.assign(await listen(server), { asked });
}
