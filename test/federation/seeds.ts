import fc from 'fast-check';

/** The seeds of a model test. Set SEED for other histories, and SEEDS for more of them. */
export function seedsOf(count: number): number[] {
  const { SEED = 1, SEEDS = count } = process.env;
  return Array.from({ length: Number(SEEDS) }, (_, index) => Number(SEED) + index);
}

/** Gives a function that picks one of its choices, in the same way for the same seed. */
export function pickerOf(seed: number, picks = 22_000) {
  const numbers = fc.sample(fc.noBias(fc.nat(2 ** 20)), { seed, numRuns: picks });
  return (choices) => choices[numbers.pop()! % choices.length];
}
