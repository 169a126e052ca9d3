import { createClient, defineOperator } from 'kubeloop';
import {
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
} from 'kubeloop/api/admissionregistration/v1';
import { DaemonSet, Deployment, ReplicaSet, StatefulSet } from 'kubeloop/api/apps/v1';
import { HorizontalPodAutoscaler } from 'kubeloop/api/autoscaling/v2';
import { CronJob, Job } from 'kubeloop/api/batch/v1';
import {
  Event,
  Namespace,
  PersistentVolume,
  PersistentVolumeClaim,
  Pod,
  Service,
} from 'kubeloop/api/core/v1';
import { StorageClass } from 'kubeloop/api/storage/v1';
import { startCluster, startOperator, wireWebhooks } from 'kubeloop/testing';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import {
  OverridePolicy,
  policyKinds,
  PropagationPolicy,
} from '../../src/operators/federation/api/policy.js';
import { policyParts } from '../../src/operators/federation/control/policy-parts.js';
import { hubGuards } from '../../src/operators/federation/policy/hub-guards.js';
import {
  maxCheckedKinds,
  rightsGuard,
} from '../../src/operators/federation/policy/rights-guard.js';
import { claim, deployment, eventsOf, inShop, system } from './rig.js';

const poll = expect.poll;
const dryRun = { dryRun: true };
const marked = { 'kubeloop.dev/templates-only': 'true' };
const read = ['get', 'list', 'watch'];
const on = (group, resources, verbs) => ({ apiGroups: [group], resources, verbs });
const select = (apiVersion, kind, more?) => ({ apiVersion, kind, ...more });
const configMaps = select('v1', 'ConfigMap');
const deployments = select('apps/v1', 'Deployment');
const secrets = select('v1', 'Secret');

// As from a laptop: with an administrator's rights, only the CRDs applied, and no webhooks.
const checks = () =>
  defineOperator({
    name: 'federation',
    controllers: policyParts(system).controllers,
    resources: policyKinds,
  });

let hub, admin, tenant, reader, owner, operator;

beforeAll(async () => {
  hub = await startCluster({
    operator: checks(),
    controllerManagerFlags: [
      '--use-service-account-credentials',
      '--horizontal-pod-autoscaler-sync-period=1s',
    ],
    controllers: [
      'deployment',
      'replicaset',
      'statefulset',
      'job',
      'horizontal-pod-autoscaler',
      'namespace',
      'ttl-after-finished',
      'persistentvolume-binder',
    ].map((it) => `${it}-controller`),
  });
  admin = hub.client;
  await admin.create(Namespace, { metadata: { name: system } });
  await admin.create(Namespace, { metadata: { name: 'shop', labels: marked } });
  const account = async (name, rules) =>
    (await hub.addServiceAccount({ name, namespace: 'shop', rules })).client;
  tenant = await account('tenant', [
    on('policy.karmada.io', ['*'], ['*']),
    on('', ['configmaps', 'serviceaccounts', 'persistentvolumeclaims', 'resourcequotas'], read),
    on('apps', ['deployments'], ['*']),
    on('rbac.authorization.k8s.io', ['roles'], ['*']),
    on('networking.k8s.io', ['ingresses', 'networkpolicies'], ['*']),
    on('example.com', ['*'], ['*']),
  ]);
  reader = await account('reader', [
    on('policy.karmada.io', ['*'], ['*']),
    on('', ['*'], read),
    on('apps', ['deployments'], ['*']),
  ]);
  owner = await account('owner', [on('*', ['*'], ['*'])]);
  operator = await startOperator(checks, hub, { clock: 'real', installCrds: false });
  // The last guard to be created.
  await vi.waitFor(async () => expect(await answer(unmark(owner))).toMatch(/only someone/), 20_000);
}, 180_000);

afterAll(async () => {
  await operator?.stop();
  await hub?.stop();
});

const answer = (request) =>
  request.then(
    () => 'allowed',
    ({ message }) => message,
  );
const unmark = (client, options?) =>
  client.patch(
    Namespace,
    { name: 'shop' },
    { metadata: { labels: { 'kubeloop.dev/templates-only': null } } },
    { ...dryRun, ...options },
  );

describe("a namespaced policy needs its author's rights", () => {
  const write = (client, kind, spec) =>
    answer(client.create(kind, { metadata: inShop('try'), spec }, dryRun));
  const place = (resourceSelectors) => write(tenant, PropagationPolicy, { resourceSelectors });
  const override = (resourceSelectors, client = tenant) =>
    write(client, OverridePolicy, { resourceSelectors });

  test('to change what it places or overrides', async () => {
    const plurals = ['Ingress', 'NetworkPolicy'].map((it) => select('networking.k8s.io/v1', it));
    expect(await place([deployments, ...plurals])).toBe('allowed');
    expect(await place([deployments, configMaps])).toMatch(
      /system:serviceaccount:shop:tenant lacks: to patch configmaps in namespace shop/,
    );
    expect(await place([select('v1', 'ResourceQuota')])).toMatch(/to patch resourcequotas/);
    expect(await override([deployments])).toBe('allowed');
    expect(await override([{ ...configMaps, name: 'a' }])).toMatch(/to patch configmaps/);
    expect(await override(undefined)).toMatch(/to patch \*\.\*/);
    expect(await override([])).toMatch(/to patch \*\.\*/);
  });

  test('to list Secrets, however the selector spells them', async () => {
    for (const it of [secrets, select('/v1', 'Secret'), select('v2', 'SECRET')])
      expect(await place([deployments, it])).toMatch(/to list secrets/);
  });

  test('to read its dependencies, and to change those that it takes over or keeps', async () => {
    const spec = { resourceSelectors: [deployments], propagateDeps: true };
    expect(await write(tenant, PropagationPolicy, spec)).toMatch(/to list secrets/);
    expect(await write(reader, PropagationPolicy, spec)).toBe('allowed');
    for (const more of [{ conflictResolution: 'Overwrite' }, { preserveResourcesOnDeletion: true }])
      expect(await write(reader, PropagationPolicy, { ...spec, ...more })).toMatch(
        /to patch configmaps/,
      );
    expect(await write(reader, PropagationPolicy, { resourceSelectors: [secrets] })).toMatch(
      /to patch secrets/,
    );
  });

  test("also to edit or delete an administrator's", async () => {
    const key = inShop('secrets');
    await admin.create(PropagationPolicy, {
      metadata: key,
      spec: { resourceSelectors: [secrets] },
    });
    const edit = (patch) => answer(tenant.patch(PropagationPolicy, key, patch, dryRun));
    expect(await edit({ spec: { resourceSelectors: [deployments] } })).toMatch(/to list secrets/);
    expect(await edit({ metadata: { annotations: { 'kubeloop.dev/paused': 'true' } } })).toMatch(
      /to list secrets/,
    );
    const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'gone', uid: '1' }];
    for (const metadata of [{ ownerReferences }, { finalizers: ['example.com/keep'] }])
      expect(await edit({ metadata })).toMatch(/to list secrets/);
    expect(await edit({ metadata: { labels: { seen: 'yes' } } })).toBe('allowed');
    expect(await answer(tenant.delete(PropagationPolicy, key))).toMatch(/to list secrets/);
  });

  test('nobody may reach another namespace, or override an RBAC object', async () => {
    for (const client of [tenant, admin]) {
      const resourceSelectors = [{ ...deployments, namespace: 'default' }];
      expect(await write(client, PropagationPolicy, { resourceSelectors })).toMatch(/only in its/);
      const roles = [select('rbac.authorization.k8s.io/v1', 'Role')];
      expect(await override(roles, client)).toMatch(/cannot change an RBAC object/);
    }
  });

  test('the last of many kinds is checked, within the cost that the server allows', async () => {
    const kinds = (count) =>
      Array.from({ length: count }, (_, it) => select('example.com/v1', `Kind${it}`));
    const names = Array.from({ length: 300 }, (_, it) => ({ ...deployments, name: `web-${it}` }));
    expect(await place([...kinds(maxCheckedKinds - 1), ...names])).toBe('allowed');
    expect(await place([...kinds(maxCheckedKinds - 1), configMaps])).toMatch(/to patch configmaps/);
    const tooMany = { resourceSelectors: [...kinds(maxCheckedKinds), configMaps] };
    expect(await write(tenant, PropagationPolicy, tooMany)).toMatch(/split the policy/);
    expect(await write(owner, PropagationPolicy, tooMany)).toBe('allowed');
  });

  test('a namespace with policies can be deleted', async () => {
    await admin.create(Namespace, { metadata: { name: 'brief', labels: marked } });
    await admin.create(OverridePolicy, { metadata: { namespace: 'brief', name: 'all' }, spec: {} });
    await admin.delete(Namespace, { name: 'brief' });
    await poll(() => admin.list(OverridePolicy, { namespace: 'brief' }), {
      timeout: 30_000,
    }).toEqual([]);
  });
});

describe('a namespace of templates', () => {
  const { spec } = deployment();
  const batch = { template: { spec: { ...spec.template.spec, restartPolicy: 'Never' } } };
  const warningsOf = async (name) => {
    const events = await admin.list(Event, { fields: { 'involvedObject.name': name } });
    return events.map(({ message }) => message).join('\n');
  };

  test('takes workloads, and runs none', async () => {
    const volumeClaimTemplates = [{ metadata: { name: 'data' }, ...claim }];
    const expiring = { ...batch, activeDeadlineSeconds: 1, ttlSecondsAfterFinished: 0 };
    const labels = { app: 'set' };
    const ofSet = {
      selector: { matchLabels: labels },
      template: { ...spec.template, metadata: { labels } },
    };
    await admin.create(Deployment, { metadata: inShop('web'), spec });
    await admin.create(ReplicaSet, { metadata: inShop('set'), spec: ofSet });
    await admin.create(StatefulSet, {
      metadata: inShop('db'),
      spec: { ...spec, volumeClaimTemplates },
    });
    await admin.create(Job, { metadata: inShop('once'), spec: expiring });
    for (const name of ['web', 'set', 'db', 'once'])
      await poll(() => warningsOf(name)).toMatch(/has the label kubeloop.dev\/templates-only/);
    await poll(async () => (await admin.get(Job, inShop('once'))).status.conditions?.length).toBe(
      2,
    );

    const names = async (kind) =>
      (await admin.list(kind, { namespace: 'shop' })).map((it) => it.metadata.name);
    expect(await Promise.all([Pod, ReplicaSet, PersistentVolumeClaim, Job].map(names))).toEqual([
      [],
      ['set'],
      [],
      ['once'],
    ]);
    const ownerReferences = [
      { apiVersion: 'batch/v1', kind: CronJob.kind, name: 'nightly', uid: '1', controller: true },
    ];
    const run = { metadata: { ...inShop('nightly-1'), ownerReferences }, spec: batch };
    expect(await answer(admin.create(Job, run))).toMatch(/run in the members/);
    const agent = { metadata: inShop('agent'), spec: ofSet };
    expect(await answer(admin.create(DaemonSet, agent))).toBe('allowed');
  });

  test('is scaled by a user, and not by an autoscaler', async () => {
    const key = inShop('wide');
    await admin.create(Deployment, { metadata: key, spec: { ...spec, replicas: 10 } });
    const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'wide' };
    await admin.create(HorizontalPodAutoscaler, {
      metadata: inShop('each'),
      spec: { scaleTargetRef, maxReplicas: 5 },
    });
    await poll(() => warningsOf('each')).toMatch(/its autoscalers act in/);
    expect((await admin.get(Deployment, key)).spec.replicas).toBe(10);
    const scaling = admin.patch(
      Deployment,
      key,
      { spec: { replicas: 12 } },
      { subresource: 'scale' },
    );
    expect(await answer(scaling)).toBe('allowed');
  });

  test('lets no Job expire where the controllers share one account', async () => {
    const impersonate = { user: 'system:kube-controller-manager', groups: ['system:masters'] };
    const manager = createClient({ connection: { ...hub.connection, impersonate } });
    onTestFinished(() => manager.close());
    const spec = { ...batch, ttlSecondsAfterFinished: 0 };
    await admin.create(Job, { metadata: inShop('brief'), spec });
    const remove = (client, propagationPolicy) =>
      answer(client.delete(Job, inShop('brief'), { ...dryRun, propagationPolicy }));
    expect(await remove(manager, 'Foreground')).toMatch(/does not expire/);
    // As a namespace is emptied, and as a user deletes.
    expect(await remove(manager, 'Background')).toBe('allowed');
    expect(await remove(admin, 'Foreground')).toBe('allowed');
  });

  test('gives a claim no volume, though another namespace gets one', async () => {
    await admin.create(StorageClass, { metadata: { name: 'csi' }, provisioner: 'csi.example.com' });
    const make = (namespace, name, storageClassName) =>
      admin.create(PersistentVolumeClaim, {
        metadata: { namespace, name },
        spec: { ...claim.spec, storageClassName },
      });
    await admin.create(PersistentVolume, {
      metadata: { name: 'spare' },
      spec: {
        accessModes: ['ReadWriteOnce'],
        capacity: { storage: '1Gi' },
        hostPath: { path: '/x' },
      },
    });
    await make('shop', 'static', '');
    await make('shop', 'dynamic', 'csi');
    await make('default', 'dynamic', 'csi');
    const stored = (namespace, name) => admin.get(PersistentVolumeClaim, { namespace, name });
    await poll(async () => (await stored('default', 'dynamic')).metadata.annotations).toBeDefined();
    await make('default', 'static', '');
    await poll(async () => (await stored('default', 'static')).spec.volumeName).toBe('spare');
    expect((await stored('shop', 'dynamic')).metadata.annotations).toBeUndefined();
    expect((await stored('shop', 'static')).status.phase).toBe('Pending');
  });

  test('gives a Service no load balancer, and takes a summed address', async () => {
    const key = inShop('front');
    const spec = { type: 'LoadBalancer', ports: [{ port: 80 }] };
    await admin.create(Service, { metadata: key, spec });
    const patch = (change, more?) =>
      answer(admin.patch(Service, key, change, { subresource: 'status', ...more }));
    const finalizers = ['service.kubernetes.io/load-balancer-cleanup'];
    const status = { loadBalancer: { ingress: [{ ip: '192.0.2.1' }] } };
    expect(await patch({ metadata: { finalizers } })).toMatch(/no load balancer/);
    expect(await patch({ status })).toMatch(/no address/);
    expect(await patch({ status }, { fieldManager: 'federation/sync-services' })).toBe('allowed');
    expect(await answer(admin.patch(Service, key, { spec: { selector: { a: 'b' } } }))).toBe(
      'allowed',
    );
  });

  test('keeps its label against the owner of all that is in it', async () => {
    expect(await answer(unmark(owner, { subresource: 'status' }))).toMatch(/only someone/);
    expect(await answer(unmark(admin))).toBe('allowed');
  });
});

test('the manifests apply over the guards that the operator made', async () => {
  for (const { policy, binding } of [rightsGuard, ...hubGuards]) {
    const options = { ...dryRun, fieldManager: 'kubectl', force: false };
    expect(await answer(admin.apply(ValidatingAdmissionPolicy, policy, options))).toBe('allowed');
    expect(await answer(admin.apply(ValidatingAdmissionPolicyBinding, binding, options))).toBe(
      'allowed',
    );
  }
});

describe('a Warning on the policy', () => {
  test.each([
    ['lazy', { activationPreference: 'Lazy' }, /PolicyRefused: .*spec.activationPreference/],
    ['typo', { resourceSelectors: [select('apps/v1', 'Deploymnet')] }, /KindNotServed: /],
    ['old', { resourceSelectors: [select('apps/v1beta1', 'Deployment')] }, /KindNotServed: /],
    ['wide', { resourceSelectors: [select('v1', 'Namespace')] }, /SelectsNothing: Namespace is/],
    ['early', { dependentOverrides: ['images'] }, /waits for OverridePolicy images/],
  ])('tells of %s', async (name, spec, told) => {
    await admin.create(PropagationPolicy, {
      metadata: inShop(name),
      spec: { resourceSelectors: [deployments], ...spec },
    });
    await poll(() => eventsOf(admin, name)).toMatch(told);
  });

  test('is not needed where the webhook runs', async () => {
    const hooks = defineOperator({
      name: 'hooks',
      controllers: [],
      webhooks: policyParts(system).webhooks,
    });
    const webhooks = await wireWebhooks(hub, hooks);
    const server = await startOperator(
      () => hooks,
      { ...hub, webhooks },
      { clock: 'real', installCrds: false },
    );
    onTestFinished(() => server.stop());
    const spec = { resourceSelectors: [deployments], schedulerName: 'mine' };
    const create = () =>
      answer(admin.create(PropagationPolicy, { metadata: inShop('a'), spec }, dryRun));
    await poll(create).toMatch(/PropagationPolicy shop\/a is invalid: spec.schedulerName/);
  });

  test('tells that the guard is gone, where the operator may not put it back', async () => {
    expect(await eventsOf(admin, 'secrets')).toBe('');
    await operator.stop();
    await admin.delete(ValidatingAdmissionPolicyBinding, { name: 'policy-rights.kubeloop.dev' });
    const clusterRules = [on('*', ['*'], read), on('', ['events'], ['create', 'patch'])];
    const { connection } = await hub.addServiceAccount({ name: 'operator', clusterRules });
    operator = await startOperator(
      checks,
      { ...hub, connection },
      { clock: 'real', installCrds: false },
    );
    await poll(() => eventsOf(admin, 'secrets')).toMatch(/Namespaced policies are refused/);
  });
});
