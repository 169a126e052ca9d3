import { KubeloopError } from '../../support/errors.js';
import type { ClusterAccess } from '../cluster.js';
import type { FakeClock } from './clock.js';
import { Rig } from './rig.js';
import type { Settling } from './settle.js';
import type { OperatorSource, TestOperator, TestOperatorOptions } from './types.js';

const mostRetries = 10;

/**
 * Runs an operator against a test cluster, with its CRDs installed and its webhooks wired.
 * Resolves once its caches of the hub are filled, or have failed.
 */
export async function startOperator(
  operator: OperatorSource,
  cluster: ClusterAccess,
  options: TestOperatorOptions = {},
): Promise<TestOperator> {
  if (!cluster?.connection) {
    throw new KubeloopError(
      'startOperator needs a cluster; pass what startFakeCluster() or startCluster() resolves to',
    );
  }
  const rig = new Rig(operator, cluster, options);
  await rig.start();
  const { journal } = rig;
  return {
    writes: journal.writes,
    requests: journal.requests,
    logs: journal.logs,
    get failures() {
      return rig.failures;
    },
    faults: rig.injector,
    takeWrites: () => journal.takeWrites(),
    settled: ({ retry = true, ...wait } = {}) =>
      rig.wait(wait, (settling) => (retry ? recover(settling) : settling.calm())),
    advance: (ms, wait = {}) => rig.wait(wait, (settling) => advance(rig.clock, ms, settling)),
    async restart({ crash = false, ...wait } = {}) {
      rig.restart(crash);
      await rig.wait(wait, (settling) => settling.started());
    },
    stop: () => rig.stop(),
  };
}

async function recover(settling: Settling): Promise<void> {
  const left = await settling.recover(mostRetries);
  if (left.length > 0) throw settling.failing(left);
}

async function advance(
  clock: FakeClock | undefined,
  ms: number,
  settling: Settling,
): Promise<void> {
  if (!clock) throw new KubeloopError("advance needs the fake clock; leave out clock: 'real'");
  if (!(ms >= 0 && ms < Infinity))
    throw new KubeloopError(`advance needs a finite number of milliseconds from 0 up, not ${ms}`);
  const end = clock.now() + ms;
  for (;;) {
    await settling.calm();
    const [next = Infinity] = clock.dueTimes;
    clock.moveTo(Math.min(next, end));
    if (next > end) return;
  }
}
