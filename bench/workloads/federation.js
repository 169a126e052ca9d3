import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { createClient } from 'kubeloop';
import { ConfigMap, Namespace, Secret } from 'kubeloop/api/core/v1';
import federation, {
  defaultTypeConfigs,
  federatedKind,
  FederatedTypeConfig,
  KubeFedCluster,
  KubeFedConfig,
} from 'kubeloop/federation';
import { startFakeCluster } from 'kubeloop/testing';
import { startChild, startCommand } from '../lib/child.js';
import { inParallel, timed, until } from '../lib/measure.js';

export const description = 'propagates federated objects to in-memory members, and restarts';

const FederatedConfigMap = federatedKind(ConfigMap);
const system = 'kube-federation-system';
const namespace = 'shop';
const placement = { clusterSelector: {} };
/** How long no run must have ended for the operator to count as idle. */
const quiet = 3000;

export default async function (bench) {
  const count = bench.size(1000, 10);
  const crds = [KubeFedConfig, KubeFedCluster, FederatedTypeConfig, ...federation.resources];
  const hub = await startFakeCluster({ crds });
  bench.defer(() => hub.stop());
  const servers = startChild(new URL('federation/members.js', import.meta.url));
  bench.defer(() => servers.call('stop').finally(() => servers.stop()));
  const members = (await servers.call('start', bench.size(20, 3))).map((port) => {
    const client = createClient({ connection: { server: `http://127.0.0.1:${port}` } });
    bench.defer(() => client.close());
    return { port, client };
  });
  for (const { client } of members)
    await client.create(Namespace, { metadata: { name: namespace } });
  const link = await breakableLink(members[0].port);
  bench.defer(link.close);
  const host = hub.client;
  await install(host, [link.port, ...members.slice(1).map(({ port }) => port)]);
  await inParallel(count, 16, (index) =>
    host.create(FederatedConfigMap, {
      metadata: { namespace, name: `map-${index}` },
      spec: { placement, template: { data: { index: String(index) } } },
    }),
  );

  const address = `127.0.0.1:${await freePort()}`;
  const run = () => {
    const flags = ['--healthz-addr=0', '--webhook-bind-address=0', '--log-level=error'];
    const operator = startCommand([
      'run',
      'federation',
      `--kubeconfig=${hub.kubeconfig}`,
      `--metrics-addr=${address}`,
      ...flags,
    ]);
    let isRunning = true;
    const stop = async () => {
      if (isRunning) process.kill(operator.pid, 'SIGTERM');
      await operator.ended;
    };
    bench.defer(stop);
    const hasEnded = operator.ended.then((code) => {
      isRunning = false;
      return { code };
    });
    const idle = async () => {
      const result = await Promise.race([untilIdle(address, count), hasEnded]);
      assert.ok(!('code' in result), `the operator ended with status ${result.code}`);
      return result;
    };
    return { usage: operator.usage, idle, stop };
  };
  const versions = async () => {
    const lists = members.map(({ client }) => client.list(ConfigMap, { namespace }));
    const all = await Promise.all([host.list(FederatedConfigMap), ...lists]);
    return all.map((objects) => objects.map(({ metadata }) => metadata.resourceVersion).join());
  };

  const first = run();
  const propagation = await first.idle();
  for (const { client } of members) {
    const copies = await client.list(ConfigMap, { namespace });
    assert.equal(copies.filter((it) => it.metadata.name === `map-${it.data.index}`).length, count);
  }
  bench.report(`${count} objects reach ${members.length} members`, propagation.ms / 1000, 's');
  const { cpuMs, peakRssMb } = await first.usage();
  bench.report('CPU for that', cpuMs / 1000, 's');
  bench.report('CPU for each copy', cpuMs / (count * members.length), 'ms');
  bench.report('peak memory', peakRssMb, 'MB');
  await first.stop();

  const before = await versions();
  const second = run();
  const restart = await second.idle();
  assert.deepEqual(await versions(), before);
  bench.report('idle after a restart', restart.ms / 1000, 's', { under: 15 });
  bench.report('CPU of the restart', (await second.usage()).cpuMs / 1000, 's');
  bench.report('writes to members after a restart', restart.writes, '', { atMost: 0 });

  link.stall();
  const key = { namespace, name: 'map-0' };
  const delays = [];
  for (const index of ['a', 'b', 'c', 'd', 'e']) {
    const hasArrived = async ({ client }) =>
      (await client.get(ConfigMap, key)).data.index === index;
    const change = async () => {
      await host.patch(FederatedConfigMap, key, { spec: { template: { data: { index } } } });
      for (const member of members.slice(1)) await until('a change', () => hasArrived(member));
    };
    delays.push(await timed(change));
  }
  assert.equal((await members[0].client.get(ConfigMap, key)).data.index, '0');
  bench.report('slowest of 5 changes, while a member hangs', Math.max(...delays), 'ms', {
    under: 1000,
  });
}

async function install(host, ports) {
  for (const name of [system, namespace]) await host.create(Namespace, { metadata: { name } });
  for (const type of defaultTypeConfigs()) await host.create(FederatedTypeConfig, type);
  await host.create(Secret, {
    metadata: { namespace: system, name: 'a' },
    stringData: { token: 'a' },
  });
  for (const [index, port] of ports.entries()) {
    await host.create(KubeFedCluster, {
      metadata: { namespace: system, name: `member-${index}` },
      spec: { apiEndpoint: `http://127.0.0.1:${port}`, secretRef: { name: 'a' } },
    });
  }
  const metadata = { namespace, name: namespace };
  await host.create(federatedKind(Namespace), { metadata, spec: { placement } });
}

/** The time from now to the end of the last sync, once every object has had one and none is under way. */
async function untilIdle(address, count) {
  const started = performance.now();
  let [runs, writes, busyAt] = [0, 0, started];
  const isIdle = async () => {
    const text = await fetch(`http://${address}/metrics`).then(
      (reply) => reply.text(),
      () => '',
    );
    const sum = (name) =>
      [...text.matchAll(new RegExp(`^${name}\\S* (\\S+)$`, 'gm'))].reduce(
        (all, it) => all + Number(it[1]),
        0,
      );
    const now = sum('reconcile_federated_resources_duration_seconds_count');
    const active = sum('controller_runtime_active_workers\\{controller="sync-');
    if (now !== runs || now < count || active > 0) busyAt = performance.now();
    [runs, writes] = [now, sum('dispatch_operation_duration_seconds_count')];
    return performance.now() - busyAt > quiet;
  };
  await until('the operator to be idle', isIdle, { interval: 500, timeout: 900_000 });
  return { ms: busyAt - started, writes };
}

async function listening(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

async function freePort() {
  const server = createServer();
  const port = await listening(server);
  await once(server.close(), 'close');
  return port;
}

/** A port that leads to another until `stall`, and then accepts bytes and never answers. */
async function breakableLink(target) {
  const sockets = new Set();
  let isStalled = false;
  const keep = (socket) => {
    sockets.add(socket);
    return socket.on('error', () => {}).on('close', () => sockets.delete(socket));
  };
  const server = createServer((client) => {
    keep(client);
    if (!isStalled) client.pipe(keep(connect(target, '127.0.0.1'))).pipe(client);
  });
  return {
    port: await listening(server),
    stall() {
      isStalled = true;
      for (const socket of sockets) socket.unpipe();
    },
    close: () => {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
