import { execFile } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join as joinPath } from 'node:path';
import { promisify } from 'node:util';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import { ValidatingAdmissionPolicyBinding } from 'kubeloop/api/admissionregistration/v1';
import { DaemonSet, Deployment, ReplicaSet, StatefulSet } from 'kubeloop/api/apps/v1';
import { HorizontalPodAutoscaler } from 'kubeloop/api/autoscaling/v2';
import { CronJob, Job } from 'kubeloop/api/batch/v1';
import {
  ConfigMap,
  PersistentVolumeClaim,
  Pod,
  Secret,
  Service,
  ServiceAccount,
} from 'kubeloop/api/core/v1';
import { Ingress } from 'kubeloop/api/networking/v1';
import { PodDisruptionBudget } from 'kubeloop/api/policy/v1';
import { Role, RoleBinding } from 'kubeloop/api/rbac/v1';
import { StorageClass } from 'kubeloop/api/storage/v1';
import {
  ClusterPropagationPolicy,
  federationOperator,
  KubeFedCluster,
  OverridePolicy,
  PolicyBinding,
  PropagationPolicy,
} from 'kubeloop/federation';
import { computeStatus } from 'kubeloop/status';
import { startCluster, startFakeCluster, startOperator } from 'kubeloop/testing';
import { parseObjects } from 'kubeloop/yaml';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { kubeloop, root } from '../support/command.js';
import { bindingState, selecting } from './policy-rig.js';
import { claim, deployment, federateNamespace, inShop, join, own, system } from './rig.js';

// One hub with the manifests of --policies, whose operator has only the rights that they give it.
const soon = (read) => expect.poll(read, { timeout: 30_000 });
const shared = joinPath(root, '../shared');
const inSync = { is: 'True', member1: 'ok', member2: 'ok' };
const options = { policies: true, aggregateStatus: true };

let hub, host, members, one, two, operator;

async function applyAll(objects, namespace = 'default') {
  for (const object of objects) {
    const [version, group = ''] = object.apiVersion.split('/').reverse();
    await vi.waitFor(async () => {
      const kind = await host.kind({ group, version, kind: object.kind });
      const metadata = { ...(kind.scope === 'Namespaced' && { namespace }), ...object.metadata };
      await host.apply(kind, { ...object, metadata }, { fieldManager: 'test', force: true });
    }, 20_000);
  }
}

const objectsIn = (folder) =>
  readdirSync(folder)
    .filter((name) => name.endsWith('.yaml'))
    .flatMap((name) => parseObjects(readFileSync(joinPath(folder, name))));

beforeAll(async () => {
  const flags = ['--image', 'example.com/kubeloop:1', '--', '--policies', '--aggregate-status'];
  const command = [joinPath(root, 'dist/cli/main.js'), 'manifests', 'federation', ...flags];
  const printed = await promisify(execFile)(process.execPath, command);
  const clusters = await Promise.all([startCluster(), startFakeCluster(), startFakeCluster()]);
  [hub, ...members] = clusters;
  [host, one, two] = clusters.map(({ client }) => client);
  const isNeeded = ({ kind, metadata, webhooks }) =>
    !webhooks && (kind !== 'FederatedTypeConfig' || metadata.name === 'namespaces');
  await applyAll(parseObjects(printed.stdout).filter(isNeeded));
  await join(host, 'member1', members[0].connection, { region: 'us' });
  await join(host, 'member2', members[1].connection);
  await federateNamespace(host, 'shop');
  const { connection } = await hub.addServiceAccount({ name: 'federation', namespace: system });
  const make = () => ({ ...federationOperator(options), webhooks: [] });
  operator = await startOperator(
    make,
    { ...hub, connection },
    { clock: 'real', installCrds: false },
  );
}, 180_000);

afterAll(async () => {
  await operator?.stop();
  await Promise.all([hub, ...(members ?? [])].map((it) => it?.stop()));
});

const bound = (name) => bindingState(host, inShop(name));
const whyNot = async (name) =>
  JSON.stringify((await host.get(PolicyBinding, inShop(name)))?.status) ?? '';
const place = (name, resourceSelectors, more?, client = host) =>
  client.create(PropagationPolicy, {
    metadata: inShop(name),
    spec: { resourceSelectors, ...more },
  });

test("Karmada's samples work unchanged, under its CRDs", async ({ skip }) => {
  const [crds, samples] = ['upstream', 'samples'].map((it) => joinPath(shared, it, 'karmada'));
  skip(
    !existsSync(crds) || !existsSync(samples),
    "Karmada's CRDs and samples are not in ../shared",
  );
  for (const crd of objectsIn(crds)) {
    const { metadata } = await host.get(CustomResourceDefinition, { name: crd.metadata.name });
    await host.update(CustomResourceDefinition, { ...crd, metadata });
  }
  const objects = ['nginx', 'guestbook'].flatMap((it) => objectsIn(joinPath(samples, it)));
  await applyAll(
    objects.sort((a, b) => Number(a.kind === 'Guestbook') - Number(b.kind === 'Guestbook')),
  );

  const nginx = (member) => member.get(Deployment, { namespace: 'default', name: 'nginx' });
  await soon(() => Promise.all([one, two].map(nginx))).toMatchObject([
    { spec: { replicas: 1 }, metadata: { annotations: { env: 'skoala-stage' } } },
    {
      spec: { replicas: 1 },
      metadata: { labels: { env: 'skoala-dev', 'env-stat': 'skoala-stage' } },
    },
  ]);
  expect((await nginx(two)).metadata.labels).not.toHaveProperty('bar');
  const Guestbook = await host.kind({ group: 'webapp.my.domain', kind: 'Guestbook' });
  await soon(() =>
    one.get(Guestbook, { namespace: 'default', name: 'guestbook-sample' }),
  ).toMatchObject({
    spec: { size: 4 },
    metadata: { annotations: { OverridePolicy: 'test' } },
  });
}, 90_000);

describe('the status of a template', () => {
  const { spec: web } = deployment();
  const ofPods = { selector: web.selector, template: web.template };
  const batch = { template: { spec: { ...web.template.spec, restartPolicy: 'Never' } } };
  const holds = (...types) => types.map((type) => ({ type, status: 'True' }));
  const [start, end] = ['2026-01-01T00:00:00Z', '2026-01-01T00:01:00Z'];
  const running = { observedGeneration: 1, replicas: 1, readyReplicas: 1, availableReplicas: 1 };
  const rolledOut = { type: 'Progressing', status: 'True', reason: 'NewReplicaSetAvailable' };
  const addressed = { loadBalancer: { ingress: [{ hostname: 'lb.example.com' }] } };
  const daemons = {
    desiredNumberScheduled: 2,
    currentNumberScheduled: 2,
    updatedNumberScheduled: 2,
  };
  const target = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'other' };
  const cases = [
    [
      Deployment,
      ofPods,
      { ...running, updatedReplicas: 1, conditions: [...holds('Available'), rolledOut] },
      { replicas: 1 },
    ],
    [
      StatefulSet,
      ofPods,
      { ...running, updatedReplicas: 1, currentReplicas: 1 },
      { readyReplicas: 1 },
    ],
    [ReplicaSet, ofPods, { ...running, fullyLabeledReplicas: 1 }, { readyReplicas: 1 }],
    [
      DaemonSet,
      ofPods,
      { observedGeneration: 1, ...daemons, numberReady: 2, numberAvailable: 2 },
      { numberReady: 4 },
    ],
    [
      Job,
      batch,
      {
        succeeded: 1,
        startTime: start,
        completionTime: end,
        conditions: holds('SuccessCriteriaMet', 'Complete'),
      },
      { succeeded: 2, completionTime: end },
    ],
    [
      CronJob,
      { schedule: '@daily', jobTemplate: { spec: batch } },
      { lastScheduleTime: end },
      { lastScheduleTime: end },
    ],
    [Service, { type: 'LoadBalancer', ports: [{ port: 80 }] }, addressed, addressed],
    [
      Ingress,
      { defaultBackend: { service: { name: 'web', port: { number: 80 } } } },
      addressed,
      addressed,
    ],
    [PersistentVolumeClaim, claim.spec, { phase: 'Bound' }, { phase: 'Bound' }],
    [
      Pod,
      web.template.spec,
      { phase: 'Running', conditions: holds('Ready') },
      { phase: 'Running' },
    ],
    [
      PodDisruptionBudget,
      { maxUnavailable: 1 },
      { observedGeneration: 1, currentHealthy: 2 },
      { currentHealthy: 4 },
    ],
    [
      HorizontalPodAutoscaler,
      { scaleTargetRef: target, maxReplicas: 3 },
      { desiredReplicas: 2, conditions: holds('AbleToScale', 'ScalingActive') },
      { desiredReplicas: 4 },
    ],
  ].map(([kind, spec, status, sum]) => ({ kind, name: kind.kind, spec, status, sum }));
  const key = inShop('summed');
  const report = (member, kind, status, at = key) =>
    member.patch(kind, at, { status }, { subresource: 'status' });

  beforeAll(async () => {
    const annotations = { 'storageclass.kubernetes.io/is-default-class': 'true' };
    await host.create(StorageClass, {
      metadata: { name: 'hub-only', annotations },
      provisioner: 'a.example.com',
    });
    await host.create(ServiceAccount, { metadata: inShop('default') });
    await place(
      'summed',
      cases.map(({ kind }) => selecting(kind, 'summed')),
    );
    for (const { kind, spec } of cases) await host.create(kind, { metadata: key, spec });
  });

  test.each(cases)('sums a $name', async ({ kind, name, status, sum }) => {
    await soon(() => bound(`summed-${name.toLowerCase()}`)).toEqual(inSync);
    await Promise.all([one, two].map((it) => report(it, kind, status)));
    await soon(async () => (await host.get(kind, key)).status).toMatchObject(sum);
    await soon(async () => computeStatus(await host.get(kind, key)).status).toBe('Current');
  });

  test('leaves out of a copy what the hub assigned', async () => {
    expect((await host.get(PersistentVolumeClaim, key)).spec.storageClassName).toBe('hub-only');
    expect((await one.get(PersistentVolumeClaim, key)).spec.storageClassName).toBeUndefined();
    const [template, copy] = await Promise.all([host, one].map((it) => it.get(Job, key)));
    expect(JSON.stringify(copy.spec)).not.toContain(template.metadata.uid);
  });

  test('shows the failure of one copy, and then rests', async () => {
    const verdict = async (kind, at) => computeStatus(await host.get(kind, at)).status;
    const overdue = { type: 'Progressing', status: 'False', reason: 'ProgressDeadlineExceeded' };
    await report(two, Deployment, { conditions: [overdue] });
    await soon(() => verdict(Deployment, key)).toBe('Failed');

    const job = inShop('failing');
    await place('failing', [selecting(Job, 'failing')]);
    await host.create(Job, { metadata: job, spec: batch });
    await soon(() => bound('failing-job')).toEqual(inSync);
    await report(one, Job, { startTime: start, active: 1 }, job);
    await report(
      two,
      Job,
      { startTime: start, failed: 1, conditions: holds('FailureTarget', 'Failed') },
      job,
    );
    await soon(() => verdict(Job, job)).toBe('Failed');

    await operator.settled();
    operator.takeWrites();
    await operator.restart();
    await operator.settled();
    const writes = operator
      .takeWrites()
      .filter((it) => it.namespace === 'shop' && it.kind !== 'Event');
    expect(writes).toEqual([]);
  });
});

test('fed status serves a tenant, and is green only where it may read the template', async () => {
  const { kubeconfig } = await hub.addUser({ name: 'reader', namespace: 'shop', rules: [] });
  const grant = (kind, name) =>
    host.create(RoleBinding, {
      metadata: inShop(`reader-${name}`),
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind, name },
      subjects: [{ kind: 'User', name: 'reader' }],
    });
  await grant('ClusterRole', 'federation-tenant');
  await place('shown', [selecting(ConfigMap, 'shown')]);
  await host.create(ConfigMap, { metadata: inShop('shown') });
  await soon(() => bound('shown-configmap')).toEqual(inSync);
  const status = async () =>
    (await kubeloop(['fed', 'status', 'cm/shown', '-n', 'shop', '--kubeconfig', kubeconfig]).exited)
      .stdout;
  await soon(status).toMatch(
    /shown +Unknown +Current +Current\n[^]*member2 +- +Current +- +Chosen/,
  );
  const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list'] }];
  await host.create(Role, { metadata: inShop('configmaps'), rules });
  await grant('Role', 'configmaps');
  await soon(status).toMatch(/shown +True +Current +Current/);
}, 90_000);

describe('a tenant', () => {
  let tenant;
  beforeAll(async () => {
    const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['*'] }];
    await host.create(RoleBinding, {
      metadata: inShop('policies'),
      roleRef: {
        apiGroup: 'rbac.authorization.k8s.io',
        kind: 'ClusterRole',
        name: 'federation-tenant',
      },
      subjects: [{ kind: 'ServiceAccount', ...inShop('tenant') }],
    });
    tenant = (await hub.addServiceAccount({ ...inShop('tenant'), rules })).client;
  });
  const data = (member) => member.get(ConfigMap, inShop('settings')).then((it) => it?.data);

  test('places and overrides its own objects, and no Secret', async () => {
    const resourceSelectors = [selecting(ConfigMap, 'settings')];
    await tenant.create(ConfigMap, { metadata: inShop('settings'), data: { a: '1' } });
    await place('settings', resourceSelectors, { dependentOverrides: ['region'] }, tenant);
    await soon(() => whyNot('settings-configmap')).toMatch(/waits for OverridePolicy region/);
    expect(await data(one)).toBeUndefined();

    const value = '${kubeloop.member.name} in ${kubeloop.member.labels.region}';
    const overriders = { plaintext: [{ path: '/data/a', operator: 'replace', value }] };
    await tenant.create(OverridePolicy, {
      metadata: inShop('region'),
      spec: { resourceSelectors, overriders },
    });
    await soon(() => data(one)).toEqual({ a: 'member1 in us' });
    await soon(() => whyNot('settings-configmap')).toMatch(/member2 has no label region/);
    expect(await data(two)).toBeUndefined();
    await host.patch(KubeFedCluster, own('member2'), { metadata: { labels: { region: 'eu' } } });
    await soon(() => data(two)).toEqual({ a: 'member2 in eu' });

    await expect(place('leak', [selecting(Secret)], {}, tenant)).rejects.toThrow(/to list secrets/);
    const binding = await tenant.get(PolicyBinding, inShop('settings-configmap'));
    await expect(tenant.update(PolicyBinding, binding)).rejects.toThrow(/forbidden/);
  });

  test("its policies stop without the guard, and an administrator's go on", async () => {
    await host.delete(ValidatingAdmissionPolicyBinding, { name: 'policy-rights.kubeloop.dev' });
    await soon(() => whyNot('settings-configmap')).toMatch(/Namespaced policies are refused/);
    await tenant.patch(ConfigMap, inShop('settings'), { data: { b: '2' } });
    await host.create(ClusterPropagationPolicy, {
      metadata: { name: 'all' },
      spec: { resourceSelectors: [selecting(ConfigMap)] },
    });
    await host.create(ConfigMap, { metadata: inShop('common'), data: { a: '1' } });
    await soon(() => bound('common-configmap')).toEqual(inSync);
    expect(await data(one)).toEqual({ a: 'member1 in us' });
  });
});
