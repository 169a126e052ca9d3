// The row for where an operator spends its life: every child exists, and their statuses change.
import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { until } from '../../lib/measure.js';
import { Apps } from './apps.js';
import { countersOf } from './server.js';

const peers = ['kubeloop', 'go', 'go-applies'];
const shown = ['cpuMs', 'rssMb', 'requests', 'idleWrites', 'serverCpuMs'];
const perSecond = 100;
const sharedEdits = 2;
const quietMs = 500;
/** What a peer with no work may use in that time. A profiler's thread never rests. */
const quietCpuMs = 20;

export async function steady(bench, contest) {
  const { client } = contest;
  const count = bench.size(1000, 20);
  const [warmUp, timed] = [bench.size(20 * perSecond, 20), bench.size(60 * perSecond, 20)];

  /** The counters once the peer has stopped working, and has left nothing undone. */
  function whenCaughtUp(peer, apps, usage) {
    return until(`${peer} to catch up`, async () => {
      if (!(await apps.areUpToDate())) return undefined;
      const { cpuMs } = usage();
      await setTimeout(quietMs);
      if (usage().cpuMs > cpuMs + quietCpuMs) return undefined;
      const { requests, ...atServer } = await countersOf(client);
      return { ...usage(), ...atServer, requests: requests - apps.requests };
    });
  }

  const results = await contest.takeTurns('steady', peers, async (peer) => {
    const apps = await Apps.seed(client, count);
    const job = { job: 'steady', namespace: apps.namespace, count };
    const result = await contest.run(peer, job, async ({ usage }) => {
      await apps.change({ statuses: warmUp, sharedEdits: 1, perSecond });
      const before = await whenCaughtUp(peer, apps, usage);
      await apps.change({ statuses: timed, sharedEdits, perSecond });
      const after = await whenCaughtUp(peer, apps, usage);
      const used = (key) => after[key] - before[key];
      assert(used('stored') > timed, `the server counted only ${used('stored')} changes`);
      return {
        cpuMs: used('cpuMs'),
        rssMb: after.rssMb,
        requests: used('requests'),
        idleWrites: used('writes') - used('stored'),
        serverCpuMs: used('serverCpuMs'),
      };
    });
    await apps.checkAndRemove();
    return result;
  });
  const title = `${timed} changes of status among ${count} Widgets' Deployments, ${perSecond} a second`;
  const table = contest.tabulate('steady', title, peers, shown, results);
  table.ratio('cpuMs', 'go', 1);
  table.ratio('cpuMs', 'go-applies', 0.4);
  table.ratio('serverCpuMs', 'go');
  table.ratio('serverCpuMs', 'go-applies');
  table.own('idleWrites', { atMost: 0 }, (counts) => Math.max(...counts));
}
