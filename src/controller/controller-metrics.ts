import type { RuntimeEnv } from '../cluster/runtime-env.js';
import {
  tenfoldBuckets,
  type Counter,
  type Gauge,
  type Histogram,
  type MetricLabels,
} from '../support/metrics.js';
import type { Priority } from './queue/queue.js';
import { wentWell, type ReconcileResult } from './reconcile/result.js';

const steps = (from: number, to: number, step: number): number[] =>
  Array.from({ length: Math.round((to - from) / step) + 1 }, (_, at) =>
    Number((from + at * step).toFixed(2)),
  );

// controller-runtime's buckets, so that its dashboards keep working.
const reconcileBuckets = [
  0.005,
  0.01,
  0.025,
  ...steps(0.05, 0.5, 0.05),
  ...steps(0.6, 1, 0.1),
  ...steps(1.25, 2, 0.25),
  ...steps(2.5, 5, 0.5),
  ...steps(6, 10, 1),
  ...steps(15, 30, 5),
  ...steps(40, 60, 10),
];
const results = ['success', 'error', 'requeue', 'requeue_after'];
const priorities: Record<Priority, string> = { high: '0', low: '-100' };

export interface ControllerLoad {
  readonly depth: Readonly<Record<Priority, number>>;
  /** When each run under way began, by `performance.now()`. */
  readonly runningSince: readonly number[];
}

/** One controller's metrics. All but `kubeloop_reconcile_total` have controller-runtime's names. */
export class ControllerMetrics {
  readonly #env: RuntimeEnv;
  readonly #controller: MetricLabels;
  readonly #queue: MetricLabels;
  readonly #undo: (() => void)[] = [];
  readonly #total: Counter;
  readonly #byCluster: Counter;
  readonly #errors: Counter;
  readonly #terminal: Counter;
  readonly #timeouts: Counter;
  readonly #time: Histogram;
  readonly #adds: Counter;
  readonly #retries: Counter;
  readonly #waitTime: Histogram;
  readonly #workTime: Histogram;

  constructor(
    env: RuntimeEnv,
    controller: string,
    concurrency: number,
    load: () => ControllerLoad,
  ) {
    const { metrics } = env;
    const own = (this.#controller = { controller });
    const queue = (this.#queue = { name: controller, controller });
    this.#env = env;
    const tracked = <M extends Counter | Histogram>(metric: M, labels: MetricLabels): M => {
      this.#undo.push(() => metric.remove(labels));
      return metric;
    };
    const counter = (name: string, help: string, labels: MetricLabels): Counter => {
      const metric = tracked(metrics.counter({ name, help, labels: Object.keys(labels) }), labels);
      metric.inc(labels, 0);
      return metric;
    };
    const gauge = (name: string, help: string, labels: MetricLabels): ((value: number) => void) => {
      const metric: Gauge = tracked(
        metrics.gauge({ name, help, labels: Object.keys(labels) }),
        labels,
      );
      return (value) => metric.set(labels, value);
    };
    const histogram = (
      name: string,
      help: string,
      labels: MetricLabels,
      buckets: readonly number[],
    ): Histogram =>
      tracked(metrics.histogram({ name, help, labels: Object.keys(labels), buckets }), labels);

    this.#total = results.map((result) =>
      counter('controller_runtime_reconcile_total', 'Runs, by result.', { controller, result }),
    )[0]!;
    this.#byCluster = metrics.counter({
      name: 'kubeloop_reconcile_total',
      help: "Runs, by the reconciled object's cluster and by result.",
      labels: ['controller', 'cluster', 'result'],
    });
    this.#errors = counter('controller_runtime_reconcile_errors_total', 'Runs that failed.', own);
    this.#terminal = counter(
      'controller_runtime_terminal_reconcile_errors_total',
      'Runs that threw a TerminalError.',
      own,
    );
    this.#timeouts = counter(
      'controller_runtime_reconcile_timeouts_total',
      'Runs that timed out.',
      own,
    );
    counter(
      'controller_runtime_reconcile_panics_total',
      'Always 0: a throw counts as an error.',
      own,
    );
    this.#time = histogram(
      'controller_runtime_reconcile_time_seconds',
      'Length of a run.',
      own,
      reconcileBuckets,
    );
    this.#adds = counter('workqueue_adds_total', 'Keys that became due.', queue);
    this.#retries = counter(
      'workqueue_retries_total',
      'Keys that were scheduled for later.',
      queue,
    );
    this.#waitTime = histogram(
      'workqueue_queue_duration_seconds',
      'Wait of a due key for a worker.',
      queue,
      tenfoldBuckets,
    );
    this.#workTime = histogram(
      'workqueue_work_duration_seconds',
      'Time that a key held a worker.',
      queue,
      tenfoldBuckets,
    );
    gauge('controller_runtime_max_concurrent_reconciles', 'Workers.', own)(concurrency);

    const active = gauge('controller_runtime_active_workers', 'Workers in a run.', own);
    const unfinished = gauge(
      'workqueue_unfinished_work_seconds',
      'Total age of the runs under way.',
      queue,
    );
    const max = gauge(
      'workqueue_longest_running_processor_seconds',
      'Age of the oldest run under way.',
      queue,
    );
    const depthOf = (it: Priority): ((value: number) => void) =>
      gauge('workqueue_depth', 'Keys that are due.', { ...queue, priority: priorities[it] });
    const [high, low] = [depthOf('high'), depthOf('low')];
    const scrape = (): void => {
      const { depth, runningSince } = load();
      const ages = runningSince.map((since) => (performance.now() - since) / 1000);
      high(depth.high);
      low(depth.low);
      active(ages.length);
      unfinished(ages.reduce((sum, age) => sum + age, 0));
      max(ages.reduce((max, age) => Math.max(max, age), 0));
    };
    this.#undo.push(metrics.onScrape(scrape));
  }

  added(): void {
    this.#adds.inc(this.#queue);
  }

  delayed(): void {
    this.#retries.inc(this.#queue);
  }

  waited(ms: number): void {
    this.#waitTime.observe(this.#queue, ms / 1000);
  }

  /** `cluster` is absent if it has left, so that its series is not created again. */
  ran({ outcome, requeueDelay }: ReconcileResult, cluster: string | undefined, ms: number): void {
    const succeeded = wentWell(outcome);
    const label = !succeeded ? 'error' : requeueDelay === undefined ? 'success' : 'requeue_after';
    const labels = { result: label, ...this.#controller };
    this.#total.inc(labels);
    if (cluster !== undefined)
      this.#byCluster.inc({ cluster: this.#env.clusterLabel.of(cluster), ...labels });
    if (!succeeded) this.#errors.inc(this.#controller);
    if (outcome === 'terminal') this.#terminal.inc(this.#controller);
    if (outcome === 'timeout') this.#timeouts.inc(this.#controller);
    this.#time.observe(this.#controller, ms / 1000);
    this.#workTime.observe(this.#queue, ms / 1000);
  }

  forgetCluster(cluster: string): void {
    for (const result of results) this.#byCluster.remove({ ...this.#controller, result, cluster });
  }

  close(): void {
    for (const undo of this.#undo.splice(0)) undo();
  }
}
