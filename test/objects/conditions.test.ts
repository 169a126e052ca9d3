import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  findCondition,
  formatTime,
  isConditionTrue,
  mergeConditions,
} from '../../src/objects/conditions.js';
import { deepFreeze } from '../../src/objects/json.js';

const [earlier, later] = [new Date('2030-01-01T00:00:00.789Z'), new Date('2030-01-02T00:00:00Z')];

test('times have the digits that a server expects', () => {
  expect(formatTime(earlier)).toBe('2030-01-01T00:00:00Z');
});

test('conditions are found in any object, however odd its status', () => {
  const object = { status: { conditions: [null, { type: 'A', status: 'True' }, { type: 'B' }] } };
  expect(['A', 'B', 'C'].map((type) => isConditionTrue(object, type))).toEqual([
    true,
    false,
    false,
  ]);
  for (const odd of [undefined, {}, { status: 'x' }, { status: { conditions: {} } }]) {
    expect(findCondition(odd, 'A')).toBeUndefined();
  }
});

test('an update replaces its condition and records the generation', () => {
  const old = [{ type: 'A', status: 'True', message: 'old', lastTransitionTime: 'then' }];
  expect(
    mergeConditions(old, [{ type: 'A', status: 'True', reason: 'R' }], { generation: 2 }),
  ).toEqual([
    { type: 'A', status: 'True', reason: 'R', observedGeneration: 2, lastTransitionTime: 'then' },
  ]);
});

test('order is kept, and the time moves exactly when the status changes', () => {
  const conditions = fc.array(
    fc.record({ type: fc.constantFrom('A', 'B', 'C'), status: fc.constantFrom('True', 'False') }),
  );
  fc.assert(
    fc.property(conditions, conditions, (first, second) => {
      const before = deepFreeze(mergeConditions(undefined, first, { now: earlier }));
      const types = new Set([...first, ...second].map(({ type }) => type));
      const expected = [...types].map((type) => {
        const { status } = [...first, ...second].findLast((item) => item.type === type)!;
        const same = before.some((item) => item.type === type && item.status === status);
        return { type, status, lastTransitionTime: formatTime(same ? earlier : later) };
      });
      expect(mergeConditions(before, second, { now: later })).toEqual(expected);
    }),
  );
});
