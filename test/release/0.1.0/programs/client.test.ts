// From client.md, credentials.md and fake-cluster.md.
import { join } from 'node:path';
import {
  ApiError,
  createClient,
  isAlreadyExists,
  isConflict,
  isExpired,
  isForbidden,
  isInvalid,
  isNotFound,
  isNotInstalled,
  isTooLarge,
  isTooManyRequests,
  isUnauthorized,
  isUnreachable,
  KubeloopError,
  type ClientOptions,
  type Connection,
} from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { expect, onTestFinished, test } from 'vitest';
import { ada, Greeting } from './greeter.js';
import { fakeCluster, folder, kubeconfigOf, namesOf } from './support.js';

/** It is never used to connect, and only has to compile. */
export const everyField: Connection = {
  server: 'https://cluster.example',
  namespace: 'shop',
  proxyUrl: 'socks5://proxy.example',
  disableCompression: true,
  tls: { ca: '', caFile: '', serverName: '', skip: ['name', 'validity', 'all'] },
  credentials: {
    token: '',
    tokenFile: '',
    certificate: '',
    key: '',
    certificateFile: '',
    keyFile: '',
    username: '',
    password: '',
    exec: {
      apiVersion: 'client.authentication.k8s.io/v1',
      command: 'login',
      args: [],
      env: { A: '1' },
      interactiveMode: 'Never',
      timeout: 1000,
      clusterConfig: {},
    },
  },
  impersonate: { user: 'ada', uid: '1', groups: [], extra: { scopes: ['a'] } },
};

function connect(options: ClientOptions) {
  const client = createClient(options);
  onTestFinished(() => client.close());
  return client;
}

const named = (name: string, data?: Record<string, string>) => ({
  metadata: { name, labels: { name } },
  data,
});

test('a client reaches a context of a kubeconfig, or a connection', async () => {
  const [one, two] = await Promise.all([fakeCluster(), fakeCluster()]);
  const kubeconfig = join(folder({ config: kubeconfigOf({ one, two }) }), 'config');
  await connect({ kubeconfig, context: 'two' }).create(ConfigMap, named('a'));
  await connect({
    connection: { ...two.connection, namespace: 'kube-public' },
    fieldManager: 'script',
    rateLimit: { qps: 20, burst: 30 },
    timeouts: {
      connect: 10_000,
      request: 65_000,
      pingInterval: 10_000,
      ping: 10_000,
      http1Watch: 50_000,
    },
  }).create(ConfigMap, named('b'));
  expect(await connect({ kubeconfig }).list(ConfigMap)).toEqual([]);
  expect(await two.client.list(ConfigMap)).toMatchObject([
    { metadata: { namespace: 'default', name: 'a', managedFields: [{ manager: 'kubeloop' }] } },
    { metadata: { namespace: 'kube-public', name: 'b', managedFields: [{ manager: 'script' }] } },
  ]);
});

test('reads', async () => {
  const { client } = await fakeCluster({ kinds: [Greeting] });
  for (const name of 'abc') await client.create(ConfigMap, named(name, { name }));
  expect(await client.get(ConfigMap, 'z')).toBeUndefined();
  expect(Object.isFrozen(await client.get(ConfigMap, { namespace: 'default', name: 'a' }))).toBe(
    true,
  );
  const selection = { namespace: 'default', labels: 'name!=a', fields: 'metadata.name!=b' };
  const listed = await client.list(ConfigMap, { ...selection, metadataOnly: true });
  expect(listed.map(({ metadata, data }) => [metadata.name, data])).toEqual([['c', undefined]]);

  const sizes: number[] = [];
  let resourceVersion = '';
  for await (const page of client.pages(ConfigMap, { pageSize: 2 })) {
    sizes.push(page.items.length);
    ({ resourceVersion } = page);
  }
  expect(sizes).toEqual([2, 1]);
  await client.delete(ConfigMap, 'a');
  for await (const event of client.watch(ConfigMap, { resourceVersion })) {
    expect(event).toMatchObject({ type: 'DELETED', object: named('a', { name: 'a' }) });
    break;
  }

  expect(await client.kind({ group: 'example.com', kind: 'Greeting' })).toMatchObject({
    plural: 'greetings',
  });
  expect(await client.kind({ group: 'apps', kind: 'Deployment', version: 'v9' })).toBeUndefined();
  expect((await client.kinds()).map(({ kind }) => kind)).toContain('Deployment');
  expect(await client.request('/version', { method: 'GET', query: {}, headers: {} })).toMatchObject(
    { major: '1' },
  );
  await expect(client.list(ConfigMap, { signal: AbortSignal.abort() })).rejects.toThrow();
});

test('writes', async () => {
  const { client } = await fakeCluster({ crds: [Greeting] });
  await client.create(ConfigMap, named('dry'), { dryRun: true });
  const created = await client.create(ConfigMap, named('a', { a: '1' }));
  await client.update(ConfigMap, { ...created, data: { b: '2' } });
  await client.patch(ConfigMap, created, { data: { c: '3' } });
  await client.patch(ConfigMap, 'a', [{ op: 'add', path: '/data/d', value: '4' }]);
  await client.patch(ConfigMap, 'a', { data: { e: '5' } }, { type: 'strategic' });
  const change = named('a', { b: 'forced' });
  await expect(
    client.apply(ConfigMap, change, { fieldManager: 'me', force: false }),
  ).rejects.toSatisfy(isConflict);
  expect((await client.apply(ConfigMap, change, { fieldManager: 'me' })).data).toEqual({
    b: 'forced',
    c: '3',
    d: '4',
    e: '5',
  });

  await client.create(Greeting, ada);
  const patched = await client.patch(
    Greeting,
    'ada',
    { status: { text: 'hi' } },
    { subresource: 'status' },
  );
  expect(patched.status).toEqual({ text: 'hi' });
  await expect(
    // @ts-expect-error a mistake on purpose, which the types have since learned to catch
    client.patch(Greeting, 'ada', { spec: { typo: 1 } }, { fieldValidation: 'Strict' }),
  ).rejects.toThrow(/typo/);
  const labels = { app: 'web' };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'web', image: 'web' }] } };
  await client.create(Deployment, {
    metadata: { name: 'web' },
    spec: { selector: { matchLabels: labels }, template },
  });
  const scale = await client.subresource(Deployment, 'web', 'scale', {
    method: 'PATCH',
    body: { spec: { replicas: 3 } },
  });
  expect(scale).toMatchObject({ kind: 'Scale', spec: { replicas: 3 } });

  await expect(
    client.delete(ConfigMap, 'a', { preconditions: { uid: 'another' } }),
  ).rejects.toSatisfy(isConflict);
  expect(
    await client.delete(ConfigMap, 'a', { propagationPolicy: 'Background', gracePeriodSeconds: 0 }),
  ).toBe(true);
  expect(await client.delete(ConfigMap, 'a')).toBe(false);
  for (const name of 'xy') await client.create(ConfigMap, named(name));
  await client.deleteAll(ConfigMap, { namespace: 'default', labels: { name: 'x' } });
  expect(namesOf(await client.list(ConfigMap))).toEqual(['y']);
});

test('errors are told apart, also through a cause', async () => {
  const cluster = await fakeCluster();
  const { client } = cluster;
  const old = await client.create(ConfigMap, named('a'));
  await client.patch(ConfigMap, 'a', { data: { a: '1' } });
  cluster.compact();
  const { resourceVersion } = old.metadata;
  const refuse = (code: number, reason: string) => () =>
    Promise.reject(new ApiError('no', { code, reason }));
  const cases: [(error: unknown) => boolean, () => Promise<unknown>][] = [
    [isNotFound, () => client.patch(ConfigMap, 'z', {})],
    [isAlreadyExists, () => client.create(ConfigMap, named('a'))],
    [isConflict, () => client.update(ConfigMap, old)],
    [isInvalid, () => client.create(ConfigMap, { metadata: { name: 'Not valid' } })],
    [isNotInstalled, () => client.list(Greeting)],
    [isExpired, () => client.watch(ConfigMap, { resourceVersion })[Symbol.asyncIterator]().next()],
    [isTooLarge, () => client.create(ConfigMap, named('big', { a: 'x'.repeat(4_000_000) }))],
    [isForbidden, refuse(403, 'Forbidden')],
    [isUnauthorized, refuse(401, 'Unauthorized')],
    [isTooManyRequests, refuse(429, 'TooManyRequests')],
  ];
  for (const [isIt, call] of cases) {
    const cause = await call().catch((error: unknown) => error);
    expect(cause).toBeInstanceOf(KubeloopError);
    expect(
      [isIt(new Error('wrapped', { cause })), isIt(new Error()), isUnreachable(cause)],
      String(cause),
    ).toEqual([true, false, false]);
  }
  await expect(client.create(ConfigMap, { metadata: { name: 'Not valid' } })).rejects.toMatchObject(
    {
      code: 422,
      reason: 'Invalid',
      causes: [{ field: 'metadata.name' }],
    },
  );
});
