import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createServer } from 'node:http';
import { defineResource } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { startFakeCluster } from 'kubeloop/testing';
import { defineValidatingWebhook } from 'kubeloop/webhook';
import { expect, onTestFinished, test } from 'vitest';
import { FakeServer } from '../../src/testing/fake/server.js';
import { background } from '../support/operators.js';
import { connect } from './support/http.js';
import { serveWebhook } from './support/webhook.js';
import { crdOf, versionOf } from './support/widget.js';

const configMaps = '/api/v1/namespaces/default/configmaps';
const validators = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
const crds = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const Gadget = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'Gadget',
  plural: 'gadgetry',
  scope: 'Cluster',
});

async function start(options?) {
  const cluster = await startFakeCluster(options);
  const api = connect(cluster.connection);
  onTestFinished(() => (api.close(), cluster.stop()));
  const make = async (name, metadata?) =>
    (await api.post(configMaps, { metadata: { name, ...metadata } })).body.metadata;
  return { cluster, api, make, client: cluster.client };
}

function validator(hook) {
  const rules = [
    { apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'], operations: ['DELETE'] },
  ];
  const common = {
    name: 'hook.example.com',
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
    rules,
  };
  return { metadata: { name: 'a' }, webhooks: [{ ...common, ...hook }] };
}

test.each(['crds', 'kinds'])('serves a descriptor given in %s', async (option) => {
  const { client } = await start({ [option]: [Gadget] });
  expect(await client.kind({ group: 'example.com', kind: 'Gadget' })).toMatchObject({
    plural: 'gadgetry',
    scope: 'Cluster',
    subresources: ['status'],
  });
  const gadget = await client.create(Gadget, {
    metadata: { name: 'a' },
    spec: { big: 2n ** 62n + 1n },
  });
  expect(gadget.spec).toEqual({ big: 2n ** 62n + 1n });
});

test("installs an operator's CRDs, and calls its webhooks once it runs", async () => {
  const validate = () => Promise.reject(new Error('no gadgets'));
  const webhooks = [defineValidatingWebhook({ for: Gadget, validate })];
  const operator = { name: 'guard', controllers: [], resources: [Gadget], webhooks };
  const { cluster, client } = await start({ operator });
  const create = () => client.create(Gadget, { metadata: { name: 'a' } }).catch(String);
  expect(await create()).toContain('failed calling webhook');
  const running = background(operator, {
    connection: cluster.connection,
    webhooks: cluster.webhooks,
  });
  onTestFinished(() => running.stop());
  await expect.poll(create).toContain('no gadgets');
});

test('after compaction old watches and pages expire, and open watches go on', async () => {
  const { cluster, api, make } = await start();
  const from = (await make('a')).resourceVersion;
  await make('b');
  const page = (await api.get(`${configMaps}?limit=1`)).body.metadata;
  const open = await api.watch(`${configMaps}?resourceVersion=${page.resourceVersion}`);
  const latest = (await make('c')).resourceVersion;
  cluster.compact();

  const late = await api.watch(`${configMaps}?resourceVersion=${from}`);
  expect([late.code, await late.next(), await late.next()]).toMatchObject([
    200,
    { type: 'ERROR', object: { code: 410, reason: 'Expired' } },
    undefined,
  ]);
  const expired = await api.get(`${configMaps}?limit=1&continue=${page.continue}`);
  expect(expired.body).toMatchObject({ code: 410, reason: 'Expired' });
  const resumed = await api.get(`${configMaps}?continue=${expired.body.metadata.continue}`);
  expect(resumed.body.items).toMatchObject([
    { metadata: { name: 'b' } },
    { metadata: { name: 'c' } },
  ]);
  const fresh = await api.watch(`${configMaps}?resourceVersion=${latest}`);
  await make('d');
  expect(
    [await open.next(), await open.next(), await fresh.next()].map(
      ({ object }) => object.metadata.name,
    ),
  ).toEqual(['c', 'd', 'd']);
});

test('streams a list, unless the gate is off', async () => {
  const { cluster, api, make } = await start();
  const { resourceVersion } = await make('a');
  const path = `${configMaps}?sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true`;
  const watch = await api.watch(path);
  await make('b');
  expect([await watch.next(), await watch.next(), await watch.next()]).toMatchObject([
    { type: 'ADDED', object: { metadata: { name: 'a' } } },
    {
      type: 'BOOKMARK',
      object: {
        metadata: { resourceVersion, annotations: { 'k8s.io/initial-events-end': 'true' } },
      },
    },
    { type: 'ADDED', object: { metadata: { name: 'b' } } },
  ]);
  cluster.setFeatureGates({ WatchList: false });
  expect((await api.watch(path)).code).toBe(422);
});

test('collects garbage before the next request, and again after a refusal', async () => {
  const { api, make } = await start();
  const family = async (name) => {
    const { uid } = await make(name);
    await make(`${name}-child`, {
      labels: { child: 'yes' },
      ownerReferences: [{ apiVersion: 'v1', kind: 'ConfigMap', name, uid }],
    });
    await api.delete(`${configMaps}/${name}`);
    return async () => (await api.get(`${configMaps}/${name}-child`)).code;
  };
  expect(await (await family('a'))()).toBe(404);

  let asked = 0;
  const clientConfig = await serveWebhook(() => ({ allowed: ++asked > 2 }));
  await api.post(
    validators,
    validator({ clientConfig, objectSelector: { matchLabels: { child: 'yes' } } }),
  );
  await expect.poll(await family('b')).toBe(404);
  expect(asked).toBe(3);
});

test('judges an owner only once its kind is served', async () => {
  const { api, make } = await start();
  await make('a', {
    ownerReferences: [{ apiVersion: 'example.com/v1', kind: 'Late', name: 'a', uid: 'a' }],
  });
  expect((await api.get(`${configMaps}/a`)).code).toBe(200);
  await api.post(crds, crdOf('Late', [versionOf('v1', {})]));
  expect((await api.get(`${configMaps}/a`)).code).toBe(404);
});

test('stops with watches open, and can come back on its port', async () => {
  const { cluster, api, make } = await start();
  await make('a');
  await api.watch(configMaps);
  await expect(startFakeCluster({ port: cluster.port })).rejects.toThrow('the port is in use');
  await Promise.all([cluster.stop(), cluster.stop()]);
  expect(existsSync(cluster.kubeconfig)).toBe(false);
  const again = await start({ port: cluster.port });
  expect(again.cluster.connection).toEqual(cluster.connection);
  expect(await again.client.list(ConfigMap)).toEqual([]);
});

test('several servers can share a listener under prefixes', async () => {
  const servers = { a: await FakeServer.create(), b: await FakeServer.create() };
  const listener = createServer((request, response) =>
    servers[request.url[1]].handle(request, response, request.url.slice(2)),
  );
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  const api = connect({ server: `http://127.0.0.1:${listener.address().port}` });
  onTestFinished(() => (api.close(), void listener.close()));
  await api.post(`/a${configMaps}`, { metadata: { name: 'x' } });
  expect([
    (await api.get(`/a${configMaps}/x`)).code,
    (await api.get(`/b${configMaps}/x`)).code,
  ]).toEqual([200, 404]);
});

test('answers in JSON when protobuf is preferred, and refuses when only that will do', async () => {
  const { api } = await start();
  const protobuf = 'application/vnd.kubernetes.protobuf';
  expect((await api.get(configMaps, { accept: `${protobuf},application/json` })).body.kind).toBe(
    'ConfigMapList',
  );
  expect((await api.get(configMaps, { accept: protobuf })).code).toBe(406);
});

test.each([
  ['GET', '/api/v1/namespaces/default/pods/a/attach'],
  ['POST', '/api/v1/namespaces/default/serviceaccounts/a/token', {}],
  ['POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', {}],
  ['GET', '/apis/autoscaling/v1/horizontalpodautoscalers'],
  ['GET', configMaps, undefined, { 'impersonate-user': 'someone' }],
  ['POST', validators, validator({ matchConditions: [{ name: 'a', expression: 'true' }] })],
])('refuses what it cannot do: %s %s', async (method, path, body, headers) => {
  const { api } = await start();
  expect((await api.send(method, path, body, headers)).body).toMatchObject({
    code: 501,
    message: expect.stringContaining('use startCluster()'),
  });
});

test('warns of CEL rules that it will not evaluate', async () => {
  const { api } = await start();
  const name = { type: 'string', 'x-kubernetes-validations': [{ rule: 'self != ""' }] };
  expect(
    (await api.post(crds, crdOf('Rule', [versionOf('v1', { name })]))).headers.warning,
  ).toMatch('CEL');
});

test('refuses bodies past its limits, and never quotes a secret', async () => {
  const { api } = await start();
  expect((await api.post(configMaps, 'x'.repeat(4 * 1024 * 1024))).code).toBe(413);
  expect((await api.post(configMaps, '['.repeat(100_000) + ']'.repeat(100_000))).code).toBe(400);
  const secret = { metadata: { name: 'a' }, data: { a: 'hunter2!' } };
  const { body: error } = await api.post('/api/v1/namespaces/default/secrets', secret);
  expect(error.message).toMatch('data.a');
  expect(error.message).not.toMatch('hunter2');
});

test.each([
  [{ featureGates: { Other: true } }, 'has no feature gate "Other"'],
  [{ controllers: ['deployment-controller'] }, 'has no controller "deployment-controller"'],
  [{ kinds: ['Gadget'] }, 'kinds[0] is not a descriptor'],
  [{ crds: [crdOf('Flaw', [])] }, 'exactly one version'],
])('explains a wrong option: %j', async (options, message) => {
  await expect(startFakeCluster(options)).rejects.toThrow(message);
});
