// The rows for what an operator costs before it has work.
import { execFile } from 'node:child_process';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import { peerFile } from './peers.js';
import { checkConverged, seedWidgets } from './widgets.js';

export async function importTime(_bench, contest) {
  const peers = ['kubeloop', 'client-node'];
  const results = await contest.takeTurns('import', peers, async (peer) => {
    const [node] = contest.commands[peer];
    const args = [
      peerFile('import.js'),
      peer === 'client-node' ? '@kubernetes/client-node' : 'kubeloop',
    ];
    return { wallMs: Number((await promisify(execFile)(node, args)).stdout) };
  });
  const table = contest.tabulate(
    'import',
    'the package, in a new process',
    peers,
    ['wallMs'],
    results,
  );
  table.ratio('wallMs', 'client-node', 0.2);
}

export async function idle(bench, { client, present, rounds, run, tabulate }) {
  const peers = ['kubeloop', 'go', 'client-node'];
  const [count, idleMs] = [10, bench.size(15_000)];
  async function measure(peer) {
    const namespace = await seedWidgets(client, count);
    return run(peer, { job: 'converge', namespace, count }, async ({ usage }) => {
      await checkConverged(client, namespace, count);
      await setTimeout(idleMs);
      return usage();
    });
  }
  console.error('idle');
  // Idle processes do not disturb each other, so all rounds wait together.
  const allRounds = (peer) => Promise.all(Array.from({ length: rounds }, () => measure(peer)));
  const results = Object.fromEntries(
    await Promise.all(present(peers).map(async (peer) => [peer, await allRounds(peer)])),
  );
  const title = `${idleMs / 1000} s after converging ${count} Widgets`;
  tabulate('idle', title, peers, ['rssMb'], results).own('rssMb', { under: 70 });
}
