import type { Informer } from '../../cache/informer.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { ProviderLoop } from '../../fleet/provider-loop.js';
import { formatKey } from '../../objects/types.js';
import { unsyncedCaches } from '../../runtime/readiness.js';
import { inCluster } from '../faults/requests.js';
import type { Replica } from './replica.js';
import type { FailingKey } from './types.js';

/** Something that failed, and that the runtime would try again after a delay. */
export interface PendingRetry {
  readonly description: string;
  /**
   * It does not fail `settled()`, because a member may be down without the operator being at fault.
   */
  readonly isTolerated: boolean;
  /** Retries it now. Absent for clusters and caches, which every round of settling retries. */
  retry?(): void;
}

/** What keeps a replica from having its hub's caches filled and its members listed. */
export function startingWork(replica: Replica): string[] {
  const { core, isActive } = replica.runtime;
  if (!core || !isActive) return [`operator "${replica.operator.name}" is starting`];
  const listing = providersOf(replica).filter(({ isBusy }) => isBusy);
  return [
    ...listing.map(({ name }) => `provider "${name}" is listing its members`),
    ...syncing(core.fleet.env.hub),
  ];
}

/** Describes everything that is running or due. Empty when the replica is idle. */
export function work(replica: Replica): string[] {
  const { runtime, taps, injector } = replica;
  const keys = keyStatesOf(replica).filter(
    ({ state, runner }) => state === 'running' || (state === 'due' && !runner.pacer?.isHolding),
  );
  const lagging = [...injector.watches].filter(({ isLagging }) => isLagging);
  const all = [
    ...keys.map(
      ({ name, state, error }) => `${name} is ${state}${error ? ` after: ${error}` : ''}`,
    ),
    ...startingWork(replica),
    ...(runtime.core?.manager.isChanging ? ['a started controller is stopping'] : []),
    ...[...taps].flatMap(([cluster, tap]) =>
      tap.isSilent ? [] : [...syncing(cluster), ...tap.underWay.map((it) => `no reply to ${it}`)],
    ),
    ...lagging.map(({ request }) => `the watch of ${request.kind} lags`),
  ];
  return [...new Set(all)];
}

export function pendingRetries(replica: Replica): PendingRetry[] {
  const keys = keyStatesOf(replica)
    .filter(({ isRetrying }) => isRetrying)
    .map(({ name, failures, error, runner, key }) => ({
      description: `${name} has failed ${failures === 1 ? 'once' : `${failures} times`}: ${error}`,
      isTolerated: false,
      retry: () => runner.wake(key, { priority: 'high' }),
    }));
  const providers = providersOf(replica)
    .filter(({ error }) => error)
    .map((provider) => ({
      description: `provider "${provider.name}" fails: ${provider.error?.message}`,
      isTolerated: false,
      retry: () => provider.wake(),
    }));
  const clusters = [...replica.taps].flatMap(([cluster, { isSilent }]) => {
    const isTolerated = cluster.role !== 'hub';
    const problems = isSilent && isTolerated ? [] : problemsOf(cluster, replica);
    return problems.map((description) => ({ description, isTolerated }));
  });
  return [...keys, ...providers, ...clusters];
}

/** Lets runs start whatever their controller's `rateLimit`, or ends that. */
export function liftRateLimits({ runtime }: Replica, isLifted: boolean): void {
  for (const { pacer } of runtime.core?.manager.runners ?? []) pacer?.lift(isLifted);
}

export function failingKeys(replica: Replica): FailingKey[] {
  return keyStatesOf(replica).flatMap(({ runner, key, error, failures: count, isRetrying }) => {
    const controller = runner.spec.controller.name;
    return error === undefined ? [] : { controller, ...key, error, count, terminal: !isRetrying };
  });
}

export function describeCache({ spec }: Informer, { name }: Cluster): string {
  return `the cache of ${spec.kind.kind}${inCluster(name)}`;
}

function keyStatesOf({ runtime }: Replica) {
  return (runtime.core?.manager.runners ?? []).flatMap((runner) =>
    runner
      .report()
      .filter(({ state, error }) => state !== 'idle' || error !== undefined)
      .map((keyState) => {
        const object = formatKey(keyState.key) + inCluster(keyState.key.cluster);
        return { ...keyState, runner, name: `${runner.spec.controller.name} ${object}` };
      }),
  );
}

function providersOf({ runtime: { core } }: Replica): ProviderLoop[] {
  const fleets = core ? [core.fleet, ...core.manager.runners.map(({ fleet }) => fleet)] : [];
  return [...new Set(fleets)].flatMap(({ providers }) => providers);
}

function syncing(cluster: Cluster): string[] {
  return [...cluster.cache.informers()]
    .filter(({ state }) => state.name === 'syncing')
    .map((informer) => `${describeCache(informer, cluster)} is syncing`);
}

function problemsOf(cluster: Cluster, { runtime: { core } }: Replica): string[] {
  const { state, label } = cluster.channel;
  if ('reason' in state) return [`cannot use ${label}: ${state.reason}`];
  const failed = cluster.cache.essentialInformers().filter((it) => it.state.name === 'failed');
  const neverFilled = core && cluster.role === 'hub' ? unsyncedCaches(core.manager, cluster) : [];
  return [...new Set([...failed, ...neverFilled])].flatMap(({ state }) =>
    'error' in state ? state.error.message : [],
  );
}
