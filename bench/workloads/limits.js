import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { request } from 'node:https';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { startFakeCluster } from 'kubeloop/testing';
import { startChild } from '../lib/child.js';
import { accepted, refused } from './limits/inputs.js';
import { acceptedReviews, operator, refusedReviews } from './limits/reviews.js';

export const description = 'the CPU time of a refusal at each limit, in a heap of 256 MB';

const target = { under: 1000 };
const inSmallHeap = (module) =>
  startChild(new URL(module, import.meta.url), [], {
    env: { NODE_OPTIONS: '--max-old-space-size=256' },
  });

export default async function (bench) {
  const flood = await serveFlood(bench);
  for (const name of [...Object.keys(refused), ...Object.keys(accepted)]) {
    const child = inSmallHeap('limits/inputs.js');
    const cpuMs = await child.call('measure', name, flood).finally(() => child.stop());
    if (name in refused) bench.report(`refused: ${name}`, cpuMs, 'ms', target);
    else bench.report(`accepted: ${name}`, cpuMs, 'ms');
  }

  const cluster = await startFakeCluster({ operator });
  bench.defer(() => cluster.stop());
  const server = inSmallHeap('limits/reviews.js');
  bench.defer(() => server.stop());
  await server.call('serve', { kubeconfig: cluster.kubeconfig, webhooks: cluster.webhooks });
  const measure = async ([path, body, expected, copies = 1]) => {
    const text = Buffer.from(body());
    const before = await server.usage({ collect: true });
    const posts = Array.from({ length: copies }, () => post(cluster.webhooks.address, path, text));
    for (const reply of await Promise.all(posts)) assert.match(reply, expected);
    return (await server.usage()).cpuMs - before.cpuMs;
  };
  for (const [name, review] of Object.entries(refusedReviews))
    bench.report(`refused: ${name}`, await measure(review), 'ms', target);
  for (const [name, review] of Object.entries(acceptedReviews))
    bench.report(`accepted: ${name}`, await measure(review), 'ms');
}

/** The address of a server whose replies run to 600 MiB. */
async function serveFlood(bench) {
  const chunks = Array(600).fill(Buffer.alloc(2 ** 20, 'x'));
  const server = createServer((_, reply) => {
    reply.setHeader('content-type', 'application/json').write('{');
    pipeline(Readable.from(chunks), reply).catch(() => {});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  bench.defer(() => server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

/** The end of the reply. */
async function post(address, path, body) {
  const headers = { 'content-type': 'application/json' };
  const options = { method: 'POST', headers, rejectUnauthorized: false, agent: false };
  const call = request(`https://${address}${path}`, options).on('error', () => {});
  const [reply] = await once(call.end(body), 'response');
  const end = Buffer.concat(await reply.toArray()).subarray(-500);
  call.destroy();
  return end.toString();
}
