import fc from 'fast-check';
import { expect, test } from 'vitest';
import { itemSteps, stepsByMatching } from '../../src/objects/field-set.js';

test('items that spell their own steps get the parts that matching gives them', () => {
  const port = fc.constantFrom(80, 443, '80', '<');
  const protocol = fc.constantFrom('TCP', 'UDP');
  const members = fc.array(fc.record({ port, protocol }), { maxLength: 6 });
  const items = fc.array(fc.record({ port, protocol }, { requiredKeys: ['port'] }), {
    maxLength: 3,
  });
  fc.assert(
    fc.property(members, items, fc.boolean(), (members, items, isOwned) => {
      const keyed = [...members, ...(isOwned ? items.filter((it) => it.protocol) : [])];
      // Go escapes the sign.
      const steps = keyed.map((it) => `k:${JSON.stringify(it).replace('<', '\\u003c')}`);
      const set = { '.': {}, ...Object.fromEntries(steps.map((step, at) => [step, { at }])) };
      expect(itemSteps(set, items)).toEqual(stepsByMatching(set, items));
    }),
    { numRuns: 2000 },
  );
});
