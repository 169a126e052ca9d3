import { expect, test } from 'vitest';
import { parseFlags } from '../../src/cli/go-flags.js';
import { runFlags, runOptionsOf } from '../../src/cli/run-flags.js';

test.each([
  ['--metrics-bind-address=:8443 --leader-elect --health-probe-bind-address=:8081', true],
  ['--metrics-bind-address=:8443 --metrics-secure=false', false],
  ['--metrics-bind-address=:8080', false],
  ['--metrics-bind-address=:18443', false],
  ['--metrics-bind-address=:8080 --metrics-secure', true],
])('with %s, metrics are protected: %s', (line, authorize) => {
  const { values } = parseFlags(runFlags, line.split(' '));
  expect(runOptionsOf(values).metrics).toMatchObject({ authorize });
});
