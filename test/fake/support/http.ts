import * as http from 'node:http';
import * as https from 'node:https';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { parseJson, stringifyJson } from '../../../src/objects/json.js';

export const types = {
  json: 'application/json-patch+json',
  merge: 'application/merge-patch+json',
  strategic: 'application/strategic-merge-patch+json',
  apply: 'application/apply-patch+yaml',
};

/** Raw HTTP to a test cluster, since the client hides codes and bodies. */
export function connect({ server, tls, credentials }) {
  const transport = server.startsWith('https') ? https : http;
  const identity = { ca: tls?.ca, cert: credentials?.certificate, key: credentials?.key };
  const agent = new transport.Agent({ keepAlive: true, ...identity });

  const open = (method, path, body, headers = {}) =>
    new Promise<http.IncomingMessage>((resolve, reject) => {
      const raw = body === undefined || typeof body === 'string' || body instanceof Buffer;
      const payload = raw ? body : stringifyJson(body);
      const all = {
        'user-agent': 'tester/1',
        'content-type': 'application/json',
        'content-length': Buffer.byteLength(payload ?? ''),
        ...(credentials?.token && { authorization: `Bearer ${credentials.token}` }),
        ...headers,
      };
      transport
        .request(server + path, { method, agent, headers: all }, resolve)
        .on('error', reject)
        .end(payload);
    });

  async function send(method, path, body?, headers?) {
    const response = await open(method, path, body, headers);
    const content = await text(response);
    const isJson = response.headers['content-type']?.includes('json') && content;
    return {
      code: response.statusCode,
      headers: response.headers,
      body: isJson ? parseJson(content) : content,
    };
  }

  return {
    send,
    get: (path, headers?) => send('GET', path, undefined, headers),
    post: (path, body) => send('POST', path, body),
    put: (path, body) => send('PUT', path, body),
    delete: (path, body?) => send('DELETE', path, body),
    patch: (path, body, type = 'merge') =>
      send('PATCH', path, body, { 'content-type': types[type] }),
    async watch(path, headers?) {
      const response = await open(
        'GET',
        `${path}${path.includes('?') ? '&' : '?'}watch=true`,
        undefined,
        headers,
      );
      const reader = createInterface({ input: response }).on('error', () => {});
      const lines = reader[Symbol.asyncIterator]();
      const next = async () => {
        const { value } = await lines.next();
        return value && parseJson(value);
      };
      return { code: response.statusCode, next, close: () => response.destroy() };
    },
    close: () => agent.destroy(),
  };
}
