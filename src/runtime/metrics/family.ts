// The series of one metric, and their lines in Prometheus' text format. prom-client is not used, since
// its dependencies would be a sixth of the install; the tests compare this output with its.
import { KubeloopError } from '../../support/errors.js';
import type {
  Counter,
  Gauge,
  Histogram,
  MetricLabels,
  MetricOptions,
} from '../../support/metrics.js';

export interface Family<Metric> {
  readonly metric: Metric;
  render(this: void): string;
}

export function counterFamily(options: MetricOptions): Family<Counter> {
  const { metric, render } = gaugeFamily(options, 'counter');
  const inc: Counter['inc'] = (labels, amount = 1) => {
    if (!(Number.isFinite(amount) && amount >= 0))
      throw new KubeloopError(`metric ${options.name}: a counter cannot grow by ${amount}`);
    metric.inc(labels, amount);
  };
  return { metric: { inc, remove: (labels) => metric.remove(labels) }, render };
}

export function gaugeFamily(options: MetricOptions, type = 'gauge'): Family<Gauge> {
  const series = new SeriesTable(options, () => ({ value: 0 }));
  const checked = (value: number): number => {
    if (typeof value === 'number') return value;
    throw new KubeloopError(`metric ${options.name}: ${String(value)} is not a number`);
  };
  return {
    metric: {
      inc: (labels, amount = 1) => void (series.at(labels).value += checked(amount)),
      set: (labels, value) => void (series.at(labels).value = checked(value)),
      remove: (labels) => series.remove(labels),
    },
    render: () => series.render(type, (pairs, { value }) => [line(options.name, pairs, value)]),
  };
}

export function histogramFamily(
  options: MetricOptions & { readonly buckets: readonly number[] },
): Family<Histogram> {
  const { name, labels: names, buckets } = options;
  if (names?.includes('le'))
    throw new KubeloopError(`metric ${name}: a histogram keeps the label le for its buckets`);
  const bounds = [...new Set([...buckets, Infinity])].sort((a, b) => a - b);
  const series = new SeriesTable(options, () => ({ sum: 0, counts: bounds.map(() => 0) }));
  return {
    metric: {
      observe(labels, value) {
        if (!Number.isFinite(value))
          throw new KubeloopError(`metric ${name}: ${value} is not a finite number`);
        const own = series.at(labels);
        own.sum += value;
        own.counts[bounds.findIndex((bound) => value <= bound)]!++;
      },
      remove: (labels) => series.remove(labels),
    },
    render: () =>
      series.render('histogram', (pairs, { sum, counts }) => {
        let total = 0;
        const cumulative = bounds.map((bound, at) =>
          line(`${name}_bucket`, [`le="${asGoPrints(bound)}"`, ...pairs], (total += counts[at]!)),
        );
        return [
          ...cumulative,
          line(`${name}_sum`, pairs, sum),
          line(`${name}_count`, pairs, total),
        ];
      }),
  };
}

class SeriesTable<State> {
  readonly #options: MetricOptions;
  readonly #names: readonly string[];
  readonly #initial: () => State;
  /** By the values of their labels. `pairs` are the labels as they are printed. */
  readonly #series = new Map<string, { readonly pairs: string[]; readonly state: State }>();

  constructor(options: MetricOptions, initial: () => State) {
    const { name, help, labels = [] } = options;
    const invalid = labels.find((it) => !/^[a-zA-Z_]\w*$/.test(it));
    if (!/^[a-zA-Z_:][\w:]*$/.test(name ?? ''))
      throw new KubeloopError(`metric ${name}: Invalid metric name; use letters, digits and _`);
    if (invalid !== undefined)
      throw new KubeloopError(`metric ${name}: a label cannot be named "${invalid}"`);
    if (!help) throw new KubeloopError(`metric ${name}: help must say what it measures`);
    this.#options = options;
    this.#names = [...labels];
    this.#initial = initial;
    if (labels.length === 0) this.at();
  }

  at(labels?: MetricLabels): State {
    const key = this.#keyOf(labels);
    let series = this.#series.get(key);
    if (!series) {
      const pairs = Object.entries(labels ?? {}).map(
        ([name, value]) => `${name}="${escaped(String(value)).replaceAll('"', '\\"')}"`,
      );
      this.#series.set(key, (series = { pairs, state: this.#initial() }));
    }
    return series.state;
  }

  remove(labels: MetricLabels): void {
    this.#series.delete(this.#keyOf(labels));
  }

  render(type: string, linesOf: (pairs: readonly string[], state: State) => string[]): string {
    const { name, help } = this.#options;
    const lines = [...this.#series.values()].flatMap(({ pairs, state }) => linesOf(pairs, state));
    return [`# HELP ${name} ${escaped(help)}`, `# TYPE ${name} ${type}`, ...lines].join('\n');
  }

  #keyOf(labels: MetricLabels | undefined): string {
    for (const name in labels) {
      if (this.#names.includes(name)) continue;
      throw new KubeloopError(
        `metric ${this.#options.name} has no label ${name}; add it to labels`,
      );
    }
    let key = '';
    for (const name of this.#names) {
      // The length keeps apart the values `a`, `bc` and `ab`, `c`.
      const value = labels && name in labels ? String(labels[name]) : undefined;
      key += value === undefined ? '-' : `${value.length}:${value}`;
    }
    return key;
  }
}

function escaped(text: string): string {
  return text.replaceAll('\\', '\\\\').replaceAll('\n', '\\n');
}

function line(name: string, pairs: readonly string[], value: number): string {
  return `${name}${pairs.length > 0 ? `{${pairs.join(',')}}` : ''} ${numberText(value)}`;
}

function numberText(value: number): string {
  return value === Infinity ? '+Inf' : value === -Infinity ? '-Inf' : String(value);
}

/** `le` is a label, so `1e-8` and Go's `1e-08` would be two series to a query over both. */
function asGoPrints(bound: number): string {
  const size = Math.abs(bound);
  if (size === 0 || size === Infinity || (size >= 1e-4 && size < 1e6)) return numberText(bound);
  return bound.toExponential().replace(/(?<=e[+-])\d$/, '0$&');
}
