import { byText } from '../rules/json.js';

/** Replicas by member. A kind without replicas has 0 in each member that holds it. */
export type Shares = ReadonlyMap<string, number>;

export interface Weighted {
  readonly name: string;
  readonly weight: number;
  readonly min?: number;
  readonly max?: number;
}

export function sum(counts: Iterable<number>): number {
  let total = 0;
  for (const count of counts) total += count;
  return total;
}

/**
 * Divides by Webster's method, with Karmada's ties: fewer replicas first, then by name, in a
 * direction that the template's UID picks. The result is short if the maximums allow no more.
 */
export function divide(total: number, members: readonly Weighted[], uid: string): Shares {
  const direction = hasOddHash(uid) ? -1 : 1;
  const ordered = members.toSorted((a, b) => direction * byText(a.name, b.name));
  const counts = firstCounts(total, ordered);
  for (let left = total - sum(counts); left > 0; left--) {
    let best = -1;
    let bestClaim = 0;
    for (const [index, { weight, max = Infinity }] of ordered.entries()) {
      const count = counts[index]!;
      const claim = count < max ? weight / (2 * count + 1) : 0;
      if (claim > bestClaim || (claim === bestClaim && best >= 0 && count < counts[best]!))
        [best, bestClaim] = [index, claim];
    }
    if (best < 0) break;
    counts[best]!++;
  }
  return new Map(ordered.map(({ name }, index) => [name, counts[index]!]));
}

/** Divides `total` in proportion to the shares. If it is less than their sum, none grows. */
export function rescale(shares: Shares, total: number, uid: string): Shares {
  if (sum(shares.values()) === total) return shares;
  const members = [...shares].map(([name, weight]) => ({ name, weight }));
  return divide(total, members, uid);
}

/** Counts that the result is sure to reach, so that a huge total takes no longer than a small one. */
function firstCounts(total: number, members: readonly Weighted[]): number[] {
  const countsAt = (factor: number): number[] =>
    members.map(({ weight, min = 0, max = Infinity }) =>
      Math.max(min, Math.min(max, Math.floor(weight * factor))),
    );
  if (total <= 64) return countsAt(0);
  // Weights are whole numbers below 2^63, so the factor lies between these powers of two.
  let [low, high] = [-64, 32];
  for (let step = 0; step < 52; step++) {
    const middle = (low + high) / 2;
    if (sum(countsAt(2 ** middle)) + members.length <= total) low = middle;
    else high = middle;
  }
  return countsAt(2 ** low);
}

/** The last bit of the text's 32-bit FNV-1a hash. */
function hasOddHash(text: string): boolean {
  let hash = 0x811c9dc5;
  for (const byte of Buffer.from(text)) hash = Math.imul(hash ^ byte, 0x01000193);
  return text !== '' && (hash & 1) === 1;
}

export interface Roomy {
  readonly name: string;
  /** The replicas that it has, and keeps unless the total shrinks. */
  readonly present: number;
  /** How many more fit. */
  readonly room: number;
}

/**
 * Divides by room, moving nothing: an increase goes to the first tiers that have room, and a decrease
 * is taken from the last. With `aggregates`, as few members of a tier as possible are used. The result
 * is short if there is too little room.
 */
export function divideByRoom(
  total: number,
  tiers: readonly (readonly Roomy[])[],
  { uid, aggregates }: { readonly uid: string; readonly aggregates: boolean },
): Shares {
  const present = sum(tiers.flat().map((it) => it.present));
  const grows = total > present;
  let left = grows ? total - present : total;
  const shares = new Map<string, number>();
  for (const tier of tiers) {
    const members = tier
      .map((it) => ({ ...it, weight: grows ? it.room : it.present }))
      .sort(
        (a, b) =>
          Math.sign(b.present) - Math.sign(a.present) ||
          b.weight - a.weight ||
          byText(a.name, b.name),
      );
    const count = Math.min(left, sum(members.map((it) => it.weight)));
    const divided = divide(count, aggregates ? fewestFor(count, members) : members, uid);
    for (const it of members)
      shares.set(it.name, (grows ? it.present : 0) + (divided.get(it.name) ?? 0));
    left -= count;
  }
  return shares;
}

function fewestFor(count: number, members: readonly Weighted[]): Weighted[] {
  let before = 0;
  return members.filter(({ weight }) => (before += weight) - weight < count);
}
