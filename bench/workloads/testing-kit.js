import assert from 'node:assert/strict';
import { startFakeCluster } from 'kubeloop/testing';
import { median, timed } from '../lib/measure.js';

export const description = 'what a test on the in-memory cluster costs';

export default async function (bench) {
  const starts = [];
  for (let round = 0; round <= bench.size(30, 3); round++) starts.push(await timeStart());
  bench.report('first start in a process, which loads the server', starts.shift(), 'ms');
  bench.report('start of a cluster (median)', median(starts), 'ms', { under: 100 });
}

async function timeStart() {
  let cluster;
  const ms = await timed(async () => (cluster = await startFakeCluster()));
  assert.ok(await cluster.client.kind({ group: 'apps', kind: 'Deployment' }));
  await cluster.stop();
  return ms;
}
