// From running.md, observability.md, leader-election.md, sharding.md and webhooks.md.
import { createClient, createLogger, defineController, type RunOptions } from 'kubeloop';
import { Lease } from 'kubeloop/api/coordination/v1';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { wireWebhooks } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import policy, { V1, V2 } from './policy.js';
import { fakeCluster, folder, freePort, operatorOf, runInBackground, start } from './support.js';

/** Those that the tests below do not give. */
export const otherOptions: RunOptions = {
  context: 'staging',
  inspect: { address: '127.0.0.1:8082' },
  metrics: { address: ':8443', authorize: true, secure: true, certDir: 'certs' },
  webhooks: { address: ':9443', certDir: 'certs', hosts: ['hooks.example'] },
  rateLimit: { qps: 20, burst: 30 },
  timeouts: { request: 1000 },
};

const series = `
  controller_runtime_reconcile_total controller_runtime_reconcile_errors_total
  controller_runtime_terminal_reconcile_errors_total controller_runtime_reconcile_timeouts_total
  controller_runtime_reconcile_panics_total controller_runtime_reconcile_time_seconds
  controller_runtime_max_concurrent_reconciles controller_runtime_active_workers
  workqueue_depth workqueue_adds_total workqueue_retries_total workqueue_queue_duration_seconds
  workqueue_work_duration_seconds workqueue_unfinished_work_seconds
  workqueue_longest_running_processor_seconds rest_client_requests_total
  rest_client_request_duration_seconds leader_election_master_status
  controller_runtime_webhook_requests_total controller_runtime_webhook_requests_in_flight
  controller_runtime_webhook_latency_seconds controller_runtime_webhook_panics_total
  controller_runtime_conversion_webhook_panics_total certwatcher_read_certificate_total
  certwatcher_read_certificate_errors_total process_cpu_seconds_total
  process_resident_memory_bytes process_start_time_seconds nodejs_eventloop_lag_seconds
  nodejs_eventloop_lag_p50_seconds nodejs_eventloop_lag_p99_seconds
  nodejs_eventloop_lag_max_seconds nodejs_heap_size_used_bytes nodejs_heap_size_total_bytes
  kubeloop_reconcile_total kubeloop_clusters kubeloop_cache_objects kubeloop_watches
  kubeloop_watch_age_seconds`;

async function get(address: string, path: string) {
  const reply = await fetch(`http://${address}${path}`);
  return `${reply.status} ${await reply.text()}`;
}

const loopback = async () => `127.0.0.1:${await freePort()}`;

test('run serves probes and metrics under their names', async () => {
  const auditor = defineController({
    name: 'auditor',
    for: ConfigMap,
    reconcile({ metadata: { namespace } }, { metrics }) {
      metrics
        .counter({ name: 'audits_total', help: 'Audits.', labels: ['namespace'] })
        .inc({ namespace });
      metrics.gauge({ name: 'level', help: 'A level.' }).set({}, 7);
      metrics.histogram({ name: 'size', help: 'Sizes.', buckets: [1] }).observe({}, 0.5);
    },
  });
  const operator = { ...policy, controllers: [auditor] };
  const cluster = await fakeCluster({ operator });
  const [probes, metrics] = [await loopback(), await loopback()];
  let licensed = false;
  function licence() {
    if (!licensed) throw new Error('it has expired');
  }
  runInBackground(operator, {
    kubeconfig: cluster.kubeconfig,
    webhooks: cluster.webhooks,
    leaderElection: true,
    gracePeriod: 10_000,
    probes: { address: probes, readiness: { licence }, liveness: { awake() {} } },
    metrics: { address: metrics, path: '/numbers' },
  });
  await expect.poll(() => get(probes, '/readyz?exclude=licence')).toBe('200 ok');
  expect(await get(probes, '/readyz')).toMatch(/^500 .*\[-\]licence failed: it has expired/s);
  licensed = true;
  for (const path of [
    'healthz/ping',
    'healthz/awake',
    'readyz/api-server',
    'readyz/caches',
    'readyz/webhooks',
    'readyz',
  ]) {
    expect(await get(probes, `/${path}`), path).toBe('200 ok');
  }
  expect(await get(probes, '/readyz?verbose')).toContain('[+]caches ok');

  await cluster.client.create(ConfigMap, { metadata: { name: 'a' } });
  await expect
    .poll(() => get(metrics, '/numbers'))
    .toContain('controller_runtime_reconcile_total{controller="auditor",result="success"} 1');
  const text = await get(metrics, '/numbers');
  expect(
    series
      .trim()
      .split(/\s+/)
      .filter((name) => !text.includes(`# TYPE ${name} `)),
  ).toEqual([]);
  expect(text.split('\n')).toEqual(
    expect.arrayContaining([
      'audits_total{namespace="default"} 1',
      'level 7',
      'size_bucket{le="1"} 1',
      'controller_runtime_max_concurrent_reconciles{controller="auditor"} 16',
      'leader_election_master_status{name="policy"} 1',
    ]),
  );
});

test('one replica leads, and hands over when it stops', async () => {
  const { client, connection } = await fakeCluster();
  await client.create(ConfigMap, { metadata: { name: 'a' } });
  const workers: string[] = [];
  const replica = (identity: string) =>
    runInBackground(
      operatorOf(
        defineController({ name: 'work', for: ConfigMap, reconcile: () => workers.push(identity) }),
      ),
      {
        connection,
        warmStandby: false,
        leaderElection: {
          name: 'lock',
          namespace: 'kube-public',
          identity,
          leaseDuration: 40_000,
          renewDeadline: 30_000,
          retryPeriod: 100,
        },
      },
    );
  const stopFirst = replica('first');
  await expect.poll(() => workers).toEqual(['first']);
  replica('second');
  expect(await client.list(Lease)).toMatchObject([
    {
      metadata: { namespace: 'kube-public', name: 'lock' },
      spec: { holderIdentity: 'first', leaseDurationSeconds: 40 },
    },
  ]);
  await stopFirst();
  await expect.poll(() => workers).toEqual(['first', 'second']);
});

test('a shard keeps a Lease of its group until it stops', async () => {
  const { client, connection } = await fakeCluster();
  const address = await loopback();
  const stop = runInBackground(operatorOf(), {
    connection,
    shard: { by: 'cluster', identity: 'a' },
    metrics: { address },
  });
  await expect.poll(() => get(address, '/metrics')).toMatch(/^kubeloop_shard_members(\{.*\})? 1$/m);
  expect(await get(address, '/metrics')).toContain('kubeloop_shard_fenced_total');
  expect(await client.list(Lease, { labels: 'kubeloop.dev/shard-group=app' })).toHaveLength(1);
  await stop();
  expect(await client.list(Lease)).toEqual([]);
});

test('webhooks mutate, warn, deny and convert', async () => {
  const cluster = await fakeCluster();
  await start(policy, { on: cluster });
  const lines: string[] = [];
  const client = createClient({
    connection: cluster.connection,
    log: createLogger({ output: { write: (line) => lines.push(line) } }),
  });
  onTestFinished(() => client.close());
  const checked = (name: string, data: Record<string, string>) =>
    client.create(ConfigMap, { metadata: { name, labels: { checked: 'true' } }, data });

  const { metadata } = await checked('a', { size: 'medium' });
  expect(metadata.annotations).toEqual({ seen: 'CREATE default/a false string' });
  expect(lines.join()).toContain('this is the most that is allowed');
  await expect(checked('b', { size: 'large' })).rejects.toMatchObject({
    code: 403,
    message: expect.stringContaining('it is too large'),
  });
  await client.create(ConfigMap, { metadata: { name: 'lock' }, data: { size: 'large' } });
  await expect(client.delete(ConfigMap, 'a')).rejects.toMatchObject({ code: 409 });
  await client.patch(ConfigMap, 'a', { data: { frozen: 'yes' } });
  await expect(client.patch(ConfigMap, 'a', { data: { frozen: null } })).rejects.toThrow(/frozen/);

  await client.create(V1, { metadata: { name: 'disk' }, spec: { gigabytes: 2 } });
  expect((await client.get(V2, 'disk'))?.spec).toEqual({ megabytes: 2000 });
  expect((await client.get(V1, 'disk'))?.spec).toEqual({ gigabytes: 2 });
});

test('wireWebhooks points a running cluster at run', async () => {
  const cluster = await fakeCluster();
  const webhooks = await wireWebhooks(cluster, policy, {
    address: await loopback(),
    folder: folder(),
  });
  const create = () =>
    cluster.client.create(ConfigMap, { metadata: { name: 'a' } }, { dryRun: true });
  await expect(create()).rejects.toThrow();
  runInBackground(policy, { connection: cluster.connection, webhooks });
  await expect
    .poll(create)
    .toMatchObject({ metadata: { annotations: { seen: 'CREATE default/a true string' } } });
});
