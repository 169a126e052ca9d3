// The server that all peers share.
import { createClient } from 'kubeloop';
import { Namespace } from 'kubeloop/api/core/v1';
import { startCluster } from 'kubeloop/testing';
import { readMetrics } from '../../lib/requests.js';
import { widgetCrd } from './widgets.js';

const marker = 'kubeloop-bench';

export async function startServer() {
  const cluster = await startCluster({
    crds: [widgetCrd],
    // It gives each Pod a token volume with a random name, as in any real cluster.
    apiServerFlags: ['--enable-admission-plugins=ServiceAccount'],
  });
  await cluster.client.create(Namespace, { metadata: { name: marker } });
  return cluster;
}

/** A server that bench/serve.js keeps. Any other is refused, since it would be filled with Pods. */
export async function joinServer(kubeconfig) {
  const client = createClient({ kubeconfig });
  if (!(await client.get(Namespace, marker)))
    throw new Error(`the server of ${kubeconfig} was not started by bench/serve.js`);
  return { kubeconfig, client, stop: () => client.close() };
}

/**
 * The server's own counters, for the kinds that a peer might write. `writes` includes refused ones,
 * and `stored` counts only those that changed an object.
 */
export async function countersOf(client) {
  const sum = await readMetrics(client);
  const isPeers = (labels) =>
    /\bresource="(configmaps|services|deployments|widgets|events)[."]/.test(labels);
  const requestsBut = (verbs) =>
    sum('apiserver_request_total', (labels) => isPeers(labels) && !verbs.test(labels));
  return {
    requests: requestsBut(/\bverb="WATCH"/),
    writes: requestsBut(/\bverb="(GET|LIST|WATCH)"/),
    stored: sum('apiserver_storage_events_received_total', isPeers),
    serverCpuMs: 1000 * sum('process_cpu_seconds_total'),
  };
}
