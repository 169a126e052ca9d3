import fc from 'fast-check';
import { KubeloopError } from 'kubeloop';
import { computeStatus, readStatusRules, type StatusRule } from 'kubeloop/status';
import { parseYaml } from 'kubeloop/yaml';
import { describe, expect, test } from 'vitest';
import { casesOf } from './cases.js';

const cases = casesOf('kstatus');
const widget = (status?, metadata = {}) => ({
  apiVersion: 'toys.example.com/v1',
  kind: 'Widget',
  metadata: { name: 'w', namespace: 'shop', generation: 3, ...metadata },
  status,
});

describe('the results of kstatus', () => {
  test.each(cases.filter(({ error }) => !error))('$name', ({ object, status, message }) => {
    const result = computeStatus(object, { kstatusOnly: true });
    expect(result).toMatchObject({ status, message });
    const types = { InProgress: ['Reconciling'], Failed: ['Stalled'] }[status] ?? [];
    expect(result.conditions.map(({ type }) => type)).toEqual(types);
  });

  test.each(cases.filter(({ error }) => error))('$name', ({ object }) => {
    expect(() => computeStatus(object, { kstatusOnly: true })).toThrow(
      /^cannot compute the status of \S+ shop\/sample: /,
    );
  });

  test('any value in any place gives a result or an explained error', () => {
    const places = (value) =>
      typeof value === 'object' && value
        ? Object.keys(value).flatMap((key) => [[value, key], ...places(value[key])])
        : [];
    fc.assert(
      fc.property(fc.constantFrom(...cases), fc.nat(), fc.jsonValue(), (sample, at, value) => {
        const object = structuredClone(sample.object);
        const all = places(object);
        const [parent, key] = all[at % all.length];
        parent[key] = value;
        let outcome;
        try {
          outcome = computeStatus(object, { waitForFirstStatus: true }).status;
        } catch (error) {
          outcome = error instanceof KubeloopError ? 'explained' : String(error);
        }
        expect(outcome).toMatch(/^(Current|InProgress|Failed|Terminating|explained)$/);
      }),
      { numRuns: 2000 },
    );
  });

  test('64-bit generations are compared exactly', () => {
    const object = widget({ observedGeneration: 2n ** 60n }, { generation: 2n ** 60n + 1n });
    expect(computeStatus(object).status).toBe('InProgress');
  });

  test('an unschedulable Pod says when it will fail', () => {
    const { object } = cases.find(({ name }) => name.includes('created-in-far-future'));
    const changesAt = Date.parse('2999-01-01T00:00:15Z');
    expect(computeStatus(object, { now: new Date(changesAt - 1) }).changesAt).toBe(changesAt);
    expect(computeStatus(object, { now: new Date(changesAt) }).status).toBe('Failed');
  });
});

describe('options', () => {
  test('waitForJobs holds a Job until it ends', () => {
    const job = (status) => ({ apiVersion: 'batch/v1', kind: 'Job', status });
    const statuses = [
      { startTime: '2026-01-01T00:00:00Z' },
      { conditions: [{ type: 'Complete', status: 'True' }] },
      { conditions: [{ type: 'Failed', status: 'True' }] },
    ].map((status) => computeStatus(job(status), { waitForJobs: true }).status);
    expect(statuses).toEqual(['InProgress', 'Current', 'Failed']);
  });

  test('waitForFirstStatus holds custom resources only', () => {
    const statuses = [
      widget(),
      widget({}),
      { apiVersion: 'gateway.networking.k8s.io/v1', kind: 'HTTPRoute' },
      widget({ size: 1 }),
      { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'Role' },
      { apiVersion: 'v1', kind: 'ServiceAccount' },
    ].map((object) => computeStatus(object, { waitForFirstStatus: true }).status);
    expect(statuses.join()).toBe('InProgress,InProgress,InProgress,Current,Current,Current');
  });

  test.each([
    ['Ready', 'Current'],
    ['Stalled', 'Failed'],
  ])('checkConditionGeneration distrusts an old %s', (type, trusted) => {
    const from = (observedGeneration) =>
      widget({ conditions: [{ type, status: 'True', observedGeneration }] });
    const options = { kstatusOnly: true, checkConditionGeneration: true };
    expect(computeStatus(from(2), { kstatusOnly: true }).status).toBe(trusted);
    expect(computeStatus(from(2), options).status).toBe('InProgress');
    expect(computeStatus(from(3), options).status).toBe(trusted);
    expect(computeStatus(from(undefined), options).status).toBe(trusted);
  });

  test.each([
    ['toys.example.com', 'Widget', true],
    ['*.example.com', '*', true],
    ['*', '*', true],
    ['example.com', '*', false],
    ['*.toys.example.com', '*', false],
    ['*', 'Gadget', false],
  ])('a rule for %s %s applies: %s', (group, kind, applies) => {
    const rules: StatusRule[] = [
      { group: '*', kind: '*', compute: () => undefined },
      { group, kind, compute: () => ({ status: 'Failed', reason: 'Broken' }) },
    ];
    expect(computeStatus(widget(), { rules }).status).toBe(applies ? 'Failed' : 'Current');
  });
});

describe('rule files', () => {
  const read = (text) => readStatusRules(parseYaml(text), 'rules.yaml');
  const text = `# Widgets have phases
rules:
  - group: toys.example.com
    kind: Widget
    failed:
      - { field: .status.phase, equals: [Degraded, Lost] }
      - { condition: Valid, status: False }
    inProgress:
      - { field: 'metadata.annotations["example.com/paused"]', exists: true }
    current:
      - { field: status.phase, equals: Healthy }
      - { field: 'status.seen[0]', equalsField: metadata.generation }
    messageField: status.note
---
`;
  const healthy = { phase: 'Healthy', seen: ['3'], observedGeneration: '3' };
  const invalid = { type: 'Valid', status: 'False', message: 'too big', observedGeneration: 2 };

  test.each([
    [widget(healthy), 'Current', 'status.phase is Healthy'],
    [widget(), 'InProgress', 'Waiting until status.phase is Healthy'],
    [widget({ ...healthy, seen: [2] }), 'InProgress', 'status.seen[0] equals metadata.generation'],
    [widget({ phase: 'Lost', note: 'gone' }), 'Failed', 'gone'],
    [widget({ conditions: [null, invalid] }), 'Failed', 'too big'],
    [widget({ phase: 'Lost', observedGeneration: '2' }), 'InProgress', 'observed generation is 2'],
    [widget(healthy, { annotations: { 'example.com/paused': '' } }), 'InProgress', 'is set'],
    [widget(healthy, { deletionTimestamp: '2026-01-01T00:00:00Z' }), 'Terminating', 'deletion'],
  ])('object %#', (object, status, message) => {
    for (const saved of [text, `\ufeff${text.replaceAll('\n', '\r\n')}`]) {
      const result = computeStatus(object, { rules: read(saved) });
      expect(result).toMatchObject({ status, message: expect.stringContaining(message) });
    }
  });

  test('a rule honours checkConditionGeneration', () => {
    const options = { rules: read(text), checkConditionGeneration: true };
    expect(computeStatus(widget({ conditions: [invalid] }), options).status).toBe('InProgress');
  });

  test('no message is taken from a Secret', () => {
    const rules = read(
      'rules: [{group: "*", kind: "*", messageField: data.a, current: [{condition: Ready}]}]',
    );
    const secret = { apiVersion: 'v1', kind: 'Secret', data: { a: 'c2VjcmV0' } };
    expect(computeStatus(secret, { rules }).message).toBe('Waiting until Ready is True');
  });

  test.each([
    ['', 'rules.yaml: it holds no rules'],
    ['- group: a', 'expected a mapping with keys among rules'],
    ['rules: [{group: apps/v1, kind: A}]', 'rule 1: group must be an API group with no version'],
    ['rules: [{group: apps., kind: A}]', 'group must be an API group'],
    ['rules: [{group: a, kind: pods}]', 'kind must be a name such as Deployment'],
    ['rules: [{group: a, kind: A, when: [{condition: A}]}]', 'it needs a test'],
    ['rules: [{group: a, kind: A, failed: [{condition: A, reason: []}]}]', 'reason must be'],
    ['rules: [{group: a, kind: pod}]', 'kind must be a name such as Deployment'],
    ['rules: [{group: a, kind: A}]', 'it needs a test'],
    ['rules: [{group: a, kind: A, ready: []}]', 'the key "ready" is unknown'],
    ['rules: [{group: a, kind: A, failed: [{field: a}]}]', 'failed test 1: a field needs exactly'],
    ['rules: [{group: a, kind: A, failed: [{field: a..b, equals: 1}]}]', 'a field path must'],
    ['rules: [{group: a, kind: A, failed: [{field: a, equals: {}}]}]', 'equals must be'],
    ['rules: [{group: a, kind: A, failed: [{condition: A, status: ok}]}]', 'status must be'],
  ])('refuses %j', (bad, message) => {
    expect(() => read(bad)).toThrow(message);
  });
});
