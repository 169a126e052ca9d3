// What the caches and `ctx` make of a real server's answers, where the in-memory one cannot judge.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { defineController, defineOperator, defineResource, type Resource } from 'kubeloop';
import { Job } from 'kubeloop/api/batch/v1';
import * as core from 'kubeloop/api/core/v1';
import { Event as NewEvent } from 'kubeloop/api/events.k8s.io/v1';
import { PodDisruptionBudget } from 'kubeloop/api/policy/v1';
import { installCrds, startCluster, type RealCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { background, freshNamespace } from '../support/operators.js';

const { ConfigMap, Event, Namespace, Node, Pod, ReplicationController, Secret, Service } = core;

let cluster: RealCluster;
beforeAll(async () => void (cluster = await startCluster()));
afterAll(() => cluster?.stop());

function operate(...controllers) {
  const operator = background(defineOperator({ name: 'op', controllers }), {
    connection: cluster.connection,
  });
  onTestFinished(() => operator.stop());
  return operator;
}

const custom = (kind, options) =>
  defineResource({
    group: `${kind.toLowerCase()}.example.com`,
    version: 'v1',
    kind,
    plural: `${kind.toLowerCase()}s`,
    scope: 'Namespaced',
    ...options,
  });

const containers = [{ name: 'a', image: 'a' }];
const labels = { app: 'a' };
const template = { metadata: { labels }, spec: { containers } };

describe('field selectors', () => {
  const Paint = custom('Paint', {
    spec: z.object({ coats: z.int().optional(), isWet: z.boolean().optional() }),
    selectableFields: ['.spec.coats', '.spec.isWet'],
  });
  const involvedObject = { kind: 'Node', name: 'n', namespace: '' };
  const event = { involvedObject, reason: 'Seen' };
  /** For each kind: a plain object, an object with the fields set, and the selectors to try. */
  const cases: [Resource, object, object, string[]][] = [
    [
      Node,
      {},
      { spec: { unschedulable: true } },
      ['spec.unschedulable=false', 'spec.unschedulable='],
    ],
    [
      Pod,
      { spec: { containers } },
      { spec: { containers, nodeName: 'n', hostNetwork: true }, status: { phase: 'Running' } },
      [
        'spec.host=n',
        'spec.nodeName=',
        'spec.hostNetwork=false',
        'status.phase=Pending',
        'spec.restartPolicy=Always',
        'status.podIP=',
      ],
    ],
    [
      Job,
      { spec: { template: { spec: { containers, restartPolicy: 'Never' } } } },
      {
        spec: { template: { spec: { containers, restartPolicy: 'Never' } } },
        status: { succeeded: 1 },
      },
      ['status.successful=0', 'status.successful=1'],
    ],
    [
      ReplicationController,
      { spec: { template } },
      { spec: { template }, status: { replicas: 2 } },
      ['status.replicas=0'],
    ],
    [Secret, {}, { type: 'other' }, ['type=Opaque']],
    [
      Service,
      { spec: { ports: [{ port: 1 }] } },
      { spec: { clusterIP: 'None' } },
      ['spec.clusterIP=None', 'spec.type=ClusterIP'],
    ],
    [
      Event,
      { ...event, reportingComponent: 'new' },
      { ...event, source: { component: 'old' }, type: 'Warning' },
      ['source=old', 'source=new', 'type=', 'involvedObject.kind=Node', 'reportingComponent=new'],
    ],
    [Namespace, {}, {}, ['status.phase=Active']],
    [
      Paint,
      { spec: {} },
      { spec: { coats: 0, isWet: false } },
      ['spec.coats=0', 'spec.coats=', 'spec.isWet=false'],
    ],
  ];
  const queries = [
    ...cases.map(([kind, , , selectors]) => [kind, selectors] as const),
    [NewEvent, ['regarding.kind=Node', 'reportingController=new']] as const,
  ].flatMap(([kind, selectors]) =>
    selectors.flatMap((it) => [it, it.replace('=', '!=')]).map((fields) => ({ kind, fields })),
  );

  test('select as the server does, in a list and in a watch that sees our own writes', async () => {
    await installCrds(cluster.client, [Paint]);
    await cluster.client.create(ConfigMap, { metadata: { name: 'go', labels: { go: 'fields' } } });
    const names = (objects) =>
      objects
        .map(({ metadata }) => metadata.name)
        .toSorted((a, b) => a.localeCompare(b))
        .join();
    const answers = { server: {}, filtered: {}, watched: {} };
    let isDone = false;
    const operator = operate(
      defineController({
        name: 'asker',
        for: { kind: ConfigMap, labels: { go: 'fields' }, readOnly: true },
        uses: queries,
        async reconcile(_it, ctx) {
          if (isDone) return;
          for (const { kind, fields } of queries) await ctx.list(kind, { fields });
          for (const [kind, plain, { status, ...set }] of cases) {
            await ctx.live.create(kind, { metadata: { name: 'plain' }, ...plain });
            await ctx.live.create(kind, { metadata: { name: 'set' }, ...set });
            if (status) await ctx.live.patch(kind, 'set', { status }, { subresource: 'status' });
          }
          for (const { kind, fields } of queries) {
            const id = `${kind.apiVersion} ${kind.kind} ${fields}`;
            answers.watched[id] = names(await ctx.list(kind, { fields }));
            answers.server[id] = names(await ctx.live.list(kind, { fields }));
          }
          isDone = true;
        },
      }),
    );
    await expect.poll(() => isDone || operator.errors()).toBe(true);
    expect(answers.watched).toEqual(answers.server);

    operate(
      defineController({
        name: 'filterer',
        for: { kind: ConfigMap, labels: { go: 'fields' }, readOnly: true },
        uses: [...new Set(queries.map(({ kind }) => kind))].map((kind) => ({
          kind,
          cache: 'full',
        })),
        async reconcile(_it, ctx) {
          for (const { kind, fields } of queries)
            answers.filtered[`${kind.apiVersion} ${kind.kind} ${fields}`] = names(
              await ctx.list(kind, { fields }),
            );
        },
      }),
    );
    await expect.poll(() => answers.filtered).toEqual(answers.server);
  });
});

test('a CRD that is older than the code is named, and its upgrade takes effect with no restart', async () => {
  const Old = custom('Backup', { spec: z.object({}), status: z.object({}) });
  const New = custom('Backup', {
    spec: z.object({ retain: z.int().default(7) }),
    status: z.object({ retained: z.string() }),
  });
  const { client } = cluster;
  await installCrds(client, [Old]);
  await client.create(Old, { metadata: { name: 'a' }, spec: {} });
  const { lines, errors } = operate(
    defineController({
      name: 'backup',
      for: New,
      reconcile: ({ spec }, ctx) => ctx.status({ retained: String(spec.retain) }),
    }),
  );
  await expect.poll(() => errors()[0]?.error).toMatch(/dropped status.retained/);
  await expect
    .poll(() => lines.find(({ msg }) => msg.startsWith('the CRD'))?.msg)
    .toMatch(/backups.backup.example.com in \S+ lacks .*: spec.retain, status.retained; install/);
  await installCrds(client, [New]);
  await expect.poll(async () => (await client.get(New, 'a')).status).toEqual({ retained: '7' });
});

test('an object that is nested 9,000 deep is cached like any other, and fails only where it is written', async () => {
  const Chart = custom('Chart', { spec: z.object({ values: z.record(z.string(), z.unknown()) }) });
  const { client } = cluster;
  await installCrds(client, [Chart]);
  // The client cannot write such an object itself.
  const store = (verb, leaf) => {
    const values = `{"a":${'['.repeat(9000)}${leaf}${']'.repeat(9000)}}`;
    const path = '/apis/chart.example.com/v1/namespaces/default/charts';
    const args = verb === 'create' ? [path] : [`${path}/deep`];
    const metadata = JSON.stringify({ name: 'deep', resourceVersion: seen.deep?.version });
    const input = `{"apiVersion":"${Chart.apiVersion}","kind":"Chart","metadata":${metadata},"spec":{"values":${values}}}`;
    execFileSync(
      cluster.kubectl,
      ['--kubeconfig', cluster.kubeconfig, verb, '--raw', ...args, '-f', '-'],
      { input },
    );
  };
  const seen: Record<string, { version: string; generation: number; listed: number }> = {};
  store('create', '9007199254740993');
  await client.create(Chart, { metadata: { name: 'plain' }, spec: { values: {} } });
  const { errors } = operate(
    defineController({
      name: 'chart',
      for: Chart,
      async reconcile(chart, ctx) {
        const { name, resourceVersion: version, generation } = chart.metadata;
        seen[name] = { version, generation, listed: (await ctx.list(Chart)).length };
        if (generation === 2) await ctx.update(Chart, chart);
      },
    }),
  );
  await expect.poll(() => seen).toMatchObject({ deep: { listed: 2 }, plain: { listed: 2 } });
  expect(errors()).toEqual([]);
  store('replace', '2');
  await expect
    .poll(errors)
    .toMatchObject([{ name: 'deep', error: expect.stringMatching(/nested/) }]);
  expect(await client.list(Chart)).toHaveLength(2);
});

test('a caught refusal of an eviction or of a log does not hold a finalizer', async () => {
  const { client } = cluster;
  const namespace = await freshNamespace(client);
  const kubelet = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
  onTestFinished(() => void kubelet.close());
  await once(kubelet, 'listening');
  const status = {
    addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
    daemonEndpoints: { kubeletEndpoint: { Port: (kubelet.address() as AddressInfo).port } },
  };
  await client.create(Node, { metadata: { name: 'down' }, status });
  const key = { namespace, name: 'db' };
  await client.create(Pod, {
    metadata: { ...key, labels },
    spec: { nodeName: 'down', containers },
  });
  await client.patch(Pod, key, { status: { phase: 'Running' } }, { subresource: 'status' });
  const spec = { minAvailable: 1, selector: { matchLabels: labels } };
  await client.create(PodDisruptionBudget, { metadata: key, spec });
  const finalizer = 'example.com/last-words';
  await client.create(ConfigMap, { metadata: { ...key, finalizers: [finalizer] } });
  await client.delete(ConfigMap, key);

  const codes: number[] = [];
  const note = (error) => codes.push(error.code);
  const { errors } = operate(
    defineController({
      name: 'db',
      for: { kind: ConfigMap, namespaces: [namespace] },
      reconcile() {},
      finalizer: {
        name: finalizer,
        async cleanup(_it, { live }) {
          const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: key };
          await live.subresource(Pod, key, 'eviction', { method: 'POST', body }).catch(note);
          await live.subresource(Pod, key, 'log').catch(note);
          await live.request(`/api/v1/namespaces/${namespace}/pods/db/log`).catch(note);
        },
      },
    }),
  );
  await expect.poll(() => client.get(ConfigMap, key)).toBeUndefined();
  expect([codes, errors()]).toEqual([[429, 500, 500], []]);
});
