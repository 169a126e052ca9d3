// The rows that give each Widget a ConfigMap and a status, and then start again over them.
import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { costs } from './contest.js';
import { countersOf } from './server.js';
import { checkConverged, seedWidgets } from './widgets.js';

const peers = ['kubeloop', 'go', 'go-stripped', 'go-consistent', 'go-applies', 'client-node'];
const shown = [...costs, 'writes', 'serverCpuMs'];
const lateWritesMs = 500;

export async function converge(bench, contest) {
  const tenth = bench.size(200);
  const count = 10 * tenth;
  const restarts = {};
  const results = await contest.takeTurns('converge and restart', peers, async (peer) => {
    const namespace = await seedWidgets(contest.client, count);
    const first = await convergeNew(contest, peer, namespace, count);
    (restarts[peer] ??= []).push(await measureRestart(contest, peer, namespace, count));
    return first;
  });
  const table = contest.tabulate('converge', `${count} new Widgets`, peers, shown, results);
  table.ratio('wallMs', 'go', 0.9);
  table.ratio('cpuMs', 'go', 0.95);
  table.ratio('peakRssMb', 'go');
  table.own('peakRssMb', { under: 120 });
  table.ratio('serverCpuMs', 'go');
  table.ratio('wallMs', 'go-consistent');
  table.ratio('cpuMs', 'go-consistent');
  table.ratio('cpuMs', 'client-node');

  const restart = contest.tabulate('restart', `${count} converged Widgets`, peers, shown, restarts);
  restart.own('writes', { atMost: 0 }, (counts) => Math.max(...counts));
  restart.ratio('wallMs', 'go-applies');
  restart.ratio('wallMs', 'go', 1.5);

  const few = ['kubeloop', 'go'];
  const smaller = await contest.takeTurns('converge-tenth', few, async (peer) =>
    convergeNew(contest, peer, await seedWidgets(contest.client, tenth), tenth),
  );
  contest.tabulate('converge-tenth', `${tenth} new Widgets`, few, shown, smaller);
  for (const key of costs) table.growth(key, smaller, 11);
}

export function measureRestart(contest, peer, namespace, count) {
  return measure(contest, peer, namespace, count, lateWritesMs);
}

async function convergeNew(contest, peer, namespace, count) {
  // The peer is stopped as soon as it says that it is done, so it cannot finish afterwards.
  const result = await measure(contest, peer, namespace, count, 0);
  assert(result.writes >= 2 * count, `the server counted only ${result.writes} writes of ${peer}`);
  return result;
}

async function measure({ client, run }, peer, namespace, count, lingerMs) {
  const before = await countersOf(client);
  const job = { job: 'converge', namespace, count };
  const cost = await run(peer, job, ({ cost }) => setTimeout(lingerMs, cost));
  const after = await countersOf(client);
  await checkConverged(client, namespace, count);
  const serverCpuMs = after.serverCpuMs - before.serverCpuMs;
  return { ...cost, writes: after.writes - before.writes, serverCpuMs };
}
