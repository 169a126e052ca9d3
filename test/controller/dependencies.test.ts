import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Dependencies } from '../../src/tracking/dependencies.js';

const sorted = (names: Iterable<string>) => [...names].sort();
const read = fc.tuple(fc.nat(2), fc.nat(25));
const run = fc.record({
  // Runs with few reads and with many take turns, so that the index comes and goes.
  reads: fc.oneof(fc.array(read, { maxLength: 5 }), fc.array(read, { minLength: 40 })),
  returns: fc.boolean(),
  leaver: fc.option(fc.nat(2)),
});

test('a key holds one subscription for each thing read since its last run that returned', () => {
  fc.assert(
    fc.property(fc.array(run, { minLength: 1 }), (runs) => {
      const dependencies = new Dependencies(() => {});
      const stoppers = [0, 1, 2].map(() => new AbortController());
      const open = [];
      let expected = new Set();
      const names = (which) => dependencies.list(which).map(({ name }) => name);
      for (const { reads, returns, leaver } of runs) {
        if (leaver !== null) {
          stoppers[leaver].abort();
          stoppers[leaver] = new AbortController();
          expected = new Set([...expected].filter((it) => !it.startsWith(`${leaver} `)));
        }
        dependencies.begin();
        const used = new Set();
        for (const [cluster, id] of reads) {
          const name = `${cluster} ${id}`;
          const subscription = dependencies.use(stoppers[cluster], String(id), () => {
            open.push(name);
            return { name, release: () => open.splice(open.indexOf(name), 1) };
          });
          expect(subscription.name).toBe(name);
          used.add(name);
        }
        expect(sorted(names('used'))).toEqual(sorted(used));
        if (returns) dependencies.commit();
        expected = returns ? used : new Set([...expected, ...used]);
        expect(sorted(open)).toEqual(sorted(expected));
        expect(sorted(names('all'))).toEqual(sorted(open));
      }
      dependencies.clear();
      expect(open).toEqual([]);
    }),
  );
});
