import { ConfigMap } from 'kubeloop/api/core/v1';
import { createClient } from 'kubeloop';
import { startFakeCluster } from 'kubeloop/testing';
import { inParallel } from '../../lib/measure.js';
import { overHttp2 } from './http2.js';

const clusters = [];

/** Starts a hub and the members, and gives their connections, the hub's first. */
export async function start(members, objects, http2) {
  await inParallel(members + 1, 4, async (at) => {
    const { connection } = (clusters[at] = await startFakeCluster({ controllers: [] }));
    if (at === 0) return;
    await withClient(connection, (client) =>
      inParallel(objects, 2, (index) => client.create(ConfigMap, configMap(index))),
    );
  });
  const connections = clusters.map(({ connection }) => connection);
  return http2 ? overHttp2(connections) : connections;
}

export function edit(member, revision) {
  return withClient(clusters[member + 1].connection, (client) =>
    client.patch(ConfigMap, 'settings-0', { data: { revision } }),
  );
}

export async function stop() {
  await Promise.all(clusters.map((cluster) => cluster?.stop()));
}

async function withClient(connection, work) {
  const client = createClient({ connection });
  await work(client).finally(() => client.close());
}

function configMap(index) {
  return {
    metadata: { name: `settings-${index}`, labels: { app: 'shop', tier: `tier-${index % 5}` } },
    data: { revision: 'first', settings: `${index}`.padEnd(500, '.') },
  };
}
