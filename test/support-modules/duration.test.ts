import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatDuration, parseDuration } from '../../src/support/duration.js';

test.each([
  ['0', 0],
  ['+.5s', 500],
  ['1.s', 1000],
  ['1.001s', 1001],
  ['-1h15m', -4_500_000],
  ['1m1ms', 60_001],
  ['1500µs', 1.5],
])('%s is %d ms', (text, ms) => {
  expect(parseDuration(text)).toBe(ms);
});

test.each(['', '-', '5', 's', '.s', '1d', '1 s', '1s ', '1s-1s', '1e3s', '1S', '2562048h'])(
  '%j is refused',
  (text) => {
    expect(() => parseDuration(text)).toThrow(/is not a duration/);
  },
);

test('durations are written as Go writes them', () => {
  expect([0, -0.2, 999, 1500, 60_000, 3_600_001].map(formatDuration)).toEqual([
    '0s',
    '0s',
    '999ms',
    '1.5s',
    '1m0s',
    '1h0m0.001s',
  ]);
});

test('whole milliseconds survive being written and read', () => {
  fc.assert(
    fc.property(fc.oneof(fc.integer(), fc.nat(70_000)), (ms) => {
      expect(parseDuration(formatDuration(ms))).toBe(ms);
    }),
    { numRuns: 2000 },
  );
});
