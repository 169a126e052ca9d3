import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join as joinPath } from 'node:path';
import { parseJson } from 'kubeloop';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import { Deployment } from 'kubeloop/api/apps/v1';
import { Job } from 'kubeloop/api/batch/v1';
import {
  ConfigMap,
  Namespace,
  PersistentVolumeClaim,
  Secret,
  Service,
  ServiceAccount,
} from 'kubeloop/api/core/v1';
import { Ingress } from 'kubeloop/api/networking/v1';
import { ClusterRole, ClusterRoleBinding } from 'kubeloop/api/rbac/v1';
import {
  federatedKind,
  FederatedTypeConfig,
  federationOperator,
  KubeFedCluster,
  KubeFedConfig,
  PropagatedVersion,
  ReplicaSchedulingPreference,
} from 'kubeloop/federation';
import { isConditionTrue } from 'kubeloop/status';
import { installCrds, startCluster, startOperator, wireWebhooks } from 'kubeloop/testing';
import { parseObjects, stringifyYaml } from 'kubeloop/yaml';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { folder, kubeloop, launch, root } from '../support/command.js';
import { tcpProxy } from '../support/proxies.js';
import { writeContexts } from './contexts.js';
import {
  claim,
  deployment,
  eventsOf,
  everywhere,
  fakeCluster,
  FederatedConfigMap,
  FederatedNamespace,
  federateNamespace,
  inShop,
  join,
  managed,
  only,
  own,
  stateOf,
  system,
  withoutWebhooks,
} from './rig.js';

// The tests of this file follow one installation, in order.
const upstream = joinPath(root, '../shared/upstream/federation');
const poll = expect.poll;
const inSync = { is: 'True', cluster1: 'ok', cluster2: 'ok' };
const FederatedDeployment = federatedKind(Deployment);
const patient = { timeout: 60_000 };
const long = { timeout: 180_000 };

let hub, clusters, host, one, two, kubeconfig, account, operator;

beforeAll(async () => {
  clusters = await Promise.all([
    startCluster(),
    startCluster({ controllers: ['serviceaccount-token-controller'] }),
    startCluster(),
  ]);
  [hub] = clusters;
  [host, one, two] = clusters.map(({ client }) => client);
  kubeconfig = writeContexts({ hub, cluster1: clusters[1] });
});

afterAll(async () => {
  await operator?.stop();
  await Promise.all(clusters?.map((cluster) => cluster.stop()) ?? []);
});

async function output({ exited }) {
  const { code, stdout, stderr } = await exited;
  if (code !== 0) throw new Error(stderr);
  return stdout;
}

const fed = (...args) => output(kubeloop(['fed', ...args, '--kubeconfig', kubeconfig]));
const kubectl = (...args) => output(launch(hub.kubectl, ['--kubeconfig', hub.kubeconfig, ...args]));
const apply = (text) => kubectl('apply', '-f', joinPath(folder({ 'a.yaml': text }), 'a.yaml'));
const both = (kind, key) => Promise.all([one, two].map((it) => it.get(kind, key)));
const dataOf = async (key) => (await both(ConfigMap, key)).map((it) => it?.data);
const start = async (options?) => {
  await operator?.stop();
  operator = await startOperator(withoutWebhooks, hub, {
    clock: 'real',
    installCrds: false,
    as: account,
    ...options,
  });
};
const create = (kind, key, template, annotations?, client = host) =>
  client.create(kind, {
    metadata: { ...key, annotations },
    spec: { placement: everywhere, template },
  });

/** No Pod runs here, so the webhooks' Service would lead nowhere. */
async function manifestsFor(...args) {
  const text = await output(kubeloop(['manifests', 'federation', '--image', 'a/b:1', ...args]));
  return parseObjects(text).filter(({ webhooks }) => !webhooks);
}

async function tokenFor(name) {
  const clusterRules = [
    { apiGroups: ['*'], resources: ['*'], verbs: ['*'] },
    { nonResourceURLs: ['*'], verbs: ['get'] },
  ];
  return (await clusters[2].addServiceAccount({ name, clusterRules })).connection;
}

test(
  'crds, manifests and join install it, and it runs with the rights that they give',
  long,
  async () => {
    const printing = [output(kubeloop(['crds', 'federation'])), manifestsFor()];
    const [crds, manifests] = await Promise.all(printing);
    await apply(crds);
    await poll(async () =>
      (await host.list(CustomResourceDefinition)).filter(
        (it) => !isConditionTrue(it, 'Established'),
      ),
    ).toEqual([]);
    await apply(stringifyYaml(manifests));
    account = await hub.addServiceAccount({ namespace: system, name: 'federation' });

    expect(
      await kubeloop(['fed', 'join', 'cluster1', '--kubeconfig', kubeconfig]).exited,
    ).toMatchObject({
      stdout: expect.stringContaining(`KubeFedCluster ${system}/cluster1 created`),
      stderr: expect.stringMatching(/^(warning: .*\n)*$/),
    });
    await expect(fed('join', 'cluster1')).rejects.toThrow('--error-on-existing=false');
    await fed('join', 'cluster1', '--error-on-existing=false');
    await join(host, 'cluster2', await tokenFor('first'));
    await start();
    await federateNamespace(host, 'shop');
    await poll(() => stateOf(host, FederatedNamespace, inShop('shop'))).toEqual(inSync);
    await expect(fed('join', 'alias', '--cluster-context=cluster1')).rejects.toThrow(
      'already a member as "cluster1"',
    );
    const types = async () =>
      (await host.list(FederatedTypeConfig)).map((it) => it.status?.propagationController);
    await poll(types).toEqual(Array(10).fill('Running'));
    expect((await host.get(KubeFedCluster, own('cluster1'))).status).toMatchObject({
      conditions: [{ type: 'Ready', status: 'True', reason: 'ClusterReady' }],
      kubernetesVersion: expect.stringMatching(/^v1\./),
    });
  },
);

test.for(['our', "KubeFed's"])(
  "KubeFed's sample arrives under %s CRDs",
  long,
  async (whose, { skip }) => {
    if (!existsSync(upstream)) skip(`${upstream} is not there`);
    const sample = joinPath(upstream, 'sample1');
    if (whose === 'our') {
      await Promise.all([
        kubectl('apply', '-f', joinPath(sample, 'namespace.yaml')),
        fed('enable', 'clusterrolebindings'),
      ]);
    } else {
      await installCrds(host, [upstream]);
      const files = ['federatedtypeconfigs.yaml', 'kubefedconfig.yaml'];
      await kubectl(
        'apply',
        '-n',
        system,
        ...files.flatMap((it) => ['-f', joinPath(upstream, it)]),
      );
    }
    await kubectl('apply', '-f', sample);
    const keyOf = ({ kind }) => ({
      namespace: 'test-namespace',
      name: `test-${kind.toLowerCase()}`,
    });
    const kinds = [
      ClusterRole,
      ClusterRoleBinding,
      ConfigMap,
      Deployment,
      Job,
      Secret,
      Service,
      ServiceAccount,
    ];
    for (const kind of [Namespace, ...kinds])
      await poll(() => stateOf(host, federatedKind(kind), keyOf(kind))).toEqual(inSync);
    await poll(() => stateOf(host, federatedKind(Ingress), keyOf(Ingress))).toEqual({
      is: 'CheckClusters',
      cluster1: 'CreationFailed',
      cluster2: 'CreationFailed',
    });
    expect(await dataOf(keyOf(ConfigMap))).toEqual([{ A: 'ala ma kota' }, { foo: 'bar' }]);
    const deployments = await both(Deployment, keyOf(Deployment));
    expect(
      deployments.map(({ spec }) => [spec.replicas, spec.template.spec.containers[0].image]),
    ).toEqual([
      [3, 'nginx'],
      [5, 'nginx:1.17.0-alpine'],
    ]);
    expect((await both(Job, keyOf(Job))).map(({ spec }) => spec.parallelism)).toEqual([1, 2]);
    expect((await both(Secret, keyOf(Secret))).map(({ data }) => Object.keys(data ?? {}))).toEqual([
      ['A'],
      [],
    ]);

    for (const kind of [...kinds, Ingress]) await host.delete(federatedKind(kind), keyOf(kind));
    for (const kind of [...kinds, Ingress]) {
      await poll(() => host.get(federatedKind(kind), keyOf(kind))).toBeUndefined();
      expect(await both(kind, keyOf(kind))).toEqual([undefined, undefined]);
    }
  },
);

test('drift, a change of placement, a deletion and an orphaning', async () => {
  const [key, orphan, data] = [inShop('a'), inShop('orphan'), { a: '1' }];
  await create(FederatedConfigMap, key, { data });
  await create(FederatedConfigMap, orphan, { data });
  await poll(() => dataOf(key)).toEqual([data, data]);
  await one.patch(ConfigMap, key, { data: { a: 'drift' } });
  await two.delete(ConfigMap, key);
  await poll(() => dataOf(key)).toEqual([data, data]);
  await host.patch(FederatedConfigMap, key, { spec: { placement: only('cluster2') } });
  await poll(() => dataOf(key)).toEqual([undefined, data]);
  await host.delete(FederatedConfigMap, key);
  await poll(() => host.get(FederatedConfigMap, key)).toBeUndefined();
  expect(await dataOf(key)).toEqual([undefined, undefined]);
  await poll(() => eventsOf(host, 'a')).toMatch(
    /CreateInCluster:.*UpdateInCluster:.*DeleteInCluster:/s,
  );

  await fed('orphaning-deletion', 'enable', 'fcm', 'orphan', '-n', 'shop');
  await host.delete(FederatedConfigMap, orphan);
  await poll(async () => (await both(ConfigMap, orphan)).map((it) => it.metadata.labels)).toEqual([
    undefined,
    undefined,
  ]);
});

test('what a member assigned survives an update, and a refused update shows', async () => {
  await fed('enable', 'pvc');
  const key = inShop('assigned');
  const containers = [{ name: 'a', image: 'a' }];
  const templates = new Map([
    [
      PersistentVolumeClaim,
      { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
    ],
    [Service, { type: 'NodePort', ports: [{ port: 80 }] }],
    [Job, { template: { spec: { restartPolicy: 'Never', containers } } }],
  ]);
  for (const [kind, spec] of templates) await create(federatedKind(kind), key, { spec });
  await poll(() => one.get(PersistentVolumeClaim, key)).toBeDefined();
  await one.patch(PersistentVolumeClaim, key, { spec: { volumeName: 'bound' } });
  for (const kind of templates.keys()) {
    await poll(() => stateOf(host, federatedKind(kind), key)).toEqual(inSync);
    const { spec } = await one.get(kind, key);
    await host.patch(federatedKind(kind), key, {
      spec: { template: { metadata: { labels: { v: '2' } } } },
    });
    await poll(() => stateOf(host, federatedKind(kind), key)).toEqual(inSync);
    expect(await one.get(kind, key)).toMatchObject({ metadata: { labels: { v: '2' } }, spec });
  }
  const template = { spec: { template: { spec: { containers: [{ name: 'a', image: 'b' }] } } } };
  await host.patch(federatedKind(Job), key, { spec: { template } });
  await poll(() => stateOf(host, federatedKind(Job), key)).toMatchObject({
    cluster1: 'UpdateFailed',
  });
  await poll(() => eventsOf(host, 'assigned')).toMatch(/UpdateInClusterFailed:.*immutable/);
  expect(await fed('status', 'jobs')).toMatch(
    /assigned +CheckClusters +UpdateFailed +UpdateFailed.*immutable/s,
  );
  await host.delete(federatedKind(Job), key);
  await poll(() => host.get(federatedKind(Job), key)).toBeUndefined();
});

test("a member's token is rotated while it runs", async () => {
  const { credentials } = await tokenFor('second');
  await host.patch(Secret, own('cluster2'), { stringData: { token: credentials.token } });
  const bindings = await two.list(ClusterRoleBinding);
  const old = bindings.filter(({ subjects }) => subjects?.some(({ name }) => name === 'first'));
  expect(old).toHaveLength(1);
  await two.delete(ClusterRoleBinding, old[0]);
  await create(FederatedConfigMap, inShop('rotated'), {});
  await poll(() => stateOf(host, FederatedConfigMap, inShop('rotated'))).toEqual(inSync);
});

test("it takes over KubeFed's state, and restarts, with no write to a member", long, async () => {
  await operator.settled();
  await operator.stop();
  const leaveBehind = async (kind, name, spec, hashes, content) => {
    const metadata = { ...inShop(name), finalizers: ['kubefed.io/sync-controller'] };
    const object = await host.create(federatedKind(kind), {
      metadata,
      spec: { ...spec, placement: everywhere },
    });
    const clusterVersions = [];
    for (const [clusterName, member] of Object.entries({ cluster1: one, cluster2: two })) {
      const copy = await member.create(kind, {
        ...content,
        metadata: { ...inShop(name), labels: managed },
      });
      const { generation, resourceVersion } = copy.metadata;
      clusterVersions.push({
        clusterName,
        version: generation ? `gen:${generation}` : `rv:${resourceVersion}`,
      });
    }
    const ownerReferences = [
      { apiVersion: object.apiVersion, kind: object.kind, name, uid: object.metadata.uid },
    ];
    const record = await host.create(PropagatedVersion, {
      metadata: { ...inShop(`${kind.kind.toLowerCase()}-${name}`), ownerReferences },
    });
    await host.update(
      PropagatedVersion,
      { ...record, status: { ...hashes, clusterVersions } },
      { subresource: 'status' },
    );
  };
  // The copies differ from the templates, so only matching hashes can spare them.
  const old = { data: { from: 'before' } };
  const lines = readFileSync(joinPath(root, 'test/cases/version-hash.jsonl'), 'utf8')
    .trim()
    .split('\n');
  const cases = lines.map((line) => JSON.parse(line));
  for (const [at, { object, templateVersion, overridesVersion }] of cases.entries())
    await leaveBehind(
      ConfigMap,
      `case-${at}`,
      parseJson(object).spec,
      { templateVersion, overridesVersion },
      old,
    );
  const templateVersion = createHash('md5').update('{"spec":{"paused":true}}\n').digest('hex');
  const hashes = { templateVersion, overridesVersion: cases[0].overridesVersion };
  await leaveBehind(
    Deployment,
    'old',
    { template: { spec: { paused: true } } },
    hashes,
    deployment(),
  );
  await leaveBehind(ConfigMap, 'changed', { template: {} }, hashes, old);

  await start();
  await operator.settled();
  const written = (writes) =>
    writes.map(({ cluster, kind, name }) => `${cluster} ${kind} ${name}`).sort();
  const writes = operator.takeWrites();
  // KubeFed ignored a template's annotations, so they are noted and withheld.
  const annotated = cases.findIndex(({ object }) => object.includes('"annotations"'));
  const withheld = { is: 'CheckClusters', cluster1: 'ValuesWithheld', cluster2: 'ValuesWithheld' };
  expect([
    ...new Set(
      written(writes.filter(({ cluster, kind }) => cluster || kind === 'PropagatedVersion')),
    ),
  ]).toEqual([
    ` PropagatedVersion configmap-case-${annotated}`,
    ' PropagatedVersion configmap-changed',
    // A generation does not tell a copy from its replacement, so the record gains the copies' UIDs.
    ' PropagatedVersion deployment-old',
    'cluster1 ConfigMap changed',
    'cluster2 ConfigMap changed',
  ]);
  for (const at of cases.keys())
    expect(await stateOf(host, FederatedConfigMap, inShop(`case-${at}`))).toEqual(
      at === annotated ? withheld : inSync,
    );
  await operator.restart();
  await operator.settled();
  expect(written(operator.takeWrites().filter(({ kind }) => kind !== 'KubeFedCluster'))).toEqual(
    [],
  );
});

test('a member that hangs holds up no other, and catches up', long, async () => {
  const third = await fakeCluster();
  const proxy = await tcpProxy(third.connection);
  onTestFinished(() => proxy.close());
  onTestFinished(() => host.delete(KubeFedCluster, own('third')));
  await join(host, 'third', proxy.connection);
  const key = inShop('busy');
  await create(FederatedConfigMap, key, {});
  await poll(() => stateOf(host, FederatedConfigMap, key)).toEqual({ ...inSync, third: 'ok' });

  const change = async (round) => {
    const data = { round };
    await host.patch(FederatedConfigMap, key, { spec: { template: { data } } });
    await poll(() => dataOf(key)).toEqual([data, data]);
  };
  // First only its writes hang, which no probe can find out; then all of it.
  const hang = operator.faults.delay({ verb: 'write', cluster: 'third' }, Infinity, {
    times: Infinity,
  });
  for (const round of ['1', '2', '3']) await change(round);
  await poll(() => hang.hits).toBeGreaterThan(0);
  proxy.stall();
  hang.remove();
  for (const round of ['4', '5', '6']) await change(round);
  await poll(() => stateOf(host, FederatedConfigMap, key), patient).toMatchObject({
    third: 'ClusterNotReady',
  });
  await proxy.heal();
  await poll(async () => (await third.client.get(ConfigMap, key)).data, patient).toEqual({
    round: '6',
  });
  await host.delete(KubeFedCluster, own('third'));
  await poll(() => stateOf(host, FederatedConfigMap, key)).toEqual(inSync);
});

test('a rollout halts at a failed stage, and resumes when the template is fixed', async () => {
  const key = inShop('staged');
  const state = () => stateOf(host, FederatedDeployment, key);
  const images = async () =>
    (await both(Deployment, key)).map((it) => it?.spec.template.spec.containers[0].image);
  const report = async (reason) => {
    const { generation: observedGeneration } = (await one.get(Deployment, key)).metadata;
    const progressing = {
      type: 'Progressing',
      status: reason === 'NewReplicaSetAvailable' ? 'True' : 'False',
      reason,
    };
    const counts = { replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
    const status = {
      observedGeneration,
      ...counts,
      conditions: [progressing, { type: 'Available', status: 'True' }],
    };
    await one.patch(Deployment, key, { status }, { subresource: 'status' });
  };
  const waiting = { is: 'RolloutInProgress', cluster1: 'ok', cluster2: 'WaitingForStage' };
  await create(FederatedDeployment, key, deployment('web:1'), {
    'kubeloop.dev/rollout-stages': '- clusters: [cluster1]',
  });
  await poll(state).toEqual(waiting);
  expect(await images()).toEqual(['web:1', undefined]);
  await report('NewReplicaSetAvailable');
  await poll(state).toEqual(inSync);

  await host.patch(FederatedDeployment, key, { spec: { template: deployment('web:bad') } });
  await poll(state).toEqual(waiting);
  await report('ProgressDeadlineExceeded');
  await poll(state).toEqual({ is: 'RolloutHalted', cluster1: 'ok', cluster2: 'RolloutHalted' });
  await operator.restart();
  await operator.settled();
  expect(await images()).toEqual(['web:bad', 'web:1']);

  await host.patch(FederatedDeployment, key, { spec: { template: deployment('web:2') } });
  await poll(state).toEqual(waiting);
  await report('NewReplicaSetAvailable');
  await poll(images).toEqual(['web:2', 'web:2']);

  // A change that has arrived is repaired, whatever became of the earlier stage.
  await poll(state).toEqual(inSync);
  await report('ProgressDeadlineExceeded');
  await two.delete(Deployment, key);
  await poll(images).toEqual(['web:2', 'web:2']);
});

test('the tenant role is enough in one namespace, and kubectl shows health', async () => {
  // An earlier test has put KubeFed's CRDs in place, and those have no columns.
  await installCrds(host, [federatedKind(ConfigMap, { shortNames: ['cm'] })]);
  const user = await hub.addUser({ name: 'tenant', namespace: 'shop', rules: [] });
  const asTenant = (...args) => kubeloop(['fed', ...args, '--kubeconfig', user.kubeconfig]).exited;
  expect(await asTenant('status', '-n', 'shop')).toMatchObject({ code: 1 });
  await kubectl(
    '-n',
    'shop',
    'create',
    'rolebinding',
    'team',
    '--clusterrole=federation-tenant',
    '--user=tenant',
  );
  const key = inShop('tenants');
  const stages = { 'kubeloop.dev/rollout-stages': '[{clusters: [cluster1], approval: true}]' };
  await poll(() => create(FederatedConfigMap, key, {}, stages, user.client)).toBeDefined();
  await poll(() => stateOf(host, FederatedConfigMap, key)).toMatchObject({
    cluster2: 'WaitingForApproval',
  });
  expect((await asTenant('status', '-n', 'shop')).stdout).toMatch(
    /ConfigMap +tenants +RolloutInProgress +Unknown +WaitingForApproval/,
  );
  expect(await asTenant('rollout', 'approve', 'cm', 'tenants', '-n', 'shop')).toMatchObject({
    code: 0,
  });
  await poll(() => stateOf(host, FederatedConfigMap, key)).toEqual(inSync);
  expect((await asTenant('status', '-n', 'shop')).stdout).toMatch(
    /ConfigMap +tenants +True +Current +Current/,
  );
  expect((await asTenant('confirm-removal', 'cluster1', '-n', 'shop')).stderr).toContain(
    'no such removal',
  );
  expect(await kubectl('-n', 'shop', 'get', 'fcm', 'tenants')).toMatch(
    /^NAME +PROPAGATED +HEALTHY +REASON +AGE\ntenants +True +True /,
  );
  await expect(
    user.client.patch(FederatedNamespace, inShop('shop'), { spec: { placement: only() } }),
  ).rejects.toMatchObject({ code: 403 });
});

test('a member that answers its probe and refuses our rights is not Ready', async () => {
  const { connection } = await clusters[2].addServiceAccount({
    name: 'powerless',
    clusterRules: [],
  });
  await join(host, 'powerless', connection);
  onTestFinished(() => host.delete(KubeFedCluster, own('powerless')));
  await poll(
    async () => (await host.get(KubeFedCluster, own('powerless'))).status?.conditions[0],
  ).toMatchObject({ type: 'Ready', status: 'False', reason: 'ClusterForbidden' });
});

test('a ReplicaSchedulingPreference splits a Deployment, and diff previews a change', async () => {
  const key = inShop('split');
  await create(FederatedDeployment, key, deployment());
  const clusters = { cluster1: { weight: 2 }, cluster2: { weight: 3 } };
  const spec = { targetKind: 'FederatedDeployment', totalReplicas: 10, rebalance: true, clusters };
  await host.create(ReplicaSchedulingPreference, { metadata: key, spec });
  await poll(async () => (await both(Deployment, key)).map((it) => it?.spec.replicas)).toEqual([
    4, 6,
  ]);

  const object = await host.get(FederatedDeployment, key);
  const text = stringifyYaml([
    {
      ...object,
      spec: { ...object.spec, placement: only('cluster1'), template: deployment('web:2') },
    },
  ]);
  expect(await fed('diff', '-f', joinPath(folder({ a: text }), 'a')))
    .toBe(`FederatedDeployment shop/split
  cluster1: update
    - /spec/template/spec/containers/0/image: "web:1"
    + /spec/template/spec/containers/0/image: "web:2"
  cluster2: delete
`);
});

test("a FederatedNamespace limits its objects' copies, and a misnamed one is ignored", async () => {
  const [key, limit] = ['a', 'team'].map((name) => ({ namespace: 'team', name }));
  const data = { a: '1' };
  await federateNamespace(host, 'team');
  await create(FederatedConfigMap, key, { data });
  await poll(() => dataOf(key)).toEqual([data, data]);
  const misnamed = await create(FederatedNamespace, { namespace: 'team', name: 'other' }, {});
  await two.create(PersistentVolumeClaim, { metadata: key, ...claim });
  await host.patch(FederatedNamespace, limit, { spec: { placement: only('cluster1') } });
  await poll(() => dataOf(key)).toEqual([data, undefined]);
  await poll(() => eventsOf(host, 'team')).toContain(
    'the Namespace holds PersistentVolumeClaim a.',
  );
  await poll(() => stateOf(host, FederatedNamespace, limit)).toMatchObject({
    cluster2: 'RemovalHeld',
  });
  expect((await two.get(Namespace, 'team')).status.phase).toBe('Active');
  await fed('confirm-removal', 'cluster2');
  await poll(async () => (await two.get(Namespace, 'team')).status.phase).toBe('Terminating');

  await host.patch(FederatedNamespace, limit, {
    metadata: { annotations: { 'kubefed.io/orphan': 'true' } },
  });
  await host.delete(FederatedNamespace, limit);
  await poll(() => stateOf(host, FederatedConfigMap, key)).toEqual({
    is: 'NamespaceNotFederated',
    cluster1: 'NamespaceNotFederated',
  });
  expect(await dataOf(key)).toEqual([data, undefined]);
  await poll(() => eventsOf(host, 'other')).toContain('InvalidName');
  expect(await host.get(FederatedNamespace, misnamed)).toEqual(misnamed);
  expect(await both(Namespace, 'other')).toEqual([undefined, undefined]);
});

test(
  'namespace scope needs no FederatedNamespace, and no rights outside its namespace',
  long,
  async () => {
    const namespace = 'limited';
    const key = { namespace, name: 'a' };
    const manifests = await manifestsFor(
      '--namespace',
      namespace,
      '--',
      '--default-scope=Namespaced',
    );
    const wide = manifests.find(({ kind }) => kind === 'ClusterRole');
    expect(wide).toMatchObject({ metadata: { name: 'federation-limited' } });
    expect(wide.rules.map(({ resourceNames }) => resourceNames)).toEqual([['federation-limited']]);
    await operator.stop();
    await apply(stringifyYaml(manifests.filter(({ kind }) => kind !== 'CustomResourceDefinition')));
    const as = await hub.addServiceAccount({ namespace, name: 'federation-limited' });
    await fed('join', 'cluster1', '--kubefed-namespace', namespace);
    const limited = await startOperator(withoutWebhooks({ namespace }), hub, {
      clock: 'real',
      installCrds: false,
      as,
    });
    onTestFinished(() => limited.stop());
    await create(FederatedConfigMap, key, {});
    await poll(() => stateOf(host, FederatedConfigMap, key)).toEqual({
      is: 'True',
      cluster1: 'ok',
    });
    await limited.settled();
    const types = await host.list(FederatedTypeConfig, { namespace });
    expect(
      types
        .filter((it) => it.status.propagationController === 'NotRunning')
        .map((it) => it.metadata.name),
    ).toEqual(['clusterroles.rbac.authorization.k8s.io', 'namespaces']);
    await host.create(FederatedNamespace, {
      metadata: { namespace, name: namespace },
      spec: { placement: only() },
    });
    await poll(() => one.get(ConfigMap, key)).toBeUndefined();
    expect(limited.logs.filter(({ level }) => level === 'error')).toEqual([]);
  },
);

describe('the command', () => {
  const run = (...args) =>
    kubeloop([
      'run',
      'federation',
      `--kubeconfig=${account.kubeconfig}`,
      '--healthz-addr=0',
      '--v=2',
      ...args,
    ]);

  test("waits for KubeFed's lock, and serves the four webhooks meanwhile", long, async () => {
    const lock = own('kubefed-controller-manager');
    const leader = 'control-plane.alpha.kubernetes.io/leader';
    const heldBy = (holderIdentity) => ({
      metadata: {
        ...lock,
        annotations: { [leader]: JSON.stringify({ holderIdentity, leaseDurationSeconds: 3600 }) },
      },
    });
    await host.create(ConfigMap, heldBy('kubefed_1'));
    const { address, certDir } = await wireWebhooks(hub, federationOperator());
    const { child, output, exited } = run(
      `--webhook-bind-address=${address}`,
      `--cert-dir=${certDir}`,
      '--metrics-addr=127.0.0.1:0',
      '--leader-elect-retry-period=200ms',
    );
    await poll(() => output.stderr, patient).toContain('kubefed_1');

    const refusal = (write) =>
      write.then(
        () => 'allowed',
        ({ code, message }) => `${code} ${message}`,
      );
    const status = { subresource: 'status' } as const;
    const config = await host.create(KubeFedConfig, {
      metadata: own('other'),
      spec: { scope: 'Cluster' },
    });
    expect(config.spec).toMatchObject({
      clusterHealthCheck: { period: '10s' },
      featureGates: { length: 3 },
    });
    const conditions = [{ type: 'Happy', status: 'True', lastProbeTime: '2026-01-01T00:00:00Z' }];
    for (const [kind, name, patch, options, message] of [
      [KubeFedConfig, 'other', { spec: { scope: 'Namespaced' } }, {}, 'field is immutable'],
      [KubeFedConfig, 'other', { spec: { leaderElect: null } }, {}, 'retryPeriod: Required value'],
      [
        KubeFedCluster,
        'cluster1',
        { spec: { apiEndpoint: 'ftp://127.0.0.1' } },
        {},
        'spec.apiEndpoint',
      ],
      [
        KubeFedCluster,
        'cluster1',
        { spec: { disabledTLSValidations: ['*', 'SubjectName'] } },
        {},
        'alone',
      ],
      [KubeFedCluster, 'cluster1', { status: { conditions } }, status, '"Happy"'],
      [
        FederatedTypeConfig,
        'secrets',
        { spec: { targetType: { pluralName: 'x' } } },
        {},
        'metadata.name',
      ],
      [FederatedTypeConfig, 'secrets', { status: { statusController: 'x' } }, status, 'NotRunning'],
    ]) {
      expect(await refusal(host.patch(kind, own(name), patch, options))).toMatch(
        new RegExp(`^403 .*${message as string}`),
      );
    }

    const key = inShop('led');
    await create(FederatedConfigMap, key, {});
    expect((await host.get(FederatedConfigMap, key)).metadata.finalizers).toBeUndefined();
    await host.update(ConfigMap, heldBy(''));
    await poll(() => stateOf(host, FederatedConfigMap, key), patient).toEqual(inSync);
    expect(
      JSON.parse((await host.get(ConfigMap, lock)).metadata.annotations[leader]).holderIdentity,
    ).toMatch(/_.{36}$/);
    const addr = /"bindAddress":"(.*?)"/.exec(output.stderr)?.[1];
    const metrics = async () => (await fetch(`http://${addr}/metrics`)).text();
    await poll(metrics).toMatch(/^joined_cluster_total 2$/m);
    expect(await metrics()).toMatch(/kubefedcluster_total\{state="ready",cluster="cluster1"\} 1/);
    expect(await metrics()).toContain(
      'dispatch_operation_duration_seconds_count{action="create"} 2',
    );
    child.kill('SIGTERM');
    expect((await exited).code).toBe(0);
  });

  test('issues its own certificate in the system namespace', long, async () => {
    const { child, exited } = run('--webhook-bind-address=127.0.0.1:0', '--metrics-addr=0');
    await poll(() => host.get(Secret, own('federation-webhook-cert')), patient).toBeDefined();
    child.kill('SIGTERM');
    expect((await exited).code).toBe(0);
  });
});

test('unjoin removes only what join created, and the cluster can join again', long, async () => {
  const { spec } = await host.get(KubeFedCluster, own('cluster1'));
  await one.create(ConfigMap, { metadata: own('unrelated') });
  await fed('unjoin', 'cluster1');
  const gone = [
    host.get(KubeFedCluster, own('cluster1')),
    host.get(Secret, own(spec.secretRef.name)),
    one.get(ServiceAccount, own('cluster1-hub')),
    one.get(ClusterRole, 'kubefed-controller-manager:cluster1-hub'),
    one.get(ClusterRoleBinding, 'kubefed-controller-manager:cluster1-hub'),
  ];
  expect((await Promise.all(gone)).filter(Boolean)).toEqual([]);
  expect((await one.get(Namespace, system)).status.phase).toBe('Active');
  expect(await one.get(ConfigMap, own('unrelated'))).toBeDefined();
  expect(await one.get(ConfigMap, inShop('led'))).toBeDefined();
  await fed('join', 'cluster1', '--labels', 'region=eu,tier=', '--labels=a=b');
  const { labels } = (await host.get(KubeFedCluster, own('cluster1'))).metadata;
  expect(labels).toEqual({ region: 'eu', tier: '', a: 'b' });
});
