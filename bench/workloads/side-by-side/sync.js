// The rows that fill a cache with Pods.
import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { costs } from './contest.js';
import { podSets, seedPods } from './pods.js';

const peers = ['kubeloop', 'go', 'go-stripped', 'client-node'];
const worst = (values) => Math.max(...values);

export async function sync(bench, contest) {
  const { alike, tenth } = podSets(bench.scale);
  const { table } = await measure(contest, 'sync', peers, alike, bench.size(30_000));
  table.ratio('wallMs', 'go-stripped', 0.8);
  table.ratio('cpuMs', 'go-stripped', 0.7);
  table.ratio('peakRssMb', 'go-stripped', 0.25);
  table.ratio('restRssMb', 'go-stripped');
  for (const key of costs) table.ratio(key, 'go');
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

/** With `restMs`, each peer is then left alone for that long. */
async function measure(contest, row, peers, set, restMs) {
  const { count, templates } = set;
  const { namespace, digest, bytes } = await seedPods(contest.client, set);
  const results = await contest.takeTurns(row, peers, (peer) =>
    contest.run(peer, { job: 'sync', namespace, count }, async ({ cost, report, usage }) => {
      const restRssMb = restMs && (await setTimeout(restMs).then(usage)).rssMb;
      const { pauseMs, digest: cached } = await report();
      assert.equal(cached, digest, `the cache of ${peer} differs from the Pods in ${namespace}`);
      return { ...cost, restRssMb, pauseMs };
    }),
  );
  const title = `${count} Pods from ${templates} templates, ${(bytes / 1000).toFixed(1)} kB of JSON each`;
  const shown = [...costs, ...(restMs ? ['restRssMb'] : []), 'pauseMs'];
  return { results, table: contest.tabulate(row, title, peers, shown, results) };
}
