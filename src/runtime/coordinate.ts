import { createClient } from '../client/client.js';
import type { Connection } from '../client/connection.js';
import type { RuntimeEnv } from '../cluster/runtime-env.js';
import { fullAssignment, type Assignment } from '../controller/assignment.js';
import { HUB, type Key } from '../definition/entries.js';
import { formatKey } from '../objects/types.js';
import type { Coordinator, CoordinatorEnv } from './coordination/coordinator.js';
import { pingTimeouts } from './coordination/settings.js';
import type { RunOptions } from './options.js';

export interface CoordinatedWork {
  assign(assignment: Assignment): Promise<void>;
  abort(reason: Error): void;
  /** The keys whose functions have not settled. */
  runningKeys(): { readonly key: Key; readonly controller: string }[];
  /** Whether every run has ended. */
  isDrained(this: void): boolean;
}

export interface Coordination extends Coordinator {
  /** What this replica does before it is given anything. */
  readonly standby: Assignment;
  close(): void;
}

/** Sets up leader election or sharding, on a connection of its own, if the options ask for one. */
export async function createCoordination(
  options: RunOptions,
  connection: Connection,
  runtime: RuntimeEnv,
  work: CoordinatedWork,
): Promise<Coordination | undefined> {
  const { shard, leaderElection, warmStandby = true, timeouts } = options;
  if (!shard && !leaderElection) return undefined;
  const { operator, log, metrics } = runtime;
  const sharding = shard === true ? {} : shard || undefined;
  const election = leaderElection === true ? {} : leaderElection || {};
  const client = createClient({
    connection,
    timeouts: { ...timeouts, ...pingTimeouts(sharding ?? election) },
    log,
    fieldManager: operator,
  });
  const by = sharding?.by ?? 'cluster';
  const standby: Assignment = {
    watches: (cluster) => (sharding ? by === 'key' || cluster === HUB : warmStandby),
  };
  const env: CoordinatorEnv = {
    client,
    operator,
    namespace: connection.namespace ?? 'default',
    log,
    metrics,
    isDrained: work.isDrained,
    workload: {
      assign: (owns, held) =>
        work.assign(sharding ? shardAssignment(by, owns, held) : fullAssignment),
      running: () =>
        work.runningKeys().map(({ key, controller }) => ({
          unit: unitOf(by, key),
          key: heldIdOf(key, controller),
        })),
      abort(reason) {
        work.abort(reason);
        void work.assign(standby);
      },
    },
  };
  const coordinator = sharding
    ? (await import('./coordination/sharding.js')).createSharding(sharding, env)
    : (await import('./coordination/election.js')).createElection(election, env);
  return {
    standby,
    run: (signal) => coordinator.run(signal),
    holds: () => coordinator.holds(),
    close: () => client.close(),
  };
}

type ShardBy = 'cluster' | 'key';

/** By `cluster`, each member goes whole to one replica, and the hub's keys are divided. */
function isWhole(by: ShardBy, cluster: string): boolean {
  return by === 'cluster' && cluster !== HUB;
}

function idOf(key: Key): string {
  return `${key.cluster}/${formatKey(key)}`;
}

/** How a Lease names a held key. Replicas compare these, so all must spell them alike. */
function heldIdOf(key: Key, controller: string): string {
  return `${controller} ${idOf(key)}`;
}

function unitOf(by: ShardBy, key: Key): string {
  return isWhole(by, key.cluster) ? key.cluster : idOf(key);
}

function shardAssignment(
  by: ShardBy,
  ownsUnit: (unit: string) => boolean,
  heldKeys: readonly string[] = [],
): Assignment {
  const held = new Set(heldKeys);
  return {
    watches: (cluster) => !isWhole(by, cluster) || ownsUnit(cluster),
    owns: (key, controller) => ownsUnit(unitOf(by, key)) && !held.has(heldIdOf(key, controller)),
  };
}
