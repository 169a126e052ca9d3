import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { startCluster } from 'kubeloop/testing';
import greeter, { Greeting } from '../../examples/greeting/greeter.js';
import { freePort } from '../../dist/testing/ports.js';
import { inParallel, median, timed, until } from '../lib/measure.js';
import { countRequests } from '../lib/requests.js';

export const description = 'plans unchanged objects, beside a restart of their operator';

const pathOf = (it) => fileURLToPath(new URL(`../../${it}`, import.meta.url));
const isDryRun = (labels) => labels.includes('dry_run="All"');

export default async function (bench) {
  const count = bench.size(2000);
  const cluster = await startCluster({ operator: greeter });
  bench.defer(() => cluster.stop());
  const { client, kubeconfig } = cluster;
  const command = (name) => [
    pathOf('dist/cli/main.js'),
    name,
    pathOf('examples/greeting/greeter.js'),
    '--kubeconfig',
    kubeconfig,
  ];
  await inParallel(count, 16, (at) =>
    client.create(Greeting, {
      metadata: { name: `g-${at}` },
      spec: { name: 'Ada', settings: 'none' },
    }),
  );

  /** From the start of the process until it has run each object, and `isDone`. */
  async function restart(isDone = () => true) {
    const port = await freePort();
    const flags = [
      '--health-probe-bind-address=0',
      `--metrics-bind-address=127.0.0.1:${port}`,
      '--log-level=warn',
    ];
    const child = spawn(process.execPath, [...command('run'), ...flags], {
      stdio: ['ignore', 2, 2],
    });
    bench.defer(() => child.kill());
    const runs = async () => {
      const text = await fetch(`http://127.0.0.1:${port}/metrics`).then(
        (it) => it.text(),
        () => '',
      );
      return Number(/reconcile_total\{[^}]*"success"[^}]*\} (\d+)/.exec(text)?.[1] ?? 0);
    };
    const ms = await timed(() =>
      until('the runs', async () => (await runs()) >= count && isDone(), {
        timeout: 600_000,
        interval: 50,
      }),
    );
    child.kill();
    await once(child, 'exit');
    return ms;
  }
  const plan = () =>
    timed(async () => {
      const { stdout } = await promisify(execFile)(process.execPath, command('plan'));
      assert.equal(stdout, `${count} objects: nothing changes\n`);
    });

  await restart(async () => (await client.list(Greeting)).every(({ status }) => status));
  const dryRuns = await countRequests(client, isDryRun);
  const [restarts, plans] = [[], []];
  for (let round = 0; round < 3; round++) {
    restarts.push(await restart());
    plans.push(await plan());
  }
  bench.report(`a restart over ${count} objects, median`, median(restarts), 'ms');
  bench.report('a plan of them, median', median(plans), 'ms');
  bench.report('the plan, in restarts', median(plans) / median(restarts), '', { atMost: 2 });
  bench.report('dry runs', (await countRequests(client, isDryRun)) - dryRuns, '', { atMost: 0 });
}
