import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { startChild } from '../../lib/child.js';
import { imageNodeOf } from '../../lib/image-node.js';
import { inParallel, timed, until } from '../../lib/measure.js';

const objects = 100;

/** One process serves 1,000 in-memory clusters, which another process hosts. */
export async function serveMany(bench, { http2 }) {
  const members = bench.size(1000, 10);
  const startPart = (name, node) => {
    const child = startChild(new URL(`${name}.js`, import.meta.url), [], { node });
    bench.defer(() => child.call('stop').finally(() => child.stop()));
    return child;
  };
  const [servers, operator] = [startPart('servers'), startPart('operator', imageNodeOf(bench))];
  const connections = await servers.call('start', members, objects, http2);
  const reached = (what, revision, count) =>
    until(what, async () => (await operator.call('counts'))[revision] >= count, { interval: 100 });

  const start = await timed(async () => {
    await operator.call('start', connections);
    await reached('a run of every object', 'first', members * objects);
  });
  const started = await operator.usage();
  bench.report(`first run of ${members * objects} objects in ${members} clusters`, start, 'ms');
  bench.report('CPU until then', started.cpuMs, 'ms');

  // In a minute each watch gets a bookmark, and over HTTP/1.1 it is renewed.
  const idleMinute = async () => {
    const before = await operator.usage();
    const ms = await timed(() => setTimeout(bench.size(60_000, 2000)));
    return (100 * ((await operator.usage()).cpuMs - before.cpuMs)) / ms;
  };
  // V8 collects the start's leftovers once, about a minute after it.
  for (const minute of ['first', 'second', 'third'])
    bench.report(`CPU in the ${minute} idle minute`, await idleMinute(), '% of a core', {
      under: 2,
    });

  await inParallel(members, 8, (member) => servers.call('edit', member, 'second'));
  await reached('a change in every cluster', 'second', members);
  assert.deepEqual(await operator.call('counts'), { first: members * objects, second: members });
  const complaints = await operator.call('complaints');
  bench.report('warnings and errors in its log', complaints.length, '', { atMost: 0 });
  if (complaints.length > 0) bench.note(`The first: ${complaints[0].trim()}`);
  const { peakRssMb, heapMb } = await operator.usage({ collect: true });
  bench.report('peak resident memory', peakRssMb, 'MB', { under: 400 });
  bench.report('heap after a collection', heapMb, 'MB');
}
