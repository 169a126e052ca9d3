import { readdirSync, readFileSync } from 'node:fs';
import type { Metrics } from '../../support/metrics.js';

/** The `process_*` series of Prometheus clients, and the heap's size. */
export function measureProcess(metrics: Metrics): void {
  const gauge = (name: string, help: string, read: () => number | undefined): void => {
    if (read() === undefined) return;
    const metric = metrics.gauge({ name, help });
    metrics.onScrape(() => metric.set({}, read() ?? NaN));
  };
  gauge('process_start_time_seconds', 'Unix time at which the process started.', () => {
    return performance.timeOrigin / 1000;
  });
  gauge('process_resident_memory_bytes', 'Resident memory.', () => process.memoryUsage.rss());
  gauge('process_virtual_memory_bytes', 'Virtual memory.', () =>
    onLinux(() => 1024 * numberIn('/proc/self/status', /^VmSize:\s+(\d+)/m)),
  );
  gauge('process_open_fds', 'Open file descriptors.', () =>
    // Listing the folder opens one descriptor itself.
    onLinux(() => readdirSync('/proc/self/fd').length - 1),
  );
  gauge('process_max_fds', 'The limit on open file descriptors.', () =>
    onLinux(() => numberIn('/proc/self/limits', /^Max open files\s+(\d+)/m)),
  );
  gauge('nodejs_heap_size_used_bytes', 'Heap in use.', () => process.memoryUsage().heapUsed);
  gauge('nodejs_heap_size_total_bytes', 'Heap allocated.', () => process.memoryUsage().heapTotal);

  const cpu = metrics.counter({
    name: 'process_cpu_seconds_total',
    help: 'User and system CPU time.',
  });
  let counted = 0;
  metrics.onScrape(() => {
    const { user, system } = process.cpuUsage();
    cpu.inc({}, Math.max(0, user + system - counted) / 1e6);
    counted = user + system;
  });
}

const sampleInterval = 100;
const lagWindow = 60_000;

/**
 * Measures how late timers fire, until the returned function is called. A scrape resets nothing, so
 * several scrapers agree.
 */
export function measureEventLoop(metrics: Metrics): () => void {
  const samples: { at: number; seconds: number }[] = [];
  let previous = performance.now();
  const timer = setInterval(() => {
    const at = performance.now();
    samples.push({ at, seconds: Math.max(0, at - previous - sampleInterval) / 1000 });
    while (samples[0]!.at < at - lagWindow) samples.shift();
    previous = at;
  }, sampleInterval).unref();

  const latest = metrics.gauge({
    name: 'nodejs_eventloop_lag_seconds',
    help: 'The latest event-loop lag.',
  });
  const quantiles = Object.entries({ p50: 0.5, p99: 0.99, max: 1 }).map(([name, rank]) => ({
    rank,
    gauge: metrics.gauge({
      name: `nodejs_eventloop_lag_${name}_seconds`,
      help: `The ${name} of event-loop lag over the last minute.`,
    }),
  }));
  metrics.onScrape(() => {
    latest.set({}, samples.at(-1)?.seconds ?? 0);
    const sorted = samples.map(({ seconds }) => seconds).sort((a, b) => a - b);
    for (const { rank, gauge } of quantiles) {
      gauge.set({}, sorted[Math.ceil(rank * sorted.length) - 1] ?? 0);
    }
  });
  return () => clearInterval(timer);
}

function numberIn(file: string, pattern: RegExp): number {
  return Number(pattern.exec(readFileSync(file, 'utf8'))?.[1]);
}

function onLinux(read: () => number): number | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
