// What depends on a real server's defaults, admission and rights.
import { execFileSync } from 'node:child_process';
import { Namespace, Pod, ResourceQuota, ServiceAccount } from 'kubeloop/api/core/v1';
import { NetworkPolicy } from 'kubeloop/api/networking/v1';
import { ClusterRoleBinding, RoleBinding } from 'kubeloop/api/rbac/v1';
import { startCluster, startOperator } from 'kubeloop/testing';
import { namespaceInitOperator, NamespaceInitTarget } from 'kubeloop/workspace-init';
import { parseObjects } from 'kubeloop/yaml';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { boundRoles } from '../support/bound-roles.js';
import { putTemplate, sources } from './support.js';

let cluster, client, operator;
beforeAll(async () => {
  const apiServerFlags = ['--enable-admission-plugins=ServiceAccount'];
  cluster = await startCluster({ operator: namespaceInitOperator(), apiServerFlags });
  ({ client } = cluster);
  const command = ['dist/cli/main.js', 'manifests', 'namespace-init', '--image', 'i'];
  const stdout = execFileSync(process.execPath, command);
  const clusterRules = boundRoles(parseObjects(stdout)).flatMap((it) =>
    it.kind === 'ClusterRole' ? it.rules : [],
  );
  const as = await cluster.addUser({ name: 'controller', clusterRules });
  operator = await startOperator(namespaceInitOperator, cluster, { as, clock: 'real' });
}, 120_000);
afterAll(async () => {
  await operator?.stop();
  await cluster?.stop();
});

const patient = { timeout: 30_000 };
const account = (name, more = {}) => ({
  apiVersion: 'v1',
  kind: 'ServiceAccount',
  metadata: { name },
  ...more,
});
const policy = (spec) => ({
  apiVersion: 'networking.k8s.io/v1',
  kind: 'NetworkPolicy',
  metadata: { name: 'p' },
  spec,
});
const binding = (kind, name, ...users) => ({
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind,
  metadata: { name },
  roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'view' },
  subjects: users.map((user) => ({ kind: 'User', name: user })),
});
const quota = (cpu) => ({
  apiVersion: 'v1',
  kind: 'ResourceQuota',
  metadata: { name: 'q' },
  spec: { hard: { cpu } },
});

let count = 0;
/** A namespace that holds `first` before it is selected. */
async function onboard(sync, first, ...stated) {
  const name = `t${++count}`;
  await putTemplate(client, name, ...stated);
  const spec = { namespaceSelector: { matchLabels: { of: name } }, sources: sources(name), sync };
  await client.create(NamespaceInitTarget, { metadata: { name }, spec });
  await client.create(Namespace, { metadata: { name } });
  for (const [kind, it] of first)
    await client.create(kind, { ...it, metadata: { ...it.metadata, namespace: name } });
  await client.patch(Namespace, name, { metadata: { labels: { of: name } } });
  return name;
}
const isReleased = async (name) =>
  'kubeloop.dev/initialized' in (await client.get(Namespace, name)).metadata.labels;
const release = (name) => expect.poll(() => isReleased(name), patient).toBe(true);

describe.each([false, true])('with sync: %s', (sync) => {
  test('fields are added, and defaults and spellings are no conflict', async () => {
    const same = [
      [NetworkPolicy, policy({ podSelector: {}, ingress: [{ ports: [{ port: 80 }] }] })],
      [RoleBinding, binding('RoleBinding', 'b', 'ada')],
      [ResourceQuota, quota(0.5)],
    ];
    const fields = {
      automountServiceAccountToken: false,
      imagePullSecrets: [{ name: 'registry' }],
    };
    const first = [[ServiceAccount, account('default')], ...same];
    const namespace = await onboard(
      sync,
      first,
      account('default', fields),
      ...same.map(([, it]) => it),
    );
    await release(namespace);
    expect(await client.get(ServiceAccount, { namespace, name: 'default' })).toMatchObject(fields);
  });

  test.each([
    [
      ServiceAccount,
      account('a', { automountServiceAccountToken: true }),
      account('a', { automountServiceAccountToken: false }),
      'another value in automountServiceAccountToken',
    ],
    [
      NetworkPolicy,
      policy({ podSelector: {}, ingress: [{}] }),
      policy({ podSelector: {} }),
      'has spec.ingress, which the template does not state',
    ],
    [
      NetworkPolicy,
      policy({ podSelector: { matchLabels: { a: 'b' } } }),
      policy({ podSelector: {} }),
      'has spec.podSelector.matchLabels',
    ],
    [
      RoleBinding,
      binding('RoleBinding', 'b', 'ada', 'eve'),
      binding('RoleBinding', 'b', 'ada'),
      'another value in subjects',
    ],
    [
      RoleBinding,
      binding('RoleBinding', 'b'),
      binding('RoleBinding', 'b', 'ada'),
      'lacks subjects, which is never added to an RBAC object',
    ],
  ])('conflict %# holds the release, and changes nothing', async (kind, first, stated, cause) => {
    const namespace = await onboard(sync, [[kind, first]], stated);
    const failure = async () =>
      (await client.get(NamespaceInitTarget, namespace)).status?.failing?.[0]?.message;
    await expect.poll(failure, patient).toContain(cause);
    const key = { namespace, name: first.metadata.name };
    expect((await client.get(kind, key)).metadata.managedFields ?? []).toHaveLength(1);
    expect(await isReleased(namespace)).toBe(false);
    await client.delete(kind, key);
    await release(namespace);
  });

  test('a Pod may stand before its ServiceAccount', async () => {
    const spec = { serviceAccountName: 'seeder', containers: [{ name: 'seed', image: 'seed:1' }] };
    const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'seed' }, spec };
    const namespace = await onboard(sync, [], pod, account('seeder'));
    await release(namespace);
    expect(await client.list(Pod, { namespace })).toHaveLength(1);
  });

  test("a former tenant's binding is replaced, also with no garbage collector", async () => {
    const name = await onboard(
      sync,
      [],
      binding('ClusterRoleBinding', '{{ .Namespace }}-view', '{{ .Labels.owner }}'),
    );
    await release(name);
    await client.delete(Namespace, name);
    await client.update(
      Namespace,
      { ...(await client.get(Namespace, name)), spec: {} },
      { subresource: 'finalize' },
    );
    await expect.poll(() => client.get(Namespace, name), patient).toBeUndefined();
    const { uid } = (
      await client.create(Namespace, { metadata: { name, labels: { of: name, owner: 'new' } } })
    ).metadata;
    await release(name);
    expect(await client.get(ClusterRoleBinding, `${name}-view`)).toMatchObject({
      metadata: { ownerReferences: [{ uid }] },
      subjects: [{ name: 'new' }],
    });
  });
});

test('a synced policy that is opened, replaced or deleted is put back', async () => {
  const namespace = await onboard(true, [], policy({ podSelector: {} }));
  await release(namespace);
  const key = { namespace, name: 'p' };
  const open = { podSelector: { matchLabels: { a: 'b' } }, ingress: [{}] };
  for (const tamper of [
    () => client.patch(NetworkPolicy, key, { spec: open }),
    () => client.update(NetworkPolicy, { metadata: key, spec: open }),
    () => client.delete(NetworkPolicy, key),
  ]) {
    await tamper();
    const spec = async () => (await client.get(NetworkPolicy, key))?.spec;
    await expect.poll(spec, patient).toEqual({ podSelector: {}, policyTypes: ['Ingress'] });
  }
});
