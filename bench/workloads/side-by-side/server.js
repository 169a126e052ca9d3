// The server that all peers share.
import { createClient } from 'kubeloop';
import { Namespace } from 'kubeloop/api/core/v1';
import { startCluster } from 'kubeloop/testing';
import { countRequests } from '../../lib/requests.js';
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

/** The requests to write what a peer might, refused ones included, by the server's own count. */
export function countWrites(client) {
  const isWrite = (labels) =>
    /\bresource="(configmaps|widgets|events)"/.test(labels) &&
    !/\bverb="(GET|LIST|WATCH)"/.test(labels);
  return countRequests(client, isWrite);
}
