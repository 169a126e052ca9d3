import { expect, test } from 'vitest';
import { mergeFlags } from '../../src/testing/control-plane/flags.js';
import {
  apiServerFlagsFor,
  controllerNamesFor,
} from '../../src/testing/control-plane/version-flags.js';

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

test('WatchList is turned off only for etcd 3.4, and only where the server lets it be', () => {
  const minors = [25, 26, 27, 34, 37, 38, 39];
  const turnedOff = (etcd: string) =>
    minors.filter((minor) =>
      apiServerFlagsFor(minor, etcd).includes('--feature-gates=WatchList=false'),
    );
  expect(turnedOff('3.4.16')).toEqual([27, 34, 37]);
  expect(turnedOff('3.6.4')).toEqual([]);
});

test('controllers go by their former names before 1.28', () => {
  const names = ['*', '-garbage-collector-controller', 'namespace-controller', 'podgc'];
  expect(controllerNamesFor(27, names)).toEqual(['*', '-garbagecollector', 'namespace', 'podgc']);
  expect(controllerNamesFor(28, names)).toEqual(names);
});
