// The rows that fill a cache with Pods.
import assert from 'node:assert/strict';
import { costs } from './contest.js';
import { podSets, seedPods } from './pods.js';

const peers = ['kubeloop', 'go', 'go-stripped', 'client-node'];
const worst = (values) => Math.max(...values);

export async function sync(bench, contest) {
  const { alike, tenth } = podSets(bench.scale);
  const { table } = await measure(contest, 'sync', peers, alike);
  table.ratio('wallMs', 'go', 1);
  table.ratio('cpuMs', 'go', 0.7);
  table.ratio('peakRssMb', 'go', 0.3);
  for (const key of costs) table.ratio(key, 'go-stripped');
  table.own('pauseMs', undefined, worst);

  const { results } = await measure(contest, 'sync-tenth', ['kubeloop', 'go'], tenth);
  for (const key of costs) table.growth(key, results, 11);
}

export async function syncDistinct(bench, contest) {
  const { table } = await measure(contest, 'sync-distinct', peers, podSets(bench.scale).distinct);
  table.ratio('wallMs', 'go', 1.2);
  table.ratio('cpuMs', 'go');
  table.ratio('peakRssMb', 'go', 0.6);
  for (const key of costs) table.ratio(key, 'go-stripped');
  table.own('pauseMs', undefined, worst);
}

async function measure(contest, row, peers, set) {
  const { count, templates } = set;
  const { namespace, digest, bytes } = await seedPods(contest.client, set);
  const results = await contest.takeTurns(row, peers, (peer) =>
    contest.run(peer, { job: 'sync', namespace, count }, async ({ cost, report }) => {
      const { pauseMs, digest: cached } = await report();
      assert.equal(cached, digest, `the cache of ${peer} differs from the Pods in ${namespace}`);
      return { ...cost, pauseMs };
    }),
  );
  const title = `${count} Pods from ${templates} templates, ${(bytes / 1000).toFixed(1)} kB of JSON each`;
  return { results, table: contest.tabulate(row, title, peers, [...costs, 'pauseMs'], results) };
}
