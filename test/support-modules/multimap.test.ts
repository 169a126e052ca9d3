import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MultiMap } from '../../src/support/multimap.js';

const keys = ['a', 'b', 'c'];
const values = ['', 'x', 'y', {}];
const step = fc.tuple(
  fc.constantFrom('add', 'delete'),
  fc.constantFrom(...keys),
  fc.constantFrom(...values),
);

test('a multimap holds what a set for each key would', () => {
  fc.assert(
    fc.property(fc.array(step, { maxLength: 60, size: 'max' }), (steps) => {
      const map = new MultiMap();
      const sets = new Map(keys.map((key) => [key, new Set()]));
      for (const [verb, key, value] of steps) {
        map[verb](key, value);
        const set = sets.get(key);
        set[verb](value);
        expect([...map.get(key)]).toEqual([...set]);
        expect(map.countOf(key)).toBe(set.size);
        expect(values.map((it) => map.has(key, it))).toEqual(values.map((it) => set.has(it)));
      }
      const all = [...sets].flatMap(([key, set]) => [...set].map((value) => [key, value]));
      expect([...map.entries()].toSorted(([a], [b]) => a.localeCompare(b))).toEqual(all);
      expect([...map.values()]).toHaveLength(all.length);
      expect(map.size).toBe(new Set(all.map(([key]) => key)).size);
    }),
  );
});

test("a loop over a key's values skips those that are deleted meanwhile", () => {
  const map = new MultiMap();
  for (const value of 'xyz') map.add('a', value);
  const seen = [];
  for (const value of map.get('a')) {
    seen.push(value);
    for (const it of 'xyz') map.delete('a', it);
  }
  expect(seen).toEqual(['x']);
});
