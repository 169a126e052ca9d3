// The row that starts an operator again over many converged Widgets.
import { costs } from './contest.js';
import { measureRestart } from './converge.js';
import { seedWidgets } from './widgets.js';

const shown = [...costs, 'writes', 'serverCpuMs'];

export async function restartLarge(bench, contest) {
  const tenth = bench.size(2000);
  const { table } = await measure(contest, 'restart-large', ['kubeloop', 'go'], 10 * tenth);
  table.own('writes', { atMost: 0 }, (counts) => Math.max(...counts));
  table.ratio('wallMs', 'go', 1);
  table.ratio('cpuMs', 'go');

  const { results } = await measure(contest, 'restart-large-tenth', ['kubeloop'], tenth);
  for (const key of costs) table.growth(key, results, 11);
}

/** Converging takes minutes, so kubeloop does it once. The Go peer finds nothing to change in its children. */
async function measure(contest, row, peers, count) {
  console.error(`converging ${count} Widgets`);
  const namespace = await seedWidgets(contest.client, count);
  await contest.run('kubeloop', { job: 'converge', namespace, count }, () => {});
  const results = await contest.takeTurns(row, peers, (peer) =>
    measureRestart(contest, peer, namespace, count),
  );
  const title = `${count} converged Widgets`;
  return { results, table: contest.tabulate(row, title, peers, shown, results) };
}
