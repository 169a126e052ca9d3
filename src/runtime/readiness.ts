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

/** The hub's caches that the operator's own controllers need, and that have never synced. */
export function unsyncedCaches(manager: ControllerManager, hub: Cluster): Informer[] {
  const unsynced = manager.ownRunners.flatMap(({ spec: { declaredKinds, kind } }) =>
    declaredKinds.pinned(hub).filter(({ hasSynced, state, spec }) => {
      // A kind in `uses` may be optional, so it need not be installed. Reading it throws instead.
      const excused = state.name === 'missing' && !sameKind(spec.kind, kind);
      return !hasSynced && !excused;
    }),
  );
  return [...new Set(unsynced)];
}

/**
 * Throws while a cache has not synced. Kinds that this operator converts are left out: the API
 * server can list them only through our webhook, and calls that only once the Pod is ready.
 */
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

/**
 * After this long, a replica joins the election or the shard group even if a list is still slow.
 */
const maxCacheWaitMs = 10_000;
const firstNoticeMs = 5000;

/**
 * Logs which caches are slow, until all have synced. Resolves once each has synced or failed, or
 * after `maxCacheWaitMs`.
 */
export function followCaches(
  unsynced: () => Informer[],
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  const started = performance.now();
  const follow = async (tried: () => void): Promise<void> => {
    let noticeAt = firstNoticeMs;
    for (let delay = 10; !signal.aborted; delay = Math.min(delay * 1.5, 1000)) {
      if (unsynced().length === 0) return log.info('the caches are synced');
      // A cache that has failed has logged its own error.
      const slow = unsynced().filter(({ state }) => state.name === 'syncing');
      const waited = performance.now() - started;
      if (slow.length === 0 || waited > maxCacheWaitMs) tried();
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
