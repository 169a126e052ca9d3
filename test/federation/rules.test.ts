import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { parseJson } from 'kubeloop';
import { ConfigMap, Namespace } from 'kubeloop/api/core/v1';
import { planReplicas } from 'kubeloop/federation';
import { describe, expect, test } from 'vitest';
import { nextStatus } from '../../src/operators/federation/rules/status.js';
import { changesBetween, describeChanges } from '../../src/cli/changes.js';
import { connectionOf } from '../../src/operators/federation/rules/cluster.js';
import { settingsOf } from '../../src/operators/federation/rules/config.js';
import { federatedObjectOf } from '../../src/operators/federation/rules/federate.js';
import { versionHashes } from '../../src/operators/federation/rules/hashes.js';
import { nextConditions } from '../../src/operators/federation/rules/health.js';
import { applyPatch } from '../../src/operators/federation/rules/json-patch.js';
import { selectorOverrides } from '../../src/operators/federation/rules/overrides.js';
import { place } from '../../src/operators/federation/rules/placement.js';
import { builderOf } from '../../src/operators/federation/rules/object-builder.js';
import { retain } from '../../src/operators/federation/rules/retention.js';
import { stagesOf } from '../../src/operators/federation/rules/stages.js';
import { loadOf, withReplicas } from '../../src/operators/federation/rules/scheduling.js';
import { RepairPacer } from '../../src/operators/federation/sync/repair-pacer.js';

const cases = (name) =>
  readFileSync(new URL(`../cases/${name}.jsonl`, import.meta.url), 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

const east = { name: 'east', labels: { region: 'us' } };
const west = { name: 'west', labels: { region: 'eu' } };

describe('planReplicas', () => {
  test.each(cases('replica-planner'))('$name', ({ plan, overflow, ...input }) => {
    expect(planReplicas(input)).toEqual({ plan, overflow });
  });

  test('keeps within every limit, whatever the order of the clusters', () => {
    const name = fc.constantFrom('a', 'b', 'c', 'constructor');
    const counts = fc.dictionary(name, fc.nat(30));
    const preference = fc
      .record({ weight: fc.nat(5), minReplicas: fc.nat(5), more: fc.option(fc.nat(20)) })
      .map(({ more, ...it }) => ({ ...it, maxReplicas: more ? it.minReplicas + more : undefined }));
    const input = fc.record({
      key: fc.string(),
      clusters: fc.uniqueArray(name),
      current: counts,
      capacity: counts,
      spec: fc.record({
        totalReplicas: fc.nat(60),
        rebalance: fc.boolean(),
        clusters: fc.dictionary(name, preference, { minKeys: 1 }),
      }),
    });
    fc.assert(
      fc.property(input, (given) => {
        const result = planReplicas(given);
        expect(planReplicas({ ...given, clusters: given.clusters.toReversed() })).toEqual(result);
        const [capacity, preferences] = [given.capacity, given.spec.clusters].map(
          (it) => new Map(Object.entries(it)),
        );
        let left = given.spec.totalReplicas;
        let hasRoom = false;
        for (const [cluster, count] of Object.entries(result.plan)) {
          const { maxReplicas = Infinity, weight = 0 } = preferences.get(cluster) ?? {};
          const most = Math.min(maxReplicas, capacity.get(cluster) ?? Infinity);
          expect(count >= 0 && count <= most).toBe(true);
          hasRoom ||= weight > 0 && count < most;
          left -= count;
        }
        expect(hasRoom ? left === 0 : left >= 0).toBe(true);
      }),
      { numRuns: 500 },
    );
  });

  test('takes 64-bit weights, and two billion running replicas', () => {
    const clusters = { a: { weight: 2n ** 60n }, b: { weight: 1 } };
    const input = { key: 'a/b', clusters: ['a', 'b'] };
    expect(planReplicas({ ...input, spec: { totalReplicas: 3, clusters } }).plan).toEqual({
      a: 3,
      b: 0,
    });
    const current = { a: 1e9, b: 1e9 };
    const { plan } = planReplicas({ ...input, current, spec: { totalReplicas: 2e9 + 2 } });
    expect(plan).toEqual({ a: 1e9 + 1, b: 1e9 + 1 });
  });
});

test.each(cases('version-hash'))(
  'hashes: $name',
  ({ object, templateVersion, overridesVersion }) => {
    expect(versionHashes(parseJson(object).spec)).toEqual({ templateVersion, overridesVersion });
  },
);

describe('placement', () => {
  const placed = (placement, limit = 'anywhere') => [
    ...place({ spec: { placement } }, limit, [east, west]),
  ];

  test.each([
    [undefined, []],
    [{ clusters: null, clusterSelector: null }, []],
    [{ clusterSelector: {} }, ['east', 'west']],
    [{ clusterSelector: { matchLabels: {} } }, ['east', 'west']],
    [{ clusterSelector: { matchLabels: { region: 'eu' } } }, ['west']],
    [{ clusters: [], clusterSelector: {} }, []],
    [{ clusters: [{ name: 'east' }, { name: 'moon' }], clusterSelector: {} }, ['east']],
  ])('%j', (placement, names) => {
    expect(placed(placement)).toEqual(names);
  });

  test("is narrowed by the namespace's", () => {
    const limit = { spec: { placement: { clusters: [{ name: 'west' }] } } };
    expect(placed({ clusterSelector: {} }, limit)).toEqual(['west']);
    expect(placed({ clusterSelector: {} }, 'nowhere')).toEqual([]);
  });

  test.each(['Near', 'Gt'])('refuses the operator %s', (operator) => {
    const matchExpressions = [{ key: 'a', operator, values: ['1'] }];
    expect(() => placed({ clusterSelector: { matchExpressions } })).toThrow('DoesNotExist');
  });

  test('puts each member in the first stage that takes it', () => {
    const stages = (text) =>
      stagesOf({ annotations: { 'kubeloop.dev/rollout-stages': text } }, [east, west]).map(
        ({ name, members }) => `${name}: ${members.map((it) => it.name).join()}`,
      );
    expect(stages('- {name: eu, clusterSelector: region=eu}\r\n- clusters: [west]')).toEqual([
      'eu: west',
      '2: ',
      'rest: east',
    ]);
    expect(stages('[{"clusters":[{"name":"east"}]}]')).toEqual(['1: east', 'rest: west']);
    expect(() => stages('- cluster: [east]')).toThrow('item 1: unknown field "cluster"');
    for (const [field, message] of [
      ['soak: 10', 'soak must be a duration'],
      ['soak: -1m', 'soak must be a duration'],
      ['soak: long', 'is not a duration'],
      ['approval: please', 'approval must be true or false'],
      ['onFailure: undo', 'onFailure must be halt or rollback'],
    ])
      expect(() => stages(`- {clusters: [east], ${field}}`)).toThrow(message);
    expect(() => stages('east')).toThrow('must be one YAML or JSON list');
  });
});

describe('overrides', () => {
  const patched = (override) => applyPatch({ a: { list: [1, 2] } }, [override]);

  test('no part of a value is quoted where a comma splits it', () => {
    const text = '- {clusterSelector: {}, clusterOverrides: [{path: /a, value: x,hunter2}]}';
    expect(() => selectorOverrides({ annotations: { 'kubeloop.dev/overrides': text } })).toThrow(
      /item 1: an override has op, path and value only; put text with commas in quotes$/,
    );
  });

  test.each([
    [
      { path: '/a/new', value: 1 },
      { list: [1, 2], new: 1 },
    ],
    [{ path: '/a/list' }, { list: null }],
    [{ path: '/a/list/-1', value: 9 }, { list: [1, 9] }],
    [{ op: 'add', path: '/a/list/-1', value: 9 }, { list: [1, 2, 9] }],
    [{ op: 'add', path: '/a/list/-', value: 9 }, { list: [1, 2, 9] }],
    [{ op: 'add', path: '/a/list/0', value: 9 }, { list: [9, 1, 2] }],
    [{ op: 'remove', path: 'x/a/list/0' }, { list: [2] }],
    [
      { path: '/a/x~1y~0', value: 2n ** 60n },
      { list: [1, 2], 'x/y~': 2n ** 60n },
    ],
  ])('applies %o', (override, a) => {
    expect(patched(override)).toEqual({ a });
  });

  test.each([
    [{ path: '/b/c' }, 'its parent is not there'],
    [{ path: '/constructor/prototype/x' }, 'its parent is not there'],
    [{ op: 'remove', path: '/a/b' }, 'no such field'],
    [{ path: '/a/list/2' }, 'the list has 2 items'],
    [{ path: 'a' }, 'starts with "/"'],
  ])('refuses %j', (override, message) => {
    expect(() => patched(override)).toThrow(message);
  });

  const builder = (...clusterOverrides) =>
    builderOf(
      { target: ConfigMap, retainFields: [] },
      {
        metadata: { namespace: 'shop', name: 'a' },
        spec: { overrides: [{ clusterName: 'east', clusterOverrides }] },
      },
    );

  test('cannot make a copy another object, or an unmanaged one', () => {
    expect(() => builder({ path: '/kind' })).toThrow('cannot be overridden');
    expect(() => builder({ path: '/data' }, { path: '/data' })).toThrow('twice');
    const renaming = builder({ path: '/metadata', value: { name: 'b' } });
    expect(() => renaming.build(east)).toThrow('changes metadata.name');
    expect(renaming.build(west).object.metadata.name).toBe('a');
    expect(() => builder({ path: '', value: { kind: 'Secret' } }).build(east)).toThrow(
      'changes kind',
    );
    const labels = { 'kubefed.io/managed': 'false' };
    expect(builder({ path: '/metadata', value: { labels } }).build(east).object.metadata).toEqual({
      namespace: 'shop',
      name: 'a',
      labels: { 'kubefed.io/managed': 'true' },
    });
  });

  test('a Namespace has no namespace, and a copy no finalizers', () => {
    const template = { metadata: { annotations: { a: 'b' }, finalizers: ['a/b'] } };
    const source = { metadata: { namespace: 'a', name: 'a' }, spec: { template } };
    const { hasFinalizers, build } = builderOf({ target: Namespace, retainFields: [] }, source);
    expect(hasFinalizers).toBe(true);
    expect(Object.keys(build(east).object.metadata)).toEqual(['name', 'labels', 'annotations']);
  });
});

test("a retained field has the member's value, or else the template's", () => {
  const live = { spec: { replicas: 0 }, hooks: [{ ca: 'a', url: 'x' }, { ca: 'b' }], args: [1] };
  const draft = { hooks: [{ url: 'y' }], args: [2, 3], paused: true };
  const fields = ['/spec/replicas', '/hooks/*/ca', '/args/*', '/paused', '/not/there'];
  expect(retain(draft, live, fields)).toEqual([
    '/spec/replicas',
    '/hooks/0/ca',
    '/args',
    '/paused',
  ]);
  expect(draft).toEqual({
    spec: { replicas: 0 },
    hooks: [{ url: 'y', ca: 'a' }],
    args: [1, 3],
    paused: true,
  });
});

describe('scheduling', () => {
  test('counts ready Pods, and those that have been unschedulable for a minute', () => {
    const pod = (phase, condition) => ({ status: { phase, conditions: [condition] } });
    const stuckSince = (time) =>
      pod('Pending', {
        type: 'PodScheduled',
        status: 'False',
        reason: 'Unschedulable',
        lastTransitionTime: time,
      });
    const pods = [
      pod('Running', { type: 'Ready', status: 'True' }),
      pod('Running', { type: 'Ready', status: 'False' }),
      stuckSince('2026-01-01T00:00:00Z'),
      stuckSince('2026-01-01T00:01:00Z'),
    ];
    expect(loadOf(4, pods, new Date('2026-01-01T00:01:30Z'))).toEqual({ current: 1, capacity: 3 });
  });

  test('keeps other overrides and their order, and writes only a change', () => {
    const [replicas, paused] = [
      (value) => ({ path: '/spec/replicas', value }),
      { path: '/spec/paused' },
    ];
    const overrides = [
      { clusterName: 'z', clusterOverrides: [replicas(1), paused] },
      { clusterName: 'old', clusterOverrides: [replicas(1)] },
    ];
    const counts = new Map(Object.entries({ z: 2, a: 0 }));
    const next = withReplicas({ overrides }, counts);
    expect(next).toEqual({
      placement: { clusters: [{ name: 'a' }, { name: 'z' }] },
      overrides: [
        { clusterName: 'z', clusterOverrides: [replicas(2), paused] },
        { clusterName: 'a', clusterOverrides: [replicas(0)] },
      ],
    });
    expect(
      withReplicas({ ...next, overrides: next.overrides.toReversed() }, counts),
    ).toBeUndefined();
  });
});

describe('clusters', () => {
  test('only contrary probes in a row change readiness', () => {
    const thresholds = { failureThreshold: 3, successThreshold: 2 };
    let [cluster, count] = [{}, undefined];
    const results = { y: 'ready', n: 'offline', m: 'malformed', u: 'unhealthy' };
    const seen = 'yyyynnynmuyny'
      .concat('y')
      .split('')
      .map((letter) => {
        const { conditions, contrary } = nextConditions(
          cluster,
          { result: results[letter] },
          count,
          thresholds,
          new Date(),
        );
        [cluster, count] = [{ status: { conditions } }, contrary];
        return conditions[0].reason === 'ClusterReady' ? 'y' : 'n';
      });
    expect(seen.join('')).toBe('yyyyyyyyynnnny');
  });

  test('a connection keeps its proxy, and skips only the checks that are named', () => {
    const connect = (spec, token = 'abc\r\n') =>
      connectionOf(
        {
          metadata: { name: 'a' },
          spec: { apiEndpoint: 'a.test:6443', secretRef: { name: 's' }, ...spec },
        },
        { data: { token: btoa(token) } },
      );
    expect(
      connect({ disabledTLSValidations: ['SubjectName'], proxyURL: 'socks5://p.test' }),
    ).toEqual({
      server: 'https://a.test:6443',
      tls: { skip: ['name'] },
      proxyUrl: 'socks5://p.test',
      credentials: { token: 'abc' },
    });
    expect(() => connect({}, '')).toThrow('needs the key "token"');
    expect(() => connect({ caBundle: 'AAAA' })).toThrow('caBundle');
    expect(() => connect({ proxyURL: 'ftp://me:hunter2@p.test' })).toThrow(
      /^(?!.*hunter2).*proxyURL/,
    );
  });
});

test.each([
  [{ scope: 'Galaxy' }, 'spec.scope: Unsupported value'],
  [{ leaderElect: { resourceLock: 'leases' } }, 'resourceLock: Unsupported value'],
  [{ leaderElect: { leaseDuration: '10s' } }, 'greater than renewDeadline'],
  [{ leaderElect: { retryPeriod: '9s' } }, '1.2 times retryPeriod'],
  [{ clusterHealthCheck: { period: '10' } }, 'period: Invalid value'],
  [{ clusterHealthCheck: { failureThreshold: 0 } }, 'greater than 0'],
  [{ featureGates: [{ name: 'Warp', configuration: 'Enabled' }] }, 'Unsupported value: "Warp"'],
])('a config with %j is refused', (spec, message) => {
  expect(() => settingsOf({ scope: 'Cluster', ...spec })).toThrow(message);
});

test('a copy gets five repairs at once, and then one in ten seconds', () => {
  const pacer = new RepairPacer();
  const repair = (copy, now) => pacer.wait(copy, now) || (pacer.take(copy, now), 0);
  expect([0, 0, 0, 0, 0, 0, 4000, 10_000, 10_000].map((now) => repair('a', now))).toEqual([
    0, 0, 0, 0, 0, 10_000, 6000, 0, 10_000,
  ]);
  expect(repair('b', 10_000)).toBe(0);
});

test('federating leaves out what a cluster assigned', () => {
  const template = (kind, rest) =>
    federatedObjectOf({
      apiVersion: 'v1',
      kind,
      metadata: { name: 'a', uid: 'x' },
      status: {},
      ...rest,
    }).spec.template;
  const spec = {
    clusterIP: '10.0.0.1',
    clusterIPs: ['10.0.0.1'],
    ports: [{ port: 1, nodePort: 2 }],
  };
  const apiVersion = 'v1';
  expect(template('Service', { spec })).toEqual({ apiVersion, spec: { ports: [{ port: 1 }] } });
  for (const stated of [{ clusterIP: 'None' }, { ports: spec.ports }])
    expect(template('Service', { spec: stated }).spec).toEqual(stated);
  const ports = [{ port: 1, protocol: 'TCP', nodePort: 2 }];
  const fieldsV1 = {
    'f:spec': { 'f:ports': { 'k:{"port":1,"protocol":"TCP"}': { 'f:nodePort': {} } } },
  };
  const annotations = { a: 'b', 'kubectl.kubernetes.io/last-applied-configuration': '{}' };
  const metadata = { name: 'a', annotations, managedFields: [{ fieldsV1 }] };
  expect(template('Service', { metadata, spec: { ...spec, ports } })).toEqual({
    apiVersion,
    metadata: { annotations: { a: 'b' } },
    spec: { ports },
  });
  expect(() => template('FederatedJob', { spec: { placement: {} } })).toThrow('already');
  expect(template('ServiceAccount', { secrets: [{}] })).toEqual({ apiVersion });
});

test("a preview hides a Secret's values", () => {
  const [before, after] = ['a', 'b'].map((it) => ({
    kind: 'Secret',
    type: it,
    data: { 'x/y': it },
  }));
  expect(describeChanges(changesBetween(before, after))).toEqual([
    '- /type: "a"',
    '+ /type: "b"',
    '- /data/x~1y: (hidden)',
    '+ /data/x~1y: (hidden)',
  ]);
});

test("a null in a member's status, which a write drops, is no news", () => {
  const entry = (condition) => [{ name: 'east', remoteStatus: { conditions: [condition] } }];
  const object = { metadata: { generation: 1 } };
  const status = nextStatus(object, undefined, entry({ type: 'Ready' }), new Date());
  const seen = entry({ type: 'Ready', lastProbeTime: null });
  expect(nextStatus({ ...object, status }, undefined, seen, new Date())).toBeUndefined();
});
