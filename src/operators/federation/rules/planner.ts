import type { ClusterPreference, ReplicaPreferences } from '../api/scheduling.js';
import { byText } from './json.js';

type Counts = Readonly<Record<string, number>>;

export interface ReplicaPlanInput {
  /** `<namespace>/<name>`. It breaks ties, so that small workloads do not all land together. */
  readonly key: string;
  readonly spec: ReplicaPreferences;
  /** The names of the clusters that may get replicas. */
  readonly clusters: readonly string[];
  /** The replicas that run now, where known. */
  readonly current?: Counts;
  /** The most replicas that a cluster can schedule, where known. */
  readonly capacity?: Counts;
}

export interface ReplicaPlan {
  /** The replicas of each cluster in `clusters`. */
  readonly plan: Record<string, number>;
  /** What a cluster is asked for beyond its capacity, in case room appears. */
  readonly overflow: Record<string, number>;
}

/** One cluster's preferences and replicas. Weights are 64-bit, so the arithmetic uses bigints. */
interface Allocation {
  readonly name: string;
  /** Breaks ties between equal weights. */
  readonly rank: number;
  readonly weight: bigint;
  readonly minimum: bigint;
  readonly maximum: bigint | undefined;
  readonly capacity: bigint | undefined;
  readonly current: bigint;
  replicas: bigint;
  /** Running replicas that it kept, which count against its later shares. */
  credit: bigint;
  overflow?: bigint;
}

/**
 * Divides replicas among clusters, with the same result as KubeFed. Each cluster first gets its
 * minimum, then keeps what it runs unless `rebalance` is set, and the rest is shared by weight.
 *
 * @example
 * ```ts
 * import { planReplicas } from 'kubeloop/federation';
 *
 * const { plan } = planReplicas({
 *   key: 'shop/web',
 *   clusters: ['east', 'west'],
 *   spec: { totalReplicas: 9, clusters: { east: { weight: 2 }, west: { weight: 1 } } },
 * });
 * console.log(plan); // { east: 6, west: 3 }
 * ```
 */
export function planReplicas(input: ReplicaPlanInput): ReplicaPlan {
  const { totalReplicas, rebalance = false } = input.spec;
  const allocations = allocationsOf(input);
  let left = BigInt(totalReplicas);
  for (const allocation of allocations) {
    allocation.replicas = min(allocation.minimum, left, allocation.capacity);
    left -= allocation.replicas;
  }
  for (const allocation of rebalance ? [] : allocations) {
    const kept =
      min(allocation.current, allocation.maximum, allocation.capacity) - allocation.replicas;
    allocation.credit = kept > 0n ? min(kept, left) : 0n;
    allocation.replicas += allocation.credit;
    left -= allocation.credit;
  }
  left = distribute(allocations, left);

  const overflow = allocations.flatMap(({ name, overflow: excess }) => {
    const count = excess === undefined || rebalance ? excess : min(excess, left);
    return count ? [[name, Number(count)] as const] : [];
  });
  const plan = [
    ...input.clusters.map((name) => [name, 0] as const),
    ...allocations.map(({ name, replicas }) => [name, Number(replicas)] as const),
  ];
  return { plan: Object.fromEntries(plan), overflow: Object.fromEntries(overflow) };
}

function allocationsOf({
  key,
  spec,
  clusters,
  current = {},
  capacity = {},
}: ReplicaPlanInput): Allocation[] {
  const preferences = new Map<string, ClusterPreference>(Object.entries(spec.clusters ?? {}));
  if (preferences.size === 0) preferences.set('*', { weight: 1 });
  const known = (counts: Counts, name: string): bigint | undefined =>
    Object.hasOwn(counts, name) ? integer(counts[name]) : undefined;
  return [...new Set(clusters)]
    .flatMap((name): Allocation[] => {
      const preference = preferences.get(name) ?? preferences.get('*');
      if (!preference) return [];
      const allocation = {
        name,
        rank: fnv1(name + key),
        weight: integer(preference.weight) ?? 0n,
        minimum: integer(preference.minReplicas) ?? 0n,
        maximum: integer(preference.maxReplicas),
        capacity: known(capacity, name),
        current: known(current, name) ?? 0n,
      };
      return [{ ...allocation, replicas: 0n, credit: 0n }];
    })
    .sort((a, b) => Number(b.weight - a.weight) || a.rank - b.rank || byText(a.name, b.name));
}

/** Hands out replicas by weight, in rounds. Returns how many are left over. */
function distribute(all: readonly Allocation[], replicas: bigint): bigint {
  let left = replicas;
  let allocations = all;
  for (let progress = true; progress && left > 0n;) {
    const pool = left;
    const weights = allocations.reduce((sum, { weight }) => sum + weight, 0n);
    if (weights <= 0n) break;
    const shareOf = ({ weight }: Allocation): bigint => (pool * weight + weights - 1n) / weights;
    skipIdleRounds(allocations, shareOf);
    progress = false;
    allocations = allocations.filter((allocation) => {
      const before = allocation.replicas;
      const share = min(shareOf(allocation), left);
      const paid = min(share, allocation.credit);
      allocation.credit -= paid;
      const hasRoom = resize(allocation, before + share - paid);
      left -= allocation.replicas - before;
      progress ||= paid > 0n || allocation.replicas > before;
      return hasRoom;
    });
  }
  return left;
}

/**
 * Skips the rounds in which every share is covered by credit. They move no replica, and there may
 * be millions.
 */
function skipIdleRounds(
  allocations: readonly Allocation[],
  shareOf: (allocation: Allocation) => bigint,
): void {
  if (
    allocations.some(
      ({ weight, replicas, maximum = replicas }) => weight < 0n || replicas > maximum,
    )
  )
    return;
  const sharing = allocations.filter((allocation) => shareOf(allocation) > 0n);
  const rounds = sharing
    .map((allocation) => allocation.credit / shareOf(allocation))
    .reduce((a, b) => min(a, b));
  for (const allocation of sharing) allocation.credit -= rounds * shareOf(allocation);
}

/** Sets the replicas, within the maximum and the capacity. Returns whether all that were wanted fit. */
function resize(allocation: Allocation, wanted: bigint): boolean {
  const allowed = min(wanted, allocation.maximum);
  allocation.replicas = min(allowed, allocation.capacity);
  if (allocation.replicas < allowed) allocation.overflow = allowed - allocation.replicas;
  return allocation.replicas === wanted;
}

function integer(value: number | bigint | null | undefined): bigint | undefined {
  return value === undefined || value === null ? undefined : BigInt(value);
}

function min(first: bigint, ...limits: (bigint | undefined)[]): bigint {
  return limits.reduce<bigint>((low, it) => (it !== undefined && it < low ? it : low), first);
}

function fnv1(text: string): number {
  return Buffer.from(text).reduce(
    (hash, byte) => (Math.imul(hash, 0x01000193) ^ byte) >>> 0,
    0x811c9dc5,
  );
}
