import type { BaseContext } from '../../index.js';

type Metrics = BaseContext['metrics'];

const buckets = [
  0.01, 0.05, 0.1, 0.5, 1, 2.5, 5, 7.5, 10, 12.5, 15, 17.5, 20, 25, 30, 50, 100, 300,
];

const durations = {
  cluster_health_status: "Seconds that a member's health check took",
  cluster_client_connection: "Seconds that reading a member's address and token took",
  reconcile_federated_resources: 'Seconds that syncing a federated object took',
  dispatch_operation: 'Seconds that a write to a member took',
};

/** Runs the work, and records its duration in the histogram `<subject>_duration_seconds`. */
export async function timed<T>(
  metrics: Metrics,
  subject: keyof typeof durations,
  work: () => Promise<T>,
  labels: Record<string, string> = {},
  counts: (result: T) => boolean = () => true,
): Promise<T> {
  const started = performance.now();
  let isCounted = true;
  try {
    const result = await work();
    isCounted = counts(result);
    return result;
  } finally {
    const name = `${subject}_duration_seconds`;
    if (isCounted)
      metrics
        .histogram({ name, help: durations[subject], buckets, labels: Object.keys(labels) })
        .observe(labels, (performance.now() - started) / 1000);
  }
}

const states = ['ready', 'notready', 'offline'] as const;

/**
 * Sets a member's health gauges, and the number of members. With no state, it removes that member's
 * series.
 */
export function reportMember(
  metrics: Metrics,
  cluster: string,
  state: (typeof states)[number] | undefined,
  joined: number,
): void {
  const gauge = metrics.gauge({
    name: 'kubefedcluster_total',
    help: '1 for the state that a member is in',
    labels: ['state', 'cluster'],
  });
  for (const it of states) {
    if (state) gauge.set({ state: it, cluster }, Number(it === state));
    else gauge.remove({ state: it, cluster });
  }
  metrics.gauge({ name: 'joined_cluster_total', help: 'Members, ready or not' }).set({}, joined);
}
