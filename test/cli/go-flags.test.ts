import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseFlags } from '../../src/cli/go-flags.js';

const flags = {
  name: { type: 'string', help: '', aliases: ['n'] },
  on: { type: 'boolean', help: '', default: true },
  wait: { type: 'duration', help: '', default: 1000 },
  format: { type: 'string', help: '', choices: ['json', 'text'] },
  count: { type: 'number', help: '' },
} as const;

test('any text arrives whole, in every spelling', () => {
  fc.assert(
    fc.property(
      fc.string({ unit: 'binary' }),
      fc.constantFrom('-name', '--name', '-n'),
      fc.boolean(),
      (text, flag, joined) => {
        const { values, words } = parseFlags(flags, [
          'first',
          ...(joined ? [`${flag}=${text}`] : [flag, text]),
          'last',
        ]);
        expect([values.name, words]).toEqual([text, ['first', 'last']]);
      },
    ),
  );
});

test('values have their types and defaults', () => {
  expect(
    parseFlags(flags, ['--on=F', '-wait', '1m30s', '--format=JSON', '--count', '-1', '--', '--on']),
  ).toMatchObject({
    values: { on: false, wait: 90_000, format: 'json', count: -1 },
    words: ['--on'],
  });
  expect(parseFlags(flags, []).values).toEqual({ on: true, wait: 1000 });
});

test.each([
  ['--on=maybe', '--on: "maybe" is not true or false'],
  ['--count=', '--count: "" is not a number'],
  ['--format=xml', '--format: "xml" is not one of json, text'],
  ['--name', '--name needs a value'],
  ['--constructor', 'unknown flag --constructor'],
])('%s is refused', (arg, message) => {
  expect(() => parseFlags(flags, [arg])).toThrow(message);
});
