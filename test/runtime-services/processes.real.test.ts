import { createServer } from 'node:net';
import { context, propagation, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import {
  InMemorySpanExporter,
  NodeTracerProvider,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-node';
import { defineController, defineOperator, run, TerminalError } from 'kubeloop';
import { Lease } from 'kubeloop/api/coordination/v1';
import { ConfigMap, Event } from 'kubeloop/api/core/v1';
import { describe, expect, onTestFinished, test } from 'vitest';
import { rendezvous } from '../../src/runtime/coordination/rendezvous.js';
import { createTracer } from '../../src/runtime/tracing.js';
import { closeServer, listen } from '../../src/support/listen.js';
import { noTracer } from '../../src/support/tracing.js';
import { get, never, recordingLog, sample } from './helpers.js';
import { deployment, now } from './replicas.js';
import { useCluster } from './rig.js';

const rig = useCluster();
const timing = (lease, renew, retry) => [
  `--leader-elect-lease-duration=${lease}`,
  `--leader-elect-renew-deadline=${renew}`,
  `--leader-elect-retry-period=${retry}`,
];

describe('starting', () => {
  test('with no answer from the server, it is alive and says why it is not ready', async () => {
    const { start } = await deployment(rig, '--leader-elect');
    const link = await rig.link();
    link.cut();
    const replica = await start('a', link);
    const { addr } = await replica.says('starting server');
    expect(await get(`http://${addr}/healthz`)).toMatchObject({ status: 200, body: 'ok' });
    const ready = () => get(`http://${addr}/readyz`);
    await expect.poll(ready).toMatchObject({
      status: 500,
      body: expect.stringContaining(
        `[-]api-server failed: still connecting to ${link.connection.server}`,
      ),
    });
    link.mend();
    await expect.poll(ready).toMatchObject({ status: 200 });
  });

  test('with connections refused, readiness gives the cause, and a stop is clean', async () => {
    const vacated = createServer();
    const server = `https://${await listen(vacated, '127.0.0.1:0', 'nothing')}`;
    await closeServer(vacated, never);
    const { start } = await deployment(rig, '--leader-elect');
    const replica = await start('a', { connection: { ...rig.cluster.connection, server } });
    const { addr } = await replica.says('starting server');
    await expect
      .poll(async () => (await get(`http://${addr}/readyz`)).body)
      .toMatch(/\[-\]api-server failed: .*refused/i);
    expect((await get(`http://${addr}/healthz`)).status).toBe(200);
    replica.signal('SIGTERM');
    expect(await replica.exited).toBe(0);
  });

  test.each([
    ['health-probe', 'health probes'],
    ['metrics', 'metrics'],
  ])('a %s port in use fails the start with one line', async (flag, purpose) => {
    const holder = createServer();
    const address = await listen(holder, '127.0.0.1:0', 'nothing');
    onTestFinished(() => closeServer(holder, never));
    const { start } = await deployment(rig, '--log-level=warn');
    const replica = await start('a', { flags: [`--${flag}-bind-address=${address}`] });
    expect(await replica.exited).toBe(1);
    expect(replica.lines).toEqual([
      expect.stringContaining(`cannot serve ${purpose} on "${address}": the port is in use`),
    ]);
  });
});

test('a running operator logs its stages, serves its metrics and records Events', async () => {
  const { start, put, namespace } = await deployment(rig, '--leader-elect');
  await put('good', { want: '1' });
  await put('bad', { fail: 'out of stock' });
  const replica = await start('a', { flags: ['--metrics-bind-address=127.0.0.1:0'] });
  const { bindAddress } = await replica.says('Serving metrics server');
  expect(await replica.says('reconcile failed')).toMatchObject({
    controller: 'copier',
    namespace,
    name: 'bad',
    error: 'out of stock',
  });
  const fields = { reason: 'Copied' };
  await expect
    .poll(() => rig.admin.list(Event, { namespace, fields }))
    .toMatchObject([
      { message: 'copied 1', involvedObject: { name: 'good' }, source: { component: 'copier' } },
    ]);

  const { body } = await get(`http://${bindAddress}/metrics`);
  const served = new Set(
    [...body.matchAll(/^(\w+)(?:\{(.*)\})? /gm)].map(([, name, labels = '']) =>
      [name, ...(labels.match(/\w+(?==")/g) ?? []).sort()].join(' '),
    ),
  );
  const bounds = body.match(/(?<=workqueue_work_duration_seconds_bucket\{le=")[^"]+/g)!;
  expect([...new Set(bounds)].join(' ')).toBe(
    '1e-08 1e-07 1e-06 9.999999999999999e-06 9.999999999999999e-05 0.001 0.01 0.1 1 10 100 1000 +Inf',
  );
  const expected = `
    controller_runtime_reconcile_total controller result
    controller_runtime_reconcile_errors_total controller
    controller_runtime_terminal_reconcile_errors_total controller
    controller_runtime_reconcile_panics_total controller
    controller_runtime_reconcile_timeouts_total controller
    controller_runtime_max_concurrent_reconciles controller
    controller_runtime_active_workers controller
    controller_runtime_reconcile_time_seconds_bucket controller le
    workqueue_depth controller name priority
    workqueue_adds_total controller name
    workqueue_retries_total controller name
    workqueue_queue_duration_seconds_bucket controller le name
    workqueue_work_duration_seconds_bucket controller le name
    workqueue_unfinished_work_seconds controller name
    workqueue_longest_running_processor_seconds controller name
    rest_client_requests_total code host method
    rest_client_request_duration_seconds_bucket host le verb
    leader_election_master_status name
    process_cpu_seconds_total
    process_resident_memory_bytes
    process_start_time_seconds
    nodejs_eventloop_lag_p99_seconds
    kubeloop_cache_objects cluster kind
    kubeloop_watch_age_seconds cluster kind`;
  expect(
    expected
      .trim()
      .split(/\n +/)
      .filter((series) => !served.has(series)),
  ).toEqual([]);
  for (const result of ['success', 'error']) {
    const labels = { controller: 'copier', result };
    expect(sample(body, 'controller_runtime_reconcile_total', labels)).toBeGreaterThan(0);
  }
  expect(sample(body, 'rest_client_requests_total', { code: '200', method: 'PATCH' })).toBe(1);
  expect(sample(body, 'leader_election_master_status', { name: 'shop' })).toBe(1);
  expect(sample(body, 'kubeloop_cache_objects', { kind: 'ConfigMap' })).toBe(2);

  replica.signal('SIGTERM');
  expect(await replica.exited).toBe(0);
  const stages = [
    'starting server',
    'Serving metrics server',
    'starting caches',
    'the caches are synced',
    `attempting to acquire leader lease ${namespace}/shop...`,
    `successfully acquired lease ${namespace}/shop`,
    'starting the controller',
    'stopping',
    `released lease ${namespace}/shop`,
    'stopped',
  ];
  expect(
    replica
      .log()
      .map(({ msg }) => msg)
      .filter((msg) => stages.includes(msg)),
  ).toEqual(stages);
  expect(replica.log()).toContainEqual(
    expect.objectContaining({ group: '', version: 'v1', kind: 'ConfigMap' }),
  );
});

describe('of two replicas', () => {
  async function pair(flags: string[], data = {}, connection = rig.cluster.connection) {
    const app = await deployment(rig, '--leader-elect', ...flags);
    await app.put('busy', { want: '1', repeat: '20', hold: '20', ...data });
    const a = await app.start('a', { connection });
    await app.first({ replica: 'a' });
    const b = await app.start('b');
    await b.says('Standing by');
    const successor = async () => {
      const { at } = await app.first({ replica: 'b', what: 'write' });
      const turns = app.journal().map(({ replica }) => replica);
      expect(turns.join('')).toMatch(/^a+b+$/);
      return at;
    };
    return { ...app, a, b, successor };
  }

  test('one writes, both are ready, and the other leads within 3 s of SIGTERM', async () => {
    const { a, b, successor } = await pair([]);
    const { addr } = await b.says('starting server');
    expect((await get(`http://${addr}/readyz`)).status).toBe(200);
    const stoppedAt = now();
    a.signal('SIGTERM');
    expect(await a.exited).toBe(0);
    expect((await successor()) - stoppedAt).toBeLessThan(3000);
  });

  test('the other leads within the lease duration and one retry of SIGKILL', async () => {
    const { a, successor } = await pair(timing('5s', '4s', '2s'));
    const killedAt = now();
    await a.kill();
    expect((await successor()) - killedAt).toBeLessThan(7000);
  });

  test('a leader that is cut off has stopped before the other starts', async () => {
    const link = await rig.link();
    const { a, successor, journal } = await pair(timing('4s', '2s', '250ms'), {}, link.connection);
    link.cut();
    await successor();
    expect(journal({ replica: 'a' }).at(-1)!.what).toBe('end');
    expect(await a.exited).toBe(1);
    expect(a.lines.at(-1)).toMatch(/leader election lost: Lease \S+ was not renewed for 2s/);
  });

  test('a leader that was frozen writes nothing when it wakes', async () => {
    const app = await deployment(rig, '--leader-elect', ...timing('3s', '2s', '250ms'));
    const a = await app.start('a');
    await a.says('starting the controller');
    await app.put('slow', { want: '1', hold: '1000' });
    await app.first({ replica: 'a' });
    a.signal('SIGSTOP');
    await app.start('b');
    await app.first({ replica: 'b', what: 'write' });
    a.signal('SIGCONT');
    expect(await a.exited).toBe(1);
    const slow = await rig.admin.get(ConfigMap, { namespace: app.namespace, name: 'slow' });
    expect(slow!.metadata.annotations!.by).toBe('b');
    expect(app.journal({ replica: 'a' }).map(({ what }) => what)).toEqual(['start', 'end']);
  });

  test("the leader outlives its Lease's connection going silent", async () => {
    const link = await rig.link();
    const app = await deployment(rig, '--leader-elect', ...timing('6s', '4s', '250ms'));
    const a = await app.start('a', link);
    await a.says('successfully acquired');
    link.stall();
    await a.says('Able to use the leader lease');
    a.signal('SIGTERM');
    expect(await a.exited).toBe(0);
  });
});

describe('sharded replicas', () => {
  const keys = Array.from({ length: 40 }, (_, i) => `key-${i}`);

  test('with one killed and one added under load, every key converges and none overlaps', async () => {
    const app = await deployment(rig, '--shard', '--shard-by=key', ...timing('4s', '3s', '250ms'));
    let generation = 0;
    let loading = true;
    onTestFinished(() => void (loading = false));
    const load = (async () => {
      while (loading) {
        generation++;
        for (const key of keys) await app.put(key, { want: `${generation}`, hold: '300' });
      }
    })();
    const [a] = await Promise.all(['a', 'b', 'c'].map((name) => app.start(name)));
    for (const replica of ['a', 'b', 'c']) await app.first({ replica, what: 'write' });
    await a!.kill();
    await app.start('d');
    await app.first({ replica: 'd', what: 'write' });
    const { namespace } = app;
    await expect.poll(() => rig.admin.list(Lease, { namespace })).toHaveLength(3);
    loading = false;
    await load;

    const got = async () =>
      (await rig.admin.list(ConfigMap, { namespace })).map(
        ({ metadata }) => metadata.annotations?.got,
      );
    await expect.poll(got).toEqual(keys.map(() => `${generation}`));
    expect(app.overlaps()).toEqual([]);
  });

  test('by cluster, each member is watched and reconciled by one of them', async () => {
    const namespace = await rig.namespace();
    const names = Array.from({ length: 8 }, (_, i) => `member-${i}`);
    const { connection } = rig.cluster;
    const runs: string[] = [];
    const start = async (identity) => {
      const controller = defineController({
        name: 'noter',
        for: { kind: ConfigMap, namespaces: [namespace], clusters: 'members' },
        reconcile: (_object, ctx) => void runs.push(`${ctx.clusterName} ${identity}`),
      });
      const clusters = {
        name: 'fixed',
        clusters: () => names.map((name) => ({ name, connection })),
      };
      const { log, find } = recordingLog();
      const stop = new AbortController();
      const running = run(defineOperator({ name: 'shop', controllers: [controller], clusters }), {
        connection,
        log,
        signal: stop.signal,
        shard: { namespace, identity, retryPeriod: 100 },
        metrics: { address: '127.0.0.1:0' },
      });
      onTestFinished(() => (stop.abort(), running));
      await expect.poll(() => find('Took a share')).not.toEqual([]);
      return async () => {
        const { body } = await get(`http://${find('Serving metrics')[0]!.bindAddress}/metrics`);
        const watched = names.filter((cluster) => sample(body, 'kubeloop_watches', { cluster }));
        return watched.map((cluster) => `${cluster} ${identity}`);
      };
    };
    const watchers = [await start('a'), await start('b')];
    const ownerOf = rendezvous(['a', 'b']);
    const division = new Set(names.map((name) => `${name} ${ownerOf(name)}`));
    expect(new Set(names.map(ownerOf)).size).toBe(2);
    const watched = async () => new Set((await Promise.all(watchers.map((each) => each()))).flat());
    await expect.poll(watched).toEqual(division);
    await rig.admin.create(ConfigMap, { metadata: { namespace, name: 'everywhere' } });
    await expect.poll(() => new Set(runs)).toEqual(division);
  });

  test('one that is stopping keeps its keys from a newcomer until its runs have ended', async () => {
    const app = await deployment(rig, '--shard', ...timing('10s', '8s', '100ms'));
    const few = keys.slice(0, 16);
    const a = await app.start('a');
    await a.says('Took a share');
    await Promise.all(few.map((key) => app.put(key, { want: '1', hold: '4000' })));
    await expect.poll(() => app.journal({ what: 'start' })).toHaveLength(few.length);
    a.signal('SIGTERM');
    await app.start('b');
    expect(await a.exited).toBe(0);
    await expect.poll(() => app.journal({ replica: 'b', what: 'start' })).toHaveLength(few.length);
    expect(app.overlaps()).toEqual([]);
  });
});

test("with an OpenTelemetry SDK, a run is a span and its requests are that span's children", async () => {
  expect(await createTracer()).toBe(noTracer);
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
  onTestFinished(() => [trace, context, propagation].forEach((api) => api.disable()));

  const namespace = await rig.namespace();
  await rig.admin.create(ConfigMap, { metadata: { namespace, name: 'traced' } });
  const controller = defineController({
    name: 'tracer',
    for: { kind: ConfigMap, namespaces: [namespace] },
    async reconcile(object, ctx) {
      await ctx.patch(ConfigMap, object, { data: { a: 'b' } });
      ctx.event('Normal', 'Traced', 'in a span');
      throw new TerminalError('out of stock');
    },
  });
  const stop = new AbortController();
  const running = trace.getTracer('app').startActiveSpan('main', () =>
    run(defineOperator({ name: 'shop', controllers: [controller] }), {
      kubeconfig: rig.cluster.kubeconfig,
      signal: stop.signal,
      log: recordingLog().log,
    }),
  );
  const runs = () => exporter.getFinishedSpans().filter(({ name }) => name === 'reconcile tracer');
  await expect.poll(runs).toHaveLength(1);
  await rig.admin.create(ConfigMap, { metadata: { namespace, name: 'second' } });
  await expect.poll(runs).toHaveLength(2);
  stop.abort();
  await running;

  const [first, second] = runs();
  expect(first).toMatchObject({
    attributes: { 'k8s.namespace.name': namespace, 'k8s.object.name': 'traced' },
    status: { code: SpanStatusCode.ERROR, message: 'out of stock' },
  });
  expect([first!.parentSpanContext, second!.parentSpanContext]).toEqual([undefined, undefined]);
  expect(exporter.getFinishedSpans().find(({ name }) => name === 'PATCH')).toMatchObject({
    kind: SpanKind.CLIENT,
    parentSpanContext: { spanId: first!.spanContext().spanId },
    attributes: { 'http.response.status_code': 200 },
  });
  const tracer = await createTracer();
  const headers = await tracer.span('GET', 'client', {}, async (span) => span.headers());
  expect(headers.traceparent).toContain(exporter.getFinishedSpans().at(-1)!.spanContext().spanId);
});
