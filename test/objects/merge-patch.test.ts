import fc from 'fast-check';
import { expect, test } from 'vitest';
import { canonicalJson, deepFreeze } from '../../src/objects/json.js';
import { applyMergePatch, createMergePatch } from '../../src/objects/merge-patch.js';
import { jsonRecord, recordWithoutNulls } from './arbitraries.js';

test.each([
  ['merges records', { a: { b: 1, c: 2 } }, { a: { b: 3 } }, { a: { b: 3, c: 2 } }],
  ['removes on null', { a: 1, b: 2 }, { a: null, c: null }, { b: 2 }],
  ['replaces arrays whole', { a: [1, 2] }, { a: [null] }, { a: [null] }],
  ['drops null fields inside a list', {}, { a: [{ b: null }] }, { a: [{}] }],
  ['drops nulls from a new record', { a: 1 }, { a: { b: null } }, { a: {} }],
  ['replaces with what is no record', { a: 1 }, [1], [1]],
  ['ignores undefined, which is never sent', { a: 1 }, { a: undefined }, { a: 1 }],
])('a patch %s', (_name, target, patch, result) => {
  expect(applyMergePatch(target, patch)).toStrictEqual(result);
});

test('a created patch holds only the differences', () => {
  const [from, to] = [
    { a: { b: 1, c: 2 }, d: 1, e: [1] },
    { a: { b: 1, c: 3 }, e: [1] },
  ];
  expect(createMergePatch(from, to)).toStrictEqual({ a: { c: 3 }, d: null });
});

test('a created patch leads to its goal, twice over, and changes no argument', () => {
  const shallow = fc.dictionary(fc.constantFrom('a', 'b', '__proto__'), fc.nat(1));
  const alike = fc.dictionary(fc.constantFrom('a', 'b'), fc.oneof(shallow, fc.nat(1)));
  fc.assert(
    fc.property(fc.oneof(jsonRecord, alike), fc.oneof(recordWithoutNulls, alike), (from, to) => {
      const patch = deepFreeze(createMergePatch(deepFreeze(from), deepFreeze(to)));
      const once = applyMergePatch(from, patch);
      expect(canonicalJson(once)).toBe(canonicalJson(to));
      expect(canonicalJson(applyMergePatch(once, patch))).toBe(canonicalJson(to));
    }),
    { numRuns: 500 },
  );
});
