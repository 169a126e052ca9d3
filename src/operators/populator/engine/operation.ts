import type { BaseContext, ObjectKey } from '../../../index.js';

type Metrics = BaseContext['metrics'];

/** `unpopulated`: the claim was bound to another volume. `cancelled`: it was deleted first. */
export type Result = 'success' | 'failed' | 'cancelled' | 'unpopulated';

const inFlight = {
  name: 'volume_populator_operations_in_flight',
  help: 'Claims that are being populated',
};
const seconds = {
  name: 'volume_populator_operation_seconds',
  help: 'Time from the start of work on a claim to a result',
  labels: ['result'],
  buckets: [0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 30, 60, 120, 300, 600],
};

/** Times the work on each claim, for the metrics alone. One controller may serve several runtimes. */
export class Operations {
  readonly #starts = new WeakMap<Metrics, Map<string, number>>();

  begin(claim: ObjectKey, { metrics }: BaseContext): void {
    const starts = this.#starts.get(metrics) ?? new Map<string, number>();
    if (starts.has(idOf(claim))) return;
    this.#starts.set(metrics, starts.set(idOf(claim), performance.now()));
    metrics.gauge(inFlight).inc();
  }

  /** Every result but `failed`, which is one attempt's, ends the operation. */
  record(claim: ObjectKey, result: Result, { metrics }: BaseContext): void {
    const starts = this.#starts.get(metrics);
    const start = starts?.get(idOf(claim));
    if (start === undefined) return;
    metrics.histogram(seconds).observe({ result }, (performance.now() - start) / 1000);
    if (result === 'failed') return;
    starts!.delete(idOf(claim));
    metrics.gauge(inFlight).inc({}, -1);
  }
}

function idOf({ namespace, name }: ObjectKey): string {
  return `${namespace}/${name}`;
}
