import { shortHash } from '../../objects/names.js';

/**
 * Rendezvous hashing. Each unit goes to the member that scores highest for it, so a member's
 * arrival or departure moves only its own units. Replicas of different versions must agree during
 * an upgrade, so never change how the scores are computed.
 */
export function rendezvous(members: readonly string[]): (unit: string) => string | undefined {
  const seeded = members
    .toSorted()
    .map((member) => ({ member, seed: Number.parseInt(shortHash(member, 8), 16) }));
  return (unit) => {
    const hash = hashOf(unit);
    let owner: string | undefined;
    let best = -1;
    for (const { member, seed } of seeded) {
      const score = scramble(hash ^ seed);
      if (score <= best) continue;
      owner = member;
      best = score;
    }
    return owner;
  };
}

// FNV-1a, because this runs for every key and SHA-256 would be too slow.
function hashOf(text: string): number {
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return scramble(hash);
}

// The finishing step of MurmurHash3.
function scramble(value: number): number {
  value = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  value = Math.imul(value ^ (value >>> 13), 0xc2b2ae35);
  return (value ^ (value >>> 16)) >>> 0;
}
