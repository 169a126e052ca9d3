import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  addQuantities,
  compareQuantities,
  formatQuantity,
  isQuantity,
  parseQuantity,
  subtractQuantities,
} from 'kubeloop';
import { quantity } from './arbitraries.js';

test.each([
  [0.5, '500m', 0.5],
  [2n ** 62n, '4611686018427387904', 2 ** 62],
  ['1.5Gi', '1536Mi', 1.5 * 2 ** 30],
  ['1024Mi', '1Gi', 2 ** 30],
  ['12e2', '1200', 1200],
  ['0.1n', '1n', 1e-9],
  ['-0.1n', '-1n', -1e-9],
  ['9Ei', '9223372036854775807', 2 ** 63],
  ['1000E', '1e21', 1e21],
])('%s is written %s', (given, text, number) => {
  expect(formatQuantity(given)).toBe(text);
  expect(parseQuantity(given)).toBe(number);
});

test.each([
  '',
  '.',
  'Gi',
  '1 Gi',
  '1GB',
  '1K',
  '1ki',
  '1e',
  '1e1.5',
  '1e1001',
  '1'.repeat(1001),
  NaN,
])('bad quantity %# is refused', (text) => {
  expect(isQuantity(text)).toBe(false);
  expect(() => parseQuantity(text)).toThrow(/is not a quantity; write it like/);
});

test('arithmetic is exact', () => {
  expect(addQuantities(0.1, 0.2)).toBe('300m');
  expect(addQuantities(0, '1Gi', '512Mi')).toBe('1536Mi');
  expect(addQuantities()).toBe('0');
  expect(subtractQuantities('1E', '1n')).toBe(`${'9'.repeat(27)}n`);
  expect(compareQuantities('9007199254740993', '9007199254740992')).toBe(1);
  expect(compareQuantities('1G', '1Gi')).toBe(-1);
});

test('formatting keeps the value', () => {
  fc.assert(
    fc.property(quantity, (text) => {
      expect(isQuantity(text)).toBe(true);
      expect(compareQuantities(formatQuantity(text), text)).toBe(0);
    }),
    { numRuns: 1000 },
  );
});

test('adding commutes, subtracting undoes it, and order agrees with both', () => {
  fc.assert(
    fc.property(quantity, quantity, (a, b) => {
      expect(compareQuantities(addQuantities(a, b), addQuantities(b, a))).toBe(0);
      expect(compareQuantities(subtractQuantities(addQuantities(a, b), b), a)).toBe(0);
      expect(compareQuantities(a, b)).toBe(Math.sign(parseQuantity(subtractQuantities(a, b))));
    }),
    { numRuns: 1000 },
  );
});
