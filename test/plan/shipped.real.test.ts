// Each example and each bundled controller is planned where it has work to do. The rig reads the audit log.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Namespace, Secret } from 'kubeloop/api/core/v1';
import { StorageClass } from 'kubeloop/api/storage/v1';
import { WorkspaceType } from 'kubeloop/clusters';
import { installCrds, startFakeCluster, startFakeKcp, startOperator } from 'kubeloop/testing';
import { InitTarget, InitTemplate } from 'kubeloop/workspace-init';
import { parseObjects } from 'kubeloop/yaml';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { bundled } from '../../src/cli/bundled/index.js';
import { installFederation, installTenancy } from '../../src/cli/demo/install.js';
import { bundledOperators } from '../../src/cli/demo/operators.js';
import { FederatedDeployment, tenantLabels } from '../../src/cli/demo/tenant.js';
import { resourcesOf } from '../../src/deploy/crds.js';
import {
  fakeCluster,
  federateNamespace,
  install,
  joinPulled,
  ownCrds,
  startAgent,
  withoutWebhooks,
} from '../federation/rig.js';
import { kubeloop, root } from '../support/command.js';
import { actionsOf, startAudited } from './rig.js';

const [namespaceInit, federation] = bundledOperators();
let rig;
let client;
let member;

beforeAll(async () => {
  rig = await startAudited({ crds: bundledOperators().flatMap(resourcesOf) });
  member = await startFakeCluster();
  client = rig.cluster.client;
});
afterAll(() => Promise.all([rig?.stop(), member?.stop()]));

const textOf = (path) => readFileSync(join(root, 'examples', path), 'utf8');
const object = (apiVersion, kind, name, rest, metadata = {}) => ({
  apiVersion,
  kind,
  metadata: { name, ...metadata },
  ...rest,
});
const own = (kind, name, spec) => object('example.com/v1', kind, name, { spec });
const pod = {
  containers: [{ name: 'app', image: 'app', envFrom: [{ configMapRef: { name: 'settings' } }] }],
};

async function create(objects) {
  for (const it of objects) {
    const [version, group = ''] = it.apiVersion.split('/').reverse();
    await client.create(await client.kind({ group, version, kind: it.kind }), it);
  }
}

async function runForReal(operator) {
  const running = await startOperator(operator, rig.cluster, { installCrds: false });
  await running.settled({ retry: false });
  await running.stop();
}

const examples = {
  cronjob: {
    objects: () => parseObjects(textOf('cronjob/sample.yaml')),
    expected: 'update CronJob default/hello',
  },
  database: {
    objects: (kind) => [
      object(kind.apiVersion, 'Database', 'shop', { spec: { replicas: 3, storage: '1Gi' } }),
    ],
    expected: 'create StatefulSet default/shop',
  },
  greeting: {
    file: 'greeter.js',
    objects: () => [own('Greeting', 'hi', { name: 'Ada', settings: 'none' })],
    expected: 'create ConfigMap default/hi',
  },
  installer: {
    objects: (kind) => [object(kind.apiVersion, 'Installation', 'broker', { spec: {} })],
    expected: 'create Namespace broker',
  },
  populator: {
    file: 'hello.js',
    objects: () => [
      object(StorageClass.apiVersion, 'StorageClass', 'standard', {
        provisioner: 'example.com/disks',
      }),
      ...parseObjects(textOf('populator/claim.yaml')).map((it) =>
        it.kind === 'Hello' ? it : { ...it, spec: { ...it.spec, storageClassName: 'standard' } },
      ),
    ],
    expected: 'create Pod default/populate-',
  },
  restarter: {
    objects: () => [
      object('v1', 'ConfigMap', 'settings', { data: { colour: 'red' } }),
      object(
        'apps/v1',
        'Deployment',
        'web',
        {
          spec: {
            selector: { matchLabels: { app: 'web' } },
            template: { metadata: { labels: { app: 'web' } }, spec: pod },
          },
        },
        { labels: { 'example.com/restart-on-change': 'true' } },
      ),
    ],
    expected: 'create Secret default/restarter-',
  },
  'secret-sharer': {
    objects: () => [
      object('v1', 'Namespace', 'secret-sharer-system', {}),
      object(
        'v1',
        'Secret',
        'paris',
        { stringData: { kubeconfig: readFileSync(member.kubeconfig, 'utf8') } },
        {
          namespace: 'secret-sharer-system',
          labels: { 'sigs.k8s.io/multicluster-runtime-kubeconfig': 'true', region: 'eu' },
        },
      ),
      object(
        'v1',
        'Secret',
        'registry',
        { stringData: { token: 'one' } },
        { annotations: { 'example.com/shared-as': 'registry' } },
      ),
      own('SharedSecret', 'registry', {
        source: { namespace: 'default', name: 'registry' },
        namespaceLabels: { 'kubernetes.io/metadata.name': 'kube-public' },
        clusterLabels: { region: 'eu' },
      }),
    ],
    expected: 'create Secret kube-public/registry in paris',
  },
  'uptime-checks': {
    objects: (kind) => [
      object(kind.apiVersion, 'UptimeCheck', 'shop', { spec: { url: 'https://shop.example.com' } }),
    ],
    expected: 'update UptimeCheck default/shop',
  },
};

test('no example and no bundled controller is left out', () => {
  const folders = readdirSync(join(root, 'examples')).filter((it) => !it.includes('.'));
  expect(Object.keys(examples)).toEqual(folders.sort());
  const source = readFileSync(new URL(import.meta.url), 'utf8');
  expect(
    [...bundled.keys()].filter(
      (name) => !source.includes(`['${name}'`) && !source.includes(`'plan', '${name}'`),
    ),
  ).toEqual([]);
});

test.each(Object.entries(examples))(
  'the example %s',
  async (name, { file = 'operator.ts', objects, expected }) => {
    const path = join(root, 'examples', name, file);
    const resources = resourcesOf((await import(path)).default);
    await installCrds(client, resources);
    await create(objects(resources[0]));
    // The member's address stands in for the service's. Nothing connects to it as one.
    const env = {
      MANIFESTS: join(root, 'examples/installer/manifests'),
      UPTIME_ADDRESS: member.connection.server,
      UPTIME_TOKEN: 'token',
    };
    const plan = await rig.planAsJson([path], env);
    expect(actionsOf(plan.changes)).toContainEqual(expect.stringContaining(expected));
    expect(plan.writes.length).toBeGreaterThan(0);
    const stopped = plan.gaps
      .filter(({ type }) => type === 'notPreviewed')
      .map(({ cause }) => cause);
    expect(stopped).toEqual(
      name === 'uptime-checks' ? [expect.stringContaining('it connects to')] : [],
    );
    expect(await member.client.list(Secret)).toEqual([]);
  },
);

test('the bundled controllers, as a tenant arrives', { timeout: 240_000 }, async () => {
  const { signal } = new AbortController();
  await installFederation(client, { east: member.connection }, signal);
  await installTenancy(
    client,
    { provisioner: 'example.com/disks', catalogUrl: 'https://example.com/catalog' },
    signal,
  );
  await client.create(Namespace, { metadata: { name: 'acme', labels: tenantLabels } });
  const planned = async (args) => {
    const plan = await rig.planAsJson(args);
    expect(plan.gaps).toEqual([]);
    expect(plan.writes.length).toBeGreaterThan(0);
    return actionsOf(plan.changes);
  };

  expect(await planned(['namespace-init', '-n', 'acme'])).toEqual(
    expect.arrayContaining([
      'create FederatedDeployment acme/web',
      'create PersistentVolumeClaim acme/catalog',
    ]),
  );
  await runForReal(namespaceInit);
  expect(await planned(['resource-group'])).toEqual(['update ResourceGroup acme/shop']);
  const selected = { 'volume.kubernetes.io/selected-node': 'node' };
  await client.request('/api/v1/namespaces/acme/persistentvolumeclaims/catalog', {
    method: 'PATCH',
    headers: { 'content-type': 'application/merge-patch+json' },
    body: { metadata: { annotations: selected } },
  });
  expect(
    await planned(['populator', '--image-name=example.com/kubeloop', '--namespace=default']),
  ).toContainEqual(expect.stringContaining('create Pod default/populate-'));
  const validated = await rig.planAsJson(['data-source-validator']);
  expect(validated.code).toBe(0);
  expect(validated.objects).toBeGreaterThan(0);

  // Its sync controllers are started by objects in another namespace, and its members come from a provider.
  const fedFlags = ['--default-scope=Cluster'];
  expect(await planned(['federation', ...fedFlags, '-n', 'acme'])).toEqual(
    expect.arrayContaining(['create Namespace acme in east', 'create Deployment acme/web in east']),
  );
  expect(await member.client.get(Namespace, 'acme')).toBeUndefined();
  await runForReal(federation);
  const web = { namespace: 'acme', name: 'web' };
  const image = '/spec/template/spec/containers/0/image';
  await client.patch(FederatedDeployment, web, [
    { op: 'replace', path: `/spec/template${image}`, value: 'web:2' },
  ]);
  const copy = await member.client.get(Deployment, web);
  const edit = await rig.planAsJson(['federation', 'federateddeployment/web', '-n', 'acme']);
  expect(edit).toMatchObject({
    code: 0,
    summary: expect.stringContaining('1 Deployment restarts'),
  });
  expect(edit.changes.find(({ cluster }) => cluster).fields).toContainEqual(
    expect.objectContaining({ path: image, after: 'web:2' }),
  );
  expect(await member.client.get(Deployment, web)).toEqual(copy);

  await member.stop();
  const outage = await rig.plan(['federation', '-n', 'acme']);
  expect(outage).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/not previewed: .*"east"/s),
  });
});

test('the agent, whose hub is an in-memory one', async () => {
  const hub = await fakeCluster({ crds: ownCrds() });
  await install(hub.client);
  await joinPulled(hub, 'edge', rig.cluster);
  const agent = await startAgent(rig.cluster);
  const operator = await startOperator(withoutWebhooks, hub, { clock: 'real', installCrds: false });
  onTestFinished(() => operator.stop());
  await federateNamespace(hub.client, 'pulled');
  await expect.poll(() => client.get(Namespace, 'pulled'), { timeout: 30_000 }).toBeDefined();
  await Promise.all([agent.stop(), operator.stop()]);
  await client.patch(Namespace, 'pulled', {
    metadata: { annotations: { 'kubeloop.dev/pulled': null } },
  });
  const plan = await rig.planAsJson(['agent']);
  expect(actionsOf(plan.changes)).toContain('update Namespace pulled');
});

test('workspace-init, whose kcp is the in-memory one', async () => {
  const kcp = await startFakeKcp();
  onTestFinished(() => kcp.stop());
  const config = await kcp.createWorkspace('root:config', { crds: [InitTarget, InitTemplate] });
  await kcp.client.create(WorkspaceType, {
    metadata: { name: 'tenant' },
    spec: { initializer: true },
  });
  const template =
    '{apiVersion: v1, kind: Namespace, metadata: {name: team}}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {namespace: team, name: one}}';
  await config.client.create(InitTemplate, { metadata: { name: 'one' }, spec: { template } });
  const type = { path: 'root', name: 'tenant' };
  await config.client.create(InitTarget, {
    metadata: { name: 'a' },
    spec: { workspaceTypeRef: type, sources: [{ template: { name: 'one' } }] },
  });
  const workspace = await kcp.createWorkspace('root:acme', { type });
  const writes = [];
  kcp.intercept(({ method, url }) => {
    if (method !== 'GET') writes.push(url);
  });
  const flags = ['--config-workspace=root:config', '--kubeconfig', kcp.kubeconfig, '-o', 'json'];
  const { stdout } = await kubeloop(['plan', 'workspace-init', ...flags]).exited;
  expect(JSON.parse(stdout).gaps).toEqual([]);
  expect(actionsOf(JSON.parse(stdout).changes)).toContain(
    `create ConfigMap team/one in ${workspace.name}`,
  );
  expect(writes.filter((url) => !url.includes('dryRun=All'))).toEqual([]);
  expect(await workspace.client.list(ConfigMap, { namespace: 'team' })).toEqual([]);
});
