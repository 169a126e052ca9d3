export type MetricLabels = Readonly<Record<string, string>>;

export interface MetricOptions {
  readonly name: string;
  readonly help: string;
  /** The label names. Every call must give a value for each. */
  readonly labels?: readonly string[];
}

export interface Counter {
  /** Adds `amount`, by default 1. Adding 0 makes the series appear. */
  inc(labels?: MetricLabels, amount?: number): void;
  remove(labels: MetricLabels): void;
}

export interface Gauge extends Counter {
  set(labels: MetricLabels, value: number): void;
}

export interface Histogram {
  observe(labels: MetricLabels, value: number): void;
  remove(labels: MetricLabels): void;
}

/** One runtime's metrics. Asking for a name again gives the same metric. */
export interface Metrics {
  counter(options: MetricOptions): Counter;
  gauge(options: MetricOptions): Gauge;
  histogram(options: MetricOptions & { readonly buckets: readonly number[] }): Histogram;
  /** Calls `update` before each scrape, until the returned function is called. */
  onScrape(update: () => void): () => void;
}

/** controller-runtime's bounds from 10 ns to 1000 s. Its rounding errors are part of the label `le`. */
export const tenfoldBuckets: readonly number[] = [
  1e-8, 1e-7, 1e-6, 9.999999999999999e-6, 9.999999999999999e-5, 0.001, 0.01, 0.1, 1, 10, 100, 1000,
];

const nothing = (): void => {};
const unrecorded = { inc: nothing, set: nothing, observe: nothing, remove: nothing };

/** Stands in when no metrics endpoint is served. */
export const noMetrics: Metrics = {
  counter: () => unrecorded,
  gauge: () => unrecorded,
  histogram: () => unrecorded,
  onScrape: () => nothing,
};
