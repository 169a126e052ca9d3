import type { Informer } from '../cache/informer.js';
import type { Cluster } from '../cluster/cluster.js';
import type { ControllerManager } from '../controller/controller-manager.js';
import { sameKind } from '../objects/resource.js';
import { pause } from '../support/abort.js';
import { KubeloopError } from '../support/errors.js';
import type { Logger } from '../support/log.js';
import type { Operator } from './operator.js';

export function checkServer({ channel }: Cluster): void {
  const { state, label } = channel;
  if (state.name === 'ready') return;
  throw new KubeloopError(
    'reason' in state ? `cannot use ${label}: ${state.reason}` : `still connecting to ${label}`,
  );
}

/** The hub's caches that the operator's own controllers have never had filled. */
export function unsyncedCaches(manager: ControllerManager, hub: Cluster): Informer[] {
  const unsynced = manager.ownRunners.flatMap(({ spec: { declaredKinds, kind } }) =>
    declaredKinds.pinned(hub).filter(({ hasSynced, state, spec }) => {
      // A kind that is only used may be optional. Its readers hear that it is not installed.
      const excused = state.name === 'missing' && !sameKind(spec.kind, kind);
      return !hasSynced && !excused;
    }),
  );
  return [...new Set(unsynced)];
}

/** A kind that this process converts can be listed only once it is ready, so readiness cannot wait for that. */
export function checkCaches(operator: Operator, unsynced: readonly Informer[]): void {
  const converted = (operator.webhooks ?? []).flatMap(({ type, kinds }) =>
    type === 'conversion' ? kinds : [],
  );
  const problems = unsynced
    .filter(({ spec }) => !converted.some((kind) => sameKind(kind, spec.kind)))
    .map(({ state, spec }) =>
      'error' in state ? state.error.message : `${describeCache(spec)} is still syncing`,
    );
  if (problems.length > 0) throw new KubeloopError([...new Set(problems)].join('; '));
}

/** A replica with a slow list stands for election all the same after this long. */
const longestCacheWait = 10_000;
const firstNotice = 5000;

/** Says what is slow to sync, until all is. Resolves once each cache has synced or failed, or after a while. */
export function followCaches(
  unsynced: () => Informer[],
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  const started = performance.now();
  const follow = async (tried: () => void): Promise<void> => {
    let noticeAt = firstNotice;
    for (let delay = 10; !signal.aborted; delay = Math.min(delay * 1.5, 1000)) {
      if (unsynced().length === 0) return log.info('the caches are synced');
      // One that has failed has said why.
      const slow = unsynced().filter(({ state }) => state.name === 'syncing');
      const waited = performance.now() - started;
      if (slow.length === 0 || waited > longestCacheWait) tried();
      if (slow.length > 0 && waited > noticeAt) {
        noticeAt = 2 * waited;
        log.warn(
          `still waiting for the list of ${slow.map(({ spec }) => describeCache(spec)).join(', ')}`,
        );
      }
      await pause(delay, signal);
    }
  };
  return new Promise((tried) => void follow(tried).finally(tried));
}

function describeCache({ kind, namespace }: Informer['spec']): string {
  return `${kind.kind} (${kind.apiVersion})${namespace ? ` in ${namespace}` : ''}`;
}
