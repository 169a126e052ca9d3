import { computeStatus } from 'kubeloop/status';
import { parseYaml, stringifyYaml } from 'kubeloop/yaml';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { dependenciesOf } from '../../src/operators/federation/policy/dependencies.js';
import {
  choosePolicy,
  isTemplate,
  kindKeysOf,
  overrideRulesFor,
  overrideWaitOf,
} from '../../src/operators/federation/policy/match.js';
import { refusalOf } from '../../src/operators/federation/policy/refusals.js';
import { sumStatus } from '../../src/operators/federation/policy/sum-status.js';
import { templateOf } from '../../src/operators/federation/policy/template.js';
import { matchesAffinity } from '../../src/operators/federation/rules/affinity.js';
import { overrideImage } from '../../src/operators/federation/rules/image.js';
import { copyOf, pointerOf } from '../../src/operators/federation/rules/json.js';
import {
  applyOverrideRules,
  memberInputsOf,
} from '../../src/operators/federation/rules/overriders.js';

const seeded = { seed: 1, numRuns: 200 };
const object = (apiVersion, kind, metadata = {}, more = {}) => ({
  apiVersion,
  kind,
  metadata: { namespace: 'shop', name: 'web', labels: { tier: 'web' }, ...metadata },
  ...more,
});
const web = object('apps/v1', 'Deployment');
const byKind = { apiVersion: 'apps/v1', kind: 'Deployment' };
const byLabel = { ...byKind, labelSelector: { matchLabels: { tier: 'web' } } };
const byName = { ...byKind, name: 'web' };
const policyOf =
  (kind, namespace?) =>
  (name, selector, spec = {}) => ({
    kind,
    metadata: { name, namespace },
    spec: { resourceSelectors: selector && [selector], ...spec },
  });
const pp = policyOf('PropagationPolicy', 'shop');
const cpp = policyOf('ClusterPropagationPolicy');
const op = policyOf('OverridePolicy', 'shop');
const cop = policyOf('ClusterOverridePolicy');
const east = { name: 'east', labels: { 'topology.kubernetes.io/region': 'us', tier: 'gold' } };

describe('choosing a policy', () => {
  const chosen = (policies, holder?, template = web) =>
    choosePolicy(template, policies, holder && { kind: holder.kind, name: holder.metadata.name })
      ?.metadata.name;

  test('scope, priority, selector and name decide, in any order of the list', () => {
    const ranked = [
      pp('high', byKind, { priority: 1 }),
      pp('named', byName),
      pp('labelled', byLabel),
      pp('a', byKind),
      pp('b', byKind),
      pp('low', byName, { priority: -1 }),
      cpp('cluster', byName, { priority: 9 }),
    ];
    fc.assert(
      fc.property(fc.shuffledSubarray(ranked), (some) => {
        expect(chosen(some)).toBe(ranked.find((it) => some.includes(it))?.metadata.name);
      }),
      seeded,
    );
  });

  test('a claim stands while its policy selects the object, or has a mistake', () => {
    const better = pp('better', byName, { priority: 5 });
    const holding = (selector) => chosen([cpp('old', selector), better], cpp('old', byKind));
    const mistaken = {
      ...byKind,
      labelSelector: { matchExpressions: [{ key: 'a', operator: 'Is' }] },
    };
    expect([byKind, mistaken, { ...byKind, name: 'api' }].map(holding)).toEqual([
      'old',
      'old',
      'better',
    ]);
    expect(chosen([pp('new', mistaken)])).toBeUndefined();
  });

  test.each([
    [pp('old', byKind), pp, 1, byName, 'new'],
    [pp('old', byKind), pp, 0, byName, 'old'],
    [pp('old', byKind), pp, 1, byKind, 'old'],
    [pp('old', byKind), cpp, 1, byName, 'old'],
    [cpp('old', byKind), cpp, 1, byName, 'new'],
    [cpp('old', byKind), pp, -1, byName, 'new'],
  ])('pre-emption %#', (holder, make, priority, selector, winner) => {
    const rival = make('new', selector, { priority, preemption: 'Always' });
    expect(chosen([holder, rival], holder)).toBe(winner);
  });

  test('a namespaced policy reaches no other namespace, and no cluster-scoped object', () => {
    const elsewhere = object('apps/v1', 'Deployment', { namespace: 'bank' });
    const selector = { ...byKind, namespace: 'bank' };
    expect(chosen([pp('a', selector), pp('b', byKind)], undefined, elsewhere)).toBeUndefined();
    expect(chosen([cpp('a', selector)], undefined, elsewhere)).toBe('a');
    const namespace = object('v1', 'Namespace', { namespace: undefined, name: 'shop' });
    expect(
      chosen([pp('a', { apiVersion: 'v1', kind: 'Namespace' })], undefined, namespace),
    ).toBeUndefined();
  });

  test('what a controller made is selected only by name', () => {
    const child = object('apps/v1', 'Deployment', { ownerReferences: [{ controller: true }] });
    const choices = [byKind, byLabel, byName].map((it) => chosen([pp('a', it)], undefined, child));
    expect(choices).toEqual([undefined, undefined, 'a']);
  });

  test('the group counts, and the version does not', () => {
    expect(chosen([pp('a', { ...byKind, apiVersion: 'apps/v2' })])).toBe('a');
    expect(chosen([pp('a', { ...byKind, apiVersion: 'example.com/v1' })])).toBeUndefined();
    const resourceSelectors = [byKind, byName, { apiVersion: 'v1', kind: 'Secret' }];
    expect(kindKeysOf(pp('a', byKind, { resourceSelectors }))).toEqual([
      'apps/Deployment',
      '/Secret',
    ]);
  });

  test("the hub's own objects are no templates", () => {
    const own = [
      object('v1', 'Secret', { namespace: 'fleet' }),
      object('v1', 'Secret', { namespace: 'kube-system' }),
      object('v1', 'Secret', {}, { type: 'kubernetes.io/service-account-token' }),
      object('v1', 'Namespace', { namespace: undefined, name: 'fleet' }),
      object('v1', 'ConfigMap', { name: 'kube-root-ca.crt' }),
      object('v1', 'ConfigMap', { labels: { 'kubefed.io/managed': 'true' } }),
      object('v1', 'ServiceAccount', { name: 'default' }),
      object('v1', 'Service', { namespace: 'default', name: 'kubernetes' }),
      object('coordination.k8s.io/v1', 'Lease'),
      object('policy.karmada.io/v1alpha1', 'OverridePolicy'),
      object('types.kubefed.io/v1beta1', 'FederatedSecret'),
      object('kubeloop.dev/v1alpha1', 'PolicyBinding'),
    ];
    expect([...own, web].filter((it) => isTemplate(it, 'fleet'))).toEqual([web]);
  });

  test('it waits for the overrides of its own scope', () => {
    const spec = { dependentOverrides: ['images'] };
    const [own, wide] = [op('images'), cop('images')];
    expect(overrideWaitOf(pp('a', byKind, spec), [wide])).toMatch(/for OverridePolicy images/);
    expect(overrideWaitOf(pp('a', byKind, spec), [own])).toBeUndefined();
    expect(overrideWaitOf(cpp('a', byKind, spec), [own])).toMatch(/ClusterOverridePolicy images/);
    expect(overrideWaitOf(cpp('a', byKind, spec), [wide])).toBeUndefined();
  });
});

test.each([
  [{}, true],
  [{ clusterNames: [] }, true],
  [{ clusterNames: ['east'], exclude: ['east'] }, false],
  [{ clusterNames: ['east'], labelSelector: { matchLabels: { tier: 'tin' } } }, false],
  [
    { fieldSelector: { matchExpressions: [{ key: 'region', operator: 'In', values: ['us'] }] } },
    true,
  ],
  [
    { fieldSelector: { matchExpressions: [{ key: 'zone', operator: 'In', values: ['a'] }] } },
    false,
  ],
  [
    { fieldSelector: { matchExpressions: [{ key: 'zone', operator: 'NotIn', values: ['a'] }] } },
    true,
  ],
])('affinity %j', (affinity, matches) => {
  expect(matchesAffinity(affinity, east)).toBe(matches);
});

describe('refusals', () => {
  const placed = (placement) => pp('a', byKind, { placement });
  const overriding = (overriders) => op('a', byKind, { overrideRules: [{ overriders }] });
  const text = (value) => overriding({ plaintext: [{ path: '/a', operator: 'add', value }] });

  test.each([
    [pp('a', { ...byKind, namespace: 'bank' }), 'resourceSelectors[0].namespace'],
    [pp('a', { apiVersion: 'v1', kind: 'Event' }), 'never propagated'],
    [pp('a', byKind, { preemption: 'Always' }), 'resourceSelectors[0].name: Required'],
    [pp('a', byKind, { schedulerName: 'mine' }), 'schedulerName'],
    [pp('a', byKind, { failover: { application: { purgeMode: 'Never' } } }), 'purgeMode'],
    [pp('a', byKind, { failover: { cluster: { purgeMode: 'Immediately' } } }), 'Unsupported value'],
    [pp('a', { ...byKind, annotationSelector: {} }), '[0].annotationSelector: Forbidden'],
    [overriding({ envOverrider: [{}] }), 'overrideRules[0].overriders.envOverrider: Forbidden'],
    [{ ...pp('a'), spec: undefined }, 'spec: Required'],
    [placed({ clusterAffinity: {}, clusterAffinities: [{ affinityName: 'a' }] }), 'not both'],
    [placed({ clusterAffinities: [{ affinityName: 'a' }, { affinityName: 'a' }] }), 'unique'],
    [placed({ clusterAffinities: [{ affinityName: 'a', overflowAffinities: [{}] }] }), 'overflow'],
    [
      placed({ clusterAffinity: { fieldSelector: { matchExpressions: [{ key: 'rack' }] } } }),
      '.key',
    ],
    [placed({ clusterTolerations: [{ operator: 'Gt' }] }), 'operator: Unsupported'],
    [placed({ spreadConstraints: [{ minGroups: 3, maxGroups: 2 }] }), 'maxGroups'],
    [
      placed({ spreadConstraints: [{ spreadByField: 'zone' }, { spreadByLabel: 'a' }] }),
      'one field',
    ],
    [op('a', { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'Role' }), 'RBAC'],
    [op('a', byKind, { overrideRules: [{ overriders: {} }], targetCluster: {} }), 'move'],
    [overriding({ plaintext: [{ path: 'spec/replicas' }] }), 'JSON pointer'],
    [overriding({ plaintext: [{ path: '/metadata/name' }] }), 'cannot be overridden'],
    [overriding({ fieldOverrider: [{ fieldPath: '/data/a' }] }), 'either json or yaml'],
    [text('${kubeloop.member.nmae}'), 'the variables are'],
    [text('${kubeloop.member.name'), 'the variables are'],
    [text({ '${kubeloop.member.name}': 1 }), 'not in a path, a name or a key'],
  ])('%# names %s', (policy, field) => {
    expect(refusalOf(policy)).toContain(field);
  });

  test("a policy needs none of Karmada's defaults", () => {
    const placement = { spreadConstraints: [{}], replicaScheduling: {} };
    const failover = { application: { decisionConditions: {} }, cluster: {} };
    expect(refusalOf(pp('a', byKind, { placement, failover }))).toBeUndefined();
    expect(refusalOf(op('a'))).toBeUndefined();
  });
});

describe('overrides', () => {
  const container = { name: 'web', image: 'web:1', args: ['-a', '-b'] };
  const podSpec = {
    initContainers: [container],
    containers: [container, { ...container, name: 'log' }],
  };
  const workload = { ...web, spec: { template: { spec: podSpec } } };
  const applied = (overriders, to = workload, member = east) =>
    applyOverrideRules(JSON.parse(JSON.stringify(to)), [{ overriders, source: 'P' }], member);
  const configMap = (text) => object('v1', 'ConfigMap', {}, { data: { 'a/b': text } });
  const inField = (format, value) => ({
    fieldOverrider: [
      { fieldPath: '/data/a~1b', [format]: [{ subPath: '/db/host', operator: 'replace', value }] },
    ],
  });
  const labelling = { overriders: { labelsOverrider: [{ operator: 'add', value: { a: 'b' } }] } };

  test('apply from the widest policy to the closest', () => {
    const policies = [
      op('a', byName, labelling),
      op('c', undefined, labelling),
      op('b', byKind, labelling),
      cop('z', byName, labelling),
    ];
    expect(overrideRulesFor(web, policies).rules.map(({ source }) => source)).toEqual([
      'ClusterOverridePolicy z',
      ...['b', 'c', 'a'].map((it) => `OverridePolicy shop/${it}`),
    ]);
  });

  test('a namespaced one with no selectors changes no RBAC object', () => {
    const role = object('rbac.authorization.k8s.io/v1', 'RoleBinding');
    const images = { overriders: { imageOverrider: [{ component: 'Tag', operator: 'remove' }] } };
    expect(overrideRulesFor(role, [op('all', undefined, labelling)])).toEqual({
      rules: [],
      refusal: expect.stringMatching(/shop\/all is refused here: .* RBAC/),
    });
    expect(overrideRulesFor(role, [op('all', undefined, images)])).toEqual({ rules: [] });
    expect(overrideRulesFor(role, [cop('all', undefined, labelling)]).rules).toHaveLength(1);
  });

  const digest = `sha256:${'a'.repeat(64)}`;
  test.each([
    ['team/web:1', 'Registry', 'replace', 'mirror.example:5000', 'mirror.example:5000/team/web:1'],
    ['localhost/web', 'Registry', 'remove', '', 'web'],
    ['a.example/web', 'Registry', 'add', '.cn', 'a.example.cn/web'],
    [`a.example/web:1@${digest}`, 'Registry', 'replace', 'b.example', `b.example/web:1@${digest}`],
    ['a.example:5000/team/web', 'Repository', 'replace', 'api', 'a.example:5000/api'],
    ['web:1', 'Tag', 'add', '-arm', 'web:1-arm'],
    [`web:1@${digest}`, 'Tag', 'replace', '2', 'web:2'],
    ['web:1', 'Tag', 'replace', digest, `web@${digest}`],
    [`web@${digest}`, 'Tag', 'remove', '', 'web'],
  ])('%s with its %s: %s %s', (image, component, operator, value, result) => {
    expect(overrideImage(image, { component, operator, value })).toBe(result);
  });

  test('images, commands and arguments are those of the containers', () => {
    const { spec } = applied({
      imageOverrider: [{ component: 'Tag', operator: 'replace', value: '2' }],
      commandOverrider: [{ containerName: 'web', operator: 'add', value: ['run'] }],
      argsOverrider: [{ containerName: 'web', operator: 'remove', value: ['-a'] }],
    }).spec.template;
    expect(spec).toEqual({
      initContainers: [container],
      containers: [
        { name: 'web', image: 'web:2', command: ['run'], args: ['-b'] },
        { ...container, name: 'log', image: 'web:2' },
      ],
    });
    const predicate = { path: '/spec/template/spec/initContainers/0/image' };
    const one = applied({ imageOverrider: [{ component: 'Tag', operator: 'remove', predicate }] });
    expect(one.spec.template.spec).toEqual({
      ...podSpec,
      initContainers: [{ ...container, image: 'web' }],
    });
  });

  test.each([
    ['apps.kruise.io/v1beta1', 'StatefulSet', 'web:2'],
    ['argoproj.io/v1alpha1', 'Rollout', 'web:1'],
    ['v1', 'ReplicationController', 'web:1'],
  ])('without a predicate, the image of a %s %s becomes %s', (apiVersion, kind, image) => {
    const imageOverrider = [{ component: 'Tag', operator: 'replace', value: '2' }];
    const { spec } = applied({ imageOverrider }, { ...workload, apiVersion, kind });
    expect(spec.template.spec.containers[0].image).toBe(image);
  });

  test('labels and annotations, before plaintext', () => {
    const { metadata } = applied({
      plaintext: [{ path: '/metadata/annotations/a~1b', operator: 'add', value: 'last' }],
      labelsOverrider: [
        { operator: 'replace', value: { tier: 'db', absent: 'x' } },
        { operator: 'remove', value: { other: '' } },
      ],
      annotationsOverrider: [{ operator: 'add', value: { 'a/b': 'first', c: 'd' } }],
    });
    expect([metadata.labels, metadata.annotations]).toEqual([
      { tier: 'db' },
      { 'a/b': 'last', c: 'd' },
    ]);
  });

  test("a member's name and labels are put in as text, and nothing else is touched", () => {
    const kept = '${HOME} {{ .Name }} $(POD) $$ ${member.name}';
    const value = [
      '${kubeloop.member.name}/${kubeloop.member.labels.topology.kubernetes.io/region}',
      '$${kubeloop.member.name}',
      kept,
    ];
    const overriders = { plaintext: [{ path: '/x', operator: 'add', value }] };
    expect(applied(overriders).x).toEqual(['east/us', '${kubeloop.member.name}', kept]);
    const west = { name: 'west', labels: {} };
    expect(() => applied(overriders, workload, west)).toThrow(
      'P: member west has no label topology.kubernetes.io/region',
    );
    const rules = [{ overriders }, { overriders: {}, targetCluster: { exclude: ['west'] } }];
    expect([east, west].map((it) => memberInputsOf(rules, it))).toEqual([
      [['east', 'us'], []],
      [['west', null], false],
    ]);
  });

  test('any label stays one text inside YAML and JSON', () => {
    const texts = fc.oneof(
      fc.string(),
      fc.constantFrom('no', '010', 'a: b', '$&', '${kubeloop.member.name}'),
    );
    fc.assert(
      fc.property(texts, fc.constantFrom('json', 'yaml'), (tier, format) => {
        const before = configMap('{"db": {"host": "x", "id": 9007199254740993}}');
        const overriders = inField(format, '${kubeloop.member.labels.tier}');
        const { data } = applied(overriders, before, { name: 'east', labels: { tier } });
        expect(parseYaml(data['a/b'])).toEqual([{ db: { host: tier, id: 9007199254740993n } }]);
      }),
      seeded,
    );
  });

  test('a document saved on Windows gives the same result', () => {
    const results = ['# note\ndb:\n  host: x\n', '\ufeff---\r\n# note\r\ndb:\r\n  host: x\r\n'].map(
      (it) => applied(inField('yaml', 'here'), configMap(it)).data['a/b'],
    );
    expect(results).toEqual(Array(2).fill('# note\ndb:\n  host: here\n'));
  });

  const patchedYaml = (text, ...patches) => {
    const yaml = patches.map(([operator, subPath, value]) => ({ operator, subPath, value }));
    const fieldOverrider = [{ fieldPath: '/data/a~1b', yaml }];
    return applied({ fieldOverrider }, configMap(text)).data['a/b'];
  };

  test('the rest of a YAML document stays as it was written', () => {
    const rest = [
      '#cloud-config',
      'version: 1.10 # not 1.1',
      'on: yes',
      '10: [0644, 1e3, 0x1F, ~, 2001-01-01, 12:30]',
      '2:',
      'list:',
      '  - ',
      "  - '1'",
      'ref: !Ref name',
      'escaped: "\\u0085\\u007f"',
      'script: |',
      '  run',
      '',
    ].join('\n');
    expect(patchedYaml(`${rest}host: x\n`, ['replace', '/host', 'no'])).toBe(`${rest}host: "no"\n`);
  });

  test.each([
    ['a: [1.1, 1.10]', ['remove', '/a/0'], 'a: [1.10]\n'],
    ['a: [1.10]', ['add', '/a/-', 'b, c'], 'a: [1.10, "b, c"]\n'],
    ['on: 1', ['replace', '/on', { y: 1.5 }], 'on:\n  "y": 1.5\n'],
    ['a: &a {v: 1.10}\nb: *a', ['add', '/a/w', 1], 'a: {v: 1.10, w: 1}\nb: {v: 1.10}\n'],
    [
      'a: &a {v: 1.10, w: 1, x: 1}\nb: {w: 2, <<: *a}',
      ['remove', '/b/x'],
      'a: {v: 1.10, w: 1, x: 1}\nb: {w: 2, v: 1.10}\n',
    ],
    ['a: &a\nb: [*a]', ['remove', '/a'], 'b: [null]\n'],
    ['a: [2001:db8::]\nb: "c\nd"', ['add', '/e', null], 'a: ["2001:db8::"]\nb: "c d"\ne: null\n'],
    ['{\n\t"a": 1.10\n}', ['add', '/b', true], '{"a": 1.10, b: true}\n'],
    ['---\n---\na: 1.10\n---\n', ['add', '/b', 1], 'a: 1.10\nb: 1\n'],
    ['a: |- # none\nb: 1', ['remove', '/b'], 'a: "" # none\n'],
    ['a: {b: }', ['add', '/a/c', 1], 'a: {b: null, c: 1}\n'],
    ['', ['add', '/a', 1], 'a: 1\n'],
  ])('YAML %j with %j', (text, patch, result) => {
    expect(patchedYaml(text, patch)).toBe(result);
  });

  test('any value in YAML is read back as it was, or as it was given', () => {
    const texts = fc.string({ unit: fc.constantFrom(...'a1 \n\t:#-,["\'\\\u0085'.split('')) });
    const values = fc.oneof(texts, fc.jsonValue({ maxDepth: 2 }).map(copyOf));
    fc.assert(
      fc.property(values, texts, values, (kept, key, value) => {
        const text = `${stringifyYaml([{ kept, block: { kept } }])}flow: []\n`;
        const added = ['/block/new', '/flow/-'].map((path) => ['add', path, { [key]: value }]);
        expect(
          parseYaml(patchedYaml(text, ...added, ['add', pointerOf([`${key}x`]), value])),
        ).toEqual(
          parseYaml(
            stringifyYaml([
              {
                kept,
                block: { kept, new: { [key]: value } },
                flow: [{ [key]: value }],
                [`${key}x`]: value,
              },
            ]),
          ),
        );
      }),
      { ...seeded, numRuns: 50 },
    );
  });

  test.each([
    [inField('json', 'hunter2'), '{"hunter2', /no valid JSON/],
    [inField('yaml', 'hunter2'), 'a: [hunter2', /its YAML, line 1/],
    [inField('yaml', 'hunter2'), 'a: hunter2\n---\nb: 1', /more than one/],
    [inField('yaml', 'hunter2'), 'hunter2', /its parent is not there/],
    [inField('yaml', 'hunter2'), undefined, /no text there/],
    [
      {
        imageOverrider: [
          {
            component: 'Tag',
            operator: 'add',
            value: ' hunter2',
            predicate: { path: '/data/a~1b' },
          },
        ],
      },
      'hunter2',
      /neither a tag/,
    ],
  ])('failure %# names the policy and quotes no value', (overriders, text, cause) => {
    const attempt = () => applied(overriders, configMap(text));
    expect(attempt).toThrow(cause);
    expect(attempt).toThrow(/^P: cannot change "\/data\/a~1b"(?!.*hunter2)/);
  });
});

test('dependencies are what a Pod template or an Ingress names', () => {
  const spec = {
    serviceAccountName: 'runner',
    imagePullSecrets: [{ name: 'pull' }],
    initContainers: [{ envFrom: [{ configMapRef: { name: 'env' } }] }],
    containers: [{ env: [{ valueFrom: { secretKeyRef: { name: 'pull' } } }, { value: 'x' }] }],
    volumes: [
      { name: 'a', secret: { secretName: 'tls' } },
      { name: 'b', csi: { nodePublishSecretRef: { name: 'csi' } } },
      { name: 'c', projected: { sources: [{ configMap: { name: 'kube-root-ca.crt' } }] } },
      { name: 'data', persistentVolumeClaim: { claimName: 'data' } },
    ],
  };
  const names = (apiVersion, kind, spec) =>
    dependenciesOf({ apiVersion, kind, spec }).map((it) => `${it.kind}/${it.name}`);
  const common = [
    'ServiceAccount/runner',
    'Secret/pull',
    'ConfigMap/env',
    'Secret/tls',
    'Secret/csi',
  ];
  const template = { spec };
  expect(names('batch/v1', 'CronJob', { jobTemplate: { spec: { template } } })).toEqual([
    ...common,
    'PersistentVolumeClaim/data',
  ]);
  const volumeClaimTemplates = [{ metadata: { name: 'data' } }];
  expect(names('apps/v1', 'StatefulSet', { template, volumeClaimTemplates })).toEqual(common);
  expect(names('networking.k8s.io/v1', 'Ingress', { tls: [{ secretName: 'a' }, {}] })).toEqual([
    'Secret/a',
  ]);
  expect(names('argoproj.io/v1alpha1', 'Rollout', { template, volumeClaimTemplates })).toEqual(
    common,
  );
  expect(names('example.com/v1', 'Database', { serviceAccountName: 'runner' })).toEqual([]);
});

test('a ServiceAccount keeps the Secrets that its author named', () => {
  const named = (...names) => names.map((name) => ({ name }));
  const account = object(
    'v1',
    'ServiceAccount',
    {},
    {
      secrets: named('web-token-x7k2p', 'git', 'web-token-admin', 'web-dockercfg-9zq4m'),
      imagePullSecrets: named('web-dockercfg-9zq4m'),
    },
  );
  const { secrets, imagePullSecrets } = templateOf(account);
  expect([secrets, imagePullSecrets]).toEqual([named('git', 'web-token-admin'), undefined]);
});

describe('a summed status', () => {
  const good = (copy) => ({ copy, isInSync: true, isHealthy: true });
  const [unread, paused] = [false, true].map((isPaused) => ({ isPaused }));
  const balancer = (...ips) =>
    object(
      'v1',
      'Service',
      {},
      {
        spec: { type: 'LoadBalancer', clusterIP: '10.0.0.1' },
        status: { loadBalancer: { ingress: ips.map((ip) => ({ ip })) } },
      },
    );
  const a = good(balancer('a'));

  test.each([
    ['all answer', [a], true, ['a'], 'Current'],
    ['one of two is down', [a, unread], true, ['a'], 'InProgress'],
    ['one is paused', [a, paused], true, ['a', 'b'], 'InProgress'],
    ['most are down', [a, unread, unread], true, ['a', 'b'], 'InProgress'],
    ['the policy is refused', [], false, ['a', 'b'], 'InProgress'],
  ])('has the right addresses when %s', (_, copies, isScheduled, ips, verdict) => {
    const template = balancer('a', 'b');
    const status = sumStatus(template, copies, isScheduled);
    expect(status.loadBalancer).toEqual(balancer(...ips).status.loadBalancer);
    expect(computeStatus({ ...template, status }).status).toBe(verdict);
  });

  test('keeps no condition of a load balancer for a Service that is none any more', () => {
    const status = sumStatus(balancer(), [unread], true);
    const template = { ...balancer(), spec: { type: 'ClusterIP' }, status };
    expect(sumStatus(template, [a], true)).toEqual({ conditions: [] });
  });

  test('has a Job that started in progress while a member is down', () => {
    const job = object('batch/v1', 'Job', {}, { status: { startTime: '2026-01-01T00:00:00Z' } });
    const verdicts = [[good(job)], [good(job), unread]].map(
      (copies) => computeStatus({ ...job, status: sumStatus(job, copies, true) }).status,
    );
    expect(verdicts).toEqual(['Current', 'InProgress']);
  });

  test('has no Pod succeed while one is lost', () => {
    const pod = (phase) => object('v1', 'Pod', {}, { status: { phase } });
    const copies = ['Succeeded', 'Unknown'].map((it) => good(pod(it)));
    expect(sumStatus(pod('Running'), copies, true).phase).toBe('Pending');
  });
});

test('a summed workload is Current when every copy is, and only then', () => {
  const copyOf = (kind, replicas, state) => {
    const ready = state === 'unready' ? replicas - 1 : replicas;
    const copy = object(
      'apps/v1',
      kind,
      { generation: 2 },
      {
        spec: { replicas },
        status: {
          observedGeneration: state === 'unobserved' ? 1 : 2,
          replicas,
          ...Object.fromEntries(
            ['updated', 'current', 'fullyLabeled'].map((it) => [`${it}Replicas`, replicas]),
          ),
          readyReplicas: ready,
          availableReplicas: ready,
          conditions: [{ type: 'Available', status: 'True' }],
        },
      },
    );
    return {
      copy: state === 'missing' ? undefined : copy,
      isInSync: state !== 'behind',
      isHealthy: state === 'good' || state === 'behind',
    };
  };
  const faults = fc.constantFrom('unready', 'unobserved', 'missing', 'behind');
  const state = fc.oneof(
    { arbitrary: fc.constant('good'), weight: 4 },
    { arbitrary: faults, weight: 1 },
  );
  const count = fc.integer({ min: 1, max: 9 });
  const kinds = fc.constantFrom('Deployment', 'StatefulSet', 'ReplicaSet');
  fc.assert(
    fc.property(
      kinds,
      count,
      count,
      fc.array(fc.tuple(count, state), { maxLength: 3 }),
      fc.boolean(),
      (kind, generation, replicas, members, isScheduled) => {
        const template = object(
          'apps/v1',
          kind,
          { generation },
          { spec: { replicas, progressDeadlineSeconds: 600 } },
        );
        const status = sumStatus(
          template,
          members.map((it) => copyOf(kind, ...it)),
          isScheduled,
        );
        const isGood =
          isScheduled && members.length > 0 && members.every(([, it]) => it === 'good');
        expect(computeStatus({ ...template, status }, { kstatusOnly: true }).status).toBe(
          isGood ? 'Current' : 'InProgress',
        );
        expect(status.readyReplicas).toBeLessThanOrEqual(status.replicas);
      },
    ),
    seeded,
  );
});
