import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatFields, meetsFields, parseFields } from '../../src/objects/field-selectors.js';
import {
  formatLabels,
  impliesLabels,
  matchesLabels,
  meetsLabels,
  parseLabels,
} from '../../src/objects/selectors.js';
import { awkwardText } from './arbitraries.js';

const values = ['', '1', '2', 'x'];
const terms = ['a', 'b'].flatMap((key) => [
  `!${key}`,
  ...['', '=', '=1', '!=x', ' in (1,2)', ' notin (1,)', '>1', '<2'].map((rest) => key + rest),
]);
const selector = fc
  .array(fc.constantFrom(...terms), { maxLength: 3 })
  .map((list) => parseLabels(list.join()));
const choices = (key: string) => [{}, ...values.map((value) => ({ [key]: value }))];
const labelSets = choices('a').flatMap((a) => choices('b').map((b) => ({ ...a, ...b })));
const selected = (requirements) => labelSets.filter((labels) => meetsLabels(requirements, labels));

test('the three forms of a label selector agree', () => {
  const expressions = [{ key: 'b', operator: 'In', values: ['x'] }];
  for (const form of [
    'b = x, a==1',
    { a: '1', b: 'x' },
    { matchLabels: { a: '1' }, matchExpressions: expressions },
  ]) {
    expect(formatLabels(parseLabels(form))).toBe('a=1,b=x');
  }
  expect(matchesLabels({}, undefined)).toBe(true);
  expect(matchesLabels('constructor', {})).toBe(false);
  expect(formatLabels(parseLabels({ matchLabels: 'x' }))).toBe('matchLabels=x');
});

test.each([
  [{ a: 'x,b=y' }, /not a valid label value/],
  [{ a: undefined }, /not a valid label value/],
  [{ 'a b': 'x' }, /not a valid label key/],
  [{ matchExpressions: [{ key: 'a', operator: 'In' }] }, /at least one value/],
  [{ matchExpressions: [{ key: 'a', operator: 'Exists', values: ['x'] }] }, /takes no values/],
  [{ matchExpressions: [{ key: 'a', operator: 'Equals' }] }, /the operator "Equals"/],
  [{ matchLabel: { a: 'x' } }, /not a valid label value/],
  ['a in (x', /cannot read/],
])('%j is refused', (bad, message) => {
  expect(() => parseLabels(bad as never)).toThrow(message);
});

test('a formatted label selector selects the same, whatever the order', () => {
  fc.assert(
    fc.property(selector, (requirements) => {
      const text = formatLabels(requirements);
      expect(selected(parseLabels(text))).toEqual(selected(requirements));
      expect(formatLabels(requirements.toReversed())).toBe(text);
    }),
  );
});

test('an implication is never claimed wrongly, and a selector implies its parts', () => {
  fc.assert(
    fc.property(selector, selector, (narrow, wide) => {
      expect(impliesLabels([...narrow, ...wide], wide)).toBe(true);
      if (impliesLabels(narrow, wide))
        expect(selected([...narrow, ...wide])).toEqual(selected(narrow));
    }),
    { numRuns: 2000 },
  );
});

test('any text stays one value in a field selector', () => {
  fc.assert(
    fc.property(awkwardText, fc.boolean(), (value, equal) => {
      const requirements = [{ path: 'spec.a', equal, value }];
      expect(parseFields(formatFields(requirements))).toEqual(requirements);
    }),
    { numRuns: 1000 },
  );
});

test('fields compare as text, and an absent one is empty', () => {
  const object = { spec: { on: true, count: 3 } };
  expect(meetsFields(parseFields('spec.on=true,spec.count==3,spec.x='), object)).toBe(true);
  expect(meetsFields(parseFields({ 'spec.count': '4' }), object)).toBe(false);
  expect(meetsFields(parseFields('spec.x!='), object)).toBe(false);
  expect(() => parseFields({ 'spec.x': undefined as never })).toThrow(
    /"spec.x".* must be a string/,
  );
});
