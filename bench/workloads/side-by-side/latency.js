// The row that times a change until the start of its reconcile.
import { setTimeout } from 'node:timers/promises';
import { percentile, until } from '../../lib/measure.js';
import { seedWidgets, Widget, widgetName } from './widgets.js';

const peers = ['kubeloop', 'go', 'client-node'];
const perSecond = 200;
const monotonicMs = () => Number(process.hrtime.bigint()) / 1e6;

export async function latency(bench, contest) {
  const count = bench.size(500, 20);
  const [warmUp, timed] = [bench.size(200), bench.size(1200, 20)];
  const namespace = await seedWidgets(contest.client, count);
  let revision = 0;

  /** Sends changes on a schedule, however slow the replies, to each Widget in turn. */
  async function sendChanges() {
    const changes = [];
    const patches = [];
    const start = monotonicMs();
    for (let index = 0; index < warmUp + timed; index++) {
      const early = start + (1000 * index) / perSecond - monotonicMs();
      if (early > 0) await setTimeout(early);
      const change = { revision: ++revision, sent: monotonicMs() };
      const widget = { namespace, name: widgetName(revision % count) };
      const send = () =>
        contest.client.patch(Widget, widget, { spec: { revision: change.revision } });
      // One Widget's changes must arrive in order.
      const patch = Promise.resolve(patches[index - count]).then(send);
      patch.catch(() => {});
      patches.push(patch);
      changes.push(change);
    }
    await Promise.all(patches);
    return changes.slice(warmUp);
  }

  const results = await contest.takeTurns('latency', peers, (peer) =>
    contest.run(peer, { job: 'latency', namespace, count }, async ({ report }) => {
      const changes = await sendChanges();
      const delays = await until(
        `${peer} to reconcile every change`,
        async () => delaysOf(changes, (await report()).starts, count),
        { timeout: 60_000, interval: 100 },
      );
      return { p50Ms: percentile(delays, 50), p99Ms: percentile(delays, 99) };
    }),
  );
  const title = `${timed} changes to ${count} Widgets, ${perSecond} a second`;
  contest.tabulate('latency', title, peers, ['p50Ms', 'p99Ms'], results).ratio('p99Ms', 'go', 1.5);
}

/** From each change to the first run that saw it or a later one. `undefined` if one has none. */
function delaysOf(changes, starts, count) {
  const firstStarts = new Map(starts.toReversed());
  const delays = [];
  for (const { revision, sent } of changes.toReversed()) {
    const start = firstStarts.get(revision) ?? firstStarts.get(revision + count);
    if (start === undefined) return undefined;
    firstStarts.set(revision, start);
    delays.push(start - sent);
  }
  return delays;
}
