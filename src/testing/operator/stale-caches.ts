import { selectionOf } from '../../cache/feed.js';
import type { Informer } from '../../cache/informer.js';
import { isWithin, wildcardSpecOf } from '../../cache/wildcard.js';
import { listAll } from '../../client/reads.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { KubernetesObject } from '../../objects/types.js';
import { messageOf } from '../../support/errors.js';
import type { Tap } from '../faults/tap.js';
import { describeCache } from './activity.js';
import type { Replica } from './replica.js';

/** Lists what each of a replica's caches covers, and names the caches that hold something else. */
export async function staleCaches(replica: Replica, signal: AbortSignal): Promise<string[]> {
  const checks = [...replica.taps.keys()]
    .filter(({ channel }) => channel.state.name === 'ready')
    .flatMap((cluster) =>
      [...cluster.cache.informers()]
        .filter(({ state }) => state.name === 'ready')
        .map((informer) => check(replica, cluster, informer, signal)),
    );
  return (await Promise.all(checks)).filter((problem) => problem !== undefined);
}

async function check(
  { taps, injector }: Replica,
  cluster: Cluster,
  informer: Informer,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { group, kind } = informer.spec.kind;
  const shared = cluster.sharedFeed?.serves(informer.spec.kind) ? cluster.sharedFeed : undefined;
  const source = shared?.upstream ?? cluster;
  const tap = taps.get(source);
  const lag = injector.lagOf({ verb: 'watch', cluster: source.name, group, kind });
  if (!tap || lag === Infinity) return undefined;
  try {
    const listed = await list(tap, informer, source.role === 'endpoint', signal);
    const items = listed.filter((it) => shared?.holds?.(it) ?? true);
    const key = firstDifference(informer, items);
    return key && `${describeCache(informer, cluster)} is behind on ${key}`;
  } catch (error) {
    return `${describeCache(informer, cluster)} cannot be checked: ${messageOf(error)}`;
  }
}

async function list(
  { direct }: Tap,
  { spec }: Informer,
  isEndpoint: boolean,
  signal: AbortSignal,
): Promise<KubernetesObject[]> {
  const spansClusters = isEndpoint && direct.label.endsWith('*');
  const selection = selectionOf(spansClusters ? wildcardSpecOf(spec) : spec);
  const options = { ...selection, metadataOnly: true, pageSize: 0, signal };
  const { items } = await listAll(direct, spec.kind, options, (it) => it);
  return items.filter((it) => isWithin(spec, it));
}

function firstDifference(
  { store, keyOf }: Informer,
  items: readonly KubernetesObject[],
): string | undefined {
  const served = new Map(items.map((it) => [keyOf(it), it.metadata.resourceVersion]));
  return [...served.keys(), ...store.objects.keys()].find(
    (key) => served.get(key) !== store.objects.get(key)?.metadata.resourceVersion,
  );
}
