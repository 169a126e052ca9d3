import { defineOperator, defineResource, type PolicyRule } from 'kubeloop';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Namespace, Node, Pod, Secret, Service } from 'kubeloop/api/core/v1';
import { defineMutatingWebhook, defineValidatingWebhook } from 'kubeloop/webhook';
import { federationOperator } from 'kubeloop/federation';
import { describe, expect, test } from 'vitest';
import { manifestsCommand } from '../../src/cli/manifests.js';
import { manifestsOf, memberManifestsOf } from '../../src/deploy/manifests.js';
import { boundRoles } from '../support/bound-roles.js';
import { volumes } from '../webhook/fixtures.js';

const names = { group: 'example.com', version: 'v1', scope: 'Namespaced' } as const;
const App = defineResource({ ...names, kind: 'App', plural: 'apps' });
const placement = { image: 'example.com/op:1', namespace: 'ops' };

const operatorOf = (controller, rest = {}) =>
  defineOperator({
    name: 'op',
    controllers: [{ name: 'a', for: App, reconcile() {}, ...controller }],
    ...rest,
  });

/** Each rule as `where resources: verbs`, without that for Leases. */
function rights(manifests) {
  return boundRoles(manifests)
    .flatMap(({ metadata, rules = [] }) =>
      rules.map(
        ({ resources, nonResourceURLs, resourceNames = [], verbs }) =>
          `${metadata.namespace ?? '*'} ${[...(resources ?? nonResourceURLs), ...resourceNames].join(',')}: ${verbs.join(' ')}`,
      ),
    )
    .filter(
      (line) => !['ops leases: get create update', 'ops events: create patch'].includes(line),
    );
}
const hubRights = (operator, options = {}) =>
  rights(manifestsOf(operator, { ...placement, ...options }));
const find = (manifests, wanted) => manifests.find(({ kind }) => kind === wanted);

describe('RBAC', () => {
  test('has write verbs only for what is written', () => {
    const operator = operatorOf({
      uses: [
        ConfigMap,
        Service,
        { kind: Secret, readOnly: true },
        { kind: Pod, transform: () => ({}) },
      ],
      watches: [{ kind: Deployment, keys: () => [] }],
    });
    expect(hubRights(operator)).toEqual([
      '* configmaps,services: get list watch create update patch delete',
      '* events: create patch',
      '* pods,secrets: get list watch',
      '* podtemplates: get list create patch delete',
      '* deployments: get list watch',
      '* apps: get list watch update patch',
      '* apps/finalizers: update',
      '* apps/status: patch',
    ]);
  });

  test('is Roles alone for an operator that keeps to namespaces', () => {
    const operator = operatorOf({
      for: { kind: ConfigMap, namespaces: ['a', 'b'], readOnly: true },
      uses: [{ kind: Secret, namespaces: ['b'] }],
    });
    expect(hubRights(operator)).toEqual([
      'a configmaps: get list watch',
      'a events: create patch',
      'b configmaps: get list watch',
      'b events: create patch',
      'b secrets: get list watch create update patch delete',
    ]);
    expect(find(manifestsOf(operator, placement), 'ClusterRoleBinding')).toBeUndefined();
  });

  test('puts the Events of a cluster-scoped kind in default, and repeats nothing in a Role', () => {
    const operator = operatorOf({
      for: { kind: Node, namespaces: ['a'], readOnly: true },
      uses: [
        { kind: Secret, readOnly: true },
        { kind: Secret, namespaces: ['a'] },
      ],
    });
    expect(hubRights(operator)).toEqual([
      '* nodes,secrets: get list watch',
      'a secrets: create update patch delete',
      'default events: create patch',
    ]);
  });

  test.each([
    ['apiGroups', { resources: ['pods'], verbs: ['get'] }],
    ['resources', { apiGroups: [''], resource: ['pods'], verbs: ['get'] }],
    ['verbs', { apiGroups: [''], resources: ['pods'], verbs: 'get' }],
    ['verbs', { nonResourceURLs: ['/healthz'], verbs: [] }],
  ])('refuses a rule without a list of %s, which would grant nothing', (list, rule) => {
    expect(() => hubRights(operatorOf({}, { rules: [rule] }))).toThrow(`needs a list of ${list}`);
  });

  test("never takes the name of one of Kubernetes' own ClusterRoles", () => {
    expect(() => hubRights(operatorOf({}, { name: 'admin' }))).toThrow('rename the operator');
  });

  test('divides between the hub and the members', () => {
    const operator = operatorOf(
      {
        for: { kind: App, clusters: 'members', readOnly: true },
        uses: [
          { kind: Pod, clusters: 'members' },
          { kind: Node, clusters: 'hub', readOnly: true },
          { kind: 'dynamic' },
        ],
        watches: [{ kind: Deployment, keys: () => [] }],
      },
      {
        rules: [{ nonResourceURLs: ['/healthz'], verbs: ['get'] }],
        clusters: {
          name: 'fleet',
          uses: [{ kind: Secret, namespaces: ['fleet'] }],
          rules: [{ apiGroups: ['kcp.io'], resources: ['things'], verbs: ['access'] }],
          clusters: () => [],
        },
      },
    );
    expect(hubRights(operator)).toEqual([
      '* nodes: get list watch',
      '* customresourcedefinitions: get list watch',
      '* things: access',
      '* /healthz: get',
      'fleet events: create patch',
      'fleet secrets: get list watch',
    ]);
    expect(rights(memberManifestsOf(operator, placement))).toEqual([
      '* events: create patch',
      '* pods: get list watch create update patch delete',
      '* customresourcedefinitions: get list watch',
      '* deployments: get list watch',
      '* apps: get list watch',
      '* /healthz: get',
    ]);
  });

  const webhooks = [
    defineValidatingWebhook({ for: App, validate() {} }),
    volumes('example.com').conversion,
  ];
  const hooked = defineOperator({ name: 'op', controllers: [], webhooks });

  test('for certificates names each object, and is absent when others keep them', () => {
    expect(hubRights(hooked)).toEqual([
      '* validatingwebhookconfigurations,op: get watch patch',
      '* customresourcedefinitions,volumes.example.com: get watch patch',
      'ops secrets,op-webhook-cert: get watch create patch',
      'ops services,op-webhook: get',
    ]);
    const manifests = manifestsOf(hooked, { ...placement, webhookCertSecret: 'tls' });
    expect(rights(manifests)).toEqual([]);
    const annotated = manifests.filter(
      ({ metadata }) => metadata.annotations?.['cert-manager.io/inject-ca-from'] === 'ops/tls',
    );
    expect(annotated.map(({ metadata }) => metadata.name)).toEqual(['volumes.example.com', 'op']);
    const { containers, volumes } = find(manifests, 'Deployment').spec.template.spec;
    expect(containers[0].args).toContain(
      `--webhook-cert-path=${containers[0].volumeMounts[1].mountPath}`,
    );
    expect(volumes[1].secret).toEqual({ secretName: 'tls' });
  });

  test('grows for sharding and for protected metrics', () => {
    expect(hubRights({ ...hooked, webhooks: [] }, { shard: true, secureMetrics: true })).toEqual([
      '* tokenreviews: create',
      '* subjectaccessreviews: create',
      'ops leases: get list create update delete',
    ]);
  });
});

describe('a webhook cannot lock its operator out', () => {
  const registration = (options) => {
    const webhooks = [defineMutatingWebhook({ mutate() {}, ...options })];
    return manifestsOf(operatorOf({}, { webhooks }), placement).at(-1).webhooks[0];
  };

  test.each([Pod, Secret, Namespace, Deployment])('of its own $plural', (kind) => {
    expect(registration({ for: kind }).namespaceSelector.matchExpressions).toEqual([
      {
        key: 'kubernetes.io/metadata.name',
        operator: 'NotIn',
        values: ['ops', 'kube-system', 'kube-node-lease'],
      },
    ]);
    expect(() => registration({ for: kind, namespaces: ['ops'] })).toThrow(/another namespace/);
  });

  test('of its CRDs', () => {
    expect(registration({ for: CustomResourceDefinition }).matchConditions[0].expression).toContain(
      'serviceaccount:ops:op',
    );
  });

  test('while a custom kind is checked in every namespace', () => {
    expect(registration({ for: App })).not.toHaveProperty('namespaceSelector');
  });
});

test.each([
  [{ image: '' }, /the image/],
  [{ image: 'a b' }, /the image/],
  [{ namespace: 'Ops' }, /"Ops" must be/],
  [{ replicas: 1.5 }, /replicas/],
  [{ webhookCertSecret: 'tls' }, /has no webhooks/],
])('%j is refused', (options, message) => {
  expect(() => manifestsOf(operatorOf({}), { ...placement, ...options })).toThrow(message);
});

test.each(['-health-probe-bind-address=:1', '--healthz-addr=:1'])(
  '%s is not passed on, as the probes would not follow it',
  async (flag) => {
    await expect(manifestsCommand('federation', [flag], { image: 'a' })).rejects.toThrow(
      /cannot be passed on/,
    );
  },
);

test("the Namespace is included, unless it is Kubernetes' own or unwanted", () => {
  const namespaceOf = (options) =>
    find(manifestsOf(operatorOf({}), { image: 'a', ...options }), 'Namespace')?.metadata.name;
  expect([{}, { namespace: 'default' }, { createNamespace: false }].map(namespaceOf)).toEqual([
    'op-system',
    undefined,
    undefined,
  ]);
});

test('several replicas get a disruption budget, and are spread', () => {
  const [one, two] = [1, 2].map((replicas) =>
    manifestsOf(operatorOf({}), { ...placement, replicas }),
  );
  const podOf = (manifests) => find(manifests, 'Deployment').spec.template;
  expect(find(one, 'PodDisruptionBudget')).toBeUndefined();
  expect(podOf(one).spec.topologySpreadConstraints).toBeUndefined();
  const selector = { matchLabels: podOf(two).metadata.labels };
  expect(find(two, 'PodDisruptionBudget').spec).toEqual({
    maxUnavailable: 1,
    selector,
    unhealthyPodEvictionPolicy: 'AlwaysAllow',
  });
  const preference = { whenUnsatisfiable: 'ScheduleAnyway', labelSelector: selector };
  expect(podOf(two).spec.topologySpreadConstraints).toMatchObject([preference, preference]);
});

test("the viewer and the editor cover the operator's own kinds, and cannot write a status", () => {
  const manifests = manifestsOf(operatorOf({ uses: [Secret] }), placement);
  const rulesOf = (name) =>
    (manifests.find(({ metadata }) => metadata.name === name)!.rules as PolicyRule[]).map(
      ({ resources, verbs }) => `${resources!.join()}: ${verbs.join(' ')}`,
    );
  expect(rulesOf('op-viewer')).toEqual(['apps: get list watch', 'apps/status: get']);
  expect(rulesOf('op-editor')).toEqual([
    'apps: get list watch create update patch delete deletecollection',
    'apps/status: get',
  ]);
});

test('federation may list inventories, as each controller that it starts does', () => {
  const { rules } = find(manifestsOf(federationOperator(), placement), 'ClusterRole');
  const rule = rules.find(({ resources }) => resources.includes('podtemplates'));
  expect(rule.verbs).toContain('list');
});
