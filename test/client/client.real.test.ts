import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import {
  ApiError,
  createClient,
  createLogger,
  defineResource,
  isAlreadyExists,
  isConflict,
  isForbidden,
  isInvalid,
  isNotFound,
  isNotInstalled,
  isTooManyRequests,
  isUnauthorized,
  isUnreachable,
  type ClientOptions,
} from 'kubeloop';
import { APIService } from 'kubeloop/api/apiregistration/v1';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Namespace, Secret } from 'kubeloop/api/core/v1';
import { NetworkPolicy } from 'kubeloop/api/networking/v1';
import { installCrds, startCluster, type RealCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Requester } from '../../src/client/requester.js';
import { createAuthority, issueCertificate } from '../../src/support/certificates.js';
import { freshNamespace } from '../support/operators.js';
import { httpProxy, tcpProxy } from '../support/proxies.js';

const names = { group: 'example.com', version: 'v1', scope: 'Namespaced' } as const;
const Widget = defineResource({ ...names, kind: 'Widget', plural: 'widgets' });
const Absent = defineResource({ ...names, kind: 'Absent', plural: 'absents' });

let cluster: RealCluster;
beforeAll(async () => {
  cluster = await startCluster({ crds: [Widget] });
});
afterAll(() => cluster?.stop());

function clientOf(options: ClientOptions) {
  const client = createClient({ log: createLogger({ level: 'silent' }), ...options });
  onTestFinished(() => client.close());
  return client;
}

async function inNamespace() {
  const namespace = await freshNamespace(cluster.client);
  return { namespace, client: clientOf({ connection: { ...cluster.connection, namespace } }) };
}

async function proxied() {
  const namespace = await freshNamespace(cluster.client);
  const proxy = await httpProxy(cluster.connection);
  onTestFinished(() => proxy.close());
  return { proxy, namespace, client: clientOf({ connection: { ...proxy.connection, namespace } }) };
}

const failure = (call: Promise<unknown>) =>
  call.then(
    () => expect.unreachable(),
    (error: ApiError) => error,
  );

const deployment = (name: string) => ({
  metadata: { name },
  spec: {
    selector: { matchLabels: { app: name } },
    template: {
      metadata: { labels: { app: name } },
      spec: { containers: [{ name: 'a', image: 'a' }] },
    },
  },
});

describe('verbs', () => {
  test('create, get, update and delete give frozen objects in the default namespace', async () => {
    const { client, namespace } = await inNamespace();
    const created = await client.create(ConfigMap, { metadata: { name: 'a' }, data: { x: '1' } });
    expect(created).toMatchObject({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace } });
    expect(Object.isFrozen(created.data)).toBe(true);
    expect(await client.get(ConfigMap, 'a')).toEqual(created);
    expect((await client.update(ConfigMap, { ...created, data: { x: '2' } })).data).toEqual({
      x: '2',
    });
    expect(isConflict(await failure(client.update(ConfigMap, created)))).toBe(true);
    expect(await client.delete(ConfigMap, 'a')).toBe(true);
    expect(await client.delete(ConfigMap, 'a')).toBe(false);
    expect(await client.get(ConfigMap, 'a')).toBeUndefined();
  });

  test('each of the four patch types has its own meaning', async () => {
    const { client } = await inNamespace();
    await client.apply(Deployment, deployment('web'));
    const containers = async (patch, type?) =>
      (await client.patch(Deployment, 'web', patch, { type }))
        .spec!.template.spec!.containers.map((it) => it.name)
        .sort();
    const only = (name) => ({
      spec: { template: { spec: { containers: [{ name, image: name }] } } },
    });
    expect(await containers(only('b'), 'strategic')).toEqual(['a', 'b']);
    expect(await containers(only('c'))).toEqual(['c']);
    const path = '/spec/template/spec/containers/-';
    expect(await containers([{ op: 'add', path, value: { name: 'd', image: 'd' } }])).toEqual([
      'c',
      'd',
    ]);
    expect(await containers(deployment('web'), 'apply')).toEqual(['a', 'c', 'd']);
  });

  test('an apply without force names the other manager', async () => {
    const { client } = await inNamespace();
    await client.apply(
      ConfigMap,
      { metadata: { name: 'a' }, data: { x: '1' } },
      { fieldManager: 'first' },
    );
    const error = await failure(
      client.apply(ConfigMap, { metadata: { name: 'a' }, data: { x: '2' } }, { force: false }),
    );
    expect(error.causes).toMatchObject([{ reason: 'FieldManagerConflict', field: '.data.x' }]);
    expect(error.message).toContain('"first"');
  });

  test('subresources: status, scale and token', async () => {
    const { client } = await inNamespace();
    await client.create(Deployment, deployment('web'));
    const patched = await client.patch(
      Deployment,
      'web',
      { status: { replicas: 4 } },
      { subresource: 'status' },
    );
    expect(patched.status?.replicas).toBe(4);
    await client.subresource(Deployment, 'web', 'scale', {
      method: 'PATCH',
      body: { spec: { replicas: 7 } },
    });
    expect(await client.subresource(Deployment, 'web', 'scale')).toMatchObject({
      kind: 'Scale',
      spec: { replicas: 7 },
    });
    const accounts = (await client.kind({ group: '', kind: 'ServiceAccount' }))!;
    await client.create(accounts, { metadata: { name: 'robot' } });
    expect(
      await client.subresource(accounts, 'robot', 'token', { body: { spec: {} } }),
    ).toHaveProperty('status.token');
  });

  test('a dry run stores and deletes nothing', async () => {
    const { client, namespace } = await inNamespace();
    await client.create(ConfigMap, { metadata: { name: 'real' } });
    await client.create(ConfigMap, { metadata: { name: 'dry' } }, { dryRun: true });
    await client.patch(ConfigMap, 'real', { data: { x: '1' } }, { dryRun: true });
    await client.delete(ConfigMap, 'real', { dryRun: true });
    await client.deleteAll(ConfigMap, { namespace, dryRun: true });
    expect(
      (await client.list(ConfigMap, { namespace })).map((it) => [it.metadata.name, it.data]),
    ).toEqual([['real', undefined]]);
  });

  test('deleting an object spares another of its name', async () => {
    const { client } = await inNamespace();
    const first = await client.create(ConfigMap, { metadata: { name: 'a' } });
    await client.delete(ConfigMap, first);
    await client.create(ConfigMap, { metadata: { name: 'a' } });
    expect(isConflict(await failure(client.delete(ConfigMap, first)))).toBe(true);
  });

  test('lists are paged and selected, and their items carry their type', async () => {
    const { client, namespace } = await inNamespace();
    for (const n of [1, 2, 3, 4, 5])
      await client.create(ConfigMap, {
        metadata: { name: `c${n}`, labels: { odd: `${n % 2}` } },
        data: { n: `${n}` },
      });
    const sizes: number[] = [];
    for await (const page of client.pages(ConfigMap, { namespace, pageSize: 2 }))
      sizes.push(page.items.length);
    expect(sizes).toEqual([2, 2, 1]);
    const odd = await client.list(ConfigMap, {
      namespace,
      labels: { odd: '1' },
      fields: 'metadata.name!=c3',
      pageSize: 1,
    });
    expect(odd.map((it) => `${it.apiVersion} ${it.kind} ${it.metadata.name}`)).toEqual([
      'v1 ConfigMap c1',
      'v1 ConfigMap c5',
    ]);
    const [light] = await client.list(ConfigMap, { namespace, metadataOnly: true });
    expect(Object.keys(light!).sort()).toEqual(['apiVersion', 'kind', 'metadata']);
    expect(light!.kind).toBe('ConfigMap');
    await client.deleteAll(ConfigMap, { namespace, labels: 'odd=1' });
    expect(await client.list(ConfigMap, { namespace })).toHaveLength(2);
  });

  test('a list whose pages expire starts again without pages', async () => {
    const { client, proxy, namespace } = await proxied();
    for (const name of ['a', 'b', 'c']) await client.create(ConfigMap, { metadata: { name } });
    proxy.intercept = ({ url, response }) =>
      url.searchParams.has('continue') &&
      !!response
        .writeHead(410, { 'content-type': 'application/json' })
        .end('{"kind":"Status","reason":"Expired"}');
    expect(
      (await client.list(ConfigMap, { namespace, pageSize: 2 })).map((it) => it.metadata.name),
    ).toEqual(['a', 'b', 'c']);
  });

  test('what was read is what is written', async () => {
    const { client } = await inNamespace();
    const spec = JSON.parse('{"__proto__": {"a": 1}, "text": "12345678901234567890"}');
    Object.assign(spec, { most: 9223372036854775807n, odd: -9007199254740993n });
    const stored = await client.update(
      Widget,
      await client.create(Widget, { metadata: { name: 'w' }, spec }),
    );
    expect(Object.entries(stored.spec).sort(([a], [b]) => a.localeCompare(b))).toEqual(
      Object.entries(spec).sort(([a], [b]) => a.localeCompare(b)),
    );
    const ingress = [{ from: [{ podSelector: { matchLabels: { a: 'b' } } }] }];
    const policy = await client.create(NetworkPolicy, {
      metadata: { name: 'p' },
      spec: { podSelector: {}, ingress },
    });
    expect(policy.spec?.ingress).toEqual(ingress);
  });

  test.each(['..', '.', 'a/b', '../secrets/x', 'a%2Fb'])(
    'the name %s never leaves its path',
    async (name) => {
      const { client, proxy } = await proxied();
      await expect(client.delete(ConfigMap, name)).rejects.toThrow('cannot name a ConfigMap');
      await expect(client.get(ConfigMap, { namespace: name, name: 'a' })).rejects.toThrow(
        'cannot name a ConfigMap',
      );
      await expect(client.delete(ConfigMap, '')).rejects.toThrow('no name');
      expect(await client.get(ConfigMap, 'a?watch=true#')).toBeUndefined();
      expect(proxy.seen.map(({ url }) => url.search)).toEqual(['']);
    },
  );
});

describe('errors', () => {
  test('are typed, and name the object, the server and the causes', async () => {
    const { client, namespace } = await inNamespace();
    await client.create(ConfigMap, { metadata: { name: 'a' } });
    expect(
      isAlreadyExists(await failure(client.create(ConfigMap, { metadata: { name: 'a' } }))),
    ).toBe(true);
    expect(isNotFound(await failure(client.patch(ConfigMap, 'b', {})))).toBe(true);
    const invalid = await failure(client.create(ConfigMap, { metadata: { name: 'Not Valid' } }));
    expect(invalid).toBeInstanceOf(ApiError);
    expect(isInvalid(new Error('wrapped', { cause: invalid }))).toBe(true);
    expect(invalid.causes).toMatchObject([{ field: 'metadata.name', reason: 'FieldValueInvalid' }]);
    expect(invalid.message).toContain(
      `cannot create ConfigMap ${namespace}/Not Valid in ${cluster.connection.server}: `,
    );
  });

  test('a kind that is not installed is not a missing object', async () => {
    const { client } = await inNamespace();
    const otherGroup = defineResource({
      ...names,
      group: 'nowhere.example',
      kind: 'Absent',
      plural: 'absents',
    });
    for (const call of [
      client.get(Absent, 'a'),
      client.list(otherGroup),
      client.delete(Absent, 'a'),
    ].map(failure)) {
      const error = await call;
      expect([isNotInstalled(error), isNotFound(error)]).toEqual([true, false]);
      expect(error.message).toMatch(/Absent .* is not installed; install its CRD/);
    }
  });

  test('a 403 names the verb and the resource, and a 401 the credentials', async () => {
    const nobody = await cluster.addUser({ name: 'nobody' });
    const forbidden = await failure(
      nobody.client.patch(Deployment, 'web', {}, { subresource: 'status' }),
    );
    expect(isForbidden(forbidden)).toBe(true);
    expect(forbidden.message).toContain(
      'grant the verb "patch" on "deployments.apps/status" with RBAC',
    );
    expect(forbidden.message).toContain(
      "add {apiGroups: ['apps'], resources: ['deployments/status'], verbs: ['patch']} to its rules",
    );
    const pretender = clientOf({
      connection: { ...nobody.connection, impersonate: { user: 'boss' } },
    });
    expect((await failure(pretender.list(Namespace))).message).toMatch(
      /grant the verb "impersonate" on "users" with RBAC$/,
    );
    const stranger = clientOf({
      connection: { ...cluster.connection, credentials: { token: 'hunter2' } },
    });
    const refused = await failure(stranger.list(Namespace));
    expect(isUnauthorized(refused)).toBe(true);
    expect(refused.message).toMatch(/credentials are wrong or have expired/);
    expect(refused.message).not.toContain('hunter2');
  });

  test("never quote a Secret's data", async () => {
    const { client } = await inNamespace();
    const data = { password: Buffer.from('hunter2').toString('base64') };
    await client.create(Secret, { metadata: { name: 's' }, data });
    const calls = [
      client.patch(Secret, 's', { data: { other: 'hunter2 is not base64' } }),
      client.patch(Secret, 's', { immutable: 'hunter2' }),
      client.apply(Secret, { metadata: { name: 's' }, data: { other: ['hunter2'] as never } }),
    ];
    for (const error of await Promise.all(calls.map(failure))) {
      expect(`${error.message} ${JSON.stringify(error)}`).not.toMatch(
        new RegExp(`hunter2|${data.password}`),
      );
    }
  });

  test('a server that is not there is unreachable', async () => {
    const proxy = await tcpProxy(cluster.connection);
    proxy.close();
    const error = await failure(clientOf({ connection: proxy.connection }).list(Namespace));
    expect(isUnreachable(error)).toBe(true);
    expect(error.message).toMatch(
      new RegExp(`^cannot list namespaces in ${proxy.connection.server}: .*refused[^\n]*$`),
    );
  });

  test("the server's warnings are logged once", async () => {
    const lines: string[] = [];
    const log = createLogger({ output: { write: (line) => lines.push(line) } });
    const client = clientOf({ connection: cluster.connection, log });
    for (const name of ['w1', 'w2'])
      await client.create(ConfigMap, { metadata: { name }, typo: 1 } as never, { dryRun: true });
    expect(lines.map((line) => JSON.parse(line).msg)).toEqual([
      'the server warns: unknown field "typo"',
    ]);
  });
});

describe('retries', () => {
  test('429 with Retry-After is waited out, for writes too', async () => {
    const { client, proxy } = await proxied();
    const times: number[] = [];
    proxy.intercept = ({ response }) =>
      times.push(performance.now()) === 1 &&
      !!response.writeHead(429, { 'retry-after': '1' }).end('slow down');
    await client.create(ConfigMap, { metadata: { name: 'a' } });
    expect(times[1]! - times[0]!).toBeGreaterThan(990);
  });

  test('they end: after ten, and at once when the signal aborts', async () => {
    const { client, proxy } = await proxied();
    let wait = '0';
    proxy.intercept = ({ response }) => !!response.writeHead(429, { 'retry-after': wait }).end();
    expect(isTooManyRequests(await failure(client.get(ConfigMap, 'a')))).toBe(true);
    expect(proxy.seen).toHaveLength(11);
    wait = '200';
    expect(
      (await failure(client.get(ConfigMap, 'a', { signal: AbortSignal.timeout(200) }))).name,
    ).toBe('TimeoutError');
  });

  test('a write is checked again before each try, so that none follows a lost Lease', async () => {
    const { proxy } = await proxied();
    proxy.intercept = ({ response }) => !!response.writeHead(429, { 'retry-after': '0' }).end();
    const requester = new Requester(proxy.connection, { log: createLogger(), userAgent: 'test' });
    onTestFinished(() => requester.close());
    const check = () => {
      if (proxy.seen.length > 0) throw new Error('no Lease');
    };
    await expect(
      requester.send({ method: 'POST', path: '/api', action: { verb: 'post' }, check }),
    ).rejects.toThrow('no Lease');
    expect(proxy.seen).toHaveLength(1);
  });

  test('a read that is cut off is repeated, and a write is not', async () => {
    const { client, proxy, namespace } = await proxied();
    let cuts = 2;
    proxy.intercept = async ({ response, forward }) => {
      if (cuts-- <= 0) return false;
      (await forward()).resume();
      response
        .writeHead(200, { 'content-type': 'application/json' })
        .write('{"metadata":{}', () => response.destroy());
      return true;
    };
    expect(
      isUnreachable(await failure(client.create(ConfigMap, { metadata: { generateName: 'a' } }))),
    ).toBe(true);
    expect(await client.list(ConfigMap, { namespace })).toHaveLength(1);
    expect(proxy.seen.map(({ method }) => method)).toEqual(['POST', 'GET', 'GET']);
  });
});

describe('connections', () => {
  test('calls share one, and 250 open watches block nothing', async () => {
    const namespace = await freshNamespace(cluster.client);
    const proxy = await tcpProxy(cluster.connection);
    onTestFinished(() => proxy.close());
    const client = clientOf({ connection: { ...proxy.connection, namespace } });
    const { metadata } = await client.create(ConfigMap, { metadata: { name: 'a' } });
    await Promise.all(Array.from({ length: 20 }, () => client.get(ConfigMap, 'a')));
    expect(proxy.accepted()).toBe(1);

    const watches = Array.from({ length: 250 }, () =>
      client
        .watch(ConfigMap, { namespace, resourceVersion: metadata.resourceVersion })
        [Symbol.asyncIterator]()
        .next(),
    );
    await expect.poll(() => proxy.accepted()).toBe(3);
    await client.patch(ConfigMap, 'a', { data: { x: '1' } });
    expect(new Set((await Promise.all(watches)).map(({ value }) => value.type))).toEqual(
      new Set(['MODIFIED']),
    );
    client.close();
    await expect.poll(() => proxy.open()).toBe(0);
  });

  test('an unanswered ping ends a stalled one, and a quiet one lives on', async () => {
    const namespace = await freshNamespace(cluster.client);
    const proxy = await tcpProxy(cluster.connection);
    onTestFinished(() => proxy.close());
    const client = clientOf({
      connection: proxy.connection,
      timeouts: { pingInterval: 20, ping: 2000 },
    });
    await cluster.client.create(ConfigMap, { metadata: { name: 'a', namespace } });
    const events = client.watch(ConfigMap, { namespace })[Symbol.asyncIterator]();
    await events.next();
    const second = events.next();
    await cluster.client.delete(ConfigMap, { namespace, name: 'a' });
    expect((await second).value.type).toBe('DELETED');
    proxy.stall();
    expect(isUnreachable(await failure(events.next()))).toBe(true);
  });

  test('a TLS server without HTTP/2 is spoken to in HTTP/1.1', async () => {
    const authority = await createAuthority({ commonName: 'test' });
    const { certificate, key } = await issueCertificate(authority, {
      commonName: 's',
      hosts: ['127.0.0.1'],
      usage: 'server',
    });
    const ports = new Set();
    const server = createServer({ cert: certificate, key }, (request, response) => {
      ports.add(request.socket.remotePort);
      response.end(`${request.httpVersion} ${request.url} ${request.headers.authorization}`);
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    const address = `https://127.0.0.1:${(server.address() as AddressInfo).port}/prefix/`;
    const client = clientOf({
      connection: {
        server: address,
        tls: { ca: authority.certificate },
        credentials: { token: 't' },
      },
    });
    for (const _ of [1, 2, 3])
      expect(await client.request('/version')).toBe('1.1 /prefix/version Bearer t');
    expect(ports.size).toBe(1);
    await expect(client.list(ConfigMap)).rejects.toThrow(
      "the reply is not a Kubernetes object; check the server's address",
    );
  });
});

describe.each(['aggregated', 'legacy'])('%s discovery', (form) => {
  async function discovering() {
    const { client, proxy } = await proxied();
    if (form === 'legacy')
      proxy.intercept = ({ request }) => void (request.headers.accept = 'application/json');
    return { client, proxy };
  }

  test('is lazy, and gives the names, the scope and the preferred version', async () => {
    const { client, proxy } = await discovering();
    await client.get(ConfigMap, 'a');
    expect(proxy.seen).toHaveLength(1);
    expect(
      await client.kind({ group: 'autoscaling', kind: 'HorizontalPodAutoscaler' }),
    ).toMatchObject({
      apiVersion: 'autoscaling/v2',
      plural: 'horizontalpodautoscalers',
      scope: 'Namespaced',
      shortNames: ['hpa'],
      subresources: ['status'],
    });
    expect(
      (await client.kind({ group: 'autoscaling', kind: 'HorizontalPodAutoscaler', version: 'v1' }))
        ?.version,
    ).toBe('v1');
    expect((await client.kind({ group: '', kind: 'Node' }))?.scope).toBe('Cluster');
  });

  test('notices a new CRD in a known group', async () => {
    const { client } = await discovering();
    const kind = form === 'legacy' ? 'Old' : 'New';
    expect(await client.kind({ group: 'example.com', kind })).toBeUndefined();
    await installCrds(cluster.client, [
      defineResource({ ...names, kind, plural: `${kind.toLowerCase()}ones` }),
    ]);
    await expect
      .poll(async () => (await client.kind({ group: 'example.com', kind }))?.plural)
      .toBe(`${kind.toLowerCase()}ones`);
  });

  test('survives a broken aggregated API, and does not call its kinds missing', async () => {
    const { client } = await discovering();
    const spec = {
      group: 'broken.example',
      version: 'v1',
      groupPriorityMinimum: 1,
      versionPriority: 1,
      insecureSkipTLSVerify: true,
      service: { namespace: 'default', name: 'none' },
    };
    await cluster.client.apply(APIService, { metadata: { name: 'v1.broken.example' }, spec });
    const asked = () =>
      client.kind({ group: 'broken.example', kind: 'Thing' }).catch((error) => error.message);
    await expect.poll(asked).toMatch('cannot tell whether Thing.broken.example is installed');
    expect((await client.kinds()).map(({ kind }) => kind)).toEqual(
      expect.arrayContaining(['Pod', 'Deployment', 'Widget']),
    );
  });
});
