import { defineState, type Metrics } from '../../../index.js';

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

/** Times the work on one claim, for the metrics alone. */
class Operation {
  #running: { readonly metrics: Metrics; readonly since: number } | undefined;

  /** Does nothing if the operation has begun already. */
  begin(metrics: Metrics): void {
    if (this.#running) return;
    this.#running = { metrics, since: performance.now() };
    metrics.gauge(inFlight).inc();
  }

  /** `failed` is the result of one attempt. Every other result ends the operation. */
  record(result: Result): void {
    if (!this.#running) return;
    const { metrics, since } = this.#running;
    metrics.histogram(seconds).observe({ result }, (performance.now() - since) / 1000);
    if (result !== 'failed') this.end();
  }

  end(): void {
    this.#running?.metrics.gauge(inFlight).inc({}, -1);
    this.#running = undefined;
  }
}

/** A claim that is replaced, or passes to another replica, stops being in flight with no result. */
export const operation = defineState(
  'object',
  () => new Operation(),
  (it) => it.end(),
);
