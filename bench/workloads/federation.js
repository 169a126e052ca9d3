import assert from 'node:assert/strict';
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
import { startChild } from '../lib/child.js';
import { imageNodeOf } from '../lib/image-node.js';
import { inParallel, timed, until } from '../lib/measure.js';
import { listening, runFederation } from './federation/operator.js';

export const description = 'propagates federated objects to in-memory members, and restarts';

const FederatedConfigMap = federatedKind(ConfigMap);
const system = 'kube-federation-system';
const namespace = 'shop';
const placement = { clusterSelector: {} };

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

  const node = imageNodeOf(bench);
  const run = () => runFederation(bench, hub, { controllers: 'sync-', count, node });
  const versions = async () => {
    const lists = members.map(({ client }) => client.list(ConfigMap, { namespace }));
    const all = await Promise.all([host.list(FederatedConfigMap), ...lists]);
    return all.map((objects) => objects.map(({ metadata }) => metadata.resourceVersion).join());
  };

  const first = await run();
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
  const second = await run();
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
