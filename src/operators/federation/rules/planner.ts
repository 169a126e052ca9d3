import type { ClusterPreference, ReplicaPreferences } from '../api/scheduling.js';
import { byText } from './json.js';

type Counts = Readonly<Record<string, number>>;

export interface ReplicaPlanInput {
  /** `<namespace>/<name>`. It breaks ties, so that small workloads do not all land together. */
  readonly key: string;
  readonly spec: ReplicaPreferences;
  /** The candidates. */
  readonly clusters: readonly string[];
  /** The replicas that run now, where known. */
  readonly current?: Counts;
  /** The most replicas that a cluster can schedule, where known. */
  readonly capacity?: Counts;
}

export interface ReplicaPlan {
  /** For every candidate. */
  readonly plan: Record<string, number>;
  /** What a cluster is asked for beyond its capacity, in case room appears. */
  readonly overflow: Record<string, number>;
}

/** One cluster's part. Weights are 64-bit, so the sums are made in bigints. */
interface Seat {
  readonly name: string;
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

/** Divides replicas among clusters, with the same result as KubeFed. */
export function planReplicas(input: ReplicaPlanInput): ReplicaPlan {
  const { totalReplicas, rebalance = false } = input.spec;
  const seats = seatsOf(input);
  let left = BigInt(totalReplicas);
  for (const seat of seats) {
    seat.replicas = least(seat.minimum, left, seat.capacity);
    left -= seat.replicas;
  }
  for (const seat of rebalance ? [] : seats) {
    const kept = least(seat.current, seat.maximum, seat.capacity) - seat.replicas;
    seat.credit = kept > 0n ? least(kept, left) : 0n;
    seat.replicas += seat.credit;
    left -= seat.credit;
  }
  left = distribute(seats, left);

  const overflow = seats.flatMap(({ name, overflow: excess }) => {
    const count = excess === undefined || rebalance ? excess : least(excess, left);
    return count ? [[name, Number(count)] as const] : [];
  });
  const plan = [
    ...input.clusters.map((name) => [name, 0] as const),
    ...seats.map(({ name, replicas }) => [name, Number(replicas)] as const),
  ];
  return { plan: Object.fromEntries(plan), overflow: Object.fromEntries(overflow) };
}

function seatsOf({ key, spec, clusters, current = {}, capacity = {} }: ReplicaPlanInput): Seat[] {
  const preferences = new Map<string, ClusterPreference>(Object.entries(spec.clusters ?? {}));
  if (preferences.size === 0) preferences.set('*', { weight: 1 });
  const known = (counts: Counts, name: string): bigint | undefined =>
    Object.hasOwn(counts, name) ? integer(counts[name]) : undefined;
  return [...new Set(clusters)]
    .flatMap((name): Seat[] => {
      const preference = preferences.get(name) ?? preferences.get('*');
      if (!preference) return [];
      const seat = {
        name,
        rank: fnv1(name + key),
        weight: integer(preference.weight) ?? 0n,
        minimum: integer(preference.minReplicas) ?? 0n,
        maximum: integer(preference.maxReplicas),
        capacity: known(capacity, name),
        current: known(current, name) ?? 0n,
      };
      return [{ ...seat, replicas: 0n, credit: 0n }];
    })
    .sort((a, b) => Number(b.weight - a.weight) || a.rank - b.rank || byText(a.name, b.name));
}

/** Hands out replicas by weight, in rounds. Gives how many found no place. */
function distribute(all: readonly Seat[], replicas: bigint): bigint {
  let left = replicas;
  let seats = all;
  for (let progress = true; progress && left > 0n;) {
    const pool = left;
    const weights = seats.reduce((sum, { weight }) => sum + weight, 0n);
    if (weights <= 0n) break;
    const shareOf = ({ weight }: Seat): bigint => (pool * weight + weights - 1n) / weights;
    skipIdleRounds(seats, shareOf);
    progress = false;
    seats = seats.filter((seat) => {
      const before = seat.replicas;
      const share = least(shareOf(seat), left);
      const paid = least(share, seat.credit);
      seat.credit -= paid;
      const hasRoom = resize(seat, before + share - paid);
      left -= seat.replicas - before;
      progress ||= paid > 0n || seat.replicas > before;
      return hasRoom;
    });
  }
  return left;
}

/** Rounds that credit pays for in full are all alike, and there may be millions of them. */
function skipIdleRounds(seats: readonly Seat[], shareOf: (seat: Seat) => bigint): void {
  if (seats.some(({ weight, replicas, maximum = replicas }) => weight < 0n || replicas > maximum))
    return;
  const sharing = seats.filter((seat) => shareOf(seat) > 0n);
  const rounds = sharing.map((seat) => seat.credit / shareOf(seat)).reduce((a, b) => least(a, b));
  for (const seat of sharing) seat.credit -= rounds * shareOf(seat);
}

/** Gives whether all that was wanted fitted. */
function resize(seat: Seat, wanted: bigint): boolean {
  const allowed = least(wanted, seat.maximum);
  seat.replicas = least(allowed, seat.capacity);
  if (seat.replicas < allowed) seat.overflow = allowed - seat.replicas;
  return seat.replicas === wanted;
}

function integer(value: number | bigint | null | undefined): bigint | undefined {
  return value === undefined || value === null ? undefined : BigInt(value);
}

function least(first: bigint, ...limits: (bigint | undefined)[]): bigint {
  return limits.reduce<bigint>((low, it) => (it !== undefined && it < low ? it : low), first);
}

function fnv1(text: string): number {
  return Buffer.from(text).reduce(
    (hash, byte) => (Math.imul(hash, 0x01000193) ^ byte) >>> 0,
    0x811c9dc5,
  );
}
