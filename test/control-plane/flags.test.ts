import { expect, test } from 'vitest';
import { mergeFlags } from '../../src/testing/control-plane/flags.js';

const defaults = ['--mode=a', '--feature-gates=A=false', '--disable-admission-plugins=P'];
const [mode, gates, disabled] = defaults;

test.each([
  [[], defaults],
  [
    ['--mode', 'b', '--mode=c', '--on', '-v=2'],
    ['--mode=b', '--mode=c', '--on', '--v=2', gates, disabled],
  ],
  [['--feature-gates=B=true, A=true'], [mode, '--feature-gates=A=true,B=true', disabled]],
  [['--disable-admission-plugins Q'], [mode, gates, '--disable-admission-plugins=P,Q']],
  [['--enable-admission-plugins=P'], [mode, gates, '--enable-admission-plugins=P']],
])('%j merges with the defaults', (given, expected) => {
  expect(mergeFlags(defaults, given)).toEqual(expected);
});

test('what is no flag, or is reserved, is refused', () => {
  expect(() => mergeFlags(defaults, ['mode=b'])).toThrow('"mode=b" is not a flag');
  expect(() => mergeFlags([], ['--port=1'], ['--port'])).toThrow('sets --port itself');
});
