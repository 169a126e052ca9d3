import { createRequire } from 'node:module';
import { imageNodeOf } from '../lib/image-node.js';
import { createContest } from './side-by-side/contest.js';
import { buildGoPeer, commands } from './side-by-side/peers.js';
import { rows } from './side-by-side/rows.js';
import { joinServer, startServer } from './side-by-side/server.js';

export const description = 'kubeloop, controller-runtime and client-node against one real server';

export default async function (bench) {
  if (process.platform !== 'linux') throw new Error('it measures through /proc, so needs Linux');
  const { options } = bench;
  const image = imageNodeOf(bench);
  const peers = commands(options.nodeFlags, image);
  const chosen = choose('peer', options.peers, Object.keys(peers));
  const chosenRows = choose('row', options.rows, Object.keys(rows));

  const goPeers = chosen.filter((peer) => peer.startsWith('go'));
  if (goPeers.length > 0) console.error('building the Go peer, which takes minutes the first time');
  const go = goPeers.length > 0 && (await buildGoPeer());
  const missing = go ? [] : goPeers;

  const server = await (options.server ? joinServer(options.server) : startServer());
  bench.defer(() => server.stop());
  const { gitVersion } = await server.client.request('/version');
  const { version } = createRequire(import.meta.url)('@kubernetes/client-node/package.json');
  const versions = [`kube-apiserver ${gitVersion}`, `client-node ${version}`, go];
  bench.note(`${versions.filter(Boolean).join(', ')}.`);
  bench.note(`Medians of ${options.rounds} rounds. Wall, CPU and peak RSS include start-up.`);
  bench.note('"Ten times the objects" compares this size with a tenth of it.');
  if (missing.length > 0) bench.note('Go was not found, so its columns and ratios are missing.');

  const { rounds } = options;
  const contest = createContest(bench, { server, commands: peers, chosen, missing, rounds });
  for (const row of chosenRows) await rows[row](bench, contest);
}

function choose(what, asked, known) {
  const unknown = asked?.find((name) => !known.includes(name));
  if (unknown !== undefined)
    throw new Error(`no ${what} is called "${unknown}"; there are ${known.join(', ')}`);
  return known.filter((name) => asked?.includes(name) ?? true);
}
