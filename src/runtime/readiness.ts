import type { Informer } from '../cache/informer.js';
import { isForbidden, isUnauthorized } from '../client/errors.js';
import type { Cluster } from '../cluster/cluster.js';
import type { ControllerManager } from '../controller/controller-manager.js';
import type { Fleet } from '../fleet/fleet.js';
import { sameKind, type Resource } from '../objects/resource.js';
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

/** The hub's caches of the kinds that the operator's own controllers name. */
export function declaredCaches(manager: ControllerManager, hub: Cluster): Informer[] {
  return [...new Set(manager.ownRunners.flatMap(({ spec }) => spec.declaredKinds.pinned(hub)))];
}

/** Those of `declaredCaches` that are needed, and have never synced. */
export function unsyncedCaches(manager: ControllerManager, hub: Cluster): Informer[] {
  return declaredCaches(manager, hub).filter((it) => !it.hasSynced && !isOptional(manager, it));
}

/** A kind that nothing reconciles need not be installed. Reading it throws instead. */
function isOptional({ ownRunners }: ControllerManager, { state, spec }: Informer): boolean {
  return state.name === 'missing' && !ownRunners.some((it) => sameKind(it.spec.kind, spec.kind));
}

/** A cache that has synced before may fail for this long, as it does while a server restarts. */
const failureGraceMs = 5000;

/**
 * Throws while a cache of the hub cannot fill. Kinds that are read dynamically are left out, since
 * whoever can create an object chooses them, and must not be able to take the operator out of service.
 */
export function checkCaches(
  manager: ControllerManager,
  { env: { hub }, providers }: Fleet,
  served: Operator['webhooks'] = [],
): void {
  const converted = served.flatMap(({ type, kinds }) => (type === 'conversion' ? kinds : []));
  const ofProviders = hub.cache
    .essentialInformers()
    .filter(({ spec }) => providers.some((it) => it.usesKind(spec.kind)));
  const problems = [...declaredCaches(manager, hub), ...ofProviders]
    .filter((it) => cannotFill(it) && !isOptional(manager, it) && !mayWaitForWebhook(it, converted))
    .map(({ state, spec }) =>
      'error' in state ? state.error.message : `${describeCache(spec)} is still syncing`,
    );
  if (problems.length > 0) throw new KubeloopError([...new Set(problems)].join('; '));
}

function cannotFill({ hasSynced, state, unreadySince }: Informer): boolean {
  return !hasSynced || ('error' in state && performance.now() - unreadySince > failureGraceMs);
}

/** The server can list a converted kind only through our webhook, and calls that only in a ready Pod. */
function mayWaitForWebhook({ state, spec }: Informer, converted: readonly Resource[]): boolean {
  const isRefused =
    state.name === 'missing' ||
    (state.name === 'failed' && (isForbidden(state.error) || isUnauthorized(state.error)));
  return !isRefused && converted.some((kind) => sameKind(kind, spec.kind));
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
