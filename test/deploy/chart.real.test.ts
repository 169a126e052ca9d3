import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ValidatingWebhookConfiguration } from 'kubeloop/api/admissionregistration/v1';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import { Deployment } from 'kubeloop/api/apps/v1';
import { Lease } from 'kubeloop/api/coordination/v1';
import { ConfigMap, Namespace, Secret } from 'kubeloop/api/core/v1';
import { ClusterRole } from 'kubeloop/api/rbac/v1';
import { FederatedTypeConfig, KubeFedConfig } from 'kubeloop/federation';
import { startCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { freePort } from '../../src/testing/ports.js';
import { folder, kubeloop, project, root } from '../support/command.js';
import { command, helmIn, image, readiness, succeeding } from './helm.js';

const home = mkdtempSync(join(tmpdir(), 'kubeloop-chart-'));
let cluster, admin, helm;
beforeAll(async () => {
  await helmIn(home);
  const rules = [{ level: 'Metadata', userGroups: ['system:serviceaccounts'] }];
  const policy = { apiVersion: 'audit.k8s.io/v1', kind: 'Policy', rules };
  writeFileSync(join(home, 'policy'), JSON.stringify(policy));
  cluster = await startCluster({
    apiServerFlags: [
      // A Service with no endpoints then fails at once, and its cluster IP is never dialled.
      '--enable-aggregator-routing=true',
      `--audit-policy-file=${join(home, 'policy')}`,
      `--audit-log-path=${join(home, 'audit')}`,
    ],
  });
  admin = cluster.client;
  const bare = await helmIn(home, cluster.kubeconfig);
  helm = (...args) => succeeding(bare(...args));
});
afterAll(async () => {
  await cluster?.stop();
  rmSync(home, { recursive: true });
});

/** Runs what a namespace's Deployment would, as its account, until it is ready and leads. */
async function runDeployed(namespace, entryPoint: string[] = []) {
  const [deployment] = await admin.list(Deployment, { namespace });
  const { serviceAccountName: name, containers } = deployment.spec.template.spec;
  const { kubeconfig } = await cluster.addServiceAccount({ namespace, name });
  const probes = `127.0.0.1:${await freePort()}`;
  const { child, exited } = kubeloop([
    ...entryPoint,
    ...containers[0].args.map((arg) => arg.replace(/=:\d+$/, '=127.0.0.1:0')),
    `--kubeconfig=${kubeconfig}`,
    `--health-probe-bind-address=${probes}`,
  ]);
  await expect.poll(() => readiness(probes), { timeout: 60_000, interval: 100 }).toBe('ok');
  await expect.poll(() => admin.list(Lease, { namespace })).not.toEqual([]);
  return async function stop() {
    child.kill('SIGTERM');
    expect(await exited).toMatchObject({ code: 0 });
    const requests = readFileSync(join(home, 'audit'), 'utf8')
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line))
      .filter(({ user }) => user.username === `system:serviceaccount:${namespace}:${name}`);
    expect(requests).not.toEqual([]);
    const forbidden = requests.filter(({ responseStatus }) => responseStatus?.code === 403);
    expect(forbidden.map(({ verb, requestURI }) => `${verb} ${requestURI}`)).toEqual([]);
  };
}

async function kindOf(group, kind) {
  await expect.poll(() => admin.kind({ group, kind })).toBeDefined();
  return admin.kind({ group, kind });
}

const slow = { timeout: 180_000 };

test('an example is installed, narrowed, upgraded and uninstalled', slow, async () => {
  const source = readFileSync(join(root, 'examples/greeting/greeter.js'), 'utf8');
  const cwd = project({
    'old.js': source,
    'new.js': source.replace('z.object({', 'z.object({ tone: z.string().optional(),'),
  });
  const chart = join(cwd, 'chart');
  await succeeding(command('chart', join(cwd, 'old.js'), chart));
  expect(await helm('lint', '--strict', chart, `--set=image=${image}`)).toContain(
    '0 chart(s) failed',
  );
  const release = ['prod', chart, '-n', 'greetings', `--set=image=${image}`];
  await helm('install', ...release, '--create-namespace');
  const Greeting = await kindOf('example.com', 'Greeting');
  for (const namespace of ['shop', 'blog']) {
    await admin.create(Namespace, { metadata: { name: namespace } });
    await admin.create(Greeting, {
      metadata: { namespace, name: 'a' },
      spec: { name: 'Ada', settings: 'none' },
    });
  }
  const [shop, blog] = ['shop', 'blog'].map((namespace) => ({ namespace, name: 'a' }));

  await succeeding(command('chart', join(cwd, 'new.js'), chart));
  const values = 'watchNamespaces={shop},replicas=2,networkPolicy.enabled=true';
  await helm('upgrade', ...release, '--set', values);
  await expect
    .poll(() => admin.patch(Greeting, shop, { spec: { tone: 'warm' } }).catch(String))
    .toMatchObject({ spec: { tone: 'warm' } });
  expect(await admin.get(ClusterRole, 'prod-greeter')).toBeUndefined();
  const stop = await runDeployed('greetings', ['run', join(cwd, 'new.js')]);
  await expect.poll(async () => (await admin.get(Greeting, shop)).status?.text).toBe('Hello, Ada');
  await stop();
  expect((await admin.get(Greeting, blog)).status).toBeUndefined();

  await expect(
    helm('install', 'second', ...release.slice(1), '--set=crds.install=false'),
  ).rejects.toThrow(/greeter-metrics/);
  await helm('uninstall', 'prod', '-n', 'greetings');
  expect(await admin.list(Deployment, { namespace: 'greetings' })).toEqual([]);
  expect(await admin.list(Greeting)).toHaveLength(2);
  expect(await admin.get(ConfigMap, shop)).toBeDefined();
});

test('an upgrade keeps the certificate and each caBundle', slow, async () => {
  const sourceWith = (field, timeout) => `import { defineOperator, defineResource } from 'kubeloop';
    import { defineConversionWebhook, defineValidatingWebhook } from 'kubeloop/webhook';
    import { z } from 'zod';
    const names = { group: 'example.com', kind: 'Disk', plural: 'disks', scope: 'Cluster' };
    const spec = z.object({ ${field}: z.int() });
    const V1 = defineResource({ ...names, version: 'v1', spec });
    const V2 = defineResource({ ...names, version: 'v2', storage: true, spec });
    const webhooks = [
      defineConversionWebhook({ hub: V2, spokes: [{ kind: V1, toHub: () => ({}), fromHub: () => ({}) }] }),
      defineValidatingWebhook({ for: V2, timeout: ${timeout}, validate() {} }),
    ];
    export default defineOperator({ name: 'disks', controllers: [], webhooks });`;
  const cwd = project({ 'old.js': sourceWith('size', 5000), 'new.js': sourceWith('bytes', 7000) });
  const [chart, namespace] = [join(cwd, 'chart'), 'disks'];
  const release = ['prod', chart, '-n', namespace, `--set=image=${image}`];
  await succeeding(command('chart', join(cwd, 'old.js'), chart));
  await helm('install', ...release, '--create-namespace');
  const stop = await runDeployed(namespace, ['run', join(cwd, 'old.js')]);
  await stop();
  const installed = async () => {
    const { spec } = await admin.get(CustomResourceDefinition, 'disks.example.com');
    const { webhooks } = await admin.get(ValidatingWebhookConfiguration, 'prod-disks');
    const { data } = await admin.get(Secret, { namespace, name: 'disks-webhook-cert' });
    const bundles = [spec.conversion.webhook, webhooks[0]].map((it) => it.clientConfig.caBundle);
    return { bundles, data, timeout: webhooks[0].timeoutSeconds };
  };
  const before = await installed();
  expect(before.bundles).toEqual([expect.any(String), expect.any(String)]);

  await succeeding(command('chart', join(cwd, 'new.js'), chart));
  await helm('upgrade', ...release);
  expect(await installed()).toEqual({ ...before, timeout: 7 });
});

test('the agent, which has no CRD, is installed and uninstalled', slow, async () => {
  const [chart, namespace] = [folder(), 'agent'];
  await succeeding(command('chart', 'agent', chart, '--image', image));
  expect(await helm('lint', '--strict', chart)).toContain('0 chart(s) failed');
  await helm('install', 'prod', chart, '-n', namespace, '--create-namespace');
  const stop = await runDeployed(namespace);
  await stop();
  await helm('uninstall', 'prod', '-n', namespace);
  expect(await admin.list(Deployment, { namespace })).toEqual([]);
});

const template = { spec: { template: '' } };
test.each([
  ['resource-group', 'kpt.dev', 'ResourceGroup', { spec: {} }],
  ['federation', 'types.kubefed.io', 'FederatedConfigMap', { spec: { template: {} } }],
  ['populator', 'kubeloop.dev', 'HttpSource', { spec: { url: 'https://example.com/a' } }],
  [
    'data-source-validator',
    'populator.storage.k8s.io',
    'VolumePopulator',
    { sourceKind: { group: 'example.com', kind: 'Source' } },
  ],
  ['namespace-init', 'initialization.kcp.io', 'InitTemplate', template],
  ['workspace-init', 'initialization.kcp.io', 'InitTemplate', template],
])('%s is installed, upgraded and uninstalled', slow, async (what, group, kind, body) => {
  const [chart, namespace] = [folder(), what];
  // workspace-init runs only against kcp, and shares a CRD with namespace-init.
  const isKcp = what === 'workspace-init';
  const flags = isKcp ? ['--', '--config-workspace=root:config'] : [];
  await succeeding(command('chart', what, chart, '--image', image, ...flags));
  expect(await helm('lint', '--strict', chart)).toContain('0 chart(s) failed');

  // The earlier release differs in its CRD.
  const crd = `${kind.toLowerCase()}s.${group}`;
  const file = join(chart, `templates/crds/${crd}.yaml`);
  const generated = readFileSync(file, 'utf8');
  writeFileSync(file, generated.replace(/^( +)served: true$/m, '$&\n$1deprecated: true'));
  const isDeprecated = async () =>
    (await admin.get(CustomResourceDefinition, crd)).spec.versions.some((it) => it.deprecated);
  const release = ['prod', chart, '-n', namespace];
  await helm('install', ...release, '--create-namespace', ...(isKcp ? ['--take-ownership'] : []));
  expect(await isDeprecated()).toBe(true);
  const Kind = await kindOf(group, kind);
  const key = { name: what, ...(Kind.scope === 'Namespaced' && { namespace }) };
  const { uid } = (await admin.create(Kind, { metadata: key, ...body })).metadata;

  writeFileSync(file, generated);
  await helm('upgrade', ...release);
  expect(await isDeprecated()).toBe(false);
  const stop = isKcp ? undefined : await runDeployed(namespace);
  const secrets = { namespace, name: 'secrets' };
  if (what === 'federation') {
    const { webhooks } = await admin.get(ValidatingWebhookConfiguration, 'prod-federation');
    expect(webhooks[0].clientConfig).toMatchObject({
      service: { name: 'prod-federation-webhook' },
      caBundle: expect.any(String),
    });
    await expect
      .poll(() => admin.get(KubeFedConfig, { namespace, name: 'kubefed' }))
      .toMatchObject({ spec: { scope: 'Cluster' } });
    await admin.patch(FederatedTypeConfig, secrets, { spec: { propagation: 'Disabled' } });
  }
  await stop?.();
  if (what === 'populator') {
    await helm('upgrade', ...release, '--set=watchNamespaces={default}');
    const stopNarrowed = await runDeployed(namespace);
    await stopNarrowed();
  }

  await helm('uninstall', 'prod', '-n', namespace);
  expect(await admin.list(Deployment, { namespace })).toEqual([]);
  if (what === 'federation') {
    await helm('install', ...release);
    expect(await admin.list(FederatedTypeConfig, { namespace })).toHaveLength(10);
    expect((await admin.get(FederatedTypeConfig, secrets)).spec.propagation).toBe('Disabled');
  }
  const { metadata } = await admin.get(Kind, key);
  expect([metadata.uid, metadata.deletionTimestamp]).toEqual([uid, undefined]);
});
