import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  canonicalJson,
  deepFreeze,
  field,
  jsonEqual,
  merged,
  parseJson,
  parsePointer,
  setField,
  stringifyJson,
  toPlainJson,
  valueAt,
} from '../../src/objects/json.js';
import { awkwardText, jsonRecord, jsonValue } from './arbitraries.js';

test.each([
  ['9007199254740991', 9007199254740991],
  [' 9007199254740992', 9007199254740992n],
  ['[-9223372036854775808,\n9223372036854775807]', [-(2n ** 63n), 2n ** 63n - 1n]],
  ['9223372036854775808', 2 ** 63],
  ['[9007199254740993.5, 9007199254740993e0]', [9007199254740994, 9007199254740992]],
  ['["\\":9007199254740993\\\\",9007199254740993]', ['":9007199254740993\\', 9007199254740993n]],
])('parseJson(%j)', (text, value) => {
  expect(parseJson(text)).toEqual(value);
});

test.each(['[9007199254740993', '[09007199254740993]', '{"a":1,9007199254740993:1}'])(
  'parseJson refuses %s',
  (text) => {
    expect(() => parseJson(text)).toThrow(SyntaxError);
  },
);

test('values survive being written and read', () => {
  fc.assert(
    fc.property(jsonValue, fc.constantFrom(undefined, 2), (value, indent) => {
      expect(parseJson(stringifyJson(value, indent))).toEqual(value);
      expect(parseJson(canonicalJson(value))).toEqual(value);
    }),
    { numRuns: 500 },
  );
});

test('the canonical form of a text is its JSON', () => {
  const anyUnits = fc.array(fc.nat(0xffff)).map((units) => String.fromCharCode(...units));
  fc.assert(
    fc.property(fc.oneof(awkwardText, fc.string(), anyUnits), (text) => {
      expect(canonicalJson({ [text]: text })).toBe(JSON.stringify({ [text]: text }));
    }),
    { numRuns: 500 },
  );
});

test('merged gives what two spreads do', () => {
  const part = fc.option(jsonRecord, { nil: undefined });
  fc.assert(
    fc.property(part, part, (base, more) => {
      const result = merged(base, more);
      expect(Object.entries(result)).toEqual(Object.entries({ ...base, ...more }));
      expect(Object.getPrototypeOf(result)).toBe(Object.prototype);
    }),
    { examples: [[JSON.parse('{"__proto__":{"a":1}}'), JSON.parse('{"__proto__":null}')]] },
  );
});

test('equal values, and only those, have the same canonical text', () => {
  const small = fc.dictionary(
    fc.constantFrom('a', 'constructor'),
    fc.constantFrom<unknown>(1, '1', null, undefined, [], {}),
  );
  fc.assert(
    fc.property(small, small, (a, b) => {
      expect(jsonEqual(a, b)).toBe(canonicalJson(a) === canonicalJson(b));
    }),
    { numRuns: 1000 },
  );
});

test('the order of keys does not matter', () => {
  fc.assert(
    fc.property(jsonRecord, (record) => {
      const reversed = Object.fromEntries(Object.entries(record).reverse());
      expect(jsonEqual(record, reversed)).toBe(true);
      expect(canonicalJson(record)).toBe(canonicalJson(reversed));
    }),
  );
});

test('toPlainJson gives what a server would get', () => {
  const value = { at: new Date(0), gone: undefined, list: [undefined], small: 1n };
  expect(toPlainJson(value)).toStrictEqual({
    at: '1970-01-01T00:00:00.000Z',
    list: [null],
    small: 1,
  });
});

test('inherited names are not fields', () => {
  const record = {};
  expect(field(record, 'constructor')).toBeUndefined();
  setField(record, '__proto__', { x: 1 });
  expect(JSON.stringify(record)).toBe('{"__proto__":{"x":1}}');
});

test('pointers lead through records and arrays', () => {
  const value = { 'a/b': [{ '~1': 7 }] };
  expect(valueAt(value, parsePointer('/a~1b/0/~01'))).toBe(7);
  expect(valueAt(value, parsePointer(''))).toBe(value);
  for (const pointer of ['/a~1b/length', '/a~1b/', '/a~1b/0x0', '/x/y']) {
    expect(valueAt(value, parsePointer(pointer)), pointer).toBeUndefined();
  }
});

test('deepFreeze reaches every depth', () => {
  expect(Object.isFrozen(deepFreeze({ a: [{ b: {} }] }).a[0]!.b)).toBe(true);
});
