// The figures of docs/reference/readiness.md, on real objects that Argo CD's contributors labelled.
import { existsSync, readFileSync } from 'node:fs';
import { computeStatus } from 'kubeloop/status';
import { expect, test } from 'vitest';

const file = new URL('../../../shared/upstream/health/objects.jsonl', import.meta.url);

function measure(skip, options) {
  skip(!existsSync(file), 'there is no ../shared/upstream');
  const samples = readFileSync(file, 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  const verdicts = (isHealthy) =>
    samples
      .filter(({ health }) => (health === 'Healthy') === isHealthy)
      .map(({ object }) => {
        try {
          return computeStatus(object, options).status;
        } catch (error) {
          if (!options.kstatusOnly) throw error;
          return 'Unknown';
        }
      });
  const [healthy, unwell] = [verdicts(true), verdicts(false)];
  const current = (all) => all.filter((status) => status === 'Current').length;
  console.info(
    options,
    `Current: ${current(unwell)} of ${unwell.length} unwell, ${current(healthy)} of ${healthy.length} healthy`,
  );
  return {
    unwell: current(unwell) / unwell.length,
    healthy: current(healthy) / healthy.length,
    verdictsOfHealthy: healthy,
  };
}

test('by default, few unwell objects are Current, and no healthy one is Failed', ({ skip }) => {
  const { unwell, healthy, verdictsOfHealthy } = measure(skip, {});
  expect(unwell).toBeLessThanOrEqual(0.1);
  expect(healthy).toBeGreaterThanOrEqual(0.95);
  expect(verdictsOfHealthy).not.toContain('Failed');
});

test('the conventions alone do most of that', ({ skip }) => {
  const { unwell, healthy } = measure(skip, { builtInRules: false });
  expect(unwell).toBeLessThanOrEqual(0.35);
  expect(healthy).toBeGreaterThanOrEqual(0.9);
});

test('kstatus calls most unwell objects Current', ({ skip }) => {
  expect(measure(skip, { kstatusOnly: true }).unwell).toBeGreaterThan(0.5);
});
