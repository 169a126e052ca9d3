import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { createLogger, defineController, defineOperator, run } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { fanOut, fixedClusters } from 'kubeloop/clusters';
import { startCluster } from 'kubeloop/testing';
import { median, timed, until } from '../lib/measure.js';

export const description = 'a change reaches two real members, with and without two dead ones';

export default async function (bench) {
  const clusters = [];
  for (let count = 0; count < 3; count++) {
    const cluster = await startCluster();
    bench.defer(() => cluster.stop());
    clusters.push(cluster);
  }
  const [hub, ...healthy] = clusters;
  const [refusing, silent] = [await silentServer(), await silentServer()];
  refusing.close();
  bench.defer(silent.close);

  // In turns, so that a change in the machine's load falls on both.
  const times = { without: [], with: [] };
  for (const [round, which] of ['without', 'with', 'with', 'without'].entries()) {
    const bad = which === 'with' ? [refusing, silent] : [];
    times[which].push(...(await spread(`round-${round}`, hub, healthy, bad, bench.size(100, 10))));
  }
  const [alone, beside] = [median(times.without), median(times.with)];
  bench.report('with healthy members alone (median)', alone, 'ms');
  bench.report('beside a refusing and a silent member (median)', beside, 'ms');
  bench.report('ratio', beside / alone, 'x', { atMost: 2 });
  bench.report('slowest change beside them, start included', Math.max(...times.with), 'ms');
}

/** The time that each change takes from the hub to every healthy member. */
async function spread(name, hub, healthy, bad, changes) {
  const members = [...bad, ...healthy].map(({ connection }, at) => ({
    name: `m${at}`,
    connection,
  }));
  let arrived;
  let failures;
  const controller = defineController({
    name,
    for: { kind: ConfigMap, fields: { 'metadata.name': name } },
    uses: [{ kind: ConfigMap, clusters: 'members' }],
    async reconcile({ data }, ctx) {
      const results = await fanOut(ctx, async (member, cluster) => {
        await member.apply(ConfigMap, { metadata: { name }, data });
        arrived(cluster.name, data.version);
      });
      failures = results.filter(({ ok }) => !ok).length;
    },
  });
  const stopper = new AbortController();
  const running = run(
    defineOperator({ name: 'fleet', controllers: [controller], clusters: fixedClusters(members) }),
    { connection: hub.connection, log: createLogger({ level: 'silent' }), signal: stopper.signal },
  );
  const change = (version) =>
    new Promise((resolve, reject) => {
      const reached = new Set();
      arrived = (member, it) => it === version && reached.add(member).size === 2 && resolve();
      hub.client.apply(ConfigMap, { metadata: { name }, data: { version } }).catch(reject);
    });
  const times = [];
  try {
    for (let version = 1; version <= changes; version++)
      times.push(await timed(() => change(`${version}`)));
    await until('a failure for each bad member', () => failures === bad.length);
    for (const { client } of healthy)
      assert.equal((await client.get(ConfigMap, name)).data.version, `${changes}`);
  } finally {
    stopper.abort();
    await running;
  }
  return times;
}

async function silentServer() {
  const server = createServer((socket) => socket.on('error', () => {}).resume());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const connection = { server: `https://127.0.0.1:${server.address().port}` };
  return { connection, close: () => void server.close() };
}
