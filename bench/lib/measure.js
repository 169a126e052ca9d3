import { existsSync, readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

/** The least value that `percent` of them do not exceed. */
export function percentile(values, percent) {
  return values.toSorted((a, b) => a - b)[Math.ceil((values.length * percent) / 100) - 1];
}

/** The slope of the least-squares line through `[x, y]` points. */
export function slope(points) {
  const mean = (term) => points.reduce((sum, point) => sum + term(point), 0) / points.length;
  const [meanX, meanY] = [mean(([x]) => x), mean(([, y]) => y)];
  return mean(([x, y]) => (x - meanX) * (y - meanY)) / mean(([x]) => (x - meanX) ** 2);
}

/** The milliseconds that `work` takes. */
export async function timed(work) {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

/** Polls until `check` gives a truthy value, and resolves to it. `what` completes "waiting for". */
export async function until(what, check, { timeout = 300_000, interval = 10 } = {}) {
  const deadline = performance.now() + timeout;
  for (;;) {
    const value = await check();
    if (value) return value;
    if (performance.now() > deadline) throw new Error(`gave up waiting for ${what}`);
    await setTimeout(interval);
  }
}

/** Calls `work(index)` `count` times, with `workers` calls under way at once. */
export async function inParallel(count, workers, work) {
  let next = 0;
  const worker = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: workers }, worker));
}

/** What this process has used. With `collect`, the heap is what a full collection leaves. */
export function usage({ collect = false } = {}) {
  const { user, system } = process.cpuUsage();
  if (collect) globalThis.gc();
  const { rss, heapUsed } = process.memoryUsage();
  return {
    cpuMs: (user + system) / 1000,
    rssMb: rss / 2 ** 20,
    peakRssMb: peakKilobytes() / 2 ** 10,
    heapMb: heapUsed / 2 ** 20,
  };
}

/** On Linux, `maxRSS` starts at the parent's. */
export function peakKilobytes() {
  const status = '/proc/self/status';
  if (!existsSync(status)) return process.resourceUsage().maxRSS;
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(status, 'utf8'))[1]);
}
