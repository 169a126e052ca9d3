import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { startCommand } from '../../lib/child.js';
import { until } from '../../lib/measure.js';

/** How long no run must have ended for the operator to count as idle. */
const quiet = 3000;

/**
 * Starts `kubeloop run federation`. `idle()` waits for `count` runs of the controllers whose names
 * start with `controllers`, and then for the last of their runs.
 */
export async function runFederation(bench, hub, { controllers, count, flags = [], node }) {
  const address = `127.0.0.1:${await freePort()}`;
  const started = performance.now();
  const operator = startCommand(
    [
      'run',
      'federation',
      `--kubeconfig=${hub.kubeconfig}`,
      `--metrics-addr=${address}`,
      '--healthz-addr=0',
      '--webhook-bind-address=0',
      '--log-level=error',
      ...flags,
    ],
    { node },
  );
  let isRunning = true;
  const stop = async () => {
    if (isRunning) process.kill(operator.pid, 'SIGTERM');
    await operator.ended;
  };
  bench.defer(stop);
  const hasEnded = operator.ended.then((code) => {
    isRunning = false;
    return { code };
  });
  const idle = async () => {
    const result = await Promise.race([untilIdle(address, controllers, count, started), hasEnded]);
    assert.ok(!('code' in result), `the operator ended with status ${result.code}`);
    return result;
  };
  return { usage: operator.usage, idle, stop };
}

async function untilIdle(address, controllers, count, started) {
  let [runs, writes, busyAt] = [0, 0, started];
  const isIdle = async () => {
    const text = await fetch(`http://${address}/metrics`).then(
      (reply) => reply.text(),
      () => '',
    );
    const sum = (name) =>
      [...text.matchAll(new RegExp(`^${name}\\S* (\\S+)$`, 'gm'))].reduce(
        (all, it) => all + Number(it[1]),
        0,
      );
    const now = sum(`controller_runtime_reconcile_total\\{controller="${controllers}`);
    const active = sum(`controller_runtime_active_workers\\{controller="${controllers}`);
    if (now !== runs || now < count || active > 0) busyAt = performance.now();
    [runs, writes] = [now, sum('dispatch_operation_duration_seconds_count')];
    return performance.now() - busyAt > quiet;
  };
  await until('the operator to be idle', isIdle, { interval: 500, timeout: 900_000 });
  return { ms: busyAt - started, runs, writes };
}

export async function listening(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

async function freePort() {
  const server = createServer();
  const port = await listening(server);
  await once(server.close(), 'close');
  return port;
}
