import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import type { Check } from './service.js';

/** The uptime service, in memory and on loopback. */
export async function startMockService() {
  const token = 'test-token';
  const checks = new Map<string, Check>();
  const state: { failWith?: number; retryAfter?: string; ignoresFilter?: boolean } = {};

  function answer(method = '', { pathname, searchParams }: URL, body: string): [number, unknown?] {
    if (method === 'GET') {
      const matches = ({ tag }: Check) => state.ignoresFilter || tag === searchParams.get('tag');
      return [200, [...checks.values()].filter(matches)];
    }
    const id = method === 'POST' ? randomUUID() : pathname.slice('/checks/'.length);
    if (method !== 'POST' && !checks.has(id)) return [404];
    if (method === 'DELETE') checks.delete(id);
    else checks.set(id, { ...JSON.parse(body), id });
    return [200, checks.get(id)];
  }

  const server = createServer((request, response) => {
    const refusal = request.headers.authorization === `Bearer ${token}` ? state.failWith : 401;
    const url = new URL(request.url!, 'http://localhost');
    if (state.retryAfter) response.setHeader('retry-after', state.retryAfter);
    text(request)
      .then((body) => (refusal ? ([refusal] as const) : answer(request.method, url, body)))
      .then(([status, result]) => response.writeHead(status).end(JSON.stringify(result)))
      .catch(() => response.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    account: { address, token },
    checks,
    state,
    stop: () => server.close().closeAllConnections(),
  };
}
