// Replicas of a user's operator that elect a leader, or share its keys.
import { createLogger, defineController, defineOperator, run } from 'kubeloop';
import { Lease } from 'kubeloop/api/coordination/v1';
import { ConfigMap, Namespace } from 'kubeloop/api/core/v1';

export const legacyLock = { kind: 'ConfigMap', name: 'tally-lock' };
const brief = { leaseDuration: 5000, renewDeadline: 4000, retryPeriod: 500 };

/** Starts a replica that reconciles the namespace's ConfigMaps, and gives the function that stops it. */
export function startReplica({ connection }, namespace, reconcile, options) {
  const controller = defineController({
    name: 'count',
    for: { kind: ConfigMap, namespaces: [namespace], labels: 'counted' },
    reconcile,
  });
  const stop = new AbortController();
  const stopped = run(defineOperator({ name: 'tally', controllers: [controller] }), {
    connection,
    log: createLogger({ level: 'error' }),
    signal: stop.signal,
    ...options,
  });
  return () => {
    stop.abort();
    return stopped;
  };
}

const counted = (namespace, name) => ({ metadata: { namespace, name, labels: { counted: '' } } });

export async function leaderElection({ hub, begin, until }) {
  const save = await begin({ hub });
  const namespace = 'election';
  await hub.client.create(Namespace, { metadata: { name: namespace } });
  await hub.client.create(ConfigMap, counted(namespace, 'one'));
  let leads = false;
  const stop = startReplica(hub, namespace, () => (leads = true), {
    leaderElection: { namespace, identity: 'old', legacyLock, ...brief },
  });
  await until(() => leads);
  await save();
  await stop();
}

/** Each ConfigMap's `data.replica` says which of the replicas `a` and `b` got it. */
export async function sharding({ hub, begin, until }) {
  const save = await begin({ hub });
  const { client } = hub;
  const namespace = 'shards';
  await client.create(Namespace, { metadata: { name: namespace } });
  const stops = ['a', 'b'].map((identity) => {
    const sign = (object, ctx) => ctx.patch(ConfigMap, object, { data: { replica: identity } });
    const shard = { by: 'key', namespace, identity, ...brief };
    return startReplica(hub, namespace, sign, { shard });
  });
  const knowsBoth = ({ metadata }) =>
    metadata.annotations['kubeloop.dev/shard-members'] === '["a","b"]';
  await until(async () => (await client.list(Lease, { namespace })).filter(knowsBoth).length === 2);
  for (let at = 1; at <= 10; at++) await client.create(ConfigMap, counted(namespace, `key-${at}`));
  await until(async () => (await client.list(ConfigMap, { namespace })).every(({ data }) => data));
  await save();
  await Promise.all(stops.map((stop) => stop()));
}
