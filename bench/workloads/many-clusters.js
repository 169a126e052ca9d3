import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { startChild } from '../lib/child.js';
import { inParallel, timed, until } from '../lib/measure.js';

export const description = 'one process serves 1,000 in-memory clusters of 100 objects each';

const objects = 100;

export default async function (bench) {
  const members = bench.size(1000, 10);
  const [servers, operator] = ['servers', 'operator'].map((name) => {
    const child = startChild(new URL(`many-clusters/${name}.js`, import.meta.url));
    bench.defer(() => child.call('stop').finally(() => child.stop()));
    return child;
  });
  const connections = await servers.call('start', members, objects);
  const reached = (what, revision, count) =>
    until(what, async () => (await operator.call('counts'))[revision] >= count, { interval: 100 });

  const start = await timed(async () => {
    await operator.call('start', connections);
    await reached('a run of every object', 'first', members * objects);
  });
  const started = await operator.usage();
  bench.report(`first run of ${members * objects} objects in ${members} clusters`, start, 'ms');
  bench.report('CPU until then', started.cpuMs, 'ms');

  // A minute is long enough for every watch to be renewed once.
  const idleMinute = async () => {
    const before = await operator.usage();
    const ms = await timed(() => setTimeout(bench.size(60_000, 2000)));
    return (100 * ((await operator.usage()).cpuMs - before.cpuMs)) / ms;
  };
  // V8 collects the start's leftovers once, about a minute after it.
  for (const minute of ['first', 'second', 'third'])
    bench.report(`CPU in the ${minute} idle minute`, await idleMinute(), '% of a core', {
      under: 5,
    });

  await inParallel(members, 8, (member) => servers.call('edit', member, 'second'));
  await reached('a change in every cluster', 'second', members);
  assert.deepEqual(await operator.call('counts'), { first: members * objects, second: members });
  const { peakRssMb, heapMb } = await operator.usage({ collect: true });
  bench.report('peak resident memory', peakRssMb, 'MB', { under: 1000 });
  bench.report('heap after a collection', heapMb, 'MB');
}
