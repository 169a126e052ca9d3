import { once } from 'node:events';
import { request } from 'node:http';
import { createSecureServer } from 'node:http2';
import { createAuthority, issueCertificate } from '../../../dist/support/certificates.js';

/** Gives connections that reach these plain servers through a proxy with TLS and HTTP/2. */
export async function overHttp2(connections) {
  const authority = await createAuthority({ commonName: 'authority' });
  const subject = { commonName: 'proxy', hosts: ['127.0.0.1'], usage: 'server' };
  const { certificate: cert, key } = await issueCertificate(authority, subject);
  const proxy = createSecureServer({ cert, key }, (incoming, response) => {
    const [, index, path] = /^\/(\d+)(.*)/.exec(incoming.url);
    const options = { method: incoming.method, headers: { accept: incoming.headers.accept } };
    const outgoing = request(connections[index].server + path, options, (reply) => {
      response.writeHead(reply.statusCode, { 'content-type': reply.headers['content-type'] });
      reply.on('error', () => response.destroy()).pipe(response);
    });
    response.on('close', () => outgoing.destroy());
    incoming.pipe(outgoing.on('error', () => response.destroy()));
  });
  await once(proxy.listen({ host: '127.0.0.1', port: 0, backlog: 4096 }).unref(), 'listening');
  const origin = `https://127.0.0.1:${proxy.address().port}`;
  return connections.map((_, index) => ({
    server: `${origin}/${index}`,
    tls: { ca: authority.certificate },
  }));
}
