import { createHash } from 'node:crypto';

/** Random choices that depend on nothing but the seed. */
export function diceFor(seed) {
  let count = 0;
  const random = () =>
    createHash('md5').update(`${seed}/${count++}`).digest().readUInt32BE() / 2 ** 32;
  const chance = (probability) => random() < probability;
  const pick = (...choices) => choices[Math.floor(random() * choices.length)];
  const maybe = (probability, value) => (chance(probability) ? value : undefined);
  const some = (...items) =>
    items
      .filter(() => chance(0.5))
      .map((item) => [random(), item])
      .sort(([a], [b]) => a - b)
      .map(([, item]) => item);
  const mostly = (usual, ...rare) => (chance(0.03) ? pick(...rare) : usual);
  const map = (keys, values) =>
    Object.fromEntries(some(...keys).map((key) => [key, pick(...values)]));
  return { chance, pick, maybe, some, mostly, map };
}
