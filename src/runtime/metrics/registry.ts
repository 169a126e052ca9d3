import { KubeloopError } from '../../support/errors.js';
import type { MetricOptions, Metrics } from '../../support/metrics.js';
import { counterFamily, gaugeFamily, histogramFamily, type Family } from './family.js';
import { measureEventLoop, measureProcess } from './process.js';

export interface MetricsRegistry extends Metrics {
  /** Every series, in Prometheus' text format. */
  render(): Promise<string>;
  close(): void;
}

/** One runtime's metrics, with those of its process. */
export function createMetrics(): MetricsRegistry {
  const declared = new Map<string, { shape: string; family: Family<unknown> }>();
  const updates = new Set<{ update: () => void }>();

  const declare = <T, Options extends MetricOptions>(
    type: string,
    options: Options,
    create: (options: Options) => Family<T>,
  ): T => {
    const { name, labels = [] } = options;
    const shape = `a ${type} with the labels [${labels.toSorted().join(', ')}]`;
    const known = declared.get(name);
    if (known?.shape === shape) return known.family.metric as T;
    if (known) {
      throw new KubeloopError(`metric ${name} is ${known.shape}, not ${shape}; use another name`);
    }
    const family = create(options);
    declared.set(name, { shape, family });
    return family.metric;
  };

  const metrics: Metrics = {
    counter: (options) => declare('counter', options, counterFamily),
    gauge: (options) => declare('gauge', options, gaugeFamily),
    histogram: (options) => declare('histogram', options, histogramFamily),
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
      return `${[...declared.values()].map(({ family }) => family.render()).join('\n\n')}\n`;
    },
    close() {
      stopMeasuring();
      updates.clear();
      declared.clear();
    },
  };
}
