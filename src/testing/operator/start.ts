import { KubeloopError } from '../../support/errors.js';
import type { ClusterAccess } from '../cluster.js';
import type { FakeClock } from './clock.js';
import { Harness } from './harness.js';
import type { Settler } from './settler.js';
import type { OperatorSource, TestOperator, TestOperatorOptions } from './types.js';

const maxRetries = 10;

/**
 * Runs an operator against a test cluster, with its CRDs installed and its webhooks wired. Resolves
 * once its caches of the hub are filled, or have failed.
 *
 * @example
 * ```ts
 * import assert from 'node:assert/strict';
 * import type { Operator } from 'kubeloop';
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 * import { startFakeCluster, startOperator } from 'kubeloop/testing';
 *
 * declare const mirror: Operator; // copies each ConfigMap NAME to NAME-copy
 *
 * const cluster = await startFakeCluster();
 * const operator = await startOperator(mirror, cluster);
 * try {
 *   await cluster.client.create(ConfigMap, { metadata: { name: 'a' } });
 *   await operator.settled();
 *   assert.ok(await cluster.client.get(ConfigMap, 'a-copy'));
 * } finally {
 *   await operator.stop();
 *   await cluster.stop();
 * }
 * ```
 */
export async function startOperator<Flags extends object = object>(
  operator: OperatorSource<Flags>,
  cluster: ClusterAccess,
  options: TestOperatorOptions<NoInfer<Flags>> = {},
): Promise<TestOperator> {
  if (!cluster?.connection) {
    throw new KubeloopError(
      'startOperator needs a cluster; pass what startFakeCluster() or startCluster() resolves to',
    );
  }
  const harness = new Harness(operator, cluster, options);
  await harness.start();
  const { recorder } = harness;
  return {
    writes: recorder.writes,
    requests: recorder.requests,
    logs: recorder.logs,
    get failures() {
      return harness.failures;
    },
    faults: harness.injector,
    takeWrites: () => recorder.takeWrites(),
    settled: ({ retry = true, ...wait } = {}) =>
      harness.wait(wait, (settler) => (retry ? recover(settler) : settler.waitUntilIdle())),
    advance: (ms, wait = {}) =>
      harness.wait(wait, (settler) => advance(harness.clock, ms, settler)),
    async restart({ crash = false, ...wait } = {}) {
      harness.restart(crash);
      await harness.wait(wait, (settler) => settler.started());
    },
    stop: () => harness.stop(),
  };
}

async function recover(settler: Settler): Promise<void> {
  const left = await settler.recover(maxRetries);
  if (left.length > 0) throw settler.failing(left);
}

async function advance(clock: FakeClock | undefined, ms: number, settler: Settler): Promise<void> {
  if (!clock) throw new KubeloopError("advance needs the fake clock; leave out clock: 'real'");
  if (!(ms >= 0 && ms < Infinity))
    throw new KubeloopError(`advance needs a finite number of milliseconds from 0 up, not ${ms}`);
  const end = clock.now() + ms;
  for (;;) {
    await settler.waitUntilIdle();
    const [next = Infinity] = clock.dueTimes;
    clock.moveTo(Math.min(next, end));
    if (next > end) return;
  }
}
