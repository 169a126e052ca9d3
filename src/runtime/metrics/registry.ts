import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { KubeloopError, messageOf } from '../../support/errors.js';
import type { MetricOptions, Metrics } from '../../support/metrics.js';
import { measureEventLoop, measureProcess } from './process.js';

export interface MetricsRegistry extends Metrics {
  /** Every series, in Prometheus' text format. */
  render(): Promise<string>;
  close(): void;
}

/** One runtime's metrics, with those of its process. */
export function createMetrics(): MetricsRegistry {
  const registry = new Registry();
  const declared = new Map<string, { shape: string; metric: unknown }>();
  const updates = new Set<{ update: () => void }>();

  const declare = <T>(
    type: string,
    { name, help, labels = [] }: MetricOptions,
    create: (config: {
      name: string;
      help: string;
      labelNames: string[];
      registers: Registry[];
    }) => T,
  ): T => {
    const shape = `a ${type} with the labels [${labels.toSorted().join(', ')}]`;
    const known = declared.get(name);
    if (known?.shape === shape) return known.metric as T;
    if (known) {
      throw new KubeloopError(`metric ${name} is ${known.shape}, not ${shape}; use another name`);
    }
    try {
      const metric = create({ name, help, labelNames: [...labels], registers: [registry] });
      declared.set(name, { shape, metric });
      return metric;
    } catch (cause) {
      registry.removeSingleMetric(name);
      throw new KubeloopError(`metric ${name}: ${messageOf(cause)}`, { cause });
    }
  };

  const metrics: Metrics = {
    counter: (options) => declare('counter', options, (config) => adding(new Counter(config))),
    gauge: (options) =>
      declare('gauge', options, (config) => {
        const gauge = new Gauge(config);
        return { ...adding(gauge), set: (labels, value) => gauge.set({ ...labels }, value) };
      }),
    histogram: (options) =>
      declare('histogram', options, (config) => {
        const histogram = new Histogram({ ...config, buckets: [...options.buckets] });
        return {
          observe: (labels, value) => histogram.observe({ ...labels }, value),
          remove: (labels) => histogram.remove(labels),
        };
      }),
    onScrape(update) {
      const entry = { update };
      updates.add(entry);
      return () => void updates.delete(entry);
    },
  };
  measureProcess(metrics);
  const stopMeasuring = measureEventLoop(metrics);

  return {
    ...metrics,
    async render() {
      for (const { update } of updates) update();
      return (await registry.metrics()).replace(bucketBound, (bound) => asGoPrints(Number(bound)));
    },
    close() {
      stopMeasuring();
      updates.clear();
      declared.clear();
      registry.clear();
    },
  };
}

// Labels are copied because prom-client keeps the object that it is given.
function adding(metric: Counter | Gauge): ReturnType<Metrics['counter']> {
  return {
    inc: (labels, amount = 1) => metric.inc({ ...labels }, amount),
    remove: (labels) => metric.remove(labels),
  };
}

const bucketBound = /(?<=_bucket\{le=")\d[^"]*/g;

/** `le` is a label, so `1e-8` and Go's `1e-08` would be two series to a query over both. */
function asGoPrints(bound: number): string {
  if (bound === 0 || (bound >= 1e-4 && bound < 1e6)) return String(bound);
  return bound.toExponential().replace(/(?<=e[+-])\d$/, '0$&');
}
