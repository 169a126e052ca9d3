import { once } from 'node:events';
import { createServer } from 'node:http';
import { createClient, createLogger } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { expect, onTestFinished, test } from 'vitest';

const json = { 'content-type': 'application/json' };

async function serving(answer, prefix = '') {
  const server = createServer((request, response) => answer(request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const origin = `http://127.0.0.1:${server.address()['port']}`;
  const connection = { server: origin + prefix };
  const client = createClient({ connection, log: createLogger({ level: 'silent' }) });
  onTestFinished(() => {
    client.close();
    server.close().closeAllConnections();
  });
  return { client, origin };
}

test('a list with no metadata is a list, and any other object is not', async () => {
  let body: object = { items: [{ metadata: { name: 'a' } }] };
  const { client } = await serving((_, response) =>
    response.writeHead(200, json).end(JSON.stringify(body)),
  );
  expect(await client.list(ConfigMap)).toMatchObject([
    { kind: 'ConfigMap', metadata: { name: 'a' } },
  ]);
  body = { hello: 'world' };
  await expect(client.list(ConfigMap)).rejects.toThrow('not a Kubernetes object');
});

test('of two resources with one kind, the stored one is found', async () => {
  const resource = (name, verbs) => ({
    resource: name,
    responseKind: { kind: 'Template' },
    scope: 'Namespaced',
    verbs,
  });
  const resources = [
    resource('processedtemplates', ['create']),
    resource('templates', ['create', 'list']),
  ];
  const items = [{ metadata: { name: 'example.com' }, versions: [{ version: 'v1', resources }] }];
  const { client } = await serving(({ url }, response) =>
    response
      .writeHead(200, json)
      .end(JSON.stringify({ kind: 'APIGroupDiscoveryList', items: url === '/apis' ? items : [] })),
  );
  expect((await client.kind({ group: 'example.com', kind: 'Template' }))?.plural).toBe('templates');
  expect((await client.kinds()).map(({ plural }) => plural)).toEqual(['templates']);
});

test('a reply with thousands of warnings is read', async () => {
  const warning = Array.from({ length: 3000 }, (_, at) => `299 - "unknown field ${at}"`);
  const { client } = await serving((_, response) =>
    response.writeHead(200, { warning, ...json }).end('{"ok":true}'),
  );
  expect(await client.request('/x')).toEqual({ ok: true });
});

test.each([
  ['GET', 302, true],
  ['POST', 308, true],
  ['POST', 302, false],
])(
  'a %s that is redirected with %i within the server is followed: %s',
  async (method, code, isFollowed) => {
    const { client } = await serving(async (request, response) => {
      if (request.url.startsWith('/old'))
        return response.writeHead(code, { location: request.url.replace('old', 'new') }).end();
      const body = (await request.toArray()).join('');
      response.end([request.method, request.url, body].join(' '));
    }, '/old');
    const body = method === 'POST' ? { a: 1 } : undefined;
    const result = await client.request('/x', { method, body, query: { q: '1' } }).catch(String);
    expect(result).toContain(
      isFollowed ? `${method} /new/x?q=1 ${body ? '{"a":1}' : ''}` : 'redirects (302) to http://',
    );
  },
);

test('a redirect to another server, or in a circle, is refused and named', async () => {
  let reached = 0;
  const other = await serving((_, response) => response.end(String(++reached)));
  const { client } = await serving(({ url }, response) =>
    response
      .writeHead(307, { location: url === '/away' ? `${other.origin}/login?token=made-up` : url })
      .end(),
  );
  await expect(client.request('/away')).rejects.toThrow(`to ${other.origin}/login;`);
  await expect(client.request('/round')).rejects.toThrow('in a circle');
  expect(reached).toBe(0);
});
