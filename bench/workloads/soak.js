import { setTimeout } from 'node:timers/promises';
import { startCluster } from 'kubeloop/testing';
import { startChild } from '../lib/child.js';
import { slope } from '../lib/measure.js';
import { widgetCrd } from './side-by-side/widgets.js';
import { createChurn, widgetsPerWave } from './soak/churn.js';

export const description = 'the heap, while objects, watched kinds and clusters come and go';

const waveMs = 2000;
const mostSamples = 40;
// The server's metrics are read in every wave, and these would add 20 kB for each kind for good.
const histograms = [
  'apiserver_request_duration_seconds',
  'apiserver_request_sli_duration_seconds',
  'apiserver_response_sizes',
  'apiserver_watch_cache_read_wait_seconds',
  'etcd_request_duration_seconds',
];

export default async function (bench) {
  const waves = bench.size(600, 8);
  const apiServerFlags = [`--disabled-metrics=${histograms.join(',')}`];
  const hub = await startCluster({ crds: [widgetCrd], apiServerFlags });
  bench.defer(() => hub.stop());
  const churn = createChurn(hub.client);
  bench.defer(() => churn.stop());
  const operator = startChild(new URL('soak/operator.js', import.meta.url));
  bench.defer(() => operator.call('stop').finally(() => operator.stop()));
  await operator.call('start', hub.kubeconfig);

  const started = performance.now();
  const samples = [];
  for (let wave = 1; wave <= waves; wave++) {
    await churn.advance();
    await setTimeout(Math.max(0, started + wave * waveMs - performance.now()));
    if ((waves - wave) % Math.ceil(waves / mostSamples) !== 0) continue;
    const { heapMb, rssMb } = await operator.usage({ collect: true });
    // Minutes of the schedule, so that a machine that falls behind does not flatten the slope.
    samples.push({ minute: (wave * waveMs) / 60_000, heapMb, rssMb });
    console.error(`wave ${wave} of ${waves}: heap ${heapMb.toFixed(2)} MB`);
  }

  // The first quarter is for compiling code and filling bounded tables.
  const steady = samples.slice(Math.floor(samples.length / 4));
  const slopeOf = (key) => slope(steady.map((it) => [it.minute, it[key]]));
  for (const { minute, heapMb } of samples)
    bench.report(`heap after a collection, minute ${minute.toFixed(2)}`, heapMb, 'MB');
  bench.report('slope of the heap', slopeOf('heapMb'), 'MB/min', { under: 0.1 });
  bench.report('slope of resident memory', slopeOf('rssMb'), 'MB/min');
  bench.report('resident memory at the end', samples.at(-1).rssMb, 'MB');
  const seconds = Math.round((performance.now() - started) / 1000);
  bench.note(
    `${waves * widgetsPerWave} objects, ${waves} kinds and ${waves} clusters in ${seconds} s.`,
  );
  bench.note('Slopes leave out the first quarter.');
}
