// Rounds among the peers, their medians, and kubeloop's ratios to the others.
import { median } from '../../lib/measure.js';
import { onThisNode, runPeer } from './peers.js';

const measures = {
  wallMs: ['wall', 'ms'],
  cpuMs: ['CPU', 'ms'],
  peakRssMb: ['peak RSS', 'MB'],
  rssMb: ['RSS', 'MB'],
  pauseMs: ['longest pause', 'ms'],
  p50Ms: ['p50', 'ms'],
  p99Ms: ['p99', 'ms'],
  writes: ['writes', ''],
  requests: ['requests', ''],
  idleWrites: ['writes that change nothing', ''],
  serverCpuMs: ['API server CPU', 'ms'],
  restRssMb: ['RSS at rest', 'MB'],
};

export const costs = ['wallMs', 'cpuMs', 'peakRssMb'];

export function createContest(bench, { server, commands, chosen, missing, rounds }) {
  const columnsOf = (peers) =>
    peers
      .flatMap((it) => (it === 'kubeloop' ? [it, onThisNode] : it))
      .filter((it) => chosen.includes(it));
  const present = (peers) => columnsOf(peers).filter((it) => !missing.includes(it));
  return {
    client: server.client,
    rounds,
    present,
    commands,

    run: (peer, job, inspect) =>
      runPeer(commands[peer], { ...job, kubeconfig: server.kubeconfig }, inspect),

    /** Calls `turn(peer)` for each peer in each round, and gives the results by peer. */
    async takeTurns(what, peers, turn) {
      const order = present(peers);
      const results = Object.fromEntries(order.map((peer) => [peer, []]));
      for (let round = 1; round <= rounds && order.length > 0; round++) {
        console.error(`${what}, round ${round} of ${rounds}`);
        for (const peer of order) results[peer].push(await turn(peer));
        // So that no peer always goes first.
        order.push(order.shift());
      }
      return results;
    },

    /** Reports a table of `results`, and gives what reports figures that follow from it. */
    tabulate(row, title, peers, shown, results) {
      const samples = (peer, key) =>
        results[peer]?.map((it) => it[key]).filter((it) => it !== undefined) ?? [];
      const columns = columnsOf(peers);
      const lines = shown.map((key) => {
        const [name, unit] = measures[key];
        return { name, unit, samples: columns.map((peer) => samples(peer, key)) };
      });
      if (columns.length > 0) bench.table({ name: row, title, columns, missing, lines });
      const medianOf = (peer, key) => median(samples(peer, key));
      return {
        ratio(key, peer, atMost) {
          for (const ours of ['kubeloop', onThisNode]) {
            if (!results[ours] || !results[peer]) continue;
            const value = medianOf(ours, key) / medianOf(peer, key);
            const name = `${row}: ${measures[key][0]}, ${ours} / ${peer}`;
            bench.report(name, value, '', atMost && ours === 'kubeloop' ? { atMost } : undefined);
          }
        },
        /** The ratio of these results to kubeloop's `smaller` ones. */
        growth(key, smaller, atMost) {
          if (!results.kubeloop) return;
          const value = medianOf('kubeloop', key) / median(smaller.kubeloop.map((it) => it[key]));
          const name = `${row}: ${measures[key][0]}, kubeloop at ten times the objects`;
          bench.report(name, value, 'times', { atMost });
        },
        own(key, target, summarize = median) {
          if (!results.kubeloop) return;
          const [name, unit] = measures[key];
          const value = summarize(samples('kubeloop', key));
          bench.report(`${row}: ${name}, kubeloop`, value, unit, target);
        },
      };
    },
  };
}
