import type { RuntimeEnv } from '../../cluster/runtime-env.js';
import type { Fleet } from '../../fleet/fleet.js';
import { formatGroupKind } from '../../objects/resource.js';
import type { Gauge, MetricLabels } from '../../support/metrics.js';

/** A gauge whose series are worked out anew for each scrape. */
class ScrapedGauge {
  readonly #gauge: Gauge;
  readonly #combine: (a: number, b: number) => number;
  readonly #series = new Map<string, { labels: MetricLabels; value: number }>();

  constructor(gauge: Gauge, combine: (a: number, b: number) => number) {
    this.#gauge = gauge;
    this.#combine = combine;
  }

  clear(): void {
    for (const { labels } of this.#series.values()) this.#gauge.remove(labels);
    this.#series.clear();
  }

  add(labels: MetricLabels, amount: number): void {
    const id = JSON.stringify(labels);
    const earlier = this.#series.get(id);
    const value = earlier ? this.#combine(earlier.value, amount) : amount;
    this.#series.set(id, { labels, value });
    this.#gauge.set(labels, value);
  }
}

/** Serves the state of clusters and caches. Returns a function that ends it. */
export function reportFleets(
  { metrics, clusterLabel }: RuntimeEnv,
  fleets: () => Iterable<Fleet>,
): () => void {
  const snapshot = (
    name: string,
    help: string,
    labels: string[],
    combine = (a: number, b: number) => a + b,
  ): ScrapedGauge => new ScrapedGauge(metrics.gauge({ name, help, labels }), combine);
  const states = snapshot('kubeloop_clusters', 'Member clusters, by state.', ['cluster', 'state']);
  const objects = snapshot('kubeloop_cache_objects', 'Cached objects.', ['cluster', 'kind']);
  const watches = snapshot('kubeloop_watches', 'Watches, by state.', ['cluster', 'kind', 'state']);
  const ages = snapshot(
    'kubeloop_watch_age_seconds',
    'Time since a watch last heard from its server.',
    ['cluster', 'kind'],
    Math.max,
  );

  return metrics.onScrape(() => {
    for (const it of [states, objects, watches, ages]) it.clear();
    const all = [...new Set(fleets())];
    for (const { name, cache } of new Set(all.flatMap(({ clusters }) => clusters))) {
      for (const { spec, store, state, heardAt } of cache.informers()) {
        const labels = { cluster: clusterLabel.of(name), kind: formatGroupKind(spec.kind) };
        objects.add(labels, store.objects.size);
        watches.add({ ...labels, state: state.name }, 1);
        ages.add(labels, (performance.now() - heardAt) / 1000);
      }
    }
    for (const { name, state } of all.flatMap(({ infos }) => infos))
      states.add({ cluster: clusterLabel.of(name), state }, 1);
  });
}
