// Keeps a seeded server up, for runs of side-by-side with --server, until it is interrupted.
import { parseArgs } from 'node:util';
import { podSets, seedPods } from './workloads/side-by-side/pods.js';
import { startServer } from './workloads/side-by-side/server.js';

const scale = readScale();
const server = await startServer();
const { client, kubeconfig } = server;
for (const signal of ['SIGINT', 'SIGTERM'])
  process.once(signal, () => void server.stop().finally(() => process.exit()));
for (const set of Object.values(podSets(scale))) await seedPods(client, set);
console.error(`Ready: node bench/main.js side-by-side --scale ${scale} --server ${kubeconfig}`);
console.log(kubeconfig);

function readScale() {
  try {
    const { values } = parseArgs({ options: { scale: { type: 'string', default: '1' } } });
    const scale = Number(values.scale);
    if (scale > 0 && scale < Infinity) return scale;
    throw new Error('--scale takes a number, such as 0.1');
  } catch (error) {
    console.error(`${error.message}\nusage: node bench/serve.js [--scale FRACTION]`);
    process.exit(2);
  }
}
