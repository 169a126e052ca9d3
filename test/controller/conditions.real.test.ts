import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { defineController, defineOperator, defineResource, TerminalError } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { Job } from 'kubeloop/api/batch/v1';
import { ConfigMap, Namespace, Pod } from 'kubeloop/api/core/v1';
import { computeStatus } from 'kubeloop/status';
import { startCluster, startOperator, type RealCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { freshNamespace } from '../support/operators.js';

const App = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'App',
  plural: 'apps',
  scope: 'Namespaced',
  spec: z.object({ text: z.string().optional() }),
  status: z.object({ text: z.string(), phase: z.string() }),
});

let cluster: RealCluster;
beforeAll(async () => void (cluster = await startCluster()));
afterAll(() => cluster?.stop());

const labels = { app: 'a' };
const pod = { containers: [{ name: 'a', image: 'a' }] };
const deployment = {
  metadata: { name: 'web' },
  spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } },
};
const job = { spec: { template: { spec: { ...pod, restartPolicy: 'Never' } } } };

const summaryOf = ({ status }) =>
  (status?.conditions ?? []).map((it) => `${it.type}=${it.status} ${it.reason}`).join(', ');
const ready = 'Ready=True Succeeded';
const progressing = 'Ready=Unknown Progressing, Reconciling=True Progressing';

/** Runs the controller in a namespace of its own. `history` has every status that was stored. */
async function standard(options) {
  const { client } = cluster;
  const namespace = await freshNamespace(client);
  const controller = defineController({
    name: 'app',
    for: { kind: App, namespaces: [namespace] },
    conditions: 'standard',
    ...options,
  });
  const operator = await startOperator(
    defineOperator({ name: 'op', controllers: [controller] }),
    cluster,
  );
  const stop = new AbortController();
  onTestFinished(() => (stop.abort(), operator.stop()));
  const history: string[] = [];
  void (async () => {
    let last = 'undefined';
    for await (const { object } of client.watch(App, { namespace, signal: stop.signal })) {
      if (!object?.status.conditions || JSON.stringify(object.status) === last) continue;
      last = JSON.stringify(object.status);
      history.push(summaryOf(object));
    }
  })().catch(() => {});
  const key = { namespace, name: 'a' };
  const settle = async () => (await operator.settled({ retry: false }), client.get(App, key));
  const kubectl = async (...args) =>
    (
      await promisify(execFile)(cluster.kubectl, [
        '--kubeconfig',
        cluster.kubeconfig,
        '-n',
        namespace,
        ...args,
      ])
    ).stdout;
  return {
    client,
    namespace,
    operator,
    history,
    kubectl,
    settle,
    put: (text = '') => client.apply(App, { metadata: key, spec: { text } }).then(settle),
    setStatus: (kind, name, status) =>
      client.patch(kind, { namespace, name }, { status }, { subresource: 'status' }).then(settle),
  };
}

test('they go along with the one status write of a run, and a steady object gets none', async () => {
  const { put, history, kubectl, operator } = await standard({
    uses: [ConfigMap],
    resync: 60_000,
    async reconcile({ spec: { text } }, ctx) {
      await ctx.apply(ConfigMap, { metadata: { name: 'child' }, data: { text } });
      await ctx.status({ text });
    },
  });
  await put('one');
  expect((await put('two')).status).toMatchObject({
    text: 'two',
    observedGeneration: 2,
    conditions: [{ type: 'Ready', observedGeneration: 2 }],
  });
  await operator.advance(300_000);
  expect(operator.writes.filter(({ subresource }) => subresource === 'status')).toHaveLength(2);
  await expect.poll(() => history).toEqual([ready, ready]);
  expect(await kubectl('get', 'apps')).toMatch(/^NAME +READY +STATUS +AGE\na +True +Reconciled /);
});

test('they follow a failure that is retried, one that is not, and the recovery', async () => {
  const { put, operator, history } = await standard({
    async reconcile({ spec: { text } }, ctx) {
      await ctx.status({ text: 'constant' });
      if (text) throw new (text === 'terminal' ? TerminalError : Error)(`it is ${text}`);
    },
  });
  await put();
  const retrying = await put('broken');
  await operator.advance(60_000);
  const stalled = await put('terminal');
  const healed = await put();
  expect([retrying, stalled, healed].map((it) => computeStatus(it))).toMatchObject([
    { status: 'InProgress', message: 'it is broken' },
    { status: 'Failed', message: 'it is terminal' },
    { status: 'Current' },
  ]);
  await expect
    .poll(() => history)
    .toEqual([
      ready,
      'Ready=False ReconcileFailed, Reconciling=True ProgressingWithRetry',
      'Ready=False ReconcileFailed, Stalled=True ReconcileFailed',
      ready,
    ]);
});

test("they follow a child's health, whatever wakeOn says, and a status before the child is not Ready", async () => {
  const { put, setStatus, history, kubectl } = await standard({
    uses: [{ kind: Deployment, wakeOn: 'generation' }],
    async reconcile(_app, ctx) {
      await ctx.status({ text: 'started' });
      await ctx.apply(Deployment, deployment);
    },
  });
  const wait = () => kubectl('wait', '--for=condition=Ready', 'app/a', '--timeout=0');
  expect((await put()).status.conditions[0].message).toMatch(/^Deployment \S+web is InProgress: /);
  await expect(wait()).rejects.toThrow(/timed out|not met/);
  const late = { type: 'Progressing', status: 'False', reason: 'ProgressDeadlineExceeded' };
  await setStatus(Deployment, 'web', { observedGeneration: 1, conditions: [late] });
  await setStatus(Deployment, 'web', {
    ...Object.fromEntries(
      ['replicas', 'updatedReplicas', 'readyReplicas', 'availableReplicas'].map((it) => [it, 1]),
    ),
    conditions: [
      { type: 'Available', status: 'True' },
      { type: 'Progressing', status: 'True', reason: 'NewReplicaSetAvailable' },
    ],
  });
  await wait();
  await expect
    .poll(() => [...new Set(history)])
    .toEqual([progressing, 'Ready=False ChildFailed, Stalled=True ChildFailed', ready]);
});

test('a child that was created counts, also when later runs only list it, until it has a successor', async () => {
  const { client, namespace, put, setStatus } = await standard({
    uses: [Job],
    async reconcile({ spec }, ctx) {
      if ((await ctx.list(Job, { namespace })).length < (spec.text ? 2 : 1))
        await ctx.create(Job, { metadata: { generateName: 'backup-' }, ...job });
    },
  });
  expect(summaryOf(await put())).toBe(progressing);
  const [{ metadata }] = await client.list(Job, { namespace });
  const conditions = ['FailureTarget', 'Failed'].map((type) => ({ type, status: 'True' }));
  const after = await setStatus(Job, metadata.name, {
    startTime: '2026-01-01T00:00:00Z',
    conditions,
  });
  expect(summaryOf(after)).toMatch(/^Ready=False ChildFailed/);
  // Times of creation are whole seconds, and a successor must be later.
  await expect.poll(Date.now).toBeGreaterThan(Date.parse(metadata.creationTimestamp) + 1000);
  expect(summaryOf(await put('again'))).toBe(progressing);
});

test('a Pod that has failed is a failed child', async () => {
  const { put, setStatus } = await standard({
    uses: [Pod],
    reconcile: (_app, ctx) => ctx.apply(Pod, { metadata: { name: 'once' }, spec: pod }),
  });
  await put();
  expect(summaryOf(await setStatus(Pod, 'once', { phase: 'Failed' }))).toMatch(
    /^Ready=False ChildFailed/,
  );
});

test('a child that the run only keeps counts', async () => {
  const { put } = await standard({
    uses: [Deployment],
    prune: true,
    reconcile: ({ spec }, ctx) => (spec.text ? ctx.keep() : ctx.apply(Deployment, deployment)),
  });
  await put();
  expect(summaryOf(await put('paused'))).toBe(progressing);
});

test('an object is not Ready before its first run, nor while its status shows work under way', async () => {
  const { client, namespace, settle, history } = await standard({
    async reconcile(_app, ctx) {
      await ctx.status({ phase: 'Provisioning' });
      throw new TerminalError('the cloud said no');
    },
  });
  const created = await client.create(App, { metadata: { namespace, name: 'a' }, spec: {} });
  expect(computeStatus(created, { now: new Date(Date.now() + 3_600_000) }).status).toBe(
    'InProgress',
  );
  await settle();
  await expect.poll(() => history).toEqual([progressing, expect.stringMatching(/^Ready=False/)]);
});

test('an object whose finalizer is no longer needed is not Ready until its clean-up has ended', async () => {
  const { put } = await standard({
    reconcile() {},
    finalizer: {
      name: 'example.com/cleanup',
      needed: ({ spec }) => !spec.text,
      cleanup: () => ({ requeueAfter: 1000 }),
    },
  });
  await put();
  expect(summaryOf(await put('off'))).toMatch(/^Ready=False Deleting/);
});

test('two controllers cannot keep the conditions of one object', () => {
  const keeper = (name, labels?) =>
    defineController({ name, for: { kind: App, labels }, conditions: 'standard', reconcile() {} });
  const define = (...controllers) => defineOperator({ name: 'op', controllers });
  expect(() => define(keeper('a'), keeper('b', 'tier=b'))).toThrow(/overwrite each other's/);
  expect(define(keeper('a', 'tier=a'), keeper('b', 'tier=b')).controllers).toHaveLength(2);
});

test('a run can say that it is not ready, cannot say that it is, and keeps its other conditions', async () => {
  const { put } = await standard({
    async reconcile({ spec: { text } }, ctx) {
      const own = {
        type: 'Ready',
        status: text === 'waiting' ? 'False' : 'True',
        reason: 'NoLicence',
      };
      await ctx.status({ conditions: [{ type: 'Synced', status: 'True', reason: 'Done' }, own] });
      if (text === 'fails') throw new TerminalError('too late');
    },
  });
  expect(summaryOf(await put('waiting'))).toBe(
    'Synced=True Done, Ready=False NoLicence, Reconciling=True ProgressingWithRetry',
  );
  expect(summaryOf(await put('fails'))).toMatch(
    /^Synced=True Done, Ready=False ReconcileFailed, Stalled/,
  );
  expect(summaryOf(await put())).toBe(`Synced=True Done, ${ready}`);
});

test('a run that hangs, and a clean-up that is under way or fails, are not Ready', async () => {
  let problem;
  const { client, put, settle, operator } = await standard({
    timeout: 2000,
    reconcile: ({ spec }, { signal }) =>
      spec.text && new Promise((resolve) => signal.addEventListener('abort', resolve)),
    finalizer: {
      name: 'example.com/cleanup',
      cleanup: () => (problem ? Promise.reject(new Error(problem)) : { requeueAfter: 1000 }),
    },
  });
  expect((await put('hang')).status.conditions[0]).toMatchObject({
    status: 'False',
    message: expect.stringMatching(/timed out/),
  });
  await client.delete(App, await put());
  expect(summaryOf(await settle())).toMatch(/^Ready=False Deleting/);
  problem = 'the disk is attached';
  await operator.advance(1000);
  expect((await settle()).status.conditions[0].message).toBe(problem);
});

test('a condition of a built-in kind gets no observedGeneration that the kind lacks', async () => {
  const { client } = cluster;
  const namespace = await freshNamespace(client);
  const controller = defineController({
    name: 'audit',
    for: { kind: Deployment, namespaces: [namespace] },
    reconcile: (_it, ctx) => ctx.status({ conditions: [{ type: 'Audited', status: 'True' }] }),
  });
  const operator = await startOperator(
    defineOperator({ name: 'op', controllers: [controller] }),
    cluster,
  );
  onTestFinished(() => operator.stop());
  const made = await client.create(Deployment, {
    ...deployment,
    metadata: { namespace, name: 'web' },
  });
  await operator.settled();
  expect((await client.get(Deployment, made)).status.conditions[0].type).toBe('Audited');
  expect(operator.logs.filter(({ level }) => level === 'warn')).toEqual([]);
});

test.each([
  [{ for: App, conditions: true }, /must be "standard"/],
  [{ for: { kind: App, readOnly: true }, conditions: 'standard' }, /cannot be readOnly/],
  [{ for: Namespace, conditions: 'standard' }, /belong to Kubernetes/],
])('a controller that cannot keep them is refused (%#)', (options, message) => {
  expect(() => defineController({ name: 'x', reconcile() {}, ...options })).toThrow(message);
});

test('a run that ends at ctx.ready says what it waits for, even if it goes on to write a status', async () => {
  const { client, namespace, put, settle, history } = await standard({
    uses: [{ kind: ConfigMap, readOnly: true }],
    async reconcile(_app, ctx) {
      await ctx.ready(await ctx.get(ConfigMap, 'settings')).catch(() => {});
      await ctx.status({ text: 'seen' });
    },
  });
  const waiting = 'Ready=Unknown Waiting, Reconciling=True Progressing';
  expect((await put()).status.conditions[0].message).toBe(
    `Waiting for ConfigMap ${namespace}/settings to be ready: it does not exist`,
  );
  await client.create(ConfigMap, { metadata: { namespace, name: 'settings' } }).then(settle);
  await expect.poll(() => history).toEqual([waiting, ready]);
});
