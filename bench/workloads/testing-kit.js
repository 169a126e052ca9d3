import assert from 'node:assert/strict';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { startFakeCluster, startOperator } from 'kubeloop/testing';
import greeter, { Greeting } from '../../examples/greeting/greeter.js';
import { median, timed, usage } from '../lib/measure.js';

export const description = 'what a test on the in-memory cluster costs';

export default async function (bench) {
  const starts = [];
  for (let round = 0; round <= bench.size(30, 3); round++) starts.push(await timeStart());
  bench.report('first start in a process', starts.shift(), 'ms');
  bench.report('start of a cluster (median)', median(starts), 'ms', { under: 100 });

  const tests = [];
  const before = usage();
  for (let round = 0; round <= bench.size(30, 3); round++) tests.push(await timed(greetingTest));
  const cpuMs = (usage().cpuMs - before.cpuMs) / tests.length;
  bench.report('first Greeting test in a process', tests.shift(), 'ms');
  bench.report('whole Greeting test (median)', median(tests), 'ms', { under: 200 });
  bench.report('CPU for a Greeting test, with the server (mean)', cpuMs, 'ms');
}

async function timeStart() {
  let cluster;
  const ms = await timed(async () => (cluster = await startFakeCluster()));
  assert.ok(await cluster.client.kind({ group: 'apps', kind: 'Deployment' }));
  await cluster.stop();
  return ms;
}

/** From no cluster to no cluster. */
async function greetingTest() {
  const cluster = await startFakeCluster();
  const operator = await startOperator(greeter, cluster);
  const { client } = cluster;
  await client.create(Greeting, {
    metadata: { name: 'ada' },
    spec: { name: 'Ada', settings: 'settings' },
  });
  await operator.settled();
  assert.equal((await client.get(ConfigMap, 'ada')).data.text, 'Hello, Ada');
  await client.create(ConfigMap, {
    metadata: { name: 'settings' },
    data: { salutation: 'Welcome' },
  });
  await operator.settled();
  assert.equal((await client.get(Greeting, 'ada')).status.text, 'Welcome, Ada');
  await operator.stop();
  await cluster.stop();
}
