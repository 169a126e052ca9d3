import { isDeepStrictEqual } from 'node:util';
import type { Resource } from 'kubeloop';
import { DaemonSet, Deployment, StatefulSet } from 'kubeloop/api/apps/v1';
import { Service } from 'kubeloop/api/core/v1';
import { Ingress } from 'kubeloop/api/networking/v1';
import { PodDisruptionBudget } from 'kubeloop/api/policy/v1';
import { expect, test } from 'vitest';
import { customKind, managersOf, workload, world } from './world.js';

const text = { type: 'string' };
const source = { type: 'object', properties: { git: text, url: text, note: text } };
const withSource = (rules) => ({ type: 'object', properties: { source: { ...source, ...rules } } });
export const oneOf = customKind(
  'OneOf',
  withSource({ oneOf: [{ required: ['git'] }, { required: ['url'] }] }),
);
export const cel = customKind(
  'Cel',
  withSource({
    'x-kubernetes-validations': [
      { rule: '!(has(self.git) && has(self.url))', message: 'git and url are mutually exclusive' },
      { rule: "!has(self.note) || !has(self.git) || self.git != 'secret'", message: 'too open' },
    ],
  }),
);

export const bareCel = customKind(
  'BareCel',
  withSource({ 'x-kubernetes-validations': [{ rule: 'has(self.git) != has(self.url)' }] }),
);

const pod = '/spec/template/spec';
const app = `${pod}/containers/0`;
const set = (path: string, value: unknown) => ({ op: 'add', path, value });
const replace = (path: string, value: unknown) => ({ op: 'replace', path, value });
const valueFrom = { secretKeyRef: { name: 'other', key: 'k' } };
const withContainer = (container) => workload({}, {}, container);
const recreate = (container = {}) => workload({}, { strategy: { type: 'Recreate' } }, container);
const ports = [{ port: 80 }];

interface Case {
  readonly kind: Resource;
  readonly first?: object;
  readonly edit?: object[];
  readonly object: object;
  readonly removed: string[];
  /** What others have set, and what must stay. */
  readonly kept?: object;
}

const builtInCases: Record<string, Case> = {
  "a Deployment's defaulted rollingUpdate": {
    kind: Deployment,
    first: workload(),
    object: recreate(),
    removed: ['/spec/strategy/rollingUpdate'],
  },
  "a StatefulSet's defaulted rollingUpdate": {
    kind: StatefulSet,
    first: workload(),
    object: workload({}, { updateStrategy: { type: 'OnDelete' } }),
    removed: ['/spec/updateStrategy/rollingUpdate'],
  },
  'valueFrom in place of our value': {
    kind: Deployment,
    object: withContainer({ env: [{ name: 'A', value: 'a' }] }),
    edit: [replace(`${app}/env/0`, { name: 'A', valueFrom })],
    removed: [`${app}/env/0/valueFrom`],
  },
  'a value in place of our valueFrom': {
    kind: Deployment,
    object: withContainer({ env: [{ name: 'A', valueFrom }] }),
    edit: [replace(`${app}/env/0`, { name: 'A', value: 'a' })],
    removed: [`${app}/env/0/value`],
  },
  'another source in our valueFrom': {
    kind: Deployment,
    object: withContainer({ env: [{ name: 'A', valueFrom }] }),
    edit: [replace(`${app}/env/0/valueFrom`, { configMapKeyRef: { name: 'x', key: 'k' } })],
    removed: [`${app}/env/0/valueFrom/configMapKeyRef`],
  },
  "several at once, behind another writer's items": {
    kind: Deployment,
    object: recreate({
      env: [
        { name: 'A', value: 'a' },
        { name: 'B', valueFrom },
      ],
    }),
    edit: [
      replace('/spec/strategy', { type: 'RollingUpdate' }),
      replace(`${app}/env`, [
        { name: 'X', valueFrom },
        { name: 'A', valueFrom },
        { name: 'B', value: 'b' },
      ]),
      set(`${app}/workingDir`, '/x'),
    ],
    removed: [`${app}/env/1/valueFrom`, `${app}/env/2/value`, '/spec/strategy/rollingUpdate'],
    kept: withContainer({
      workingDir: '/x',
      env: [
        { name: 'X', valueFrom },
        { name: 'A', value: 'a' },
        { name: 'B', valueFrom },
      ],
    }),
  },
  "another source of a DaemonSet's mounted volume": {
    kind: DaemonSet,
    object: workload(
      { volumes: [{ name: 'data', secret: { secretName: 'data' } }] },
      {},
      { volumeMounts: [{ name: 'data', mountPath: '/data' }] },
    ),
    edit: [replace(`${pod}/volumes/0`, { name: 'data', emptyDir: {} })],
    removed: [`${pod}/volumes/0/emptyDir`],
  },
  'another handler of a probe': {
    kind: Deployment,
    object: withContainer({ livenessProbe: { httpGet: { port: 80 } } }),
    edit: [replace(`${app}/livenessProbe`, { exec: { command: ['true'] }, periodSeconds: 77 })],
    removed: [`${app}/livenessProbe/exec`],
    kept: withContainer({ livenessProbe: { periodSeconds: 77 } }),
  },
  'minAvailable in place of maxUnavailable': {
    kind: PodDisruptionBudget,
    object: { spec: { maxUnavailable: 1 } },
    edit: [replace('/spec', { minAvailable: 1, unhealthyPodEvictionPolicy: 'AlwaysAllow' })],
    removed: ['/spec/minAvailable'],
    kept: { spec: { unhealthyPodEvictionPolicy: 'AlwaysAllow' } },
  },
  "a resource in place of an Ingress's Service": {
    kind: Ingress,
    object: { spec: { defaultBackend: { service: { name: 'shop', port: { number: 80 } } } } },
    edit: [replace('/spec/defaultBackend', { resource: { kind: 'Bucket', name: 'x' } })],
    removed: ['/spec/defaultBackend/resource'],
  },
  "a load balancer's source ranges under ClusterIP": {
    kind: Service,
    object: { spec: { type: 'ClusterIP', ports } },
    edit: [
      replace('/spec/type', 'LoadBalancer'),
      set('/spec/loadBalancerSourceRanges', ['192.0.2.0/24']),
      set('/spec/externalIPs', ['192.0.2.1']),
    ],
    removed: ['/spec/loadBalancerSourceRanges'],
    kept: { spec: { externalIPs: ['192.0.2.1'] } },
  },
  'subPathExpr in the second mount of a volume': {
    kind: Deployment,
    object: workload(
      { volumes: [{ name: 'data', emptyDir: {} }] },
      {},
      {
        volumeMounts: [
          { name: 'data', mountPath: '/a' },
          { name: 'data', mountPath: '/b', subPath: 'b' },
        ],
      },
    ),
    edit: [replace(`${app}/volumeMounts/1`, { name: 'data', mountPath: '/b', subPathExpr: 'x' })],
    removed: [`${app}/volumeMounts/1/subPathExpr`],
  },
};

const customCase = (kind): Case => ({
  kind,
  object: { spec: { source: { git: 'ours' } } },
  edit: [replace('/spec/source', { note: 'stays', url: 'theirs' })],
  removed: ['/spec/source/url'],
  kept: { spec: { source: { note: 'stays' } } },
});

const removes = (cases: Record<string, Case>) =>
  test.each(Object.entries(cases))('removes %s', async (_name, sample) => {
    const { kind, object, first = object, edit, removed, kept = object } = sample;
    const { applier, events, client } = await world();
    const operator = await applier(kind, first);
    await operator.edit({ metadata: { labels: { theirs: 'x' } } });
    operator.takeWrites();
    operator.sent();
    await (edit ? operator.edit(edit) : operator.state(object));
    expect(await operator.errors()).toEqual([]);

    const child = await operator.child();
    expect(child).toMatchObject(kept);
    expect(child.metadata.labels.theirs).toBe('x');
    expect(managersOf(child).filter((it) => it.startsWith('op/'))).toEqual(['op/test Apply']);
    const { metadata, kind: _kind, ...plain } = child;
    const again = { ...object, metadata: { name: metadata.name } };
    const options = { fieldManager: 'plain', dryRun: true };
    expect(await client.apply(kind, again, options)).toMatchObject(plain);

    const writes = operator.takeWrites().filter((it) => it.kind === kind.kind);
    const repairs = writes.map(({ body }) => body).filter(Array.isArray);
    expect(repairs).toHaveLength(1);
    const removals = repairs[0]!.filter(({ op }) => op === 'remove').map(({ path }) => path);
    expect(removals.map(String).sort()).toEqual([...removed].sort());
    expect(repairs[0]!.some(({ op }) => op === 'add')).toBe(true);
    const tries = operator.requests.filter(({ body }) => isDeepStrictEqual(body, repairs[0]));
    expect(tries.length).toBeGreaterThan(1);
    const [event, ...more] = await events('ExclusiveFieldRemoved');
    expect([more, removed.filter((it) => !event!.includes(it))]).toEqual([[], []]);

    operator.sent();
    await operator.restart();
    expect(operator.sent()).toEqual([]);
  });

export function exclusiveFields() {
  removes({
    ...builtInCases,
    "the other field of a schema's oneOf": customCase(oneOf.kind),
  });

  test.each<[string, Omit<Case, 'removed'>]>([
    [
      "a DaemonSet's strategy",
      {
        kind: DaemonSet,
        first: workload(),
        object: workload({}, { updateStrategy: { type: 'OnDelete' } }),
      },
    ],
    [
      "the name of an Ingress's port",
      {
        kind: Ingress,
        object: { spec: { defaultBackend: { service: { name: 'shop', port: { number: 80 } } } } },
        edit: [replace('/spec/defaultBackend/service/port', { name: 'web' })],
      },
    ],
    [
      "a Service's node port",
      {
        kind: Service,
        first: { spec: { type: 'NodePort', ports } },
        object: { spec: { type: 'ClusterIP', ports } },
      },
    ],
  ])('leaves %s to the server, which takes the apply', async (_name, sample) => {
    const { kind, object, first = object, edit } = sample;
    const { applier, events } = await world();
    const operator = await applier(kind, first);
    operator.sent();
    await (edit ? operator.edit(edit) : operator.state(object));
    expect(await operator.child()).toMatchObject(object);
    expect(operator.sent()).toEqual([`apply ${kind.kind} child`]);
    expect(await events('ExclusiveFieldRemoved')).toEqual([]);
  });

  test.each([
    ['under `force: false`', recreate(), { force: false }],
    ['under `owner: false`', recreate(), { owner: false }],
    ['where the apply is invalid for another reason too', recreate({ image: '' }), {}],
    [
      'where a mount lacks its volume too',
      recreate({ volumeMounts: [{ name: 'x', mountPath: '/x' }] }),
      {},
    ],
    ['for another 422', workload({}, { replicas: -1 }), {}],
  ])('removes nothing %s', async (_name, object, options) => {
    const { applier, events } = await world();
    const operator = await applier(Deployment, workload(), options);
    const before = await operator.child();
    operator.sent();
    await operator.state(object);
    expect(await operator.errors()).toEqual([expect.stringContaining('is invalid')]);
    expect(new Set(operator.sent())).toEqual(new Set(['apply Deployment child']));
    expect(await operator.child()).toEqual(before);
    expect(await events('ExclusiveFieldRemoved')).toEqual([]);
  });

  test('leaves no manager behind if it is cut off after the removal', async () => {
    const { applier } = await world();
    const operator = await applier(Deployment, workload());
    const isInheritance = ({ body }) => Boolean(body?.metadata?.managedFields);
    operator.faults.fail(isInheritance, { code: 403 });
    await operator.state(recreate());
    expect(managersOf(await operator.child())).toContain('op/test/interim Update');
    await operator.restart();
    expect(managersOf(await operator.child())).toEqual(['op/test Apply']);
    await operator.state(workload());
    expect((await operator.child()).spec.strategy.type).toBe('RollingUpdate');
  });
}

/** These need a real server, which checks CEL rules and all of a Pod. */
export function exclusiveOnRealServer() {
  removes({
    'the other field of a CEL rule without a message': customCase(bareCel.kind),
    'the other field of a CEL rule': customCase(cel.kind),
    'privileged in place of our allowPrivilegeEscalation': {
      kind: Deployment,
      object: withContainer({ securityContext: { allowPrivilegeEscalation: false } }),
      edit: [replace(`${app}/securityContext`, { privileged: true })],
      removed: [`${app}/securityContext/privileged`],
    },
  });

  test('removes nothing for a CEL rule about something else', async () => {
    const { applier } = await world();
    const operator = await applier(cel.kind, { spec: { source: { git: 'ours' } } });
    await operator.edit({ spec: { source: { note: 'stays' } } });
    await operator.state({ spec: { source: { git: 'secret' } } });
    expect(await operator.errors()).toEqual([expect.stringContaining('too open')]);
    expect((await operator.child()).spec.source).toEqual({ git: 'ours', note: 'stays' });
  });

  test('never removes metadata', async () => {
    const { applier } = await world();
    const operator = await applier(labelled.kind, { spec: { metadata: { a: 'a' } } });
    await operator.edit({ spec: { metadata: { a: null, b: 'b' } } });
    expect(await operator.errors()).toEqual([expect.stringContaining('mutually exclusive')]);
    expect((await operator.child()).spec.metadata).toEqual({ b: 'b' });
  });
}

export const labelled = customKind('Labelled', {
  type: 'object',
  properties: {
    metadata: {
      type: 'object',
      properties: { a: text, b: text },
      'x-kubernetes-validations': [
        { rule: '!(has(self.a) && has(self.b))', message: 'a and b are mutually exclusive' },
      ],
    },
  },
});
