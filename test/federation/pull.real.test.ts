import { join as joinPath } from 'node:path';
import { createClient } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Namespace, Secret, ServiceAccount } from 'kubeloop/api/core/v1';
import { agentOperator, federatedKind, KubeFedCluster } from 'kubeloop/federation';
import { startCluster, startOperator } from 'kubeloop/testing';
import { parseObjects } from 'kubeloop/yaml';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { MemberAgent, Work } from '../../src/operators/federation/api/work.js';
import { folder, kubeloop } from '../support/command.js';
import { writeContexts } from './contexts.js';
import {
  deployment,
  eventsOf,
  everywhere,
  fakeCluster,
  FederatedConfigMap,
  federateNamespace,
  inShop,
  install,
  joinPulled,
  own,
  ownCrds,
  readinessOf,
  stateOf,
  system,
  withoutWebhooks,
} from './rig.js';

// The tests of this file follow one member, in order.
const { poll } = expect;
const long = { timeout: 180_000 };
const namespace = 'kube-member-edge';
const types = ['configmaps', 'secrets', 'deployments.apps'];
const [FederatedSecret, FederatedDeployment] = [federatedKind(Secret), federatedKind(Deployment)];
const inSync = { is: 'True', edge: 'ok' };

let hub, edge, host, member, kubeconfig, operator, agent;

beforeAll(async () => {
  [hub, edge] = await Promise.all([
    startCluster({ crds: ownCrds(types) }),
    startCluster({ controllers: ['serviceaccount-token-controller'] }),
  ]);
  [host, member] = [hub.client, edge.client];
  kubeconfig = writeContexts({ hub, edge });
});

afterAll(async () => {
  await Promise.all([operator?.stop(), agent?.stop()]);
  await Promise.all([hub?.stop(), edge?.stop()]);
});

async function command(...args) {
  const { code, stdout, stderr } = await kubeloop(args).exited;
  if (code !== 0) throw new Error(stderr);
  return stdout;
}

const fed = (...args) => command('fed', ...args, '--kubeconfig', kubeconfig);
const rejoin = (...flags) => fed('join', 'edge', '--error-on-existing=false', ...flags);
const create = (kind, name, spec) =>
  host.create(kind, { metadata: inShop(name), spec: { placement: everywhere, ...spec } });
const edit = (kind, name, template) => host.patch(kind, inShop(name), { spec: { template } });
const dataOf = async (name) => (await member.get(ConfigMap, inShop(name)))?.data;
const tokenOf = async () => atob((await member.get(Secret, own('federation-agent'))).data.token);

/** The account that a controller's manifests make, with the rights that they give it. */
async function accountOf(what, name, { client, addServiceAccount }) {
  const manifests = parseObjects(await command('manifests', what, '--image', 'a/b:1'));
  for (const it of manifests.filter(({ kind }) => /^(Namespace|ServiceAccount)$|Role/.test(kind))) {
    const [version, group = ''] = it.apiVersion.split('/').reverse();
    await client.apply(await client.kind({ group, version, kind: it.kind }), it);
  }
  return addServiceAccount({ namespace: system, name });
}

function asAgent(token) {
  const client = createClient({ connection: { ...hub.connection, credentials: { token } } });
  onTestFinished(() => client.close());
  return client;
}

test('join --pull and the manifests give both sides the rights that they need', long, async () => {
  await install(host, {
    types,
    config: { clusterHealthCheck: { period: '1s', failureThreshold: 15 } },
  });
  const [hubAccount, agentAccount] = await Promise.all([
    accountOf('federation', 'federation', hub),
    accountOf('agent', 'federation-agent', edge),
  ]);
  await fed('join', 'edge', '--pull', '--labels=region=eu');
  expect(await host.list(Secret)).toEqual([]);
  const options = { clock: 'real', installCrds: false };
  operator = await startOperator(withoutWebhooks, hub, { ...options, as: hubAccount });
  agent = await startOperator(() => agentOperator(), edge, { ...options, as: agentAccount });
  await federateNamespace(host, 'shop');
  await create(FederatedConfigMap, 'a', { template: { data: { a: '1', b: '1', c: '1' } } });
  await create(FederatedSecret, 's', { template: { stringData: { key: 'correct-horse' } } });
  await create(FederatedDeployment, 'web', { retainReplicas: true, template: deployment() });
  for (const [kind, name] of [
    [FederatedConfigMap, 'a'],
    [FederatedSecret, 's'],
    [FederatedDeployment, 'web'],
  ])
    await poll(() => stateOf(host, kind, inShop(name))).toEqual(inSync);
  expect((await host.get(KubeFedCluster, own('edge'))).status.kubernetesVersion).toMatch(/^v1\./);

  await edit(FederatedSecret, 's', { type: 'example.com/correct-horse' });
  await poll(() => eventsOf(host, 's')).toContain('failed with 422 Invalid');
  expect(JSON.stringify([await host.list(Work), agent.logs])).not.toContain('correct-horse');
  await edit(FederatedSecret, 's', { type: null });

  const object = await host.get(FederatedConfigMap, inShop('a'));
  const changed = { ...object, spec: { ...object.spec, template: { data: { a: '2' } } } };
  const file = joinPath(folder({ 'a.json': JSON.stringify(changed) }), 'a.json');
  const [status, diff] = await Promise.all([fed('status', '-n', 'shop'), fed('diff', '-f', file)]);
  expect(status).toMatch(/ConfigMap.*Current/);
  expect(diff).toMatch(/edge: is pulled, so this is compared with its last order[^]*\/data\/a/);
});

test("the agent's credential reaches only the reports on its own member's work", long, async () => {
  await joinPulled(hub, 'other', await fakeCluster());
  const other = 'kube-member-other';
  const [mine] = await host.list(Work, { namespace });
  const theirs = await host.create(Work, {
    metadata: { namespace: other, name: 'work' },
    spec: mine.spec,
  });
  const client = asAgent(await tokenOf());
  const status = { subresource: 'status' };
  const tokenIn = (where) =>
    client.subresource(ServiceAccount, { namespace: where, name: 'federation-agent' }, 'token', {
      method: 'POST',
      body: { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', spec: {} },
    });
  const refused = {
    'list all Works': () => client.list(Work),
    "read another's Work": () => client.get(Work, theirs),
    "report on another's Work": () =>
      client.patch(Work, theirs, { status: { code: 'UpdateFailed' } }, status),
    "delete another's Work": () => client.delete(Work, theirs),
    "read another's Secrets": () => client.get(Secret, { namespace: other, name: 'work' }),
    'beat for another': () =>
      client.patch(
        MemberAgent,
        { namespace: other, name: 'federation-agent' },
        { status: { heartbeat: '1' } },
        status,
      ),
    "get another's token": () => tokenIn(other),
    'edit its own order': () => client.patch(Work, mine, { spec: { paused: true } }),
    'create an order': () =>
      client.create(Work, { metadata: { namespace, name: 'new' }, spec: mine.spec }),
    'delete its own order': () => client.delete(Work, mine),
    'write a Secret': () => client.create(Secret, { metadata: { namespace, name: 'new' } }),
    'label its cluster': () =>
      client.patch(KubeFedCluster, own('edge'), { metadata: { labels: { region: 'us' } } }),
    'untaint its cluster': () =>
      client.patch(KubeFedCluster, own('edge'), {
        metadata: { annotations: { 'kubeloop.dev/taints': null } },
      }),
    "set its cluster's status": () =>
      client.patch(KubeFedCluster, own('edge'), { status: {} }, status),
    "read the hub's tokens": () => client.list(Secret, { namespace: system }),
    'read a federated object': () => client.get(FederatedSecret, inShop('s')),
  };
  for (const [what, call] of Object.entries(refused))
    expect([
      what,
      await call().then(
        () => 'allowed',
        ({ code }) => code,
      ),
    ]).toEqual([what, 403]);

  const bystander = await hub.addServiceAccount({ namespace: system, name: 'bystander' });
  const third = createClient({ connection: bystander.connection });
  onTestFinished(() => third.close());
  await expect(third.get(Secret, { namespace, name: 'any' })).rejects.toMatchObject({ code: 403 });

  // A write of the status carries the whole object, and the server takes only the status from it.
  const metadata = { labels: { mine: 'yes' }, finalizers: ['example.com/stay'] };
  const patch = {
    metadata,
    spec: { target: { name: 'elsewhere' } },
    status: { copy: { metadata: { name: 'elsewhere' } } },
  };
  const after = await client.patch(Work, mine, patch, status);
  expect([
    after.spec,
    after.metadata.labels,
    after.metadata.finalizers,
    after.status.copy.metadata.name,
  ]).toEqual([mine.spec, mine.metadata.labels, undefined, undefined]);
  await host.delete(KubeFedCluster, own('other'));
});

test(
  'the token is replaced when it is due, and a new join replaces one that is refused',
  long,
  async () => {
    const first = await tokenOf();
    const { iat, exp } = JSON.parse(Buffer.from(first.split('.')[1], 'base64url').toString());
    expect(exp - iat).toBe(30 * 24 * 3600);
    await member.patch(Secret, own('federation-agent'), {
      metadata: { annotations: { 'kubeloop.dev/token-renew-at': '2020-01-01T00:00:00Z' } },
    });
    await poll(tokenOf).not.toBe(first);
    // As after a renewal by a clock that was years ahead.
    const second = await tokenOf();
    await member.patch(Secret, own('federation-agent'), {
      metadata: { annotations: { 'kubeloop.dev/token-renew-at': '2999-01-01T00:00:00Z' } },
    });
    await poll(tokenOf).not.toBe(second);
    await agent.restart();
    await edit(FederatedConfigMap, 'a', { data: { a: '2' } });
    await poll(() => dataOf('a')).toMatchObject({ a: '2' });

    await member.patch(Secret, own('federation-agent'), {
      stringData: { token: 'no-valid-token' },
    });
    await agent.restart();
    await poll(() => JSON.stringify(agent.logs)).toContain(
      'kubeloop fed join edge --pull --error-on-existing=false',
    );
    await member.patch(ConfigMap, inShop('a'), { data: { a: 'drifted' } });
    await poll(() => dataOf('a')).toMatchObject({ a: '2' });
    await rejoin('--pull');
    await edit(FederatedConfigMap, 'a', { data: { a: '3' } });
    await poll(() => dataOf('a')).toMatchObject({ a: '3' });
  },
);

test('a change to pushed and back loses nothing, and unjoin revokes the token', long, async () => {
  const web = async () => {
    const { metadata, spec } = await member.get(Deployment, inShop('web'));
    return {
      uid: metadata.uid,
      replicas: spec.replicas,
      pulled: metadata.annotations['kubeloop.dev/pulled'],
    };
  };
  await member.patch(Deployment, inShop('web'), { spec: { replicas: 7 } });
  await member.patch(ConfigMap, inShop('a'), { data: { theirs: '1' } });
  const [{ uid }, token] = [await web(), await tokenOf()];
  await rejoin();
  await edit(FederatedConfigMap, 'a', { data: { b: null } });
  await poll(() => dataOf('a')).toEqual({ a: '3', c: '1', theirs: '1' });
  await poll(web).toEqual({ uid, replicas: 7, pulled: undefined });
  await expect(asAgent(token).list(Work, { namespace })).rejects.toThrow(/Unauthorized|forbidden/i);

  // This hub runs no namespace controller.
  const ended = await host.get(Namespace, namespace);
  await host.request(`/api/v1/namespaces/${namespace}/finalize`, {
    method: 'PUT',
    body: { ...ended, spec: {} },
  });
  await rejoin('--pull');
  expect(await host.list(Secret, { namespace: system })).toEqual([]);
  expect(await member.get(ServiceAccount, own('edge-hub'))).toBeUndefined();
  await edit(FederatedConfigMap, 'a', { data: { c: null } });
  await poll(() => dataOf('a')).toEqual({ a: '3', theirs: '1' });
  await poll(web).toEqual({ uid, replicas: 7, pulled: 'true' });
  await host.delete(FederatedSecret, inShop('s'));
  await poll(() => member.get(Secret, inShop('s'))).toBeUndefined();
  expect(await readinessOf(host, 'edge')).toBe('ClusterReady');

  const last = await tokenOf();
  await fed('unjoin', 'edge');
  await expect(asAgent(last).list(Work, { namespace })).rejects.toThrow(/Unauthorized|forbidden/i);
  expect(await member.list(Secret, { namespace: system })).toEqual([]);
  expect([await dataOf('a'), await web()]).toEqual([
    { a: '3', theirs: '1' },
    { uid, replicas: 7, pulled: 'true' },
  ]);
});
