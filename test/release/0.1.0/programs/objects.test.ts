// From objects.md, status.md, templates.md, and the pure functions of the bundled controllers.
import {
  addQuantities,
  compareQuantities,
  createLogger,
  defineResource,
  formatQuantity,
  isQuantity,
  KubeloopError,
  matchesLabels,
  parseDuration,
  parseJson,
  parseQuantity,
  stringifyJson,
  subtractQuantities,
  thaw,
  type Draft,
  type KubernetesObject,
  type ObjectOf,
} from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { planReplicas } from 'kubeloop/federation';
import { admitDataSource } from 'kubeloop/populator';
import {
  computeStatus,
  findCondition,
  formatTime,
  isConditionTrue,
  mergeConditions,
  readStatusRules,
  type StatusRule,
} from 'kubeloop/status';
import { renderTemplate } from 'kubeloop/workspace-init';
import { parseObjects, parseYaml, stringifyYaml } from 'kubeloop/yaml';
import { expect, expectTypeOf, test } from 'vitest';
import { Greeting } from './greeter.js';

test('a descriptor names a kind and carries its type', () => {
  const draft: Draft<Deployment> = { metadata: { name: 'web' }, spec: { replicas: 2 } };
  expectTypeOf<ObjectOf<typeof Deployment>>().toEqualTypeOf<Deployment>();
  expectTypeOf<ObjectOf<typeof Greeting>['spec']['name']>().toEqualTypeOf<string>();
  const copy = thaw(Object.freeze(draft));
  copy.metadata.name = 'api';
  expect(draft.metadata.name).toBe('web');

  interface Widget extends KubernetesObject {
    readonly size: number;
  }
  const names = {
    group: 'toys.example',
    version: 'v2',
    kind: 'Widget',
    plural: 'widgets',
    scope: 'Cluster',
  } as const;
  const Widget = defineResource<Widget>({ ...names, external: true, subresources: ['status'] });
  expectTypeOf<ObjectOf<typeof Widget>>().toEqualTypeOf<Widget>();
  expect(Widget).toMatchObject({
    ...names,
    apiVersion: 'toys.example/v2',
    subresources: ['status'],
  });
});

test('selectors, quantities, durations and large integers', () => {
  const labels = { app: 'web', tier: 'a' };
  const matchExpressions = [{ key: 'tier', operator: 'NotIn', values: ['a'] }];
  expect(matchesLabels('app=web,tier in (a,b),!legacy', labels)).toBe(true);
  expect(matchesLabels({ app: 'db' }, labels)).toBe(false);
  expect(matchesLabels({ matchLabels: { app: 'web' }, matchExpressions }, labels)).toBe(false);
  expect(matchesLabels({}, undefined)).toBe(true);

  expect(parseQuantity('500m')).toBe(0.5);
  expect(formatQuantity('1.5Gi')).toBe('1536Mi');
  expect(compareQuantities('1G', '1Gi')).toBe(-1);
  expect(addQuantities('1Gi', '512Mi')).toBe('1536Mi');
  expect(subtractQuantities(1, '250m')).toBe('750m');
  expect(isQuantity('1GB')).toBe(false);
  expect(() => parseQuantity('1GB')).toThrow();
  expect(parseDuration('1m30s')).toBe(90_000);
  expect(() => parseDuration('1 minute')).toThrow();
  expect(parseJson('[9007199254740993]')).toEqual([9007199254740993n]);
  expect(stringifyJson([9007199254740993n])).toBe('[9007199254740993]');
});

test('YAML is read as kubectl reads it', () => {
  const documents = parseYaml('[0644, 1_000, yes, off, 22:22, 2001-12-14]\n---\n---\na: 1\na: 2');
  expect(documents).toEqual([[420, 1000, true, false, '22:22', '2001-12-14'], { a: 2 }]);
  const items = [
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a' }, data: { on: 'yes' } },
  ];
  const bytes = Buffer.from(stringifyYaml([{ apiVersion: 'v1', kind: 'List', items }]));
  expect(parseObjects(bytes, 'app.yaml')).toEqual(items);
  expect(() => parseObjects('just text', 'app.yaml')).toThrow(/app\.yaml/);
});

test('createLogger writes from its level on', () => {
  const lines: unknown[] = [];
  const output = { write: (line: string) => lines.push(JSON.parse(line)) };
  const log = createLogger({ level: 'warn', format: 'json', output });
  log.info('left out');
  log.child({ a: 1 }).warn({ b: 2 }, 'kept');
  expect(lines).toMatchObject([{ level: 'warn', msg: 'kept', a: 1, b: 2 }]);
});

const widget = (status?: object, metadata = {}) => ({
  apiVersion: 'toys.example.com/v1',
  kind: 'Widget',
  metadata: { name: 'a', generation: 2, ...metadata },
  status,
});
const having = (type: string, status: string, more = {}) =>
  widget({ conditions: [{ type, status, ...more }] });

test('computeStatus follows the conventions, and its options', () => {
  const claim = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', status: { phase: 'Pending' } };
  expect(computeStatus(claim)).toMatchObject({
    status: 'InProgress',
    message: expect.any(String),
    conditions: [{ type: 'Reconciling' }],
  });
  const job = {
    apiVersion: 'batch/v1',
    kind: 'Job',
    status: { startTime: '2020-01-01T00:00:00Z' },
  };
  const stale = having('Ready', 'True', { observedGeneration: 1 });
  expect(
    [
      computeStatus(widget({}, { deletionTimestamp: '2020-01-01T00:00:00Z' })),
      computeStatus(having('Stalled', 'True')),
      computeStatus(having('Ready', 'True'), { now: new Date(0) }),
      computeStatus(having('Ready', 'False')),
      computeStatus(widget({ observedGeneration: 1 })),
      computeStatus(job, { waitForJobs: true }),
      computeStatus(widget(), { waitForFirstStatus: true }),
      computeStatus(stale, { checkConditionGeneration: true }),
    ].map(({ status }) => status),
  ).toEqual(['Terminating', 'Failed', 'Current', ...Array(5).fill('InProgress')]);
  expect(() => computeStatus(widget({ conditions: 'none' }))).toThrow(KubeloopError);
});

test('status rules come from code or a file', () => {
  const paused: StatusRule = {
    group: '*.example.com',
    kind: '*',
    compute: ({ metadata }) =>
      metadata.annotations?.paused ? { status: 'InProgress', reason: 'Paused' } : undefined,
  };
  const file = `
rules:
  - group: toys.example.com
    kind: Widget
    failed: [{ field: status.phase, equals: [Degraded, Lost] }, { condition: Synced, status: False, reason: Denied }]
    inProgress: [{ field: 'status.items[0]', exists: true }]
    current: [{ field: status.have, equalsField: status.want }]
    messageField: status.message`;
  const rules = [paused, ...readStatusRules(parseYaml(file), 'rules.yaml')];
  const done = { have: 1, want: 1 };
  expect(
    [
      widget(done, { annotations: { paused: 'yes' } }),
      widget({ phase: 'Lost', message: 'it fell' }),
      having('Synced', 'False', { reason: 'Denied' }),
      widget({ ...done, items: ['a'] }),
      widget(done),
    ].map((object) => computeStatus(object, { rules })),
  ).toMatchObject([
    { status: 'InProgress', conditions: [{ reason: 'Paused' }] },
    { status: 'Failed', message: expect.stringContaining('it fell') },
    { status: 'Failed' },
    { status: 'InProgress' },
    { status: 'Current' },
  ]);
});

test('the helpers for conditions', () => {
  const ready = { type: 'Ready', status: 'True' };
  expect(findCondition(having('Ready', 'True'), 'Ready')).toEqual(ready);
  expect(isConditionTrue(having('Ready', 'False'), 'Ready')).toBe(false);
  expect(formatTime(new Date(1500))).toBe('1970-01-01T00:00:01Z');
  expect(mergeConditions([], [ready], { generation: 3, now: new Date(0) })).toMatchObject([
    { ...ready, observedGeneration: 3, lastTransitionTime: '1970-01-01T00:00:00Z' },
  ]);
});

test('templates have all their functions', () => {
  expect(renderTemplate('{{ .name | upper }} {{ add .size 1 }}', { name: 'acme', size: 2 })).toBe(
    'ACME 3',
  );
  expect(renderTemplate('{{ .a }}', {})).toBe('<no value>');
  expect(() => renderTemplate('{{ .a }}', {}, { name: 'base', strict: true })).toThrow(/base/);
  const functions = `
    and or not eq ne lt le gt ge len index print printf println urlquery html js upper lower title
    untitle trim trimAll trimPrefix trimSuffix trunc substr abbrev initials contains hasPrefix
    hasSuffix quote squote cat indent nindent replace repeat nospace plural snakecase kebabcase
    camelcase split splitn splitList join toString toStrings base dir ext clean isAbs regexMatch
    regexFind regexFindAll regexReplaceAll regexReplaceAllLiteral regexSplit regexQuoteMeta
    default empty coalesce all any ternary fail kindOf kindIs typeOf typeIs typeIsLike deepEqual
    deepCopy semver semverCompare b64enc b64dec b32enc b32dec sha1sum sha256sum sha512sum
    adler32sum toJson toRawJson toPrettyJson fromJson list tuple first last rest initial append
    push prepend concat uniq without compact has reverse sortAlpha slice chunk until untilStep seq
    dict get set unset hasKey keys values pick omit pluck dig merge mergeOverwrite add add1 sub
    mul div mod min max addf add1f subf mulf divf minf maxf floor ceil round atoi int int64
    float64 toDecimal`;
  // An unknown function is refused even in a branch that is not taken.
  const mentioning = (names: string) =>
    `{{ if false }}${names.replace(/\w+/g, '{{ $& }}')}{{ end }}`;
  expect(renderTemplate(mentioning(functions), {})).toBe('');
  expect(() => renderTemplate(mentioning('env'), {})).toThrow(/env/);
});

test('planReplicas and admitDataSource', () => {
  const input = {
    key: 'shop/web',
    spec: { totalReplicas: 10, clusters: { east: { weight: 2 }, west: { weight: 3 } } },
    clusters: ['east', 'west'],
  };
  expect(planReplicas(input).plan).toEqual({ east: 4, west: 6 });
  expect(planReplicas({ ...input, current: { east: 1 }, capacity: { west: 5 } })).toMatchObject({
    plan: { east: 5, west: 5 },
    overflow: expect.any(Object),
  });

  const dataSourceRef = { apiGroup: 'example.com', kind: 'Backup', name: 'monday' };
  expect(admitDataSource({ spec: { dataSourceRef } }).stored).toEqual({
    dataSourceRef,
    dataSource: dataSourceRef,
  });
  const spec = { dataSourceRef: { ...dataSourceRef, name: '' } };
  expect(admitDataSource({ gates: { AnyVolumeDataSource: true }, spec }).invalid).toContainEqual(
    expect.objectContaining({ type: 'FieldValueRequired' }),
  );
});
